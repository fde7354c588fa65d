//! The network seal: the process gives up every socket family but `AF_UNIX`, for good.
//!
//! `Seal::apply` does this, and the `Seal` that it returns records whether it worked.

#[cfg(all(feature = "cli", target_os = "linux"))]
mod linux;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    pub sealed: bool,
    /// How the seal was applied and checked, or why it could not be applied.
    pub detail: String,
}

impl Seal {
    /// Seals every thread of this process and whatever it starts, then checks the result.
    #[cfg(feature = "cli")]
    pub fn apply() -> Self {
        #[cfg(target_os = "linux")]
        let outcome = linux::seal();
        #[cfg(not(target_os = "linux"))]
        let outcome: anyhow::Result<&str> = Err(anyhow::anyhow!("only Linux can be sealed"));
        match outcome {
            Ok(method) => Self { sealed: true, detail: method.to_owned() },
            Err(error) => Self { sealed: false, detail: format!("{error:#}") },
        }
    }

    /// Combines the seals of two processes, which count as sealed only if both are.
    pub fn and(self, other: Self) -> Self {
        if self.sealed { other } else { self }
    }
}
