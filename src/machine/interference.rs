//! What, beside the hardware, may have slowed a measurement. Only Linux and NVML tell.

use std::{fs, time::Instant};

use nvml_wrapper::enum_wrappers::device::PerformancePolicy;

use super::gpus::{nvml, nvml_index};

/// Linux reports processor time in hundredths of a second on every common architecture.
const TICKS_PER_S: f64 = 100.0;
/// The share of the time, or of our threads' time, from which a loss is worth a warning.
const NOTABLE: f64 = 0.05;

/// Counters that only rise. A counter that cannot be read stays 0.
#[derive(Clone, Copy, Default)]
struct Counters {
    /// Processor seconds of other programs and other virtual machines.
    others_s: f64,
    swapped_pages: f64,
    overheatings: f64,
    over_quota_s: f64,
    gpu_hot_s: f64,
    gpu_capped_s: f64,
}

impl Counters {
    fn read(gpu_addresses: &[String]) -> Self {
        let text = |path: &str| fs::read_to_string(path).unwrap_or_default();
        let sum = |text: &str, fields: &[usize]| -> f64 {
            fields
                .iter()
                .filter_map(|field| text.split_whitespace().nth(*field)?.parse::<f64>().ok())
                .sum()
        };
        let keyed = |path, keys: &[&str]| -> f64 {
            let is_wanted =
                |line: &&str| line.split_once(' ').is_some_and(|(key, _)| keys.contains(&key));
            text(path).lines().filter(is_wanted).map(|line| sum(line, &[1])).sum()
        };
        let held_back_s = |policy| {
            let devices = gpu_addresses
                .iter()
                .filter_map(|address| nvml()?.device_by_index(nvml_index(address)?).ok());
            devices
                .flat_map(|device| device.violation_status(policy))
                .map(|status| status.violation_time as f64 / 1e9)
                .fold(0.0, f64::max)
        };
        let user_nice_system_steal = [1, 2, 3, 8];
        let user_system = [11, 12];
        let process_ticks =
            sum(text("/proc/self/stat").rsplit(')').next().unwrap_or_default(), &user_system);
        let machine_ticks = sum(&text("/proc/stat"), &user_nice_system_steal);
        Self {
            others_s: (machine_ticks - process_ticks) / TICKS_PER_S,
            swapped_pages: keyed("/proc/vmstat", &["pswpin", "pswpout"]),
            overheatings: sum(
                &text("/sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count"),
                &[0],
            ),
            over_quota_s: keyed("/sys/fs/cgroup/cpu.stat", &["throttled_usec"]) / 1e6,
            gpu_hot_s: held_back_s(PerformancePolicy::Thermal),
            gpu_capped_s: held_back_s(PerformancePolicy::Power),
        }
    }

    fn warnings(self, before: Self, seconds: f64, threads: usize) -> Vec<String> {
        let share = |of: fn(Self) -> f64| (of(self) - of(before)) / seconds;
        let cores = share(|counters| counters.others_s);
        let held_back = [
            ("The container's CPU quota", share(|counters| counters.over_quota_s)),
            ("The GPU's temperature", share(|counters| counters.gpu_hot_s)),
            ("The GPU's power limit", share(|counters| counters.gpu_capped_s)),
        ];
        let mut warnings = Vec::new();
        if cores > NOTABLE * threads as f64 {
            warnings.push(format!(
                "The machine was busy: other work took {cores:.1} cores on average."
            ));
        }
        if self.swapped_pages - before.swapped_pages > 256.0 {
            warnings.push("The machine was swapping.".to_owned());
        }
        if self.overheatings > before.overheatings {
            warnings.push("The processor throttled itself for heat.".to_owned());
        }
        for (cause, share) in held_back {
            if share > NOTABLE {
                let percent = 100.0 * share.min(1.0);
                warnings.push(format!("{cause} throttled the work for {percent:.0}% of the time."));
            }
        }
        warnings
    }
}

pub struct Interference {
    began: Instant,
    before: Counters,
    gpu_addresses: Vec<String>,
}

impl Interference {
    pub fn watch(gpu_addresses: &[String]) -> Self {
        Self {
            began: Instant::now(),
            before: Counters::read(gpu_addresses),
            gpu_addresses: gpu_addresses.to_vec(),
        }
    }

    pub fn warnings(&self, threads: usize) -> Vec<String> {
        Counters::read(&self.gpu_addresses).warnings(
            self.before,
            self.began.elapsed().as_secs_f64().max(1.0),
            threads,
        )
    }
}

#[cfg(test)]
#[test]
fn only_notable_losses_are_reported() {
    let warnings = |after: Counters| after.warnings(Counters::default(), 100.0, 4).join(" ");
    assert_eq!(
        warnings(Counters {
            others_s: 10.0,
            swapped_pages: 9.0,
            gpu_hot_s: 1.0,
            ..Counters::default()
        }),
        ""
    );
    let said = warnings(Counters {
        others_s: 150.0,
        swapped_pages: 9e3,
        gpu_hot_s: 40.0,
        ..Counters::default()
    });
    assert!(
        ["1.5 cores", "swapping", "temperature throttled the work for 40%"]
            .iter()
            .all(|part| said.contains(part)),
        "{said}"
    );
}
