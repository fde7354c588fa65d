//! Gives runs what they must have in common to be compared: the same findings, in the same cases.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Result, ensure};

use super::{Record, RunSuite, StoredRun};
use crate::{
    suite::{Label, case::Groups},
    text::{counted, excerpt},
};

/// Narrows the runs, in memory only, to the findings that they all tried.
/// An error stays an error, so no run gains by failing.
pub fn narrow_to_shared(runs: &mut [StoredRun]) -> Result<()> {
    // The others are compared with the first run that has its evidence.
    let Some(base) = runs.iter().min_by_key(|run| run.suite.file.is_none()) else { return Ok(()) };
    let mut is_shared = vec![true; base.suite.labels.len()];
    for run in runs.iter() {
        let places = run.suite.places();
        let records = run.records_of(&base.suite.labels);
        for (ours, label) in base.suite.labels.iter().enumerate() {
            let digests = |theirs| run.suite.digests.get(theirs).zip(base.suite.digests.get(ours));
            is_shared[ours] &= records[ours].iter().all(Option::is_some)
                && digests(places[label.id.as_str()]).is_none_or(|(one, other)| one == other);
        }
    }
    let kept = Vec::from_iter((0..is_shared.len()).filter(|place| is_shared[*place]));
    ensure!(!kept.is_empty(), "these runs share no finding with the same id and evidence");
    for run in runs.iter() {
        let places = run.suite.places();
        for ours in kept.iter().map(|place| &base.suite.labels[*place]) {
            let theirs = &run.suite.labels[places[ours.id.as_str()]];
            ensure!(
                (ours.class, ours.priority) == (theirs.class, theirs.priority),
                "{} and {} label {:?} differently; give --labels",
                base.path.display(),
                run.path.display(),
                excerpt(&ours.id)
            );
        }
    }

    let whole = runs.iter().map(|run| &run.suite).find(|suite| suite.labels.len() == kept.len());
    let suite = match whole.filter(|suite| suite.file.is_some() == base.suite.file.is_some()) {
        Some(suite) => suite.clone(),
        // What is left of a sample is no longer a random draw, and its weights stand for nothing.
        None => {
            let mut suite = RunSuite::clone(&base.suite);
            suite.narrow(&is_shared, |label| {
                label.weight = None;
                label.drawn_at_random = false;
            });
            Arc::new(suite)
        }
    };
    let ids: HashSet<&str> = suite.labels.iter().map(|label| label.id.as_str()).collect();
    for run in runs {
        let had = run.suite.labels.len();
        if had > ids.len() {
            run.manifest.input_warnings.push(format!(
                "Only the {} findings that all runs share are scored, of its {had}. Its speed and \
                 cost are those of the whole run.",
                ids.len()
            ));
        }
        run.set_aside.extend(run.records.extract_if(.., |record| !ids.contains(&*record.id)));
        run.manifest.identity.suite_sha256 = suite.sha256();
        run.suite = suite.clone();
    }
    Ok(())
}

/// Leaves the findings that taught any run out of all runs of the same findings, so that those can
/// still be ranked together. A run that was taught by all its labelled findings stays apart. So do
/// all, if they have no labelled finding left in common.
pub fn without_taught_findings<'a>(runs: impl Iterator<Item = &'a mut StoredRun>) {
    let mut alike: HashMap<String, Vec<&mut StoredRun>> = HashMap::new();
    for run in runs {
        if run.has_findings_beyond(&run.taught_ids()) {
            alike.entry(run.manifest.identity.suite_sha256.clone()).or_default().push(run);
        }
    }
    for runs in alike.into_values() {
        let ids: HashSet<String> = runs.iter().flat_map(|run| run.taught_ids()).collect();
        if !runs.iter().all(|run| run.has_findings_beyond(&ids)) {
            continue;
        }
        let why = if runs.iter().all(|run| run.has_matrix() || run.taught_ids().is_empty()) {
            "that made an importance matrix, or are of the same cases"
        } else {
            "that one of these runs had learned from, or that are of the same cases"
        };
        for run in runs {
            run.leave_out(|label| ids.contains(&label.id), why);
        }
    }
}

