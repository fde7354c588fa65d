//! Reads back what was decided in a run, and sets it beside the labels that have come since.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};

use super::{DECISIONS, Policy, answers::Answers, study::unanswered};
use crate::{
    decision::{self, Action, Closure, Decision, Incident, OpenAlert, Reopening, Why},
    ledger::{self, Labelled, Ledger, NewLabel},
    precedent::Sighting,
    read::{exists, for_each_record},
    record::{Record, StoredRun},
    suite::{self, Class},
    text::counted,
};

/// `label --spot-check` keeps its labels in this file of the run.
pub const SPOT_CHECK_LABELS: &str = "spot-check.labels.jsonl";

/// Returns nothing where no policy has decided the run.
pub fn decisions_in(run: &StoredRun) -> Result<Option<Vec<Decision>>> {
    let path = run.path.join(DECISIONS);
    if !exists(&path)? {
        return Ok(None);
    }
    let mut decisions = read(&path)?;
    let alerts: usize = run.suite.members.iter().sum();
    ensure!(
        decisions.len() >= alerts,
        "{} was edited or cut: it has {}, and the run has {}",
        path.display(),
        counted(decisions.len(), "decision"),
        counted(alerts, "alert")
    );
    decision::join_into_incidents(&mut decisions, &[], &run.manifest.identity.suite_sha256);
    Ok(Some(decisions))
}

fn read(path: &Path) -> Result<Vec<Decision>> {
    let mut decisions = Vec::new();
    // A night with no alerts has an empty file.
    if path.metadata()?.len() > 0 {
        for_each_record(path, |_, line| {
            decisions.push(serde_json::from_value(line.into()).map_err(|error| error.to_string())?);
            Ok(())
        })?;
    }
    Ok(decisions)
}

/// Makes the decisions of a run that has no policy. They close no finding, and only sort the
/// findings by verdict.
fn by_verdicts_alone(run: &StoredRun) -> Result<Vec<Decision>> {
    let all_answers = Answers::of_run(run);
    let decide = |place: usize, finding| {
        let answers = &all_answers[place];
        let mut decisions = unanswered(&finding, &Sighting::of(&finding));
        for decision in &mut decisions {
            answers.note_in(decision);
            decision.reason = answers.gravest.and_then(Record::words).map(String::from);
            decision.action = if answers.is_escalated { Action::Escalate } else { Action::Review };
            decision.why = match answers.gravest {
                _ if !answers.are_whole => Why::Error,
                Some(record) if record.unseen_rule => Why::UnseenRule,
                _ => Why::Verdict,
            };
        }
        decisions
    };
    let mut decisions = Vec::new();
    run.map_findings(decide, |_, of_finding| decisions.extend(of_finding))?;
    decision::join_into_incidents(&mut decisions, &[], &run.manifest.identity.suite_sha256);
    Ok(decisions)
}

/// Returns the run's own decisions or, if it has none, what its verdicts alone make of each finding.
pub fn decisions_or_verdicts(run: &StoredRun) -> Result<Vec<Decision>> {
    match decisions_in(run)? {
        Some(decisions) => Ok(decisions),
        None => by_verdicts_alone(run),
    }
}

/// Finds the ledger that a run's policy names, and the run's night in it.
pub fn night_of(policy: &Policy, run: &StoredRun) -> Result<Option<(Ledger, i64)>> {
    let Some(ledger) = policy.open_ledger()? else { return Ok(None) };
    let night = ledger.night_of(&run.manifest.identity.suite_sha256)?;
    Ok(night.map(|night| (ledger, night.number)))
}

/// Returns the label of each decision's alert. The ledger's outranks a spot check's, and that the run's own.
pub fn labels_of(decisions: &[Decision], run: &StoredRun) -> Result<Vec<Option<Class>>> {
    let spot_check = run.path.join(SPOT_CHECK_LABELS);
    let has_checks = spot_check.metadata().is_ok_and(|file| file.len() > 0);
    let checked = if has_checks { suite::read_labels(spot_check)? } else { Vec::new() };
    let labels = run.suite.labels.iter().chain(&checked);
    let of_findings =
        HashMap::<_, _>::from_iter(labels.filter_map(|label| Some((&label.id, label.class?))));
    let mut in_ledger = HashMap::new();
    if let Some(policy) = Policy::in_run(&run.path)?
        && let Some((ledger, night)) = night_of(&policy, run)?
    {
        in_ledger = ledger.alerts_of(night)?;
    }
    let label_of = |decision: &Decision| {
        let newest = in_ledger.get(&decision.id).and_then(|(_, label)| *label);
        newest.or_else(|| of_findings.get(&decision.judged_as).copied())
    };
    Ok(decisions.iter().map(label_of).collect())
}

/// Returns the incidents that these decisions leave open, and the closures that labels contradict.
pub fn review(decisions: &[Decision], run: &StoredRun) -> Result<(Vec<Incident>, Vec<Closure>)> {
    let mut open = Vec::new();
    let mut closures = Vec::new();
    for ((decision, label), number) in decisions.iter().zip(labels_of(decisions, run)?).zip(0..) {
        if decision.action == Action::Close {
            closures.extend(Closure::of(decision, label));
        } else {
            open.push(OpenAlert { number, decision: decision.clone(), label });
        }
    }
    Ok((decision::incidents_of(open), closures))
}

/// Gives the ledger the labels that a run has gained since it began. Those that came with its export are there already.
pub fn add_labels(ledger: &Ledger, night: i64, run: &StoredRun, how: &str) -> Result<Labelled> {
    let alerts = ledger.alerts_of(night)?;
    let mut labels = Vec::new();
    let stored = StoredRun::read(&run.path)?;
    run.for_each_finding(|place, finding| {
        let Some(class) = finding.label.class else { return };
        if stored.suite.labels[place].class == Some(class) {
            return;
        }
        for (alert, _) in finding.originals().filter_map(|original| alerts.get(original.id)) {
            labels.push(NewLabel {
                alert: *alert,
                class,
                labelled_by: finding.label.labelled_by.clone(),
            });
        }
    })?;
    ledger.add_labels(&labels, &ledger::person(how))
}

/// Checks a run's new labels against the policy that it was made with, and withdraws that if they disprove it.
/// Call this before the labels are saved in the run.
pub fn weigh_labels(run: &StoredRun, how: &str) -> Result<Reopening> {
    let Some(mut policy) = Policy::in_run(&run.path)? else { return Ok(Reopening::default()) };
    if let Some((ledger, night)) = night_of(&policy, run)? {
        return Ok(add_labels(&ledger, night, run, how)?.reopening);
    }
    let decisions = decisions_in(run)?.unwrap_or_default();
    let mut reopening = Reopening { reopen: review(&decisions, run)?.1, ..Reopening::default() };
    if policy.withdrawn.is_none()
        && let Some(disproof) = policy.disproof(run, &policy.judge(run)?)?
    {
        policy.withdraw(&disproof)?;
        reopening.withdrawn.push(disproof.cause);
    }
    Ok(reopening)
}
