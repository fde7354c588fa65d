//! Compares runs with a baseline run, in words and tables.

use crate::{
    analysis::{
        Board,
        baseline::{AgainstBaseline, Compared, DropGates, File, Inferiority},
    },
    record::{Change, Facet},
    render::{Page, row},
    report::{
        answers::by_points,
        estimate::{signed, with_interval},
        gates::{outcome, precise},
    },
    score::{BeyondNoise, Drift, Key, Standing},
    suite::Class,
    text::{bytes, counted, figure, figure_if_any},
};

impl Compared {
    /// Says whether this run is better than the baseline. Returns `None` where nothing is labelled.
    fn against(&self, baseline: &File) -> Option<String> {
        let lead = self.differences.get(&Key::BalancedOts)?;
        let is_unfinished = self.file.is_unfinished || baseline.is_unfinished;
        let name = &self.file.name;
        let baseline = &baseline.name;
        if is_unfinished {
            return Some(format!(
                "{name} is not compared with {baseline} until both runs are finished."
            ));
        }
        let by = by_points(lead.ranked());
        let points = lead.ranked().value?;
        let finding = if !lead.is_shown {
            format!(
                "These findings do not tell {name} from {baseline}. Their scores differ {by}, which may be chance."
            )
        } else if points > 0.0 {
            format!("{name} is better than {baseline}, {by}.")
        } else {
            format!("{name} is worse than {baseline}, {by}.")
        };
        let misses = self.differences.get(&Key::CriticalMissRate).filter(|change| change.is_shown);
        let misses = misses.and_then(|change| {
            let way = if change.ranked().value? > 0.0 { "more" } else { "fewer" };
            Some(format!(
                " It wrongly dismisses {way} real threats, {} of their share.",
                by_points(change.ranked())
            ))
        });
        Some(finding + &misses.unwrap_or_default())
    }

    /// Whether the run loses more than chance explains. A few changed verdicts can be beyond the
    /// margin, and still be chance.
    fn is_shown_worse(&self) -> bool {
        let is_harmed = |key: &Key| self.harm[key].is_some_and(|harm| harm.estimate > 0.0);
        self.harm.keys().any(|key| {
            is_harmed(key) && self.differences.get(key).is_some_and(|change| change.is_shown)
        })
    }

    fn shortfall(&self) -> String {
        let name = &self.file.name;
        match (self.standing, self.more_findings) {
            (Inferiority::Unknown, _) => {
                " That takes labels, with threats among them, for all findings or a random draw."
                    .to_owned()
            }
            (_, Some(more)) => format!(
                " For {name}, the next one down, it would take about {} like these.",
                counted(more, "more labelled finding")
            ),
            _ if self.file.is_unfinished => {
                format!(" The run of {name}, the next one down, is unfinished.")
            }
            _ if self.is_shown_worse() => {
                format!(" {name}, the next one down, loses more than that.")
            }
            _ => format!(
                " {name}, the next one down, changes {}, which does not show whether it is worse.",
                counted(self.drift.flipped, "verdict")
            ),
        }
    }
}

impl AgainstBaseline {
    pub(super) fn write(&self, page: &mut Page, board: &Board) {
        page.heading(&format!("Against {}", self.baseline.name));
        for (_, sentence) in self.sentences() {
            page.paragraph(&sentence);
        }
        page.list("Warnings", &warnings(self, board));
        // Size, margins and drift say what was lost of one model, and nothing of another.
        let of_same_model =
            Vec::from_iter(self.runs.iter().filter(|run| run.is_same_model != Some(false)));
        if !of_same_model.is_empty() {
            self.write_files(page, &of_same_model);
        }
        self.write_differences(page);
        if !of_same_model.is_empty() {
            self.write_drift(page, &of_same_model);
        }
        for run in self.runs.iter().filter(|run| run.drift.unpaired > 0) {
            page.bullet(&format!(
                "{}: {} left out of the flips, where one of the two runs has no verdict.",
                run.file.name,
                counted(run.drift.unpaired, "answer")
            ));
        }
        self.write_flips(page);
        if let Some(gates) = &self.gates {
            gates.write(page);
        }
    }

    /// Returns the conclusions, each as a question and its answer.
    pub(super) fn sentences(&self) -> Vec<(&'static str, String)> {
        let mut sentences = Vec::new();
        if let Some(answer) = self.smallest_file() {
            sentences.push(("How small can the file be?", answer));
        }
        for rival in self.runs.iter().filter(|run| !run.is_rung) {
            if let Some(answer) = rival.against(&self.baseline) {
                sentences.push(("Is it better than the baseline run?", answer));
            }
        }
        sentences
    }

