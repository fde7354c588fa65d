//! The answers in progress.
//!
//! A job is first read (prefilled), then each of its repeats waits for a sequence and is written.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Instant,
};

use anyhow::Result;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{
    Answer, Form, Job, Odds, Output,
    account::{Account, Step},
    lane::Lane,
    writer::Writer,
};
use crate::engine::{Engine, Limits, Sequence, Token};

/// The sequence that holds the shared prefix and nothing else.
pub const PREFIX: Sequence = 0;

struct Reading<Key> {
    job: Job<Key>,
    lane: Lane,
    account: Account,
}

/// One repeat whose option is chosen.
struct Chosen<Key> {
    key: Key,
    repeat: u32,
    answer: Answer,
    account: Account,
}

struct Waiting<Key> {
    chosen: Chosen<Key>,
    random: ChaCha8Rng,
    /// The sequence that holds the prompt. The job's last repeat takes it over.
    holder: Sequence,
    is_last: bool,
}

struct Writing<'a, Key> {
    chosen: Chosen<Key>,
    lane: Lane,
    writer: Writer<'a>,
}

pub struct Batch<'a, Key> {
    engine: &'a mut dyn Engine,
    limits: Limits,
    form: &'a Form,
    free: BTreeSet<Sequence>,
    reading: Vec<Reading<Key>>,
    waiting: VecDeque<Waiting<Key>>,
    writing: Vec<Writing<'a, Key>>,
    pub finished: Vec<Output<Key>>,
    submitted: Instant,
    charged_until: Instant,
}

