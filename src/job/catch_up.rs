//! A night with a ledger: it finishes what earlier nights left, and decides each alert once.
//!
//! A night's findings enter the ledger as soon as they are read. Its decisions stand once they are in its run's
//! folder, and enter the ledger after that. Each step can be done again, so a kill loses none and repeats none.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{
    Done,
    alerts::{Intake, Memory},
    collector::Collected,
    night::{Answered, Night, write_beside_decisions},
    pending::{self, Note},
};
use crate::{
    decision::{self, Decision},
    ledger::{self, Ending, Ledger},
    policy::{DECISIONS, Policy, recorded},
    record::{Manifest, Record, StoredRun},
    run::{Folder, Stopped},
};

pub struct CatchUp<'a> {
    night: &'a Night<'a>,
    ledger: Ledger,
    collected: Option<Collected>,
}

impl<'a> CatchUp<'a> {
    pub fn open(night: &'a Night<'a>, ledger: &Path) -> Result<Self> {
        let ledger = Ledger::open_for_job(ledger)?;
        let collected = night.triage.append_to.as_deref().map(Collected::open).transpose()?;
        Ok(Self { night, ledger, collected })
    }

    fn policy(&self) -> Option<&Policy> {
        self.night.options.policy.as_ref()
    }

    /// Tonight's findings are put safe first, and are answered last.
    pub fn carry_out(&self, out: Option<&Path>) -> Result<Done> {
        let mut earlier_are_sound = true;
        for night in self.ledger.pending_nights()? {
            if let Err(error) = self.enter_if_decided(&night) {
                eprintln!("error: {error:#}");
                earlier_are_sound = false;
            }
        }
        let mut earlier = self.ledger.pending_nights()?;
        let repeated = match out.map(Manifest::in_folder).transpose()?.flatten() {
            Some(run) => self.ledger.night_of(&run.identity.suite_sha256)?,
            None => None,
        };
        let memory = Memory {
            ledger: &self.ledger,
            pending_nights: earlier.iter().map(|night| night.number).collect(),
            repeated_night: repeated.as_ref().map(|night| night.number),
            has_policy: self.policy().is_some(),
        };
        let mut intake = self
            .ledger
            .at_one_moment(|| Intake::read(self.night.triage, self.policy(), Some(&memory)))?;
        let labels = std::mem::take(&mut intake.labels);
        let export = intake.spool.name.clone();
        let tonight = self.choose_tonight(intake, repeated, &earlier, out)?;
        let labelled = self.ledger.add_exported(labels, &export)?;
        earlier.retain(|night| {
            tonight.as_ref().is_none_or(|(tonight, _)| tonight.number != night.number)
        });

        let mut failures = Vec::new();
        for night in earlier {
            if Note::of(&night)?.awaits_policy && self.policy().is_none() {
                eprintln!("warning: the findings of an earlier night wait for a run with --policy");
                continue;
            }
            eprintln!("First come the findings that an earlier night read and did not decide");
            match pending::take_up(&self.ledger, &night)
                .and_then(|intake| self.settle(&night, intake, None))
            {
                Ok(answered) if answered.is_interrupted() => return Ok(Done::of(answered)),
                Ok(answered) => earlier_are_sound &= answered.is_sound(),
                Err(error) if error.is::<Stopped>() => return Err(error),
                Err(error) => {
                    eprintln!("error: {error:#}");
                    failures.push((night, error));
                    earlier_are_sound = false;
                }
            }
        }
        let answered =
            tonight.map(|(night, intake)| self.settle(&night, intake, out)).transpose()?;
        // Only a night that worked shows that the fault lies with those findings, and not with this machine.
        let has_worked = answered
            .as_ref()
            .is_some_and(|night| night.is_sound() && !night.run.records.is_empty());
        for (night, error) in failures {
            match self.policy() {
                Some(policy) if has_worked => self.send_to_review(&night, policy, &error)?,
                _ => eprintln!(
                    "The findings of an earlier night wait in {}",
                    self.ledger.path.display()
                ),
            }
        }
        Ok(Done { answered, labelled: Some(labelled), earlier_are_sound })
    }

    /// Returns the night whose run this command shows. There is none if nothing is new and no folder is asked for.
    fn choose_tonight(
        &self,
        intake: Intake,
        repeated: Option<ledger::Night>,
        pending: &[ledger::Night],
        out: Option<&Path>,
    ) -> Result<Option<(ledger::Night, Intake)>> {
        let spool = &intake.spool;
        let has_nothing_new = spool.suite.labels.is_empty();
        if let Some((night, out)) = repeated.zip(out) {
            if night.suite_sha256 == spool.sha256 {
                return Ok(Some((night, intake)));
            }
            ensure!(
                night.is_pending && has_nothing_new,
                "{} holds another night; give a new --out, or none",
                out.display()
            );
            return self.resumed(night);
        }
        if has_nothing_new && let Some(last) = pending.last() {
            let goes_to_out = match (out, &last.run) {
                (Some(out), Some(run)) => std::path::absolute(out)? == *run,
                _ => true,
            };
            let note = Note::of(last)?;
            let has_no_other_gaps = spool.unread.is_empty() || spool.unread == note.unread;
            if goes_to_out && has_no_other_gaps && (self.policy().is_some() || !note.awaits_policy)
            {
                return self.resumed(last.clone());
            }
        }
        if has_nothing_new && spool.unread.is_empty() && out.is_none() {
            return Ok(None);
        }
        let first_stage = self.night.triage.answerer.first_stage();
        let night = pending::keep(&self.ledger, &intake, first_stage, self.policy().is_some())?;
        Ok(Some((night, intake)))
    }

