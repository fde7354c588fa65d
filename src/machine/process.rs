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
