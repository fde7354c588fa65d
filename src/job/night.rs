//! A triage: it finishes what earlier nights left, answers tonight's findings, and has the policy decide them.

use std::{fs::File, path::Path};

use anyhow::Result;

use super::{
    Done, Triage,
    alerts::{self, Intake},
    say_where,
    seen::{PendingNight, Seen},
};
use crate::{
    machine::{Seal, files},
    policy::{Applied, DECISIONS, Policy},
    record::{Status, StoredRun},
    render::csv,
    run::{Folder, RunOptions, Spool, Stopped, execute},
};

const ANNOTATED: &str = "annotated.jsonl";

pub struct Night<'a> {
    pub triage: &'a Triage,
    pub options: &'a RunOptions,
    pub seal: &'a Seal,
}

impl Done {
    fn is_sound(&self) -> bool {
        let holds = self.applied.as_ref().is_none_or(|applied| applied.void.is_none());
        self.earlier_are_sound && holds && self.run.manifest.status == Status::Complete
    }

    fn is_interrupted(&self) -> bool {
        self.run.manifest.status == Status::Interrupted
    }
}

impl Night<'_> {
    pub fn carry_out(&self, out: Option<&Path>) -> Result<Done> {
        if let Some(seen) = &self.triage.seen {
            return self.catch_up(Seen::open(seen)?, out);
        }
        let Intake { spool, alerts } = Intake::read(self.triage, None)?;
        self.answer_and_decide(spool, &alerts, None, Folder { out, ..Folder::default() })
    }

    /// Tonight's findings are put safe first, and are answered last.
    fn catch_up(&self, mut seen: Seen, out: Option<&Path>) -> Result<Done> {
        let mut earlier_nights = seen.pending()?;
        let tonight = self.keep_tonight(&seen, &mut earlier_nights, out)?;
        let mut earlier_are_sound = true;
        for night in earlier_nights {
            eprintln!("First come the findings that an earlier night read and did not decide");
            let folder = night.folder.clone();
            match self.settle(night, &mut seen, None) {
                Ok(done) if done.is_interrupted() => return Ok(done),
                Ok(done) => earlier_are_sound &= done.is_sound(),
                Err(error) if error.is::<Stopped>() => return Err(error),
                Err(error) => {
                    eprintln!("error: {error:#}\nThose findings wait in {}", folder.display());
                    earlier_are_sound = false;
                }
            }
        }
        Ok(Done { earlier_are_sound, ..self.settle(tonight, &mut seen, out)? })
    }

    /// Copies tonight's new findings beside the seen file. If the same command is given again, it has
    /// nothing to add, and the night that it did not finish is taken out of `earlier_nights` instead.
    fn keep_tonight(
        &self,
        seen: &Seen,
        earlier_nights: &mut Vec<PendingNight>,
        out: Option<&Path>,
    ) -> Result<PendingNight> {
        let tonight = Intake::read(self.triage, Some(&seen.keys(out)?))?;
        // Findings that the policy refuses must not wait for later nights.
        if let Some(policy) = &self.options.policy {
            tonight.spool.ensure_admitted_by(policy)?;
        }
        if let Some(last) = earlier_nights.last()
            && last.is_repeated_by(&tonight.spool, out)?
        {
            return Ok(earlier_nights.pop().expect("there is a last one"));
        }
        seen.keep(&tonight, self.triage.answerer.first_stage())
    }

    /// Decides a night that waits beside the seen file, and then enters it there.
    fn settle(&self, mut night: PendingNight, seen: &mut Seen, out: Option<&Path>) -> Result<Done> {
        let Intake { mut spool, alerts } = night.intake()?;
        spool.follow(&self.triage.answerer.field_ordering());
        let first_stage = night.first_stage().map(Path::to_owned);
        let began_in = night.run().map(Path::to_owned);
        let on_chosen = &mut |folder: &Path| night.begins_in(folder);
        let folder = Folder { out, began_in, on_chosen: Some(on_chosen) };
        let done = self.answer_and_decide(spool, &alerts, first_stage.as_deref(), folder)?;
        if !done.is_interrupted() {
            seen.settle(night, &done.run, &alerts)?;
        }
        Ok(done)
    }

    /// A run that was interrupted decides nothing, so that no finding gets two decisions.
    fn answer_and_decide(
        &self,
        spool: Spool,
        alerts: &File,
        first_stage: Option<&Path>,
        folder: Folder,
    ) -> Result<Done> {
        let answerer = self.triage.answerer.open(&spool, first_stage)?;
        let run = execute(spool, &*answerer, self.options, folder, self.seal)?;
        say_where(&run);
        let mut done = Done { run, applied: None, earlier_are_sound: true };
        if let Some(policy) = &self.options.policy
            && !done.is_interrupted()
        {
            done.applied = Some(self.decide(policy.clone(), &done.run, alerts)?);
        }
        Ok(done)
    }

    fn decide(&self, mut policy: Policy, run: &StoredRun, alerts: &File) -> Result<Applied> {
        let applied = policy.apply_and_record(run)?;
        policy.save_in(run, &applied)?;
        let path = run.path.join(DECISIONS);
        files::replace(&path.with_extension("csv"), |file| {
            csv::write_decisions(&applied.decisions, file)
        })?;
        if self.triage.annotates {
            alerts::annotate(alerts, &applied.decisions, &run.path.join(ANNOTATED))?;
        }
        eprintln!("The decisions are in {}", path.display());
        Ok(applied)
    }
}
