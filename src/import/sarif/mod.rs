//! SARIF 2.1.0, in two passes: a run's rules may come after its results, and those may be any size.

mod result;
mod run;
mod signs;

use std::sync::Arc;

use self::run::Run;
use super::draft::{Emit, Piece, Shared};
use crate::read::{Cursor, Error, Fault, Input};

pub use result::import;

pub fn read(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    let mut runs = Vec::new();
    let surveyed = each_run(input, &mut |cursor| {
        runs.push(Run::default());
        runs.last_mut().map_or(Ok(()), |run| run.read(cursor))
    })?;

    let mut runs = runs.into_iter().map(Arc::new);
    let read = each_run(input, &mut |cursor| {
        let Some(run) = runs.next() else { return cursor.skip() };
        let (mut has_results, shared) =
            (false, Shared { bytes: run.longest_text(), value: run.clone() });
        cursor.members(|cursor, key| match key {
            "results" => {
                let any = cursor
                    .items(|cursor| emit(Piece::json(Ok(cursor.value()?), Some(shared.clone()))));
                any.map(|any| has_results = any)
            }
            _ => cursor.skip(),
        })?;
        match (&run.failure, has_results) {
            (failure, false) => emit(Piece::ScanFailed(
                failure.clone().unwrap_or_else(|| "a run has no list of results".into()),
            )),
            (Some(cause), true) => emit(Piece::ScanFailed(cause.clone())),
            (None, true) => Ok(()),
        }
    })?;
    let last = match read.and(surveyed) {
        Ok(true) => Ok(()),
        Ok(false) => emit(Piece::ScanFailed("it has no list of runs".into())),
        Err(fault) => emit(Piece::broken_off(fault)),
    };
    last.map_err(|fault| fault.in_file(input))
}

/// Says whether every log in the file has a list of runs.
fn each_run(
    input: &Input,
    read: &mut dyn FnMut(&mut Cursor) -> Result<(), Fault>,
) -> Result<Result<bool, Fault>, Error> {
    let mut all_have_runs = true;
    let walked = Cursor::new(input)?.each_record(|cursor| {
        let mut has_runs = false;
        cursor.members(|cursor, key| match key {
            "runs" => cursor.items(&mut *read).map(|any| has_runs = any),
            "version" => match cursor.value()? {
                (_, version) if version.starts_with(b"\"2.1") => Ok(()),
                (line, _) => Err(Fault::new(line, "only SARIF 2.1.0 is read")),
            },
            _ => cursor.skip(),
        })?;
        all_have_runs &= has_runs;
        Ok(())
    });
    Ok(walked.map(|()| all_have_runs).map_err(|(fault, _)| fault))
}
