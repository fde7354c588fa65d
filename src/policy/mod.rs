//! Decides which findings may be closed without a person.
//!
//! `Calibrated` finds the threshold that a labelled run certifies. A `Policy` stores a threshold, with its
//! `Certificate` if it has one, and the `Identity` of the run that it was made on. Applying it to a run gives
//! `Applied`, which has a `Decision` for each finding. A `SpotCheck` tests what it closed against new labels,
//! and `InForce` counts its decisions for an auditor.

mod certify;
mod decide;
mod evidence;
mod in_force;
mod limits;
mod spot_check;
mod validity;
mod withdrawal;

#[cfg(test)]
mod tests;

pub use certify::Calibrated;
pub use decide::{Action, Applied, Decision, Why};
pub use in_force::InForce;
pub use limits::NeverClose;
pub use spot_check::{Draw, SpotCheck, Subject as SpotChecked};

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    read::read_bytes,
    record::{Change, EarlierStage, Facet, Identity, Inputs, Named, RunSuite, StoredRun, document},
    score::{Calibration, OperatingPoint, Promise, mix_shift},
    suite::Probabilities,
};

use evidence::Evidence;
use limits::{Ceiling, Share};

const KIND: &str = "policy";

/// `run --policy` adds these two files to the run directory.
pub const POLICY: &str = "policy.json";
pub const DECISIONS: &str = "decisions.jsonl";

/// A mix of rules has changed when this share of the findings has moved, beyond chance.
const SHIFT: f64 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    kind: String,
    format: u64,
    pub created: String,
    /// A finding closes if P(FP) is at least this in every repeat.
    pub threshold: f64,
    /// If there is no certificate, the user chose the threshold and nothing is promised.
    pub certificate: Option<Certificate>,
    pub expires: String,
    /// Why the policy closes nothing any longer.
    withdrawn: Option<String>,
    /// This percentage of what the policy would close goes to review, so that labels keep coming.
    pub check_percent: f64,
    #[serde(default)]
    pub never_close: NeverClose,
    #[serde(default)]
    pub ceiling: Ceiling,
    pub model: String,
    pub prompt: Option<Named>,
    pub identity: Identity,
    pub inputs: Option<Inputs>,
    pub evidence: Evidence,
    /// Each engine, build and device that the policy was made with.
    places: BTreeSet<String>,
    /// The answers to the test findings, from the segment that gave the most answers.
    probes: Vec<Probabilities>,
    /// In a cascade, the places and test findings of its earlier stages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_stages: Vec<EarlierStage>,
    /// The copy in a run names its original.
    copied_from: Option<PathBuf>,
    /// The digest of the policy's file. A copy has the digest that its original had when it was copied.
    #[serde(default, rename = "original_sha256", skip_serializing_if = "String::is_empty")]
    pub sha256: String,
    #[serde(skip)]
    path: PathBuf,
    pub labels_sha256: String,
    pub findings: usize,
    /// The rules whose findings may close.
    rules: BTreeSet<String>,
    /// Each rule's share of the findings.
    mix: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Certificate {
    #[serde(flatten)]
    pub promise: Promise,
    pub threats: usize,
    pub in_sample: OperatingPoint,
}

/// How a policy is kept honest after it is made.
#[derive(Clone)]
pub struct PolicyLimits {
    pub never_close: NeverClose,
    pub max_close: Option<f64>,
    pub check_percent: f64,
    pub days: u16,
}

impl Policy {
    pub fn fixed(run: &StoredRun, threshold: f64, policy_limits: PolicyLimits) -> Result<Self> {
        Self::new(run, threshold, policy_limits)?.measured_on(run)
    }

    fn measured_on(mut self, run: &StoredRun) -> Result<Self> {
        let mut share = Share::default();
        self.judge(run, |finding, _, why| share.add(&finding, why == Why::AtThreshold))?;
        self.ceiling.calibrated = Some(share.percent());
        Ok(self)
    }

    fn new(run: &StoredRun, threshold: f64, policy_limits: PolicyLimits) -> Result<Self> {
        let manifest = &run.manifest;
        let now = Timestamp::now();
        let answering = || run.segments.iter().filter(|segment| segment.answers > 0);
        Ok(Self {
            kind: KIND.to_owned(),
            format: document::FORMAT,
            created: format!("{now:.0}"),
            threshold,
            certificate: None,
            expires: format!(
                "{:.0}",
                now + SignedDuration::from_hours(24 * i64::from(policy_limits.days))
            ),
            withdrawn: None,
            check_percent: policy_limits.check_percent,
            never_close: policy_limits.never_close,
            ceiling: Ceiling { calibrated: None, stated: policy_limits.max_close },
            model: manifest.model.name().to_owned(),
            prompt: manifest.prompt.clone(),
            identity: manifest.identity.clone(),
            inputs: manifest.inputs.clone(),
            evidence: Evidence::of(run)?,
            places: answering().map(|segment| segment.place(&manifest.identity)).collect(),
            probes: answering()
                .max_by_key(|segment| segment.answers)
                .map(|segment| segment.probes.clone())
                .unwrap_or_default(),
            earlier_stages: validity::earlier_stages(run),
            copied_from: None,
            sha256: String::new(),
            path: PathBuf::new(),
            labels_sha256: run.suite.labels_sha256.clone(),
            findings: run.suite.labels.len(),
            rules: run.suite.rules.iter().cloned().collect(),
            mix: mix(&run.suite),
        })
    }

