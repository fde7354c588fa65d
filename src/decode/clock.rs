use std::time::{Duration, Instant};

/// Seconds since some moment. Tests have a clock that only their engine moves.
pub trait Clock {
    fn now(&self) -> f64;
    fn wait_until(&self, moment: f64);
}

impl Clock for Instant {
    fn now(&self) -> f64 {
        self.elapsed().as_secs_f64()
    }

    fn wait_until(&self, moment: f64) {
        std::thread::sleep(Duration::from_secs_f64((moment - Clock::now(self)).max(0.0)));
    }
}
