//! Joins a file of labels to findings. A finding that joins nothing keeps what it had.
//!
//! A `Joiner` opens the file that `JoinOptions` names as a `Layout`: a `Row` for each label, and a
//! `Matcher` that says which rows speak of a finding. Each public labelled set has a layout of its
//! own, and `sheet` reads any other file. A `JoinReport` says what joined and what did not.

mod lookup;
mod owasp;
mod realvuln;
mod sheet;
mod socbed;

#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, path::PathBuf};

use serde::Serialize;

use crate::{
    read::{Error, Input},
    suite::{Class, Finding, LabelMap},
};

pub(super) use lookup::value as value_of;

#[derive(Clone, Debug, Default)]
pub struct JoinOptions {
    pub file: PathBuf,
    /// The fields to join on, each as `FIELD` or `FIELD=COLUMN`. If there are none, the id is used.
    pub on: Vec<String>,
    pub label_column: Option<String>,
    pub label_map: LabelMap,
    /// A part of a rule's name and its CWE, for scanners that give none.
    pub rule_cwes: Vec<(String, u32)>,
    /// Whether the user states that every label of the file was drawn at random.
    pub drawn_at_random: bool,
}

/// One label of the file.
#[derive(Clone, Default)]
struct Row {
    /// Where the label is in the file, such as `line 7`.
    place: String,
    key: String,
    class: Option<Class>,
    priority: Option<f64>,
    /// The case that the findings join, if the label covers several that are not independent.
    case: Option<String>,
    labelled_by: Option<String>,
    drawn_at_random: bool,
    was_skipped: bool,
    /// An earlier row that says the same of the same findings, and is matched in its stead.
    repeats: Option<usize>,
}

/// A layout's own rule for which rows speak of a finding.
type Matcher = Box<dyn Fn(&Finding) -> Vec<usize>>;

struct Layout {
    name: &'static str,
    rows: Vec<Row>,
    matcher: Matcher,
    needs_cwe: bool,
    priorities_in_words: usize,
}

impl Layout {
    fn new(
        name: &'static str,
        rows: Vec<Row>,
        matcher: impl Fn(&Finding) -> Vec<usize> + 'static,
        needs_cwe: bool,
    ) -> Self {
        Self { name, rows, matcher: Box::new(matcher), needs_cwe, priorities_in_words: 0 }
    }

    /// Reads a file as a public set's labels if it is one, and else as a team's own table.
    fn read(input: &Input, options: &JoinOptions) -> Result<Self, Error> {
        if options.on.is_empty() && options.label_column.is_none() {
            for read in [owasp::read, realvuln::read, socbed::read_conditions, socbed::read_table] {
                if let Some(layout) = read(input)? {
                    return Ok(layout);
                }
            }
        }
        sheet::read(input, options)
    }
}

pub struct Joiner {
    layout: Layout,
    used: Vec<bool>,
    rule_cwes: Vec<(String, u32)>,
    report: JoinReport,
}

#[derive(Debug, Default, Serialize)]
pub struct JoinReport {
    pub file: String,
    pub layout: &'static str,
    pub rows: usize,
    /// How many findings took a label from the file.
    pub joined: usize,
    /// How many of the joined findings had another label before.
    pub changed: usize,
    pub unmatched: Vec<Unmatched>,
    pub conflicts: Vec<Conflict>,
    /// Rules that cannot join a layout which needs a CWE.
    pub rules_without_cwe: BTreeSet<String>,
    /// Rows whose priority is left out, since it is no number.
    pub priorities_in_words: usize,
}

impl JoinReport {
    /// Fails if no label matched. The labels are then those of another file, or are joined on the
    /// wrong field.
    pub fn ensure_matched(&self) -> Result<(), Error> {
        if self.unmatched.len() != self.rows {
            return Ok(());
        }
        let Some(first) = self.unmatched.first() else {
            return Err(Error::in_file(self.file.as_ref(), "it holds no label"));
        };
        let remedy = if self.rules_without_cwe.is_empty() {
            "name the fields that they share with --join-on or --id-field"
        } else {
            "give the rules their CWEs with --rule-cwe RULE=CWE"
        };
        let cause = format!(
            "none of its labels matches a finding. The first, in {}, is for {:?}; {remedy}",
            first.place, first.key
        );
        Err(Error::in_file(self.file.as_ref(), cause))
    }
}

