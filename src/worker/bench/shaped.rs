//! Questions that have the lengths of a shape, cut from the text of other findings.

use anyhow::{Result, anyhow, ensure};

use crate::{
    engine::Token,
    record::{Failure, SuiteShape},
    task::{Question, Triage},
};

/// No vocabulary comes near this many bytes for a token of ordinary text.
const MOST_BYTES_IN_A_TOKEN: usize = 16;
/// The tokens that are left for the number which sets a question apart from the others.
const NUMBER_TOKENS: usize = 4;

/// Returns a question for each finding of the shape, and the prefix that they share. Each starts with
/// as much of that prefix as the finding reuses, so any few of them share as a whole night does.
pub fn questions(
    triage: &Triage,
    sources: &[Question],
    shape: &SuiteShape,
) -> Result<(Vec<Question>, Vec<Token>)> {
    let cutter = Cutter { triage, sources };
    let one_token = cutter.prompt("a").map_err(|failure| anyhow!(failure.message))?;
    let around_a_finding = triage.unshared(&one_token) - 1;
    let room = triage.most_unshared();

    let mut questions = Vec::new();
    let mut shared_prefix = String::new();
    for (index, (length, reused)) in shape.findings().enumerate() {
        ensure!(
            length <= room,
            "the shape has a finding of {length} tokens, and the context has room for {room}"
        );
        let mut start = String::new();
        if reused > 0 {
            let tokens = (reused + around_a_finding).min(length.saturating_sub(NUMBER_TOKENS));
            start = cutter.grown("", 0, tokens);
        }
        let letter = char::from(b'A' + (index % 26) as u8);
        let text = cutter.grown(&format!("{start}{letter}{}", index / 26), index, length);
        questions.push(cutter.question(index, &text));
        if start.len() >= shared_prefix.len() {
            shared_prefix = start;
        }
    }
    Ok((questions, cutter.prompt(&shared_prefix).unwrap_or_default()))
}

struct Cutter<'a> {
    triage: &'a Triage,
    sources: &'a [Question],
}

impl Cutter<'_> {
    fn question(&self, index: usize, text: &str) -> Question {
        Question::new(index.to_string(), text, self.sources[0].repeats.clone())
    }

    fn prompt(&self, text: &str) -> Result<Vec<Token>, Failure> {
        Ok(self.triage.job(&self.question(0, text))?.prompt)
    }

    /// Adds the sources' text to `start`, for as long as its prompt has at most so many tokens.
    fn grown(&self, start: &str, first_source: usize, tokens: usize) -> String {
        let mut sources = self.sources.iter().cycle().skip(first_source);
        let mut text = start.to_owned();
        while text.len() < start.len() + MOST_BYTES_IN_A_TOKEN * tokens {
            text += &sources.next().expect("a suite is never empty").evidence;
        }
        let mut fits = start.len().max(1);
        let mut too_long = text.len();
        while too_long > fits + 1 {
            let middle = fits.midpoint(too_long);
            let cut = self.prompt(&text[..text.floor_char_boundary(middle)]);
            if cut.is_ok_and(|cut| self.triage.unshared(&cut) <= tokens) {
                fits = middle;
            } else {
                too_long = middle;
            }
        }
        text[..text.floor_char_boundary(fits)].to_owned()
    }
}
