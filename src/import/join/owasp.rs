//! Reads the OWASP Benchmark's expected results. A row matches a finding that has its test case in
//! the path, and an equal CWE.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

use super::{Layout, Row, lookup};
use crate::{
    read::{Error, Fault, Input, Table, pattern},
    suite::{Class, Finding},
};

static TEST_CASE: LazyLock<Regex> = LazyLock::new(|| pattern(r"benchmarktest\d{5}"));

pub(super) fn read(input: &Input) -> Result<Option<Layout>, Error> {
    let is_header = |cells: &[String]| {
        cells.len() >= 4
            && cells[0].trim_start_matches(['#', ' ']).eq_ignore_ascii_case("test name")
    };
    let Some(mut table) = Table::find(&input.head()?, is_header) else { return Ok(None) };
    table.takes_short_rows = true;

    let mut rows = Vec::new();
    let mut index = HashMap::<(String, u64), Vec<usize>>::new();
    table.rows(input, |row| {
        let (line, cells) = row?;
        let cells: Vec<String> =
            cells.values().map(|cell| cell.as_str().unwrap_or_default().to_lowercase()).collect();
        let parsed = cells
            .get(2..4)
            .and_then(|cells| cells[0].parse::<bool>().ok().zip(cells[1].parse::<u64>().ok()));
        let (is_real, cwe) = parsed.ok_or_else(|| {
            Fault::new(line, "expected test name, category, true or false, and a CWE")
        })?;
        index.entry((cells[0].clone(), cwe)).or_default().push(rows.len());
        rows.push(Row {
            place: format!("line {line}"),
            key: format!("{}, CWE-{cwe}", cells[0]),
            class: Some(if is_real { Class::Tp } else { Class::Fp }),
            case: Some(cells[0].clone()),
            ..Row::default()
        });
        Ok(())
    })?;
    let matcher = move |finding: &Finding| {
        let file = lookup::value(finding, "file");
        let Some(name) = TEST_CASE.find(&file) else { return Vec::new() };
        let keys = lookup::cwes(finding).into_iter().map(|cwe| (name.as_str().to_owned(), cwe));
        keys.filter_map(|key| index.get(&key)).flatten().copied().collect()
    };
    Ok(Some(Layout::new("OWASP Benchmark", rows, matcher, true)))
}
