//! Splits a text into what stays the same when an alert recurs, and what may not.
//!
//! Stored patterns depend on this, so a change needs new formats for their files.

use std::sync::LazyLock;

use regex::Regex;

use crate::read::pattern;

/// Stands for a number, a GUID or a random id, which may turn out to be a slot.
pub const VALUE: &str = "{value}";
/// Stands for the digits in a name, such as those of `CLIENT7`.
pub const DIGITS: &str = "{digits}";
const TIME: &str = "{time}";
/// These characters have a meaning in a shape, so a text's own are written as words.
pub const ESCAPES: [(char, &str); 3] = [('{', "{brace}"), ('\t', "{tab}"), ('\n', "{newline}")];

/// From this length on, hexadecimal digits may be a file's hash.
const SHORTEST_HASH: usize = 32;
/// A longer mix of letters and digits may be a hash in Base64, or an encoded command.
const LONGEST_ID: usize = 21;
const ID_SYMBOLS: [char; 4] = ['+', '/', '_', '-'];
/// So many small letters in a row are a word, and hardly ever chance.
const SUREST_WORD: usize = 9;
/// A number of up to so many digits belongs to the word that it is joined to, as in `web-01`.
const MOST_DIGITS_IN_A_NAME: usize = 3;

static TIMES: LazyLock<Regex> = LazyLock::new(|| {
    const MONTH: &str = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
    const WEEKDAY: &str = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?";
    const YEAR: &str = "(?:19|20)[0-9]{2}";
    const DAY: &str = "[0-3]?[0-9]";
    const ZONE: &str = "(?:Z| ?[+-][01][0-9]:?[0-5][0-9]| (?:UTC|GMT))?";
    let clock = format!("[0-2]?[0-9]:[0-5][0-9]:[0-6][0-9](?:[.,][0-9]{{1,9}})?(?: [AP]M)?{ZONE}");
    let forms = [
        format!(
            "{YEAR}[-/][01][0-9][-/][0-3][0-9](?:[T _]{clock}|[T ][0-2][0-9]:[0-5][0-9]{ZONE})?"
        ),
        format!("{YEAR}[01][0-9][0-3][0-9]T(?:{clock}|[0-9]{{6}}Z?)"),
        format!("{WEEKDAY}{MONTH}  ?{DAY},? (?:{YEAR},? (?:@ )?{clock}|{clock}(?: {YEAR})?)"),
        format!("{WEEKDAY}{DAY}[ /-]{MONTH}[ /-]{YEAR}(?:[ :]{clock})?"),
        format!("{DAY}[./]{DAY}[./]{YEAR},? {clock}"),
        clock,
    ];
    pattern(&format!(r"(?-u:\b)(?:{})(?-u:\b)", forms.join("|")))
});

/// Whether a field's numbers and ids may be slots.
#[derive(Clone, Copy, PartialEq)]
pub enum Slots {
    Possible,
    Never,
}

/// One or more texts as a template, with what was taken out of them.
#[derive(Default)]
pub struct Template {
    pub text: String,
    /// What each `VALUE` stands for, each followed by a space.
    pub values: String,
    /// What each `DIGITS` stands for, each followed by a space.
    pub digits: String,
}

impl Template {
    /// Adds a text in which nothing may vary.
    pub fn push_fixed(&mut self, text: &str) {
        let mut rest = text;
        while let Some(place) = memchr::memchr3(b'{', b'\t', b'\n', rest.as_bytes()) {
            let (before, special) = rest.split_at(place);
            let escape = ESCAPES.iter().find(|(character, _)| special.starts_with(*character));
            self.text.push_str(before);
            self.text.push_str(escape.expect("each special character has an escape").1);
            rest = &special[1..];
        }
        self.text.push_str(rest);
    }

    pub fn push(&mut self, text: &str, slots: Slots) {
        let mut start = 0;
        if may_hold_a_time(text) {
            for time in TIMES.find_iter(text) {
                if !is_within_an_address(text, time.start(), time.end()) {
                    self.push_timeless(&text[start..time.start()], slots);
                    self.text.push_str(TIME);
                    start = time.end();
                }
            }
        }
        self.push_timeless(&text[start..], slots);
    }

