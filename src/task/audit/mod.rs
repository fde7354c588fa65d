//! The audit task: from a project's code to the flaws that a model reports in it.
//!
//! An `Auditor` answers the questions of an audit. With the pack strategy, it cuts a project into
//! `Parts` that each fit a prompt. With the agent strategy, it holds a `Conversation` in which the
//! model explores the project with one tool `Call` in each turn. `listing` writes the code as the
//! model sees it, and `answer` constrains and reads the model's reply.

mod agent;
mod answer;
mod listing;
mod parts;
mod tools;

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};

use super::{
    Prompt, Question, Shown, Solver,
    chat::{Chat, common_start},
    triage::seeded,
};
use crate::{
    decode::{AtLimit, Completion, Form, Grammar, Output, Scheduler, Submission, Thought},
    engine::{Token, Tokenizer},
    project::View,
    record::{AuditSettings, Failure, FailureKind, Outcome, Record, Settings, Strategy},
};
use agent::{Conversation, Next};

pub use parts::Parts;

pub(super) const VERSION: u32 = 1;

/// A prompt must have room for at least this many tokens of code to be of use.
const LEAST_ROOM: usize = 256;

pub struct Auditor {
    chat: Chat,
    form: Form,
    /// The tokens that every prompt starts with.
    prefix: Vec<Token>,

    /// How many tokens follow a prompt in a conversation with no thought, up to the opener's end.
    ending: usize,
    prompt_room: usize,
    code_room: usize,
    settings: Settings,
    audit: AuditSettings,
}

impl Auditor {
    pub fn new(
        tokenizer: Arc<dyn Tokenizer>,
        template: &str,
        prompt: &Prompt,
        settings: &Settings,
    ) -> Result<Self> {
        let audit = settings.audit().context("this is for audits")?;
        let chat = Chat::new(tokenizer.clone(), template, prompt, settings)?;
        let probes = ["=== a", "The", "."]
            .map(|message| chat.tokens(message, answer::opener(audit.strategy)));
        let probes: Vec<_> = probes.into_iter().collect::<Result<_>>()?;
        // There is no class to choose, so the opener's last token is the one option.
        let (last, before) = probes[0].split_last().expect("the opener has a token");
        let bridge = chat.bridge(before).to_vec();
        let answer_tokens = settings.max_answer_tokens + settings.thinking.unwrap_or(0);
        let context = audit.context;
        let least = probes[0].len() + answer_tokens;
        ensure!(
            least + LEAST_ROOM <= context,
            "a context of {context} tokens leaves no room for code: the instructions and an answer \
             take {least}; raise --context, or lower --max-answer-tokens or --thinking"
        );
        let grammar = Grammar::new(
            tokenizer.clone(),
            &answer::pattern(audit.strategy),
            AtLimit::Stop(answer::is_looping),
            settings.max_answer_tokens,
        )?;
        let ending = bridge.len() + 1;
        Ok(Self {
            form: Form {
                thought: settings
                    .thinking
                    .map(|budget| Thought::new(tokenizer.vocabulary(), budget, bridge)),
                options: vec![vec![*last]],
                grammar: Some(grammar),
                temperature: settings.temperature,
            },
            prefix: common_start(&probes).to_vec(),

            prompt_room: context - answer_tokens - ending,
            code_room: context - least,
            settings: settings.clone(),
            chat,
            ending,
            audit,
        })
    }

    /// Cuts a project into the parts that the model is asked about. An agent gets the whole project
    /// as one part, whose tokens are those of its first message.
    pub fn parts(&self, project: View) -> Parts {
        let parts = parts::split(&project, self.code_room, |text| self.chat.line_lengths(text));
        if self.audit.strategy == Strategy::Pack {
            return parts;
        }
        let tokens = self.chat.line_lengths(&agent::first_message(&project)).iter().sum();
        Parts { views: vec![(project, tokens)], ..parts }
    }

    fn first_prompt(&self, view: &View) -> Result<Vec<Token>, Failure> {
        let message = match self.audit.strategy {
            Strategy::Pack => listing::whole(view),
            Strategy::Agent => agent::first_message(view),
        };
        self.prompt(&[&message])
    }

