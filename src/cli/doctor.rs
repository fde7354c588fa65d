//! `doctor`.

use anyhow::Result;
use serde_json::json;

use super::{
    Outcome,
    flags::{
        hardware::HardwareFlags,
        model::{EngineFlags, PromptFlags},
        resolve::Choices,
        table::{self, Given},
    },
    output::Output,
};
use crate::{
    answer::ModelSpec,
    doctor::{self, Check, Status},
    machine::{self, Host, Seal},
    record::{CacheType, Defaults, Mode},
    render::Page,
    trial::self_test::{self, SelfTest},
    worker,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also check the device's probabilities against the CPU's, on eight findings
    #[arg(long)]
    self_test: bool,
    /// The model for that. A quantized one differs more, since devices round differently
    #[arg(long, default_value = "smollm2-135m:F16")]
    model: String,
    /// The type of the device's cache [default: f16]
    #[arg(long, value_enum, value_name = "TYPE")]
    cache_type: Option<CacheType>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hardware: HardwareFlags,
}

#[derive(Debug)]
pub struct Resolved {
    /// The model of the self-test, if one is asked for.
    tested_model: Option<ModelSpec>,
    output: Output,
}

impl Arguments {
    pub fn resolve(self, given: &Given) -> Result<Resolved> {
        let Self { self_test, model, cache_type, output, hardware } = self;
        if !self_test {
            given.check(&table::CHECKS)?;
            return Ok(Resolved { tested_model: None, output });
        }
        given.check(&table::SELF_TEST)?;
        let choices = Choices {
            model: Some(model),
            prompting: PromptFlags { mode: Some(Mode::Verdict), ..PromptFlags::default() },
            engine: EngineFlags { hardware, cache_type, parallel: None },
            ..Choices::default()
        };
        Ok(Resolved { tested_model: Some(choices.into_spec(&mut Defaults::default())?), output })
    }
}

pub fn execute(arguments: Arguments, given: &Given, seal: &Seal) -> Result<Outcome> {
    let Resolved { tested_model, output } = arguments.resolve(given)?;
    let host = Host::detect();
    let installed = machine::installed_gpus();
    let survey = worker::survey();
    let kernels = survey.is_ok().then(worker::check_kernels);
    let checks = doctor::examine(&host, &installed, &survey, kernels.as_ref(), seal);
    let test = tested_model.map(|model| self_test::run(&model, seal)).transpose();

    // The checks are printed even if the self-test could not run.
    let finished_test = test.as_ref().ok().and_then(Option::as_ref);
    let ok = checks.iter().all(|check| check.status != Status::Problem)
        && test.is_ok()
        && finished_test.is_none_or(|test| test.passed);
    let result = json!({
        "ok": ok,
        "hardware": host,
        "installed_gpus": installed,
        "llama_cpp": survey.ok(),
        "kernel_checks": kernels.and_then(Result::ok),
        "checks": checks,
        "self_test": finished_test,
    });
    output.print(&result, || to_text(&checks, finished_test))?;
    test?;
    Ok(Outcome::success_if(ok))
}

fn to_text(checks: &[Check], test: Option<&SelfTest>) -> String {
    let mut page = Page::default();
    for check in checks {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Problem => "PROBLEM",
        };
        page.labelled(&format!("{status:9}{:11}", check.topic), &check.finding);
        if let Some(remedy) = &check.remedy {
            page.labelled(&" ".repeat(20), remedy);
        }
    }
    let Some(test) = test else { return page.into_text() };
    let SelfTest {
        model,
        engine,
        findings,
        tolerance,
        batched_difference,
        small_step_difference,
        ..
    } = test;
    let engine = engine.name();
    page.paragraph(&format!(
        "Self-test {}: {model} in {engine} on {} differs from llama-cpp on the CPU by at most \
         {batched_difference:.4} over {findings} findings in batches, and {small_step_difference:.4} \
         over 2 in small steps. The tolerance is {tolerance}.",
        if test.passed { "passed" } else { "FAILED" },
        test.placement.device,
    ));
    if !test.passed {
        page.paragraph("Do not rely on this set-up's verdicts. Try F16 weights and an f16 cache; if those fail too, update the driver or use another device.");
    } else if test.is_of_the_reference() {
        page.paragraph("With no GPU, that compares the CPU with itself. For an independent check, add --engine candle.");
    }
    page.into_text()
}