    fn smallest_file(&self) -> Option<String> {
        let mut rungs = self.runs.iter().filter(|run| run.is_rung).peekable();
        rungs.peek()?;
        let within = format!(
            "within {} points of {}, or better, both in its score and in the percentage of threats that it dismisses",
            self.margin, self.baseline.name
        );
        let found = match &self.smallest_no_worse {
            Some(name) => format!(
                "{name} is the smallest file shown to be {within}.{}",
                self.added_review(name).unwrap_or_default()
            ),
            None => format!("No smaller file is shown to be {within}."),
        };
        let next = rungs.find(|run| run.standing != Inferiority::NoWorse).map(Compared::shortfall);
        Some(found + &next.unwrap_or_default())
    }

    /// Warns where a run leaves more for the analysts. The margin does not guard their work, so a
    /// file can pass by sending all findings to review.
    fn added_review(&self, name: &str) -> Option<String> {
        let run = self.runs.iter().find(|run| run.file.name == name)?;
        let rise =
            run.differences.get(&Key::FalseReviewLoad).filter(|rise| rise.is_shown)?.ranked();
        (rise.value? > self.margin).then(|| {
            format!(
                " But the share of harmless findings that it leaves for an analyst rises {}.",
                by_points(rise)
            )
        })
    }

    fn write_files(&self, page: &mut Page, runs: &[&Compared]) {
        let cells = |file: &File, standing: &str| {
            let bits = file.bits_per_weight.map_or("-".to_owned(), |bits| format!("{bits:.2}"));
            row![
                file.name,
                file.file_bytes.map_or("-".to_owned(), bytes),
                bits,
                figure_if_any(file.findings_per_hour),
                standing
            ]
        };
        let mut rows = vec![
            row![
                "",
                "File",
                "Bits/weight",
                "Findings/hour",
                format!("Loses at most {} points", self.margin)
            ],
            cells(&self.baseline, "baseline"),
        ];
        for run in runs {
            let standing = match (run.standing, run.more_findings) {
                (Inferiority::NoWorse, _) => "shown",
                (Inferiority::NotShown, Some(more)) => &format!("needs {more} more findings"),
                (Inferiority::NotShown, None) => "not shown",
                (Inferiority::BeyondMargin, _) if run.is_shown_worse() => "no",
                (Inferiority::BeyondMargin, _) => "not shown",
                (Inferiority::Unknown, _) => "unknown",
                (Inferiority::AskedOtherwise, _) => "asked otherwise",
            };
            rows.push(cells(&run.file, standing));
        }
        page.caption("Size and speed");
        page.table("<>>><", &rows);
    }

    fn write_differences(&self, page: &mut Page) {
        let mut rows = vec![row!["", "", "Difference", "Better", "Worse", "Exact p"]];
        for run in &self.runs {
            let mut name = run.file.name.as_str();
            for (key, difference) in
                run.differences.iter().filter(|(key, _)| Key::HEADLINE.contains(key))
            {
                let p_value = difference
                    .p_value
                    .map(|p| if p < 0.001 { "<0.001".to_owned() } else { format!("{p:.3}") });
                rows.push(row![
                    std::mem::take(&mut name),
                    key.name(),
                    signed(difference.estimate),
                    difference.cases_better,
                    difference.cases_worse,
                    p_value.unwrap_or_default()
                ]);
                if let Some(weighted) = difference.weighted.map(signed)
                    && weighted != signed(difference.estimate)
                {
                    rows.push(row!["", "  weighted", weighted]);
                }
            }
        }
        if rows.len() > 1 {
            page.caption(
                "Paired differences in points, with 95% intervals, and the cases that changed",
            );
            page.table("<<>", &rows);
            page.paragraph("Exact p is how often chance alone would split the changed cases so unevenly. Under 0.05, chance is a poor explanation.");
        }
    }

