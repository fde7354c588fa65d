//! Decides which findings may be closed without a person.
//!
//! A `Policy` closes a finding that has a precedent and the verdict FP. It is made from a `Draft`, which
//! replays a labelled run. `Calibrated` finds the threshold that such a run certifies, and only with that
//! `Certificate` may a policy also close what has no precedent. Applying a policy to a run gives
//! `Applied`, which has a `Decision` for each finding, and `recorded` reads those back from a run. A `SpotCheck` tests
//! what it closed against new labels, `InForce` counts its decisions for an auditor, and a `Renewal` sets it beside the one before it.

mod answers;
mod ceilings;
mod certify;
mod decide;
mod disproof;
mod draft;
mod evidence;
mod in_force;
mod judge;
mod limits;
pub mod recorded;
mod renewal;
mod spot_check;
mod study;
pub mod twins;
mod validity;
mod withdrawal;

#[cfg(test)]
mod tests;

pub use certify::{Calibrated, Scope};
pub use decide::Applied;
pub use draft::{Draft, Replayed};
pub use in_force::InForce;
pub use judge::Setting;
pub use limits::{Limits, NeverClose};
pub use renewal::Renewal;
pub use spot_check::{Draw, SpotCheck, Subject as SpotChecked};
pub use study::Studies;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    decision::Why,
    digest,
    ledger::{Ledger, PolicyOutline},
    precedent::{Precedents, Replay},
    read::read_bytes,
    record::{AnswererId, Change, EarlierStage, Facet, Identity, Inputs, Named, document},
    score::{OperatingPoint, Promise},
    suite::{Probabilities, Severity},
};

use ceilings::Ceiling;
use disproof::Disproof;
use evidence::Evidence;

/// `run --policy` adds these two files to the run directory.
pub const POLICY: &str = "policy.json";
pub const DECISIONS: &str = "decisions.jsonl";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    kind: String,
    format: u64,
    pub created: String,
    /// Whether a finding with no precedent may close too, which takes a certificate.
    pub closes_unfamiliar: bool,
    /// The least P(FP) in every repeat. Where unfamiliar findings may close, it holds for those alone.
    pub threshold: Option<f64>,
    pub certificate: Option<Certificate>,
    /// What the policy would have closed of its own run. One that closes unfamiliar findings has its certificate instead.
    pub replay: Option<Replay>,
    /// The time of the newest finding that had a label, if that is known.
    pub newest_label: Option<String>,
    /// The policy closes no finding of this time or later. It is so many `days` after its newest label,
    /// or else after its making.
    pub expires: String,
    pub days: u16,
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
    /// The copy in a night's run names the ledger, which alone knows whether the policy is withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ledger: Option<PathBuf>,
    /// The copy in a run has what the policy warned of there, or why it closed nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The digest of the policy's file. A copy has the digest that its original had when it was copied.
    #[serde(default, rename = "original_sha256", skip_serializing_if = "String::is_empty")]
    pub sha256: String,
    #[serde(skip)]
    path: PathBuf,
    pub labels_sha256: String,
    pub findings: usize,
    /// The rules whose unfamiliar findings may close, each with the levels that its labelled findings had.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    levels: BTreeMap<String, BTreeSet<Option<Severity>>>,
    /// Each rule's share of the unfamiliar findings that closed in the calibration.
    mix: BTreeMap<String, f64>,
    /// They quote the evidence.
    pub precedents: Precedents,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Certificate {
    #[serde(flatten)]
    pub promise: Promise,
    pub threats: usize,
    pub in_sample: OperatingPoint,
    /// How many injected and padded twins of the threats it holds on too.
    #[serde(default)]
    pub twins: usize,
}

impl Policy {
    /// Reads a policy. A run's copy is withdrawn as soon as its original is.
    pub fn read(path: &Path) -> Result<Self> {
        let mut policy = Self::read_alone(path)?;
        if policy.withdrawn.is_none()
            && let Some(Self { withdrawn: Some(cause), never_close, .. }) = policy.original()
        {
            policy.take_in(&Disproof { cause, patterns: never_close.patterns });
        }
        if let Some(ledger) = policy.open_ledger()? {
            policy.heed(&ledger)?;
        }
        Ok(policy)
    }

    /// A run that has moved to another machine has left its ledger behind.
    pub fn open_ledger(&self) -> Result<Option<Ledger>> {
        self.ledger.as_deref().filter(|path| path.exists()).map(Ledger::open).transpose()
    }

    /// What a ledger keeps of the policy.
    pub fn outline(&self) -> Result<PolicyOutline> {
        let outline =
            Self { precedents: Precedents::default(), warnings: Vec::new(), ..self.clone() };
        Ok(PolicyOutline {
            sha256: self.sha256.clone(),
            outline: serde_json::to_string(&outline)?,
            patterns: self.closing_patterns(),
            promise: self.certificate.as_ref().map(|certificate| certificate.promise),
        })
    }

    fn of_outline(outline: &str) -> Result<Self> {
        serde_json::from_str(outline).context("a policy in the ledger is damaged")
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
        let is_same_policy = original.created == self.created
            && original.threshold == self.threshold
            && original.labels_sha256 == self.labels_sha256;
        is_same_policy.then_some(original)
    }

    fn read_alone(path: &Path) -> Result<Self> {
        let policy = document::read(path, document::POLICY_KIND, "calibrate", |policy: &Self| {
            ensure!(
                policy.threshold.is_none_or(|threshold| threshold > 0.0 && threshold <= 1.0),
                "its threshold is not above 0 and at most 1"
            );
            ensure!(
                policy.certificate.as_ref().is_none_or(|certificate| Some(
                    certificate.in_sample.threshold
                ) <= policy.threshold),
                "its threshold was lowered below the certified one; `airgauge calibrate --threshold` \
                 makes a policy with no promise"
            );
            ensure!(
                !policy.closes_unfamiliar
                    || policy.certificate.is_some()
                    || policy.withdrawn.is_some(),
                "it closes what has no precedent, and lacks the certificate for that"
            );
            Ok(())
        })?;
        let sha256 = if policy.copied_from.is_some() && !policy.sha256.is_empty() {
            policy.sha256.clone()
        } else {
            digest::of_bytes(read_bytes(path, document::POLICY_MAX_MIB)?)
        };
        let beside = withdrawal::beside(path, &sha256)?;
        let mut policy = Self { path: path.to_owned(), sha256, ..policy };
        if let Some(disproof) = beside {
            policy.take_in(&disproof);
        }
        Ok(policy)
    }

    /// How many patterns close, apart from those that are struck out.
    pub fn closing_patterns(&self) -> usize {
        self.precedents.closing().filter(|pattern| !self.never_close.strikes_out(pattern)).count()
    }

    /// Whether precedent alone answered in its run. A model may then stand behind that, and closes nothing.
    pub fn is_of_precedent_alone(&self) -> bool {
        matches!(self.identity.answerer, AnswererId::Precedent { .. })
    }

    /// Refuses a run whose answers mean something else.
    pub fn check(&self, run: &Identity) -> Result<()> {
        let run = match run.first_stage() {
            Some(first) if self.is_of_precedent_alone() => first,
            _ => run,
        };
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
}
