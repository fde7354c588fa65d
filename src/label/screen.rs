//! What the labelling program shows, as lines of text.

use anyhow::Result;
use serde_json::Value;

use super::{LabelsFile, labels_file::Threats, queue::IncidentView};
use crate::{
    score::Promise,
    suite::Class,
    text::{clipped, counted, printable},
};

const KEYS: &str = "[s] skip  [u] undo  [arrows] scroll  [q] quit";
const MAX_KEY_COLUMNS: usize = 26;

pub struct Screen {
    pub columns: usize,
    pub rows: usize,
    /// What the labels are for, and how far they have come.
    pub goal: String,
}

impl Screen {
    /// The lines of the screen, and how far the evidence is really scrolled.
    pub fn lines(
        &self,
        labels_file: &LabelsFile,
        case: Option<usize>,
        scroll: usize,
        last_action: &str,
    ) -> Result<(Vec<String>, usize)> {
        let (title, body) = match case.map(|index| &labels_file.queue.cases[index]) {
            Some(case) => {
                let members = case.findings.iter().map(|finding| finding.originals).sum();
                let title = format!("{}, {}", case.name(), counted(members, "finding"));
                match &case.incident {
                    Some(incident) => (title, self.incident(incident)),
                    None => (title, self.evidence(&labels_file.queue.finding(&case.findings[0])?.evidence)),
                }
            }
            None => (
                "No case is left".to_owned(),
                vec!["Skipped cases come back at the next start. Until they have a label, they count against a certificate.".to_owned()],
            ),
        };
        let room = self.rows.saturating_sub(7).max(1);
        let scroll = scroll.min(body.len().saturating_sub(room));
        let below = body.len().saturating_sub(scroll + room);
        let rule = |note: String| format!("{note:-<width$}", width = self.columns);

        let mut lines = vec![
            progress(labels_file),
            self.goal.clone(),
            rule(format!("-- {} ", clipped(&title, self.columns.saturating_sub(6)))),
        ];
        lines.extend(
            (scroll..scroll + room).map(|index| body.get(index).cloned().unwrap_or_default()),
        );
        lines.push(rule(if below > 0 {
            format!("-- {} below ", counted(below, "more line"))
        } else {
            String::new()
        }));
        let keys = labels_file
            .words
            .keys
            .iter()
            .zip(labels_file.words.names)
            .map(|(key, name)| format!("[{key}] {name}  "));
        lines.extend([last_action.to_owned(), keys.collect::<String>() + KEYS]);
        Ok((lines.iter().map(|line| clipped(line, self.columns)).collect(), scroll))
    }

    /// All the rules are listed before any evidence, so that none is below the first screen.
    fn incident(&self, incident: &IncidentView) -> Vec<String> {
        let wrapped = |text: &str| {
            Vec::from_iter(
                textwrap::wrap(&printable(text), self.columns).into_iter().map(String::from),
            )
        };
        let mut lines = Vec::from_iter(incident.heading.iter().flat_map(|line| wrapped(line)));
        lines.extend(incident.rules.iter().flat_map(|rule| wrapped(&format!("* {}", rule.title))));
        for rule in &incident.rules {
            for example in &rule.examples {
                lines.push(String::new());
                lines.extend(wrapped(&format!("An example of {}", rule.title)));
                lines.extend(self.evidence(example));
            }
        }
        if incident.rules.iter().all(|rule| rule.examples.is_empty()) {
            lines.push("Its evidence has expired. Look it up in your SIEM.".to_owned());
        }
        lines
    }

    fn evidence(&self, evidence: &Value) -> Vec<String> {
        let mut fields = Vec::new();
        flatten(evidence, String::new(), &mut fields);
        let width = fields
            .iter()
            .map(|(key, _)| key.chars().count())
            .max()
            .unwrap_or(0)
            .min(MAX_KEY_COLUMNS)
            .min(self.columns / 3);
        let mut lines = Vec::new();
        for (key, text) in fields {
            let mut key = printable(&key);
            if textwrap::core::display_width(&key) > width {
                // A key that is too wide for its column gets lines to itself.
                lines.extend(textwrap::wrap(&key, self.columns).into_iter().map(String::from));
                key.clear();
            }
            let options = textwrap::Options::new(self.columns.saturating_sub(width + 3).max(8))
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            for line in text.lines().map(|line| printable(&line.replace('\t', "    "))) {
                for part in textwrap::wrap(&line, &options) {
                    lines.push(format!("{:width$}  {part}", std::mem::take(&mut key)));
                }
            }
        }
        lines
    }
}

pub fn threats_needed(labels_file: &LabelsFile, promise: Promise) -> Result<String> {
    let Threats { attacks: have, unplaced } = labels_file.threats()?;
    let need = promise.cases_needed(0);
    let rate = promise.max_miss;
    Ok(match need.saturating_sub(have) {
        0 => format!("Enough threats to show a miss rate of {rate}%, if the model misses none"),
        _ if have == 0 && unplaced > 0 => {
            "No threat counts without --host-field and --time-field, or --case-by".to_owned()
        }
        more => format!(
            "{} needed to show a miss rate of {rate}% ({have} of {need})",
            counted(more, "more threat")
        ),
    })
}

pub fn progress(labels_file: &LabelsFile) -> String {
    let counts = Class::ALL.map(|class| labels_file.count(class));
    let each: Vec<_> = counts
        .iter()
        .zip(labels_file.words.names)
        .map(|(count, name)| format!("{count} {name}"))
        .collect();
    let cases = &labels_file.queue.cases;
    let noun = if cases.iter().any(|case| case.incident.is_some()) { "incident" } else { "case" };
    format!(
        "{} of {} labelled: {}",
        counts.iter().sum::<usize>(),
        counted(cases.len(), noun),
        each.join(", ")
    )
}

fn flatten(value: &Value, path: String, fields: &mut Vec<(String, String)>) {
    let below =
        |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    match value {
        Value::Object(object) => {
            for (key, value) in object {
                flatten(value, below(key), fields);
            }
        }
        Value::Array(items) if items.len() == 1 => flatten(&items[0], path, fields),
        Value::Array(items) => {
            for (number, item) in (1u32..).zip(items) {
                flatten(item, below(&number.to_string()), fields);
            }
        }
        Value::String(text) => fields.push((path, text.clone())),
        scalar => fields.push((path, scalar.to_string())),
    }
}
