//! Tells consumer hardware from professional hardware by its name.

use serde::{Deserialize, Serialize};

/// Words in the names of cards and processors that are sold for servers and workstations.
const PROFESSIONAL: [&str; 13] = [
    "xeon",
    "epyc",
    "threadripper",
    "neoverse",
    "graviton",
    "grace",
    "ampere",
    "tesla",
    "quadro",
    "instinct",
    "generation",
    "flex",
    "gaudi",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Consumer,
    Professional,
    /// Somebody else's machines, behind an API.
    Vendor,
}

impl Tier {
    /// Decides by the name of the GPU or, if there is no GPU, by the name of the processor.
    pub fn of(gpu: Option<&str>, processor: Option<&str>) -> Self {
        let name = gpu.or(processor).unwrap_or_default().to_lowercase();
        let has = |word: &str| name.contains(word);
        let is_professional_card = gpu.is_some()
            && ((has("nvidia") && !has("geforce") && !has("titan"))
                || (has(" pro ") && !has("apple")));
        if is_professional_card || PROFESSIONAL.into_iter().any(has) {
            Self::Professional
        } else {
            Self::Consumer
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Consumer => "consumer",
            Self::Professional => "professional",
            Self::Vendor => "vendor",
        }
    }
}

#[cfg(test)]
#[test]
fn the_gpu_decides_the_tier_where_there_is_one() {
    for gpu in [
        "NVIDIA H100 80GB HBM3",
        "NVIDIA RTX A6000",
        "Tesla T4",
        "AMD Radeon PRO W7900",
        "AMD Instinct MI300X",
    ] {
        assert_eq!(Tier::of(Some(gpu), Some("Intel Core i7")), Tier::Professional, "{gpu}");
    }
    for gpu in ["NVIDIA GeForce RTX 5090", "AMD Radeon RX 7900 XTX", "Apple M4 Pro"] {
        assert_eq!(Tier::of(Some(gpu), Some("AMD EPYC")), Tier::Consumer, "{gpu}");
    }
    assert_eq!(
        ["AMD EPYC 9654", "AMD Ryzen 7 PRO 7840U"].map(|name| Tier::of(None, Some(name))),
        [Tier::Professional, Tier::Consumer]
    );
}
