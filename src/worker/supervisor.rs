//! Feeds questions to a worker, and finds the one to blame when the engine dies.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, bail, ensure};

use super::{
    process::{Died, Worker},
    protocol::{Event, Instruction},
};
use crate::{
    record::{Failure, FailureKind, Record},
    task::{Question, Reply},
};

/// When so many findings in a row kill the engine alone, the fault is not theirs.
const MOST_ABORTS_IN_A_ROW: usize = 5;

/// A started worker.
pub trait Channel {
    fn send(&mut self, instruction: &Instruction);
    fn poll(&mut self) -> Result<Option<Event>, Died>;
}

impl Channel for Worker {
    fn send(&mut self, instruction: &Instruction) {
        Worker::send(self, instruction);
    }

    fn poll(&mut self) -> Result<Option<Event>, Died> {
        Worker::poll(self)
    }
}

/// What the supervisor needs of the run around it.
pub trait Supervised {
    type Channel: Channel;
    fn take(&mut self, reply: Reply, worker_peak_memory: Option<u64>) -> Result<()>;
    /// Returns whether the next worker will take fewer at once, which may be the cure.
    fn note_abort(&mut self, cause: &Died) -> Result<bool>;
    fn has_aborted_before(&self, id: &str) -> bool;
    fn restart(&mut self) -> Result<Self::Channel>;
}

pub struct Supervisor<'a, O> {
    pub supervised: &'a mut O,
    /// How many questions a worker holds at once: enough that it never waits for one.
    pub window: usize,
    pub interrupted: &'a AtomicBool,
}

/// What a dead worker left.
struct Crash {
    cause: Died,
    admitted: Vec<Question>,
    unread: VecDeque<Question>,
}

