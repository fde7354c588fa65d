//! Reads what the results of one SARIF run refer to: its tool, rules and artifacts.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::fingerprints::Fingerprints;
use crate::{
    import::code::cwes_of_properties,
    read::{Cursor, Fault, scalar_text},
    text::excerpt,
};

/// The limit of a text that the run holds once, since every result may copy it.
const MAX_SHARED_KIB: usize = 64;
/// The limit of a path, since every step of a trace may copy it.
const MAX_PATH_KIB: usize = 4;

/// The length of the longest text anywhere in these values.
fn longest<'a>(values: impl IntoIterator<Item = &'a Value>) -> usize {
    let length = |value: &Value| match value {
        Value::Object(object) => longest(object.values()),
        Value::Array(items) => longest(items),
        scalar => scalar.as_str().map_or(0, str::len),
    };
    values.into_iter().map(length).max().unwrap_or(0)
}

fn limited(cursor: &Cursor, bytes: usize, most_kib: usize) -> Result<usize, Fault> {
    let refusal = || cursor.fault(format!("a text that results share is over {most_kib} KiB"));
    if bytes <= most_kib << 10 { Ok(bytes) } else { Err(refusal()) }
}

#[derive(Default)]
pub struct Run {
    pub driver: Component,
    extensions: Vec<Component>,
    artifacts: Vec<Artifact>,
    bases: Value,
    pub failure: Option<String>,
    pub fingerprints: Fingerprints,
}

struct Artifact {
    uri: Option<String>,
    base_id: Option<String>,
}

/// A tool's driver, or one of its extensions.
#[derive(Default)]
pub struct Component {
    pub name: Option<String>,
    rules: Vec<Rule>,
    by_id: HashMap<String, usize>,
    pub messages: Value,
    longest_text: usize,
}

/// A rule without its help, which is most of many reports.
pub struct Rule {
    pub id: Option<String>,
    pub description: Option<String>,
    pub level: Option<String>,
    pub security_severity: Option<String>,
    pub cwes: Vec<u32>,
    pub messages: Value,
}

impl Run {
    pub fn read(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        cursor.members(|cursor, key| match key {
            "tool" => cursor.members(|cursor, key| match key {
                "driver" => self.driver.read(cursor),
                "extensions" => cursor.items(|cursor| self.read_extension(cursor)).map(drop),
                _ => cursor.skip(),
            }),
            "artifacts" => cursor.items(|cursor| self.read_artifact(cursor)).map(drop),
            "originalUriBaseIds" => {
                let bases = cursor.parsed()?;
                limited(cursor, longest([&bases]), MAX_PATH_KIB)?;
                self.bases = bases;
                Ok(())
            }
            "results" => cursor.items(|cursor| self.read_result(cursor)).map(drop),
            "invocations" => cursor.items(|cursor| self.read_invocation(cursor)).map(drop),
            _ => cursor.skip(),
        })
    }

    pub fn longest_text(&self) -> usize {
        self.extensions
            .iter()
            .chain([&self.driver])
            .map(|each| each.longest_text)
            .fold(0, usize::max)
    }

    fn read_extension(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        // An extension that is cut is kept, with the rules that come before the cut.
        let mut extension = Component::default();
        let read = extension.read(cursor);
        self.extensions.push(extension);
        read
    }

    fn read_artifact(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let location = &cursor.parsed()?["location"];
        limited(cursor, longest([&location["uri"]]), MAX_PATH_KIB)?;
        self.artifacts.push(Artifact {
            uri: scalar_text(&location["uri"]),
            base_id: scalar_text(&location["uriBaseId"]),
        });
        Ok(())
    }

    fn read_result(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let (_, result) = cursor.value()?;
        self.fingerprints.add(&result);
        Ok(())
    }

    fn read_invocation(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let mut succeeded = true;
        let mut cause = None;
        cursor.members(|cursor, key| match key {
            "executionSuccessful" => {
                succeeded = cursor.parsed()? != false;
                Ok(())
            }
            "toolExecutionNotifications" | "toolConfigurationNotifications" => {
                cursor.items(|cursor| {
                    let notice = cursor.parsed()?;
                    if cause.is_none() && notice["level"] == "error" {
                        cause = notice["message"]["text"].as_str().map(excerpt);
                    }
                    Ok(())
                })?;
                Ok(())
            }
            _ => cursor.skip(),
        })?;
        if !succeeded {
            self.failure = Some(cause.unwrap_or_else(|| "its execution was not successful".into()));
        }
        Ok(())
    }

