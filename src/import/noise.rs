//! Removes the ballast of a record, which tells nothing and costs tokens.

use super::{
    evidence::{compact, objects_in},
    paths::{after, covers},
};
use crate::{read::Object, text::matches_pattern};

/// Removes what a description calls noise: keys at any depth, which may have a `*`, and dotted paths.
pub fn remove(object: &mut Object, noise: &[String]) {
    for name in noise {
        if name.contains('*') {
            remove_matching(object, name);
        } else if name.contains('.') {
            remove_under(object, name);
        }
    }
    compact(object, noise);
}

fn remove_under(object: &mut Object, path: &str) {
    object.retain(|key, _| !covers(path, key));
    for (key, value) in object {
        if let Some(rest) = after(path, key) {
            objects_in(value, &mut |inner| remove_under(inner, rest));
        }
    }
}

fn remove_matching(object: &mut Object, pattern: &str) {
    object.retain(|key, _| !matches_pattern(pattern, key));
    for value in object.values_mut() {
        objects_in(value, &mut |inner| remove_matching(inner, pattern));
    }
}
