//! The caveats that go with audits.

use std::collections::BTreeSet;

use crate::{
    analysis::{
        audit::{AuditSummary, Basis, Config},
        audit_series::AuditRunFacts,
    },
    record::CutOff,
    report::notes,
    suite::Class,
    text::{counted, some_of},
};

impl AuditSummary {
    pub fn notes(&self) -> Vec<String> {
        let Basis { scanner_names, input_notes, .. } = &self.basis;
        let mut notes = [input_notes.clone(), of_reference(&self.basis)].concat();
        if let [first, _, ..] = &scanner_names[..] {
            notes.push(format!("Each union with SAST is with {first}."));
        }
        notes.extend(self.configs.iter().flat_map(Config::notes));
        notes
    }
}

fn of_reference(Basis { reference, judgements, added_flaws, tasks, .. }: &Basis) -> Vec<String> {
    let Some(reference) = reference else { return Vec::new() };
    let count = |class| judgements.values().filter(|judged| **judged == class).count();
    let mut notes = Vec::from_iter((!judgements.is_empty()).then(|| {
        format!(
            "Reports were judged: {} real, which add {} to the reference; {} out of scope, \
         which are not scored; and {} false.",
            count(Class::Tp),
            counted(*added_flaws, "flaw"),
            count(Class::Inc),
            count(Class::Fp)
        )
    }));
    let mut note_any = |start: &str, items: BTreeSet<&str>| {
        notes.extend(
            (!items.is_empty()).then(|| format!("{start}: {}.", Vec::from_iter(items).join(", "))),
        );
    };
    let listed = BTreeSet::from_iter(&reference.tasks);
    let unlisted = tasks.iter().filter(|task| !listed.contains(task));
    note_any(
        "These tasks are not in the reference, and count as having no flaw",
        unlisted.map(String::as_str).collect(),
    );
    let unplaced = reference.flaws.iter().filter(|flaw| flaw.place.line.is_none());
    note_any(
        "These flaws have no line, so nothing matches them by location",
        unplaced.map(|flaw| flaw.id.as_str()).collect(),
    );
    notes
}

impl Config {
    fn notes(&self) -> Vec<String> {
        let failed = (self.effort.failed > 0).then(|| {
            format!(
                "{} failed or missing. Each has an F1 of 0, and is in no precision or recall.",
                counted(self.effort.failed, "audit")
            )
        });
        let unplaced = self.reports.iter().filter(|each| each.report.place.line.is_none()).count();
        let unplaced = (unplaced > 0).then(|| {
            format!(
                "{} with no line as a JSON number cannot match by location.",
                counted(unplaced, "report")
            )
        });
        let invented = (self.invented > 0).then(|| {
            format!("{} named a file or line that the model was not shown. Each counts as a wrong report, and is not exported to SARIF.", counted(self.invented, "report"))
        });
        let of_run = self.run.iter().flat_map(AuditRunFacts::notes);
        let notes: Vec<_> =
            failed.into_iter().chain(unplaced).chain(invented).chain(of_run).collect();
        Vec::from_iter((!notes.is_empty()).then(|| format!("{}: {}", self.name, notes.join(" "))))
    }
}

impl AuditRunFacts {
    fn notes(&self) -> Vec<String> {
        let cut = self.cut_off.iter().map(|(cause, count)| {
            let cause = match cause {
                CutOff::AnswerTokens => "at --max-answer-tokens",
                CutOff::Turns => "at --max-turns",
                CutOff::Context => "when the context was full",
                CutOff::Loop => "because the model repeated itself",
            };
            format!("{} cut off {cause}. What had been reported counts.", counted(*count, "answer"))
        });
        let smoke = self
            .facts
            .model
            .is_smoke_test()
            .then(|| "The model is a smoke test, too small to rely on.".to_owned());
        let unfinished = self
            .unfinished_parts
            .iter()
            .map(|(part, files)| format!("{part} ({})", some_of(files)));
        let gaps = self.gaps.iter().map(|gap| format!("{} ({})", gap.path, gap.why));
        let unopened = self.never_opened.values().flatten().cloned();
        let lists = [
            ("Not audited to the end", Vec::from_iter(unfinished)),
            ("Not audited", gaps.collect()),
            ("The agent never opened", unopened.collect()),
        ];
        let lists = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(start, list)| format!("{start}: {}.", some_of(&list)));
        smoke.into_iter().chain(cut).chain(lists).chain(notes::of_run(&self.facts)).collect()
    }
}
