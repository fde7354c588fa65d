use anyhow::Result;
use serde_json::json;

use super::{Outcome, hardware::HardwareFlags, output::Output, work::cache_type};
use crate::{
    doctor::{self, Check, Status},
    engine::{Hardware, Kind},
    import::Selection,
    machine::{self, Host, Seal},
    model::Spec,
    record::{CacheType, Mode, Settings},
    render::Page,
    run::{
        self, Request,
        self_test::{self, SelfTest},
    },
    task,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also check the device's probabilities against the CPU's, on eight findings
    #[arg(long)]
    self_test: bool,
    /// The model for that. A quantized one differs more, since devices round differently
    #[arg(long, default_value = "smollm2-135m:F16", requires = "self_test")]
    model: String,
    /// The type of the device's cache [default: f16]
    #[arg(long, value_enum, value_name = "TYPE", requires = "self_test")]
    cache_type: Option<CacheType>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hardware: HardwareFlags,
}

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    let (output, hardware) = (arguments.output, Hardware::from(arguments.hardware));
    let (host, installed, survey) = (Host::detect(), machine::installed_gpus(), run::survey());
    let kernels = survey.is_ok().then(run::check_kernels);
    let checks = doctor::examine(&host, &installed, &survey, kernels.as_ref(), seal);
    let test = arguments.self_test.then(|| {
        let cache_type = cache_type(arguments.cache_type, hardware.engine)?;
        let settings = Settings { limit: Some(8), cache_type, ..task::settings(Mode::Verdict) };
        let request = Request::new(
            Selection::of("demo".as_ref()),
            Some(Spec::parse(&arguments.model)?),
            settings,
        );
        self_test::run(&Request { hardware, ..request }, seal)
    });
    let tested = test.as_ref().and_then(|test| test.as_ref().ok());
    let ok = checks.iter().all(|check| check.status != Status::Problem)
        && (test.is_none() || tested.is_some_and(|test| test.passed));
    let result = json!({"ok": ok, "hardware": host, "installed_gpus": installed, "llama_cpp": survey.ok(), "kernel_checks": kernels.and_then(Result::ok), "checks": checks, "self_test": tested});
    output.print(&result, || to_text(&checks, tested))?;
    test.transpose().map(|_| Outcome::success_if(ok))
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
        check.remedy.iter().for_each(|remedy| page.labelled(&" ".repeat(20), remedy));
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
    page.paragraph(&format!(
        "Self-test {}: {model} in {engine} on {} differs from llama-cpp on the CPU by at most \
         {batched_difference:.4} over {findings} findings in batches, and {small_step_difference:.4} \
         over 2 in small steps. The tolerance is {tolerance}.",
        if test.passed { "passed" } else { "FAILED" },
        test.placement.device,
    ));
    if !test.passed {
        page.paragraph("Do not rely on this set-up's verdicts. Try F16 weights and an f16 cache; if those fail too, update the driver or use another device.");
    } else if test.placement.gpu.is_none()
        && test.placement.own_kernels.is_none()
        && *engine == Kind::LlamaCpp.name()
    {
        page.paragraph("With no GPU, that compares the CPU with itself. For an independent check, add --engine candle.");
    }
    page.into_text()
}
