//! Handles Ctrl-C and requests to terminate, and removes temporary files when they come.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

/// Once `defer` was called, an interrupt sets this flag and does not end the process.
pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static IS_DEFERRED: AtomicBool = AtomicBool::new(false);
static SCRATCH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Makes later interrupts only set `INTERRUPTED`. The process must watch that flag and end by
/// itself.
pub fn defer() {
    IS_DEFERRED.store(true, Ordering::Relaxed);
    listen();
}

/// A file or folder that is removed when this is dropped, or when the process is interrupted.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(path: PathBuf) -> Self {
        listen();
        scratch().push(path.clone());
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Renames the file and stops tracking it. Its old name is then free for another writer, and
    /// must not be removed.
    pub fn rename(self, to: &Path) -> std::io::Result<()> {
        let mut all = scratch();
        fs::rename(&self.0, to)?;
        all.retain(|path| *path != self.0);
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut all = scratch();
        for path in all.extract_if(.., |path| *path == self.0) {
            remove(&path);
        }
    }
}

fn scratch() -> MutexGuard<'static, Vec<PathBuf>> {
    SCRATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
}

fn listen() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // `nohup` ignores this signal for us, and the handler would undo that.
        #[cfg(unix)]
        // SAFETY: no handler of ours is installed.
        let is_detached = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) == libc::SIG_IGN };
        ctrlc::set_handler(on_interrupt).ok();
        #[cfg(unix)]
        if is_detached {
            // SAFETY: as above.
            unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        }
    });
}

fn on_interrupt() {
    if IS_DEFERRED.load(Ordering::Relaxed) {
        INTERRUPTED.store(true, Ordering::Relaxed);
        return;
    }
    // The lock is held to the end, so that no file is begun or renamed in between.
    let all = scratch();
    for path in all.iter() {
        remove(path);
    }
    // A shell leaves its loop only if the signal itself ends us.
    #[cfg(unix)]
    // SAFETY: the calls take no pointers.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::raise(libc::SIGINT);
    }
    std::process::exit(130)
}
