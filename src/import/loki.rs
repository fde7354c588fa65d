//! Reads LOKI's log, CSV and console output.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::{
    draft::{Context, Draft, Emit, Piece, Reading},
    evidence::{object, text},
    key_values, log,
};
use crate::read::{Error, Fault, Input, MAX_RECORD_MIB, Object, for_each_line, pattern};

const STATUS_MODULES: [&str; 3] = ["init", "results", "pesieve"];
/// How the banner and the totals start. They are recognised by this in a line that has no module.
const STATUS_MESSAGES: [&str; 8] = [
    "Starting Loki",
    "Finished LOKI",
    "Results:",
    "Program should be run",
    "Cannot find PE-Sieve",
    "Skipping process memory",
    "Registered plugin",
    "Loaded plugin",
];

static LOG_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(\d{8}T[\d:]{8}Z|[A-Z][a-z]{2} +\d+ [\d:]{8}) (\S+) LOKI: (\w+): ?")
});
/// Matches the start of a CSV line. LOKI quotes nothing, so only the first commas divide cells.
static CSV_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\d{8}T[\d:]{8}Z),([^,]*),([A-Z]+),(?:([A-Za-z]+),)?"));
static CONSOLE_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\[(ALERT|WARNING|NOTICE|INFO|ERROR|DEBUG|RESULT)\] ?"));
/// Colours, and a memory address that LOKI prints by mistake and that differs between runs.
static NOISE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\x1b\[[\d;]*m| / <filter object at 0x[0-9a-fA-F]+>"));

pub fn is_log(head: &str) -> bool {
    has_line(head, &LOG_LINE, 20)
        || has_line(head, &CSV_LINE, 20)
        || separator_if_saved_again(head).is_some()
}

pub fn is_console(head: &str) -> bool {
    let is_loki = head.to_lowercase().contains("loki") || head.contains("REASON_1:");
    is_loki && has_line(head, &CONSOLE_LINE, 50)
}

fn has_line(head: &str, start: &Regex, within: usize) -> bool {
    head.lines().take(within).any(|line| start.is_match(NOISE.replace_all(line, "").trim()))
}

pub fn read_log(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    match separator_if_saved_again(&input.head()?) {
        Some(separator) => {
            log::read_log(input, emit, "LOKI", &|line| parse_line(&as_loki_wrote(line, separator)))
        }
        None => log::read_log(input, emit, "LOKI", &parse_line),
    }
}

/// The separator of a CSV log that a spreadsheet saved again. A spreadsheet splits a message at its
/// commas, quotes the parts, and fills each row up with empty cells.
fn separator_if_saved_again(head: &str) -> Option<u8> {
    let lines = || head.lines().take(20).filter(|line| !line.trim().is_empty());
    (*b",;\t").into_iter().find(|separator| {
        let first = lines().find(|line| CSV_LINE.is_match(&as_loki_wrote(line, *separator)));
        let width = |line| cells(line, *separator).len();
        first.is_some_and(|first| {
            !CSV_LINE.is_match(first) || lines().all(|line| width(line) == width(first))
        })
    })
}

fn cells(line: &str, separator: u8) -> csv::StringRecord {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader
        .delimiter(separator)
        .has_headers(false)
        .buffer_capacity(1024)
        .from_reader(line.as_bytes());
    reader.into_records().next().and_then(Result::ok).unwrap_or_default()
}

fn as_loki_wrote(line: &str, separator: u8) -> String {
    Vec::from_iter(&cells(line, separator)).join(",").trim_end_matches(',').to_owned()
}

fn parse_line(line: &str) -> Option<Result<Object, String>> {
    let line = NOISE.replace_all(line, "");
    let start = LOG_LINE.captures(&line).or_else(|| CSV_LINE.captures(&line))?;
    let mut fields = object(json!({"time": start[1], "hostname": start[2], "level": start[3]}));
    if let Some(module) = start.get(4) {
        fields.insert("module".to_owned(), module.as_str().into());
    }
    let message = &line[start[0].len()..];
    if !message.starts_with("MODULE: ") {
        // An empty module keeps a `MODULE: Init` in a file's name from passing for the real one.
        fields.entry("module").or_insert("".into());
    }
    Some(key_values::parse(message, fields))
}

/// A record of the console's output, whose message may go on in the next line.
struct ConsoleRecord {
    first_line: usize,
    level: String,
    message: String,
}

impl ConsoleRecord {
    fn finish(self) -> Piece {
        let fields = object(json!({"level": self.level, "module": ""}));
        match key_values::parse(self.message.trim(), fields) {
            Ok(fields) => Piece::fields(Ok((self.first_line, fields))),
            Err(cause) => Piece::Bad(Fault::new(self.first_line, cause)),
        }
    }
}

/// On the console a record runs over several lines, and the banner comes before the first.
pub fn read_console(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    let mut open: Option<ConsoleRecord> = None;
    let mut log = log::Log::new(emit);
    let read = for_each_line(input.text()?, |line| {
        let (number, line) = match line {
            Ok((number, line)) => (number, NOISE.replace_all(line, "")),
            Err(fault) => return log.add(Piece::Bad(fault), false),
        };
        if let Some(start) = CONSOLE_LINE.captures(&line) {
            let next = ConsoleRecord {
                first_line: number,
                level: start[1].to_owned(),
                message: line[start[0].len()..].to_owned(),
            };
            if let Some(record) = open.replace(next) {
                log.add(record.finish(), false)?;
            }
        } else if let Some(record) = &mut open {
            record.message.extend([" ", &line]);
            if record.message.len() > MAX_RECORD_MIB << 20 {
                return Err(Fault::too_large(record.first_line));
            }
        }
        Ok(())
    });
    read.and_then(|ended| {
        if let Some(record) = open {
            log.add(record.finish(), false)?;
        }
        log.finish(ended)
    })
    .map_err(|fault| fault.in_file(input))
}

pub fn import(record: Object, _: &Context) -> Result<Reading, String> {
    let [level, module, message] =
        ["level", "module", "message"].map(|key| text(&record, key).unwrap_or_default());
    let is_status = match module.to_lowercase().as_str() {
        "" => STATUS_MESSAGES.iter().any(|start| message.starts_with(start)),
        module => STATUS_MODULES.contains(&module),
    };
    match level.to_lowercase().as_str() {
        "alert" | "warning" | "notice" if !is_status => Draft::of(record).into(),
        "error" => Ok(Reading::ScanError),
        _ => Ok(Reading::NotAFinding),
    }
}
