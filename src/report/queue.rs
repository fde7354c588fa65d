//! Writes the queue of incidents, and what labels showed of the alerts that were closed.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    analysis::Queued,
    decision::{Action, Closure, Incident, Reopening},
    ledger::Labelled,
    render::{Page, WIDTH, evidence, row},
    suite::Class,
    text::{clipped, counted, excerpt, listed, some_of},
};

pub const SHOWN_IN_TERMINAL: usize = 10;
pub const SHOWN_IN_FILE: usize = 300;
const CLOSURES_IN_TERMINAL: usize = 50;
const MOST_RULES: usize = 12;
const EXAMPLE_LINES: usize = 80;

impl Incident {
    /// Such as "6 alerts on web, 2026-03-02 09:11:00 to 09:12:30 UTC".
    pub fn extent(&self) -> String {
        let mut words = counted(self.alerts, "alert");
        if !self.hosts.is_empty() {
            words += &format!(
                " on {}",
                some_of(&Vec::from_iter(self.hosts.iter().map(|host| excerpt(host))))
            );
        }
        if let Some((first, last)) = self.first.as_ref().zip(self.last.as_ref()) {
            let plain = |time: &str| time.replace('T', " ").replace('Z', "");
            let day = first.split_inclusive('T').next().unwrap_or_default();
            let end = if first == last {
                String::new()
            } else {
                format!(" to {}", plain(last.trim_start_matches(day)))
            };
            words += &format!(", {}{end} UTC", plain(first));
        }
        words
    }

    pub fn rules_in_words(&self) -> String {
        let shown = self.rules.iter().take(MOST_RULES).map(|part| {
            let rule = part.rule.as_deref().unwrap_or("no rule").trim_end_matches('.');
            format!(
                "{} ({}{})",
                excerpt(rule),
                part.alerts,
                if part.is_new { ", never labelled" } else { "" }
            )
        });
        let mut rules = Vec::from_iter(shown);
        if self.rules.len() > MOST_RULES {
            rules.push(counted(self.rules.len() - MOST_RULES, "commoner rule"));
        }
        rules.join("; ")
    }

    /// Says what has no precedent, apart from whole rules.
    pub fn novelty(&self) -> Option<String> {
        let fields = &self.new
            [self.rules.iter().filter(|part| part.is_new && part.rule.is_some()).count()..];
        (!fields.is_empty()).then(|| format!("New in {}.", some_of(fields)))
    }

    fn standing(&self) -> String {
        let mut words = vec![match (self.spot_check, self.action, self.verdict) {
            (true, ..) => "A spot check of what would close".to_owned(),
            (_, Action::Escalate, _) => "To escalate".to_owned(),
            (_, _, Some(verdict)) => format!("Verdict {}", verdict.name()),
            (_, _, None) => "No verdict".to_owned(),
        }];
        words.extend(self.level.map(|level| format!("level {}", level.name())));
        if self.labelled > 0 {
            words.push(format!("{} labelled", self.labelled));
        }
        words.join(", ")
    }
}

/// `examples` has the evidence of each incident's example, by the incident's id.
pub fn write(
    page: &mut Page,
    incidents: &[Incident],
    most: usize,
    examples: &HashMap<String, Value>,
) {
    if incidents.is_empty() {
        return page.paragraph("No alert is left for a person.");
    }
    let alerts = incidents.iter().map(|incident| incident.alerts).sum();
    page.paragraph(&format!(
        "The queue has {} in {}, the most urgent first.",
        counted(alerts, "alert"),
        counted(incidents.len(), "incident")
    ));
    for (incident, rank) in incidents.iter().take(most).zip(1..) {
        page.caption(&format!("{rank}. {} ({})", incident.extent(), incident.incident));
        page.bullet(&format!("{}: {}.", incident.standing(), incident.rules_in_words()));
        if let Some(novelty) = incident.novelty() {
            page.bullet(&novelty);
        }
        let reason = incident.reason.as_ref().filter(|reason| !reason.is_empty());
        let reason = reason.map(|reason| format!(" {}", clipped(reason, 300))).unwrap_or_default();
        page.bullet(&format!("An example is {}.{reason}", excerpt(&incident.example)));
        if let Some(example) = examples.get(&incident.incident) {
            let mut lines = evidence::lines(example, 400 * EXAMPLE_LINES).0;
            lines.retain(|line| !line.is_empty());
            if lines.len() > EXAMPLE_LINES {
                lines.truncate(EXAMPLE_LINES);
                lines.push("[cut; `airgauge label` shows all]".to_owned());
            }
            page.code("Its evidence", &lines);
        }
    }
    let rest = if incidents.len() > most {
        format!("{} more follow. ", incidents.len() - most)
    } else {
        String::new()
    };
    page.paragraph(&format!(
        "{rest}`airgauge score --queue` lists every incident, and `airgauge label` takes an answer to each. Give them the run or its ledger."
    ));
}

