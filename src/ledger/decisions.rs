//! Enters a night's decisions, and tells a policy what earlier nights decided.

use std::{collections::HashMap, ops::RangeInclusive};

use anyhow::{Context, Result};
use rusqlite::{Connection, params};

use super::{Ledger, evidence, now, sql};
use crate::{
    decision::{Action, Decision, EarlierAlert, OpenAlert, Why},
    score::Promise,
    suite::{
        incident::{self, Circumstances, ROUTINE_GAP_S},
        time,
    },
};

/// What the ledger keeps of a policy.
pub struct PolicyOutline {
    pub sha256: String,
    /// The policy as JSON, without its patterns.
    pub outline: String,
    pub patterns: usize,
    pub promise: Option<Promise>,
}

pub enum Ending<'a> {
    /// No policy was given, so nothing is decided. These are the ids of the alerts that have an answer.
    Answered(Vec<String>),
    Decided {
        policy: PolicyOutline,
        /// They are as `Ledger::unrecorded` gives them.
        decisions: Vec<(i64, &'a Decision)>,
        warnings: &'a [String],
    },
}

/// How often a pattern had a precedent in one hour.
pub struct Firing {
    pub pattern: String,
    pub rule: String,
    pub hour: i64,
    pub alerts: usize,
}

impl Ledger {
    /// Returns the decisions that are new to the ledger, each with its alert's number. An alert is decided once,
    /// unless its answer had failed and it has one now.
    pub fn unrecorded<'a>(
        &self,
        night: i64,
        decisions: &'a [Decision],
    ) -> Result<Vec<(i64, &'a Decision)>> {
        let query =
            "SELECT id, number, is_settled, decision IS NOT NULL FROM alerts WHERE night = ?";
        let alerts = self.read(|database| {
            sql::all(database, query, [night], |row| {
                Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?)))
            })
        })?;
        let alerts = HashMap::<String, (i64, bool, bool)>::from_iter(alerts);
        let mut unrecorded = Vec::new();
        for decision in decisions {
            // An alert that a later night has tried again belongs to that night.
            let Some(&(number, is_settled, has_decision)) = alerts.get(&decision.id) else {
                continue;
            };
            let failed_again = has_decision && decision.why == Why::Error;
            if !is_settled && !failed_again {
                unrecorded.push((number, decision));
            }
        }
        Ok(unrecorded)
    }

    pub fn end_night(&self, night: i64, ending: &Ending) -> Result<()> {
        self.write(|database| {
            match ending {
                Ending::Answered(ids) => {
                    for id in ids {
                        let update = "UPDATE alerts SET was_answered = 1 WHERE night = ? AND id = ?";
                        sql::execute(database, update, params![night, id])?;
                    }
                }
                Ending::Decided { policy, decisions, warnings } => {
                    let policy = number_of(database, policy)?;
                    let today = now();
                    for (alert, decision) in decisions {
                        insert(database, decision, [*alert, night, policy], &today)?;
                    }
                    let update = "UPDATE nights SET policy = ?, warnings = ? WHERE number = ? AND (policy IS NULL OR ?)";
                    let warnings = serde_json::to_string(warnings)?;
                    sql::execute(database, update, params![policy, warnings, night, !decisions.is_empty()])?;
                }
            }
            let update = "UPDATE nights SET ended_at = ?, appended_from = NULL WHERE number = ?";
            sql::execute(database, update, params![now(), night])?;
            sql::execute(database, "DELETE FROM records WHERE night = ?", [night])?;
            evidence::thin(database)
        })
    }

    /// Counts the alerts with a precedent in each of these hours, since a flood may be spread over many runs.
    pub fn firings_in(&self, hours: RangeInclusive<i64>) -> Result<Vec<Firing>> {
        let query = "SELECT pattern, coalesce(rule, ''), second / 3600, count(*) AS alerts FROM decisions
            WHERE second BETWEEN ? AND ? AND pattern IS NOT NULL
            AND why IN ('precedent', 'at_threshold', 'spot_check', 'same_id', 'surge') GROUP BY 1, 2, 3";
        self.read(|database| {
            sql::all(database, query, [hours.start() * 3600, hours.end() * 3600 + 3599], |row| {
                let alerts = sql::count_in(row, "alerts")?;
                Ok(Firing { pattern: row.get(0)?, rule: row.get(1)?, hour: row.get(2)?, alerts })
            })
        })
    }

    /// Returns the gravest action of each of these decisions' ids that is open, unless a person has called it harmless.
    pub fn open_actions(&self, decisions: &[Decision]) -> Result<HashMap<String, Action>> {
        let query = "SELECT action FROM standing
            WHERE alert_id = ? AND action <> 'close' AND why <> 'error' AND label IS NOT 'FP'";
        let mut actions = HashMap::new();
        self.at_one_moment(|| {
            for decision in decisions {
                let standing = self.read(|database| {
                    sql::all(database, query, [&decision.alert_id], |row| Ok(row.get(0)?))
                })?;
                if let Some(gravest) = standing.into_iter().max() {
                    actions.insert(decision.alert_id.clone(), gravest);
                }
            }
            Ok(())
        })?;
        Ok(actions)
    }

    /// Returns the open alerts with no label that lie near these times, the oldest first.
    pub fn open_near(&self, seconds: RangeInclusive<i64>) -> Result<Vec<EarlierAlert>> {
        let query = "SELECT incident, host, kind, second, is_routine FROM standing
            WHERE second BETWEEN ? AND ? AND incident IS NOT NULL AND label IS NULL AND why <> 'error' ORDER BY number";
        self.read(|database| {
            sql::all(
                database,
                query,
                [seconds.start() - ROUTINE_GAP_S, seconds.end() + ROUTINE_GAP_S],
                |row| {
                    let circumstances = Circumstances {
                        host: row.get_ref(1)?.as_str_or_null()?.map(incident::hash_of_host),
                        kind: row.get::<_, i64>(2)?.cast_unsigned(),
                        second: row.get(3)?,
                        is_routine: row.get(4)?,
                    };
                    Ok(EarlierAlert { incident: row.get(0)?, circumstances })
                },
            )
        })
    }

    /// Returns every alert that was left open, with its label if it has one by now.
    pub fn open_alerts(&self) -> Result<Vec<OpenAlert>> {
        let query = "SELECT number, line, label FROM standing WHERE action <> 'close'";
        self.read(|database| {
            sql::all(database, query, [], |row| {
                let decision = serde_json::from_str(row.get_ref("line")?.as_str()?)
                    .context("a decision is damaged")?;
                Ok(OpenAlert {
                    number: row.get("number")?,
                    decision,
                    label: sql::class_in(row, "label")?,
                })
            })
        })
    }
}

