//! Dates such as 3/4/2026, whose order of day and month is settled once for a whole file.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    read::pattern,
    suite::{DateOrder, time},
};

static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix)^\s* (\d{1,2}) ([/.-]) (\d{1,2}) [/.-] (\d{4}|\d{2})
        (?: ,?\s+ (\d{1,2}) : (\d\d) (?: : (\d\d(?:[.,]\d+)?) )? (?: \s* ([ap])\.?m\.? )? (\s*\S*) )? \s*$",
    )
});
static ANY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)(?:^|[\s",;|])\d{1,2}\\?[/-]\d{1,2}\\?[/-]\d{2}"#));

/// Whether a text has anything like such a date.
pub fn may_be_in(text: &str) -> bool {
    ANY.is_match(text)
}

struct LocalDate {
    text: String,
    /// The day and the month, in the order in which they are written.
    numbers: [u8; 2],
    has_dots: bool,
    year: i16,
    /// The time of day in ISO 8601, with the zone as it was written.
    clock: String,
}

impl LocalDate {
    fn of(value: &Value) -> Option<Self> {
        let text = value.as_str()?;
        // This spares the pattern for a time in ISO 8601.
        if text.bytes().take(3).all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let parts = LOCAL.captures(text)?;
        let part = |index, absent| parts.get(index).map_or(absent, |part| part.as_str());
        let hour: u8 = part(5, "0").parse().ok()?;
        let hour = match part(8, "") {
            "" => hour,
            "p" | "P" => hour % 12 + 12,
            _ => hour % 12,
        };
        let year: i16 = parts[4].parse().ok()?;
        Some(Self {
            text: text.to_owned(),
            numbers: [parts[1].parse().ok()?, parts[3].parse().ok()?],
            has_dots: &parts[2] == ".",
            year: if year < 100 { 2000 + year } else { year },
            clock: format!("{hour:02}:{}:{}{}", part(6, "00"), part(7, "00"), part(9, "")),
        })
    }

    /// Returns the order that this date alone proves. Where dots part a date, the day comes first.
    fn proves(&self) -> Option<DateOrder> {
        match self.numbers {
            [0..=12, 13..=99] => Some(DateOrder::MonthFirst),
            [13..=99, 0..=12] => Some(DateOrder::DayFirst),
            _ => self.has_dots.then_some(DateOrder::DayFirst),
        }
    }

    fn is_ambiguous(&self) -> bool {
        let [first, second] = self.numbers;
        self.proves().is_none() && first != second && first.max(second) <= 12
    }

    /// Writes it in ISO 8601. Returns nothing for a day that no calendar has.
    fn in_order(&self, order: DateOrder) -> Option<String> {
        let [first, second] = self.numbers;
        let [day, month] =
            if order == DateOrder::DayFirst { [first, second] } else { [second, first] };
        let text = format!("{}-{month:02}-{day:02}T{}", self.year, self.clock);
        Some(time::instant(&text.into())?.to_string())
    }
}

/// What a first look at a file's dates has shown.
#[derive(Default)]
pub struct Survey {
    pub has_any: OnceLock<()>,
    pub proved: OnceLock<DateOrder>,
}

#[derive(Clone, Copy)]
pub enum Dates<'a> {
    /// The dates are only noted.
    Surveyed(&'a Survey),
    /// The file's order, if anything has settled it.
    Read(Option<DateOrder>),
}

impl Dates<'_> {
    /// Returns a time as the finding is to have it, which for a local date is ISO 8601.
    pub fn settle(self, time: Value) -> Result<Value, String> {
        let survey = match self {
            Self::Read(order) => return settled(time, order),
            Self::Surveyed(survey) => survey,
        };
        if let Some(date) = LocalDate::of(&time) {
            survey.has_any.get_or_init(|| ());
            if let Some(order) = date.proves() {
                survey.proved.get_or_init(|| order);
            }
        }
        Ok(time)
    }
}

fn settled(time: Value, order: Option<DateOrder>) -> Result<Value, String> {
    let Some(date) = LocalDate::of(&time) else { return Ok(time) };
    let text = &date.text;
    let order = match (date.proves(), order) {
        (Some(proved), Some(order)) if proved != order => {
            return Err(format!(
                "the date {text:?} is {}, and the file's dates are taken as {}",
                proved.name(),
                order.name()
            ));
        }
        (Some(order), _) | (None, Some(order)) => order,
        (None, None) if date.is_ambiguous() => {
            return Err(format!(
                "the date {text:?} may have its day or its month first, and no date of the file settles that; \
                 give --date-order day-first or --date-order month-first"
            ));
        }
        (None, None) => DateOrder::DayFirst,
    };
    Ok(date.in_order(order).map_or(time, Value::from))
}

#[cfg(test)]
#[test]
fn a_local_date_is_read_in_its_order_and_never_guessed() {
    use DateOrder::{DayFirst, MonthFirst};

    for (text, order, iso) in [
        ("5/25/2023, 4:32:49.469\u{202f}AM", None, "2023-05-25T04:32:49.469Z"),
        ("25/05/23 16:32", None, "2023-05-25T16:32:00Z"),
        ("4.5.2023, 12:00:00 CEST", None, "2023-05-04T10:00:00Z"),
        ("4/5/2023 12:01 am", Some(MonthFirst), "2023-04-05T00:01:00Z"),
        ("04-05-2023 12:01:00 PM +02:00", Some(DayFirst), "2023-05-04T10:01:00Z"),
        ("5/5/2023", None, "2023-05-05T00:00:00Z"),
        ("31/2/2023", None, "31/2/2023"),
    ] {
        assert_eq!(settled(text.into(), order).unwrap(), iso);
    }
    assert!(settled("4/5/2023".into(), None).unwrap_err().contains("--date-order"));
    assert!(settled("25/5/2023".into(), Some(MonthFirst)).is_err());
}
