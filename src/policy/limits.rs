//! Defines what a policy keeps open whatever the model says: findings that the team names, and a whole
//! night that is unlike the calibration.

use serde::{Deserialize, Serialize};

use crate::{
    read::scalar_text,
    suite::{Finding, Severity},
    text::matches_pattern,
};

/// A small night may pass the usual limit by this many standard errors. Chance exceeds that once in 100.
const BY_CHANCE: f64 = 2.33;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NeverClose {
    pub rules: Vec<String>,
    pub hosts: Vec<String>,
    /// Findings of this level or a higher one are never closed.
    pub level: Option<Severity>,
}

impl NeverClose {
    /// Parses `rule=NAME`, `host=NAME` or `level=LEVEL`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('=').unwrap_or_default();
        let names = vec![name.trim().to_owned()];
        match kind.trim() {
            "rule" if !names[0].is_empty() => Ok(Self { rules: names, ..Self::default() }),
            "host" if !names[0].is_empty() => Ok(Self { hosts: names, ..Self::default() }),
            "level" => Ok(Self { level: Some(name.parse()?), ..Self::default() }),
            _ => Err("write it as rule=NAME, host=NAME or level=LEVEL".to_owned()),
        }
    }

    pub fn and(mut self, other: Self) -> Self {
        self.rules.extend(other.rules);
        self.hosts.extend(other.hosts);
        Self { level: self.level.into_iter().chain(other.level).min(), ..self }
    }

    /// Whether the finding must stay open. A missing host or level counts as a match, since it may be a named one.
    pub fn covers(&self, finding: &Finding) -> bool {
        let rule_id = || finding.evidence.get("rule_id").or(finding.evidence.pointer("/rule/id"));
        let is_its_rule = |pattern: &String| {
            let mut names = finding.rule().into_iter().chain(rule_id().and_then(scalar_text));
            names.any(|name| matches_pattern(pattern, &name))
        };
        let is_its_host = |pattern: &String| {
            finding.host().is_none_or(|host| {
                // One source gives a host with its domain, and another without.
                let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
                let is_short = !host.contains('.') && !short(pattern).contains('*');
                matches_pattern(pattern, &host)
                    || matches_pattern(pattern, &short(&host))
                    || (is_short && matches_pattern(&short(pattern), &host))
            })
        };
        self.rules.iter().any(is_its_rule)
            || self.hosts.iter().any(is_its_host)
            || self
                .level
                .is_some_and(|least| finding.label.severity.is_none_or(|level| level >= least))
    }
}

/// How much of a run a policy may close, in percent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ceiling {
    /// The share that the policy closed of the findings that it was made on.
    pub calibrated: Option<f64>,
    /// The user's own limit.
    pub stated: Option<f64>,
}

impl Ceiling {
    pub fn percent(self) -> f64 {
        let usual = |share: f64| (2.0 * share + 10.0).min(share + 25.0).min(100.0);
        self.stated.or(self.calibrated.map(usual)).unwrap_or(100.0)
    }

    /// Says why the whole run goes to review, if closing `share` percent of its `findings` is over the limit.
    pub fn breach(self, share: f64, findings: usize) -> Option<String> {
        let most = self.percent();
        let chance = BY_CHANCE * (most * (100.0 - most) / findings as f64).sqrt();
        let margin = if self.stated.is_some() { 1e-9 } else { chance };
        (share > most + margin).then(|| {
            format!(
                "It would close {share:.0}% of these findings, where its calibration closed {:.0}% and its \
                 limit is {most:.0}%. Look for a new source, a noisy rule or a flood. If such nights are \
                 usual, calibrate with --max-close",
                self.calibrated.unwrap_or_default()
            )
        })
    }
}

/// The share of some findings that would close. A sampled finding counts for all that it stands for.
#[derive(Default)]
pub struct Share {
    closed: f64,
    all: f64,
}

impl Share {
    pub fn add(&mut self, finding: &Finding, is_closed: bool) {
        let weight = finding.label.weight.unwrap_or(1.0);
        self.all += weight;
        self.closed += if is_closed { weight } else { 0.0 };
    }

    pub fn percent(&self) -> f64 {
        if self.all > 0.0 { 100.0 * self.closed / self.all } else { 0.0 }
    }
}
