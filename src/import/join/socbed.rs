//! Reads SOCBED-Sigma's labels for a Chainsaw report, which match by position or by conditions for
//! each rule.

use std::collections::HashMap;

use regex::Regex;
use serde_json::Value;

use super::{Layout, Row, lookup};
use crate::{
    read::{Error, Input, Table, for_each_object},
    suite::{Class, Finding, for_each_row},
};

const COLUMNS: [&str; 4] = ["index", "timestamp", "name", "label"];

/// Reads labels that match by position. Name and time must agree too, so that labels cannot slide
/// onto another report.
pub(super) fn read_table(input: &Input) -> Result<Option<Layout>, Error> {
    let is_header = |cells: &[String]| {
        let has = |name: &str| cells.iter().any(|cell| cell.eq_ignore_ascii_case(name));
        COLUMNS.into_iter().all(has) && !has("id")
    };
    if Table::find(&input.head()?, is_header).is_none() {
        return Ok(None);
    }
    let mut rows = Vec::new();
    let mut index = HashMap::<_, Vec<usize>>::new();
    for_each_row(input, &COLUMNS, |line, mut row| {
        let Some(class) = row.class("label")? else { return Ok(()) };
        let key = [row.name("index")?, row.name("timestamp")?, row.name("name")?]
            .map(Option::unwrap_or_default);
        index
            .entry(key.clone().map(|cell| lookup::normalised(&cell)))
            .or_default()
            .push(rows.len());
        rows.push(Row {
            place: format!("line {line}"),
            key: key.join(", "),
            class: Some(class),
            ..Row::default()
        });
        Ok(())
    })?;
    let matcher = move |finding: &Finding| {
        let position = finding.other.get("source").map(|source| source["index"].to_string());
        let key = [
            position.unwrap_or_default(),
            lookup::value(finding, "time"),
            lookup::value(finding, "rule"),
        ];
        index.get(&key).cloned().unwrap_or_default()
    };
    Ok(Some(Layout::new("SOCBED", rows, matcher, false)))
}

/// Reads `rule_dict.json`. A hit is TP if one of its rule's texts starts the field named with that
/// text, and else FP.
pub(super) fn read_conditions(input: &Input) -> Result<Option<Layout>, Error> {
    let head = input.head()?;
    if !head.contains("\"conditions\"") || !head.contains("\"_true_hits\"") {
        return Ok(None);
    }
    let mut rows = Vec::new();
    let mut rules = HashMap::new();
    for_each_object(input, |_, dictionary| {
        for (name, rule) in dictionary.iter().filter(|(_, rule)| rule.is_object()) {
            let entries =
                rule["conditions"].as_object().into_iter().flat_map(|entries| entries.values());
            let conditions: Option<Vec<_>> = entries.map(condition).collect();
            let conditions = conditions
                .ok_or_else(|| format!("a condition of {name:?} is not a field and a text"))?;
            let classes: &[Class] =
                if conditions.is_empty() { &[Class::Fp] } else { &[Class::Fp, Class::Tp] };
            rules.insert(name.clone(), (rows.len(), conditions));
            rows.extend(classes.iter().map(|&class| Row {
                place: format!("the {class} side of a rule"),
                key: name.clone(),
                class: Some(class),
                ..Row::default()
            }));
        }
        Ok(())
    })?;
    let matcher = move |finding: &Finding| {
        let rule = finding.rule().and_then(|rule| rules.get(&rule));
        let Some((first_row, conditions)) = rule else { return Vec::new() };
        let Some(record) = finding.record.clone() else { return Vec::new() };
        let leaves = lookup::leaves(&record.into());
        let holds = |(field, start): &(String, Regex)| {
            leaves.iter().any(|(path, text)| {
                path.strip_prefix("._source").unwrap_or(path) == field && start.is_match(text)
            })
        };
        // A rule's FP row comes first, and its TP row next.
        vec![first_row + usize::from(conditions.iter().any(holds))]
    };
    Ok(Some(Layout::new("SOCBED conditions, which need the report itself", rows, matcher, false)))
}

fn condition(entry: &Value) -> Option<(String, Regex)> {
    let start = regex::escape(entry[1].as_str()?).replace("ANY_WORD_CHARS", r"\w+");
    let field = format!(".{}", entry[0].as_str()?.to_lowercase());
    Some((field, Regex::new(&format!("^{start}")).ok()?))
}
