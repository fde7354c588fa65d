//! Imports the files that a path stands for: the file itself, or those in a folder or an archive.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

use super::{
    Intake,
    format::Format,
    pipeline::{Importer, Visit},
    stored,
};
use crate::{
    read::{Error, Input, pattern},
    suite,
};

/// Matches the names of files that often lie beside reports, and cannot be one.
static NO_REPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(readme|licen[cs]e)(\.\w+)?$|^(md5|sha\d+)sums|^thumbs\.db$|^desktop\.ini$|\.(md|md5|sha\d+|sig|minisig|labels\.jsonl(\.lock)?)$",
    )
});

/// Whether a file starts as a suite or a known source's export does.
pub fn holds_findings(file: &Path) -> bool {
    let format = suite::open(file).and_then(|input| Format::detect(&input, &Default::default()));
    matches!(format, Ok(Ok(_)))
}

/// Whether an input starts as a known source's export does.
pub fn is_an_export(input: &Input) -> bool {
    let format = Format::detect(input, &Default::default());
    matches!(format, Ok(Ok(format)) if format.description.is_some() && !format.is_generic())
}

fn is_hidden(file: &Path, folder: &Path) -> bool {
    file.strip_prefix(folder)
        .is_ok_and(|within| within.iter().any(|name| name.as_encoded_bytes().starts_with(b".")))
}

/// Imports a file, a folder or an archive. The file `labels` is passed over if it lies in the
/// folder.
pub fn import_path(
    importer: &mut Importer,
    path: &Path,
    labels: Option<&Path>,
    visit: &mut Visit,
) -> Result<Vec<Intake>, Error> {
    let mut intakes = Vec::new();
    let mut import = |mut input: Input, is_in_folder| {
        if importer.is_for_ledger() && input.stop_before_unfinished_line() {
            #[cfg(feature = "cli")]
            eprintln!(
                "The last line of {} is still being written, and waits for the next run",
                input.name.display()
            );
        }
        let mut add = |input: &Input, is_among_others| {
            intakes.push(importer.import(input, is_among_others, visit)?);
            Ok(())
        };
        if input.is_zip() {
            input.for_each_member(|member| add(&member, true))
        } else {
            add(&input, is_in_folder)
        }
    };
    let mut others = Vec::new();
    if let Some(findings) = stored::with_newest_labels(path)? {
        import(findings, false)?;
    } else if suite::bundled(path).is_some() || !path.is_dir() {
        import(suite::open(path).map_err(|error| with_suggestion(error, path))?, false)?;
    } else {
        let labels = labels.and_then(|labels| labels.canonicalize().ok());
        for entry in walkdir::WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = match entry {
                Err(error) if error.path().is_some_and(|file| is_hidden(file, path)) => continue,
                entry => entry.map_err(|error| Error::in_file(path, error))?,
            };
            let file = entry.path();
            if entry.file_type().is_dir()
                || (labels.is_some() && labels == file.canonicalize().ok())
            {
                continue;
            }
            let input = if is_hidden(file, path) {
                if !file.is_file() || !suite::open(file).is_ok_and(|input| is_an_export(&input)) {
                    continue;
                }
                Err("it is hidden; name it to have it read".to_owned())
            } else if file.is_file() {
                Input::open(file)?.unpacked().map_err(|error| error.cause)
            } else {
                Err("it is no regular file".to_owned())
            };
            match input {
                Ok(input) => import(input, true)?,
                Err(cause) => others.push(Intake {
                    file: file.display().to_string(),
                    passed_over: Some(cause),
                    ..Intake::default()
                }),
            }
        }
    }
    intakes.append(&mut others);
    for intake in &mut intakes {
        let name = Path::new(&intake.file).file_name().unwrap_or_default().to_string_lossy();
        if let Some(cause) = &intake.passed_over
            && !NO_REPORT.is_match(&name)
        {
            intake.unread.push(format!("it was passed over: {cause}"));
        }
    }
    if intakes.iter().all(|intake| intake.format.is_none()) {
        let first = intakes.iter().find(|intake| !intake.unread.is_empty());
        let example = first.and_then(|first| {
            Some(format!(". Of {}: {}", first.file, first.passed_over.as_ref()?))
        });
        let cause = "holds no report of a known scanner; to audit code, give --strategy";
        return Err(Error::in_file(path, cause.to_owned() + &example.unwrap_or_default()));
    }
    Ok(intakes)
}

fn with_suggestion(mut error: Error, path: &Path) -> Error {
    if !path.exists() && path.extension().is_none() {
        let names = suite::bundled_names().into_iter().chain([crate::project::STARTER]);
        error.cause += &crate::text::suggestion(&path.to_string_lossy(), names);
    }
    error
}
