//! All that `run` does: it finishes what an earlier night left, answers the findings, and decides them.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{
    Request, Spool, Stopped, Subject,
    alerts::{self, Night},
    learned,
    seen::{Pending, Seen},
    single,
    worker::Setup,
};
use crate::{
    import::Selection,
    machine::{Seal, files},
    model::Weights,
    policy::{Applied, DECISIONS},
    record::{Destination, Identity, Status, StoredRun},
    render::csv,
};

const ANNOTATED: &str = "annotated.jsonl";

pub struct Job<'a> {
    pub request: &'a Request,
    pub out: Option<&'a Path>,
    pub seen: Option<&'a Path>,
    pub annotates: bool,
    pub seal: &'a Seal,
}

pub struct Done {
    pub run: StoredRun,
    pub applied: Option<Applied>,
    /// Whether each earlier night that it took up is now complete, and its policy held.
    pub earlier_are_sound: bool,
}

impl Done {
    fn is_sound(&self) -> bool {
        let holds = self.applied.as_ref().is_none_or(|applied| applied.void.is_none());
        self.earlier_are_sound && holds && self.run.manifest.status == Status::Complete
    }
}

impl Job<'_> {
    pub fn carry_out(&self) -> Result<Done> {
        if self.request.model.is_some() {
            self.request.hardware.engine.build()?;
        }
        if !self.seal.sealed {
            eprintln!(
                "warning: the network is not sealed, and the run will say so: {}",
                self.seal.detail
            );
        }
        match (&self.request.subject, self.seen) {
            (Subject::Projects(_), seen) => {
                ensure!(seen.is_none(), "--seen is for triage, and not for audits");
                let (spool, weights, setup) = self.request.prepare()?;
                let run = self.answer(spool, Some((weights, setup)), self.out, None)?;
                Ok(Done { run, applied: None, earlier_are_sound: true })
            }
            (Subject::Findings(selection), None) => {
                let Night { spool, alerts } = self.read(selection, None)?;
                self.decide(spool, &alerts, self.out, None)
            }
            (Subject::Findings(selection), Some(seen)) => {
                self.catch_up(selection, Seen::open(seen)?)
            }
        }
    }

    fn read(&self, selection: &Selection, is_seen: Option<&dyn Fn(&str) -> bool>) -> Result<Night> {
        let night = Night::read(self.request, selection, is_seen, self.annotates)?;
        self.ensure_admitted(&night.spool).map(|()| night)
    }

    fn ensure_admitted(&self, spool: &Spool) -> Result<()> {
        let Some(policy) = &self.request.policy else { return Ok(()) };
        spool.for_each_finding(|finding| policy.evidence.admits(&finding).map(drop))
    }

    /// Tonight's findings are put safe first, and are answered last.
    fn catch_up(&self, selection: &Selection, mut seen: Seen) -> Result<Done> {
        let (keys, mut nights) = (seen.keys(self.out)?, seen.pending()?);
        let tonight = self.read(selection, Some(&|key| keys.contains(key)))?;
        // The same command again has nothing to add to the night that it did not finish.
        let out = self.out.map(std::path::absolute).transpose()?;
        let goes_to_out =
            |last: &Pending| out.is_none() || last.run().is_none() || last.run() == out.as_deref();
        let is_repeated = tonight.spool.labels.is_empty()
            && nights.last().is_some_and(goes_to_out)
            && nights.last().map(Pending::night).transpose()?.is_some_and(|last| {
                tonight.spool.unread.is_empty() || tonight.spool.unread == last.spool.unread
            });
        let last = match nights.pop_if(|_| is_repeated) {
            Some(last) => last,
            None => seen.keep(&tonight)?,
        };
        drop((keys, tonight));

        let mut settle = |mut pending: Pending, out| {
            let Night { spool, alerts } = pending.night()?;
            self.ensure_admitted(&spool)?;
            let done =
                self.decide(self.request.laid_out(spool), &alerts, out, Some(&mut pending))?;
            if done.run.manifest.status != Status::Interrupted {
                seen.settle(pending, &done.run, &alerts)?;
            }
            anyhow::Ok(done)
        };
        let mut earlier_are_sound = true;
        for pending in nights {
            eprintln!("First come the findings that an earlier night read and did not decide");
            let folder = pending.folder.clone();
            match settle(pending, None) {
                Ok(done) if done.run.manifest.status == Status::Interrupted => return Ok(done),
                Ok(done) => earlier_are_sound &= done.is_sound(),
                Err(error) if error.is::<Stopped>() => return Err(error),
                Err(error) => {
                    eprintln!("error: {error:#}\nThose findings wait in {}", folder.display());
                    earlier_are_sound = false;
                }
            }
        }
        Ok(Done { earlier_are_sound, ..settle(last, self.out)? })
    }

    /// A run that was interrupted decides nothing, so that no finding gets two decisions.
    fn decide(
        &self,
        spool: Spool,
        alerts: &File,
        out: Option<&Path>,
        pending: Option<&mut Pending>,
    ) -> Result<Done> {
        let run = self.answer(spool, None, out, pending)?;
        let policy =
            self.request.policy.clone().filter(|_| run.manifest.status != Status::Interrupted);
        let Some(mut policy) = policy else {
            return Ok(Done { run, applied: None, earlier_are_sound: true });
        };

        let (applied, path) = (policy.apply_and_record(&run)?, run.path.join(DECISIONS));
        policy.save_in(&run, &applied)?;
        files::replace(&path.with_extension("csv"), |file| {
            csv::write_decisions(&applied.decisions, file)
        })?;
        if self.annotates {
            alerts::annotate(alerts, &applied.decisions, &run.path.join(ANNOTATED))?;
        }
        eprintln!("The decisions are in {}", path.display());
        Ok(Done { run, applied: Some(applied), earlier_are_sound: true })
    }

    fn answer(
        &self,
        spool: Spool,
        loaded: Option<(Weights, Setup)>,
        out: Option<&Path>,
        pending: Option<&mut Pending>,
    ) -> Result<StoredRun> {
        // Two nights with no findings have one identity, and are still two nights.
        let (mut folder, resumes) = (PathBuf::new(), !spool.labels.is_empty());
        let choose = |identity: &Identity| {
            let (shard, began_in) =
                (self.request.shard, pending.as_ref().and_then(|pending| pending.run()));
            let destination = out.map_or_else(
                || Destination::find(identity, shard, began_in, resumes),
                Destination::lock,
            )?;
            destination.earlier_run(identity, shard)?;
            folder.clone_from(&destination.folder);
            pending.map(|pending| pending.begins_in(&folder)).transpose()?;
            Ok(destination)
        };
        let status = match &self.request.learned {
            Some(learned) => learned::run(self.request, learned, spool, choose, self.seal)?,
            None => {
                let (weights, setup) = loaded.map_or_else(|| self.request.load(), Ok)?;
                single::run(self.request, (spool, weights, setup), choose, self.seal)?
            }
        };
        match status {
            Status::Interrupted => {
                eprintln!("Interrupted. The same command resumes {}", folder.display())
            }
            _ => eprintln!("The run is in {}", folder.display()),
        }
        StoredRun::read(&folder)
    }
}
