//! The worker's side.

use std::{
    any::Any,
    io::{self, BufRead},
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::Instant,
};

use anyhow::{Context, Result, bail};

use super::{Event, Instruction, Loaded, Setup, Size, bench};
use crate::{
    decode::{self, Scheduler},
    engine::{self, Demand, Engine, Feed, Token},
    machine::{self, Seal, files},
    model::{ImportanceMatrix, Quantization},
    task::{Auditor, Question, Solver, Triage},
};

pub fn serve(seal: Seal) -> Result<()> {
    // Ctrl-C reaches the whole process group. The command decides, and closes the pipe.
    ctrlc::set_handler(|| ())?;
    decode::on_progress(|| tell(Event::Stepped));
    let requests = listen();
    let outcome = match requests.recv()? {
        Instruction::Quantize { from, to, quantization, matrix } => quantize(
            Path::new(&from),
            Path::new(&to),
            &quantization,
            matrix.as_ref().map(Path::new),
        ),
        Instruction::Survey => engine::survey().map(|survey| tell(Event::Surveyed(survey))),
        Instruction::CheckKernels => {
            engine::check_kernels().map(|checks| tell(Event::KernelsChecked(checks)))
        }
        Instruction::Load(setup) => answer(&setup, seal, requests),
        other => bail!("a worker cannot start with {other:?}"),
    };
    outcome.or_else(|error| {
        tell(Event::Failed(format!("{error:#}")));
        Ok(())
    })
}

/// Ends the process as soon as the pipe closes, even in the middle of a step.
fn listen() -> Receiver<Instruction> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        for request in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            sender.send(request).ok();
        }
        machine::exit_at_once();
    });
    receiver
}

fn tell(event: Event) {
    if files::write_line(io::stdout().lock(), &event).is_err() {
        machine::exit_at_once();
    }
}

fn quantize(from: &Path, to: &Path, quantization: &str, matrix: Option<&Path>) -> Result<()> {
    let matrix = matrix.map(|path| ImportanceMatrix::read(path, from)).transpose()?;
    engine::quantize(from, to, Quantization::derivable(quantization)?, matrix.as_ref())?;
    tell(Event::Quantized);
    Ok(())
}

fn answer(setup: &Setup, seal: Seal, requests: Receiver<Instruction>) -> Result<()> {
    let began = Instant::now();
    let tokenizer = setup.tokenizer()?;
    let (adds_bos, task) = (tokenizer.vocabulary().adds_bos, setup.solver(tokenizer)?);
    let task: Arc<dyn Solver> = task.into();
    let any: &dyn Any = &*task;
    let triage = any.downcast_ref::<Triage>();
    tell(Event::Loaded(Loaded {
        probe_cells: triage.map_or(0, Triage::probe_cells),
        seal,
        engine_build: setup.hardware.engine.build()?,
        adds_bos,
        shared_tokens: task.prefix().len(),
        load_s: began.elapsed().as_secs_f64(),
    }));

    let mut last_prompt = Vec::new();
    let demand = loop {
        tell(match requests.recv()? {
            Instruction::CheckDevices => setup.open().map(|_| Event::DevicesChecked)?,
            Instruction::Show(question) => {
                Event::Shown(task.show(&question).map_err(|failure| failure.message))
            }
            Instruction::Measure(question) => {
                Event::Measured(task.cells(&question).map(|(own_tokens, prompt)| {
                    let shared_tokens = decode::tree::shared_start(&last_prompt, &prompt);
                    last_prompt = prompt;
                    Size { own_tokens, shared_tokens, prompt_tokens: last_prompt.len() }
                }))
            }
            Instruction::Split(project) => {
                let auditor: &Auditor = any.downcast_ref().context("only an audit has projects")?;
                Event::Split(auditor.parts(project))
            }
            Instruction::Bench(order) => {
                let triage = triage.context("only triage has a benchmark")?;
                let (measured, records) =
                    bench::measure(setup, triage, order, &|line| tell(Event::Noted(line)))?;
                Event::Benched(Box::new(measured), records)
            }
            Instruction::SumColumns { questions, marks, to } => {
                let triage = triage.context("only findings make a matrix")?;
                Event::Summed {
                    tokens: sum_columns(setup, triage, &questions, marks, Path::new(&to))?,
                }
            }
            Instruction::Start(demand) => break demand,
            _ => bail!("a worker must be started before it is asked"),
        });
    };
    let began = Instant::now();
    let (engine, placement) = setup.open()?.start(&demand)?;
    let allocation_s = began.elapsed().as_secs_f64();
    let mut scheduler =
        Scheduler::new(engine, task.prefix().to_vec()).context("the warm-up failed")?;
    tell(Event::Started {
        placement: Box::new(placement),
        allocation_s,
        warmup_s: began.elapsed().as_secs_f64() - allocation_s,
    });

    let requests = prepared(task.clone(), requests);
    // A round's clock starts with its first question, not while the worker idles.
    while let Ok(first) = requests.recv() {
        if let Instruction::Probe = first {
            let answers = triage.map(|triage| triage.probe(&mut scheduler)).transpose()?;
            tell(Event::Probed(answers.unwrap_or_default()));
            continue;
        }
        if let Instruction::Pace(room) = first {
            tell(Event::Paced(scheduler.pace(room)?));
            continue;
        }
        answer_round(&*task, &mut scheduler, std::iter::once(first).chain(&requests))?;
        tell(Event::Drained);
    }
    Ok(())
}

