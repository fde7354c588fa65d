//! The command's handle on a worker process: it sends instructions, and tells when and why the worker died.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStderr, Command, Stdio},
    sync::{
        LazyLock,
        atomic::Ordering,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::de::DeserializeOwned;

use super::{
    protocol::{COMMAND, Event, Instruction},
    watch::Watch,
};
use crate::{
    engine::{KernelChecks, Survey},
    machine::{self, files, interrupt::INTERRUPTED},
    progress::Waiting,
    read::pattern,
    text::printable,
};

const OPENMP_SPINS: &str = "1000";
const MOMENT: Duration = Duration::from_millis(100);

/// CUDA, Vulkan, Metal, ggml, C++ and Rust report a lack of memory only in words.
static LACK_OF_MEMORY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)out.?of.?(device|host)?.?memory|insufficient memory|(failed|unable) to allocate|cannot allocate|allocation failed|alloc_failed|bad_alloc|memory allocation of",
    )
});

/// Why a worker is gone.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Died {
    pub cause: String,
    pub is_out_of_memory: bool,
}

impl Died {
    /// The cause may quote what a library or a driver said.
    pub fn of(cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { is_out_of_memory: LACK_OF_MEMORY.is_match(&cause), cause }
    }
}

/// Lists the devices in a worker, because a broken driver can end the process that asks it.
pub fn survey() -> Result<Survey> {
    Worker::spawn(&[])?.call(&Instruction::Survey)
}

/// Checks our kernels in a worker, because a faulty one can end the process that runs it.
pub fn check_kernels() -> Result<Option<KernelChecks>> {
    Worker::spawn(&[])?.call(&Instruction::CheckKernels)
}

pub fn quantize(from: &Path, to: &Path, quantization: &str, matrix: Option<&Path>) -> Result<()> {
    Worker::spawn(&[])?.call(&Instruction::Quantize {
        from: from.into(),
        to: to.into(),
        quantization: quantization.to_owned(),
        matrix: matrix.map(Into::into),
    })
}

pub struct Worker {
    child: Child,
    instructions: Sender<Vec<u8>>,
    watch: Watch,
    events: Receiver<Event>,
    last_words: Option<JoinHandle<String>>,
    memory_kills_before: Option<u64>,
}

