//! The GPUs that are installed, whether or not this build can use them.

use std::{fs, path::Path, process::Command, sync::LazyLock};

use nvml_wrapper::Nvml;
use serde::Serialize;

struct Vendor {
    pci_id: &'static str,
    name: &'static str,
    backend: &'static str,
}

/// The makers of GPUs. The display adapters of other vendors cannot compute.
const VENDORS: [Vendor; 3] = [
    Vendor { pci_id: "0x10de", name: "NVIDIA", backend: "cuda" },
    Vendor { pci_id: "0x1002", name: "AMD", backend: "vulkan" },
    Vendor { pci_id: "0x8086", name: "Intel", backend: "vulkan" },
];

#[derive(Serialize)]
pub struct InstalledGpu {
    pub name: String,
    /// The back end that suits the GPU: `cuda`, `metal` or `vulkan`.
    pub backend: &'static str,
    pub driver: Option<String>,
    pub memory_bytes: Option<u64>,
    pub counts_energy: bool,
}

pub fn installed_gpus() -> Vec<InstalledGpu> {
    let mut gpus = from_nvml();
    let has_nvml = !gpus.is_empty();
    let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    let on_the_bus = devices.filter_map(|device| from_pci(&device.path()));
    gpus.extend(on_the_bus.filter(|gpu| !(has_nvml && gpu.backend == "cuda")));
    if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
        gpus.push(unmeasured("Apple".to_owned(), "metal", Some("Metal".to_owned())));
    }
    gpus.sort_by_key(|gpu| gpu.backend);
    gpus
}

fn unmeasured(name: String, backend: &'static str, driver: Option<String>) -> InstalledGpu {
    InstalledGpu { name, backend, driver, memory_bytes: None, counts_energy: false }
}

/// NVIDIA's management library, where its driver is installed.
pub(super) fn nvml() -> Option<&'static Nvml> {
    static LIBRARY: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());
    LIBRARY.as_ref()
}

/// After a boot, NVIDIA's device files are made by a set-uid helper when a program first needs
/// them. A sealed process cannot gain that helper's rights, so this must come before the seal.
pub fn make_device_files() {
    if run_helper("/usr/bin/nvidia-modprobe".as_ref(), "/dev/nvidia-uvm".as_ref()) {
        // Starting NVML makes the device files of the cards.
        nvml();
    }
}

/// Runs the helper if the device file is missing, and returns whether it ran. If the helper fails,
/// the engine later says why it finds no GPU.
fn run_helper(helper: &Path, device_file: &Path) -> bool {
    !device_file.exists() && Command::new(helper).args(["-u", "-c=0"]).output().is_ok()
}

/// NVML numbers cards otherwise than CUDA does, so they are matched by PCI address.
pub(super) fn nvml_index(address: &str) -> Option<u32> {
    nvml()?.device_by_pci_bus_id(address).ok()?.index().ok()
}

fn from_nvml() -> Vec<InstalledGpu> {
    let Some(nvml) = nvml() else { return Vec::new() };
    let devices =
        (0..nvml.device_count().unwrap_or(0)).flat_map(|index| nvml.device_by_index(index));
    let describe = |device: nvml_wrapper::Device| InstalledGpu {
        name: device.name().unwrap_or_else(|_| "NVIDIA".to_owned()),
        backend: "cuda",
        driver: nvml.sys_driver_version().ok(),
        memory_bytes: device.memory_info().ok().map(|memory| memory.total),
        counts_energy: device.total_energy_consumption().is_ok(),
    };
    devices.map(describe).collect()
}

fn from_pci(device: &Path) -> Option<InstalledGpu> {
    let read = |name| fs::read_to_string(device.join(name)).unwrap_or_default().trim().to_owned();
    let is_display_adapter = read("class").starts_with("0x03");
    if !is_display_adapter {
        return None;
    }
    let pci_id = read("vendor");
    let vendor = VENDORS.iter().find(|vendor| vendor.pci_id == pci_id)?;
    // An NVIDIA card whose driver serves CUDA is found through NVML.
    let link =
        if vendor.backend == "cuda" { None } else { fs::read_link(device.join("driver")).ok() };
    let driver = link.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned()));
    Some(unmeasured(format!("{} device {}", vendor.name, read("device")), vendor.backend, driver))
}

#[cfg(test)]
#[test]
fn a_gpu_is_told_from_a_servers_display_chip_and_from_other_devices_of_its_maker() {
    let backend = |class, vendor| {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("class", class), ("vendor", vendor)] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        from_pci(folder.path()).map(|gpu| gpu.backend)
    };
    assert_eq!(backend("0x030200\n", "0x10de\n"), Some("cuda"));
    assert_eq!(backend("0x030000\n", "0x1a03\n"), None);
    assert_eq!(backend("0x020000\n", "0x8086\n"), None);
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn the_drivers_helper_runs_only_while_its_device_file_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    assert!(run_helper("/bin/true".as_ref(), &folder.path().join("nvidia-uvm")));
    assert!(!run_helper("/bin/true".as_ref(), folder.path()));
    assert!(!run_helper(&folder.path().join("helper"), &folder.path().join("nvidia-uvm")));
}