    fn write_drift(&self, page: &mut Page, runs: &[&Compared]) {
        let cells = |name: &str, drift: &Drift, beyond: &str| {
            let nats = |nats: Option<f64>| nats.map_or("infinite".to_owned(), figure);
            let [mean, p99] =
                drift.kl.map_or(["-", "-"].map(String::from), |kl| [kl.mean, kl.p99].map(nats));
            row![name, drift.flipped, with_interval(drift.flip_rate), mean, p99, beyond]
        };
        let mut rows = vec![row!["", "Flips", "Percent", "Mean KL", "p99 KL", "Beyond noise"]];
        if let Some(noise) = &self.noise {
            rows.push(cells(&format!("noise ({})", noise.source), &noise.drift, ""));
        }
        for run in runs {
            let beyond_noise = match run.beyond_noise {
                Some(BeyondNoise { flips: true, kl: Some(true) }) => "flips and KL",
                Some(BeyondNoise { flips: true, .. }) => "flips",
                Some(BeyondNoise { kl: Some(true), .. }) => "KL",
                Some(_) => "not shown",
                None => "unknown",
            };
            rows.push(cells(&run.file.name, &run.drift, beyond_noise));
        }
        page.caption("How far the answers moved");
        page.table("<>>>><", &rows);
        page.paragraph("A flip is a changed verdict. KL says how far the probabilities moved, on average and for the 1% that moved most (p99); 0 is not at all. Noise is how far the baseline's own answers move when it is run again.");
        if self.noise.is_none() {
            page.bullet("The baseline's own noise is not measured. Run it with --cold-repeats.");
        }
    }

    fn write_flips(&self, page: &mut Page) {
        if self.runs.iter().all(|run| run.drift.flipped == 0) {
            return;
        }
        let directions = || {
            Class::ALL
                .into_iter()
                .flat_map(|was| Class::ALL.map(|now| (was, now)))
                .filter(|(was, now)| was != now)
        };
        let mut header = row![""];
        header.extend(directions().map(|(was, now)| format!("{was}→{now}")));
        let mut rows = vec![header];
        for run in &self.runs {
            let mut row = row![run.file.name];
            row.extend(directions().map(|(was, now)| run.drift.flips[&was][&now].to_string()));
            rows.push(row);
        }
        page.caption("Flips, from the baseline's verdict to the run's");
        page.table("<>", &rows);

        let suppressed =
            self.runs.iter().filter(|run| !run.drift.newly_suppressed.is_empty()).map(|run| {
                let each = run.drift.newly_suppressed.iter().map(|threat| {
                    format!(
                        "{}{}",
                        threat.id,
                        if threat.label.is_none() { " (no label; was TP)" } else { "" }
                    )
                });
                format!(
                    "{} ({}): {}",
                    run.file.name,
                    run.drift.newly_suppressed.len(),
                    each.collect::<Vec<_>>().join(", ")
                )
            });
        page.list("Threats newly suppressed", &suppressed.collect::<Vec<_>>());
    }
}

impl DropGates {
    fn write(&self, page: &mut Page) {
        let mut rows = vec![row!["", "Worse in", "at most", "estimate", "95% bound", ""]];
        rows.extend(self.checks.iter().map(|check| {
            let [estimate, bound] =
                [check.drop.map(|drop| drop.estimate), check.drop.and_then(|drop| drop.bound)]
                    .map(|number| precise(check.metric, number));
            row![
                check.run,
                check.metric.key(),
                check.max_drop,
                estimate,
                bound,
                if check.passed { "met" } else { "not met" }
            ]
        }));
        page.caption(&format!(
            "{}, in the worst case of any failed answers",
            outcome(self.passed, self.on_bound)
        ));
        page.table("<<>>><", &rows);
    }
}

pub fn warnings(damage: &AgainstBaseline, board: &Board) -> Vec<String> {
    let baseline = board.at(damage.baseline.rank);
    let mut warnings = Vec::new();
    for run in &damage.runs {
        let name = &run.file.name;
        let entry = board.at(run.file.rank);
        if run.is_rung && run.is_same_model.is_none() {
            warnings.push(format!(
                "Nothing shows that {name} is of the baseline's source weights. Only a file that \
                 airgauge derived records its source."
            ));
        }
        let mut ignoring = vec![Facet::Answerer, Facet::Model, Facet::Verdicts, Facet::Weights];
        ignoring.extend([Facet::Repeats, Facet::ColdRepeats, Facet::Limit]);
        if run.is_same_model == Some(false) {
            ignoring.push(Facet::Template);
        }
        let changes = baseline.identity().changes_to(entry.identity(), &ignoring);
        let changes = Vec::from_iter(changes.iter().map(Change::as_contrast)).join("; ");
        if !changes.is_empty() {
            warnings.push(format!("{name} also differs from the baseline in {changes}."));
        }
    }
    let has_margin = damage.gates.is_some() || damage.runs.iter().any(|run| run.is_rung);
    let against = baseline.summary.scores.against_baseline;
    if has_margin && against.is_some_and(|against| against.standing != Standing::Better) {
        warnings.push("The baseline run is itself not shown to beat a rule with no model, so being no worse than it is worth little.".to_owned());
    }
    warnings
}
