//! Tells whoever watches this process that its work goes on.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

pub(super) const INTERVAL: Duration = Duration::from_secs(1);

struct Listener {
    notify: fn(),
    last_notified: Option<Instant>,
}

static LISTENER: Mutex<Option<Listener>> = Mutex::new(None);

/// Sets the function that is called after a step of the engine, at most once a second.
pub fn on_progress(listener: fn()) {
    *LISTENER.lock().expect("no listener panics") =
        Some(Listener { notify: listener, last_notified: None });
}

pub(super) fn beat() {
    if let Some(listener) = &mut *LISTENER.lock().expect("no listener panics")
        && listener.last_notified.is_none_or(|last| last.elapsed() >= INTERVAL)
    {
        listener.last_notified = Some(Instant::now());
        (listener.notify)();
    }
}
