//! Reads the findings that airgauge itself stored, in a ledger or in a run, with their newest labels.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::Result;

use super::held::line_of;
use crate::{
    read::{Error, Input},
    record::{Manifest, SUITE, StoredRun},
};

/// Returns `None` for a path that needs no labels from elsewhere, and is read as any file is.
pub fn with_newest_labels(path: &Path) -> Result<Option<Input>, Error> {
    let suite = as_suite(path).map_err(|error| Error::in_file(path, format!("{error:#}")))?;
    Ok(suite.map(|suite| Input::of_file(path, suite)))
}

fn as_suite(path: &Path) -> Result<Option<File>> {
    #[cfg(feature = "cli")]
    if crate::ledger::Ledger::is_in(path) {
        let suite = written(|out| crate::ledger::Ledger::open(path)?.write_suite(out))?;
        anyhow::ensure!(suite.metadata()?.len() > 0, "the ledger holds no evidence");
        return Ok(Some(suite));
    }
    if !path.ends_with(SUITE) {
        return Ok(None);
    }
    // A run never changes its suite's file, and keeps each correction of the labels beside it.
    let folder = &path.with_file_name(".");
    let Some(manifest) = Manifest::in_folder(folder)? else { return Ok(None) };
    if manifest.labels.last().is_none_or(|newest| newest.file == SUITE) {
        return Ok(None);
    }
    let run = StoredRun::read(folder)?;
    written(|out| write_findings(&run, out)).map(Some)
}

fn write_findings(run: &StoredRun, out: &mut impl Write) -> Result<()> {
    let mut outcome = Ok(());
    run.for_each_finding(|_, finding| {
        if outcome.is_ok() {
            outcome = line_of(&finding)
                .and_then(|line| out.write_all(&line))
                .and_then(|()| writeln!(out));
        }
    })?;
    Ok(outcome?)
}

fn written(write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<File> {
    let mut out = BufWriter::new(tempfile::tempfile()?);
    write(&mut out)?;
    Ok(out.into_inner()?)
}
