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
