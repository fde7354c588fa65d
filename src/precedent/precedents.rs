//! All that was learned from a history of labels, as a run or a policy stores it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::family::{Family, Pattern};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Precedents {
    /// Each rule that had a label, with the most harmless alerts that it gave in one hour or scan.
    pub(super) rules: BTreeMap<String, f64>,
    /// The key is the id of the family's shape.
    pub(super) families: BTreeMap<String, Family>,
    /// The shapes that only threats had, by their ids. Each is one pattern, whatever its values.
    pub(super) threats: BTreeMap<String, Arc<Pattern>>,
}

impl Precedents {
    pub fn closing(&self) -> impl Iterator<Item = &Pattern> {
        self.families.values().flat_map(Family::closing).map(|(_, pattern)| &**pattern)
    }
}
