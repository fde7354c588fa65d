//! How a run was made.

use crate::{
    record::{
        Answerer, Cost, Facet, Local, Mode, ModelSummary, RunFacts, Settings, StoredRun, Task,
        TaskSettings,
    },
    render::{Page, row},
    text::{bytes, counted},
};

/// What decides how much a model does for a finding.
pub fn work(settings: &Settings) -> String {
    let task = match settings.task {
        TaskSettings::Triage(triage) => {
            let mode = if triage.mode == Mode::Full { "full answers" } else { "verdicts only" };
            let forks = Some(settings.forks()).filter(|forks| *forks > 1);
            mode.to_owned()
                + &forks.map(|forks| format!(", {forks} for each finding")).unwrap_or_default()
        }
        TaskSettings::Audit { audit } => {
            let turns = settings.converses().then(|| format!(" and {} turns", audit.max_turns));
            format!(
                "{} of {} within {} tokens{}",
                counted(settings.repeats as usize, "repeat"),
                audit.strategy.name(),
                audit.context,
                turns.unwrap_or_default()
            )
        }
    };
    let thinking = settings.thinking.map(|budget| format!(", up to {budget} tokens of thought"));
    task + &thinking.unwrap_or_default()
}

/// A publication has no `run`.
pub fn card(title: &str, facts: &RunFacts, run: Option<&StoredRun>, cost: Option<&Cost>) -> Page {
    let (identity, facets) = (&facts.identity, facts.identity.facets());
    let begun = match run {
        None => Some("not published"),
        Some(run) => run.path.is_dir().then_some(run.manifest.created.as_str()),
    };
    let mut rows = Vec::from_iter(begun.map(|begun| row!["Begun", begun]));
    let asked = format!("{}, {}", facts.suite, identity.suite_sha256);
    match identity.task() {
        Task::Triage => {
            // Labels that were given for this report alone are no version of the run's.
            let versions = run.map_or(&[][..], |run| &run.manifest.labels);
            let place = versions.iter().rposition(|each| each.sha256 == facts.labels_sha256);
            let version = place.map(|place| format!("version {}, ", place + 1));
            rows.extend([
                row!["Findings", asked],
                row!["Labels", version.unwrap_or_default() + &facts.labels_sha256],
            ]);
        }
        Task::Audit => rows.push(row!["Code as shown", asked]),
    }
    let prompt = facts.prompt.as_ref().zip(facets.get(&Facet::Prompt));
    if !matches!(identity.answerer, Answerer::Learned { .. }) {
        rows.push(row![
            "Prompt",
            prompt.map_or("not known".to_owned(), |(name, digest)| format!("{name}, {digest}"))
        ]);
    }
    if !matches!(identity.answerer, Answerer::Local(_)) {
        let is_own = |facet: Facet| match identity.local() {
            Some(_) => {
                matches!(facet, Facet::HoldOut | Facet::Unsure)
                    || (facet == Facet::Weights && facts.model.weights().is_none())
            }
            None => facet.is_setting(),
        };
        let known = facets.iter().filter(|(facet, _)| {
            is_own(**facet) || matches!(facet, Facet::Verdicts | Facet::Learned | Facet::FirstStage)
        });
        let known = known.map(|(facet, value)| format!(", {} {value}", facet.key()));
        rows.push(row![
            "Answered by",
            identity.answerer.noun().to_owned() + &String::from_iter(known)
        ]);
    }
    rows.extend(
        identity
            .local()
            .zip(facts.model.weights())
            .into_iter()
            .flat_map(|(local, model)| of_local(local, model)),
    );
    for segment in run.iter().flat_map(|run| &run.segments).filter(|segment| segment.answers > 0) {
        let seal = if segment.seal.sealed { "sealed" } else { "NOT sealed" };
        let text = format!(
            "{} on {}, recorded by airgauge {}; network {seal} ({})",
            counted(segment.answers, "answer"),
            segment.kind_of_hardware(),
            segment.airgauge,
            segment.seal.detail
        );
        rows.push(row![format!("Start {}", segment.segment), text]);
    }
    rows.extend(cost.map(|cost| row!["Cost assumes", cost.assumptions]));
    let mut page = Page::default();
    page.caption(title);
    page.facts(&rows);
    page
}

fn of_local(local: &Local, model: &ModelSummary) -> Vec<Vec<String>> {
    let settings = &local.settings;
    let file = format!(
        "{}, {}, {:.2} bits a weight, {}",
        model.quantization,
        bytes(model.file_bytes),
        model.bits_per_weight,
        local.weights_sha256
    );
    let mut rows = vec![
        row!["Engine", format!("{} {}", local.engine, local.engine_build)],
        row!["Weights", file],
        row!["Template", local.template_sha256],
    ];
    rows.extend(model.source_sha256.iter().map(|source| row!["Derived from", source]));
    rows.extend(model.imatrix_sha256.iter().map(|matrix| row!["Importance matrix", matrix]));
    let mut how = vec![
        work(settings),
        format!("temperature {}", settings.temperature),
        format!("seed {}", settings.seed),
        format!("{:?} cache", settings.cache_type),
    ];
    how.extend(
        settings.class_words.iter().map(|words| format!("classes called {}", words.join("/"))),
    );
    let order = local.field_order_sha256.iter();
    how.extend(order.map(|order| format!("lean layout with the field order {order}")));
    how.extend(settings.cold_repeats.then(|| format!("{} cold passes", settings.repeats)));
    let truncate_to = settings.triage().and_then(|triage| triage.truncate_to);
    how.extend(truncate_to.map(|tokens| format!("findings cut to fit {tokens} tokens")));
    rows.push(row!["Settings", how.join(", ")]);
    rows
}
