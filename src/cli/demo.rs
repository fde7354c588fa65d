//! `demo`: runs a small model on the bundled findings, beside what labels alone can teach.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use super::{
    Outcome,
    flags::{model::PromptFlags, resolve::Choices, values::up_to},
    output::Output,
};
use crate::{
    analysis::{Study, Summary},
    answer::AnswererSpec,
    doctor::advice::next_step,
    engine::Kind,
    import::Selection,
    job::{Request, Task, Triage},
    machine::Seal,
    model::{Places, Spec, Store},
    record::{Defaults, Prices, StoredRun},
    render::{Page, row},
    report::{Printable, export::Export},
    run::RunOptions,
    score::{Criteria, Key, Options},
    text::decimal,
    train::{Encoder, Method, Training, train},
};

const SMOKE_MODEL: &str = "smollm2-135m";

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory [default: a new one in AIRGAUGE_HOME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Take only the first N of the suite's 24 findings
    #[arg(long, value_name = "N", value_parser = up_to(24))]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    Kind::default().build()?;
    let store = Store::from_environment()?;
    pull_if_absent(&Spec::parse(SMOKE_MODEL)?)?;
    let seal = Seal::apply();

    let now = jiff::Timestamp::now().strftime("demo-%Y%m%d-%H%M%S").to_string();
    let out = arguments.out.unwrap_or_else(|| store.home.join("runs").join(now));
    let run = ask_the_model(&out, arguments.limit, &seal)?;
    let summary = Summary::of_run(&run, Options::default(), Prices::default())?;
    let words = learn_words(&out.join("words"), &seal)?;
    let next_step = run.segments.last().map(next_step).transpose()?;
    let advice = what_labels_teach(&words)? + &next_step.unwrap_or_default();
    arguments.output.print(&summary.to_json(), || format!("{}\n{advice}", summary.to_text()))?;
    if arguments.output.json {
        eprint!("{advice}");
    }
    let study = Study::new(
        vec![(run, Prices::default()), (words, Prices::default())],
        &[],
        (Vec::new(), None),
        Criteria::default(),
        0,
    )?;
    let export = Export::page();
    let page = out.join("report.html");
    export.save(&study, &page)?;
    eprintln!("Open the report in a browser: {}", page.display());
    Ok(Outcome::success_if(summary.complete))
}

fn ask_the_model(out: &Path, limit: Option<usize>, seal: &Seal) -> Result<StoredRun> {
    let mut defaults = Defaults::in_folder(out)?;
    let choices = Choices {
        model: Some(SMOKE_MODEL.to_owned()),
        prompting: PromptFlags { limit, ..PromptFlags::default() },
        ..Choices::default()
    };
    let triage = Triage {
        findings: Selection { limit, ..Selection::of("demo".as_ref()) },
        answerer: AnswererSpec::Model(choices.into_spec(&mut defaults)?),
        ledger: None,
        append_to: None,
        annotates: false,
        change: None,
    };
    let request = Request {
        task: Task::Triage(Box::new(triage)),
        options: RunOptions { defaults, ..RunOptions::default() },
        out: Some(out.to_owned()),
    };
    Ok(request.carry_out(seal)?.answered.expect("only a ledger can leave nothing to run").run)
}

fn learn_words(out: &Path, seal: &Seal) -> Result<StoredRun> {
    let training = Training {
        findings: Selection::of("starter".as_ref()),
        method: Some(Method::Classifier(Encoder::Words)),
        hold_out: None,
        reserve: 0.0,
        seed: 0,
    };
    Ok(train(&training, out, seal)?.run)
}

fn what_labels_teach(words: &StoredRun) -> Result<String> {
    let scores = words.scored(Options::default())?.scores;
    let mut page = Page::default();
    let of_baseline =
        |name| scores.baselines.get(name).and_then(|metrics| metrics[Key::BalancedOts.key()]);
    page.paragraph(&format!(
        "That model was asked cold. Labels can teach more, with no model at all. On the {} findings of `starter`, which \
         are synthetic and model-labelled, and not those above, balanced OTS is:",
        scores.counts.labelled
    ));
    page.facts(&[
        row!["Sending everything to review", decimal(of_baseline("always-inc"))],
        row!["History: what the rule's other cases were labelled", decimal(of_baseline("history"))],
        row!["Words, learned from the other cases", decimal(scores.metric(Key::BalancedOts).value)],
    ]);
    page.paragraph("Try your own labelled alerts with `airgauge learn FILE --out runs/learned`.");
    Ok(page.into_text() + "\n")
}

/// Pulls in a child process, so that the process which reads findings never opens a connection.
fn pull_if_absent(model: &Spec) -> Result<()> {
    if Places::of(model)?.can_give(model.wanted_quantization()) {
        return Ok(());
    }
    let mut pull = Command::new(std::env::current_exe()?);
    let status = pull.args(["models", "pull", SMOKE_MODEL]).stdout(std::io::stderr()).status()?;
    ensure!(status.success(), "the demo needs {SMOKE_MODEL}, and could not pull it");
    Ok(())
}
