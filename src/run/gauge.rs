//! Keeps a segment's energy up to date.

use crate::{
    machine::energy::Meter,
    record::{Energy, Segment},
};

pub struct Gauge {
    meter: Meter,
    /// The meter's reading at the segment's start, with what restarts took added.
    joules_before: Option<f64>,
}

impl Gauge {
    /// Opening measures the idle power, so it must come before a model loads.
    pub fn open() -> Self {
        Self { meter: Meter::open(), joules_before: None }
    }

    /// Goes on from what the segment has taken so far.
    pub fn count_for(&mut self, segment: &Segment) {
        if let Some(placement) = &segment.placement {
            self.meter.restrict_to(&placement.gpu_addresses);
        }
        let counted = segment.energy_joules.unwrap_or(0.0);
        self.joules_before = self.meter.joules().map(|now| now - counted);
    }

    /// `findings` are all that the segment has answered.
    pub fn read_into(&self, segment: &mut Segment, findings: f64) {
        segment.energy_joules =
            self.meter.joules().zip(self.joules_before).map(|(now, before)| now - before);
        segment.energy = Energy::counted(&self.meter, segment.energy_joules, findings);
    }
}
