//! The page that `models fit` prints.

use super::planner::{Answer, Planned, Question, Row, Workload};
use crate::{
    analysis::Need,
    engine::fit::work::Estimate,
    render::{Page, row},
    text::{binary_bytes, counted, figure, figure_if_any},
    trial::fitting::Machine,
};

pub fn to_text(question: &Question, machine: &Machine, rows: &[Row]) -> String {
    let mut page = Page::default();
    page.paragraph(&format!("On {}, for {}", machine_in_words(machine), question.workload.title()));
    let mut table =
        vec![row!["model", "fits", "weights", "cache", "in all", "tokens", "at once", "at most"]];
    let mut rates = vec![row!["model", "prefill (pp512)", "decode (tg128)"]];
    let mut notes = Vec::new();
    for Row { model, answer } in rows {
        let (name, planned) = match answer {
            Answer::Header(planned) => (model.clone(), planned),
            Answer::Catalog(planned) => (format!("{model} *"), planned),
            Answer::Unreadable { error } => {
                notes.push(format!("{model}: {error}"));
                table.push(row![model, "?"]);
                continue;
            }
        };
        notes.extend(notes_on(model, planned, question.need.as_ref()));
        if let Some(needed) = planned.needed_rates {
            rates.push(row![name, figure(needed.prefill), figure_if_any(needed.decode)]);
        }
        let fit = &planned.fitting;
        let [weights, cache, all] =
            [fit.need.weights_bytes, fit.need.cache_bytes, fit.total_bytes].map(binary_bytes);
        let fits = if fit.fits { "yes" } else { "no" };
        let most = fit.most_parallel.unwrap_or(0);
        table.push(row![name, fits, weights, cache, all, fit.context, fit.parallel, most]);
    }
    page.table("<<>>>>>>", &table);
    page.paragraph("Tokens: the longest prompt with its answer. At once: the --parallel that a run would take, which the sizes are for. At most: the --parallel that fits.");
    if rows.iter().any(|row| matches!(row.answer, Answer::Catalog(_))) {
        let tokens = match question.workload {
            Workload::Shape(_) => "",
            Workload::Findings(_) => {
                " Its tokenizer is not here, so tokens are guessed from the findings' bytes."
            }
        };
        page.paragraph(&format!(
            "* From the catalog's shape, since that file is not here.{tokens}"
        ));
    }
    if let Some(need) = &question.need {
        page.caption(&format!(
            "ESTIMATED tokens a second that keep up with {}, as llama-bench and reviews give them",
            need.text()
        ));
        page.table("<>", &rates);
        page.paragraph("Where there are two, each gets half of the time, so more of one makes up for less of the other.");
    }
    for note in &notes {
        page.paragraph(note);
    }
    page.into_text()
}

fn machine_in_words(machine: &Machine) -> String {
    let place = if !machine.supposed {
        format!("this machine's {}", machine.device)
    } else if machine.has_gpu() {
        "a GPU".to_owned()
    } else {
        "a machine with no GPU".to_owned()
    };
    let size =
        |bytes: Option<u64>| bytes.map_or_else(|| "an unknown amount".to_owned(), binary_bytes);
    format!("{place}, with {} free of {}", size(machine.free_bytes), size(machine.total_bytes))
}

fn notes_on(model: &str, planned: &Planned, need: Option<&Need>) -> Vec<String> {
    let fit = &planned.fitting;
    let mut notes = Vec::new();
    if !fit.fits_with.is_empty() {
        notes.push(format!("{model} fits with {}.", fit.fits_with.join(" or ")));
    }
    if fit.refused > 0 {
        notes.push(format!(
            "{model} would refuse {}, which the cache is not sized for; see `airgauge prompts`.",
            counted(fit.refused, "finding")
        ));
    }
    if let Some(estimate) = planned.estimate {
        notes.push(estimated(model, estimate, need));
    }
    notes
}

fn estimated(
    model: &str,
    Estimate { findings_per_hour, low, high }: Estimate,
    need: Option<&Need>,
) -> String {
    let range = low.zip(high).map_or_else(
        || "The error of that is unknown, since estimates were checked only against llama-bench on an x86-64 processor without AMX.".to_owned(),
        |(low, high)| format!("By the errors that were measured on such a processor, expect {} to {}.", figure(low), figure(high)),
    );
    let machines = need.map(|need| {
        let machines = (need.per_hour() / low.unwrap_or(findings_per_hour)).ceil() as usize;
        format!(
            " Plan on {} for {}, and measure before you buy.",
            counted(machines, "such machine"),
            need.text()
        )
    });
    format!(
        "ESTIMATE, and no measurement: that machine would clear about {} findings an hour with {model}. {range}{}",
        figure(findings_per_hour),
        machines.unwrap_or_default()
    )
}
