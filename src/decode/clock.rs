//! Tells the time by which jobs arrive and answers are timed.

use std::time::{Duration, Instant};

/// A clock counts seconds since some moment. Tests have a clock that only their engine moves.
pub trait Clock {
    fn now(&self) -> f64;
    fn wait_until(&self, moment: f64);
}

impl Clock for Instant {
    fn now(&self) -> f64 {
        self.elapsed().as_secs_f64()
    }

    fn wait_until(&self, moment: f64) {
        while let Ok(left) = Duration::try_from_secs_f64(moment - Clock::now(self)) {
            std::thread::sleep(left.min(super::pulse::INTERVAL));
            super::pulse::beat();
        }
    }
}
