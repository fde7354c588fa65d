//! A cascade keeps the answers of its first stage, and asks another answerer only where that stage is unsure.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::precedent::PrecedentAnswerer;
use crate::{
    digest,
    record::{AnswererId, Exposure, Identity, Model, Prices, Record, StoredRun, Timing, Unsure},
    run::{Answerer, Description, EarlierCost, Spool, Started, Work},
    suite::{Class, Finding},
    text::excerpt,
    worker::Update,
};

/// What `--after` and `--unsure` name.
#[derive(Debug)]
pub struct After {
    pub run: PathBuf,
    pub unsure: Option<Unsure>,
}

pub struct Cascade<'a> {
    first: FirstStage,
    /// The band of chances that sends a finding to the next stage. If no band is set, the findings
    /// that the first stage calls Inc or gives no class are sent.
    unsure: Option<Unsure>,
    /// The first stage's record of each of the cascade's findings, by id.
    records: HashMap<String, Record>,
    then: Box<dyn Answerer + 'a>,
}

struct FirstStage {
    identity: Identity,
    name: String,
    /// The file of its precedents, by which a policy asks it again.
    learned: Option<PathBuf>,
    /// Its run, unless it answered within this one.
    run: Option<StoredRun>,
}

impl<'a> Cascade<'a> {
    /// The first stage must have tried every finding, with the same evidence.
    pub fn after_run(
        folder: &Path,
        unsure: Option<Unsure>,
        then: Box<dyn Answerer + 'a>,
        spool: &Spool,
    ) -> Result<Self> {
        let read = || {
            let run = StoredRun::read(folder)?;
            let records = records_of(&run, unsure, spool)?;
            let identity = run.manifest.identity.clone();
            let name = run.manifest.model.name().to_owned();
            let is_precedent = matches!(identity.answerer, AnswererId::Precedent { .. });
            let learned = if is_precedent {
                run.manifest.inputs.as_ref().and_then(|inputs| inputs.learned.clone())
            } else {
                None
            };
            let first = FirstStage { identity, name, learned, run: Some(run) };
            anyhow::Ok(Self { first, unsure, records, then })
        };
        read().with_context(|| format!("cannot go on from {}", folder.display()))
    }

    pub fn after_precedent(
        precedent: &PrecedentAnswerer,
        then: Box<dyn Answerer + 'a>,
        spool: &Spool,
    ) -> Result<Self> {
        let description = precedent.describe(spool)?;
        let first = FirstStage {
            identity: Identity { suite_sha256: spool.sha256.clone(), answerer: description.id },
            name: description.model.name().to_owned(),
            learned: description.inputs.and_then(|inputs| inputs.learned),
            run: None,
        };
        let records = precedent.records().map(|record| (record.id.clone(), record)).collect();
        Ok(Self { first, unsure: None, records, then })
    }

    fn passes_on(&self, id: &str) -> bool {
        let first = self.records.get(id);
        match self.unsure {
            Some(band) => band.passes_on(first),
            None => first.and_then(Record::class).is_none_or(|class| class == Class::Inc),
        }
    }

    /// The first stage's answer to a finding that it keeps. Its tokens are another model's, and count in no rate.
    fn kept(&self, id: &str, repeat: u32) -> Record {
        let timing = Some(Timing::default());
        self.with_first_time(Record { repeat, tokens: None, timing, ..self.records[id].clone() })
    }

    /// Adds the time that the first stage spent on the finding. Its active time counts once for all repeats.
    fn with_first_time(&self, mut record: Record) -> Record {
        let first = self.records[&record.id].timing.unwrap_or_default();
        if let Some(timing) = &mut record.timing {
            if record.repeat == 1 {
                timing.active_s += first.active_s;
            }
            timing.first_token_s += first.latency_s;
            timing.verdict_s += first.latency_s;
            timing.latency_s += first.latency_s;
        }
        record
    }
}

