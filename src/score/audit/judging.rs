//! Reports by how often they recur, and what a person made of those that match nothing.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{
    matching::Known,
    merging::{by_task, clusters, merged},
};
use crate::{
    project::{Audit, Flaw, Reference, Report},
    suite::{Class, Words},
};

/// By `Report::id_in`. TP is real, FP is false, and Inc is out of scope.
pub type Judgements = HashMap<String, Class>;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Recurring {
    pub task: String,
    #[serde(flatten)]
    pub report: Report,
    /// How many repetitions have it.
    pub recurrence: usize,
    /// The id of the flaw, or of the decoy, that is of its type and at its place.
    pub flaw: Option<String>,
    pub decoy: Option<String>,
    /// `real`, `false` or `out of scope`.
    pub judged: Option<&'static str>,
    /// One for each way in which the repetitions placed it.
    #[serde(skip)]
    pub ids: BTreeSet<String>,
    /// The same for it in any version of its file that has its line.
    pub fingerprint: Option<String>,
    /// Whether the baseline had it, where there is one.
    pub known: Option<bool>,
    /// The lines around it.
    #[serde(skip)]
    pub code: Vec<String>,
}

impl Recurring {
    /// One that no model made, and that no repetition can lack.
    pub fn certain(task: String, report: Report, recurrence: usize) -> Self {
        Self { task, report, recurrence, ..Self::default() }
    }

    /// Whether a person decided that it needs no work.
    pub fn is_dismissed(&self) -> bool {
        self.judged.is_some_and(|judged| judged != Words::AUDIT.name(Class::Tp))
    }

    pub fn novelty(&self) -> &'static str {
        self.known.map_or("", |known| if known { "known" } else { "new" })
    }

    pub fn standing(&self) -> String {
        match (&self.flaw, self.judged, &self.decoy) {
            _ if self.ids.is_empty() => "not scored".to_owned(),
            _ if self.report.invented => "invented".to_owned(),
            (_, Some(judged), _) => format!("judged {judged}"),
            (Some(flaw), ..) => format!("matches {flaw}"),
            (.., Some(decoy)) => format!("decoy {decoy}"),
            _ => "unmatched".to_owned(),
        }
    }
}

/// The most frequent first, and of those the gravest. The invented come last.
pub fn recurring(
    audits: &[Audit],
    reference: Option<&Reference>,
    judgements: &Judgements,
) -> Vec<Recurring> {
    let (mut all, known) = (Vec::new(), reference.map(Known::new).unwrap_or_default());
    for (task, audits) in by_task(audits) {
        all.extend(clusters(audits.iter().map(|audit| &audit.findings[..])).into_iter().map(
            |cluster| {
                let known = |decoys| {
                    cluster
                        .members
                        .iter()
                        .find_map(|(_, report)| Some(known.of(task, decoys).at(report)?.id.clone()))
                };
                let ids: BTreeSet<String> =
                    cluster.members.iter().map(|(_, report)| report.id_in(task)).collect();
                Recurring {
                    task: task.to_owned(),
                    report: cluster.first().clone(),
                    recurrence: cluster.members.len(),
                    flaw: known(false),
                    decoy: known(true),
                    judged: ids
                        .iter()
                        .filter_map(|id| judgements.get(id).copied())
                        .min()
                        .map(|class| Words::AUDIT.name(class)),
                    ids,
                    ..Recurring::default()
                }
            },
        ));
    }
    all.sort_by_key(|each| {
        std::cmp::Reverse((!each.report.invented, each.recurrence, each.report.gravity()))
    });
    all
}

/// Adds the flaws that were judged real, one for each type and place, and says how many were new.
pub fn add_found_real<'a>(
    audits: impl Iterator<Item = &'a Audit>,
    reference: &mut Reference,
    judgements: &Judgements,
) -> usize {
    let (mut flaws, known) = (Vec::new(), Known::new(reference));
    for (task, audits) in by_task(audits.filter(|_| !judgements.is_empty())) {
        let is_new = |report: &&Report| {
            !report.invented
                && judgements.get(&report.id_in(task)) == Some(&Class::Tp)
                && known.of(task, false).at(report).is_none()
        };
        let real: Vec<Vec<Report>> = audits
            .iter()
            .map(|audit| audit.findings.iter().filter(is_new).cloned().collect())
            .collect();
        flaws.extend(merged(real.iter().map(Vec::as_slice), 1).into_iter().map(|report| Flaw {
            task: task.to_owned(),
            id: report.id_in(task),
            kind: report.kind,
            place: report.place,
            ..Flaw::default()
        }));
    }
    let added = flaws.len();
    reference.flaws.extend(flaws);
    added
}

pub fn within_scope(audits: &[Audit], judgements: &Judgements) -> Vec<Audit> {
    let mut audits = audits.to_vec();
    for Audit { task, findings, .. } in audits.iter_mut().filter(|_| !judgements.is_empty()) {
        findings.retain(|report| judgements.get(&report.id_in(task)) != Some(&Class::Inc));
    }
    audits
}