#[derive(Debug, Serialize)]
pub struct Unmatched {
    pub place: String,
    pub key: String,
}

/// A finding on which rows disagree. It is left unlabelled.
#[derive(Debug, Serialize)]
pub struct Conflict {
    pub id: String,
    pub rows: Vec<String>,
}

impl Joiner {
    pub fn open(options: &JoinOptions) -> Result<Self, Error> {
        let input = Input::open(&options.file)?.unpacked()?;
        let mut layout = Layout::read(&input, options)?;
        for row in &mut layout.rows {
            row.drawn_at_random |= options.drawn_at_random;
        }
        let rows = layout.rows.len();
        let labels = layout.rows.iter().filter(|row| !row.was_skipped).count();
        let report = JoinReport {
            file: input.name.display().to_string(),
            layout: layout.name,
            rows: labels,
            priorities_in_words: layout.priorities_in_words,
            ..JoinReport::default()
        };
        Ok(Self { used: vec![false; rows], layout, rule_cwes: options.rule_cwes.clone(), report })
    }

    /// Gives a finding the label of the rows that match it. Says whether it took one.
    pub fn apply(&mut self, finding: &mut Finding) -> bool {
        let matched = if self.layout.needs_cwe {
            self.match_with_cwe(finding)
        } else {
            (self.layout.matcher)(finding)
        };
        for index in &matched {
            self.used[*index] = true;
        }
        let rows = matched.iter().map(|index| &self.layout.rows[*index]);
        let (skipped, rows): (Vec<&Row>, Vec<&Row>) = rows.partition(|row| row.was_skipped);
        finding.label.drawn_at_random |= !skipped.is_empty() && finding.label.class.is_none();
        let Some(first) = rows.first() else { return false };
        let label = &mut finding.label;
        let all_agree = rows.iter().all(|row| row.class == first.class);
        let agreed = if all_agree { first.class } else { None };
        if agreed.is_some() {
            self.report.joined += 1;
            self.report.changed += usize::from(label.class.is_some() && label.class != agreed);
            label.case = label.case.take().or_else(|| first.case.clone());
        } else {
            let rows = rows
                .iter()
                .take(10)
                .map(|row| format!("{} ({})", row.place, row.class.map_or("", Class::name)));
            self.report.conflicts.push(Conflict { id: label.id.clone(), rows: rows.collect() });
        }
        // A priority belongs to the label that it was given with.
        let keeps_priority = label.class.is_none() || label.class == agreed;
        let earlier_priority = if keeps_priority { label.priority } else { None };
        let priority = rows.iter().find_map(|row| row.priority).or(earlier_priority);
        label.priority = if agreed.is_some() { priority } else { None };
        label.class = agreed;
        label.labelled_by = first.labelled_by.clone();
        label.drawn_at_random = agreed.is_some() && first.drawn_at_random;
        agreed.is_some()
    }

    /// Matches a copy of the finding that has the CWEs of `--rule-cwe`. They decide only the join,
    /// since they are not something that the scanner told the model.
    fn match_with_cwe(&mut self, finding: &Finding) -> Vec<usize> {
        let rule = finding.rule().unwrap_or_default();
        let mapped = self.rule_cwes.iter().filter(|(part, _)| rule.contains(part.as_str()));
        let mapped: Vec<u32> = mapped.map(|(_, cwe)| *cwe).collect();
        let mut finding = finding.clone();
        if !mapped.is_empty()
            && let Some(evidence) = finding.evidence.as_object_mut()
        {
            evidence.insert("cwe".to_owned(), mapped.into());
        }
        if lookup::cwes(&finding).is_empty() {
            self.report.rules_without_cwe.insert(rule);
        }
        (self.layout.matcher)(&finding)
    }

    pub fn finish(mut self) -> JoinReport {
        let rows = self.layout.rows.into_iter().enumerate();
        let unused = rows
            .filter(|(place, row)| !self.used[row.repeats.unwrap_or(*place)] && !row.was_skipped);
        self.report.unmatched =
            unused.map(|(_, row)| Unmatched { place: row.place, key: row.key }).collect();
        self.report
    }
}