fn records_of(
    first: &StoredRun,
    unsure: Option<Unsure>,
    spool: &Spool,
) -> Result<HashMap<String, Record>> {
    first.ensure_triage()?;
    ensure!(
        first.manifest.identity.repeats() == 1,
        "it has repeats, and a first stage gives one answer for each finding"
    );
    if matches!(first.manifest.identity.answerer, AnswererId::Precedent { .. }) {
        ensure!(unsure.is_none(), "precedent passes on all that has none, so it takes no --unsure");
    } else {
        ensure!(unsure.is_some(), "--after needs --unsure LOW,HIGH, such as 0.1,0.9");
        ensure!(
            first.has_probabilities() || spool.suite.labels.is_empty(),
            "it has no class probabilities, so nothing says where it is unsure"
        );
    }
    let mut asked = HashMap::new();
    first.for_each_finding(|_, Finding { label, evidence, .. }| {
        asked.insert(label.id, (digest::of_json(evidence), label.class));
    })?;
    let mut records = HashMap::new();
    for (finding, tried) in spool.findings()?.zip(first.records_of(&spool.suite.labels)) {
        let Finding { label, evidence, .. } = finding?;
        let id = excerpt(&label.id);
        let Some((record, (evidence_sha256, class))) = tried[0].zip(asked.get(&label.id)) else {
            bail!("it has not tried {id:?}; run it on these findings first");
        };
        ensure!(
            *evidence_sha256 == digest::of_json(evidence),
            "it was shown other evidence for {id:?}; read the findings with the same flags"
        );
        let mut record = record.clone();
        // Whoever knew the label could choose the thresholds by it.
        if unsure.is_some()
            && record.exposure.is_none()
            && (label.class.is_some() || class.is_some())
        {
            record.exposure = Some(Exposure::Thresholds);
        }
        records.insert(label.id, record);
    }
    Ok(records)
}

impl Answerer for Cascade<'_> {
    fn describe(&self, spool: &Spool) -> Result<Description<'_>> {
        let mut description = self.then.describe(spool)?;
        let (AnswererId::Local(then), Model::Weights(model)) =
            (description.id, &mut description.model)
        else {
            bail!("the second stage of a cascade must be a model on this machine");
        };
        model.name = format!("{}, then {}", self.first.name, model.name);
        let said = self.records.values().map(|record| json!([record.id, record.outcome]));
        let verdicts_sha256 = digest::of_set(said.map(digest::of_json).collect());
        let first = self.first.identity.clone();
        if let Some(inputs) = &mut description.inputs {
            inputs.learned.clone_from(&self.first.learned);
        }
        description.id = AnswererId::cascade(first, verdicts_sha256, self.unsure, then);

        for record in self.records.values() {
            if let Some(exposure) = record.exposure {
                description.influences.stated.insert(record.id.clone(), exposure);
            }
        }
        if self.records.values().any(|record| record.is_answer() && record.timing.is_none()) {
            let warning = "The first stage was not timed, so the speed is that of the model alone.";
            description.warnings.push(warning.to_owned());
        }
        Ok(description)
    }

    fn start<'a>(&'a self, work: Work<'a>) -> Result<Option<Started<'a>>> {
        let pending = work.pending.clone();
        let passed_on = move |id: &str| if self.passes_on(id) { pending(id) } else { Vec::new() };
        let Some(then) = self.then.start(Work { pending: Rc::new(passed_on), ..work.clone() })?
        else {
            return Ok(None);
        };
        let Started { mut segment, adds_bos, answer, .. } = then;
        let mut earlier_cost = None;
        if let Some(first) = &self.first.run {
            for earlier in &first.segments {
                segment.seal = segment.seal.and(earlier.seal.clone());
            }
            segment.earlier_stages = first.as_earlier_stages();
            let busiest =
                first.speeds(Prices::default()).into_iter().max_by_key(|speed| speed.answers);
            earlier_cost = Some(EarlierCost { energy: busiest.and_then(|speed| speed.energy) });
        }

        let started = Started::new(segment, move |tell| {
            let mut kept = Vec::new();
            let mut passed_on = 0;
            for label in &work.spool.suite.labels {
                if self.passes_on(&label.id) {
                    passed_on += 1;
                } else {
                    let repeats = (work.pending)(&label.id);
                    kept.extend(repeats.into_iter().map(|repeat| self.kept(&label.id, repeat)));
                }
            }
            eprintln!(
                "The first stage passes on {passed_on} of {} findings",
                work.spool.suite.labels.len()
            );
            tell(Update::of(kept))?;
            answer(&mut |update| tell(update.map(|record| self.with_first_time(record))))
        });
        Ok(Some(Started { adds_bos, earlier_cost, ..started }))
    }
}