    pub fn certified(
        run: &StoredRun,
        calibration: &Calibration,
        policy_limits: PolicyLimits,
    ) -> Result<Option<Self>> {
        let Calibration { promise, threats, certified, .. } = *calibration;
        let Some(in_sample) = certified else { return Ok(None) };
        let labelled = run
            .suite
            .rules
            .iter()
            .zip(&run.suite.labels)
            .filter(|(_, label)| label.class.is_some());
        let policy = Self {
            certificate: Some(Certificate { promise, threats, in_sample }),
            rules: labelled.map(|(rule, _)| rule.clone()).collect(),
            ..Self::new(run, in_sample.threshold, policy_limits)?
        };
        policy.measured_on(run).map(Some)
    }

    /// Reads a policy. A run's copy is withdrawn as soon as its original is.
    pub fn read(path: &Path) -> Result<Self> {
        let mut policy = Self::read_alone(path)?;
        policy.withdrawn = policy.withdrawn.take().or_else(|| policy.original()?.withdrawn);
        Ok(policy)
    }

    /// Reads the policy in this run's folder, if the run was made with one.
    pub fn in_run(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(POLICY);
        if !path.exists() {
            return Ok(None);
        }
        Self::read(&path).map(Some)
    }

    fn original(&self) -> Option<Self> {
        let original = Self::read_alone(self.copied_from.as_ref()?).ok()?;
        let is_same_policy =
            original.created == self.created && original.threshold == self.threshold;
        is_same_policy.then_some(original)
    }

    fn read_alone(path: &Path) -> Result<Self> {
        let policy = document::read(path, KIND, "calibrate", |policy: &Self| {
            ensure!(
                policy.threshold > 0.0 && policy.threshold <= 1.0,
                "its threshold is not above 0 and at most 1"
            );
            ensure!(
                policy
                    .certificate
                    .as_ref()
                    .is_none_or(|certificate| certificate.in_sample.threshold <= policy.threshold),
                "its threshold was lowered below the certified one; `airgauge calibrate --threshold` \
                 makes a policy with no promise"
            );
            Ok(())
        })?;
        let sha256 = if policy.copied_from.is_some() && !policy.sha256.is_empty() {
            policy.sha256.clone()
        } else {
            digest::of_bytes(read_bytes(path, document::MAX_MIB)?)
        };
        let withdrawn = match policy.withdrawn {
            Some(cause) => Some(cause),
            None => withdrawal::beside(path, &sha256)?,
        };
        Ok(Self { path: path.to_owned(), sha256, withdrawn, ..policy })
    }

    /// Refuses a run whose probabilities mean something else.
    pub fn check(&self, run: &Identity) -> Result<()> {
        let mut ignoring = Facet::OF_ONE_RUN.to_vec();
        // The test findings judge another engine, and Candle has no choice of cache.
        ignoring.extend([Facet::Engine, Facet::EngineBuild]);
        let changes = self.identity.changes_to(run, &[]);
        if changes.iter().any(|change| change.facet == Facet::Engine) {
            ignoring.push(Facet::CacheType);
        }
        let changes = Change::lines(&self.identity.changes_to(run, &ignoring));
        ensure!(
            changes.is_empty(),
            "the policy was made for {}, and does not hold for this run. These changed:{changes}",
            self.model
        );
        Ok(())
    }

    fn change_of_mix(&self, suite: &RunSuite) -> Option<String> {
        let mix = mix(suite);
        let rules: BTreeSet<_> = self.mix.keys().chain(mix.keys()).collect();
        let shares = rules
            .into_iter()
            .map(|rule| [&self.mix, &mix].map(|mix| mix.get(rule).copied().unwrap_or(0.0)).into());
        let (moved, by_chance) =
            mix_shift(shares, (self.findings as f64, suite.labels.len() as f64));
        (moved > by_chance + SHIFT).then(|| {
            format!(
                "The mix of findings has changed: {:.0}% of them would have to be of other rules to \
                 match the policy's.",
                100.0 * moved
            )
        })
    }
}

fn mix(suite: &RunSuite) -> BTreeMap<String, f64> {
    let weights = || suite.labels.iter().map(|label| label.weight.unwrap_or(1.0));
    let total: f64 = weights().sum();
    let mut mix = BTreeMap::new();
    for (rule, weight) in suite.rules.iter().zip(weights()) {
        *mix.entry(rule.clone()).or_default() += weight / total;
    }
    mix
}
