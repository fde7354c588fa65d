//! The findings of a benchmark, in an order of which any stretch stands for the whole.

use std::ops::Range;

use anyhow::{Result, anyhow, bail, ensure};

use crate::{
    decode::{Submission, tree},
    engine::Demand,
    record::Failure,
    task::{FindingKey, Question, Solver, Triage},
};

pub struct Workload<'a> {
    pub triage: &'a Triage,
    questions: Vec<Question>,
    pub demand: Demand,
    /// Beyond the shared instructions.
    pub mean_tokens: f64,
    /// Findings that cannot be put to the model.
    pub refused: usize,
    /// How many findings in a row may share their beginnings.
    lap: usize,
}

impl<'a> Workload<'a> {
    pub fn new(
        triage: &'a Triage,
        questions: Vec<Question>,
        mut demand: Demand,
        note: &dyn Fn(String),
    ) -> Result<Self> {
        let (mut sized, mut refused) = (Vec::new(), 0);

        for mut question in questions {
            triage.prepare(&mut question);
            match triage.job(&question) {
                Ok(job) => {
                    demand.own_tokens = demand.own_tokens.max(triage.own_tokens(&job.prompt));
                    sized.push((triage.unshared(&job.prompt), question));
                }
                Err(failure) => {
                    refused += 1;
                    note(format!("error: {}: {}", question.id, failure.message));
                }
            }
        }
        ensure!(!sized.is_empty(), "no finding can be put to the model");
        let mean_tokens =
            sized.iter().map(|(tokens, _)| *tokens as f64).sum::<f64>() / sized.len() as f64;
        sized.sort_by(|a, b| (a.0, &a.1.id).cmp(&(b.0, &b.1.id)));
        // Steps of the golden ratio spread any stretch evenly over the lengths, the median first.
        let step = (5f64.sqrt() - 1.0) / 2.0;
        let quantile = |turn: &usize| (0.5 + *turn as f64 * step).fract().to_bits();
        let mut turns: Vec<usize> = (0..sized.len()).collect();
        turns.sort_by_key(quantile);
        let mut ordered: Vec<_> = turns.into_iter().zip(sized).collect();
        ordered.sort_by_key(|(turn, _)| *turn);
        let questions = ordered.into_iter().map(|(_, (_, question))| question).collect();
        Ok(Self { triage, questions, demand, mean_tokens, refused, lap: 1 })
    }

    /// For real findings. What those of a shape have in common is an effect of their lent text.
    pub fn sharing(mut self) -> Self {
        self.lap = self.questions.len();
        let (_, shared) = self.sorted(0..self.lap);
        self.demand.branches = tree::most_kept(&shared, &self.branches(&shared, false));
        self
    }

    /// With how many tokens each shares with the one before.
    fn sorted(&self, turns: Range<usize>) -> (Vec<Submission<FindingKey>>, Vec<usize>) {
        let mut jobs = Vec::from_iter(turns.map(|turn| self.job(turn)));
        jobs.sort_by(|one, other| one.prompt.cmp(&other.prompt));
        let with_earlier =
            jobs.array_windows().map(|[one, next]| tree::shared_start(&one.prompt, &next.prompt));
        let shared = [0].into_iter().chain(with_earlier).collect();
        (jobs, shared)
    }

    fn branches(&self, shared: &[usize], on_gpu: bool) -> Vec<Vec<usize>> {
        tree::branches(shared, self.triage.prefix.len(), tree::branch_cost(on_gpu))
    }

    /// The order starts again at its end.
    pub fn question(&self, turn: usize) -> &Question {
        &self.questions[turn % self.questions.len()]
    }

    pub fn job(&self, turn: usize) -> Submission<FindingKey> {
        self.triage.job(self.question(turn)).expect("the workload has only findings that fit")
    }

    /// As `run` would plan them if they were the whole suite. One lap takes nothing from another.
    pub fn planned(
        &self,
        turns: Range<usize>,
        on_gpu: bool,
    ) -> impl Iterator<Item = Submission<FindingKey>> {
        turns.clone().step_by(self.lap).flat_map(move |start| {
            let (mut jobs, shared) = self.sorted(start..turns.end.min(start + self.lap));
            let branches = self.branches(&shared, on_gpu);
            jobs[0].starts_afresh = true;
            jobs.into_iter().zip(branches).map(|(job, branches)| Submission { branches, ..job })
        })
    }

    pub fn repeats(&self) -> usize {
        self.questions[0].repeats.len()
    }
}

/// A question of each length, cut from the text of the others.
pub fn shaped(triage: &Triage, lenders: &[Question], lengths: &[usize]) -> Result<Vec<Question>> {
    let tokens = |question: &Question| -> Result<usize, Failure> {
        Ok(triage.unshared(&triage.job(question)?.prompt))
    };
    let of_length = |(index, length): (usize, &usize)| {
        if *length > triage.most_unshared() {
            bail!(
                "the shape has a finding of {length} tokens, and the context has room for {}",
                triage.most_unshared()
            );
        }
        let (mut lent, mut text) = (lenders.iter().cycle().skip(index), String::new());
        // No vocabulary comes near this many bytes for a token of ordinary text.
        while text.len() < 16 * length {
            text += &lent.next().expect("a suite is never empty").evidence;
        }
        let cut = |bytes| {
            Question::new(
                index.to_string(),
                &text[..text.floor_char_boundary(bytes)],
                lenders[0].repeats.clone(),
            )
        };
        let (mut fits, mut too_long) = (1, text.len());
        while too_long - fits > 1 {
            let middle = fits.midpoint(too_long);
            let is_short = tokens(&cut(middle)).is_ok_and(|tokens| tokens <= *length);
            *(if is_short { &mut fits } else { &mut too_long }) = middle;
        }
        tokens(&cut(fits)).map(|_| cut(fits)).map_err(|failure| anyhow!(failure.message))
    };
    lengths.iter().enumerate().map(of_length).collect()
}
