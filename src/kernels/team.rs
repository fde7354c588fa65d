//! Shares out work among threads that belong to somebody else.
//!
//! An engine's threads spin while they wait, so a second pool would fight them for the cores.
//! Instead the engine lends its own: one of them leads, and the others help until it is done.

use std::{
    ops::Range,
    ptr,
    sync::{
        Mutex,
        atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst},
    },
};

type Job<'a> = &'a (dyn Fn() + Sync);

/// The round that sends the helpers away.
const DISMISSED: usize = usize::MAX;

/// How often a waiting thread looks before it offers its core to other programs.
const SPINS: usize = 1000;

/// A leader and its helpers. The leader never waits for a helper that has not begun a task, so a
/// helper whose core is taken by another program holds nobody up.
#[derive(Default)]
#[repr(align(64))]
pub struct Team {
    size: usize,
    /// Changes when there is a new job.
    round: AtomicUsize,
    /// Points to the leader's `Job` while it has one.
    job: AtomicPtr<()>,
    /// How many helpers may be using the job.
    busy_helpers: AtomicUsize,
}

impl Team {
    /// The size includes the leader.
    pub fn new(size: usize) -> Self {
        Self { size, ..Self::default() }
    }

    /// Takes a share of each job, until the team is dismissed.
    pub fn help(&self) {
        let mut last_round = 0;
        loop {
            wait_until(|| self.round.load(SeqCst) != last_round);
            last_round = self.round.load(SeqCst);
            if last_round == DISMISSED {
                return;
            }
            self.busy_helpers.fetch_add(1, SeqCst);
            // SAFETY: a job that is seen after the count was raised lives until the count falls,
            // because `Posting` withdraws the job first and then waits for the count.
            if let Some(job) = unsafe { self.job.load(SeqCst).cast::<Job>().as_ref() } {
                job();
            }
            self.busy_helpers.fetch_sub(1, SeqCst);
        }
    }

    pub fn dismiss(&self) {
        self.round.store(DISMISSED, SeqCst);
    }

    /// Returns when `work` is done for every task.
    pub fn for_each<T>(&self, tasks: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
        if self.size <= 1 || tasks.size_hint().1 == Some(1) {
            return tasks.for_each(work);
        }
        let tasks = Mutex::new(tasks);
        let next_task = || tasks.lock().expect("no task list panics").next();
        let job: Job = &|| std::iter::from_fn(next_task).for_each(&work);
        let _posting = Posting::new(self, &job);
        job();
    }

    /// Covers `0..count` with ranges that get shorter, so that all threads end at about the same time.
    /// Once they near the length `least`, the rest is shared out evenly.
    pub fn for_each_range(&self, count: usize, least: usize, work: impl Fn(Range<usize>) + Sync) {
        let threads = self.size.max(1);
        let (mut start, mut even_length) = (0, None);
        let ranges = std::iter::from_fn(|| {
            let left = count - start;
            let length = if left > 2 * threads * least {
                left.div_ceil(2 * threads)
            } else {
                left.min(*even_length.get_or_insert(left.div_ceil(threads)))
            };
            start += length;
            (length > 0).then_some(start - length..start)
        });
        self.for_each(ranges, work);
    }
}

/// Shows a job to the helpers for as long as it lives.
struct Posting<'a>(&'a Team);

impl<'a> Posting<'a> {
    fn new(team: &'a Team, job: &'a Job<'a>) -> Self {
        team.job.store(ptr::from_ref(job).cast_mut().cast(), SeqCst);
        team.round.fetch_add(1, SeqCst);
        Self(team)
    }
}

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        self.0.job.store(ptr::null_mut(), SeqCst);
        wait_until(|| self.0.busy_helpers.load(SeqCst) == 0);
    }
}

fn wait_until(is_ready: impl Fn() -> bool) {
    let mut spins = 0;
    while !is_ready() {
        if spins < SPINS {
            spins += 1;
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}
