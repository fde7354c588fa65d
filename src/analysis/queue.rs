//! The queue of a ledger or of a run: its incidents, their evidence, and where answers to them go.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    decision::{self, Incident, OpenAlert},
    import::{JoinOptions, JoinReport, Joiner},
    ledger::{self, Labelled, Ledger, NewLabel},
    policy::recorded,
    record::{Destination, StoredRun},
    suite::{self, Class, incident::ID_PREFIX},
};

pub enum Backlog {
    Ledger(Ledger),
    Run(Box<StoredRun>),
}

impl Backlog {
    pub fn open(path: &Path) -> Result<Self> {
        if Ledger::is_in(path) {
            return Ok(Self::Ledger(Ledger::open(path)?));
        }
        let run = StoredRun::read(path)?;
        run.ensure_triage()?;
        Ok(Self::Run(Box::new(run)))
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Ledger(ledger) => &ledger.path,
            Self::Run(run) => &run.path,
        }
    }

    /// The labelling program saves each key in this file, until it ends and the answers are taken in.
    pub fn file_of_keys(&self) -> PathBuf {
        match self {
            Self::Ledger(ledger) => ledger.path.with_added_extension("labels.jsonl"),
            Self::Run(run) => run.path.join("queue.labels.jsonl"),
        }
    }

    /// Returns every incident, the most urgent first, also those that are answered.
    pub fn incidents(&self) -> Result<Vec<Incident>> {
        match self {
            Self::Ledger(ledger) => Ok(decision::incidents_of(ledger.open_alerts()?)),
            Self::Run(run) => incidents_in(run),
        }
    }

    pub fn unanswered(&self) -> Result<Vec<Incident>> {
        let mut incidents = self.incidents()?;
        incidents.retain(|incident| !incident.is_answered());
        Ok(incidents)
    }

    /// Returns the evidence of these alerts by their numbers. What has expired is missing.
    pub fn evidence_of(&self, alerts: &[&OpenAlert]) -> Result<HashMap<i64, Value>> {
        let ledger = match self {
            Self::Ledger(ledger) => ledger,
            Self::Run(run) => return evidence_in(run, alerts),
        };
        let mut evidence = HashMap::new();
        for alert in alerts {
            evidence.extend(ledger.evidence_of(alert.number)?.map(|found| (alert.number, found)));
        }
        Ok(evidence)
    }

    /// Saves a person's answers, each given to an alert's number as a part of its incident. `how` says how they came.
    pub fn answer(
        &self,
        incidents: &[Incident],
        answers: Vec<(i64, Class)>,
        how: &str,
    ) -> Result<Labelled> {
        let run = match self {
            Self::Ledger(ledger) => return ledger.add_answers(answers, &ledger::person(how)),
            Self::Run(run) => run,
        };
        let classes = HashMap::<_, _>::from_iter(answers);
        let mut of_findings = HashMap::new();
        for incident in incidents {
            for member in &incident.members {
                if let Some(class) = classes.get(&member.number) {
                    // A finding that stands for several alerts gets the gravest of their answers.
                    let answer = (*class, &incident.incident);
                    let gravest = of_findings.entry(&member.decision.judged_as).or_insert(answer);
                    *gravest = answer.min(*gravest);
                }
            }
        }
        let mut labels_added = 0;
        let labelled = StoredRun::read_with(&run.path, |finding| {
            let label = &mut finding.label;
            let Some((class, incident)) = of_findings.get(&label.id) else { return };
            // A label that a finding got by itself outranks an answer to its whole incident.
            if label.class.is_none() || label.labelled_by.as_ref() == Some(incident) {
                labels_added += usize::from(label.class != Some(*class));
                label.class = Some(*class);
                label.labelled_by = Some((*incident).clone());
            }
        })?;
        let reopening = recorded::weigh_labels(&labelled, how)?;
        Destination::lock(&run.path)?.save_labels(&labelled, "the queue".to_owned())?;
        Ok(Labelled { labels_added, own_closures: 0, reopening })
    }

    /// Saves the answers of a file that names incidents. Returns nothing if the file names none.
    pub fn answer_from(&self, labels: &JoinOptions) -> Result<Option<Labelled>> {
        let Some(answers) = answers_in(labels)? else { return Ok(None) };
        let incidents = self.incidents()?;
        let answered = decision::answered_by(&incidents, &answers);
        let answered = answered.with_context(|| {
            format!("{} is not for {}", labels.file.display(), self.path().display())
        })?;
        let answers = answered.iter().map(|each| (each.alert.number, each.class)).collect();
        self.answer(&incidents, answers, &from_file(labels)).map(Some)
    }
}

pub fn incidents_in(run: &StoredRun) -> Result<Vec<Incident>> {
    Ok(recorded::review(&recorded::decisions_or_verdicts(run)?, run)?.0)
}

pub fn evidence_in(run: &StoredRun, alerts: &[&OpenAlert]) -> Result<HashMap<i64, Value>> {
    let mut wanted: HashMap<&str, Vec<i64>> = HashMap::new();
    for alert in alerts {
        wanted.entry(&alert.decision.judged_as).or_default().push(alert.number);
    }
    let mut evidence = HashMap::new();
    run.for_each_finding(|_, finding| {
        for number in wanted.get(&*finding.label.id).into_iter().flatten() {
            evidence.insert(*number, finding.evidence.clone());
        }
    })?;
    Ok(evidence)
}

pub fn from_file(labels: &JoinOptions) -> String {
    format!("from {}", labels.file.file_name().unwrap_or_default().display())
}

/// Returns the answered rows of a file whose ids are those of incidents, and nothing for any other file.
pub fn answers_in(labels: &JoinOptions) -> Result<Option<Vec<(String, Class)>>> {
    let is_plain = labels.on.is_empty() && labels.label_column.is_none();
    if !is_plain
        || !labels.file.is_file()
        || !suite::open(&labels.file)?.head()?.contains(ID_PREFIX)
    {
        return Ok(None);
    }
    let mut names_incidents = true;
    let ids =
        suite::for_each_row(&suite::open(&labels.file)?, &["id", "label"], |_, mut fields| {
            names_incidents &= fields.id()?.starts_with(ID_PREFIX);
            Ok(())
        });
    if ids.is_err() || !names_incidents {
        return Ok(None);
    }
    let rows = suite::read_labels_with(&labels.file, &labels.label_map)?;
    Ok(Some(rows.into_iter().filter_map(|row| Some((row.id, row.class?))).collect()))
}

/// Joins a file of labels to a ledger's alerts one by one, and saves them.
pub fn join_to_ledger(ledger: &Ledger, labels: &JoinOptions) -> Result<(Labelled, JoinReport)> {
    let mut joiner = Joiner::open(labels)?;
    let mut joined = Vec::new();
    ledger.for_each_alert(|alert, mut finding| {
        if joiner.apply(&mut finding)
            && let Some(class) = finding.label.class
        {
            joined.push(NewLabel { alert, class, labelled_by: finding.label.labelled_by });
        }
    })?;
    let report = joiner.finish();
    report.ensure_matched()?;
    Ok((ledger.add_labels(&joined, &ledger::person(&from_file(labels)))?, report))
}
