//! The first stage of a cascade: an earlier run, which keeps from the model what it is sure of.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Spool;
use crate::{
    digest,
    machine::Seal,
    record::{
        Answerer, Energy, Exposure, Facet, Identity, Prices, Record, StoredRun, Timing, Unsure,
    },
    suite::Finding,
    text::excerpt,
};

/// What `--after` and `--unsure` name.
pub struct After {
    pub run: PathBuf,
    pub unsure: Unsure,
}

pub struct FirstStage {
    run: StoredRun,
    unsure: Unsure,
    /// By id, for each of the cascade's findings.
    records: HashMap<String, Record>,
}

impl FirstStage {
    /// It must have tried every finding, with the same evidence.
    pub(super) fn read(after: &After, spool: &Spool) -> Result<Self> {
        let read = || {
            let run = StoredRun::read(&after.run)?;
            run.ensure_triage()?;
            ensure!(
                run.manifest.identity.repeats() == 1,
                "it has repeats, and a first stage gives one answer for each finding"
            );
            ensure!(
                run.has_probabilities() || spool.labels.is_empty(),
                "it has no class probabilities, so nothing says where it is unsure"
            );
            let mut known = HashMap::new();
            run.for_each_finding(|_, Finding { label, evidence, .. }| {
                known.insert(label.id, (digest::of_json(evidence), label.class));
            })?;
            let (tried, mut records) = (run.records_of(&spool.labels), HashMap::new());
            for (finding, tried) in spool.findings()?.zip(tried) {
                let Finding { label, evidence, .. } = finding?;
                let id = excerpt(&label.id);
                let (record, (shown, class)) =
                    tried[0].zip(known.get(&label.id)).with_context(|| {
                        format!("it has not tried {id:?}; run it on these findings first")
                    })?;
                ensure!(
                    *shown == digest::of_json(evidence),
                    "it was shown other evidence for {id:?}; read the findings with the same flags"
                );
                // Whoever knew the label could choose the thresholds by it.
                let exposure =
                    record.exposure.or(label.class.or(*class).map(|_| Exposure::Thresholds));
                records.insert(label.id, Record { exposure, ..record.clone() });
            }
            Ok(Self { run, unsure: after.unsure, records })
        };
        read().with_context(|| format!("cannot go on from {}", after.run.display()))
    }

    /// `identity` is that of the model alone.
    pub(super) fn identity(&self, identity: Identity) -> Identity {
        let Answerer::Local(then) = identity.answerer else { return identity };
        let mut facets = self.run.manifest.identity.facets();
        facets
            .retain(|facet, _| !Facet::OF_ONE_RUN.contains(facet) && *facet != Facet::EngineBuild);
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
