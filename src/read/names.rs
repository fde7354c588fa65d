//! Compares the names of fields whatever their letter case, spaces or underscores.
//!
//! An underscore at the start counts, since `_id` and `_time` are other fields than `id` and `time`.

pub fn is_separator(byte: u8) -> bool {
    byte == b'_' || byte == b' '
}

/// Returns what is left of `text` once `name` is taken from its start.
#[inline]
pub fn strip_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (text_bytes, name) = (text.as_bytes(), name.as_bytes());
    let Some((first, others)) = name.split_first() else { return Some(text) };
    if !text_bytes.first()?.eq_ignore_ascii_case(first) {
        return None;
    }
    let mut at = 1;
    for letter in others.iter().filter(|byte| !is_separator(**byte)) {
        while is_separator(*text_bytes.get(at)?) {
            at += 1;
        }
        if !text_bytes[at].eq_ignore_ascii_case(letter) {
            return None;
        }
        at += 1;
    }
    text.get(at..)
}

pub fn is_same_name(one: &str, other: &str) -> bool {
    one == other || strip_name(one, other) == Some("")
}

#[cfg(test)]
#[test]
fn a_name_is_the_same_in_each_spelling_but_not_after_an_underscore() {
    for spelling in ["incident_number", "Incident number", "INCIDENTNUMBER"] {
        assert!(
            is_same_name(spelling, "IncidentNumber") && is_same_name("IncidentNumber", spelling)
        );
    }
    for (one, other) in
        [("_id", "id"), ("id", "_id"), ("host", "hostname"), ("hostname", "host"), ("é", "è")]
    {
        assert!(!is_same_name(one, other), "{one}");
    }
}
