//! The cost model: what a finding takes, in the two units that reviews of hardware report.
//!
//! Rates give findings in an hour, and a need gives rates. `docs/benchmark.md` has its errors.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Footprint;
use crate::{read::read_json_text, record::SuiteShape};

/// The mean depths of `llama-bench`'s usual tests, pp512 and tg128.
const PREFILL_DEPTH: f64 = 256.0;
const DECODE_DEPTH: f64 = 64.0;

/// How many tokens the grammar forces in an answer.
const FORCED_TOKENS: f64 = 15.0;

/// A run on llama.cpp's kernels prefills at about this share of the rate of `llama-bench`, whose
/// steps are all full and of one prompt. The costs of our own kernels already describe a run.
const SHARE_OF_BENCH_RATE: f64 = 0.92;

/// llama.cpp's processor kernel for attention works in tiles only on many tokens. For a written
/// token, a multiplication in it takes about this many times as long as one in a prompt's weights.
const UNTILED_ATTENTION_COST: f64 = 16.0;

/// On a processor, findings in progress share a cache. In llama.cpp's kernel, passing over a token
/// of another finding costs about this share of attending to it.
const PASSING_COST: f64 = 0.2;

/// Our kernel for a written token's attention waits for memory, and reads the cache about so many
/// times more slowly than a product reads weights.
const OUR_CACHE_COST: f64 = 1.5;

/// The least and the most that a measured rate was of its estimate, on an x86-64 processor.
const MEASURED_OF_ESTIMATED: (f64, f64) = (0.72, 1.32);

/// Rates in tokens a second, as `llama-bench` gives them for pp512 and tg128.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rates {
    pub prefill: f64,
    pub decode: Option<f64>,
}

/// The work for one finding with all its repeats, in tokens of `llama-bench`'s pp512 and tg128.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Work {
    pub prefill_tokens: f64,
    pub decode_tokens: f64,
}

/// What the model writes for a finding.
pub struct Answers {
    /// The tokens in each answer. If there are none, the model only chooses a class.
    pub tokens: usize,
    pub repeats: u32,
    pub at_once: usize,
    /// Whether a finding that has another's text takes its answer.
    pub are_copied: bool,
    pub arithmetic: Arithmetic,
}

/// What does the model's arithmetic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Gpu,
    LlamaCppKernels,
    OwnKernels,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub findings_per_hour: f64,
    /// The bounds are `None` for a kind of device on which the error was never measured.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Work {
    pub fn new(footprint: &Footprint, shape: &SuiteShape, answers: &Answers) -> Self {
        let with_our_kernels = answers.arithmetic == Arithmetic::OwnKernels;
        let prefill_at = |depth: f64| {
            footprint.token_cost(depth, with_our_kernels)
                / footprint.token_cost(PREFILL_DEPTH, false)
        };
        let share_asked = if answers.are_copied { 1.0 - shape.repeated } else { 1.0 };
        let asked = f64::from(answers.repeats) * share_asked;
        let written = answers.tokens as f64;
        let shared = shape.shared_tokens as f64;
        let steps = (written - FORCED_TOKENS).max(0.0);
        // Answers that are written at once read the weights together, and each further one adds its arithmetic.
        let share_of_step = 1.0 / answers.at_once as f64;
        let passes_others = answers.arithmetic == Arithmetic::LlamaCppKernels && answers.tokens > 0;
        let others = (answers.at_once as f64 / f64::from(answers.repeats) - 1.0).max(0.0);
        let passed = if passes_others { PASSING_COST * others } else { 0.0 };
        let share_of_rate = if with_our_kernels { 1.0 } else { SHARE_OF_BENCH_RATE };
        let mut prefill = 0.0;
        let mut decode = 0.0;
        for (length, reused) in shape.findings() {
            let length = length as f64;
            let reused = reused as f64;
            let depth = shared + length + written / 2.0;
            let prompt_depth = shared + reused.midpoint(length) + passed * length;
            let read = (length - reused) * prefill_at(prompt_depth);
            prefill += (read + asked * (written - steps) * prefill_at(depth)) / share_of_rate;
            // A written token's attention waits for memory, except in llama.cpp's processor kernel.
            let cache_share = footprint.decode_slowdown(depth) - 1.0;
            let (arithmetic, memory) = match answers.arithmetic {
                Arithmetic::Gpu => (0.0, cache_share),
                Arithmetic::OwnKernels => (0.0, OUR_CACHE_COST * cache_share),
                Arithmetic::LlamaCppKernels => {
                    (UNTILED_ATTENTION_COST * footprint.attention_share(depth), 0.0)
                }
            };
            prefill += asked * steps * (1.0 - share_of_step + arithmetic) * prefill_at(0.0);
            decode += asked * steps * (share_of_step + memory);
        }
        let count = shape.own_tokens.len() as f64;
        Self {
            prefill_tokens: prefill / count,
            decode_tokens: decode / count / footprint.decode_slowdown(DECODE_DEPTH),
        }
    }

    /// The rates that keep up with a load. If answers are written, prefill and decoding each get
    /// half of the time.
    pub fn rates_for(self, findings_per_hour: f64) -> Rates {
        let decodes = self.decode_tokens > 0.0;
        let a_second = findings_per_hour / 3600.0 * if decodes { 2.0 } else { 1.0 };
        Rates {
            prefill: self.prefill_tokens * a_second,
            decode: decodes.then_some(self.decode_tokens * a_second),
        }
    }

    pub fn estimate(self, rates: Rates, is_measured_kind: bool) -> Result<Estimate> {
        let decode = match rates.decode {
            Some(rate) => rate,
            // Nothing is decoded, so any rate will do.
            None if self.decode_tokens == 0.0 => 1.0,
            None => bail!("answers with reasons need a decode rate too; or give --mode verdict"),
        };
        let rate =
            3600.0 / (self.prefill_tokens.max(1.0) / rates.prefill + self.decode_tokens / decode);
        let (least, most) = MEASURED_OF_ESTIMATED;
        Ok(Estimate {
            findings_per_hour: rate,
            low: is_measured_kind.then_some(least * rate),
            high: is_measured_kind.then_some(most * rate),
        })
    }
}

