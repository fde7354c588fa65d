//! Small JSON files that people send each other. Each names its kind and format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 16 << 20;

/// `maker` is the command that writes this kind.
pub fn read<T: DeserializeOwned>(
    path: &Path,
    kind: &str,
    maker: &str,
    check: impl FnOnce(&T) -> Result<()>,
) -> Result<T> {
    let read = || {
        let other_kind = || format!("it is not a file that `airgauge {maker}` wrote");
        let metadata = path.metadata()?;
        ensure!(!metadata.is_dir(), other_kind());
        ensure!(metadata.len() <= MAX_BYTES, "it is over 16 MiB");
        let text = crate::suite::read_text(path)?;
        let value: Value = serde_json::from_str(&text).with_context(other_kind)?;
        ensure!(value["kind"] == kind, other_kind());
        check_format(&value, FORMAT)?;
        // From the text again, so that an error has its line.
        let document = serde_json::from_str(&text)?;
        check(&document).map(|()| document)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn check_format(document: &Value, newest: u64) -> Result<()> {
    let format = document["format"].as_u64().context("it has no format version")?;
    ensure!(format <= newest, "its format, {format}, needs a newer airgauge");
    Ok(())
}
