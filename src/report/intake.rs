//! Says what an import read, kept and skipped.

use std::collections::BTreeMap;

use crate::{
    import::{Intake, JoinReport, Role, Selected, Used},
    record::{LeakTreatment, LeakedField},
    score::{Leak, Sign},
    text::{alternatives, counted, listed, printable},
};

pub const ACCEPTING: &str = "To go on with what could be read, give --skip-bad. Some tools, such as SpotBugs, report a failure beside valid results.";
const ROWS_LISTED: usize = 10;

/// Describes an import. The text is empty if only suites were read, and they were used unchanged.
pub fn to_text(selected: &Selected) -> String {
    let changed = selected.files.iter().filter(|file| !file.is_suite() || !file.fields.is_empty());
    let mut lines: Vec<String> = changed.flat_map(describe).collect();
    lines.extend(notes(selected));
    if selected.has_too_few_labels && selected.files.iter().any(|file| !file.is_suite()) {
        lines.push("There are too few labels to test whether a field gives them away. Check with `airgauge prompts`.".to_owned());
    }
    lines.extend(warnings(selected).iter().map(|warning| format!("warning: {warning}")));
    lines.extend(unread(selected).iter().map(|cause| format!("NOT READ WHOLE: {cause}")));
    if !selected.is_usable() {
        lines.push(ACCEPTING.to_owned());
    }
    let left_out = [
        (selected.below_min_level, "below --min-level"),
        (selected.seen, "known to the ledger already"),
        (selected.duplicates, "merged as duplicates"),
        (selected.not_sampled, "not in the sample"),
    ];
    for (count, why) in left_out {
        if count > 0 {
            lines.push(format!("{} {why}", counted(count, "finding")));
        }
    }
    if selected.without_level > 0 {
        lines.push(format!(
            "{} kept, having no level to compare",
            counted(selected.without_level, "finding")
        ));
    }
    lines.extend(selected.labels.iter().flat_map(join_lines));
    if !lines.is_empty() || selected.kept == 0 {
        lines.push(format!(
            "Kept {}, {} with a label",
            counted(selected.kept, "finding"),
            selected.labelled
        ));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn describe(file: &Intake) -> Vec<String> {
    let Some(format) = &file.format else {
        return vec![format!("{}: skipped, not a known report", file.file)];
    };
    let records = counted(file.records, "record");
    let findings = counted(file.findings, "finding");
    let mut rest = String::new();
    for (count, reason) in [
        (file.not_findings - file.passed_checks - file.ignored, "reporting nothing"),
        (file.passed_checks, "checks that passed"),
        (file.ignored, "what the scanner was told to ignore"),
    ] {
        if count > 0 {
            rest += &format!(", {count} skipped as {reason}");
        }
    }
    let mut lines = vec![format!("{}: {format}, {records}, {findings}{rest}", file.file)];
    if let Some(Used { name, .. }) = &file.importer {
        let mut line = format!("  read with the importer {name}");
        let lists = Vec::from_iter(file.lists.iter().map(|path| format!("{path:?}")));
        if !lists.is_empty() {
            line += &format!(", from {}", listed(&lists));
        }
        if let Some(keys) = &file.wrapper {
            line += &format!(". Of each record, only {keys:?} is shown");
        }
        lines.push(line);
    }
    if file.updates > file.repeats {
        lines.push(format!(
            "  {} of alerts that have several; the latest of each counts",
            counted(file.updates - file.repeats, "further row")
        ));
    }
    if file.repeats > 0 {
        lines.push(format!(
            "  {} of alerts that have several alike, with no time to put one first; a row with a label counts",
            counted(file.repeats, "further row")
        ));
    }
    let origins = file.fields.iter().filter(|(_, coverage)| {
        !coverage.from.is_empty() && (file.is_generic || coverage.named.is_some())
    });
    let origins = origins.map(|(role, coverage)| {
        let fields: Vec<_> = coverage.from.keys().map(|field| format!("{field:?}")).collect();
        format!("{} from {}", role.name(), fields.join(" or "))
    });
    let origins: Vec<_> = origins.collect();
    if !origins.is_empty() {
        lines.push(format!("  {}", listed(&origins)));
    }
    if !file.withheld.is_empty() {
        let names: Vec<_> = file.withheld.iter().map(String::as_str).collect();
        lines.push(format!(
            "  withheld from the model as a possible answer (see --keep-field): {}",
            names.join(", ")
        ));
    }
    if !file.blanked.is_empty() {
        let names = Vec::from_iter(file.blanked.iter().map(String::as_str));
        lines.push(format!(
            "  shown without the words of a decision (see --keep-field): {}",
            names.join(", ")
        ));
    }
    lines
}

/// Says what stops working for want of a rule, level, time or host, once for all files.
pub fn notes(selected: &Selected) -> Vec<String> {
    let read: usize = selected.files.iter().map(|file| file.findings).sum();
    let mut notes = Vec::new();
    for role in Role::ALL {
        let name = role.name();
        let flag = role.flag();
        let mut named = None;
        let mut missing = 0;
        let mut unreadable = 0;
        let mut described = Vec::new();
        let mut lacking_named = 0;
        for file in &selected.files {
            let Some(coverage) = file.fields.get(&role) else { continue };
            named = coverage.named.as_ref();
            missing += coverage.missing;
            unreadable += coverage.unreadable;
            described = coverage.described.iter().map(|field| format!("{field:?}")).collect();
            lacking_named += file.findings - coverage.with_named();
        }
        let share = |count: usize| format!("{count} of {}", counted(read, "finding"));
        if let Some(field) = named
            && lacking_named > missing
        {
            notes.push(format!(
                "{field:?}, which {flag} names, is empty or absent in {}. \
                 Those that have a {name} of their own keep it.",
                share(lacking_named)
            ));
        }
        if missing > 0 {
            let remedy = match named {
                Some(field) => format!(" in {field:?}."),
                None if !described.is_empty() => {
                    format!(" in {}, where the importer looks.", alternatives(&described))
                }
                None => format!("; name its field with {flag}."),
            };
            notes.push(format!(
                "No {name} was found for {}{remedy} {}",
                share(missing),
                loss(role)
            ));
        }
        if unreadable > 0 {
            notes.push(format!(
                "The {name} of {} cannot be read; name another field with {flag}. {}",
                share(unreadable),
                loss(role)
            ));
        }
    }
    notes
}

fn loss(role: Role) -> &'static str {
    match role {
        Role::Rule => {
            "A policy closes no finding without one, --sample cannot give rare rules their share, and \
             --join-on rule has no rule to match."
        }
        Role::Level => {
            "--min-level keeps every finding without one. The baseline trust-scanner answers Inc for \
             it, and is left out if no scored finding has a level."
        }
        Role::Time | Role::Host => {
            "Without both a time and a host, a burst of alerts counts as many threats, unless --case-by \
             names a field that they share."
        }
    }
}

/// Lists the ways in which the input is less than it seems. A run stores these warnings.
pub fn warnings(selected: &Selected) -> Vec<String> {
    let mut warnings = Vec::new();
    for file in &selected.files {
        let mut of_file = file.warnings.clone();
        if selected.accepts_unread {
            for cause in &file.unread {
                of_file.push(format!("not read whole, which --skip-bad accepts: {cause}"));
            }
        }
        if file.scan_errors > 0 {
            of_file.push(format!(
                "the scan had {}, and may have missed things",
                counted(file.scan_errors, "error")
            ));
        }
        if file.bad > 0 {
            of_file.push(format!(
                "--skip-bad skipped {}: {}",
                counted(file.bad, "bad record"),
                file.first_bad.join("; ")
            ));
        }
        if file.closed_by_airgauge > 0 {
            of_file.push(format!(
                "no label was taken from {} that airgauge itself closed",
                counted(file.closed_by_airgauge, "alert")
            ));
        }
        if !file.unknown_labels.is_empty() {
            let words = Vec::from_iter(
                file.unknown_labels.iter().take(ROWS_LISTED).map(|text| format!("{text:?}")),
            );
            of_file.push(format!(
                "no label was taken from {}; --label-map WORD=CLASS says what a word means",
                listed(&words)
            ));
        }
        if file.without_code > 0 {
            of_file.push(format!(
                "--source has no such file or line, or several files that fit, for {}",
                counted(file.without_code, "finding")
            ));
        }
        warnings.extend(of_file.iter().map(|warning| format!("{}: {warning}", file.file)));
    }
    let assumed: BTreeMap<_, _> = selected.files.iter().flat_map(|file| &file.assumed).collect();
    let meanings = assumed.iter().map(|(word, class)| {
        format!("{word:?} was taken for {}", class.map_or("no label", |class| class.name()))
    });
    let meanings = listed(&Vec::from_iter(meanings));
    if !assumed.is_empty() {
        warnings.push(format!(
            "{meanings}. If your team means otherwise, say so with --label-map WORD=CLASS."
        ));
    }
    for leak in &selected.leaks {
        warnings.push(leak_in_full(leak));
    }
    warnings.extend(earlier_leaks(selected).map(|leak| leak_in_brief(&leak)));
    warnings
}

/// Lists the fields that nearly give the label, in the form that a run stores.
pub fn leaked_fields(selected: &Selected) -> Vec<LeakedField> {
    selected.leaks.iter().map(leaked_field).chain(earlier_leaks(selected)).collect()
}

fn leaked_field(leak: &Leak) -> LeakedField {
    let treatment = if leak.kept { LeakTreatment::Shown } else { LeakTreatment::Withheld };
    LeakedField { field: leak.field.clone(), treatment }
}

fn earlier_leaks(selected: &Selected) -> impl Iterator<Item = LeakedField> {
    let fields = selected.earlier_leaks.iter().cloned();
    fields.map(|field| LeakedField { field, treatment: LeakTreatment::WithheldEarlier })
}

pub(super) fn leak_in_brief(LeakedField { field, treatment }: &LeakedField) -> String {
    let what = match treatment {
        LeakTreatment::Withheld => "nearly gives the label, and is withheld from the model",
        LeakTreatment::WithheldEarlier => {
            "is withheld from the model, since it was found to nearly give the label"
        }
        LeakTreatment::Shown => {
            "nearly gives the label, and --keep-field shows it to the model all the same, so the scores may flatter"
        }
    };
    format!("The field {field:?} {what}.")
}

fn leak_in_full(leak: &Leak) -> String {
    let guess = |means| {
        format!(
            "{means} enough to guess {:.0}% of the labels, where chance gets 50%.",
            leak.balanced_accuracy
        )
    };
    let how = match leak.by {
        Sign::Value => guess("Its value is"),
        Sign::Presence => guess("Whether it is there is"),
        Sign::Words => guess("Its words are"),
        Sign::Together => guess("With the other fields that are named here, it is"),
        Sign::OnlyDecided => {
            "Only alerts that have a label have it, so new ones will not.".to_owned()
        }
    };
    let mut words = format!("{} {how}", leak_in_brief(&leaked_field(leak)));
    if !leak.kept {
        words += " If it is there before anybody looks at an alert, show it with --keep-field.";
    }
    words
}

/// Lists the input that was not read whole, and that keeps a run from being complete.
pub fn unread(selected: &Selected) -> Vec<String> {
    if selected.accepts_unread {
        return Vec::new();
    }
    selected
        .files
        .iter()
        .flat_map(|file| file.unread.iter().map(|cause| format!("{}: {cause}", file.file)))
        .collect()
}

pub fn join_lines(report: &JoinReport) -> Vec<String> {
    let JoinReport {
        file,
        layout,
        rows,
        joined,
        changed,
        unmatched,
        conflicts,
        rules_without_cwe,
        priorities_in_words,
    } = report;
    let mut lines = vec![format!(
        "{file}: {layout}, {}, joined to {}",
        counted(*rows, "label"),
        counted(*joined, "finding")
    )];
    if *changed > 0 {
        lines.push(format!("  {changed} of them had another label before"));
    }
    if *priorities_in_words > 0 {
        lines.push(format!(
            "  the priority of {} is a word and no number from 0 to 100, and is left out",
            counted(*priorities_in_words, "row")
        ));
    }
    let mut list = |title: String, items: Vec<String>| {
        if items.is_empty() {
            return;
        }
        lines.push(title);
        lines.extend(items.iter().take(ROWS_LISTED).map(|item| format!("    {item}")));
        let more = items.len().saturating_sub(ROWS_LISTED);
        if more > 0 {
            lines.push(format!("    and {more} more; `import --json` lists all"));
        }
    };
    list(
        format!("  rows disagree on {}, left unlabelled:", counted(conflicts.len(), "finding")),
        conflicts
            .iter()
            .map(|conflict| format!("{}: {}", conflict.id, conflict.rows.join(", ")))
            .collect(),
    );
    list(
        format!("  {} matched no finding:", counted(unmatched.len(), "label")),
        unmatched.iter().map(|row| format!("{}: {}", row.place, row.key)).collect(),
    );
    list(
        "  these rules name no CWE and cannot join; give one with --rule-cwe RULE=CWE:".to_owned(),
        rules_without_cwe.iter().cloned().collect(),
    );
    lines
}
