//! The bundled prompts. A released prompt stays, so that a run which began with it can be resumed.

pub fn text(name: &str) -> Option<&'static str> {
    Some(match name {
        "triage-v1" => include_str!("../../prompts/triage-v1.txt"),
        "triage-lean-v1" => include_str!("../../prompts/triage-lean-v1.txt"),
        "audit-pack-v1" => include_str!("../../prompts/audit-pack-v1.txt"),
        "audit-agent-v1" => include_str!("../../prompts/audit-agent-v1.txt"),
        "audit-diff-v1" => include_str!("../../prompts/audit-diff-v1.txt"),
        _ => return None,
    })
}
