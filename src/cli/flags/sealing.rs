//! The flags that say what to do where the network cannot be sealed.

use anyhow::{Result, ensure};

use crate::machine::Seal;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Sealing {
    /// Refuse to run where the network cannot be sealed [default on Linux]
    #[arg(long)]
    require_seal: bool,
    /// Run although the network cannot be sealed. The run says so [default on other systems]
    #[arg(long, conflicts_with = "require_seal")]
    allow_unsealed: bool,
}

impl Sealing {
    pub fn check(self, seal: &Seal) -> Result<()> {
        let is_required = self.require_seal || (cfg!(target_os = "linux") && !self.allow_unsealed);
        ensure!(
            seal.sealed || !is_required,
            "the network cannot be sealed: {}. To run without the seal, give --allow-unsealed",
            seal.detail
        );
        Ok(())
    }
}
