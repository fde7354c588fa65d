//! The processor's energy counters (RAPL).

use std::{fs, io};

const ZONES: &str = "/sys/class/powercap";

/// How many processor packages have a counter, or why one cannot be read.
pub fn processor_counters() -> io::Result<usize> {
    let zones = fs::read_dir(ZONES).into_iter().flatten().flatten().map(|zone| zone.path());
    let packages = zones.filter(|zone| {
        let is_register =
            zone.file_name().is_some_and(|name| name.to_string_lossy().starts_with("intel-rapl:"));
        is_register
            && fs::read_to_string(zone.join("name")).is_ok_and(|name| name.starts_with("package"))
    });
    packages.map(|zone| fs::read(zone.join("energy_uj")).map(|_| 1)).sum()
}