/// What `llama-bench -o json` or `-o jsonl` wrote.
#[derive(Debug)]
pub struct LlamaBench(Vec<Test>);

#[derive(Debug, Deserialize)]
struct Test {
    #[serde(default)]
    cpu_info: String,
    #[serde(default)]
    gpu_info: String,
    model_size: f64,
    n_prompt: u32,
    n_gen: u32,
    #[serde(default)]
    n_depth: u32,
    avg_ts: f64,
}

impl LlamaBench {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let text = read_json_text(path, 16)?;
            let tests: Vec<Test> = if text.trim_start().starts_with('[') {
                serde_json::from_str(&text)?
            } else {
                serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?
            };
            ensure!(
                !tests.is_empty() && tests.iter().all(|test| test.avg_ts > 0.0),
                "it has no test, or one with no rate"
            );
            Ok(Self(tests))
        };
        read().with_context(|| format!("cannot read {} as the JSON of llama-bench", path.display()))
    }

    pub fn has_gpu(&self) -> bool {
        self.0.iter().any(|test| !test.gpu_info.is_empty())
    }

    pub fn is_of_x86_processor(&self) -> bool {
        self.is_of_processor_named(&["AMD", "Intel"])
    }

    /// Whether our kernels would run on the tested processor. A Xeon does not count: it may have
    /// AMX, where llama.cpp's kernels do all the work, and the file does not tell.
    pub fn is_of_processor_with_own_kernels(&self) -> bool {
        self.is_of_processor_named(&["AMD", "Intel(R) Core"])
    }

    fn is_of_processor_named(&self, names: &[&str]) -> bool {
        let is_named = |test: &Test| names.iter().any(|name| test.cpu_info.contains(name));
        !self.has_gpu() && self.0.iter().all(is_named)
    }

    /// The best rates of the tests on a file of this model's size, scaled to pp512 and tg128.
    pub fn rates(&self, footprint: &Footprint) -> Result<Rates> {
        let tests = self
            .0
            .iter()
            .filter(|test| (test.model_size / footprint.weight_bytes() as f64 - 1.0).abs() < 0.15);
        // A short prompt does not fill the device, and tells little of a batch.
        let reading =
            tests.clone().filter(|test| test.n_gen == 0 && test.n_prompt >= 128).map(|test| {
                let depth = f64::from(test.n_depth) + f64::from(test.n_prompt) / 2.0;
                test.avg_ts * footprint.token_cost(depth, false)
                    / footprint.token_cost(PREFILL_DEPTH, false)
            });
        let writing = tests.filter(|test| test.n_prompt == 0).map(|test| {
            let depth = f64::from(test.n_depth) + f64::from(test.n_gen) / 2.0;
            test.avg_ts * footprint.decode_slowdown(depth) / footprint.decode_slowdown(DECODE_DEPTH)
        });
        // Of several settings, a user would run the best.
        let prefill = reading.reduce(f64::max);
        let prefill = prefill.context(
            "llama-bench's file has no prompt test of 128 tokens or more on a model of this size",
        )?;
        Ok(Rates { prefill, decode: writing.reduce(f64::max) })
    }
}
