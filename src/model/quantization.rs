//! The GGUF file types, and which of them airgauge can derive.

use anyhow::{Context, Result};

/// A GGUF file type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantization {
    pub name: &'static str,
    /// llama.cpp's `llama_ftype`, stored as `general.file_type`.
    pub file_type: u32,
}

#[rustfmt::skip]
const DERIVABLE: [(&str, u32); 21] = [
    ("F32", 0), ("F16", 1), ("BF16", 32), ("Q8_0", 7), ("Q6_K", 18), ("Q5_K_M", 17), ("Q5_K_S", 16),
    ("Q5_1", 9), ("Q5_0", 8), ("Q4_K_M", 15), ("Q4_K_S", 14), ("Q4_1", 3), ("Q4_0", 2),
    ("IQ4_NL", 25), ("IQ4_XS", 30), ("Q3_K_L", 13), ("Q3_K_M", 12), ("Q3_K_S", 11), ("IQ3_M", 27),
    ("IQ3_S", 26), ("Q2_K", 10),
];

#[rustfmt::skip]
const NEEDING_A_MATRIX: [(&str, u32); 9] = [
    ("IQ2_XXS", 19), ("IQ2_XS", 20), ("Q2_K_S", 21), ("IQ3_XS", 22), ("IQ3_XXS", 23), ("IQ1_S", 24),
    ("IQ2_S", 28), ("IQ2_M", 29), ("IQ1_M", 31),
];

/// Types that a model must be trained for.
#[rustfmt::skip]
const READ_ONLY: [(&str, u32); 6] = [
    ("TQ1_0", 36), ("TQ2_0", 37), ("MXFP4_MOE", 38), ("NVFP4", 39), ("Q1_0", 40), ("Q2_0", 41),
];

impl Quantization {
    pub const F32: Self = Self::new(DERIVABLE[0]);
    pub const F16: Self = Self::new(DERIVABLE[1]);
    pub const BF16: Self = Self::new(DERIVABLE[2]);

    /// The float types, with the best source for a quantization first.
    pub const FLOATS: [Self; 3] = [Self::BF16, Self::F32, Self::F16];

    const fn new((name, file_type): (&'static str, u32)) -> Self {
        Self { name, file_type }
    }

    /// Looks up a quantization that airgauge can make from unquantized weights.
    pub fn derivable(name: &str) -> Result<Self> {
        let known = DERIVABLE
            .into_iter()
            .chain(NEEDING_A_MATRIX)
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map(Self::new).with_context(|| {
            let names = DERIVABLE.map(|(name, _)| name).join(", ");
            format!("cannot derive the quantization {name:?}; choose one of {names}")
        })
    }

    pub fn of_file_type(file_type: u64) -> Option<Self> {
        let mut all = DERIVABLE.into_iter().chain(NEEDING_A_MATRIX).chain(READ_ONLY).map(Self::new);
        all.find(|known| u64::from(known.file_type) == file_type)
    }

    /// Estimates the bits that one weight takes, scales included, for when there is no file to
    /// measure.
    pub fn nominal_bits(self) -> f64 {
        let digits: String = self
            .name
            .chars()
            .skip_while(|letter| !letter.is_ascii_digit())
            .take_while(char::is_ascii_digit)
            .collect();
        digits.parse().unwrap_or(8.0) + if self.is_float() { 0.0 } else { 0.8 }
    }

    pub fn is_float(self) -> bool {
        Self::FLOATS.contains(&self)
    }

    pub fn takes_matrix(self) -> bool {
        !self.is_float() && self.name != "Q8_0"
    }

    pub fn needs_matrix(self) -> bool {
        NEEDING_A_MATRIX.map(Self::new).contains(&self)
    }
}
