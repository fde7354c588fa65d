//! An audit as a conversation, in which the model calls tools until it reports.

use std::sync::Arc;

use super::{Auditor, answer, listing, tools::Call};
use crate::{
    decode::{Output, Submission},
    project::View,
    record::{CutOff, Failure, FailureKind, Outcome, Record, Timing, Tokens, Turn},
    task::{chat::common_start, triage::seeded},
};

const REPORT_NOW: &str = "You have no more turns. Report your findings now.";

/// This many tokens are kept free for one more call and the order to report.
const RESERVE: usize = 256;

#[derive(Clone)]
pub struct Conversation {
    id: String,
    repeat: u32,
    project: Arc<View>,
    /// In the last turn, the model has said nothing yet.
    turns: Vec<Turn>,
    cut_off: Option<CutOff>,
    tokens: Tokens,
    timing: Option<Timing>,
}

pub fn first_message(project: &View) -> String {
    format!(
        "The project has these files:\n{}{}",
        Call::List { path: String::new() }.turn(project).told,
        listing::sast(&project.sast)
    )
}

impl Conversation {
    pub fn new(id: &str, repeat: u32, project: Arc<View>) -> Self {
        let turns = vec![Turn::telling(first_message(&project), None)];
        Self {
            id: id.to_owned(),
            repeat,
            project,
            turns,
            cut_off: None,
            tokens: Tokens::default(),
            timing: None,
        }
    }

    fn messages(&self) -> Vec<&str> {
        self.turns
            .iter()
            .flat_map(|turn| [turn.told.as_str(), &turn.said])
            .take(2 * self.turns.len() - 1)
            .collect()
    }

    fn last(&mut self) -> &mut Turn {
        self.turns.last_mut().expect("it begins with one")
    }

    fn end(self, outcome: Outcome) -> Box<Record> {
        Box::new(Record {
            transcript: Some(self.turns),
            tokens: Some(self.tokens),
            timing: self.timing,
            ..Record::new(&self.id, self.repeat, outcome)
        })
    }

    fn fail(self, failure: Failure) -> Box<Record> {
        self.end(Outcome::Failure(failure))
    }
}

/// The next turn, or the record of a conversation that is over.
pub(super) type Next = Result<Submission<Conversation>, Box<Record>>;

impl Auditor {
    pub(super) fn turn(&self, mut conversation: Conversation) -> Next {
        let is_first = conversation.turns.len() == 1;
        let fits = self
            .prompt(&conversation.messages())
            .is_ok_and(|prompt| prompt.len() + RESERVE <= self.prompt_room);
        if !fits && !is_first {
            conversation.cut_off.get_or_insert(CutOff::Context);
            *conversation.last() =
                Turn::telling("There is no room for that result.\n".to_owned(), None);
        }
        if conversation.cut_off.is_some() {
            conversation.last().told += REPORT_NOW;
        }
        let messages = conversation.messages();
        let prompt = match self.prompt(&messages) {
            Ok(prompt) => prompt,
            Err(failure) if failure.kind == FailureKind::TooLong && !is_first => {
                return Err(conversation.end(Outcome::Reports {
                    findings: Vec::new(),
                    cut_off: Some(CutOff::Context),
                }));
            }
            Err(failure) => return Err(conversation.fail(failure)),
        };
        // A template writes an answer differently once it is past. A made-up next turn shows from where.
        let later =
            self.chat.conversation(&[&messages[..], &[r#"{"tool": "list"}"#, "."]].concat(), "");
        let kept = later.map_or(0, |later| common_start(&[later, prompt.clone()]).len());
        // A conversation that is cut off is made to answer with its report.
        let lead = match &self.form.grammar {
            Some(grammar) if conversation.cut_off.is_some() => grammar.tokens(answer::REPORT),
            _ => Vec::new(),
        };
        let repeat = seeded(
            &self.settings,
            &format!("{} {}", conversation.id, conversation.turns.len()),
            conversation.repeat,
        );
        Ok(Submission {
            kept: Some(kept),
            lead,
            ..Submission::new(conversation, prompt, vec![repeat])
        })
    }

    pub(super) fn reply(&self, output: Output<Conversation>) -> Next {
        let Output { key: mut conversation, answer, tokens, timing, .. } = output;
        conversation.tokens += tokens;
        conversation.timing =
            Some(conversation.timing.map_or(timing, |earlier| earlier.followed_by(timing)));
        let answer = match answer {
            Ok(answer) => answer,
            Err(cause) => {
                return Err(conversation.fail(Failure::new(FailureKind::InvalidAnswer, cause)));
            }
        };
        let said =
            answer::opener(self.audit.strategy).to_owned() + &String::from_utf8_lossy(&answer.text);
        conversation.last().thinking = self.thought(&answer);
        conversation.last().said = said.clone();
        if answer.text.starts_with(answer::REPORT.as_bytes()) {
            let (findings, cut_off) = answer::read(&answer.text, answer.closed_early);
            let cut_off = conversation.cut_off.or(cut_off);
            return Err(conversation.end(Outcome::Reports { findings, cut_off }));
        }
        // Under the grammar, a call can be invalid only if it was cut off.
        let call = serde_json::from_str::<Call>(&said).ok();
        let turns = &conversation.turns;
        let times_said = turns.iter().filter(|turn| turn.said == said).count();
        conversation.cut_off = if call.is_none() {
            Some(CutOff::AnswerTokens)
        } else if times_said >= answer::LOOP {
            Some(CutOff::Loop)
        } else if turns.len() + 1 >= self.audit.max_turns {
            Some(CutOff::Turns)
        } else {
            None
        };
        conversation.turns.push(match call {
            Some(call) => call.turn(&conversation.project),
            None => Turn::telling("That call was too long.\n".to_owned(), None),
        });
        self.turn(conversation)
    }
}
