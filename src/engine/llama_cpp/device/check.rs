//! Holds each of our kernels to llama.cpp's on this machine, and remembers the outcome in the store.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::OnceLock};

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::{
    Device,
    trial::{AttentionProblem, AttentionShape, Problem, ProductProblem, Trial},
};
use crate::{
    digest,
    engine::{KernelCheck, KernelChecks, llama_cpp},
    kernels::{self, Kernels, Operation},
    machine::{Host, files},
    read::read_json_text,
};

/// The tokens of the two steps that are tried: a prompt's, and that of a few answers.
const PROMPT_TOKENS: usize = 64;
const ANSWER_TOKENS: usize = 4;

/// A kernel is timed so often. The shortest time counts, since other programs can only add to one.
const TIMINGS: usize = 5;

/// A kernel that seems slower is timed so often again before it is given up.
const SECOND_TIMINGS: usize = 25;

/// For a few tokens, both kernels can be waiting for memory. Such a tie must not be lost by chance.
const LEAST_ANSWER_SPEEDUP: f64 = 0.9;

/// The largest difference that rounding explains, as a share of the largest result.
const PRODUCT_TOLERANCE: f32 = 1e-5;
/// For a few tokens, llama.cpp sums the values in half precision.
const ATTENTION_TOLERANCE: f32 = 2e-2;

/// Our best kernels, unless llama.cpp uses AMX, whose matrix units we have no kernels for.
fn candidate() -> Option<&'static dyn Kernels> {
    let has_amx = llama_cpp::kernels().contains("AMX_INT8 = 1");
    if has_amx { None } else { kernels::available().first().copied() }
}

/// A device with the kernels that passed on this machine, if any did.
pub fn checked_device() -> Option<&'static Device> {
    static CHECKS: OnceLock<KernelChecks> = OnceLock::new();
    let kernels = candidate()?;
    let checks =
        CHECKS.get_or_init(|| recall(kernels).unwrap_or_else(|_| check_and_remember(kernels)));
    let has_passed = |operation: &Operation| {
        checks.kernels.iter().any(|check| check.operation == operation.name() && check.is_used)
    };
    let passed: BTreeSet<_> = Operation::all().filter(has_passed).collect();
    (!passed.is_empty()).then(|| Device::new(kernels, passed))
}

/// Checks again, whatever is remembered.
pub fn check_kernels() -> Option<KernelChecks> {
    candidate().map(check_and_remember)
}

/// Machines may share a store, so each processor and build has a file of its own.
fn path(kernels: &dyn Kernels) -> Result<PathBuf> {
    let subject = digest::of_json(json!([
        Host::detect().processor,
        kernels.instruction_set(),
        kernels::source_sha256(),
        llama_cpp::build()?,
        llama_cpp::kernels(),
    ]));
    #[cfg(test)]
    let home = crate::testing::scratch();
    #[cfg(not(test))]
    let home = crate::model::Store::from_environment()?.home;
    let folder = home.join("kernels");
    Ok(folder.join(format!("{}.json", digest::short(&subject))))
}

fn recall(kernels: &dyn Kernels) -> Result<KernelChecks> {
    Ok(serde_json::from_str(&read_json_text(&path(kernels)?, 1)?)?)
}

fn check_and_remember(kernels: &'static dyn Kernels) -> KernelChecks {
    let device = Device::new(kernels, Operation::all().collect());
    let mut checks = KernelChecks {
        instruction_set: kernels.instruction_set().to_owned(),
        kernels: Operation::all().map(|operation| check(device, operation)).collect(),
        storing_fault: None,
    };
    let remember = |path: PathBuf| {
        let folder = files::folder_of(&path);
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        files::replace_with_json(&path, &checks)
    };
    // A store that cannot be written only costs each start another check, which `doctor` says.
    checks.storing_fault = path(kernels).and_then(remember).err().map(|error| format!("{error:#}"));
    checks
}

pub(super) fn check(device: &Device, operation: Operation) -> KernelCheck {
    let mut is_right = true;
    let [prompt_speedup, answer_speedup] = [PROMPT_TOKENS, ANSWER_TOKENS].map(|tokens| {
        let (problem, tolerance) = problem(operation, tokens);
        let [mut ours, mut theirs] =
            [Some(device), None].map(|device| Trial::new(&problem, device, 1));
        is_right &= difference(&ours.result(), &theirs.result()) <= tolerance;
        let mut speedup = |timings| {
            let (mut our_seconds, mut their_seconds) = (f64::MAX, f64::MAX);
            for _ in 0..timings {
                our_seconds = our_seconds.min(ours.compute());
                their_seconds = their_seconds.min(theirs.compute());
            }
            their_seconds / our_seconds
        };
        let first = speedup(TIMINGS);
        if first >= 1.0 { first } else { speedup(SECOND_TIMINGS) }
    });
    let is_used = is_right && prompt_speedup >= 1.0 && answer_speedup >= LEAST_ANSWER_SPEEDUP;
    KernelCheck { operation: operation.name(), is_used, is_right, prompt_speedup, answer_speedup }
}

/// The problem, and how far two right results of it may differ.
fn problem(operation: Operation, tokens: usize) -> (Problem, f32) {
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    match operation {
        Operation::Product(weight_type) => {
            let product = ProductProblem::random(weight_type, [1024, 512, tokens], random);
            (Problem::Product(product), PRODUCT_TOLERANCE)
        }
        Operation::Attention => {
            let (cells, is_prompt) = (512, tokens == PROMPT_TOKENS);
            let shape = AttentionShape {
                key_width: 64,
                value_width: 64,
                heads: 8,
                key_heads: 2,
                tokens,
                cells,
                streams: 1,
            };
            // Answers share the first half of the cells, and each has its own among the rest.
            let sees = |_, token, cell| {
                if is_prompt {
                    cell <= cells - tokens + token
                } else {
                    cell < cells / 2 || cell % tokens == token
                }
            };
            (Problem::Attention(AttentionProblem::random(shape, random, sees)), ATTENTION_TOLERANCE)
        }
    }
}

/// The largest difference, as a share of the largest expected value. What is not a number is infinitely wrong.
pub(super) fn difference(got: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(got.len(), expected.len());
    let largest =
        expected.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let gaps = got.iter().zip(expected).map(|(got, expected)| (got - expected).abs());
    gaps.map(|gap| if gap.is_nan() { f32::INFINITY } else { gap / largest }).fold(0.0, f32::max)
}
