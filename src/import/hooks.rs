//! The code that a description can name, for what it cannot say itself.

use serde::Deserialize;

use super::{
    chainsaw,
    draft::{Context, Reader, Reading},
    hayabusa, loki, sarif, semgrep, suricata, thor, wazuh, zircolite,
};
use crate::read::Object;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    Chainsaw,
    Hayabusa,
    Loki,
    LokiConsole,
    Sarif,
    Semgrep,
    Suricata,
    Thor,
    ThorLog,
    Wazuh,
    Zircolite,
}

impl Hook {
    /// Makes a record's evidence.
    pub fn import(self, record: Object, context: &Context) -> Result<Reading, String> {
        let import = match self {
            Self::Chainsaw => chainsaw::import,
            Self::Hayabusa => hayabusa::import,
            Self::Loki | Self::LokiConsole => loki::import,
            Self::Sarif => sarif::import,
            Self::Semgrep => semgrep::import,
            Self::Suricata => suricata::import,
            Self::Thor | Self::ThorLog => thor::import,
            Self::Wazuh => wazuh::import,
            Self::Zircolite => zircolite::import,
        };
        import(record, context)
    }

    /// The function that finds a file's records, where that takes code.
    pub fn reader(self) -> Option<Reader> {
        match self {
            Self::Loki => Some(loki::read_log),
            Self::LokiConsole => Some(loki::read_console),
            Self::Sarif => Some(sarif::read),
            Self::Semgrep => Some(semgrep::read),
            Self::ThorLog => Some(thor::read_log),
            _ => None,
        }
    }

    /// The function that recognises a text log by its start. An attacker can write the keys of such
    /// a log, so none of them is withheld.
    pub fn log_sign(self) -> Option<fn(&str) -> bool> {
        match self {
            Self::Loki => Some(loki::is_log),
            Self::LokiConsole => Some(loki::is_console),
            Self::ThorLog => Some(thor::is_log),
            _ => None,
        }
    }
}
