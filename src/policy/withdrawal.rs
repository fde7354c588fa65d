//! Records that labels have disproved a policy, so that the next run knows.
//!
//! The record goes into the policy's file. A signed policy must keep its bytes, so its record is a file beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::{machine::files, read::exists, record::document};

const KIND: &str = "withdrawal";

#[derive(Serialize, Deserialize)]
struct Withdrawal {
    kind: String,
    format: u64,
    /// The digest of the policy's file. A later policy of the same name is not withdrawn.
    policy_sha256: String,
    cause: String,
}

fn path_beside(policy: &Path) -> PathBuf {
    policy.with_added_extension("withdrawn")
}

/// Returns the cause for which the policy in this file is withdrawn, if a file beside it says so.
pub(super) fn beside(policy: &Path, sha256: &str) -> Result<Option<String>> {
    let path = path_beside(policy);
    if !exists(&path)? {
        return Ok(None);
    }
    let withdrawal: Withdrawal = document::read(&path, KIND, "score --policy", |_| Ok(()))?;
    Ok((withdrawal.policy_sha256 == sha256).then_some(withdrawal.cause))
}

impl Policy {
    /// Withdraws this policy and, if it is a run's copy, its original.
    pub fn withdraw(&mut self, cause: &str) -> Result<()> {
        self.withdrawn = Some(cause.to_owned());
        if let Some(original) = self.original() {
            original.record_withdrawal(cause)?;
            // A copy is withdrawn with its original, so a copy in a signed run can stay as it is.
            if files::ensure_unsigned(&self.path).is_err() {
                return Ok(());
            }
        }
        self.clone().record_withdrawal(cause)
    }

    fn record_withdrawal(mut self, cause: &str) -> Result<()> {
        let written = if self.path.with_added_extension("minisig").exists() {
            let withdrawal = Withdrawal {
                kind: KIND.to_owned(),
                format: document::FORMAT,
                policy_sha256: self.sha256.clone(),
                cause: cause.to_owned(),
            };
            files::replace_with_json(&path_beside(&self.path), &withdrawal)
        } else {
            self.withdrawn = Some(cause.to_owned());
            // Only a copy stores a digest, which is its original's.
            if self.copied_from.is_none() {
                self.sha256.clear();
            }
            files::replace_with_json(&self.path, &self)
        };
        let path = self.path.display();
        written.with_context(|| {
            format!("{cause}. Stop using {path}, since that cannot be recorded there")
        })?;
        eprintln!("The policy in {path} is withdrawn, and closes nothing from now on");
        Ok(())
    }
}