    fn push_timeless(&mut self, text: &str, slots: Slots) {
        let bytes = text.as_bytes();
        let mut start = 0;
        while start < bytes.len() {
            let gap = length_of(&bytes[start..], |byte| !byte.is_ascii_alphanumeric());
            let rest = &text[start + gap..];
            let before_id = text[start..start + gap].trim_end_matches(ID_SYMBOLS);
            let is_joined = start > 0 && before_id.is_empty();
            if !is_joined
                && let Some(id) = id_with_symbols_at_start(&text[start + before_id.len()..])
            {
                self.push_fixed(before_id);
                self.push_id(id, slots);
                start += before_id.len() + id.len();
                continue;
            }
            self.push_fixed(&text[start..start + gap]);
            start += gap;
            if !rest.is_empty() {
                start += self.push_token(&text[..start], rest, slots);
            }
        }
    }

    /// Adds the token with which `rest` begins, and returns its length.
    fn push_token(&mut self, before: &str, rest: &str, slots: Slots) -> usize {
        if let Some(guid) = guid_at_start(rest) {
            self.push_id(guid, slots);
            return guid.len();
        }
        if let Some(address) = address_at_start(before, rest) {
            self.text.push_str(address);
            return address.len();
        }
        let word = &rest[..length_of(rest.as_bytes(), u8::is_ascii_alphanumeric)];
        let after_0x = word.strip_prefix("0x").filter(|number| is_hexadecimal(number));
        if word.len() >= SHORTEST_HASH {
            self.text.push_str(word);
        } else if let Some(number) = after_0x {
            self.text.push_str("0x");
            self.push_id(number, slots);
        } else if is_number(word) {
            let is_of_a_name = word.len() <= MOST_DIGITS_IN_A_NAME && ends_in_a_joined_word(before);
            if slots == Slots::Never || is_of_a_name {
                self.push_name(word);
            } else {
                self.push_id(word, slots);
            }
        } else if is_hexadecimal_id(word) || is_random(word) {
            self.push_id(word, slots);
        } else {
            self.push_name(word);
        }
        word.len()
    }

    fn push_id(&mut self, id: &str, slots: Slots) {
        if slots == Slots::Never {
            self.text.push_str(id);
        } else {
            self.text.push_str(VALUE);
            self.values.extend([id, " "]);
        }
    }

    fn push_name(&mut self, name: &str) {
        let mut rest = name;
        while let Some(start) = rest.bytes().position(|byte| byte.is_ascii_digit()) {
            let end = start + length_of(&rest.as_bytes()[start..], u8::is_ascii_digit);
            self.text.extend([&rest[..start], DIGITS]);
            self.digits.extend([&rest[start..end], " "]);
            rest = &rest[end..];
        }
        self.text.push_str(rest);
    }
}

/// How many bytes at the start pass the test.
fn length_of(bytes: &[u8], passes: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().position(|byte| !passes(byte)).unwrap_or(bytes.len())
}

/// Most texts have no time, and this tells so far quicker than the pattern.
fn may_hold_a_time(text: &str) -> bool {
    let follows_a_digit = |[one, next]: &[u8; 2]| one.is_ascii_digit() && b":-/T ".contains(next);
    text.as_bytes().array_windows().any(follows_a_digit)
}

/// Three groups of a hardware or IPv6 address can look like a time of day.
fn is_within_an_address(text: &str, start: usize, end: usize) -> bool {
    let is_clock = text[start..end].bytes().take(3).any(|byte| byte == b':');
    let goes_on = matches!(text.as_bytes()[end..], [b':', next, ..] if next.is_ascii_hexdigit() || next == b':');
    is_clock && (goes_on || text[..start].ends_with(':'))
}