    /// Finds a result's rule. The id is tried first, since some tools write indexes that point at
    /// the wrong rule.
    pub fn rule(&self, result: &Value) -> Option<&Rule> {
        let extension = result["rule"]["toolComponent"]["index"]
            .as_u64()
            .and_then(|index| self.extensions.get(index as usize));
        let named = extension.unwrap_or(&self.driver);
        let index = result["rule"]["index"].as_u64().or(result["ruleIndex"].as_u64());
        let indexed = index.and_then(|index| named.rules.get(index as usize));
        let Some(id) = result["ruleId"].as_str().or(result["rule"]["id"].as_str()) else {
            return indexed;
        };
        let mut components = [named, &self.driver].into_iter().chain(&self.extensions);
        let by_id =
            components.find_map(|component| Some(&component.rules[*component.by_id.get(id)?]));
        // An id may name a part of a rule, as `RULE/part`.
        by_id.or(indexed.filter(|rule| {
            rule.id.as_ref().is_some_and(|whole| id.starts_with(&format!("{whole}/")))
        }))
    }

    /// An artifact's path from the root of the scan, and that root where the report gives it.
    pub fn path(&self, location: &Value) -> Option<(String, Option<String>)> {
        let listed =
            location["index"].as_u64().and_then(|index| self.artifacts.get(index as usize));
        let (mut uri, mut base) = match location["uri"].as_str() {
            Some(uri) => (uri.to_owned(), location["uriBaseId"].as_str()),
            None => (listed?.uri.clone()?, listed?.base_id.as_deref()),
        };
        // The loop is bounded, since bases could name each other.
        for _ in 0..8 {
            if uri.len() > MAX_PATH_KIB << 10 {
                break;
            }
            let Some(parent) = base.and_then(|name| self.bases.get(name)) else { break };
            let Some(prefix) = parent["uri"]
                .as_str()
                .filter(|prefix| !prefix.contains(':') && !prefix.starts_with('/'))
            else {
                break;
            };
            uri = format!("{}/{uri}", prefix.trim_end_matches('/'));
            base = parent["uriBaseId"].as_str();
        }
        let decoded = |uri: &str| {
            percent_decode_str(uri.strip_prefix("file://").unwrap_or(uri))
                .decode_utf8_lossy()
                .into_owned()
        };
        let path = decoded(&uri);
        let is_absolute = path.starts_with('/') || path.contains(':');
        if is_absolute {
            return Some((path, None));
        }
        let root = base.and_then(|name| self.bases.get(name)?["uri"].as_str());
        Some((path, root.map(decoded).filter(|root| root != "/")))
    }
}

/// The CWE numbers among references to taxonomies.
pub fn cwes_among<'a>(references: impl Iterator<Item = &'a Value>) -> Vec<u32> {
    let is_cwe = |reference: &&Value| {
        reference["toolComponent"]["name"]
            .as_str()
            .is_some_and(|name| name.eq_ignore_ascii_case("cwe"))
    };
    let number =
        |reference: &Value| scalar_text(&reference["id"])?.trim_start_matches("CWE-").parse().ok();
    references.filter(is_cwe).filter_map(number).take(50).collect()
}

impl Component {
    fn read(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        cursor.members(|cursor, key| match key {
            "name" | "globalMessageStrings" => {
                let value = cursor.parsed()?;
                self.longest_text =
                    limited(cursor, longest([&value]).max(self.longest_text), MAX_SHARED_KIB)?;
                if key == "name" {
                    self.name = scalar_text(&value)
                } else {
                    self.messages = value
                }
                Ok(())
            }
            "rules" => cursor.items(|cursor| self.read_rule(cursor)).map(drop),
            _ => cursor.skip(),
        })
    }

    fn read_rule(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let rule = Rule::of(&cursor.parsed()?);
        self.longest_text =
            limited(cursor, rule.longest_text().max(self.longest_text), MAX_SHARED_KIB)?;
        if let Some(id) = &rule.id {
            self.by_id.entry(id.clone()).or_insert(self.rules.len());
        }
        self.rules.push(rule);
        Ok(())
    }
}

impl Rule {
    fn longest_text(&self) -> usize {
        let texts = [&self.id, &self.description, &self.level, &self.security_severity];
        texts
            .into_iter()
            .flatten()
            .map(String::len)
            .fold(longest([&self.messages]).max(8 * self.cwes.len()), usize::max)
    }

    fn of(rule: &Value) -> Self {
        let properties = &rule["properties"];
        let mut cwes = cwes_of_properties(properties);
        let targets = rule["relationships"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|relation| &relation["target"]);
        for number in cwes_among(targets) {
            if !cwes.contains(&number) {
                cwes.push(number);
            }
        }
        let descriptions =
            [&rule["shortDescription"]["text"], &rule["fullDescription"]["text"], &rule["name"]];
        Self {
            id: scalar_text(&rule["id"]),
            description: descriptions.into_iter().find_map(scalar_text),
            level: scalar_text(&rule["defaultConfiguration"]["level"]),
            security_severity: scalar_text(&properties["security-severity"]),
            cwes,
            messages: rule["messageStrings"].clone(),
        }
    }
}