fn number_of(database: &Connection, policy: &PolicyOutline) -> Result<i64> {
    let PolicyOutline { sha256, outline, patterns, promise } = policy;
    let promise = promise.as_ref().map(serde_json::to_string).transpose()?;
    let insert =
        "INSERT OR IGNORE INTO policies (sha256, outline, patterns, promise) VALUES (?, ?, ?, ?)";
    sql::execute(database, insert, params![sha256, outline, i64::try_from(*patterns)?, promise])?;
    Ok(database
        .query_row("SELECT number FROM policies WHERE sha256 = ?", [sha256], |row| row.get(0))?)
}

fn insert(
    database: &Connection,
    decision: &Decision,
    [alert, night, policy]: [i64; 3],
    today: &str,
) -> Result<()> {
    let Decision { id, alert_id, host, rule, action, why, pattern, judged_as, incident, .. } =
        decision;
    let second = decision.second();
    let written = second.filter(|second| time::has_year(*second)).map(time::written);
    let day = written.as_deref().unwrap_or(today).split('T').next();
    let mut kind = None;
    let mut line = None;
    if *action != Action::Close {
        kind = Some(decision.circumstances().kind.cast_signed());
        line = Some(serde_json::to_string(decision)?);
    }
    let insert = "INSERT INTO decisions (alert, night, policy, alert_id, second, day, host, rule, action, why, pattern,
        judged_as, incident, kind, is_routine, line) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let judged_as = (judged_as != id).then_some(judged_as);
    let is_routine = kind.map(|_| decision.is_routine());
    let values = params![
        alert, night, policy, alert_id, second, day, host, rule, action, why, pattern, judged_as,
        incident, kind, is_routine, line
    ];
    sql::execute(database, insert, values)?;
    let update =
        "UPDATE alerts SET decision = ?1, was_answered = ?2, is_settled = ?2 WHERE number = ?3";
    sql::execute(
        database,
        update,
        params![database.last_insert_rowid(), *why != Why::Error, alert],
    )?;
    Ok(())
}
