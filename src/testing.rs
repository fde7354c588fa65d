//! What the unit tests share.

use std::{io::Write, path::PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Third-party data that lies beside the checkout. Where it does not, the test says that it skips.
pub fn shared_data(name: &str) -> Option<PathBuf> {
    let path = std::env::current_dir().unwrap().join("../shared/data").join(name);
    if !path.exists() {
        // Straight to the stream: the test harness hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        writeln!(std::io::stderr(), "SKIPPED {test}: ../shared/data/{name} is absent").unwrap();
    }
    path.exists().then_some(path)
}

pub fn file_with(bytes: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}