impl StoredRun {
    fn has_matrix(&self) -> bool {
        self.manifest.model.weights().is_some_and(|weights| weights.imatrix_sha256.is_some())
    }

    /// The findings that had a say in this run's weights. An unlabelled one matters only if it made a
    /// matrix, since a ladder is also compared without labels.
    fn taught_ids(&self) -> HashSet<String> {
        let labelled = self.suite.labels.iter().filter(|label| label.class.is_some());
        let labelled: HashSet<&str> = labelled.map(|label| &*label.id).collect();
        let taught = self.records.iter().filter(|record| record.was_taught());
        let matters = |id: &&String| self.has_matrix() || labelled.contains(id.as_str());
        taught.map(|record| &record.id).filter(matters).cloned().collect()
    }

    /// Whether the run has a labelled finding outside `ids`. In a run without labels, any finding counts.
    fn has_findings_beyond(&self, ids: &HashSet<String>) -> bool {
        let labels = &self.suite.labels;
        let is_labelled = labels.iter().any(|label| label.class.is_some());
        labels
            .iter()
            .any(|label| (label.class.is_some() || !is_labelled) && !ids.contains(&label.id))
    }

    /// The run as it is scored, if some of its labelled findings taught what answered them.
    pub fn without_taught(&self) -> Option<Self> {
        self.records.iter().any(Record::was_taught).then(|| self.clone().into_untaught())
    }

    /// The run as it is scored.
    pub fn into_untaught(mut self) -> Self {
        let taught = self.records.iter().filter(|record| record.was_taught() && record.is_answer());
        let taught: HashSet<String> = taught.map(|record| record.id.clone()).collect();
        let why = "that it had learned from, or of the same cases";
        self.leave_out(|label| label.class.is_some() && taught.contains(&label.id), why);
        self
    }

    /// Sets aside the findings that `is_out` accepts.
    fn leave_out(&mut self, is_out: impl Fn(&Label) -> bool, why: &str) {
        let labels = &self.suite.labels;
        let is_kept = Vec::from_iter(labels.iter().map(|label| !is_out(label)));
        let out: HashSet<&str> =
            labels.iter().filter(|label| is_out(label)).map(|label| &*label.id).collect();
        if out.is_empty() {
            return;
        }
        self.manifest
            .input_warnings
            .push(format!("Left out of every score: {} {why}.", counted(out.len(), "finding")));
        self.set_aside.extend(self.records.extract_if(.., |record| out.contains(&*record.id)));
        Arc::make_mut(&mut self.suite).narrow(&is_kept, |_| ());
        self.manifest.identity.suite_sha256 = self.suite.sha256();
    }
}

/// Runs of the same findings may know different times and hosts, and a paired interval needs one
/// set of cases. So whatever is one case in any of them is one in all.
pub fn share_cases<'a>(runs: impl Iterator<Item = &'a mut StoredRun>) {
    let mut alike: HashMap<[String; 2], Vec<&mut StoredRun>> = HashMap::new();
    for run in runs {
        let (findings, labels) = run.asked_digests();
        alike.entry([findings, labels].map(String::from)).or_default().push(run);
    }
    for runs in alike.into_values() {
        let first = runs[0].suite.clone();
        if runs.iter().all(|run| run.suite.labels == first.labels) {
            continue;
        }
        let places = first.places();
        let mut groups = Groups::default();
        for label in runs.iter().flat_map(|run| &run.suite.labels) {
            if let Some(case) = &label.case {
                groups.link(places[&*label.id], case.clone());
            }
        }
        let cases = groups.names(places.len());
        let mut rules = vec![None; places.len()];
        let mut pasts = vec![None; places.len()];
        for label in runs.iter().flat_map(|run| &run.suite.labels) {
            let rule = &mut rules[places[&*label.id]];
            *rule = label.rule.max(*rule);
            let past = &mut pasts[places[&*label.id]];
            *past = past.or(label.past);
        }
        for run in runs {
            for label in &mut Arc::make_mut(&mut run.suite).labels {
                let place = places[&*label.id];
                label.case = cases[place].clone();
                label.rule = rules[place];
                label.past = pasts[place];
            }
        }
    }
}