/// Verdicts that come without their findings have no hosts or times to form incidents by.
pub fn write_verdicts(page: &mut Page, queue: &[Queued]) {
    const SHOWN: usize = 25;
    const ID_COLUMNS: usize = 26;
    let reason_columns = WIDTH - ID_COLUMNS - "  verdict  priority  confidence    ".len();
    let whole = |number: Option<f64>| {
        number.map_or_else(|| "-".to_owned(), |number| format!("{number:.0}"))
    };
    let mut rows = vec![row!["verdict", "priority", "confidence", "id", "reason"]];
    for queued in queue.iter().take(SHOWN) {
        rows.push(row![
            queued.verdict.map_or("error", Class::name),
            whole(queued.priority),
            whole(queued.confidence),
            clipped(&queued.id, ID_COLUMNS),
            clipped(queued.reason.as_deref().unwrap_or("-"), reason_columns),
        ]);
    }
    page.table("<>><<", &rows);
    if queue.len() > SHOWN {
        page.paragraph(&format!("{} more follow, and --json gives all.", queue.len() - SHOWN));
    }
}

/// Names each alert that was closed and proved to be a threat. A terminal has room for only so many.
pub fn write_closures(page: &mut Page, closures: &[Closure], most: usize) {
    if closures.is_empty() {
        return;
    }
    let [was, them] = if closures.len() == 1 {
        ["was closed, and is", "it"]
    } else {
        ["were closed, and are", "them"]
    };
    page.caption(&format!(
        "{} {was} labelled TP or Inc. Reopen {them}:",
        counted(closures.len(), "alert")
    ));
    let mut rows = vec![row!["Alert", "Label", "Time", "Host", "Rule"]];
    for closure in closures.iter().take(most) {
        let [time, host, rule] = [&closure.time, &closure.host, &closure.rule]
            .map(|cell| cell.as_deref().map_or("-".to_owned(), excerpt));
        rows.push(row![closure.alert_id, Class::name(closure.label), time, host, rule]);
    }
    page.table("<", &rows);
    if closures.len() > most {
        page.paragraph(&format!("{} more follow, and --json names all.", closures.len() - most));
    }
}

impl Reopening {
    pub fn write(&self, page: &mut Page) {
        write_closures(page, &self.reopen, CLOSURES_IN_TERMINAL);
        let mut patterns =
            Vec::from_iter(self.reopen.iter().filter_map(|closure| closure.pattern.clone()));
        patterns.sort();
        patterns.dedup();
        if !self.closed_alike.is_empty() {
            page.paragraph(&format!(
                "The same patterns closed {} with no label, which --json names as closed_alike.",
                counted(self.closed_alike.len(), "other alert")
            ));
        }
        for cause in &self.withdrawn {
            page.paragraph(&format!(
                "The policy is withdrawn, and closes nothing from now on. {cause}."
            ));
        }
        if !patterns.is_empty() && !self.withdrawn.is_empty() {
            page.paragraph(&format!("These patterns are struck out: {}.", listed(&patterns)));
        }
    }
}

impl Labelled {
    pub fn write(&self, page: &mut Page) {
        if self.labels_added > 0 {
            page.paragraph(&format!("{} new or changed.", counted(self.labels_added, "label")));
        }
        if self.own_closures > 0 {
            page.paragraph(&format!(
                "{} came back as harmless after airgauge had closed them, which is no label.",
                counted(self.own_closures, "alert")
            ));
        }
        self.reopening.write(page);
    }
}
