//! Where and on what the user asks for a model to run.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Kind;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hardware {
    pub engine: Kind,
    pub device: Device,
    /// Only the last so many layers go on the GPU. The output layer is one.
    pub gpu_layers: Option<usize>,
    pub gpu_split: Vec<f32>,
    pub cpu_experts: bool,
    pub kernels: KernelChoice,
    pub threads: Option<usize>,
    pub step_tokens: Option<usize>,
    /// The memory to plan for, instead of what is free.
    pub memory: Option<u64>,
}

impl Hardware {
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(crate::machine::default_threads)
    }

    /// The first flag given that says how to divide a model among devices.
    pub(super) fn dividing_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--gpu-layers", self.gpu_layers.is_some()),
            ("--gpu-split", !self.gpu_split.is_empty()),
            ("--cpu-experts", self.cpu_experts),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }
}

/// Whose kernels do the products and the attention on a processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum KernelChoice {
    /// Our kernels run wherever they proved right and faster on this machine.
    #[default]
    Auto,
    LlamaCpp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    /// The first GPU that this build can use, or else the CPU.
    #[default]
    Auto,
    Cpu,
    /// Each GPU is named in full, as `cuda:0` or `metal`.
    Gpus(Vec<String>),
}

impl Device {
    /// How many GPUs are named.
    pub fn gpus(&self) -> usize {
        if let Self::Gpus(names) = self { names.len() } else { 0 }
    }
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const CHOICES: &str =
            "choose auto, cpu, cuda[:N], metal or vulkan[:N], or several GPUs as cuda:0,1";
        let text = text.to_lowercase();
        let (kind, indices) = text.split_once(':').unwrap_or((&text, "0"));
        match (kind, indices) {
            ("auto", "0") => return Ok(Self::Auto),
            ("cpu", "0") => return Ok(Self::Cpu),
            ("metal", "0") => return Ok(Self::Gpus(vec![kind.to_owned()])),
            ("cuda" | "vulkan", _) => {}
            _ => return Err(CHOICES),
        }
        let prefix = format!("{kind}:");
        let mut names = Vec::new();
        for index in indices.split(',').map(|index| index.trim().trim_start_matches(&prefix)) {
            let name = format!("{prefix}{}", index.parse::<u8>().or(Err(CHOICES))?);
            if names.contains(&name) {
                return Err("name each GPU once");
            }
            names.push(name);
        }
        Ok(Self::Gpus(names))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => write!(formatter, "auto"),
            Self::Cpu => write!(formatter, "cpu"),
            Self::Gpus(names) => write!(formatter, "{}", names.join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_read_as_people_write_them() {
        let device = |text: &str| text.parse::<Device>().ok().map(|device| device.to_string());
        for text in ["CUDA:0,1", "cuda:0, cuda:1"] {
            assert_eq!(device(text).unwrap(), "cuda:0,cuda:1");
        }
        assert_eq!(device("vulkan").unwrap(), "vulkan:0");
        assert!(
            ["cuda:0,0", "cuda:0,vulkan:1", "cpu:1", "cuda:"]
                .iter()
                .all(|text| device(text).is_none())
        );
    }
}
