//! Tells whether findings are alike enough to be one case: equal apart from host, user and time.
//!
//! Process ids and source ports go with the time: they change whenever a thing happens again.
//! Merging too much widens an interval and merging too little narrows it, so doubt goes to merging.

use std::{cell::RefCell, collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{digest, read::pattern};

const WHO_AND_WHEN: &str = "(?:host|computer|machine|workstation|device|user|account|owner)\
    [ _.-]?(?:name|id|sid|ip)?|^agent|fqdn|uid|sid|scan[ _]?id|time(?:stamp)?|date(?:time)?";

static CIRCUMSTANTIAL_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let dates = "ts|(?:parent|caller|src|tgt|source|target)?_?(?:pid|process_?id)|(?:src|source)_?port|group|created|modified|accessed|changed|(?:first|last)_?seen|.*(?:_at|time)";
    let role = "@|.*[_.]|target|subject|parent|source|src|dest|dst|utc|system|event|creation";
    pattern(&format!("(?i)^(?:(?:{role})?(?:{WHO_AND_WHEN})|{dates})$"))
});

static CIRCUMSTANTIAL_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"^(?:<\d+>)?[a-z]{3} +\d{1,2} \d\d:\d\d:\d\d \S+",
        r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)?",
        r"\b\d\d:\d\d:\d\d(?:[.,]\d+)?\b",
        r"[\\/](?:users|home|documents and settings)[\\/]+[^\\/]+",
        r"S-1-5-21(?:-\d+)+",
        &format!(r#"\b(?:{WHO_AND_WHEN})"? ?[=:] ?(?:"[^"]*"|[^\s,;]+)"#),
    ];
    pattern(&format!("(?i){}", alternatives.join("|")))
});

pub(super) fn of_evidence(evidence: &Value) -> String {
    digest::of_serialized(&WithoutCircumstances(evidence))[..16].to_owned()
}

/// A source has few keys, and each comes in every finding.
fn is_circumstantial(key: &str) -> bool {
    const MOST_REMEMBERED: usize = 4096;
    const LONGEST_REMEMBERED: usize = 100;
    thread_local!(static KNOWN: RefCell<HashMap<String, bool>> = RefCell::default());
    KNOWN.with_borrow_mut(|known| {
        if let Some(answer) = known.get(key) {
            return *answer;
        }
        let answer = CIRCUMSTANTIAL_KEY.is_match(key);
        if known.len() < MOST_REMEMBERED && key.len() <= LONGEST_REMEMBERED {
            known.insert(key.to_owned(), answer);
        }
        answer
    })
}

/// Evidence that is written without its circumstances, and with its keys in order.
struct WithoutCircumstances<'a>(&'a Value);

impl Serialize for WithoutCircumstances<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => {
                serializer.serialize_str(&CIRCUMSTANTIAL_TEXT.replace_all(text, "*"))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(object) => {
                let mut entries =
                    Vec::from_iter(object.iter().filter(|(key, _)| !is_circumstantial(key)));
                entries.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(entries.into_iter().map(|(key, value)| (key, Self(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::of_evidence;

    #[test]
    fn host_user_and_time_do_not_make_a_new_case() {
        let structured = |host: &str, user: &str, day: u32| {
            json!({"Computer": host, "TargetUserName": user, "@timestamp": day, "file": {
                "path": format!(r"C:\Users\{user}\run.exe"),
                "born": format!("2026-03-{day:02}T10:00:{day:02}Z"),
            }})
        };
        let line = |host: &str, user: &str, day: u32| {
            json!(format!("Mar {day:2} 10:00:{day:02} {host} sudo: user={user} ran /home/{user}/x"))
        };
        for evidence in [structured, line] {
            assert_eq!(of_evidence(&evidence("a", "u1", 1)), of_evidence(&evidence("b", "u2", 22)));
        }
    }

    #[test]
    fn what_was_found_makes_a_new_case() {
        let pairs = [
            (json!({"file": r"C:\Users\u\a.exe"}), json!({"file": r"C:\Users\u\b.exe"})),
            (json!({"user_agent": "curl"}), json!({"user_agent": "sqlmap"})),
            (json!({"guid": "1"}), json!({"guid": "2"})),
            (json!({"update": "1"}), json!({"update": "2"})),
            (json!("rule=a host=x"), json!("rule=b host=x")),
        ];
        for (first, second) in pairs {
            assert_ne!(of_evidence(&first), of_evidence(&second), "{first}");
        }
    }
}