impl<'a, Key: Clone + Send> Batch<'a, Key> {
    pub fn new(engine: &'a mut dyn Engine, form: &'a Form) -> Self {
        let (limits, now) = (engine.limits(), Instant::now());
        Self {
            engine,
            limits,
            form,
            free: (PREFIX + 1..limits.sequences).collect(),
            reading: Vec::new(),
            waiting: VecDeque::new(),
            writing: Vec::new(),
            finished: Vec::new(),
            submitted: now,
            charged_until: now,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.reading.is_empty() && self.writing.is_empty()
    }

    /// Repeats count from admission, so at most one job ever waits with a sequence and no room.
    pub fn has_room(&self) -> bool {
        let streams = |read: &Reading<Key>| {
            if self.form.grammar.is_some() { read.job.repeats.len() } else { 1 }
        };
        let busy = self.reading.iter().map(streams).sum::<usize>()
            + self.waiting.len()
            + self.writing.len();
        let unread: usize = self.reading.iter().map(|read| read.lane.unfed.len()).sum();
        busy < self.limits.parallel && unread < self.limits.step_tokens
    }

    fn free_sequence(&mut self) -> Sequence {
        self.free.pop_first().expect("the engine has a sequence for every stream")
    }

    fn release(&mut self, sequence: Sequence) -> Result<()> {
        self.free.insert(sequence);
        self.engine.drop_sequence(sequence)
    }

    pub fn admit(&mut self, mut job: Job<Key>, prefix: &[Token]) {
        let shares = job.prompt.len() > prefix.len() && job.prompt.starts_with(prefix);
        let reused = if shares { prefix.len() } else { 0 };
        let account = Account::admit(self.submitted, job.prompt.len(), reused);
        let sequence = self.free_sequence();
        if reused > 0 {
            self.engine.copy_sequence(PREFIX, sequence);
        }
        let lane = Lane::new(sequence, reused, job.prompt.split_off(reused));
        self.reading.push(Reading { job, lane, account });
    }

    pub fn start_waiting_repeats(&mut self) -> Result<()> {
        let Some(grammar) = &self.form.grammar else { return Ok(()) };
        while self.writing.len() < self.limits.parallel {
            let Some(Waiting { chosen, random, holder, is_last }) = self.waiting.pop_front() else {
                break;
            };
            let sequence = if is_last { holder } else { self.free_sequence() };
            if !is_last {
                self.engine.copy_sequence(holder, sequence);
            }
            let option = &self.form.options[chosen.answer.choice];
            let lane = Lane::new(sequence, chosen.account.tokens.prompt, option.clone());
            let writer = Writer::new(grammar, self.form.temperature, random);
            let mut writing = Writing { chosen, lane, writer };
            writing.chosen.account.tokens.forced = option.len() - 1;
            let forced = writing.writer.force().map(<[Token]>::to_vec);
            self.continue_writing(writing, forced)?;
        }
        Ok(())
    }

    pub fn step(&mut self) -> Result<()> {
        let mut room = self.limits.step_tokens;
        // Prompts go first, so that answers are decoded in full batches.
        let mut answer_room = if self.limits.mixes || self.reading.is_empty() { room } else { 0 };
        let answer_tokens =
            self.writing.iter_mut().map(|write| write.lane.take(&mut answer_room)).sum();
        room -= answer_tokens;
        let prompt_tokens = self.reading.iter_mut().map(|read| read.lane.take(&mut room)).sum();

        let (mut feeds, mut due) = (Vec::new(), Vec::new());
        for Writing { lane, writer, .. } in &mut self.writing {
            feeds.extend(lane.feed());
            due.extend(lane.wants_logits().then_some(writer));
        }
        feeds.extend(self.reading.iter().filter_map(|read| read.lane.feed()));
        let rows = rayon::in_place_scope(|scope| {
            if !due.is_empty() {
                scope.spawn(|_| due.par_iter_mut().for_each(|writer| writer.prepare()));
            }
            self.engine.step(&feeds)
        })?;

        let computed = Instant::now();
        let (answer_rows, prompt_rows) = rows.split_at(due.len());
        let write =
            |(writer, row): (&mut Writer, &&[f32])| writer.write(row).map(<[Token]>::to_vec);
        let written: Vec<_> = due.into_par_iter().zip(answer_rows).map(write).collect();
        let options = &self.form.options;
        let rate = |row: &&[f32]| Odds::of(options.iter().map(|option| option[0]), row);
        let odds: Vec<_> = prompt_rows.par_iter().map(rate).collect();

        let now = Instant::now();
        let seconds = (now - std::mem::replace(&mut self.charged_until, now)).as_secs_f64();
        let sampling_seconds = (now - computed).as_secs_f64();
        let step = Step { seconds, sampling_seconds, prompt_tokens, answer_tokens };
        self.settle_answers(&step, written)?;
        self.settle_prompts(&step, odds)
    }

    fn settle_prompts(&mut self, step: &Step, odds: Vec<Result<Odds, String>>) -> Result<()> {
        let mut odds = odds.into_iter();
        for mut read in std::mem::take(&mut self.reading) {
            read.account.charge_prefill(step, read.lane.taken);
            let rated = read.lane.wants_logits().then(|| odds.next()).flatten();
            read.lane.advance();
            match rated {
                Some(odds) => self.choose(read, odds)?,
                None => self.reading.push(read),
            }
        }
        Ok(())
    }

    fn choose(&mut self, read: Reading<Key>, odds: Result<Odds, String>) -> Result<()> {
        let Reading { job, lane, account } = read;
        let goes_on = odds.is_ok() && self.form.grammar.is_some();
        let repeats = job.repeats.iter().zip(account.split(job.repeats.len()));
        for (index, (repeat, account)) in repeats.enumerate() {
            let mut random = ChaCha8Rng::from_seed(repeat.seed);
            let answer = odds.clone().map(|odds| {
                let choice = odds.choose(self.form.temperature, &mut random);
                Answer { choice, odds, text: Vec::new(), closed_early: false }
            });
            let (key, repeat) = (job.key.clone(), repeat.number);
            match answer {
                Ok(answer) if goes_on => self.waiting.push_back(Waiting {
                    chosen: Chosen { key, repeat, answer, account },
                    random,
                    holder: lane.sequence,
                    is_last: index + 1 == job.repeats.len(),
                }),
                answer => self.finish(key, repeat, answer, account),
            }
        }
        if goes_on { Ok(()) } else { self.release(lane.sequence) }
    }

    fn finish(&mut self, key: Key, repeat: u32, answer: Result<Answer, String>, account: Account) {
        let (tokens, timing) = account.close();
        self.finished.push(Output { key, repeat, answer, tokens, timing });
    }

    fn settle_answers(&mut self, step: &Step, written: Vec<Result<Vec<Token>>>) -> Result<()> {
        let mut written = written.into_iter();
        for mut write in std::mem::take(&mut self.writing) {
            let sampled = write.lane.wants_logits().then(|| written.next()).flatten();
            if write.lane.taken > 0 {
                write.chosen.account.charge_decode(step, write.lane.taken, sampled.is_some());
            }
            write.lane.advance();
            self.continue_writing(write, sampled.unwrap_or(Ok(Vec::new())))?;
        }
        Ok(())
    }

    /// The last tokens of an answer are never fed: nothing is sampled after them.
    fn continue_writing(
        &mut self,
        write: Writing<'a, Key>,
        tokens: Result<Vec<Token>>,
    ) -> Result<()> {
        let Writing { chosen, mut lane, writer } = write;
        if let (Ok(tokens), false) = (&tokens, writer.is_done()) {
            lane.unfed.extend(tokens);
            self.writing.push(Writing { chosen, lane, writer });
            return Ok(());
        }
        let Chosen { key, repeat, answer, mut account } = chosen;
        account.tokens.sampled = writer.sampled;
        account.tokens.forced += writer.forced();
        let answer = Answer { text: writer.text(), closed_early: writer.closed_early, ..answer };
        self.finish(
            key,
            repeat,
            tokens.map(|_| answer).map_err(|error| format!("{error:#}")),
            account,
        );
        self.release(lane.sequence)
    }
}
