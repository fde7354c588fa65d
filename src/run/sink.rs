//! Takes an answerer's updates, and writes them into the run.

use anyhow::Result;

use super::{answerer::EarlierCost, exposure::Exposures, gauge::Gauge};
use crate::{
    progress::Progress,
    record::{Record, RunWriter, Segment, Task},
    text::printable,
    worker::Update,
};

pub struct Sink<'a> {
    writer: &'a mut RunWriter,
    exposures: &'a Exposures,
    /// Recorded answers have none, since no work is done on them now.
    live: Option<Live>,
}

/// What watches answers being made.
struct Live {
    progress: Progress,
    gauge: Gauge,
    earlier_cost: Option<EarlierCost>,
}

impl<'a> Sink<'a> {
    /// The writer must have begun the segment that the answers belong to.
    pub fn new(
        writer: &'a mut RunWriter,
        exposures: &'a Exposures,
        gauge: Option<Gauge>,
        earlier_cost: Option<EarlierCost>,
    ) -> Self {
        let live = gauge.map(|mut gauge| {
            gauge.count_for(writer.segment());
            let task = match writer.identity().task() {
                Task::Triage => "Triage",
                Task::Audit => "Audit",
            };
            let progress = Progress::of_items(task, "answers", writer.answered(), writer.answers);
            Live { progress, gauge, earlier_cost }
        });
        Self { writer, exposures, live }
    }

    pub fn take(&mut self, update: Update<Record>) -> Result<()> {
        match update {
            Update::Answers { answers, worker_peak_memory } => {
                self.write(answers, worker_peak_memory)
            }
            Update::Aborted(abort) => {
                self.writer.segment().engine_aborts += 1;
                self.note(&abort.warning());
                Ok(())
            }
            Update::Restarted(restart) => self.note_restart(*restart),
        }
    }

    fn note(&self, line: &str) {
        if let Some(live) = &self.live {
            live.progress.note(line);
        }
    }

    fn write(&mut self, mut records: Vec<Record>, worker_peak_memory: Option<u64>) -> Result<()> {
        for record in &mut records {
            record.exposure = self.exposures.get(&record.id);
            if let Some(failure) = record.failure() {
                self.note(&printable(&format!("error: {}: {}", record.id, failure.message)));
            }
        }
        // The gauge is read first, since appending may save the segment.
        if let Some(live) = &mut self.live {
            let new_answers = records.iter().filter(|record| record.is_answer()).count();
            let forks = self.writer.identity().forks();
            let segment = self.writer.segment();
            let findings = (segment.answers + new_answers) as f64 / f64::from(forks);
            segment.note_peak_memory(worker_peak_memory);
            live.gauge.read_into(segment, findings);
            if let Some(EarlierCost { energy: earlier }) = &live.earlier_cost {
                let both = segment.energy.take().zip(earlier.as_ref());
                segment.energy = both.map(|(energy, earlier)| energy.after(earlier));
            }
            live.progress.advance(records.len() as u64);
        }
        self.writer.append_all(records)
    }

    fn note_restart(&mut self, restart: Segment) -> Result<()> {
        let segment = self.writer.segment();
        if segment.is_sized_like(&restart) {
            segment.add_restart(&restart);
        } else {
            // A segment's speed is that of one placement.
            let next = segment.continued_by(restart);
            self.writer.begin_segment(next)?;
        }
        if let Some(live) = &mut self.live {
            live.gauge.count_for(self.writer.segment());
        }
        Ok(())
    }
}
