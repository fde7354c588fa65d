//! Decides which report claims which known flaw.

use crate::project::{
    Flaw, Nearby, Place, Reference, Report, Role,
    flaw_type::{self, Kind},
};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// VulnBench's published mode, in which file and line play no part.
    Type,
    Location,
}

/// How well a report fits a flaw. Fits are compared field by field, and the greater is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// Whether the report has a source and a sink of the flaw, at two different places.
    has_pair: bool,
    /// How many of the two roles, source and sink, the report has.
    roles: usize,
    /// How many of the flaw's places the report has.
    places: usize,
}

/// A reference's flaws and decoys, by task.
#[derive(Default)]
pub struct Known<'a> {
    by_task: HashMap<(&'a str, bool), Flaws<'a>>,
    none: Flaws<'a>,
}

impl<'a> Known<'a> {
    pub fn new(reference: &'a Reference) -> Self {
        let mut known = Self::default();
        for flaw in &reference.flaws {
            known.by_task.entry((&flaw.task, flaw.decoy)).or_default().add(flaw);
        }
        known
    }

    pub fn of<'b>(&'b self, task: &'b str, decoys: bool) -> &'b Flaws<'b> {
        self.by_task.get(&(task, decoys)).unwrap_or(&self.none)
    }
}

/// The flaws of one task, or its decoys.
#[derive(Default)]
pub struct Flaws<'a> {
    pub all: Vec<&'a Flaw>,
    /// Each flaw's place, with its path cleaned.
    places: Vec<Place>,
    kinds: Vec<Kind>,
    pub by_type: BTreeMap<&'a str, Vec<usize>>,
    nearby: Nearby,
}

impl<'a> Flaws<'a> {
    fn add(&mut self, flaw: &'a Flaw) {
        for place in flaw.related.iter().map(|(place, _)| place).chain([&flaw.place]) {
            self.nearby.add(&place.cleaned(), self.all.len());
        }
        self.by_type.entry(&flaw.kind).or_default().push(self.all.len());
        self.places.push(flaw.place.cleaned());
        self.kinds.push(Kind::of(&flaw.kind));
        self.all.push(flaw);
    }

    /// For each report, the index of the flaw that it claims: the best that is still free, and the first of equals.
    pub fn claims(&self, reports: &[Report], mode: Mode) -> Vec<Option<usize>> {
        let mut taken = HashSet::new();
        let mut taken_of_type: HashMap<&str, usize> = HashMap::new();
        let mut claim = |report: &Report| match mode {
            Mode::Type => {
                let fitting = self
                    .by_type
                    .iter()
                    .filter(|(_, flaws)| !report.invented && self.kinds[flaws[0]].takes(report));
                let free = fitting.filter_map(|(kind, flaws)| {
                    Some((*flaws.get(*taken_of_type.get(kind).unwrap_or(&0))?, *kind))
                });
                let (index, kind) =
                    free.min_by_key(|(index, kind)| (*kind != report.kind, *index))?;
                *taken_of_type.entry(kind).or_default() += 1;
                Some(index)
            }
            Mode::Location => {
                let free =
                    self.fitting(report).into_iter().filter(|(index, _)| !taken.contains(index));
                let (index, _) = free.max_by_key(|(index, fit)| (*fit, Reverse(*index)))?;
                taken.insert(index);
                Some(index)
            }
        };
        reports.iter().map(&mut claim).collect()
    }