pub fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_hexadecimal(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn guid_at_start(text: &str) -> Option<&str> {
    const LENGTH: usize = 36;
    let guid = text.get(..LENGTH)?;
    let fits = |(place, byte): (usize, u8)| match place {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    let ends_there = !text.as_bytes().get(LENGTH).is_some_and(u8::is_ascii_alphanumeric);
    (guid.bytes().enumerate().all(fits) && ends_there).then_some(guid)
}

/// Three or more numbers that one sign joins are an IP or hardware address, a SID or a version.
fn address_at_start<'a>(before: &str, text: &'a str) -> Option<&'a str> {
    let bytes = text.as_bytes();
    let first_end = length_of(bytes, u8::is_ascii_hexdigit);
    if first_end == 0 {
        return None;
    }
    let sign = bytes.get(first_end).copied().filter(|sign| b".:-".contains(sign));
    // IPv6 leaves groups out, also at its start.
    let mut groups = if before.ends_with("::") { 3 } else { 1 };
    let mut end = first_end;
    let mut scanned = first_end;
    while sign.is_some() && bytes.get(scanned).copied() == sign {
        let group = length_of(&bytes[scanned + 1..], u8::is_ascii_hexdigit);
        scanned += 1 + group;
        let is_left_out = group == 0 && sign == Some(b':') && bytes.get(scanned) == Some(&b':');
        let is_whole = group > 0 && !bytes.get(scanned).is_some_and(u8::is_ascii_alphabetic);
        if !is_left_out && !is_whole {
            break;
        }
        groups += 1;
        end = scanned;
    }
    let ends_there = !bytes.get(end).is_some_and(u8::is_ascii_alphabetic);
    (groups >= 3 && ends_there).then(|| &text[..end])
}

/// An id in Base64 has signs within it. A path or a name has them too, but between words.
fn id_with_symbols_at_start(text: &str) -> Option<&str> {
    const SHORTEST: usize = 12;
    let is_in_id =
        |byte: &u8| byte.is_ascii_alphanumeric() || ID_SYMBOLS.contains(&char::from(*byte));
    let id = &text[..length_of(text.as_bytes(), is_in_id)];
    if !(SHORTEST..=LONGEST_ID).contains(&id.len()) || !id.contains(ID_SYMBOLS) {
        return None;
    }
    let is_word = |piece: &str| {
        let is_small = piece.len() >= 2 && piece.bytes().all(|byte| byte.is_ascii_lowercase());
        is_small || (piece.len() >= 3 && syllables(piece).count() == 1)
    };
    let has_both_cases =
        id.contains(|letter: char| letter.is_uppercase()) && id.contains(char::is_lowercase);
    (has_both_cases && is_random(id) && !id.split(ID_SYMBOLS).any(is_word)).then_some(id)
}

fn ends_in_a_joined_word(text: &str) -> bool {
    matches!(text.as_bytes(), [.., letter, b'-' | b'_'] if letter.is_ascii_alphanumeric())
}

fn is_hexadecimal_id(word: &str) -> bool {
    // Such a name as `db0017` is hexadecimal by chance.
    let is_short_name = word.len() < 8 && syllables(word).count() <= 2;
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    word.len() >= 6 && has_digit && is_hexadecimal(word) && !is_short_name
}

fn is_random(word: &str) -> bool {
    let fewest_syllables = match word.len() {
        6..8 => 5,
        8..=LONGEST_ID => 4,
        _ => return false,
    };
    let is_word = |syllable: &[u8]| {
        syllable.len() >= SUREST_WORD && syllable.last().is_some_and(u8::is_ascii_lowercase)
    };
    syllables(word).count() >= fewest_syllables && !syllables(word).any(is_word)
}

/// Cuts a text wherever the kind of its characters changes, but not after the capital of a word.
/// Words give long pieces, and random characters short ones.
pub fn syllables(text: &str) -> impl Iterator<Item = &[u8]> {
    text.as_bytes().chunk_by(|one, next| {
        (one.is_ascii_digit() && next.is_ascii_digit())
            || (one.is_ascii_alphabetic() && next.is_ascii_lowercase())
            || (one.is_ascii_uppercase() && next.is_ascii_uppercase())
    })
}
