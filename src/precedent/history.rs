//! Learns patterns from labelled findings, as they come.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use super::{
    family::{Characters, Example, Family, Pattern, Slot},
    precedents::Precedents,
    shape::Shape,
    sighting::{Occasion, Sighting},
    standing::Standing,
    template::syllables,
};
use crate::{
    digest,
    suite::periods::{Periods, Unit},
};

/// A value is a slot only if it has had so many different values,
const FEWEST_VALUES: usize = 3;
/// and if one in so many of its sightings brought a value that never came again.
const SIGHTINGS_TO_A_NEW_VALUE: usize = 4;
/// The syllables of random ids are no longer than this on average, and those of words are.
const MEAN_SYLLABLE: usize = 3;

/// The sightings of a suite, in its order. Those of one shape share its text.
#[derive(Default)]
pub struct Sightings {
    pub all: Vec<Sighting>,
    shapes: HashSet<Arc<Shape>>,
}

impl Sightings {
    pub fn push(&mut self, mut sighting: Sighting) {
        match self.shapes.get(&sighting.shape) {
            Some(known) => sighting.shape = known.clone(),
            None => {
                if let Some(shape) = Arc::get_mut(&mut sighting.shape) {
                    shape.text.shrink_to_fit();
                }
                self.shapes.insert(sighting.shape.clone());
            }
        }
        self.all.push(sighting);
    }

    pub fn into_ids(self) -> Vec<String> {
        let mut ids = Vec::from_iter(self.all.into_iter().map(|sighting| sighting.id));
        ids.shrink_to_fit();
        ids
    }

    /// Findings with no times are replayed scan by scan, in the order in which the scans were given.
    pub fn scans(&self) -> Periods {
        let mut numbers = HashMap::new();
        let mut of_findings = Vec::new();
        for sighting in &self.all {
            let next = numbers.len();
            of_findings.push(match sighting.occasion {
                Occasion::Scan(scan) => Some(*numbers.entry(scan).or_insert(next)),
                Occasion::Hour(_) => None,
            });
        }
        Periods { unit: Unit::Scan, starts: (1..=numbers.len() as i64).collect(), of_findings }
    }

    /// Judges each period by the labels before it, and returns the standings with all that was learned.
    /// A finding that is in no period has no standing. Only the findings that `teaches` accepts are learned.
    pub fn replay(
        &self,
        periods: &Periods,
        teaches: impl Fn(usize) -> bool,
        days: u16,
    ) -> (Vec<Option<Standing>>, Precedents) {
        let mut history = History::default();
        let mut standings = vec![None; self.all.len()];
        let lesson = |places: &[usize]| {
            Vec::from_iter(
                places.iter().filter(|place| teaches(**place)).map(|place| &self.all[*place]),
            )
        };
        for places in periods.places() {
            let sightings = Vec::from_iter(places.iter().map(|place| &self.all[*place]));
            for (place, standing) in places.iter().zip(history.precedents.judge(&sightings, days)) {
                standings[*place] = Some(standing);
            }
            history.learn(lesson(&places));
        }
        let untimed = (0..self.all.len()).filter(|place| periods.of_findings[*place].is_none());
        history.learn(lesson(&Vec::from_iter(untimed)));
        (standings, history.finish())
    }
}

#[derive(Default)]
pub struct History<'a> {
    precedents: Precedents,
    /// The key is the shape's id.
    lessons: HashMap<&'a str, Lessons<'a>>,
    /// The key is the hash of a shape, the place of a value in it, and that value.
    values: HashMap<u64, Recurrence>,
    harmless_of_rules: HashMap<(&'a str, Occasion), f64>,
}

/// What is known of one shape, beside its `Family`.
#[derive(Default)]
struct Lessons<'a> {
    labelled: Vec<&'a Sighting>,
    has_precedent: bool,
    /// There is one for each of the shape's values, once a finding of it is harmless.
    varieties: Vec<Variety>,
    /// The key is the hash of a pattern's key and an occasion.
    harmless_alerts: HashMap<u64, f64>,
    /// Each is the hash of a pattern's key and of an answer that labelled a whole incident.
    answers: HashSet<u64>,
}

struct Recurrence {
    last: Occasion,
    has_recurred: bool,
}

/// How one of a shape's values has varied among its harmless findings.
#[derive(Clone, Default)]
struct Variety {
    slot: Option<Slot>,
    values: usize,
    values_seen_once: usize,
    /// Each value counts once for each occasion that had it.
    sightings: usize,
    characters: usize,
    syllables: usize,
}

