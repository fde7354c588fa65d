//! What a source's levels mean. A number means nothing without a table: 1 may be the best or the worst.

use std::str::FromStr;

use crate::{suite::Severity, text::excerpt};

/// A table of levels, written as `major=high,0-3=info,4=low,unknown=,*=info`. An entry with nothing
/// after `=` gives no level.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Levels {
    pub text: String,
    words: Vec<(String, Option<Severity>)>,
    numbers: Vec<Band>,
}

/// The numbers from `low` to `high`, both included, and what they mean.
#[derive(Clone, Debug)]
struct Band {
    low: f64,
    high: f64,
    meaning: Option<Severity>,
}

const ANY_OTHER: &str = "*";

impl Levels {
    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.numbers.is_empty()
    }

    /// What a level means: `None` if it is not understood, and `Some(None)` if it stands for no
    /// level. A table without numbers adds to the usual words.
    pub fn meaning(&self, level: &str) -> Option<Option<Severity>> {
        let level = level.trim();
        let of_word = |word: &str| {
            self.words.iter().find(|(known, _)| known == word).map(|(_, meaning)| *meaning)
        };
        let listed = match number(level) {
            Some(level) => {
                let band = self.numbers.iter().find(|band| (band.low..=band.high).contains(&level));
                band.map(|band| band.meaning)
            }
            None if self.words.is_empty() => None,
            None => of_word(&level.to_lowercase()),
        };
        let usual = || if self.numbers.is_empty() { level.parse().ok().map(Some) } else { None };
        listed.or_else(usual).or_else(|| of_word(ANY_OTHER))
    }

    /// Why a level has no meaning, and what to do about it.
    pub fn refusal(&self, level: &str) -> String {
        let remedy = match (self.is_empty(), number(level)) {
            (false, _) => "is not in --level-map; add it there",
            (true, Some(_)) => {
                "is a number, and scales differ; give yours, as in --level-map \
                 0-3=low,4-6=medium,7-10=high, or borrow one with --level-map wazuh or suricata"
            }
            (true, None) => {
                "is not info, low, medium, high or critical; say what it means with --level-map WORD=LEVEL"
            }
        };
        format!("the level {:?} {remedy}", excerpt(level))
    }
}

impl FromStr for Levels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut levels = Self { text: text.to_owned(), ..Self::default() };
        for entry in text.split(',') {
            let (level, meaning) = entry.rsplit_once('=').ok_or(
                "write it as WORD=LEVEL or LOW-HIGH=LEVEL, such as major=high or 0-3=info, \
                 or as wazuh or suricata",
            )?;
            let meaning = if meaning.trim().is_empty() { None } else { Some(meaning.parse()?) };
            let level = level.trim().to_lowercase();
            let range = level.split_once('-').and_then(|(low, high)| number(low).zip(number(high)));
            let is_taken = match number(&level).map(|only| (only, only)).or(range) {
                Some((low, high)) if low > high => {
                    return Err(format!("write {level:?} with its lower number first"));
                }
                Some((low, high)) => {
                    let overlaps =
                        levels.numbers.iter().any(|band| low <= band.high && band.low <= high);
                    levels.numbers.push(Band { low, high, meaning });
                    overlaps
                }
                None => {
                    let repeats = levels.words.iter().any(|(word, _)| *word == level);
                    levels.words.push((level.clone(), meaning));
                    repeats
                }
            };
            if is_taken {
                return Err(format!("{level:?} overlaps an earlier entry"));
            }
        }
        Ok(levels)
    }
}

impl TryFrom<String> for Levels {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}