impl Worker {
    /// The worker gets these variables in its environment, beside ours.
    pub fn spawn(variables: &[(&str, String)]) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(COMMAND).envs(variables.iter().cloned()).env("RUST_BACKTRACE", "0");
        // ggml would start a debugger when it aborts.
        command.env("GGML_NO_BACKTRACE", "1");
        // OpenMP's threads spin for milliseconds at each barrier. Beside other work, that takes
        // the core from the very thread that they wait for.
        let is_set = |name| std::env::var_os(name).is_some();
        if !is_set("OMP_WAIT_POLICY") && !is_set("GOMP_SPINCOUNT") {
            command.env("GOMP_SPINCOUNT", OPENMP_SPINS);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot start the worker process")?;
        let mut input = child.stdin.take().expect("piped");
        let output = child.stdout.take().expect("piped");
        let errors = child.stderr.take().expect("piped");

        // A write to a full pipe waits, and would keep a stall or Ctrl-C from being seen.
        let (instructions, lines) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || lines.into_iter().try_for_each(|line| input.write_all(&line)));
        let (sender, events) = mpsc::channel();
        thread::spawn(move || {
            // A driver may print here too, so a line that is no event is passed over.
            let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_slice(&line).ok())
                .try_for_each(|event| sender.send(event).ok())
        });
        Ok(Self {
            child,
            instructions,
            events,
            watch: Watch::default(),
            memory_kills_before: machine::memory_kills(),
            last_words: Some(thread::spawn(|| last_lines(errors))),
        })
    }

    /// Sending never fails: a worker that is gone shows as such when its events end.
    pub fn send(&mut self, instruction: &Instruction) {
        let mut line = Vec::new();
        files::write_line(&mut line, instruction).ok();
        self.instructions.send(line).ok();
    }

    /// Returns the next event, or `None` if there is none for a moment.
    pub fn poll(&mut self) -> Result<Option<Event>, Died> {
        if INTERRUPTED.load(Ordering::Relaxed) {
            return Err(Died::of("interrupted"));
        }
        match self.events.recv_timeout(MOMENT) {
            Ok(Event::Failed { cause, is_out_of_memory: true }) => {
                Err(Died { cause, is_out_of_memory: true })
            }
            Ok(Event::Failed { cause, .. }) => Err(Died::of(cause)),
            Ok(Event::Stepped) => {
                self.watch.heard_step();
                Ok(None)
            }
            Ok(event) => {
                self.watch.heard();
                Ok(Some(event))
            }
            Err(RecvTimeoutError::Timeout) => {
                match self.watch.waited(MOMENT, || machine::processor_time(self.child.id())) {
                    Some(silence) => Err(Died::of(format!(
                        "the engine stalled: it made no progress for {} seconds",
                        silence.as_secs()
                    ))),
                    None => Ok(None),
                }
            }
            Err(RecvTimeoutError::Disconnected) => Err(self.cause_of_death()),
        }
    }

    fn cause_of_death(&mut self) -> Died {
        let status = match self.child.wait() {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        if status.contains("SIGKILL") && machine::memory_kills() > self.memory_kills_before {
            let cause = "the system ran out of memory and killed the engine".to_owned();
            return Died { cause, is_out_of_memory: true };
        }
        let words = self.last_words.take().and_then(|reader| reader.join().ok());
        Died::of(format!("the engine died ({status}){}", words.unwrap_or_default()))
    }

    /// Sends an instruction and waits for its result. If the worker dies, the error is a `Died`.
    pub fn call<T: DeserializeOwned>(&mut self, instruction: &Instruction) -> Result<T> {
        self.call_counting(instruction, || ())
    }

    /// Like `call`, and calls `on_finding` for each finding that the worker takes meanwhile.
    pub fn call_counting<T: DeserializeOwned>(
        &mut self,
        instruction: &Instruction,
        mut on_finding: impl FnMut(),
    ) -> Result<T> {
        self.send(instruction);
        let mut waiting = None;
        loop {
            match self.poll()? {
                Some(Event::Done(result)) => return Ok(serde_json::from_str(result.get())?),
                Some(Event::Noted(line)) => eprintln!("{}", printable(&line)),
                Some(Event::Admitted) => on_finding(),
                Some(other) => bail!("the worker sent {other:?} out of turn"),
                None => {
                    if let Some(task) = instruction.long_task() {
                        waiting.get_or_insert_with(Waiting::new).tick(task);
                    }
                }
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.child.kill().ok();
        // The worker's memory must be free for the next one, but a worker that hangs in a driver never ends.
        for _ in 0..6000 {
            if !matches!(self.child.try_wait(), Ok(None)) {
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// The last two lines of the worker's standard error, each after a colon.
fn last_lines(errors: ChildStderr) -> String {
    let mut last = [String::new(), String::new()];
    for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        // An assertion starts with its source file's path on the machine that built it.
        let line = line.trim();
        let line = match line.split_once(": ") {
            Some((place, _)) if place.starts_with('/') => {
                &line[place.rfind('/').unwrap_or(0) + 1..]
            }
            _ => line,
        };
        if !line.is_empty() {
            last = [std::mem::take(&mut last[1]), format!(": {line}")];
        }
    }
    last.concat()
}

#[cfg(test)]
#[test]
fn a_lack_of_memory_is_known_in_each_librarys_words() {
    for words in [
        "CUDA error: out of memory",
        "CUDA error: the resource allocation failed",
        "CUBLAS_STATUS_ALLOC_FAILED",
        "vk::Device::allocateMemory: ErrorOutOfDeviceMemory",
        "error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)",
        "unable to allocate CUDA0 buffer",
        "std::bad_alloc",
        "memory allocation of 64 bytes failed",
    ] {
        assert!(Died::of(words).is_out_of_memory, "{words}");
    }
    assert!(!Died::of("CUDA error: an illegal memory access was encountered").is_out_of_memory);
}
