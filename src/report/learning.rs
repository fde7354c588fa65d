//! What `learn` prints, and what is said wherever its run is scored.

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf};

use serde::Serialize;
use serde_json::json;

use super::{Printable, estimate::with_interval};
use crate::{
    analysis::Summary,
    learn::TopFeatures,
    precedent::Listed,
    record::{CurvePoint, Learning, PATTERNS},
    render::{Page, row},
    score::{HoldOut, Key},
    text::{clipped, counted, decimal, listed, printable},
};

/// If doubling the labels gains fewer points of balanced OTS than this, that is within their noise.
const LEAST_GAIN: f64 = 2.0;
const WORD_WIDTH: usize = 18;
const FIELD_WIDTH: usize = 38;
const RULE_WIDTH: usize = 66;
const MOST_RULES: usize = 10;

pub struct TrainingReport {
    pub summary: Summary,
    /// Only words have these.
    pub top_features: Option<TopFeatures>,
    /// Only precedent has these.
    pub patterns: Option<Vec<Listed>>,
    pub folder: PathBuf,
}

impl TrainingReport {
    fn write_patterns(&self, page: &mut Page, patterns: &[Listed]) {
        if patterns.is_empty() {
            return;
        }
        let mut rules: BTreeMap<&str, Vec<&Listed>> = BTreeMap::new();
        for pattern in patterns {
            rules.entry(&pattern.rule).or_default().push(pattern);
        }
        let closures =
            |patterns: &[&Listed]| patterns.iter().map(|pattern| pattern.harmless).sum::<usize>();
        let mut rules = Vec::from_iter(rules);
        rules.sort_by_key(|(_, patterns)| Reverse(closures(patterns)));
        let mut rows = vec![row!["Rule", "Patterns", "Closed by people"]];
        for (rule, patterns) in rules.iter().take(MOST_RULES) {
            rows.push(row![
                clipped(&printable(rule), RULE_WIDTH),
                patterns.len(),
                closures(patterns)
            ]);
        }
        page.caption("The rules with the most precedents");
        page.table("<>", &rows);
        page.paragraph(&format!(
            "Read the {} in {} before you make a policy. To strike one out, give calibrate --never-close pattern=ID.",
            counted(patterns.len(), "pattern"),
            self.folder.join(PATTERNS).display()
        ));
    }
}

impl Learning {
    pub(super) fn notes(&self) -> Vec<String> {
        let mut learned = format!("It learned from {}", counted(self.taught, "labelled finding"));
        if self.reserved > 0 {
            learned += &format!(", and {} more are kept back", self.reserved);
        }
        let folds = counted(self.folds, "fold");
        let how = match self.hold_out {
            HoldOut::Time if self.folds == 0 => {
                "No finding is later than the first period, so none is scored.".to_owned()
            }
            HoldOut::Time => format!(
                "Each scored answer knew only earlier labels, which were learned anew {}.",
                counted(self.folds, "time")
            ),
            HoldOut::Case => format!(
                "Each scored answer is of a learner that never saw its case, in {folds}. That lets later labels teach, so \
                 expect less in use. Where findings have times, the baseline `history` knows only the past."
            ),
            HoldOut::Rule => format!(
                "Each scored answer is of a learner that never saw its rule, in {folds}. That lets later labels teach. In \
                 use, it says Inc to a rule that it never saw."
            ),
        };
        let mut notes = vec![format!("{learned}. {how}")];
        if let Some(metrics) = &self.unseen_rules {
            let figure =
                |key| metrics.get(&key).map_or("-".to_owned(), |estimate| with_interval(*estimate));
            notes.push(format!(
                "On rules that it never saw, its balanced OTS is {}, and its critical misses are {} percent.",
                figure(Key::BalancedOts),
                figure(Key::CriticalMissRate)
            ));
        }
        if self.folds_without_threat > 0 {
            notes.push(format!(
            "In {} of those tests, the findings that taught or those that were scored hold no threat, so the score says little of threats.",
            self.folds_without_threat
        ));
        }
        notes
    }

    fn curve_in_words(&self) -> Option<String> {
        let [.., half, all] = &self.curve[..] else { return None };
        let point = |point: &CurvePoint| {
            format!("{} with {}", decimal(Some(point.balanced_ots)), counted(point.labels, "label"))
        };
        Some(format!(
            "Balanced OTS is {}. {}",
            listed(&Vec::from_iter(self.curve.iter().map(point))),
            if all.balanced_ots - half.balanced_ots >= LEAST_GAIN {
                "It is still rising, so more labels would probably help."
            } else {
                "The last doubling gained little, so more labels of the same kind may not help."
            }
        ))
    }

    pub(super) fn write(&self, page: &mut Page) {
        let layer = self.layer.map(|layer| {
            format!("The head reads the model's state after {}.", counted(layer, "layer"))
        });
        page.paragraph(&Vec::from_iter(self.notes().into_iter().chain(layer)).join(" "));
        if let Some(curve) = self.curve_in_words() {
            page.paragraph(&curve);
        }
    }
}

impl Printable for TrainingReport {
    fn to_text(&self) -> String {
        let mut page = Page::default();
        if let Some(TopFeatures { words_for_fp, words_against_fp, fields }) = &self.top_features {
            let columns =
                [(words_for_fp, WORD_WIDTH), (words_against_fp, WORD_WIDTH), (fields, FIELD_WIDTH)];
            let cell = |(column, width): (&Vec<(String, f64)>, usize), place: usize| match column
                .get(place)
            {
                Some((name, share)) => row![clipped(name, width), decimal(Some(*share))],
                None => row!["", ""],
            };
            let mut rows =
                vec![row!["Words for closing", "%", "Words against", "%", "Fields", "%"]];
            let most = columns.iter().map(|(column, _)| column.len()).max().unwrap_or(0);
            rows.extend((0..most).map(|place| columns.map(|column| cell(column, place)).concat()));
            page.caption("What it goes by, as shares of all the weight");
            page.table("<><><>", &rows);
            page.paragraph(
                "Look for a shortcut, such as a test tool's name or a lab's host, that real threats would not have. \
                 --drop-field keeps a field from it.",
            );
        }
        if let Some(patterns) = &self.patterns {
            self.write_patterns(&mut page, patterns);
        }
        [self.summary.to_text(), page.into_text()].join("\n").trim_end().to_owned() + "\n"
    }

    fn to_json(&self) -> impl Serialize {
        let mut all = json!(self.summary.to_json());
        all["goes_by"] = json!(self.top_features);
        all["patterns"] = json!(self.patterns);
        all
    }
}
