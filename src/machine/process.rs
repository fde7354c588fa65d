//! Controls and observes this process and its children.

/// Ends the process without running the C++ destructors that other threads may still rely on.
pub fn exit_at_once() -> ! {
    #[cfg(unix)]
    // SAFETY: the call has no preconditions.
    unsafe {
        libc::_exit(0)
    }
    #[cfg(not(unix))]
    std::process::exit(0)
}

/// Where a portable build has llama.cpp's libraries, beside its `bin`. The folder is ours alone, so
/// that the archive can be unpacked over `/usr/local`.
pub const LIBRARIES: &str = "lib/airgauge";

pub fn library_folder() -> std::io::Result<std::path::PathBuf> {
    let program = std::env::current_exe()?.canonicalize()?;
    Ok(super::files::folder_of(super::files::folder_of(&program)).join(LIBRARIES))
}

/// Turns core dumps off, since a dump would hold the evidence. Children inherit the setting.
pub fn forbid_core_dumps() {
    #[cfg(unix)]
    // SAFETY: the structure outlives the call.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
    // Linux ignores that limit where it pipes dumps to a program.
    #[cfg(target_os = "linux")]
    std::fs::write("/proc/self/coredump_filter", "0").ok();
}

/// On Linux, the child gets a request to terminate when the calling thread ends, however that
/// happens.
pub fn end_with_us(command: &mut std::process::Command) -> &mut std::process::Command {
    #[cfg(target_os = "linux")]
    {
        let parent = std::process::id();
        // SAFETY: both calls may be made between fork and exec, and nothing is allocated.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(command, move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                let is_orphan = libc::getppid() as u32 != parent;
                if is_orphan { Err(std::io::ErrorKind::Interrupted.into()) } else { Ok(()) }
            });
        }
    }
    command
}

/// The processor time that all the threads of a process have used so far.
pub fn processor_time(process: u32) -> Option<std::time::Duration> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let process = Pid::from_u32(process);
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), true, wanted);
    Some(std::time::Duration::from_millis(system.process(process)?.accumulated_cpu_time()))
}

/// How many processes the system has killed for want of memory, in any container or job.
pub fn memory_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