impl Variety {
    /// A value that keeps recurring loses nothing by being held, since each has its own pattern.
    fn is_free(&self) -> bool {
        let is_mixed = self.slot.is_some_and(|slot| slot.characters == Characters::Mixed);
        let are_words = is_mixed && self.characters > MEAN_SYLLABLE * self.syllables;
        self.values >= FEWEST_VALUES
            && self.values_seen_once >= 2
            && SIGHTINGS_TO_A_NEW_VALUE * self.values_seen_once >= self.sightings
            && !are_words
    }
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl<'a> History<'a> {
    /// Learns the labels of these findings.
    pub fn learn(&mut self, mut sightings: Vec<&'a Sighting>) {
        sightings.retain(|sighting| sighting.is_precedent() || sighting.is_threat());
        sightings.sort_by_key(|sighting| (&sighting.shape.id, sighting.occasion));
        for of_shape in sightings.chunk_by(|one, next| one.shape.id == next.shape.id) {
            self.learn_shape(of_shape);
        }
    }

    pub fn finish(mut self) -> Precedents {
        for family in self.precedents.families.values_mut() {
            family.patterns.retain(|_, pattern| pattern.closes() || pattern.threat.is_some());
        }
        self.precedents.families.retain(|_, family| !family.patterns.is_empty());
        self.precedents
    }

    fn learn_shape(&mut self, sightings: &[&'a Sighting]) {
        let shape = &*sightings[0].shape;
        let lessons = self.lessons.entry(&shape.id).or_default();
        let busiest_of_rule = self.precedents.rules.entry(shape.rule.clone()).or_default();
        for sighting in sightings.iter().filter(|sighting| sighting.is_precedent()) {
            lessons.has_precedent = true;
            lessons.note_values(sighting, &mut self.values);
            let alerts =
                self.harmless_of_rules.entry((&shape.rule, sighting.occasion)).or_default();
            *alerts += sighting.alerts;
            *busiest_of_rule = busiest_of_rule.max(*alerts);
        }

        let mut first_new = lessons.labelled.len();
        lessons.labelled.extend(sightings);
        if !lessons.has_precedent {
            let threat = || {
                Arc::new(Pattern { threat: Some(example(sightings[0])), ..new_pattern(shape, "") })
            };
            self.precedents.threats.entry(shape.id.clone()).or_insert_with(threat);
            return;
        }
        if self.precedents.threats.remove(&shape.id).is_some() {
            first_new = 0;
        }

        let family = self.precedents.families.entry(shape.id.clone()).or_default();
        family.rule.clone_from(&shape.rule);
        let slots = lessons.slots();
        let holds_the_same =
            slots.iter().map(Option::is_some).eq(family.slots.iter().map(Option::is_some));
        family.slots = slots;
        if !holds_the_same {
            family.patterns.clear();
            lessons.harmless_alerts.clear();
            lessons.answers.clear();
            first_new = 0;
        }
        for sighting in &lessons.labelled[first_new..] {
            count(sighting, family, &mut lessons.harmless_alerts, &mut lessons.answers);
        }
        if family.closing().next().is_none() {
            family.text = None;
        } else if family.text.is_none() {
            family.text = Some(shape.text.clone());
        }
    }
}

impl Lessons<'_> {
    fn note_values(&mut self, sighting: &Sighting, recurrences: &mut HashMap<u64, Recurrence>) {
        self.varieties.resize(sighting.particulars.values().count(), Variety::default());
        let shape = hash_of(&sighting.shape.id);
        for (place, value) in sighting.particulars.values().enumerate() {
            let variety = &mut self.varieties[place];
            let key = hash_of((shape, place, value));
            match recurrences.get_mut(&key) {
                Some(known) if known.last == sighting.occasion => continue,
                Some(known) => {
                    variety.values_seen_once -= usize::from(!known.has_recurred);
                    *known = Recurrence { last: sighting.occasion, has_recurred: true };
                }
                None => {
                    recurrences
                        .insert(key, Recurrence { last: sighting.occasion, has_recurred: false });
                    let slot = Slot::of(value);
                    variety.slot =
                        Some(variety.slot.map_or(slot, |so_far| so_far.widened_by(slot)));
                    variety.values += 1;
                    variety.values_seen_once += 1;
                    variety.characters += value.len();
                    variety.syllables += syllables(value).count();
                }
            }
            variety.sightings += 1;
        }
    }

    fn slots(&self) -> Vec<Option<Slot>> {
        let slot = |variety: &Variety| if variety.is_free() { variety.slot } else { None };
        self.varieties.iter().map(slot).collect()
    }
}

fn new_pattern(shape: &Shape, held: &str) -> Pattern {
    Pattern {
        id: format!("{}-{}", &shape.id[..10], &digest::of_bytes(held)[..6]),
        ..Pattern::default()
    }
}

fn example(sighting: &Sighting) -> Example {
    Example { id: sighting.id.clone(), second: sighting.second }
}

/// Adds a labelled finding to its pattern.
fn count(
    sighting: &Sighting,
    family: &mut Family,
    harmless_alerts: &mut HashMap<u64, f64>,
    answers: &mut HashSet<u64>,
) {
    let held = family.held_values(sighting);
    let occasion = hash_of((&held, sighting.occasion));
    let answer = sighting.answer.map(|answer| hash_of((&held, answer)));
    let pattern = family
        .patterns
        .entry(held)
        .or_insert_with_key(|held| Arc::new(new_pattern(&sighting.shape, held)));
    // Standings that were given earlier keep the pattern as it was then.
    let pattern = Arc::make_mut(pattern);
    if sighting.is_threat() {
        pattern.threat.get_or_insert_with(|| example(sighting));
        return;
    }
    let alerts = harmless_alerts.entry(occasion).or_insert_with(|| {
        // One answer counts once, however many hours its incident lasted.
        if answer.is_none_or(|answer| answers.insert(answer)) {
            pattern.occasions += 1;
        }
        0.0
    });
    *alerts += sighting.alerts;
    pattern.busiest = pattern.busiest.max(*alerts);
    pattern.harmless += 1;
    if pattern.latest.as_ref().is_none_or(|latest| latest.second <= sighting.second) {
        pattern.latest = Some(example(sighting));
    }
    if !pattern.names.contains(&*sighting.particulars.digits) {
        pattern.names.insert(sighting.particulars.digits.to_string());
    }
}
