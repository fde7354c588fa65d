//! A model's answer to a finding, as read from its reply or from a verdicts file.

use std::{collections::HashMap, path::Path};

use super::{Class, Fields, Probabilities};
use crate::{
    read::{Duplicates, Error, Input, for_each_object, parse_object, scalar_text},
    text::excerpt,
};

/// What a model said of one finding, in one repeat.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The finding's id.
    pub id: String,
    /// Which of the finding's answers this is.
    pub repeat: u32,
    /// The class that the model chose, or `None` where no valid answer came.
    pub verdict: Option<Class>,
    /// How sure the model is of its verdict, from 0 to 100.
    pub confidence: Option<f64>,
    /// How urgent the model holds the finding to be, from 0 to 100.
    pub priority: Option<f64>,
    /// The probabilities of the three classes, where they are known.
    pub probabilities: Option<Probabilities>,
    /// The model's own words, or what went wrong.
    pub reason: Option<String>,
    /// Whether the finding's label had a say in this answer, which can then certify nothing.
    pub(crate) is_exposed: bool,
}

impl Answer {
    /// A first answer with nothing but a verdict.
    pub fn new(id: impl Into<String>, verdict: Class) -> Self {
        let verdict = Some(verdict);
        Self {
            id: id.into(),
            repeat: 1,
            verdict,
            confidence: None,
            priority: None,
            probabilities: None,
            reason: None,
            is_exposed: false,
        }
    }

    /// Reads the JSON that a model wrote. The answer has no id, and no key of the reply can pass
    /// for an error.
    pub(crate) fn of_reply(text: &str) -> Result<Self, String> {
        let object =
            parse_object(text.as_bytes(), 1, Duplicates::Refuse).map_err(|fault| fault.cause)?;
        let mut fields = Fields(object);
        let verdict = fields.class("verdict")?.ok_or("it has no \"verdict\"")?;
        Ok(Self {
            confidence: fields.percent("confidence")?,
            priority: fields.percent("priority")?,
            reason: fields.take("reason")?.as_ref().and_then(scalar_text),
            ..Self::new("", verdict)
        })
    }

    fn take_from(mut fields: Fields) -> Result<Self, String> {
        let id = fields.id()?;
        let names_verdict = fields.0.contains_key("verdict");
        let verdict = fields.class("verdict")?;
        let error = fields.take("error")?.filter(|error| *error != false);
        match (verdict, &error) {
            (Some(_), Some(_)) => {
                return Err("the record has both \"verdict\" and \"error\"".into());
            }
            (None, None) if !names_verdict => {
                return Err("the record has neither \"verdict\" nor \"error\"".into());
            }
            _ => {}
        }
        let repeat = fields.number("repeat", "a whole number from 0 to 1000000", |repeat| {
            repeat.fract() == 0.0 && (0.0..=1e6).contains(&repeat)
        })?;
        let reason = error.or(fields.take("reason")?);
        Ok(Self {
            is_exposed: false,
            id,
            repeat: repeat.map_or(1, |repeat| repeat as u32),
            verdict,
            confidence: fields.percent("confidence")?,
            priority: fields.percent("priority")?,
            probabilities: fields.take("probabilities")?.map(Probabilities::read).transpose()?,
            reason: reason.map(|text| text.as_str().map_or_else(|| text.to_string(), String::from)),
        })
    }
}

/// Reads a verdicts file, giving one answer for each id and repeat: a verdict supersedes an error.
pub fn read_verdicts(path: impl AsRef<Path>) -> Result<Vec<Answer>, Error> {
    let path = path.as_ref();
    let mut answers: Vec<Answer> = Vec::new();
    let mut places = HashMap::new();
    for_each_object(&Input::open(path)?, |line, object| {
        let answer = Answer::take_from(Fields(object))?;
        let key = (answer.id.clone(), answer.repeat);
        let (index, earlier_line) = places.entry(key).or_insert((answers.len(), line));
        match answers.get_mut(*index) {
            None => answers.push(answer),
            Some(earlier) if earlier.verdict.is_none() => {
                *earlier = answer;
                *earlier_line = line;
            }
            Some(_) if answer.verdict.is_none() => {}
            Some(_) => {
                return Err(format!(
                    "{:?} already has a verdict on line {earlier_line}; number repeats with \"repeat\"",
                    excerpt(&answer.id)
                ));
            }
        }
        Ok(())
    })?;
    if answers.is_empty() {
        return Err(Error::in_file(path, "holds no records"));
    }
    Ok(answers)
}
