use super::{Page, bytes, row, text::decimal};
use crate::record::{Speed, Spread};

pub fn write(page: &mut Page, speed: &Speed) {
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
    let prefill = speed.prefill_tokens_per_s.map(|rate| {
        format!("{rate:.1} tokens/s ({} computed, {} reused)", tokens.prefilled, tokens.reused)
    });
    let decode = speed.decode_tokens_per_s.map(|rate| {
        let per_stream = decimal(speed.decode_tokens_per_s_per_stream);
        format!(
            "{rate:.1} tokens/s, {per_stream} per stream ({} sampled, {} forced)",
            tokens.sampled, tokens.forced
        )
    });
    let on_gpu =
        speed.gpu_memory_bytes.map(|count| format!(", and {} of buffers on the GPU", bytes(count)));
    let memory =
        speed.peak_memory_bytes.map_or_else(unmeasured, bytes) + &on_gpu.unwrap_or_default();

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
    page.table("<<", &rows);
}
