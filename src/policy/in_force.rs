//! Counts what a policy decided, for an auditor. A later day must not change the answer.

use anyhow::{Context, Result};

use super::{DECISIONS, Policy, recorded};
use crate::{decision::Tally, ledger::Account, record::StoredRun};

/// One policy, with what it decided.
pub struct InForce {
    pub policy: Policy,
    /// How many of its patterns close.
    pub patterns: usize,
    /// Whether the counts are of the decisions that were recorded, and not what the policy would do now.
    pub is_recorded: bool,
    /// The counts of each run or each day, with its name.
    pub parts: Vec<(String, Tally)>,
    pub warnings: Vec<String>,
}

impl InForce {
    /// Counts the decisions of the given policy, or else of the policy that each run was made with. The oldest policy comes first.
    pub fn in_runs<'a>(
        runs: impl Iterator<Item = &'a StoredRun>,
        given: Option<&Policy>,
    ) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for run in runs {
            let name = run.path.display().to_string();
            let (policy, decisions, warnings) = match given {
                Some(policy) => {
                    let applied = policy.apply(run)?;
                    (policy.clone(), applied.decisions, applied.warnings)
                }
                None => {
                    let Some(policy) = Policy::in_run(&run.path)? else { continue };
                    let decisions = recorded::decisions_in(run)?;
                    let warnings = policy.warnings.clone();
                    (
                        policy,
                        decisions
                            .with_context(|| format!("{name} has a policy, and no {DECISIONS}"))?,
                        warnings,
                    )
                }
            };
            let mut tally = Tally::default();
            for (decision, label) in decisions.iter().zip(recorded::labels_of(&decisions, run)?) {
                tally.add(decision, label);
            }
            let place = all
                .iter()
                .position(|known| known.policy.sha256 == policy.sha256)
                .unwrap_or_else(|| {
                    let patterns = policy.closing_patterns();
                    all.push(Self {
                        policy,
                        patterns,
                        is_recorded: given.is_none(),
                        parts: Vec::new(),
                        warnings: Vec::new(),
                    });
                    all.len() - 1
                });
            all[place].warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
            all[place].parts.push((name, tally));
        }
        all.sort_by(|one, other| one.policy.created.cmp(&other.policy.created));
        Ok(all)
    }

    pub fn in_account(account: &Account) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for used in &account.policies {
            let policy = Policy::of_outline(&used.outline)?;
            all.push(Self {
                policy: Policy { withdrawn: used.withdrawn.clone().or(policy.withdrawn), ..policy },
                patterns: used.patterns,
                is_recorded: true,
                parts: used.days.clone().into_iter().collect(),
                warnings: used.warnings.clone(),
            });
        }
        Ok(all)
    }

    /// A warning may quote rules and fields, so only its place is left.
    pub fn drop_evidence(&mut self) {
        for (_, tally) in &mut self.parts {
            tally.drop_evidence();
        }
        for warning in &mut self.warnings {
            *warning = format!(
                "{}: a warning, whose words are left out.",
                warning.split(": ").next().unwrap_or_default()
            );
        }
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        for (_, tally) in &self.parts {
            total.merge(tally);
        }
        total
    }
}
