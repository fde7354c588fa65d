//! Writes a run's speed, memory, energy and cost on one kind of hardware.

use crate::{
    record::{Cost, Energy, Speed, Spread, Tokens},
    render::{Page, row},
    text::{bytes, decimal, figure},
};

pub fn write(page: &mut Page, speed: &Speed) {
    if speed.findings_per_hour.is_none() && speed.active_s == 0.0 {
        let Tokens { prompt, sampled, thinking, .. } = speed.tokens;
        page.caption(&format!("Untimed, on {}", speed.hardware));
        let mut rows = vec![row!["Tokens", format!("{prompt} in, {} out", sampled + thinking)]];
        if let Some(cost) = &speed.cost {
            rows.push(cost_row(cost));
        }
        page.facts(&rows);
        return;
    }
    let unmeasured = || "not measured".to_owned();
    let spread = |spread: Option<Spread>| {
        spread.map_or_else(unmeasured, |spread| {
            format!("p50 {:.2} s, p95 {:.2} s", spread.p50, spread.p95)
        })
    };
    let tokens = &speed.tokens;
    let throughput = speed.findings_per_hour.map(|rate| {
        let Speed { active_s, load_s, warmup_s, .. } = speed;
        format!("{rate:.0} findings/hour ({active_s:.1} s active; load {load_s:.1} s and warm-up {warmup_s:.1} s apart)")
    });
    let prefill = speed.rates.prefill_tokens_per_s.map(|rate| {
        format!("{rate:.1} tokens/s ({} computed, {} reused)", tokens.prefilled, tokens.reused)
    });
    let decode = speed.rates.decode_tokens_per_s.map(|rate| {
        let per_stream = decimal(speed.rates.decode_tokens_per_s_per_stream);
        format!(
            "{rate:.1} tokens/s, {per_stream} per stream ({} sampled, {} forced)",
            tokens.sampled, tokens.forced
        )
    });
    let mut memory = speed.peak_memory_bytes.map_or_else(unmeasured, bytes);
    if let Some(count) = speed.gpu_memory_bytes {
        memory += &format!(", and {} of buffers on the GPU", bytes(count));
    }

    page.paragraph(&format!("Speed on {}", speed.hardware));
    let nothing_decoded =
        (tokens.sampled + tokens.thinking == 0).then(|| "nothing decoded".to_owned());
    let mut rows = vec![
        row!["Throughput", throughput.unwrap_or_else(unmeasured)],
        row!["Prefill", prefill.unwrap_or_else(unmeasured)],
        row!["Decode", decode.or(nothing_decoded).unwrap_or_else(unmeasured)],
    ];

    if speed.thinking_s > 0.0 {
        let thinking = format!(
            "{} more tokens, in {:.1} s of the active time",
            tokens.thinking, speed.thinking_s
        );
        rows.push(row!["Thinking", thinking]);
    }
    rows.extend([
        row!["Time to verdict", spread(speed.time_to_verdict_s)],
        row!["Latency", spread(speed.latency_s)],
        row!["Queue time", spread(speed.queue_s)],
        row!["Peak memory", memory],
    ]);
    // A classifier of words has no tokens and keeps nobody waiting, so only throughput and memory stay.
    if tokens.prompt == 0 {
        rows.drain(1..rows.len() - 1);
    }
    rows.extend(energy_and_cost(speed.energy.as_ref(), speed.cost.as_ref()));
    page.facts(&rows);
}

pub fn energy_and_cost(energy: Option<&Energy>, cost: Option<&Cost>) -> Vec<Vec<String>> {
    let energy_text = energy.map_or_else(
        || "not measured; see `airgauge doctor`, or give --wall-watts".to_owned(),
        |energy| {
            let idle = energy.idle_watts.map(|watts| format!(", which idles at {watts:.0} W"));
            format!(
                "{} J for a finding at the {}{}",
                figure(energy.joules_per_finding),
                energy.covers,
                idle.unwrap_or_default()
            )
        },
    );
    let mut rows = vec![row!["Energy", energy_text]];
    if let Some(cost) = cost {
        rows.push(cost_row(cost));
    }
    rows
}

fn cost_row(Cost { per_1000_findings, covers, assumptions, .. }: &Cost) -> Vec<String> {
    let cost = figure(*per_1000_findings);
    row!["Cost", format!("{cost} for 1,000 findings, covering {covers} ({assumptions})")]
}
