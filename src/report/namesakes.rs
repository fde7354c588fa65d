//! Finds the rows of a comparison that share a name.

/// The place of each name that is not unique, with the places of all that have it.
pub fn among<'a>(names: impl Iterator<Item = &'a String>) -> Vec<(usize, Vec<usize>)> {
    let names: Vec<_> = names.collect();
    let places_of = |name| (0..names.len()).filter(|place| names[*place] == name).collect();
    let places = names.iter().copied().map(places_of).enumerate();
    places.filter(|(_, all): &(_, Vec<_>)| all.len() > 1).collect()
}
