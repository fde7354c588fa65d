//! Which findings are put to the model, in which order, and to an engine of which size.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    launch::{Counted, measure},
    texts::Texts,
    worker::{Loaded, Setup, Size, Worker},
};
use crate::{decode::tree, engine::Demand, task::Question};

/// A class takes another start of the engine, so shorter findings than this get none of their own.
const SHORTEST_LIMIT: usize = 2048;
const CLASS_GROWTH: usize = 4;

pub struct Plan {
    /// The shortest first. There is always one.
    pub classes: Vec<Class>,
    /// The ids that get a copy of each finding's answer, since their text is its own.
    pub twins: HashMap<String, Vec<String>>,
    /// As a suite's shape takes them.
    pub lengths: Vec<[usize; 2]>,
}

/// Findings of about one length. A long one would else take the room of many short ones.
pub struct Class {
    pub demand: Demand,
    /// Among the texts.
    pub places: Vec<usize>,
    /// How many tokens each shares with the one before.
    shared: Vec<usize>,
}

impl Plan {
    pub fn new(
        setup: &Setup,
        loaded: (Worker, Loaded),
        texts: &Texts,
        pending: &dyn Fn(&str) -> Vec<u32>,
    ) -> Result<(Counted, Self)> {
        let settings = &setup.settings;
        let (asked, twins) =
            distinct(texts, pending, settings.temperature == 0.0 && !settings.cold_repeats);
        let repeats = |place: usize| pending(&texts.entries[place].id);
        let answers = asked.iter().map(|place| repeats(*place).len()).sum();
        let questions = asked.iter().map(|place| texts.question(*place, repeats(*place)));
        let counted = measure(setup, loaded, questions, answers)?;

        let start = counted.loaded.shared_tokens;
        let mut classes =
            classes(setup.demand(start), &asked, &counted.sizes, |place| repeats(place).len());
        let mut lengths = Vec::new();
        for (place, size) in
            asked.iter().zip(&counted.sizes).filter_map(|(place, size)| Some((place, (*size)?)))
        {
            let [own, reused] =
                [size.prompt_tokens, size.shared_tokens].map(|tokens| tokens.saturating_sub(start));
            let copies = twins.get(&texts.entries[*place].id).map_or(0, Vec::len);
            lengths.extend(
                [[own.max(1), reused]]
                    .into_iter()
                    .chain(std::iter::repeat_n([own.max(1); 2], copies)),
            );
        }
        // The first also answers the test findings, and gives those that cannot be asked their errors.
        let first = &mut classes[0];
        first.demand.own_tokens = first.demand.own_tokens.max(counted.loaded.probe_cells);
        let refused = asked.iter().zip(&counted.sizes).filter(|(_, size)| size.is_none());
        first.shared.splice(..0, refused.clone().map(|_| 0));
        first.places.splice(..0, refused.map(|(place, _)| *place));
        classes.extract_if(1.., |class| class.places.is_empty()).for_each(drop);
        Ok((counted, Self { classes, twins, lengths }))
    }
}

/// Of the findings at these places, which have these sizes. Some may be empty.
pub fn classes(
    demand: Demand,
    places: &[usize],
    sizes: &[Option<Size>],
    repeats: impl Fn(usize) -> usize,
) -> Vec<Class> {
    let numbers = class_numbers(sizes);
    let class = |number| {
        // Two of a class share what all between them share.
        let (mut class, mut shared) = (Class::new(demand), 0);
        for ((place, size), own) in places.iter().zip(sizes).zip(&numbers) {
            let Some(size) = size else { continue };
            shared = size.shared_tokens.min(shared);
            if *own == number {
                class.add(
                    *place,
                    size.own_tokens,
                    std::mem::replace(&mut shared, usize::MAX),
                    repeats(*place),
                );
            }
        }
        class.demand.branches = tree::most_kept(&class.shared, &class.branches(false));
        class
    };
    (0..=numbers.iter().copied().max().unwrap_or(0)).map(class).collect()
}

/// The places to ask, and their twins.
fn distinct(
    texts: &Texts,
    pending: &dyn Fn(&str) -> Vec<u32>,
    answers_once: bool,
) -> (Vec<usize>, HashMap<String, Vec<String>>) {
    let (mut asked, mut twins) = (Vec::<usize>::new(), HashMap::<_, Vec<_>>::new());
    for (place, entry) in texts.entries.iter().enumerate() {
        let (repeats, last) = (pending(&entry.id), asked.last().map(|last| &texts.entries[*last]));
        match last
            .filter(|last| answers_once && last.text == entry.text && pending(&last.id) == repeats)
        {
            _ if repeats.is_empty() => {}
            Some(last) => twins.entry(last.id.clone()).or_default().push(entry.id.clone()),
            None => asked.push(place),
        }
    }
    (asked, twins)
}

fn class_numbers(sizes: &[Option<Size>]) -> Vec<usize> {
    let mut lengths = Vec::from_iter(sizes.iter().flatten().map(|size| size.own_tokens));
    lengths.sort_unstable();
    let median = lengths.get(lengths.len().saturating_sub(1) / 2).copied().unwrap_or(0);
    let limits = std::iter::successors(Some(SHORTEST_LIMIT.max(2 * median)), |limit| {
        Some(CLASS_GROWTH * limit)
    });
    let number = |size: &Option<Size>| {
        limits.clone().take_while(|limit| size.is_some_and(|size| size.own_tokens > *limit)).count()
    };
    sizes.iter().map(number).collect()
}

impl Class {
    fn new(demand: Demand) -> Self {
        Self { demand, places: Vec::new(), shared: Vec::new() }
    }

    fn add(&mut self, place: usize, own_tokens: usize, shared: usize, repeats: usize) {
        self.demand.own_tokens = self.demand.own_tokens.max(own_tokens);
        self.demand.streams += self.demand.streams_for(repeats);
        self.places.push(place);
        self.shared.push(shared);
    }

    fn branches(&self, on_gpu: bool) -> Vec<Vec<usize>> {
        tree::branches(&self.shared, self.demand.shared_tokens, tree::branch_cost(on_gpu))
    }

    /// In order, each with the places at which later ones leave it.
    pub fn questions<'a>(
        &'a self,
        texts: &'a Texts,
        on_gpu: bool,
        pending: impl Fn(&str) -> Vec<u32> + 'a,
    ) -> impl Iterator<Item = Result<Question>> {
        asking(texts, self.places.iter().copied().zip(self.branches(on_gpu)), pending)
    }

    /// In an order that the seed decides, and sharing nothing.
    pub fn shuffled<'a>(
        &self,
        texts: &'a Texts,
        seed: u64,
        pending: impl Fn(&str) -> Vec<u32> + 'a,
    ) -> impl Iterator<Item = Result<Question>> {
        let mut places = self.places.clone();
        places.sort_by_cached_key(|place| crate::digest::lot(seed, &texts.entries[*place].id));
        asking(texts, places.into_iter().map(|place| (place, Vec::new())), pending)
    }
}

fn asking(
    texts: &Texts,
    places: impl Iterator<Item = (usize, Vec<usize>)>,
    pending: impl Fn(&str) -> Vec<u32>,
) -> impl Iterator<Item = Result<Question>> {
    places.filter_map(move |(place, branches)| {
        let repeats =
            Some(pending(&texts.entries[place].id)).filter(|repeats| !repeats.is_empty())?;
        Some(texts.question(place, repeats).map(|question| Question { branches, ..question }))
    })
}
