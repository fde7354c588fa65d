//! The findings of a benchmark, in an order of which any stretch stands for the whole.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};

use crate::{
    decode::{Submission, tree},
    engine::{Demand, Token},
    record::SuiteShape,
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
    /// For a shape: the prompt whose start each of the others has.
    trunk: Vec<Token>,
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
        Ok(Self { triage, questions, demand, mean_tokens, refused, lap: 1, trunk: Vec::new() })
    }

    pub fn sharing(mut self, trunk: Vec<Token>) -> Self {
        (self.lap, self.trunk) = (self.questions.len(), trunk);
        let (_, shared) = self.sorted(0..self.lap);
        self.demand.branches = tree::most_kept(&shared, &self.branches(&shared, false));
        self
    }

    /// With how many tokens each shares with the one before.
    fn sorted(&self, turns: Range<usize>) -> (Vec<Submission<FindingKey>>, Vec<usize>) {
        let mut jobs = Vec::from_iter(turns.map(|turn| self.job(turn)));
        // Those that leave the trunk first come first, so that each stretch of it is read once.
        jobs.sort_by_cached_key(|job| {
            (tree::shared_start(&self.trunk, &job.prompt), job.prompt.clone())
        });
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

/// A question for each finding of the shape, cut from the text of the others, and their trunk. Each
/// starts with as much of that as the finding reuses, so any few of them share as a whole night does.
pub fn shaped(
    triage: &Triage,
    lenders: &[Question],
    shape: &SuiteShape,
) -> Result<(Vec<Question>, Vec<Token>)> {
    let question = |index: usize, text: &str| {
        Question::new(index.to_string(), text, lenders[0].repeats.clone())
    };
    let prompt = |text: &str| triage.job(&question(0, text)).map(|job| job.prompt);
    // What a prompt has around its finding.
    let frame = triage.unshared(&prompt("a").map_err(|failure| anyhow!(failure.message))?) - 1;
    let grown = |start: String, first_lender: usize, length: usize| {
        let (mut lent, mut text) = (lenders.iter().cycle().skip(first_lender), start.clone());
        // No vocabulary comes near this many bytes for a token of ordinary text.
        while text.len() < start.len() + 16 * length {
            text += &lent.next().expect("a suite is never empty").evidence;
        }
        let (mut fits, mut too_long) = (start.len().max(1), text.len());
        while too_long > fits + 1 {
            let middle = fits.midpoint(too_long);
            let cut = prompt(&text[..text.floor_char_boundary(middle)]);
            *(if cut.is_ok_and(|cut| triage.unshared(&cut) <= length) {
                &mut fits
            } else {
                &mut too_long
            }) = middle;
        }
        text[..text.floor_char_boundary(fits)].to_owned()
    };
    let (mut questions, mut trunk) = (Vec::new(), String::new());
    for (index, (length, reused)) in shape.findings().enumerate() {
        let room = triage.most_unshared();
        ensure!(
            length <= room,
            "the shape has a finding of {length} tokens, and the context has room for {room}"
        );
        // Its number sets it apart from the others, and must have room.
        let start = if reused == 0 {
            String::new()
        } else {
            grown(String::new(), 0, (reused + frame).min(length.saturating_sub(4)))
        };
        trunk = std::cmp::max_by_key(trunk, start.clone(), String::len);
        let apart = char::from(b'A' + (index % 26) as u8);
        questions
            .push(question(index, &grown(format!("{start}{apart}{}", index / 26), index, length)));
    }
    Ok((questions, prompt(&trunk).unwrap_or_default()))
}
