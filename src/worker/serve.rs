//! The worker's side: it obeys instructions until its standard input closes.

use std::{
    io::{self, BufRead},
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::Instant,
};

use anyhow::{Result, bail};
use serde::Serialize;

use super::{
    bench,
    counting::TokenCounter,
    matrix,
    protocol::{Event, Instruction, Loaded, Started},
    setup::Setup,
    tuning,
};
use crate::{
    decode::{self, Scheduler},
    engine::{self, Demand, Model, OutOfMemory},
    machine::{self, Seal, files},
    model::{ImportanceMatrix, Quantization},
    task::{AnySolver, Reply},
};

pub fn serve(seal: Seal) -> Result<()> {
    // Ctrl-C reaches the whole process group. The command decides, and closes the pipe.
    ctrlc::set_handler(|| ())?;
    decode::on_progress(|| tell(Event::Stepped));
    if let Err(error) = obey(seal, listen()) {
        let is_out_of_memory = error.is::<OutOfMemory>();
        tell(Event::Failed { cause: format!("{error:#}"), is_out_of_memory });
    }
    Ok(())
}

/// Ends the process as soon as the pipe closes, even in the middle of a step.
fn listen() -> Receiver<Instruction> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        for instruction in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            sender.send(instruction).ok();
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

fn done(result: impl Serialize) -> Result<()> {
    tell(Event::Done(serde_json::value::to_raw_value(&result)?));
    Ok(())
}

fn obey(seal: Seal, instructions: Receiver<Instruction>) -> Result<()> {
    match instructions.recv()? {
        Instruction::Quantize { from, to, quantization, matrix } => {
            let from = Path::new(&from);
            let matrix =
                matrix.map(|path| ImportanceMatrix::read(path.as_ref(), from)).transpose()?;
            let quantization = Quantization::derivable(&quantization)?;
            engine::quantize(from, to.as_ref(), quantization, matrix.as_ref())?;
            done(())
        }
        Instruction::Survey => done(engine::survey()?),
        Instruction::CheckKernels => done(engine::check_kernels()?),
        Instruction::Load(setup) => {
            let solver = Arc::new(load(&setup, seal)?);
            let scheduler = obey_until_started(&setup, &solver, &instructions)?;
            obey_with_engine(&setup, &solver, scheduler, tokenized(solver.clone(), instructions))
        }
        other => bail!("a worker cannot start with {other:?}"),
    }
}

fn load(setup: &Setup, seal: Seal) -> Result<AnySolver> {
    let began = Instant::now();
    let tokenizer = setup.hardware.engine.load_vocabulary(setup.weights.as_ref())?;
    let adds_bos = tokenizer.vocabulary().adds_bos;
    let Setup { template, prompt, settings, context, .. } = setup;
    let solver = AnySolver::new(tokenizer, template, prompt, settings, *context)?;
    done(Loaded {
        seal,
        engine_build: setup.hardware.engine.build()?,
        adds_bos,
        shared_tokens: solver.prefix().len(),
        probe_cells: solver.triage().map_or(0, |triage| triage.probe_cells()),
        load_s: began.elapsed().as_secs_f64(),
    })?;
    Ok(solver)
}

fn obey_until_started(
    setup: &Setup,
    solver: &AnySolver,
    instructions: &Receiver<Instruction>,
) -> Result<Scheduler> {
    let mut counter = TokenCounter::new(solver, setup.hardware.threads())?;
    let note = |line| tell(Event::Noted(line));
    // A model whose arrangements were tried has its weights loaded, and is the one that starts.
    let mut tried_model = None;
    loop {
        match instructions.recv()? {
            Instruction::CheckDevices => {
                setup.open()?;
                done(())?;
            }
            Instruction::Show(questions) => done(counter.show(&questions))?,
            Instruction::Measure(questions) => done(counter.measure(&questions))?,
            Instruction::Split(project) => done(solver.auditor()?.parts(project))?,
            Instruction::Bench(order) => {
                done(bench::measure(setup, solver.triage()?, order, &note)?)?;
            }
            Instruction::MakeMatrix(order) => {
                done(matrix::make(setup, solver.triage()?, order, tell)?)?;
            }
            Instruction::TryArrangements(sample) => {
                let model = tried_model.insert(setup.open()?);
                done(tuning::try_arrangements(&**model, setup, solver.triage()?, &sample, &note)?)?;
            }
            Instruction::Start(demand) => {
                return start(setup, tried_model, solver, &demand, instructions);
            }
            _ => bail!("a worker must be started before it is asked"),
        }
    }
}

fn start(
    setup: &Setup,
    opened: Option<Box<dyn Model>>,
    solver: &AnySolver,
    demand: &Demand,
    instructions: &Receiver<Instruction>,
) -> Result<Scheduler> {
    let began = Instant::now();
    let model = match opened {
        Some(model) => model,
        None => setup.open()?,
    };
    let (engine, placement) = model.start(demand)?;
    done(Started { placement, allocation_s: began.elapsed().as_secs_f64() })?;

    let Instruction::WarmUp = instructions.recv()? else {
        bail!("a worker must warm up before it is asked")
    };
    let began = Instant::now();
    let scheduler = Scheduler::new(engine, solver.prefix().to_vec())
        .map_err(|error| error.context("the warm-up failed"))?;
    done(began.elapsed().as_secs_f64())?;
    Ok(scheduler)
}

/// Tokenizes each question on another thread, so that the engine does not wait for the tokenizer.
fn tokenized(solver: Arc<AnySolver>, instructions: Receiver<Instruction>) -> Receiver<Instruction> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut instruction in instructions {
            if let Instruction::Ask(question) = &mut instruction {
                solver.prepare(question);
            }
            sender.send(instruction).ok();
        }
    });
    receiver
}

fn obey_with_engine(
    setup: &Setup,
    solver: &AnySolver,
    mut scheduler: Scheduler,
    instructions: Receiver<Instruction>,
) -> Result<()> {
    // A round's clock starts with its first question, not while the worker idles.
    while let Ok(first) = instructions.recv() {
        match first {
            Instruction::AnswerProbes => done(solver.triage()?.answer_probes(&mut scheduler)?)?,
            Instruction::EmbedProbes => done(solver.triage()?.embed_probes(&mut scheduler)?)?,
            Instruction::Pace(most_tokens) => done(scheduler.pace(most_tokens)?)?,
            first => {
                let round = std::iter::once(first).chain(&instructions);
                answer_round(setup, solver, &mut scheduler, round)?;
                tell(Event::Drained);
            }
        }
    }
    Ok(())
}

/// Answers questions until an instruction comes that is no question.
fn answer_round(
    setup: &Setup,
    solver: &AnySolver,
    scheduler: &mut Scheduler,
    instructions: impl Iterator<Item = Instruction>,
) -> Result<()> {
    let report = |reply| tell(Event::Answered { reply, peak_memory: machine::peak_memory() });
    let questions = instructions.map_while(|instruction| match instruction {
        Instruction::Ask(question) => Some(question),
        _ => None,
    });
    let questions = &mut questions.inspect(|_| tell(Event::Admitted));
    if setup.gives_states() {
        solver.triage()?.embed(scheduler, questions, &report)
    } else {
        solver.answer(scheduler, questions, &|record| report(Reply::from(record)))
    }
}
