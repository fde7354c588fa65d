//! Takes one repeat from the prompt's last logits to its answer: thought, choice and text.

use anyhow::{Error, Result};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::{Completion, Form, Odds, Repeat, Thought, sampling, writer::Writer};
use crate::{engine::Token, record::Tokens};

enum Stage<'a> {
    Thinking(&'a Thought),
    Choosing,
    /// The choice is made. A `Writer` is large, so a repeat that waits for a sequence has none yet.
    Chosen,
    Writing(Box<Writer<'a>>),
    State(Vec<f32>),
    Failed(String),
}

impl Stage<'_> {
    fn failed(error: &Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

pub struct Generation<'a> {
    form: &'a Form,
    random: ChaCha8Rng,
    stage: Stage<'a>,
    thought: Vec<Token>,
    thought_cut: bool,
    choice: Option<Choice>,
    unfed: Vec<Token>,
}

struct Choice {
    /// An index into the form's options.
    option: usize,
    odds: Odds,
}

impl<'a> Generation<'a> {
    /// Begins a generation for each repeat of a prompt, from the prompt's last logits.
    pub fn begin(form: &'a Form, repeats: &[Repeat], logits: &[f32]) -> Vec<Self> {
        let chooses_at_once = form.thought.is_none() && !form.options.is_empty();
        let odds = chooses_at_once.then(|| form.odds(logits));
        let begin = |repeat: &Repeat| {
            let mut generation = Self {
                form,
                random: ChaCha8Rng::from_seed(repeat.seed),
                stage: form.thought.as_ref().map_or(Stage::Choosing, Stage::Thinking),
                thought: Vec::new(),
                thought_cut: false,
                choice: None,
                unfed: Vec::new(),
            };
            match &odds {
                Some(odds) => generation.choose(odds.clone()),
                None if form.options.is_empty() => generation.stage = Stage::State(logits.to_vec()),
                None => generation.read(logits),
            }
            generation
        };
        repeats.iter().map(begin).collect()
    }

    /// Computes the next token's mask. That needs no logits, so it can run while the engine works.
    pub fn prepare(&mut self) {
        if let Stage::Writing(writer) = &mut self.stage {
            writer.prepare();
        }
    }

    pub fn read(&mut self, logits: &[f32]) {
        match &mut self.stage {
            &mut Stage::Thinking(thought) => {
                if let Err(error) = self.think(thought, logits) {
                    self.stage = Stage::failed(&error);
                }
            }
            Stage::Choosing => self.choose(self.form.odds(logits)),
            Stage::Writing(writer) => {
                match writer.write(logits, self.form.temperature, &mut self.random) {
                    Ok(tokens) => self.unfed.extend(tokens),
                    Err(error) => self.stage = Stage::failed(&error),
                }
            }
            Stage::Chosen | Stage::State(_) | Stage::Failed(_) => {
                unreachable!("they ask for no logits")
            }
        }
    }

    /// The tokens to feed before the next logits.
    pub fn take_unfed(&mut self, lead: &[Token]) -> Vec<Token> {
        if let (Stage::Chosen, Some(grammar)) = (&self.stage, &self.form.grammar) {
            let mut writer = Box::new(Writer::new(grammar));
            self.stage = match writer.begin(lead) {
                Ok(tokens) => {
                    self.unfed.extend(tokens);
                    Stage::Writing(writer)
                }
                Err(error) => Stage::failed(&error),
            };
        }
        std::mem::take(&mut self.unfed)
    }

    fn think(&mut self, thought: &Thought, logits: &[f32]) -> Result<()> {
        let token =
            sampling::sample(logits, &thought.allowed, self.form.temperature, &mut self.random)
                .map_err(Error::msg)?;
        let ends = thought.ends.contains(&token);
        self.thought_cut = !ends && self.thought.len() == thought.budget;
        if ends || self.thought_cut {
            self.unfed.extend(&thought.bridge);
            self.stage = Stage::Choosing;
        } else {
            self.thought.push(token);
            self.unfed.push(token);
        }
        Ok(())
    }

    fn choose(&mut self, odds: Result<Odds, String>) {
        self.stage = match odds {
            Ok(odds) => {
                let option = odds.choose(self.form.temperature, &mut self.random);
                self.unfed.extend(&self.form.options[option]);
                self.choice = Some(Choice { option, odds });
                Stage::Chosen
            }
            Err(cause) => Stage::Failed(cause),
        };
    }

    pub fn has_chosen(&self) -> bool {
        self.choice.is_some() || matches!(self.stage, Stage::State(_))
    }

    pub fn is_done(&self) -> bool {
        match &self.stage {
            Stage::Thinking(_) | Stage::Choosing => false,
            Stage::Chosen => self.form.grammar.is_none(),
            Stage::Writing(writer) => writer.is_done(),
            Stage::State(_) | Stage::Failed(_) => true,
        }
    }

    /// Returns the answer of a generation that is done, and counts what it generated in `tokens`.
    pub fn finish(self, tokens: &mut Tokens) -> Result<Completion, String> {
        match self.stage {
            Stage::Failed(cause) => return Err(cause),
            Stage::State(state) => return Ok(Completion { state, ..Completion::default() }),
            _ => {}
        }
        let Choice { option, odds } = self.choice.expect("it is done");
        tokens.thinking = self.thought.len();
        tokens.forced = self.form.thought.as_ref().map_or(0, |thought| thought.bridge.len());
        let mut answer = Completion {
            thought: self.thought,
            thought_cut: self.thought_cut,
            choice: option,
            odds,
            ..Completion::default()
        };
        if let Stage::Writing(writer) = self.stage {
            tokens.sampled = writer.sampled;
            tokens.forced += self.form.options[option].len() - 1 + writer.forced();
            answer.text = writer.text();
            answer.closed_early = writer.closed_early;
        }
        Ok(answer)
    }
}
