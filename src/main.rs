/// Importing is mostly small allocations that another thread frees, at which glibc's is slow.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    airgauge::command_line()
}
