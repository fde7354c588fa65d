//! Tells a slow worker from a stalled one, by the pace that it has shown.

use std::time::Duration;

/// How long a silence may last before it counts as a stall.
struct Patience {
    at_least: Duration,
    /// The silence may also last so many times the longest one so far.
    times_longest: u32,
}

/// The patience with a worker that uses no processor time.
const IDLE: Patience = Patience { at_least: Duration::from_secs(30), times_longest: 10 };
/// A worker that computes gets longer: one step of a large model on a CPU takes minutes.
const BUSY: Patience = Patience { at_least: Duration::from_secs(900), times_longest: 100 };
/// Less processor time than this is no work.
const WORK: Duration = Duration::from_millis(50);

/// The times here are sums of waits, so a machine that was suspended has not been silent.
#[derive(Default)]
pub struct Watch {
    longest: Duration,
    silent: Duration,
    idle: Duration,
    processor_time: Duration,
    /// Loading and quantizing say nothing until they are done, so only their idling counts.
    has_stepped: bool,
}

impl Watch {
    pub fn heard(&mut self) {
        self.longest = self.longest.max(self.silent);
        self.silent = Duration::ZERO;
        self.idle = Duration::ZERO;
    }

    pub fn heard_step(&mut self) {
        self.heard();
        self.has_stepped = true;
    }

    /// Returns for how long the worker has been silent, if that makes a stall.
    pub fn waited(
        &mut self,
        time: Duration,
        processor_time: impl FnOnce() -> Option<Duration>,
    ) -> Option<Duration> {
        let seconds_before = self.silent.as_secs();
        self.silent += time;
        self.idle += time;
        // The processor time is read once a second, from the second second of a silence.
        if self.silent.as_secs() > seconds_before.max(1) {
            let now = processor_time();
            if now.is_none_or(|now| now >= self.processor_time + WORK) {
                self.processor_time = now.unwrap_or_default();
                self.idle = Duration::ZERO;
            }
        }
        let limit =
            |patience: Patience| patience.at_least.max(self.longest * patience.times_longest);
        let is_stalled = self.idle > limit(IDLE) || (self.has_stepped && self.silent > limit(BUSY));
        is_stalled.then_some(self.silent)
    }
}

#[cfg(test)]
#[test]
fn a_slow_worker_lives_and_one_that_idles_or_spins_does_not() {
    let stalls_after = |step_s: Option<u64>, is_busy: bool| {
        let mut watch = Watch::default();
        let mut clock = 0;
        let mut wait = |watch: &mut Watch, is_busy: bool| {
            clock += u64::from(is_busy);
            watch.waited(Duration::from_secs(1), || Some(Duration::from_secs(clock)))
        };
        if let Some(seconds) = step_s {
            assert!((0..seconds).all(|_| wait(&mut watch, true).is_none()));
            watch.heard_step();
        }
        (0..100_000).find_map(|_| wait(&mut watch, is_busy)).map(|silence| silence.as_secs() / 10)
    };
    assert_eq!(
        [Some(1), Some(60), None].map(|step| stalls_after(step, false)),
        [3, 60, 3].map(Some)
    );
    assert_eq!(
        [Some(1), Some(60), None].map(|step| stalls_after(step, true)),
        [Some(90), Some(600), None]
    );
}
