//! From an audit's projects to the questions that a model is asked, and what those will cost.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use anyhow::{Result, bail};

use super::{
    launch::{Launched, load},
    spool::Spool,
    worker::{Event, Instruction, Setup},
};
use crate::{
    engine::fit::Footprint,
    project::{AuditSuite, Report, View},
    record::Strategy,
    suite::{Finding, Label},
    text::{counted, duration, printable, some_of},
};

const COSTLIEST: usize = 5;

/// Also says what is left out, and what the rest will cost.
pub fn spool(suite: &AuditSuite, setup: &Setup) -> Result<Spool> {
    let Some(audit) = setup.settings.audit() else { bail!("projects need an audit's settings") };
    let (mut worker, loaded) = load(setup)?;
    let (mut parts, mut lengths, mut files) = (Vec::new(), Vec::new(), Vec::new());
    for project in &suite.projects {
        let scans = suite.sast.iter().filter(|_| audit.shows_sast);
        let scanned = scans.filter_map(|scan| scan.reports.get(&project.name)).flatten();
        let as_shown =
            |report: &Report| Report { severity: String::new(), cwe: Vec::new(), ..report.clone() };
        let whole = View { files: project.files.clone(), sast: scanned.map(as_shown).collect() };
        let Event::Split(split) = worker.call(&Instruction::Split(whole))? else {
            bail!("the worker answered out of turn")
        };
        for (number, (view, tokens)) in (1..).zip(split.views) {
            let (id, own) = (format!("{}#{number}", project.name), Some(project.name.clone()));
            let label = Label { id, group: own.clone(), case: own, ..Label::default() };
            lengths.push((label.id.clone(), tokens));
            parts.push(Finding::new(label, serde_json::to_value(view)?));
        }
        files.extend(
            split
                .tokens_by_file
                .into_iter()
                .map(|(path, tokens)| (Reverse(tokens), named(suite, &project.name, &path))),
        );
    }
    let warnings = left_out(suite);
    let notes = suite.reference.iter().flat_map(|reference| &reference.notes);
    let notes = notes.chain(suite.sast.iter().flat_map(|scan| &scan.notes));
    warnings.iter().chain(notes).for_each(|line| eprintln!("{}", printable(line)));

    let (settings, tokens) =
        (&setup.settings, lengths.iter().map(|(_, tokens)| tokens).sum::<usize>());
    let what =
        format!("{} of {}", counted(suite.projects.len(), "project"), counted(files.len(), "file"));
    let repeats = settings.repeats as usize;
    match audit.strategy {
        Strategy::Pack => eprintln!(
            "{what}, in {}: about {} tokens to prefill, and at most {} to write",
            counted(parts.len(), "part"),
            loaded.shared_tokens + tokens * repeats / settings.forks() as usize,
            parts.len() * repeats * (settings.max_answer_tokens + settings.thinking.unwrap_or(0)),
        ),
        Strategy::Agent => eprintln!(
            "{what}: {} of at most {} turns and {} tokens each",
            counted(parts.len() * repeats, "conversation"),
            audit.max_turns,
            audit.context
        ),
    }
    files.sort();
    let costliest = files
        .iter()
        .take(COSTLIEST)
        .map(|(Reverse(tokens), path)| format!("{} ({tokens})", printable(path)));
    if files.len() > 1 {
        eprintln!(
            "The files with the most tokens: {}. --exclude leaves one out.",
            Vec::from_iter(costliest).join(", ")
        );
    }
    Spool::of_parts(suite.name.clone(), parts, warnings).map(|spool| spool.with_lengths(lengths))
}

fn named(suite: &AuditSuite, project: &str, path: &str) -> String {
    if suite.projects.len() > 1 { format!("{project}/{path}") } else { path.to_owned() }
}

fn left_out(suite: &AuditSuite) -> Vec<String> {
    let mut by_cause: BTreeMap<(bool, &str), Vec<String>> = BTreeMap::new();
    for each in suite.projects.iter().flat_map(|project| &project.left_out) {
        by_cause.entry((each.is_gap, &each.why)).or_default().push(named(
            suite,
            &each.project,
            &each.path,
        ));
    }
    let line = |((is_gap, why), paths): ((bool, &str), Vec<String>)| {
        let outcome = if is_gap { " The audit will be incomplete." } else { "" };
        format!("Left out ({why}): {}.{outcome}", some_of(&paths))
    };
    by_cause.into_iter().map(line).collect()
}

/// From a short trial on the loaded model. `parts` has each one's tokens, and how many answers it lacks.
pub fn say_time(setup: &Setup, launched: &mut Launched, parts: &[(usize, usize)]) -> Result<()> {
    let (Some(audit), settings) = (setup.settings.audit(), &setup.settings) else { return Ok(()) };
    let Event::Paced(pace) =
        launched.worker.call(&Instruction::Pace(launched.demand.own_tokens))?
    else {
        bail!("the worker answered out of turn")
    };
    // Safetensors have no header that gives their shape, and then no slowing is counted.
    let footprint = Footprint::read(Path::new(&setup.weights)).ok();
    let with_own_kernels = launched.placement.own_kernels.is_some();
    let slowdown = |tokens: usize| {
        let at = |depth: usize| {
            footprint
                .as_ref()
                .map_or(1.0, |footprint| footprint.token_cost(depth as f64, with_own_kernels))
        };
        at(pace.depth + tokens) / at(pace.depth)
    };
    let reading = |tokens: usize| tokens as f64 * pace.prefill_s_per_token * slowdown(tokens / 2);
    let (mut least, mut most) = (0.0, 0.0);
    for &(tokens, answers) in parts {
        let prefills = answers.div_ceil(settings.forks() as usize) as f64;
        let longest = if settings.converses() { audit.context } else { tokens };
        let written = (settings.max_answer_tokens + settings.thinking.unwrap_or(0)) * answers;
        least += prefills * reading(tokens);
        most += prefills * reading(longest)
            + written as f64 * pace.decode_s_per_token * slowdown(longest);
    }
    let worst = if settings.converses() {
        "every conversation fills its context"
    } else {
        "every answer runs to its limit"
    };
    eprintln!(
        "Estimated time: {} to read the code, and up to {} in all if {worst}",
        duration(least),
        duration(most)
    );
    Ok(())
}
