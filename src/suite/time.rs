//! Reads the time of a finding, as scanners and SIEMs write it.

use jiff::{SignedDuration, Timestamp, civil::DateTime, fmt::strtime, tz::Offset};
use serde_json::Value;

use crate::read::scalar_text;

/// The forms that are read beside ISO 8601. None leaves it open which is the day and which the
/// month.
const FORMS: [&str; 8] = [
    "%b %d %Y %H:%M:%S%.f",
    "%Y%m%dT%H:%M:%S%.fZ",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d.%m.%Y %H:%M:%S%.f",
    "%b %d, %Y @ %H:%M:%S%.f",
    "%a %b %d %H:%M:%S %Y",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S %z",
];

/// The names of zones that mean one offset everywhere, with that offset in hours.
#[rustfmt::skip]
const ZONES: [(&str, i64); 14] = [
    ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 1), ("CET", 1), ("CEST", 2), ("EET", 2), ("EEST", 3), ("JST", 9),
    ("EDT", -4), ("EST", -5), ("MDT", -6), ("PDT", -7), ("PST", -8),
];

/// Returns a time in seconds since 1970.
pub(crate) fn seconds(time: &Value) -> Option<i64> {
    instant(time).map(Timestamp::as_second)
}

/// Only gaps matter, so a time with no zone is taken as UTC.
pub(crate) fn instant(time: &Value) -> Option<Timestamp> {
    if let Some(Ok(instant)) = time.as_str().map(str::parse) {
        return Some(instant);
    }
    let text = scalar_text(time)?;
    if let Ok(number) = text.trim().parse::<f64>() {
        // A number counts seconds, or thousandths, millionths or billionths of one. It must lie
        // between the years 2001 and 2286.
        let units = [1.0, 1e3, 1e6, 1e9].map(|unit| number / unit);
        let seconds = units.into_iter().find(|seconds| (1e9..1e10).contains(seconds))?;
        return Timestamp::from_microsecond((seconds * 1e6) as i64).ok();
    }
    let mut words = Vec::from_iter(text.split_whitespace());
    let zone = ZONES.iter().find(|(name, _)| words.last() == Some(name));
    words.truncate(words.len() - usize::from(zone.is_some()));
    let hours = zone.map_or(0, |(_, hours)| *hours);
    in_any_form(&words.join(" "))?.checked_sub(SignedDuration::from_hours(hours)).ok()
}

fn in_any_form(text: &str) -> Option<Timestamp> {
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok();
    let by_form = |form: &str, text: &str| {
        let parts = strtime::parse(form, text).ok()?;
        parts.to_timestamp().ok().or_else(|| in_utc(parts.to_datetime().ok()?))
    };
    let iso = text.replace(" +", "+").replace(" -", "-");
    (iso.parse::<Timestamp>().ok().or_else(|| in_utc(iso.parse().ok()?)))
        .or_else(|| FORMS.into_iter().find_map(|form| by_form(form, text)))
        // Syslog has no year, so it gets one that has every day.
        .or_else(|| by_form("%Y %b %d %H:%M:%S", &format!("2000 {text}")))
}

/// Returns a time in whole hours since 1970.
pub(crate) fn hour(time: &Value) -> Option<i64> {
    Some(seconds(time)?.div_euclid(3600))
}

/// Whether a time that `seconds` gave had a year, so that its age is known.
pub(crate) fn has_year(second: i64) -> bool {
    const START_OF_2001: i64 = 978_307_200;
    second >= START_OF_2001
}

/// Writes seconds since 1970 in ISO 8601.
pub(crate) fn written(second: i64) -> String {
    Timestamp::from_second(second).map_or_else(|_| second.to_string(), |time| time.to_string())
}

#[cfg(test)]
#[test]
fn a_time_is_read_in_each_usual_form_and_never_guessed() {
    for text in [
        "2025-07-04T16:05:49.052+0000",
        "2025-07-04 18:05:49.052 +02:00",
        "2025-07-04 16:05:49",
        "2025-07-04 16:05:49 UTC",
        "2025-07-04T18:05:49.052 CEST",
        "Jul 04 2025 16:05:49 GMT",
        "20250704T16:05:49Z",
        "Jul 4, 2025 @ 16:05:49.052",
        "Fri Jul  4 16:05:49 2025",
        "04/Jul/2025:16:05:49 +0000",
        "1751645149.052",
        "1751645149052",
    ] {
        assert_eq!(seconds(&text.into()), Some(1_751_645_149), "{text}");
    }
    assert!(seconds(&"Feb 29 10:00:00".into()).is_some());
    for text in ["7/4/2025 4:05:49 PM", "yesterday", "45842.67", "NaN"] {
        assert_eq!(seconds(&text.into()), None, "{text}");
    }
}
