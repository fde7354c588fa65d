//! The description of a machine that is stored with a run.

use serde::{Deserialize, Serialize};

/// The machine that did some work. What the system does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: Option<String>,
    pub system: Option<String>,
    pub processor: Option<String>,
    pub cores: Option<usize>,
    pub memory_bytes: Option<u64>,
}