/// The instructions count once, or they would outweigh the findings. Returns the tokens that counted.
fn sum_columns(
    setup: &Setup,
    triage: &Triage,
    questions: &[Question],
    marks: String,
    to: &Path,
) -> Result<usize> {
    let prompt = |question: &Question| match triage.job(question) {
        Ok(job) => Ok(job.prompt),
        Err(failure) => bail!("{}: {}", question.id, failure.message),
    };
    let prompts: Vec<_> = questions.iter().map(prompt).collect::<Result<_>>()?;
    let prefix = &triage.prefix;
    let own_tokens = prompts.iter().map(|prompt| triage.unshared(prompt)).max().unwrap_or(1);
    let step_tokens = setup.hardware.step_tokens.or(Some(512));
    let demand = Demand {
        own_tokens,
        step_tokens,
        streams: 1,
        sums_columns: true,
        ..setup.demand(prefix.len())
    };
    let mut engine = setup.open()?.start(&demand)?.0;
    let mut tokens = 0;
    let mut read = |engine: &mut dyn Engine, sequence, start: usize, all: &[Token]| {
        let step = engine.limits().step_tokens;
        for (position, some) in (start..).step_by(step).zip(all[start..].chunks(step)) {
            engine.step(&[Feed::new(sequence, position, some, false)])?;
            tokens += some.len();
            tell(Event::Stepped);
        }
        anyhow::Ok(())
    };
    read(&mut *engine, 0, 0, prefix)?;
    for prompt in &prompts {
        let start = prompt.len() - triage.unshared(prompt);
        if start > 0 {
            engine.copy_sequence(0, 1);
        }
        read(&mut *engine, 1, start, prompt)?;
        engine.drop_sequence(1)?;
        tell(Event::Admitted);
    }
    let sums = engine.take_column_sums().context("only --engine llama-cpp makes a matrix")?;
    let mut file = io::BufWriter::new(files::private().write(true).truncate(true).open(to)?);
    sums.write(&mut file, marks, prompts.len(), tokens).map(|()| tokens)
}

/// So that the engine does not wait for the tokenizer.
fn prepared(task: Arc<dyn Solver>, requests: Receiver<Instruction>) -> Receiver<Instruction> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut request in requests {
            if let Instruction::Ask(question) = &mut request {
                task.prepare(question);
            }
            sender.send(request).ok();
        }
    });
    receiver
}

fn answer_round(
    task: &dyn Solver,
    scheduler: &mut Scheduler,
    requests: impl Iterator<Item = Instruction>,
) -> Result<()> {
    let report = |record| {
        tell(Event::Answered { record: Box::new(record), peak_memory: machine::peak_memory() })
    };
    let questions = requests.map_while(|request| match request {
        Instruction::Ask(question) => Some(question),
        _ => None,
    });
    task.answer(scheduler, &mut questions.inspect(|_| tell(Event::Admitted)), &report)
}
