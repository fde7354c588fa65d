use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn print(self, value: &impl Serialize, as_text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? + "\n" } else { as_text() };
        match io::stdout().lock().write_all(text.as_bytes()) {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.context("cannot write to standard output"),
        }
    }
}

/// JSON Lines on standard output.
pub struct Lines(BufWriter<io::StdoutLock<'static>>);

impl Lines {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(1 << 16, io::stdout().lock()))
    }

    pub fn print(&mut self, value: &impl Serialize) -> io::Result<()> {
        let written = serde_json::to_writer(&mut self.0, value).map_err(io::Error::from);
        written.and_then(|()| self.0.write_all(b"\n")).map_err(stop_if_unread)
    }

    pub fn finish(mut self) -> Result<()> {
        self.0.flush().map_err(stop_if_unread).context("cannot write to standard output")
    }
}

fn stop_if_unread(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        crate::machine::exit_at_once();
    }
    error
}
