//! Gives the ledger's findings back, and deletes their evidence when its time is up.

use std::{collections::HashSet, io::Write};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::{Ledger, sql};
use crate::{
    machine::files,
    suite::{Class, Finding, Label},
};

/// An alert's evidence is deleted so many days after it was read. A label needs its evidence to teach.
const DAYS_WITHOUT_LABEL: i64 = 30;
const DAYS_WITH_LABEL: i64 = 400;

/// The gravest label among the alerts that a finding stands for. `TP` and `Inc` sort after `FP`.
const LABELS_OF_FINDINGS: &str =
    "SELECT alerts.night, coalesce(judged_as, alerts.id) AS id, max(class) AS class, labelled_by
    FROM labels CROSS JOIN alerts ON alerts.number = labels.alert AND alerts.label = labels.number
    LEFT JOIN decisions ON decisions.number = alerts.decision GROUP BY 1, 2";

pub(super) fn thin(database: &Connection) -> Result<()> {
    for days in [DAYS_WITHOUT_LABEL, DAYS_WITH_LABEL] {
        let before = format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(24 * days));
        let update = "UPDATE nights SET thinned_for = ?1 WHERE thinned_for < ?1 AND read_at < ?2 AND ended_at IS NOT NULL RETURNING number";
        for night in
            sql::all(database, update, params![days, before], |row| Ok(row.get::<_, i64>(0)?))?
        {
            let delete = "DELETE FROM findings WHERE night = ?1 AND (?2 OR id NOT IN (
                SELECT coalesce(judged_as, id) FROM alerts LEFT JOIN decisions ON decisions.number = decision
                WHERE alerts.night = ?1 AND label IS NOT NULL))";
            sql::execute(database, delete, params![night, days == DAYS_WITH_LABEL])?;
        }
    }
    Ok(())
}

fn finding_in(line: &str) -> Result<Finding> {
    Finding::from_object(serde_json::from_str(line)?).map_err(anyhow::Error::msg)
}

impl Ledger {
    /// Writes the findings that still have their evidence as a suite, with the ledger's labels and no others.
    /// Where several nights used one id, the later findings get a number after it.
    pub fn write_suite(&self, out: &mut impl Write) -> Result<()> {
        self.check()?;
        let query = format!(
            "SELECT line, class, labelled_by FROM findings JOIN alerts USING (night, id)
            LEFT JOIN ({LABELS_OF_FINDINGS}) USING (night, id) ORDER BY findings.rowid"
        );
        let mut ids = HashSet::new();
        self.read(|database| {
            sql::for_each_row(database, &query, [], |row| {
                let mut finding = finding_in(row.get_ref("line")?.as_str()?)?;
                let label = &mut finding.label;
                label.class = sql::class_in(row, "class")?;
                label.labelled_by = row.get("labelled_by")?;
                label.priority = None;
                label.drawn_at_random = false;
                let id = label.id.clone();
                let mut number = 1;
                while !ids.insert(label.id.clone()) {
                    number += 1;
                    label.id = format!("{id}~{number}");
                }
                Ok(files::write_line(&mut *out, &finding)?)
            })
        })
    }

    /// Visits each alert with its number, as a finding with no label. Where the evidence has expired, or the alert
    /// is a merged duplicate, the finding has only its ids.
    pub fn for_each_alert(&self, mut visit: impl FnMut(i64, Finding)) -> Result<()> {
        let query = "SELECT alerts.number, alerts.id, alert_id, findings.line FROM alerts
            LEFT JOIN findings USING (night, id) LEFT JOIN decisions ON decisions.number = decision WHERE alerts.id IS NOT NULL";
        self.read(|database| {
            sql::for_each_row(database, query, [], |row| {
                let mut finding = match row.get_ref(3)?.as_str_or_null()? {
                    Some(line) => finding_in(line)?,
                    None => {
                        let mut finding = Finding::new(
                            Label::new(row.get::<_, String>(1)?, Class::Inc),
                            "".into(),
                        );
                        finding.other.insert(
                            "source".to_owned(),
                            json!({"id": row.get::<_, Option<String>>(2)?}),
                        );
                        finding
                    }
                };
                finding.label.class = None;
                visit(row.get(0)?, finding);
                Ok(())
            })
        })
    }

    /// Returns the evidence that the decision with this number was made on, unless it has expired.
    pub fn evidence_of(&self, decision: i64) -> Result<Option<Value>> {
        let query = "SELECT findings.line FROM decisions JOIN alerts ON alerts.number = alert
            JOIN findings ON findings.night = alerts.night AND findings.id = coalesce(judged_as, alerts.id)
            WHERE decisions.number = ?";
        self.read(|database| {
            Ok(sql::all(database, query, [decision], |row| {
                Ok(finding_in(row.get_ref(0)?.as_str()?)?.evidence)
            })?
            .pop())
        })
    }
}
