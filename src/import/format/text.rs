//! Tells the format of a file that is no JSON: a log, a table, or something that is not read.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    Detected, Format, Layout, json,
    recognise::{best_fit, recognise, refusal},
};
use crate::{
    import::{
        ImportOptions, Role, cef,
        description::{Description, Files},
        zeek,
    },
    read::{Error, Input, Object, Table, is_same_name, pattern},
    text::excerpt,
};

static MARKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*<[?!A-Za-z]"));
/// A line starts with syslog's header, or with several pairs of `key=value`.
static LOG_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:<\d+>|[A-Z][a-z]{2} +\d+ [\d:]{8} |\d{4}-\d\d-\d\d[T ][\d:.+Z-]{8,} |(?:[\w.-]+=(?:"[^"]*"|\S*)[ ,;|]+){2})"#,
    )
});

pub(super) fn detect(
    input: &Input,
    head: &str,
    options: &ImportOptions,
) -> Result<Detected, Error> {
    let is_log = |source: &&Arc<Description>| {
        source.hook.and_then(|hook| hook.log_sign()).is_some_and(|sign| sign(head))
    };
    if !options.generic {
        let logs = options.sources().iter().filter(is_log);
        if let Some(log) = logs.min_by_key(|log| log.paths(Role::Time).is_empty()) {
            return Ok(Ok(Format::of(log.clone())));
        }
    }
    if zeek::is_log(head) {
        return Ok(Format::by_first_record(Layout::Own(zeek::read), input, options));
    }
    if cef::is_log(head) {
        return Ok(Format::by_first_record(Layout::Own(cef::read), input, options));
    }
    // A log may start with a banner, and its tail in the middle of a line.
    let is_object =
        |line: &str| line.starts_with('{') && serde_json::from_str::<Object>(line).is_ok();
    if head.lines().take(200).any(is_object) {
        if options.skip_bad {
            return json::detect(input, options);
        }
        let cause = "line 1 is no JSON, as later lines are; --skip-bad passes over such lines";
        return Ok(Err(cause.to_owned()));
    }
    if let Some(format) = known_table(head, options) {
        return Ok(Ok(format));
    }
    Ok(match what_is_not_read(head) {
        Some(cause) => Err(cause),
        None => other_table(head, options),
    })
}

fn first_line(head: &str) -> &str {
    head.trim_start().lines().next().unwrap_or_default()
}

fn what_is_not_read(head: &str) -> Option<String> {
    let what = if head.starts_with("%PDF") {
        "a PDF"
    } else if head.contains('\0') {
        return Some("it is not text. Of other files, .xlsx, .gz and .zip are read, and UTF-16 with a byte-order mark".to_owned());
    } else if MARKUP.is_match(head) {
        "XML or HTML"
    } else if LOG_LINE.is_match(first_line(head)) {
        "a text log in a form"
    } else {
        return None;
    };
    Some(format!(
        "line 1 ({:?}) starts {what} that airgauge does not read. Export the findings as JSON, SARIF, CSV, CEF or LEEF",
        excerpt(first_line(head))
    ))
}

fn known_table(head: &str, options: &ImportOptions) -> Option<Format> {
    let known = |row: &[String]| {
        let header: Object = row.iter().map(|name| (name.clone(), Value::Null)).collect();
        best_fit(&header, Files::Csv, options, |source| {
            options.importer.is_some() || !source.is_of_documents()
        })
    };
    let mut table = Table::find(head, |row| known(row).is_some())?;
    let description = known(&table.columns)?;
    for column in &mut table.columns {
        description.respell(column);
    }
    Some(Format::of(description).laid_out(Layout::Table(table)))
}

fn other_table(head: &str, options: &ImportOptions) -> Detected {
    let is_header = |row: &[String]| {
        let has = |name: &&String| row.iter().any(|column| is_same_name(column, name));
        row.iter().filter(|name| !name.is_empty()).count() > 1 && options.named().iter().all(has)
    };
    let unknown = || refusal(options, [first_line(head)].into_iter());
    let table = Table::find(head, is_header).ok_or_else(unknown)?;
    if table.lacks_a_header() {
        return Err(format!(
            "its first row ({:?}) looks like the records below it, so the table has no header; add a row that names the columns",
            excerpt(&table.columns.join(", "))
        ));
    }
    let cells = table
        .columns
        .iter()
        .cloned()
        .zip(table.first_rows.first().into_iter().flatten().map(|cell| cell.trim().into()));
    let wrapping = recognise(&cells.collect(), options).filter(|format| !format.wrapper.is_empty());
    let format = wrapping.or_else(|| options.fallback().map(Format::of)).ok_or_else(unknown)?;
    Ok(format.laid_out(Layout::Table(table)))
}