impl<O: Supervised> Supervisor<'_, O> {
    /// Gets an answer or an error for every repeat of every question, unless it is interrupted.
    /// If no worker is given, one is started as soon as there is a question.
    pub fn run(
        &mut self,
        mut worker: Option<O::Channel>,
        mut questions: impl Iterator<Item = Result<Question>>,
    ) -> Result<()> {
        // The suspects were in the engine when it died, and are asked one at a time.
        let mut suspects = VecDeque::new();
        // A dead worker had not read these questions, which are asked again as usual.
        let mut returned = VecDeque::new();
        let mut aborts_in_a_row = 0;
        while !self.is_interrupted() {
            let suspect = suspects.pop_front();
            let is_alone = suspect.is_some();
            let mut next = || returned.pop_front().map(Ok).or_else(|| questions.next());
            let Some(first) = suspect.map(Ok).or_else(&mut next) else { break };
            let mut live = match worker.take() {
                Some(live) => live,
                None => match self.supervised.restart() {
                    Err(_) if self.is_interrupted() => break,
                    started => started?,
                },
            };
            let rest = std::iter::from_fn(|| if is_alone { None } else { next() });
            let round = std::iter::once(first).chain(rest);
            let Some(crash) = self.round(&mut live, round, &mut aborts_in_a_row)? else {
                worker = Some(live);
                continue;
            };
            if self.supervised.note_abort(&crash.cause)? {
                returned = crash.admitted.into_iter().chain(crash.unread).chain(returned).collect();
            } else if is_alone {
                // A finding that aborted in an earlier start does not count, so that each start gets further.
                let mut blamed = crash.admitted.iter().chain(&crash.unread);
                if !blamed.any(|question| self.supervised.has_aborted_before(&question.id)) {
                    aborts_in_a_row += 1;
                }
                let cause = crash.cause.to_string();
                self.blame(crash)?;
                ensure!(
                    aborts_in_a_row < MOST_ABORTS_IN_A_ROW,
                    "the engine failed on each of {aborts_in_a_row} findings in a row, so the fault is likely in the model, the settings or the device: {cause}"
                );
            } else if crash.admitted.is_empty() {
                // Nothing points to a cause, and retrying the questions together might never end.
                suspects.extend(crash.unread);
            } else {
                suspects.extend(crash.admitted);
                returned = crash.unread.into_iter().chain(returned).collect();
            }
        }
        Ok(())
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    fn blame(&mut self, crash: Crash) -> Result<()> {
        let failure = Failure::new(FailureKind::EngineAbort, crash.cause.to_string());
        for question in crash.admitted.into_iter().chain(crash.unread) {
            for repeat in question.repeats {
                let record = Record::failed(&question.id, repeat, failure.clone());
                self.supervised.take(record.into(), None)?;
            }
        }
        Ok(())
    }

    fn round(
        &mut self,
        worker: &mut O::Channel,
        mut questions: impl Iterator<Item = Result<Question>>,
        aborts_in_a_row: &mut usize,
    ) -> Result<Option<Crash>> {
        let mut admitted: Vec<Question> = Vec::new();
        let mut unread = VecDeque::new();
        let mut all_sent = false;
        while !self.is_interrupted() {
            while !all_sent && admitted.len() + unread.len() < self.window {
                match questions.next().transpose()? {
                    Some(question) => {
                        worker.send(&Instruction::Ask(question.clone()));
                        unread.push_back(question);
                    }
                    None => {
                        worker.send(&Instruction::Drain);
                        all_sent = true;
                    }
                }
            }
            match worker.poll() {
                Ok(None) => {}
                Ok(Some(Event::Admitted)) => admitted.extend(unread.pop_front()),
                Ok(Some(Event::Answered { reply, peak_memory })) => {
                    for question in admitted.iter_mut().filter(|question| question.id == reply.id())
                    {
                        question.repeats.retain(|repeat| *repeat != reply.repeat());
                    }
                    admitted.retain(|question| !question.repeats.is_empty());
                    if reply.failure().is_none() {
                        *aborts_in_a_row = 0;
                    }
                    self.supervised.take(reply, peak_memory)?;
                }
                Ok(Some(Event::Drained)) if admitted.is_empty() && unread.is_empty() => break,
                Ok(Some(other)) => bail!("the worker sent {other:?} out of turn"),
                Err(_) if self.is_interrupted() => break,
                Err(cause) => return Ok(Some(Crash { cause, admitted, unread })),
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{suite::Class, testing::seeded};

    /// Takes up to three questions at once, and dies if one of those is poisoned.
    #[derive(Default)]
    pub struct Fragile {
        queue: VecDeque<Option<Question>>,
        in_flight: VecDeque<Question>,
    }

    impl Channel for Fragile {
        fn send(&mut self, instruction: &Instruction) {
            self.queue.push_back(if let Instruction::Ask(question) = instruction {
                Some(question.clone())
            } else {
                None
            });
        }

        fn poll(&mut self) -> Result<Option<Event>, Died> {
            if self.in_flight.len() < 3 && matches!(self.queue.front(), Some(Some(_))) {
                self.in_flight.extend(self.queue.pop_front().flatten());
                return Ok(Some(Event::Admitted));
            }
            if self.in_flight.iter().any(|question| question.evidence == "true") {
                return Err(Died::of("poisoned"));
            }
            let Some(mut question) = self.in_flight.pop_front() else {
                return Ok(self.queue.pop_front().map(|_| Event::Drained));
            };
            let repeat = question.repeats.remove(0);
            let verdict = crate::record::Outcome::Verdict(Class::Tp.into());
            let reply = Record::new(&question.id, repeat, verdict).into();
            if !question.repeats.is_empty() {
                self.in_flight.push_back(question);
            }
            Ok(Some(Event::Answered { reply, peak_memory: None }))
        }
    }

    impl Supervised for Vec<Reply> {
        type Channel = Fragile;

        fn take(&mut self, reply: Reply, _: Option<u64>) -> Result<()> {
            self.push(reply);
            Ok(())
        }

        fn note_abort(&mut self, _: &Died) -> Result<bool> {
            Ok(false)
        }

        fn has_aborted_before(&self, id: &str) -> bool {
            !id.starts_with("new")
        }

        fn restart(&mut self) -> Result<Fragile> {
            Ok(Fragile::default())
        }
    }

    #[test]
    fn a_fault_that_kills_every_finding_stops_the_run() {
        let question = |id| Ok(Question::new(format!("new{id}"), "true", vec![1]));
        let mut records = Vec::new();
        let interrupted = AtomicBool::new(false);
        let stopped = Supervisor { supervised: &mut records, window: 6, interrupted: &interrupted }
            .run(None, (0..100).map(question));
        assert!(stopped.unwrap_err().to_string().contains("5 findings in a row"));
        assert_eq!(records.len(), MOST_ABORTS_IN_A_ROW);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn an_abort_costs_only_the_finding_that_caused_it(
            poisoned in prop::collection::vec(prop::bool::weighted(0.2), 0..20),
            repeats in 1..4u32,
        ) {
            let questions = poisoned.iter().enumerate().map(|(id, poisoned)| {
                Ok(Question::new(format!("{id:02}"), poisoned.to_string(), (1..=repeats).collect()))
            });
            let mut records = Vec::new();
            let interrupted = AtomicBool::new(false);
            Supervisor { supervised: &mut records, window: 6, interrupted: &interrupted }
                .run(None, questions)
                .unwrap();

            let mut got: Vec<_> = records.into_iter().map(|reply| (reply.id().to_owned(), reply.repeat(), reply.failure().is_some())).collect();
            got.sort();
            let expected: Vec<_> = poisoned.iter().enumerate()
                .flat_map(|(id, poisoned)| (1..=repeats).map(move |repeat| (format!("{id:02}"), repeat, *poisoned)))
                .collect();
            prop_assert_eq!(got, expected);
        }
    }
}
