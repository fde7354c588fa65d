//! Turns a person's answers to incidents into labels of their alerts.
//!
//! An answer names an incident by its id. A sheet's id also says how many alerts the incident had, and
//! perhaps which of its rules is meant. Alerts that joined it later were never seen, and get no label.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};

use super::{Incident, OpenAlert, RulePart};
use crate::{digest, suite::Class, text::excerpt};

pub struct Answered<'a> {
    pub alert: &'a OpenAlert,
    pub class: Class,
}

fn name_of_rule(part: &RulePart) -> String {
    digest::of_bytes(part.rule.as_deref().unwrap_or_default())[..8].to_owned()
}

pub fn sheet_id(incident: &Incident, part: Option<&RulePart>) -> String {
    let whole = format!("{}:{}", incident.incident, incident.alerts);
    match part {
        Some(part) => format!("{whole}:{}", name_of_rule(part)),
        None => whole,
    }
}

/// An answer to one rule outranks that to its whole incident.
pub fn answered_by<'a>(
    incidents: &'a [Incident],
    answers: &[(String, Class)],
) -> Result<Vec<Answered<'a>>> {
    let by_id = HashMap::<_, _>::from_iter(
        incidents.iter().map(|incident| (&*incident.incident, incident)),
    );
    let mut answers = Vec::from_iter(answers);
    answers.sort_by_key(|(id, _)| id.split(':').count());
    let mut labels = BTreeMap::new();
    for (id, class) in answers {
        let alerts = alerts_named(&by_id, id);
        for alert in alerts.with_context(|| format!("it has no incident {:?}", excerpt(id)))? {
            labels.insert(alert.number, Answered { alert, class: *class });
        }
    }
    Ok(labels.into_values().collect())
}

fn alerts_named<'a>(
    incidents: &HashMap<&str, &'a Incident>,
    id: &str,
) -> Option<Vec<&'a OpenAlert>> {
    let mut words = id.split(':');
    let incident = incidents.get(words.next()?)?;
    let seen = match words.next() {
        Some(count) => incident.members.get(..count.parse().ok()?)?,
        None => &incident.members[..],
    };
    let Some(rule) = words.next() else { return Some(seen.iter().collect()) };
    let part = incident.rules.iter().find(|part| name_of_rule(part) == rule)?;
    Some(part.places.iter().filter_map(|place| seen.get(*place)).collect())
}
