//! One result. Its evidence is built from a list of fields, so no suppression or note gets in.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::run::{Rule, Run, cwes_among};
use crate::{
    import::{
        code::{Place, Unseen, cwes_of_properties, line_number},
        draft::{Context, Draft, Reading},
        evidence::object,
        silencing::without_silencing,
        source_tree::SourceTree,
    },
    read::{Object, pattern, scalar_text},
};

/// The first and the last half of this many steps are shown.
const MAX_STEPS: usize = 12;
const MAX_MESSAGE_BYTES: usize = 1 << 20;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{|\}\}|\{(\d+)\}"));
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[([^\[\]]*)\]\(\d+\)"));

pub fn import(result: Object, context: &Context) -> Result<Reading, String> {
    let result = &Value::from(result);
    let run: &Run = context
        .shared
        .and_then(|shared| shared.downcast_ref())
        .ok_or("the result belongs to no run")?;
    if matches!(result["kind"].as_str(), Some("pass" | "notApplicable" | "informational"))
        || result["baselineState"] == "absent"
    {
        return Ok(Reading::NotAFinding);
    }
    let rule = run.rule(result);
    let of_rule = |field: fn(&Rule) -> &Option<String>| rule.and_then(|rule| field(rule).clone());
    let id = scalar_text(&result["ruleId"])
        .or_else(|| scalar_text(&result["rule"]["id"]))
        .or(of_rule(|rule| &rule.id));
    let level = scalar_text(&result["level"])
        .or(of_rule(|rule| &rule.level))
        .unwrap_or_else(|| "warning".into());
    let message = message(&result["message"], rule, run);
    if id.is_none() && message.is_none() {
        return Err("a SARIF result needs a rule or a message".into());
    }
    // Many tools repeat the message as the description, with its variables unfilled.
    let is_news = |text: &String| {
        let start = text[..text.floor_char_boundary(40)].trim().trim_end_matches('.');
        ![&message, &id].into_iter().flatten().any(|known| known.contains(start))
    };
    // A result's own are the more exact, where one rule covers several.
    let own = [
        cwes_of_properties(&result["properties"]),
        cwes_among(result["taxa"].as_array().into_iter().flatten()),
    ];
    let mut cwes = Vec::new();
    for cwe in own.concat().into_iter().chain(rule.into_iter().flat_map(|rule| rule.cwes.clone())) {
        cwes.extend((!cwes.contains(&cwe)).then_some(cwe));
    }

    let location = &result["locations"][0];
    let place = place(location, run);
    let mut region = location["physicalLocation"]["region"].clone();
    // Some tools write 48 as "48".
    for value in region.as_object_mut().into_iter().flat_map(|region| region.values_mut()) {
        if let Some(number) = line_number(value).filter(|_| value.is_string()) {
            *value = number.into();
        }
    }
    let identity = json!({"tool": run.driver.name, "rule": id, "file": place.file, "region": region, "message": message});
    let mut draft = Draft {
        evidence: object(json!({
            "tool": run.driver.name,
            "rule": id,
            "description": of_rule(|rule| &rule.description).filter(is_news).filter(|text| !text.starts_with("Semgrep Finding:")),
            "level": level,
            "security_severity": of_rule(|rule| &rule.security_severity),
            "cwe": cwes,
            "message": message.as_ref().map(|message| message.trim()),
            "in": location["logicalLocations"][0]["fullyQualifiedName"],
        })),
        identity: Some(object(identity)),
        severity: level.parse().ok(),
        rule: id,
        sign: run.signs.of_scanner(result),
        ..Draft::default()
    };
    let file = place.file.clone();
    place.describe(context.source, &mut draft);
    draft.sign = draft.sign.or_else(|| run.signs.of_snippet(result));

    let flows = result["codeFlows"].as_array().map_or(&[][..], Vec::as_slice);
    let (name, locations): (_, Vec<&Value>) = match flows
        .first()
        .and_then(|flow| flow["threadFlows"][0]["locations"].as_array())
    {
        Some(steps) => ("trace", steps.iter().map(|step| &step["location"]).collect()),
        None => ("related", result["relatedLocations"].as_array().into_iter().flatten().collect()),
    };
    let (steps, unseen) = steps(&locations, file, run, context.source);
    draft.evidence.insert(name.to_owned(), steps.into());
    draft.unseen = draft.unseen.or(unseen);
    draft
        .evidence
        .extend((flows.len() > 1).then(|| ("other_traces".to_owned(), (flows.len() - 1).into())));
    draft.into()
}

