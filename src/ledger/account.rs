//! Counts the decisions that stand for some period, for an auditor.

use std::{collections::BTreeMap, fmt, str::FromStr};

use anyhow::Result;
use jiff::civil::Date;
use rusqlite::Connection;
use serde::Serialize;

use super::{Ledger, labels::closure_in, sql};
use crate::decision::Tally;

/// Whole days, months or years, from the first to the last.
#[derive(Clone, Debug)]
pub struct Period {
    first: String,
    last: String,
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.trim().split_once("..").unwrap_or((text.trim(), text.trim()));
        let first_day = |start: &str| {
            let day = format!("{start}{}", "0000-01-01".get(start.len()..)?);
            let is_whole = [4, 7, 10].contains(&start.len());
            day.parse::<Date>().ok().filter(|date| is_whole && date.to_string() == day)
        };
        let period = Self { first: first.to_owned(), last: last.to_owned() };
        if first_day(first).is_none() || first_day(last).is_none() {
            return Err(
                "give a year, a month or a day, such as 2026-03, or two of them, such as 2026-03-01..2026-03-15",
            );
        }
        let [start, end] = period.bounds();
        if start > end { Err("its end is before its start") } else { Ok(period) }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.first == self.last {
            write!(out, "{}", self.first)
        } else {
            write!(out, "{} to {}", self.first, self.last)
        }
    }
}

impl Period {
    /// The text of each day of the period sorts between these.
    fn bounds(&self) -> [String; 2] {
        [self.first.clone(), format!("{}~", self.last)]
    }
}

#[derive(Serialize)]
pub struct Account {
    pub period: Option<String>,
    /// The policies that decided an alert of the period, in the order of their first use.
    pub policies: Vec<PolicyUse>,
    /// Each time that such a policy took over from another, or was the first.
    pub changes: Vec<PolicyChange>,
    /// How many alerts were read and wait for their night to end, whatever their time.
    pub pending: usize,
}

#[derive(Serialize)]
pub struct PolicyUse {
    pub sha256: String,
    #[serde(skip)]
    pub outline: String,
    pub patterns: usize,
    pub withdrawn_at: Option<String>,
    pub withdrawn: Option<String>,
    pub warnings: Vec<String>,
    pub days: BTreeMap<String, Tally>,
}

#[derive(Serialize)]
pub struct PolicyChange {
    pub at: String,
    pub policy_sha256: String,
}

impl Ledger {
    pub fn account(&self, period: Option<&Period>) -> Result<Account> {
        self.check()?;
        let bounds = period.map_or([String::new(), "~".to_owned()], Period::bounds);
        self.at_one_moment(|| {
            self.read(|database| {
                let policies = policies(database, &bounds)?;
                let query = "SELECT ended_at, sha256 FROM (
                        SELECT ended_at, policy, lag(policy) OVER (ORDER BY ended_at, number) AS earlier
                        FROM nights WHERE policy IS NOT NULL AND ended_at IS NOT NULL)
                    JOIN policies ON policies.number = policy WHERE policy IS NOT earlier ORDER BY ended_at";
                let mut changes =
                    sql::all(database, query, [], |row| Ok(PolicyChange { at: row.get(0)?, policy_sha256: row.get(1)? }))?;
                changes.retain(|change| policies.iter().any(|policy| policy.sha256 == change.policy_sha256));
                let query = "SELECT count(*) AS pending FROM alerts
                    WHERE night IN (SELECT number FROM nights WHERE ended_at IS NULL) AND decision IS NULL";
                let pending = sql::all(database, query, [], |row| sql::count_in(row, "pending"))?[0];
                Ok(Account { period: period.map(Period::to_string), policies, changes, pending })
            })
        })
    }
}

fn policies(database: &Connection, bounds: &[String; 2]) -> Result<Vec<PolicyUse>> {
    let query = "SELECT * FROM policies LEFT JOIN withdrawals ON policy_sha256 = sha256";
    let mut policies = BTreeMap::<i64, _>::from_iter(sql::all(database, query, [], |row| {
        let policy = PolicyUse {
            sha256: row.get("sha256")?,
            outline: row.get("outline")?,
            patterns: sql::count_in(row, "patterns")?,
            withdrawn_at: row.get("withdrawn_at")?,
            withdrawn: row.get("cause")?,
            warnings: Vec::new(),
            days: BTreeMap::new(),
        };
        Ok((row.get("number")?, policy))
    })?);
    let mut visit = |query, add: &mut dyn FnMut(&mut PolicyUse, &rusqlite::Row) -> Result<()>| {
        sql::for_each_row(database, query, bounds.each_ref(), |row| {
            match policies.get_mut(&row.get("policy")?) {
                Some(policy) => add(policy, row),
                None => anyhow::bail!("a decision names no policy"),
            }
        })
    };

    let query = "SELECT policy, day, action, why, rule, label, count(*) AS count FROM standing
        WHERE day BETWEEN ? AND ? GROUP BY 1, 2, 3, 4, 5, 6";
    visit(query, &mut |policy, row| {
        let rule = row.get_ref("rule")?.as_str_or_null()?;
        let tally = policy.days.entry(row.get("day")?).or_default();
        tally.add_alike(
            sql::count_in(row, "count")?,
            row.get("action")?,
            row.get("why")?,
            rule,
            sql::class_in(row, "label")?,
        );
        Ok(())
    })?;
    let query =
        "SELECT * FROM contradicted WHERE action = 'close' AND day BETWEEN ? AND ? ORDER BY number";
    visit(query, &mut |policy, row| {
        policy.days.entry(row.get("day")?).or_default().closed_threats.push(closure_in(row)?);
        Ok(())
    })?;
    let query = "SELECT policy, value, min(ended_at) AS first FROM nights, json_each(warnings)
        WHERE number IN (SELECT night FROM decisions WHERE day BETWEEN ? AND ?) AND ended_at IS NOT NULL GROUP BY 1, 2 ORDER BY 3";
    visit(query, &mut |policy, row| {
        policy.warnings.push(format!(
            "{}: {}",
            row.get_ref("first")?.as_str()?,
            row.get_ref("value")?.as_str()?
        ));
        Ok(())
    })?;
    Ok(policies.into_values().filter(|policy| !policy.days.is_empty()).collect())
}
