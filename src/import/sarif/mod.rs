//! Reads SARIF 2.1.0.
//!
//! A run's rules may come after its results, and the results may be of any size, so a file is read
//! in two passes. The first gathers a `Run` for each run: its `Rule`s, its artifacts and its
//! `Fingerprints`. The second emits each result with its `Run`, and `import` makes evidence of the
//! two.

mod fingerprints;
mod result;
mod run;

use std::sync::Arc;

use self::run::Run;
use super::draft::{Emit, Piece, Shared};
use crate::read::{Cursor, Error, Fault, Input};

pub use result::import;

pub fn read(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    let mut runs = Vec::new();
    let surveyed = each_run(input, &mut |cursor| {
        // A run that is cut is kept, for the results that come before the cut.
        let mut run = Run::default();
        let read = run.read(cursor);
        runs.push(run);
        read
    })?;

    let mut runs = runs.into_iter().map(Arc::new);
    let read = each_run(input, &mut |cursor| {
        let Some(run) = runs.next() else { return cursor.skip() };
        let shared = Shared { bytes: run.longest_text(), value: run.clone() };
        let mut has_results = false;
        cursor.members(|cursor, key| match key {
            "results" => {
                has_results = cursor
                    .items(|cursor| emit(Piece::json(Ok(cursor.value()?), Some(shared.clone()))))?;
                Ok(())
            }
            _ => cursor.skip(),
        })?;
        match &run.failure {
            Some(cause) => emit(Piece::ScanFailed(cause.clone())),
            None if !has_results => emit(Piece::ScanFailed("a run has no list of results".into())),
            None => Ok(()),
        }
    })?;
    let last = match read.and(surveyed) {
        Ok(true) => Ok(()),
        Ok(false) => emit(Piece::ScanFailed("it has no list of runs".into())),
        Err(fault) => emit(Piece::broken_off(fault)),
    };
    last.map_err(|fault| fault.in_file(input))
}

/// Calls `read` at each run. Says whether every log in the file has a list of runs.
fn each_run(
    input: &Input,
    read: &mut dyn FnMut(&mut Cursor) -> Result<(), Fault>,
) -> Result<Result<bool, Fault>, Error> {
    let mut all_have_runs = true;
    let walked = Cursor::new(input)?.each_record(|cursor| {
        let mut has_runs = false;
        cursor.members(|cursor, key| match key {
            "runs" => {
                has_runs = cursor.items(&mut *read)?;
                Ok(())
            }
            "version" => match cursor.value()? {
                (_, version) if version.starts_with(b"\"2.1") => Ok(()),
                (line, _) => Err(Fault::new(line, "only SARIF 2.1.0 is read")),
            },
            _ => cursor.skip(),
        })?;
        all_have_runs &= has_runs;
        Ok(())
    });
    Ok(match walked {
        Ok(()) => Ok(all_have_runs),
        Err((fault, _)) => Err(fault),
    })
}