fn message(message: &Value, rule: Option<&Rule>, run: &Run) -> Option<String> {
    let by_id = message["id"].as_str().and_then(|id| {
        rule.and_then(|rule| rule.messages[id]["text"].as_str())
            .or(run.driver.messages[id]["text"].as_str())
    });
    let template = message["text"].as_str().or(by_id).or(message["markdown"].as_str())?;
    let arguments = message["arguments"].as_array().filter(|arguments| !arguments.is_empty());
    // One long argument that is named many times would otherwise fill the memory.
    let mut room = MAX_MESSAGE_BYTES;
    let filled =
        PLACEHOLDER.replace_all(template, |found: &Captures| match (arguments, found.get(1)) {
            (Some(arguments), Some(number)) => {
                let argument = number
                    .as_str()
                    .parse()
                    .ok()
                    .and_then(|number: usize| arguments.get(number)?.as_str());
                let argument = argument.filter(|text| text.len() <= room).unwrap_or(&found[0]);
                room = room.saturating_sub(argument.len());
                argument.to_owned()
            }
            (Some(_), None) => found[0][..1].to_owned(),
            (None, _) => found[0].to_owned(),
        });
    Some(LINK.replace_all(&filled, "$1").into_owned())
}

fn place(location: &Value, run: &Run) -> Place {
    let physical = &location["physicalLocation"];
    let line = |key: &str| line_number(&physical["region"][key]);
    let snippet = ["contextRegion", "region"]
        .into_iter()
        .find_map(|region| scalar_text(&physical[region]["snippet"]["text"]));
    let (file, base) = run.path(&physical["artifactLocation"]).unzip();
    Place {
        file,
        base: base.flatten(),
        column: line("startColumn"),
        first_line: line("startLine"),
        last_line: line("endLine"),
        snippet,
    }
}

/// Each step as `FILE:LINE what code`. The file is named where it changes.
fn steps(
    locations: &[&Value],
    mut file: Option<String>,
    run: &Run,
    source: Option<&SourceTree>,
) -> (Vec<String>, Option<Unseen>) {
    let mut unseen = None;
    let mut places: Vec<_> = locations
        .iter()
        .map(|location| (place(location, run), location["message"]["text"].as_str()))
        .collect();
    places.dedup_by(|(a, said), (b, also)| {
        (&a.file, a.first_line, said) == (&b.file, b.first_line, also)
    });
    let left_out = places.len().saturating_sub(MAX_STEPS);
    if left_out > 0 {
        places.drain(MAX_STEPS / 2..MAX_STEPS / 2 + left_out);
    }
    let describe = |(place, said): (Place, Option<&str>)| {
        let read = source
            .filter(|_| place.file.is_some() && place.first_line.is_some())
            .map(|source| source.line(&place));
        unseen = unseen.or((read == Some(None)).then_some(Unseen::MissingStep));
        let code = read
            .flatten()
            .or_else(|| Some(without_silencing(&place.snippet?).trim().to_owned()))
            .map(|code| format!("`{code}`"));
        let named = place.file.filter(|name| file.replace(name.clone()).as_ref() != Some(name));
        let line = place.first_line.map(|line| format!("line {line}"));
        [named, line, said.map(String::from), code]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut steps: Vec<String> = places.into_iter().map(describe).collect();
    if left_out > 0 {
        steps.insert(MAX_STEPS / 2, format!("[{left_out} steps left out]"));
    }
    (steps, unseen)
}
