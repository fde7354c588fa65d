//! The limits that a team sets on a policy, and that a renewed policy keeps.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Policy;
use crate::{
    precedent::{Pattern, Precedents, SpotChecks, USUAL_DAYS},
    read::scalar_text,
    record::StoredRun,
    suite::{Finding, Severity},
    text::{matches_pattern, suggestion},
};

/// A limit that is `None` was not given.
#[derive(Clone, Default)]
pub struct Limits {
    pub never_close: NeverClose,
    pub max_close: Option<f64>,
    pub check_percent: Option<f64>,
    pub days: Option<u16>,
}

impl Limits {
    /// Adds the limits of a policy that is being renewed. A number that was given now goes first.
    pub fn keeping(self, earlier: &Policy) -> Self {
        Self {
            never_close: earlier.never_close.clone().and(self.never_close),
            max_close: self.max_close.or(earlier.ceiling.stated),
            check_percent: self.check_percent.or(Some(earlier.check_percent)),
            days: self.days.or(Some(earlier.days)),
        }
    }

    pub(super) fn check_percent(&self) -> f64 {
        self.check_percent.unwrap_or(SpotChecks::USUAL_PERCENT)
    }

    pub fn days(&self) -> u16 {
        self.days.unwrap_or(USUAL_DAYS)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NeverClose {
    pub rules: Vec<String>,
    pub hosts: Vec<String>,
    /// Findings of this level or a higher one are never closed.
    pub level: Option<Severity>,
    /// The ids of the patterns that are struck out.
    pub patterns: Vec<String>,
}

impl NeverClose {
    /// Parses `rule=NAME`, `host=NAME`, `level=LEVEL` or `pattern=ID`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('=').unwrap_or_default();
        let names = vec![name.trim().to_owned()];
        match kind.trim() {
            _ if names[0].is_empty() => Err(Self::FORMS.to_owned()),
            "rule" => Ok(Self { rules: names, ..Self::default() }),
            "host" => Ok(Self { hosts: names, ..Self::default() }),
            "level" => Ok(Self { level: Some(name.parse()?), ..Self::default() }),
            "pattern" => Ok(Self { patterns: names, ..Self::default() }),
            _ => Err(Self::FORMS.to_owned()),
        }
    }

    const FORMS: &str = "write it as rule=NAME, host=NAME, level=LEVEL or pattern=ID";

    pub fn and(mut self, other: Self) -> Self {
        let lists = [
            (&mut self.rules, other.rules),
            (&mut self.hosts, other.hosts),
            (&mut self.patterns, other.patterns),
        ];
        for (list, more) in lists {
            for name in more {
                if !list.contains(&name) {
                    list.push(name);
                }
            }
        }
        Self { level: self.level.into_iter().chain(other.level).min(), ..self }
    }

    /// A finding with no host or no level may be one of those that are named, and so is covered.
    pub(super) fn covers(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|name| has_rule(finding, name))
            || self.hosts.iter().any(|name| finding.host().is_none() || has_host(finding, name))
            || self
                .level
                .is_some_and(|least| finding.label.severity.is_none_or(|level| level >= least))
    }

    /// More labels can change which of a shape's values are held, and so the second half of a pattern's id.
    /// A pattern is therefore struck out with all others of its shape.
    pub fn strikes_out(&self, pattern: &Pattern) -> bool {
        let shape = |id: &str| id.split('-').next().unwrap_or_default().to_ascii_lowercase();
        self.patterns.iter().any(|id| shape(id) == shape(&pattern.id))
    }

    /// A name that matches nothing is likely mistyped, and would protect nothing.
    pub fn ensure_matched(&self, run: &StoredRun, precedents: &Precedents) -> Result<()> {
        let mut rules = Vec::from_iter(&self.rules);
        let mut hosts = Vec::from_iter(&self.hosts);
        if !rules.is_empty() || !hosts.is_empty() {
            run.for_each_finding(|_, finding| {
                rules.retain(|name| !has_rule(&finding, name));
                hosts.retain(|name| !has_host(&finding, name));
            })?;
        }
        let path = run.path.display();
        if let Some(name) = rules.first() {
            let known = BTreeSet::from_iter(run.suite.rules.iter().map(String::as_str));
            let nearest = suggestion(name, known);
            bail!(
                "--never-close rule={name} matches no finding of {path}. It must be a whole name, in which * is any text{nearest}"
            );
        }
        if let Some(name) = hosts.first() {
            bail!(
                "--never-close host={name} matches no finding of {path}. It must be a whole name, in which * is any text"
            );
        }
        if self.level.is_some() && run.suite.labels.iter().all(|label| label.severity.is_none()) {
            bail!(
                "--never-close names a level, and no finding of {path} has one; name its field with --level-field"
            );
        }
        for id in &self.patterns {
            if !precedents.closing().any(|pattern| pattern.id.eq_ignore_ascii_case(id)) {
                bail!("--never-close pattern={id} matches no pattern that {path} would close");
            }
        }
        Ok(())
    }
}

fn has_rule(finding: &Finding, name: &str) -> bool {
    let rule_id = finding.evidence.get("rule_id").or(finding.evidence.pointer("/rule/id"));
    finding
        .rule()
        .into_iter()
        .chain(rule_id.and_then(scalar_text))
        .any(|rule| matches_pattern(name, &rule))
}

/// An alert may concern several hosts, so each value of its evidence counts, and each item of a list in one.
fn has_host(finding: &Finding, name: &str) -> bool {
    fn is_in(value: &Value, name: &str) -> bool {
        match value {
            Value::Object(object) => object.values().any(|value| is_in(value, name)),
            Value::Array(items) => items.iter().any(|item| is_in(item, name)),
            Value::String(text) => {
                let items = text.split([',', ';', '\n']).map(str::trim);
                items.filter(|item| !item.contains(' ')).any(|item| is_host(name, item))
            }
            _ => false,
        }
    }
    finding.host().is_some_and(|host| is_host(name, &host)) || is_in(&finding.evidence, name)
}

/// One source gives a host with its domain, and another without.
fn is_host(name: &str, host: &str) -> bool {
    fn short(name: &str) -> &str {
        name.split('.').next().unwrap_or_default()
    }
    let is_address = name.starts_with(|first: char| first.is_ascii_digit());
    let is_short = !host.contains('.') && !short(name).contains('*') && !is_address;
    matches_pattern(name, host)
        || matches_pattern(name, short(host))
        || (is_short && matches_pattern(short(name), host))
}
