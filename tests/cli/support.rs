//! What all tests share. A `Desk` is a throwaway folder in which a test calls `airgauge`, and
//! `Finished` is the result of a call. A `Snapshot` lets tests share a slow setup.

use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::LazyLock,
    time::Duration,
};

use serde_json::{Value, json};

/// The smoke model, which is small enough for tests to run.
pub const MODEL: &str = "smollm2-135m:Q4_0";

/// A store with the smoke model, kept beside the build. Each test run derives its Q4_0 file anew.
pub static STORE: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("store");
    let models = |action| airgauge(&home).args(["models", action, MODEL]).output().unwrap();
    Finished::from(models("pull")).exits(0);
    fs::remove_file(home.join(SHELF).join("derived-Q4_0.gguf")).ok();
    home
});

/// The smoke model's folder within a store.
pub const SHELF: &str = "models/huggingfacetb--smollm2-135m-instruct";

pub fn airgauge(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_airgauge"));
    command.env("AIRGAUGE_HOME", home).env("RUST_BACKTRACE", "1");
    command.env("AIRGAUGE_KEY_PASSWORD", "");
    command.env("HF_HUB_CACHE", home.join("hub")).env("OLLAMA_MODELS", home.join("ollama"));
    command
}

/// A folder to work in, with a short prompt.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        desk.write("prompt.txt", "Triage this finding as TP, Inc or FP, in JSON.");
        desk
    }

    /// Writes a custom prompt that is long enough to make the smoke model answer in the format.
    pub fn write_long_prompt(&self) {
        self.write(
            "prompt.txt",
            format!("Be careful.\n{}", include_str!("../../prompts/triage-v1.txt")),
        );
    }

    pub fn with_suite(findings: usize) -> Self {
        let desk = Self::new();
        let label = |id: usize| ["TP", "Inc", "FP"][id % 3];
        let finding = |id| json!({"id": format!("f{id}"), "evidence": {"file": format!("{id}.exe")}, "label": label(id)});
        desk.write_lines("suite.jsonl", (0..findings).map(finding));
        desk
    }

    /// Makes a desk whose folder `own` holds the smoke model, with one of its JSON files changed.
    pub fn with_checkpoint(file: &str, change: impl FnOnce(&mut Value)) -> Self {
        let desk = Self::with_suite(1);
        let shelf = STORE.join(SHELF);
        fs::create_dir(desk.path("own")).unwrap();
        for name in ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]
            .into_iter()
            .filter(|name| *name != file)
        {
            symlink(shelf.join(name), desk.path("own").join(name)).unwrap();
        }
        let mut json = serde_json::from_slice(&fs::read(shelf.join(file)).unwrap()).unwrap();
        change(&mut json);
        desk.write_lines(&format!("own/{file}"), [json]);
        desk
    }

    /// Calls `run` on this desk's suite and prompt, with the desk's store.
    pub fn run_own(&self, flags: &str) -> Finished {
        self.call(&format!("run suite.jsonl --prompt prompt.txt --threads 1 --json {flags}"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Changes the lowest bit of one byte of a file. A second call undoes that.
    pub fn flip_bit(&self, name: &str, at: usize) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        bytes[at] ^= 1;
        self.write(name, bytes);
    }

    pub fn write_lines(&self, name: &str, values: impl IntoIterator<Item = Value>) {
        self.write(name, values.into_iter().map(|value| format!("{value}\n")).collect::<String>());
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Reads the whole lines of a file that may be absent or still growing.
    pub fn lines(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn verdicts(&self) -> Vec<Value> {
        self.lines("out/verdicts.jsonl")
    }

    /// Prepares a command that uses the desk's store, which starts empty.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = airgauge(&self.path("home"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    pub fn call(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a script, with `airgauge` on the path and the store that has the smoke model.
    pub fn shell(&self, script: &str) -> Finished {
        let program = Path::new(env!("CARGO_BIN_EXE_airgauge")).parent().unwrap();
        let mut bash = Command::new("bash");
        bash.current_dir(self.0.path()).args(["-ec", script]).env("AIRGAUGE_HOME", &*STORE);
        bash.env("PATH", format!("{}:{}", program.display(), std::env::var("PATH").unwrap()));
        for (key, value) in [("NAME", "test"), ("EMAIL", "test@example.com")] {
            bash.env(format!("GIT_AUTHOR_{key}"), value).env(format!("GIT_COMMITTER_{key}"), value);
        }
        bash.env("GIT_CONFIG_GLOBAL", "/dev/null").env("MODEL", MODEL).output().unwrap().into()
    }

    /// Calls `airgauge` with the store that has the smoke model.
    pub fn call_with_store(&self, arguments: &str) -> Finished {
        self.command(arguments).env("AIRGAUGE_HOME", &*STORE).output().unwrap().into()
    }

    /// Prepares `run` on this desk's suite and prompt, with real weights. The short prompt does not
    /// teach the model the format, so the run is told to go on.
    pub fn run_command(&self, flags: &str) -> Command {
        let model =
            if flags.contains("--model") { String::new() } else { format!("--model {MODEL}") };
        let mut command = self.command(&format!(
            "run suite.jsonl --out out --prompt prompt.txt --threads 1 --keep-going {model} {flags}"
        ));
        command.env("AIRGAUGE_HOME", &*STORE);
        command
    }

    pub fn run(&self, flags: &str) -> Finished {
        self.run_command(flags).output().unwrap().into()
    }

    /// Starts a run, and returns when it has written one more verdict.
    pub fn start(&self, mut command: Command) -> Child {
        let before = self.verdicts().len();
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until(|| self.verdicts().len() > before || child.try_wait().unwrap().is_some());
        child
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut archive = tar::Builder::new(Vec::new());
        archive.follow_symlinks(false);
        archive.append_dir_all(".", self.0.path()).unwrap();
        Snapshot(archive.into_inner().unwrap())
    }
}

/// The files of a desk, held in memory. A desk in a static would never be removed from the disk.
pub struct Snapshot(Vec<u8>);

impl Snapshot {
    /// Copies the files into a new desk. An absolute path in a file still names the old desk.
    pub fn desk(&self) -> Desk {
        let desk = Desk::new();
        tar::Archive::new(&self.0[..]).unpack(desk.0.path()).unwrap();
        desk
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in: {text}");
}

/// Reports a skipped test. It writes straight to the stream, because the test harness hides what a
/// passing test prints.
pub fn skip(cause: &str) {
    let line = format!("SKIPPED {}: {cause}\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    for _ in 0..30_000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
}

pub struct Finished {
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        assert_lacks(&self.stderr, "panicked");
        assert_lacks(&self.stderr, "acktrace");
        self
    }

    #[track_caller]
    pub fn refuses(self, parts: &[&str]) {
        let finished = self.exits(2);
        for part in parts {
            assert_contains(&finished.stderr, part);
        }
        assert_eq!(finished.stdout, "");
    }

    /// Returns standard output, which must fit 100 columns, as one line.
    #[track_caller]
    pub fn page(&self) -> String {
        assert!(self.stdout.lines().all(|line| line.chars().count() <= 100), "{}", self.stdout);
        self.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let printed = serde_json::from_str(&self.stdout).unwrap();
        crate::documented::assert_documented(&printed);
        printed
    }
}

/// Derives `MODEL`'s file if the store lacks it, and returns its path.
pub fn derived_model() -> PathBuf {
    let quantize = airgauge(&STORE).args(["models", "quantize", MODEL, "--json"]).output();
    Finished::from(quantize.unwrap()).exits(0).json()["file"].as_str().unwrap().into()
}

pub fn sha256(path: &Path) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(fs::read(path).unwrap()))
}

/// Finds third-party data beside the checkout, and reports the test as skipped if it is absent.
pub fn shared_data(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(name);
    path.canonicalize().inspect_err(|_| skip(&format!("../shared/data/{name} is absent"))).ok()
}
