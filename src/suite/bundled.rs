/// The text of a suite that is compiled in.
pub(crate) fn bundled(name: &str) -> Option<&'static str> {
    match name {
        "demo" => Some(include_str!("../../fixtures/suites/demo.jsonl")),
        _ => None,
    }
}