    /// The flaw that a report would claim by location if it were alone, and the nearest of equals.
    pub fn at(&self, report: &Report) -> Option<&'a Flaw> {
        let distance = |index: usize| {
            self.places[index].line.zip(report.place.line).map(|(known, said)| known.abs_diff(said))
        };
        let best = self
            .fitting(report)
            .into_iter()
            .max_by_key(|(index, fit)| (*fit, Reverse((distance(*index), *index))));
        best.map(|(index, _)| self.all[index])
    }

    /// Returns the index of each flaw that the report fits, and how well it fits.
    fn fitting(&self, report: &Report) -> Vec<(usize, Fit)> {
        if report.invented {
            return Vec::new();
        }
        let reported = distinct(
            std::iter::once(&report.place)
                .filter(|place| !place.file.is_empty() && place.line >= Some(1))
                .chain(&report.related),
        );
        let main_places = if report.place.file.is_empty() {
            reported.clone()
        } else {
            vec![report.place.cleaned()]
        };
        let fit = |index: usize| {
            let flaw = self.all[index];
            if flaw.related.is_empty() {
                let fits = self.kinds[index].takes(report)
                    && main_places.iter().any(|place| place.agrees_with(&self.places[index]));
                fits.then_some(Fit { has_pair: false, roles: 1, places: 1 })
            } else {
                let fit = source_to_sink(flaw, &reported)?;
                let is_of_type = self.kinds[index].takes(report) || types_agree(flaw, report);
                is_of_type.then_some(fit)
            }
        };
        let near: BTreeSet<usize> =
            main_places.iter().chain(&reported).flat_map(|place| self.nearby.of(place)).collect();
        near.into_iter().filter_map(|index| Some((index, fit(index)?))).collect()
    }
}

fn distinct<'a>(places: impl Iterator<Item = &'a Place>) -> Vec<Place> {
    let mut places: Vec<_> = places.map(Place::cleaned).collect();
    places.sort();
    places.dedup();
    places
}

fn types_agree(flaw: &Flaw, report: &Report) -> bool {
    let labels = |kind: &String, aliases: &[String]| -> Vec<String> {
        let words = |label: &String| {
            label
                .to_lowercase()
                .split(|letter: char| !letter.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .collect::<Vec<_>>()
                .join(" ")
        };
        std::iter::once(kind).chain(aliases).map(words).filter(|label| !label.is_empty()).collect()
    };
    let known = |label: &str| flaw_type::named(label).filter(|kind| *kind != flaw_type::OTHER);
    let reported = labels(&report.kind, &report.aliases);
    labels(&flaw.kind, &flaw.aliases).iter().any(|ours| {
        reported.iter().any(|theirs| {
            ours == theirs || known(ours).is_some_and(|kind| known(theirs) == Some(kind))
        })
    })
}

/// Fits the reported places to a flaw's path from source to sink, as the scorer of VulnBench 2.0
/// does.
fn source_to_sink(flaw: &Flaw, reported: &[Place]) -> Option<Fit> {
    let mut known: Vec<(Place, Option<Role>)> = Vec::new();
    for (place, role) in &flaw.related {
        if known.iter().all(|(earlier, _)| *earlier != place.cleaned()) {
            known.push((place.cleaned(), *role));
        }
    }
    let agreeing: Vec<Vec<usize>> = known
        .iter()
        .map(|(place, _)| {
            (0..reported.len()).filter(|index| reported[*index].agrees_with(place)).collect()
        })
        .collect();
    let [sources, sinks] = [Role::Source, Role::Sink].map(|wanted| {
        known
            .iter()
            .zip(&agreeing)
            .filter(|((_, role), _)| *role == Some(wanted))
            .flat_map(|(_, indexes)| indexes)
            .collect::<Vec<_>>()
    });
    let has_pair = sources.iter().any(|source| sinks.iter().any(|sink| source != sink));
    let roles = usize::from(!sources.is_empty()) + usize::from(!sinks.is_empty());
    let mut partners = vec![None; reported.len()];
    let overlap = (0..known.len())
        .filter(|index| {
            find_partner(*index, &agreeing, &mut partners, &mut vec![false; reported.len()])
        })
        .count();
    let is_eligible = match known.len() {
        1 => roles >= 1,
        2 => roles >= 1 || overlap == 2,
        _ => has_pair,
    };
    is_eligible.then_some(Fit { has_pair, roles, places: overlap })
}

/// One step of Kuhn's algorithm for the largest one-to-one matching.
fn find_partner(
    index: usize,
    agreeing: &[Vec<usize>],
    partners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for &other in &agreeing[index] {
        if !std::mem::replace(&mut tried[other], true)
            && partners[other].is_none_or(|rival| find_partner(rival, agreeing, partners, tried))
        {
            partners[other] = Some(index);
            return true;
        }
    }
    false
}
