//! Records that labels have disproved a policy, so that the next run knows.
//!
//! Where the policy is used with a ledger, the record goes there. Otherwise it goes into the policy's file or, since
//! a signed policy must keep its bytes, into a file beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{NeverClose, Policy, disproof::Disproof};
use crate::{ledger::Ledger, machine::files, read::exists, record::document};

const KIND: &str = "withdrawal";

const CERTIFIED_AGAIN: &str = "Later labels disproved a certificate of the same answers and labels. \
    A new certificate takes a run that has the later labels too";

#[derive(Serialize, Deserialize)]
struct Withdrawal {
    kind: String,
    format: u64,
    /// The digest of the policy's file. A later policy of the same name is not withdrawn.
    policy_sha256: String,
    #[serde(flatten)]
    disproof: Disproof,
}

fn path_beside(policy: &Path) -> PathBuf {
    policy.with_added_extension("withdrawn")
}

/// Returns why the policy in this file is withdrawn, if a file beside it says so.
pub(super) fn beside(policy: &Path, sha256: &str) -> Result<Option<Disproof>> {
    let path = path_beside(policy);
    if !exists(&path)? {
        return Ok(None);
    }
    let withdrawal: Withdrawal = document::read(&path, KIND, "score --policy", |_| Ok(()))?;
    Ok((withdrawal.policy_sha256 == sha256).then_some(withdrawal.disproof))
}

impl Policy {
    /// Withdraws this policy and, if it is a run's copy, its original.
    pub(super) fn withdraw(&mut self, disproof: &Disproof) -> Result<()> {
        self.take_in(disproof);
        if let Some(ledger) = self.open_ledger()? {
            return ledger.withdraw(&self.sha256, &disproof.cause);
        }
        if let Some(original) = self.original() {
            original.record_withdrawal(disproof)?;
            // A copy is withdrawn with its original, so a copy in a signed run can stay as it is.
            if files::ensure_unsigned(&self.path).is_err() {
                return Ok(());
            }
        }
        self.clone().record_withdrawal(disproof)
    }

    /// Takes in what the ledger's labels have shown, and has any later withdrawal go there.
    pub fn heed(&mut self, ledger: &Ledger) -> Result<()> {
        self.ledger = Some(std::path::absolute(&ledger.path)?);
        self.withdrawn = self.withdrawn.take().or(ledger.withdrawal_of(&self.sha256)?);
        self.strike_out(ledger.struck_patterns()?);
        for outline in ledger.withdrawn_certificates()? {
            if self.repeats_certificate_of(&Self::of_outline(&outline)?) {
                self.withdrawn.get_or_insert_with(|| CERTIFIED_AGAIN.to_owned());
            }
        }
        Ok(())
    }

    /// Fails if this policy would bring back the certificate with which `replaced` was withdrawn.
    pub fn ensure_may_replace(&self, replaced: &Self) -> Result<()> {
        if replaced.withdrawn.is_some() && self.repeats_certificate_of(replaced) {
            bail!("{} is withdrawn. {CERTIFIED_AGAIN}", replaced.path.display());
        }
        Ok(())
    }

    /// Whether both policies were certified on the same answers and the same labels. If later labels
    /// disproved the earlier certificate, then they disprove this policy's certificate too.
    fn repeats_certificate_of(&self, earlier: &Self) -> bool {
        self.certificate.is_some()
            && earlier.certificate.is_some()
            && self.identity == earlier.identity
            && self.labels_sha256 == earlier.labels_sha256
    }

    pub(super) fn take_in(&mut self, disproof: &Disproof) {
        self.withdrawn = Some(disproof.cause.clone());
        self.strike_out(disproof.patterns.clone());
    }

    fn strike_out(&mut self, patterns: Vec<String>) {
        let struck_out = NeverClose { patterns, ..NeverClose::default() };
        self.never_close = std::mem::take(&mut self.never_close).and(struck_out);
    }

    fn record_withdrawal(mut self, disproof: &Disproof) -> Result<()> {
        let written = if self.path.with_added_extension("minisig").exists() {
            let withdrawal = Withdrawal {
                kind: KIND.to_owned(),
                format: document::FORMAT,
                policy_sha256: self.sha256.clone(),
                disproof: disproof.clone(),
            };
            files::replace_with_json(&path_beside(&self.path), &withdrawal)
        } else {
            self.take_in(disproof);
            // Only a copy stores a digest, which is its original's.
            if self.copied_from.is_none() {
                self.sha256.clear();
            }
            files::replace_with_json(&self.path, &self)
        };
        let path = self.path.display();
        let cause = &disproof.cause;
        written.with_context(|| {
            format!("{cause}. Stop using {path}, since that cannot be recorded there")
        })?;
        eprintln!("The policy in {path} is withdrawn, and closes nothing from now on");
        Ok(())
    }
}
