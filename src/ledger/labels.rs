//! Adds labels, and checks each against what was closed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;

use super::{Key, Ledger, nights, now, sql};
use crate::{
    decision::{Action, Closure, Reopening},
    score::Promise,
    suite::{Class, time},
    text::{counted, excerpt, some_of},
};

pub struct NewLabel {
    /// The alert's number in the ledger.
    pub alert: i64,
    pub class: Class,
    pub labelled_by: Option<String>,
}

/// A label that an alert had when it came in an export.
pub struct ExportedLabel {
    pub key: Key,
    pub alert_id: String,
    pub class: Class,
    pub labelled_by: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Labelled {
    /// How many labels are new or changed.
    pub labels_added: usize,
    /// How many alerts came back as harmless after airgauge had closed them. That is no person's label.
    pub own_closures: usize,
    #[serde(flatten)]
    pub reopening: Reopening,
}

/// Names who gives a label, as far as this machine knows, and how.
pub fn person(how: &str) -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME", "USERNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    format!("{}, {how}", name.as_deref().unwrap_or("an unnamed user"))
}

impl Ledger {
    pub fn add_labels(&self, labels: &[NewLabel], given_by: &str) -> Result<Labelled> {
        self.write(|database| add(database, labels, given_by))
    }

    /// Adds labels to the alerts of these decisions, which are given by their numbers. A label that an alert got
    /// by itself outranks an answer to its whole incident.
    pub fn add_answers(&self, answers: Vec<(i64, Class)>, given_by: &str) -> Result<Labelled> {
        self.write(|database| {
            let query = "SELECT alert, incident FROM standing WHERE number = ?
                AND (label IS NULL OR incident = (SELECT labelled_by FROM labels WHERE labels.number = label_number))";
            let mut labels = Vec::new();
            for (decision, class) in answers {
                let label = |row: &Row| Ok(NewLabel { alert: row.get(0)?, class, labelled_by: row.get(1)? });
                labels.extend(sql::all(database, query, [decision], label)?);
            }
            add(database, &labels, given_by)
        })
    }

    /// Takes the analysts' decisions that came in an export.
    pub fn add_exported(&self, exported: Vec<ExportedLabel>, export: &str) -> Result<Labelled> {
        if exported.is_empty() {
            return Ok(Labelled::default());
        }
        self.write(|database| {
            // The SIEM's id is compared and not the key, since closing an alert may have changed its record.
            let harmless = exported.iter().filter(|label| label.class == Class::Fp);
            let harmless = HashSet::<&str>::from_iter(harmless.map(|label| &*label.alert_id));
            let mut closed = HashSet::new();
            sql::for_each_row(
                database,
                "SELECT alert_id FROM decisions WHERE action = 'close'",
                [],
                |row| {
                    closed.extend(harmless.get(row.get_ref(0)?.as_str()?).copied());
                    Ok(())
                },
            )?;

            let mut labels = Vec::new();
            let mut own_closures = 0;
            for ExportedLabel { key, alert_id, class, labelled_by } in &exported {
                let Some(known) = nights::known(database, *key)? else { continue };
                let update = "UPDATE alerts SET exported_label = ? WHERE number = ?";
                sql::execute(database, update, params![class.name(), known.number])?;
                if *class == Class::Fp && closed.contains(&**alert_id) {
                    own_closures += 1;
                } else {
                    labels.push(NewLabel {
                        alert: known.number,
                        class: *class,
                        labelled_by: labelled_by.clone(),
                    });
                }
            }
            Ok(Labelled {
                own_closures,
                ..add(database, &labels, &format!("the export {export}"))?
            })
        })
    }

    /// Returns the number and the label of each alert of a night, by its id.
    pub fn alerts_of(&self, night: i64) -> Result<HashMap<String, (i64, Option<Class>)>> {
        let query = "SELECT id, alerts.number, class FROM alerts LEFT JOIN labels ON labels.number = label WHERE night = ?";
        let alerts = self.read(|database| {
            sql::all(database, query, [night], |row| {
                Ok((row.get(0)?, (row.get(1)?, sql::class_in(row, "class")?)))
            })
        })?;
        Ok(alerts.into_iter().collect())
    }

    /// The patterns that closed a threat, or would have. No policy closes by them while those labels stand.
    pub fn struck_patterns(&self) -> Result<Vec<String>> {
        let query =
            "SELECT DISTINCT pattern FROM contradicted WHERE pattern IS NOT NULL ORDER BY pattern";
        self.read(|database| sql::all(database, query, [], |row| Ok(row.get(0)?)))
    }

    /// Says why a policy is withdrawn, if it is.
    pub fn withdrawal_of(&self, policy_sha256: &str) -> Result<Option<String>> {
        let query = "SELECT cause FROM withdrawals WHERE policy_sha256 = ?";
        self.read(|database| {
            Ok(database.query_row(query, [policy_sha256], |row| row.get(0)).optional()?)
        })
    }

    /// The outline of each withdrawn policy that had a certificate.
    pub fn withdrawn_certificates(&self) -> Result<Vec<String>> {
        let query = "SELECT outline FROM policies JOIN withdrawals ON policy_sha256 = sha256
            WHERE promise IS NOT NULL";
        self.read(|database| sql::all(database, query, [], |row| Ok(row.get(0)?)))
    }

    pub fn withdraw(&self, policy_sha256: &str, cause: &str) -> Result<()> {
        self.write(|database| withdraw(database, policy_sha256, cause).map(drop))
    }
}