    fn resumed(&self, night: ledger::Night) -> Result<Option<(ledger::Night, Intake)>> {
        let intake = pending::take_up(&self.ledger, &night)?;
        Ok(Some((night, intake)))
    }

    /// Answers and decides a night of the ledger, and then ends it there.
    fn settle(
        &self,
        night: &ledger::Night,
        intake: Intake,
        out: Option<&Path>,
    ) -> Result<Answered> {
        let Intake { mut spool, alerts, .. } = intake;
        spool.follow(&self.night.triage.answerer.field_ordering());
        let suite_sha256 = spool.sha256.clone();
        let on_chosen =
            &mut |folder: &Path| self.ledger.night_runs_in(night.number, folder, &suite_sha256);
        // A night that an older file left has no digest yet, and may have begun in any folder.
        let is_tracked = !night.suite_sha256.is_empty();
        let folder =
            Folder { out, began_in: night.run.clone(), is_tracked, on_chosen: Some(on_chosen) };
        let note = Note::of(night)?;
        let answered = self.night.answer_and_decide(
            spool,
            &alerts,
            note.first_stage(),
            folder,
            Some(&self.ledger),
        )?;
        match (&answered.applied, self.policy()) {
            _ if answered.is_interrupted() => {}
            (Some(applied), Some(policy)) => {
                self.enter(night, policy, &applied.decisions, &applied.remarks())?
            }
            _ => self
                .ledger
                .end_night(night.number, &Ending::Answered(ids_with_answers(&answered.run)?))?,
        }
        Ok(answered)
    }

    /// Ends a night that was killed after it wrote its decisions. A collector may have read those, so they stand.
    fn enter_if_decided(&self, night: &ledger::Night) -> Result<()> {
        let Some(folder) = night.run.as_ref().filter(|folder| folder.join(DECISIONS).exists())
        else {
            return Ok(());
        };
        let run = StoredRun::read(folder)?;
        // A night that an older file left has no digest yet.
        if run.manifest.identity.suite_sha256 != night.suite_sha256
            && !night.suite_sha256.is_empty()
        {
            return Ok(());
        }
        let decisions = recorded::decisions_or_verdicts(&run)?;
        let policy = Policy::in_run(folder)?
            .with_context(|| format!("{} has lost its policy", folder.display()))?;
        let alerts = pending::records_of(&self.ledger, night)?;
        let annotates = alerts.metadata()?.len() > 0;
        write_beside_decisions(&run, &decisions, annotates.then_some(&alerts))?;
        self.enter(night, &policy, &decisions, &policy.warnings)
    }

    /// Leaves the alerts of a night that cannot be answered to people. One that comes again is tried again.
    fn send_to_review(
        &self,
        night: &ledger::Night,
        policy: &Policy,
        error: &anyhow::Error,
    ) -> Result<()> {
        let spool = pending::take_up(&self.ledger, night)?.spool;
        let mut decisions = Vec::new();
        for finding in spool.findings()? {
            let finding = finding?;
            decisions.extend(finding.originals().map(|original| Decision {
                why: decision::Why::Error,
                reason: Some(format!("Its night could not be answered: {error:#}")),
                policy_sha256: policy.sha256.clone(),
                ..Decision::unanswered(&finding, &original)
            }));
        }
        decision::join_into_incidents(&mut decisions, &[], &spool.sha256);
        eprintln!(
            "The findings of that earlier night go to review; see `airgauge score {}`",
            self.ledger.path.display()
        );
        self.enter(night, policy, &decisions, &[])
    }

    fn enter(
        &self,
        night: &ledger::Night,
        policy: &Policy,
        decisions: &[Decision],
        warnings: &[String],
    ) -> Result<()> {
        let decisions = self.ledger.unrecorded(night.number, decisions)?;
        if let Some(collected) = &self.collected {
            collected.append(
                &self.ledger,
                night.number,
                decisions.iter().map(|(_, decision)| *decision),
            )?;
        }
        self.ledger.end_night(
            night.number,
            &Ending::Decided { policy: policy.outline()?, decisions, warnings },
        )
    }
}

/// A finding whose answer failed is left out, so that it is tried again.
fn ids_with_answers(run: &StoredRun) -> Result<Vec<String>> {
    let records = run.records_of(&run.suite.labels);
    let mut ids = Vec::new();
    run.for_each_finding(|place, finding| {
        if records[place].iter().all(|record| record.is_some_and(Record::is_answer)) {
            ids.extend(finding.originals().map(|original| original.id.to_owned()));
        }
    })?;
    Ok(ids)
}
