//! Records what the program chose where the user did not. A run keeps those choices, whatever a later release prefers.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::Manifest;
use crate::read::Object;

#[derive(Clone, Debug, Default)]
pub struct Defaults {
    /// The defaults of the run that is being resumed.
    earlier: Object,
    pub chosen: Object,
    /// Each default that the run began with and that is not today's, in words.
    pub outdated: Vec<String>,
}

impl Defaults {
    /// The defaults for a run in this folder, which may have begun already.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let earlier = Manifest::in_folder(folder)?.map(|run| run.defaults).unwrap_or_default();
        Ok(Self { earlier, ..Self::default() })
    }

    /// What the user gave, or else what the run began with, or else today's default.
    pub fn choose<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        given: Option<T>,
        default: T,
    ) -> Result<T> {
        if let Some(given) = given {
            return Ok(given);
        }
        let today = json!(default);
        let value = self.earlier.get(name).unwrap_or(&today);
        if *value != today {
            self.outdated.push(format!("{name} {value} (the default is now {today})"));
        }
        self.chosen.insert(name.to_owned(), value.clone());
        T::deserialize(value).with_context(|| format!("the run began with the {name} {value}"))
    }
}
