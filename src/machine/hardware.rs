//! Asks the operating system about the processor and the memory.

use sysinfo::{CpuRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::Host;

impl Host {
    pub fn detect() -> Self {
        let processor = System::new().ok().and_then(|mut system| {
            system.refresh_cpu_list(CpuRefreshKind::nothing());
            Some(system.cpus().first()?.brand().trim().to_owned())
        });
        Self {
            name: System::host_name().ok(),
            system: System::long_os_version().ok(),
            processor: processor.filter(|name| !name.is_empty()),
            cores: System::physical_core_count().ok(),
            memory_bytes: memory().map(|memory| memory.total_bytes),
        }
    }
}

struct Memory {
    total_bytes: u64,
    available_bytes: u64,
}

/// Reads the memory, within the limit of a container, a Slurm job or a systemd unit.
fn memory() -> Option<Memory> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let total_bytes = system.total_memory();
    // On macOS, sysinfo counts the pages that other programs are using as available.
    let available_bytes = if cfg!(target_os = "macos") {
        total_bytes.saturating_sub(system.used_memory())
    } else {
        system.available_memory()
    };
    let mut memory = Memory { total_bytes, available_bytes };
    let this_process = Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[this_process]),
        true,
        ProcessRefreshKind::nothing(),
    );
    let limits = system.process(this_process).and_then(Process::cgroup_limits);
    if let Some(limits) = limits.or_else(|| system.cgroup_limits()) {
        let unused = limits.total_memory.saturating_sub(limits.rss);
        memory.total_bytes = memory.total_bytes.min(limits.total_memory);
        memory.available_bytes = memory.available_bytes.min(unused);
    }
    Some(memory)
}

pub fn available_memory() -> Option<u64> {
    memory().map(|memory| memory.available_bytes)
}

/// The default is one thread for each physical core that this process may use.
pub fn default_threads() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    System::physical_core_count().map_or(allowed, |cores| cores.clamp(1, allowed))
}

/// The most memory that this process has held, in bytes.
#[cfg(target_os = "linux")]
pub fn peak_memory() -> Option<u64> {
    // `getrusage` would carry the parent's peak over into a worker.
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// Resets the peak to the memory that is held now. This works only on Linux.
pub fn forget_peak_memory() {
    #[cfg(target_os = "linux")]
    std::fs::write("/proc/self/clear_refs", "5").ok();
}

#[cfg(target_os = "macos")]
pub fn peak_memory() -> Option<u64> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the call fills the structure when it returns 0.
    unsafe {
        (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0)
            .then(|| usage.assume_init().ru_maxrss as u64)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn peak_memory() -> Option<u64> {
    None
}

/// Asks for large pages for memory that is not yet used. Weights then take fewer page faults.
/// Only Linux takes this advice.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    {
        let skipped = start.align_offset(2 << 20).min(bytes);
        let whole_pages = (bytes - skipped) >> 21 << 21;
        // SAFETY: this advice changes the contents of no memory, whatever the range.
        unsafe {
            libc::madvise(start.wrapping_add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE)
        };
    }
}

/// Refuses an x86-64 processor without AVX2, which llama.cpp assumes unless it is built for the
/// local processor.
#[cfg(not(feature = "portable"))]
pub fn check_processor() -> anyhow::Result<()> {
    #[cfg(target_arch = "x86_64")]
    anyhow::ensure!(
        std::is_x86_feature_detected!("avx2"),
        "the llama.cpp engine needs a processor with AVX2, and this one has none"
    );
    Ok(())
}

/// The vector instructions that matter to speed and that this processor has, by llama.cpp's names.
pub fn vector_instructions() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    let all = [
        ("AVX2", std::is_x86_feature_detected!("avx2")),
        ("AVX_VNNI", std::is_x86_feature_detected!("avxvnni")),
        ("AVX512", std::is_x86_feature_detected!("avx512f")),
        ("AVX512_VNNI", std::is_x86_feature_detected!("avx512vnni")),
        ("AVX512_BF16", std::is_x86_feature_detected!("avx512bf16")),
    ];
    #[cfg(target_arch = "aarch64")]
    let all = [
        ("NEON", std::arch::is_aarch64_feature_detected!("neon")),
        ("DOTPROD", std::arch::is_aarch64_feature_detected!("dotprod")),
        ("MATMUL_INT8", std::arch::is_aarch64_feature_detected!("i8mm")),
    ];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let all: [(&str, bool); 0] = [];
    all.into_iter().filter_map(|(name, is_there)| is_there.then_some(name)).collect()
}
