//! Shows progress on standard error: a bar on a terminal, an occasional line in a log.

use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

const LOG_INTERVAL: Duration = Duration::from_secs(15);

pub struct Progress {
    bar: ProgressBar,
    task: String,
    /// The name of the items that are counted, or `None` if bytes are counted.
    unit: Option<&'static str>,
    total: u64,
    done_before: u64,
    started: Instant,
    logged: Instant,
}

impl Progress {
    pub fn of_bytes(task: impl Into<String>, done: u64, total: u64) -> Self {
        Self::new(task.into(), None, done, total)
    }

    pub fn of_items(task: &str, unit: &'static str, done: usize, total: usize) -> Self {
        Self::new(task.to_owned(), Some(unit), done as u64, total as u64)
    }

    fn new(task: String, unit: Option<&'static str>, done: u64, total: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:20} {wide_msg}").expect("a fixed template");
        let bar = ProgressBar::new(total).with_style(style).with_position(done);
        let now = Instant::now();
        let progress =
            Self { bar, task, unit, total, done_before: done, started: now, logged: now };
        progress.bar.set_message(progress.line());
        progress
    }

    pub fn advance(&mut self, amount: u64) {
        self.bar.inc(amount);
        if !self.bar.is_hidden() {
            self.bar.set_message(self.line());
        } else if self.logged.elapsed() > LOG_INTERVAL {
            self.logged = Instant::now();
            eprintln!("{}", self.line());
        }
    }

    /// Prints a line that stays on the screen, above the bar.
    pub fn note(&self, line: &str) {
        self.bar.suspend(|| eprintln!("{line}"));
    }

    fn line(&self) -> String {
        let done = self.bar.position();
        let total = self.total;
        let count = match self.unit {
            Some(unit) => format!("{done} of {total} {unit}"),
            None => format!("{} of {}", HumanBytes(done), HumanBytes(total)),
        };
        // The estimate uses the mean rate so far. Batches finish in bursts, so a recent rate jumps.
        let left_per_done = total.saturating_sub(done) as f64 / (done - self.done_before) as f64;
        match Duration::try_from_secs_f64(self.started.elapsed().as_secs_f64() * left_per_done) {
            Ok(left) => format!("{}: {count}, about {} left", self.task, HumanDuration(left)),
            Err(_) => format!("{}: {count}", self.task),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Shows the time spent on work whose length is not known.
pub struct Waiting {
    bar: ProgressBar,
    logged: Instant,
}

impl Waiting {
    pub fn new() -> Self {
        Self { bar: ProgressBar::new_spinner(), logged: Instant::now() }
    }

    pub fn tick(&mut self, task: &str) {
        let line = format!("{task}, {} s so far", self.bar.elapsed().as_secs());
        if !self.bar.is_hidden() {
            self.bar.set_message(line);
            self.bar.tick();
        } else if self.logged.elapsed() > LOG_INTERVAL {
            self.logged = Instant::now();
            eprintln!("{line}");
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