    fn prompt(&self, messages: &[&str]) -> Result<Vec<Token>, Failure> {
        let tokens = self.chat.conversation(messages, answer::opener(self.audit.strategy));
        let mut tokens =
            tokens.map_err(|error| Failure::new(FailureKind::Prompt, format!("{error:#}")))?;
        tokens.truncate(tokens.len() - self.ending);
        if tokens.len() > self.prompt_room {
            let message = format!(
                "too long: {} tokens, with room for {}; raise --context",
                tokens.len(),
                self.prompt_room
            );
            return Err(Failure::new(FailureKind::TooLong, message));
        }
        Ok(tokens)
    }

    fn thought(&self, answer: &Completion) -> Option<String> {
        self.form.thought.is_some().then(|| self.chat.text(&answer.thought))
    }

    fn record(&self, output: Output<String>) -> Record {
        let Output { key: id, repeat, answer, tokens, timing } = output;
        let record = match answer {
            Ok(answer) => {
                let (findings, cut_off) = answer::read(&answer.text, answer.closed_early);
                Record {
                    thinking: self.thought(&answer),
                    thinking_cut: answer.thought_cut,
                    ..Record::new(&id, repeat, Outcome::Reports { findings, cut_off })
                }
            }
            Err(cause) => {
                Record::failed(&id, repeat, Failure::new(FailureKind::InvalidAnswer, cause))
            }
        };
        Record { tokens: Some(tokens), timing: Some(timing), ..record }
    }
}

impl Solver for Auditor {
    fn prefix(&self) -> &[Token] {
        &self.prefix
    }

    fn show(&self, question: &Question) -> Result<Shown, Failure> {
        let token_ids = self.first_prompt(&view(question)?)?;
        Ok(Shown {
            text: self.chat.text(&token_ids),
            token_ids,
            shared_tokens: self.prefix.len(),
            truncated: None,
        })
    }

    fn cells(&self, question: &Question) -> Option<(usize, Vec<Token>)> {
        let prompt = self.first_prompt(&view(question).ok()?).ok()?;
        let unused =
            if self.audit.strategy == Strategy::Pack { self.prompt_room - prompt.len() } else { 0 };
        let shared = if prompt.starts_with(&self.prefix) { self.prefix.len() } else { 0 };
        Some((self.audit.context - unused - shared, Vec::new()))
    }

    fn answer(
        &self,
        scheduler: &mut Scheduler,
        questions: &mut dyn Iterator<Item = Question>,
        report: &dyn Fn(Record),
    ) -> Result<()> {
        if self.audit.strategy == Strategy::Pack {
            let job = |question: Question| {
                let prompt = view(&question).and_then(|view| self.first_prompt(&view));
                let prompt = prompt.inspect_err(|failure| question.refuse(failure, report)).ok()?;
                let repeats = question
                    .repeats
                    .iter()
                    .map(|number| seeded(&self.settings, &question.id, *number))
                    .collect();
                Some(Submission::new(question.id, prompt, repeats))
            };
            return scheduler.run(&self.form, questions.filter_map(job), |output| {
                report(self.record(output));
                Ok(())
            });
        }
        let conversations = questions.flat_map(|question| {
            let project = view(&question)
                .inspect_err(|failure| question.refuse(failure, report))
                .ok()
                .map(Arc::new);
            question.repeats.into_iter().filter_map(move |repeat| {
                Some(Conversation::new(&question.id, repeat, project.clone()?))
            })
        });
        let submit_or_report = |next: Next| match next {
            Ok(submission) => Some(submission),
            Err(record) => {
                report(*record);
                None
            }
        };
        let jobs =
            conversations.filter_map(|conversation| submit_or_report(self.turn(conversation)));
        scheduler.converse(&Instant::now(), &self.form, jobs, |output| {
            Ok(submit_or_report(self.reply(output)))
        })
    }
}

fn view(question: &Question) -> Result<View, Failure> {
    serde_json::from_str(&question.evidence)
        .map_err(|error| Failure::new(FailureKind::Prompt, error.to_string()))
}
