//! What a command prints on standard output: a page, JSON, or JSON Lines.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{render::Page, report::Printable, trial::remainder::Remainder};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    /// Prints a result and makes standard output private, because scores come with the models'
    /// reasons, which quote the evidence.
    /// Prints figures that are of the findings with no precedent, if `remainder` says so.
    pub fn print_behind(
        self,
        remainder: Option<Remainder>,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        let Some(remainder) = remainder else { return self.print(value, text) };
        let mut value = serde_json::to_value(value)?;
        value["remainder"] = serde_json::to_value(remainder)?;
        let mut page = Page::default();
        page.paragraph(&remainder.in_words());
        self.print(&value, || format!("{}\n{}", page.into_text(), text()))
    }

    pub fn show(self, result: &impl Printable) -> Result<()> {
        crate::machine::files::make_stdout_private();
        self.print(&result.to_json(), || result.to_text())
    }

    pub fn print(self, value: &impl Serialize, as_text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? + "\n" } else { as_text() };
        match io::stdout().lock().write_all(text.as_bytes()) {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.context("cannot write to standard output"),
        }
    }
}

/// Standard output, which ends the program quietly once nobody reads it.
pub struct Stdout(());

impl Stdout {
    /// Opens standard output for text that may hold evidence, and makes it private.
    pub fn private() -> BufWriter<Self> {
        crate::machine::files::make_stdout_private();
        BufWriter::with_capacity(1 << 16, Self(()))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(stop_if_unread)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(stop_if_unread)
    }
}

/// JSON Lines on standard output.
pub struct Lines(BufWriter<Stdout>);

impl Lines {
    pub fn new() -> Self {
        Self(Stdout::private())
    }

    pub fn print(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, value)?;
        self.0.write_all(b"\n")
    }

    pub fn finish(mut self) -> Result<()> {
        self.0.flush().context("cannot write to standard output")
    }
}

fn stop_if_unread(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        crate::machine::exit_at_once();
    }
    error
}
