//! The first stage of a cascade: an earlier run, which keeps from the model what it is sure of.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Spool;
use crate::{
    digest,
    machine::Seal,
    record::{
        Answerer, Energy, Exposure, Facet, Identity, Prices, Record, StoredRun, Timing, Unsure,
    },
    text::excerpt,
};

pub struct FirstStage {
    run: StoredRun,
    unsure: Unsure,
    /// By id, each with what it brings to the cascade's answer.
    records: HashMap<String, Record>,
}

impl FirstStage {
    pub fn read(folder: &Path, unsure: Unsure) -> Result<Self> {
        let (run, name) = (StoredRun::read(folder)?, folder.display());
        run.ensure_triage()?;
        ensure!(
            run.manifest.identity.repeats() == 1,
            "{name} has repeats, and a first stage gives one answer for each finding"
        );
        ensure!(
            run.has_probabilities() || run.suite.labels.is_empty(),
            "{name} has no class probabilities, so nothing says where it is unsure"
        );
        let exposed = |(label, records): (&crate::suite::Label, Vec<Option<&Record>>)| {
            let record = records[0]?;
            // Whoever saw the label could choose the thresholds by it.
            let exposure = record.exposure.or(label.class.map(|_| Exposure::Thresholds));
            Some((label.id.clone(), Record { exposure, ..record.clone() }))
        };
        let records = run
            .suite
            .labels
            .iter()
            .zip(run.records_of(&run.suite.labels))
            .filter_map(exposed)
            .collect();

        Ok(Self { run, unsure, records })
    }

    /// It must have tried every finding, with the same evidence.
    pub(super) fn check(&self, spool: &Spool) -> Result<()> {
        let mut digests = HashMap::new();
        self.run.for_each_finding(|_, finding| {
            _ = digests.insert(finding.label.id, digest::of_json(finding.evidence))
        })?;
        let check = |finding: crate::suite::Finding| {
            let id = excerpt(&finding.label.id);
            let theirs = digests
                .get(&finding.label.id)
                .filter(|_| self.records.contains_key(&finding.label.id));
            let theirs = theirs.with_context(|| {
                format!("it has not tried {id:?}; run it on these findings first")
            })?;
            ensure!(
                *theirs == digest::of_json(finding.evidence),
                "it was shown other evidence for {id:?}; read the findings with the same flags"
            );
            Ok(())
        };
        spool
            .for_each_finding(check)
            .with_context(|| format!("cannot go on from {}", self.run.path.display()))
    }

    /// `identity` is that of the model alone.
    pub(super) fn identity(&self, identity: Identity) -> Identity {
        let Answerer::Local(then) = identity.answerer else { return identity };
        let mut facets = self.run.manifest.identity.facets();
        let of_one_run = [
            Facet::Findings,
            Facet::Verdicts,
            Facet::Seed,
            Facet::Limit,
            Facet::HoldOut,
            Facet::EngineBuild,
        ];
        facets.retain(|facet, _| !of_one_run.contains(facet));
        let said =
            self.records.values().map(|record| digest::of_json(json!([record.id, record.outcome])));
        let (first_sha256, verdicts_sha256) =
            (digest::of_json(json!(facets)), digest::of_set(said.collect()));
        Identity {
            answerer: Answerer::Cascade {
                first_sha256,
                verdicts_sha256,
                unsure: self.unsure,
                then,
            },
            ..identity
        }
    }

    pub(super) fn name(&self) -> &str {
        self.run.manifest.model.name()
    }

    pub(super) fn passes_on(&self, id: &str) -> bool {
        self.unsure.passes_on(self.records.get(id))
    }

    /// What a reader of the cascade's speed must know.
    pub(super) fn warning(&self) -> Option<String> {
        let is_timed =
            self.records.values().all(|record| record.timing.is_some() || !record.is_answer());
        (!is_timed).then(|| {
            "The first stage was not timed, so the speed is that of the model alone.".to_owned()
        })
    }

    pub(super) fn seal(&self, own: Seal) -> Seal {
        self.run.segments.iter().fold(own, |seal, segment| seal.and(segment.seal.clone()))
    }

    /// Its own answer to a finding that it keeps. Its tokens are another model's, and count in no rate.
    pub(super) fn kept(&self, id: &str, repeat: u32) -> Record {
        let first = &self.records[id];
        self.added_to(Record {
            repeat,
            tokens: None,
            timing: Some(Timing::default()),
            ..first.clone()
        })
    }

    /// With the time that the first stage spent on the finding, once.
    pub(super) fn added_to(&self, record: Record) -> Record {
        let first = &self.records[&record.id];
        let Timing { active_s, latency_s, .. } = first.timing.unwrap_or_default();
        let active_s = if record.repeat == 1 { active_s } else { 0.0 };
        let timing = record.timing.map(|own| Timing {
            active_s: own.active_s + active_s,
            first_token_s: own.first_token_s + latency_s,
            verdict_s: own.verdict_s + latency_s,
            latency_s: own.latency_s + latency_s,
            ..own
        });
        Record { timing, exposure: first.exposure, ..record }
    }

    /// `None` where its joules were not counted.
    pub(super) fn energy(&self) -> Option<Energy> {
        self.run.speeds(Prices::default()).into_iter().max_by_key(|speed| speed.answers)?.energy
    }
}
