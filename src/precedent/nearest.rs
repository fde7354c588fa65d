//! Says what is new about a finding: the nearest pattern that closes, and the fields that differ from it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    family::{Family, Pattern},
    listing::unescaped,
    precedents::Precedents,
    shape::{self, Field, Shape},
    sighting::Sighting,
    standing::{Cause, Difference, Standing},
    template::{DIGITS, VALUE},
};
use crate::text::excerpt;

/// A finding is compared with at most so many shapes, and so many patterns of one shape. The rule
/// may have thousands, and those that share its rarest fields are tried first.
const MOST_COMPARED: usize = 32;

/// The shapes that have a closing pattern, by their rules and fields.
pub struct Index<'a> {
    precedents: &'a Precedents,
    shapes: Vec<Closing<'a>>,
    /// The places in `shapes` of those that have a field. The key has the rule too.
    having: HashMap<(&'a str, Field<'a>), Vec<usize>>,
}

struct Closing<'a> {
    fields: Vec<Field<'a>>,
    /// The pattern of the shape that people closed most often.
    pattern: &'a Arc<Pattern>,
}

impl<'a> Index<'a> {
    pub fn of<'r>(precedents: &'a Precedents, rules: impl Iterator<Item = &'r str>) -> Self {
        let rules: HashSet<&str> = rules.collect();
        let mut index = Self { precedents, shapes: Vec::new(), having: HashMap::new() };
        for family in precedents.families.values() {
            if let Some(text) = &family.text
                && rules.contains(&*family.rule)
                && let Some((_, pattern)) =
                    family.closing().max_by_key(|(_, pattern)| pattern.harmless)
            {
                let fields = Vec::from_iter(shape::fields(text));
                for field in &fields {
                    index
                        .having
                        .entry((&family.rule, *field))
                        .or_default()
                        .push(index.shapes.len());
                }
                index.shapes.push(Closing { fields, pattern });
            }
        }
        index
    }

    pub fn standing_of(&self, shape: &Shape) -> Standing {
        if !self.precedents.rules.contains_key(&shape.rule) {
            return Standing::alone(Cause::NewRule);
        }
        let fields = Vec::from_iter(shape::fields(&shape.text));
        let mut lists = Vec::from_iter(
            fields.iter().filter_map(|field| self.having.get(&(&*shape.rule, *field))),
        );
        lists.sort_by_key(|list| list.len());
        let mut candidates = Vec::from_iter(lists.into_iter().flatten().take(MOST_COMPARED));
        candidates.sort_unstable();
        candidates.dedup();
        let compared = candidates.into_iter().map(|place| {
            let closing = &self.shapes[*place];
            (changes(&fields, &closing.fields), closing.pattern)
        });
        let nearest = compared.min_by_key(|(changes, pattern)| {
            let changed_bytes: usize = changes.iter().map(Change::bytes).sum();
            (changes.len(), changed_bytes, Reverse(pattern.harmless))
        });
        match nearest {
            Some((changes, pattern)) => {
                Standing::near(pattern, changes.iter().map(Change::difference).collect())
            }
            None => Standing::alone(Cause::New),
        }
    }
}

/// How a finding's field differs from a pattern's.
struct Change<'a> {
    path: &'a str,
    /// The part of the finding's text that differs. It is `None` where the finding lacks the field.
    has: Option<&'a str>,
    /// The length of what the pattern has there.
    replaced_bytes: usize,
}

impl Change<'_> {
    fn bytes(&self) -> usize {
        self.has.map_or(0, str::len) + self.replaced_bytes
    }

    fn difference(&self) -> Difference {
        Difference {
            field: excerpt(&unescaped(self.path)),
            has: self.has.map(|has| excerpt(&unescaped(has))),
        }
    }
}

fn changes<'a>(ours: &[Field<'a>], theirs: &[Field<'a>]) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    let mut compare = |path, has: Option<&'a str>, known: Option<&str>| {
        if has == known {
            return;
        }
        let known = known.unwrap_or_default();
        let changed = has.map(|has| changed_part(has, known));
        let kept_bytes = has.map_or(0, str::len) - changed.map_or(0, str::len);
        changes.push(Change {
            path,
            has: changed,
            replaced_bytes: known.len().saturating_sub(kept_bytes),
        });
    };
    if ours.iter().map(|field| field.path).eq(theirs.iter().map(|field| field.path)) {
        for (field, known) in ours.iter().zip(theirs) {
            compare(field.path, Some(field.template), Some(known.template));
        }
    } else {
        let mut known: HashMap<_, _> =
            theirs.iter().map(|field| (field.path, field.template)).collect();
        for field in ours {
            compare(field.path, Some(field.template), known.remove(field.path));
        }
        for field in theirs.iter().filter(|field| known.contains_key(field.path)) {
            compare(field.path, None, Some(field.template));
        }
    }
    changes
}

/// Returns a text without the words at its start and end that the known text has there too.
fn changed_part<'a>(text: &'a str, known: &str) -> &'a str {
    let is_in_word =
        |byte: &&u8| byte.is_ascii_alphanumeric() || b".{}".contains(byte) || !byte.is_ascii();
    let (bytes, known) = (text.as_bytes(), known.as_bytes());
    let same_start = bytes.iter().zip(known).take_while(|(one, other)| one == other).count();
    let start = same_start - bytes[..same_start].iter().rev().take_while(is_in_word).count();
    let ends = bytes[start..].iter().rev().zip(known[start..].iter().rev());
    let same_end = bytes.len() - ends.take_while(|(one, other)| one == other).count();
    let end = same_end + bytes[same_end..].iter().take_while(is_in_word).count();
    &text[start..end]
}

/// The standing of a finding that has the shape of some closing patterns, and the values of none.
pub fn within(family: &Family, sighting: &Sighting) -> Option<Standing> {
    let distance = |(held, pattern): &(&String, &Arc<Pattern>)| {
        (family.misfits(held, sighting).len(), Reverse(pattern.harmless))
    };
    let (held, pattern) = family.closing().take(MOST_COMPARED).min_by_key(distance)?;
    Some(beside(family, held, pattern, sighting))
}

/// The standing of a finding beside this pattern of its own shape, which does not take its values or names.
pub fn beside(
    family: &Family,
    held: &str,
    pattern: &Arc<Pattern>,
    sighting: &Sighting,
) -> Standing {
    let paths_of = |marker| {
        let fields = shape::fields(&sighting.shape.text);
        Vec::from_iter(
            fields.flat_map(|field| field.template.matches(marker).map(move |_| field.path)),
        )
    };
    let mut differences = Vec::new();
    let mut note = |path: &str, value: &str| {
        differences.push(Difference { field: excerpt(&unescaped(path)), has: Some(excerpt(value)) })
    };
    let paths = paths_of(VALUE);
    let values = Vec::from_iter(sighting.particulars.values());
    for place in family.misfits(held, sighting) {
        note(paths[place], values[place]);
    }

    let digits = || sighting.particulars.digits.split_terminator(' ');
    let other_digits = |known: &&String| {
        digits().zip(known.split(' ')).filter(|(one, other)| one != other).count()
    };
    if !pattern.names.contains(&*sighting.particulars.digits)
        && let Some(known) = pattern.names.iter().take(MOST_COMPARED).min_by_key(other_digits)
    {
        for ((path, ours), theirs) in
            paths_of(DIGITS).into_iter().zip(digits()).zip(known.split(' '))
        {
            if ours != theirs {
                note(path, ours);
            }
        }
    }
    Standing::near(pattern, differences)
}
