use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Where the user asks for the model to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    /// The first GPU that this build can use, or else the CPU.
    Auto,
    Cpu,
    Cuda(usize),
    Metal,
    Vulkan(usize),
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_lowercase();
        let (kind, index) = text.split_once(':').unwrap_or((&text, "0"));
        match (kind, index.parse()) {
            ("auto", Ok(0)) => Ok(Self::Auto),
            ("cpu", Ok(0)) => Ok(Self::Cpu),
            ("metal", Ok(0)) => Ok(Self::Metal),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("vulkan", Ok(index)) => Ok(Self::Vulkan(index)),
            _ => Err("choose auto, cpu, cuda[:N], metal or vulkan[:N]"),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => write!(formatter, "auto"),
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::Metal => write!(formatter, "metal"),
            Self::Vulkan(index) => write!(formatter, "vulkan:{index}"),
        }
    }
}