/// Says whether the policy was still in force.
fn withdraw(database: &Connection, policy_sha256: &str, cause: &str) -> Result<bool> {
    let insert = "INSERT OR IGNORE INTO withdrawals VALUES (?, ?, ?)";
    Ok(sql::execute(database, insert, params![policy_sha256, now(), cause])? > 0)
}

fn add(database: &Connection, labels: &[NewLabel], given_by: &str) -> Result<Labelled> {
    let newest: i64 =
        database.query_row("SELECT coalesce(max(number), 0) FROM labels", [], |row| row.get(0))?;
    let given_at = now();
    let mut labels_added = 0;
    for NewLabel { alert, class, labelled_by } in labels {
        let insert = "INSERT INTO labels (alert, class, labelled_by, given_by, given_at) SELECT ?1, ?2, ?3, ?4, ?5
            WHERE ?2 IS NOT (SELECT class FROM alerts JOIN labels ON labels.number = label WHERE alerts.number = ?1)";
        if sql::execute(
            database,
            insert,
            params![alert, class.name(), labelled_by, given_by, given_at],
        )? > 0
        {
            let update = "UPDATE alerts SET label = ? WHERE number = ?";
            sql::execute(database, update, [database.last_insert_rowid(), *alert])?;
            labels_added += 1;
        }
    }
    Ok(Labelled { labels_added, own_closures: 0, reopening: weigh(database, newest)? })
}

pub(super) fn closure_in(row: &Row) -> Result<Closure> {
    Ok(Closure {
        id: row.get("id")?,
        alert_id: row.get("alert_id")?,
        time: row.get::<_, Option<i64>>("second")?.map(time::written),
        host: row.get("host")?,
        rule: row.get("rule")?,
        pattern: row.get("pattern")?,
        policy_sha256: row.get("policy_sha256")?,
        label: row.get::<_, sql::Stored>("label")?.0,
    })
}

/// Finds what the labels after number `newest` contradict, and withdraws each policy that they disprove.
fn weigh(database: &Connection, newest: i64) -> Result<Reopening> {
    let query = "SELECT * FROM contradicted WHERE label_number > ? ORDER BY number";
    let contradicted =
        sql::all(database, query, [newest], |row| Ok((closure_in(row)?, row.get("action")?)))?;
    let mut by_policy: BTreeMap<&str, Vec<&Closure>> = BTreeMap::new();
    for (closure, _) in &contradicted {
        by_policy.entry(&closure.policy_sha256).or_default().push(closure);
    }
    let mut reopening = Reopening::default();
    for (policy_sha256, closures) in by_policy {
        let by_pattern = closures.iter().filter(|closure| closure.pattern.is_some());
        let threats = Vec::from_iter(by_pattern.map(|closure| excerpt(&closure.alert_id)));
        let cause = if threats.is_empty() {
            too_many_misses(database, policy_sha256)?
        } else {
            Some(format!(
                "Later labels disprove it: its patterns close {} that needed a person ({}). Learn from the ledger too, and calibrate again",
                counted(threats.len(), "alert"),
                some_of(&threats)
            ))
        };
        if let Some(cause) = cause
            && withdraw(database, policy_sha256, &cause)?
        {
            reopening.withdrawn.push(cause);
        }
    }

    let patterns = BTreeSet::from_iter(
        contradicted.iter().filter_map(|(closure, _)| closure.pattern.as_ref()),
    );
    if !patterns.is_empty() {
        let query = "SELECT alert_id FROM standing WHERE action = 'close' AND label IS NULL
            AND pattern IN (SELECT value FROM json_each(?)) ORDER BY number";
        reopening.closed_alike =
            sql::all(database, query, [serde_json::to_string(&patterns)?], |row| Ok(row.get(0)?))?;
    }
    for (closure, action) in contradicted {
        if Action::Close == action {
            reopening.reopen.push(closure);
        }
    }
    Ok(reopening)
}

/// A certificate allows some misses. Those on one host in one hour count as one, and so does each incident that was caught.
fn too_many_misses(database: &Connection, policy_sha256: &str) -> Result<Option<String>> {
    let query = "SELECT promise FROM policies WHERE sha256 = ?";
    let promise: Option<String> = database.query_row(query, [policy_sha256], |row| row.get(0))?;
    let Some(promise) = promise else { return Ok(None) };
    let promise: Promise = serde_json::from_str(&promise)?;
    let query = "SELECT count(*) FILTER (WHERE closes) AS closed, count(label) FILTER (WHERE closes) AS checked,
            count(DISTINCT coalesce(host || ' ' || (second / 3600), number)) FILTER (WHERE closes AND label <> 'FP') AS missed,
            count(DISTINCT incident) FILTER (WHERE NOT closes AND coalesce(label <> 'FP', action = 'escalate')) AS caught
        FROM (SELECT *, action = 'close' OR why IN ('spot_check', 'labelled') AS closes FROM standing WHERE policy_sha256 = ?)";
    let counts = sql::all(database, query, [policy_sha256], |row| {
        let count = |column| sql::count_in(row, column);
        Ok([count("closed")?, count("checked")?, count("missed")?, count("caught")?])
    })?;
    let [closed, checked, missed, caught] = counts[0];
    Ok(promise
        .disproof(missed, caught, checked, closed)
        .map(|misses| format!("Later labels disprove it: {misses}")))
}
