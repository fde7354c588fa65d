//! The cases to label, and the file that holds their labels.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Queue,
    queue::{Case, Member},
};
use crate::{
    machine::files,
    read::{exists, read_text},
    suite::{
        self, Class, ClassNames, Label,
        case::{Cases, Links},
    },
};

pub struct LabelsFile {
    pub queue: Queue,
    pub path: PathBuf,
    /// Whether the cases are drawn at random from all of a suite, and not from a part.
    pub stands_for_all: bool,
    pub words: ClassNames,
    /// The file's lines as they were read, with whatever else they hold, and then the new lines. A
    /// line that was replaced or undone is `None`.
    lines: Vec<Option<String>>,
    /// The index in `lines` of each finding's label, by the finding's id.
    line_by_id: HashMap<String, usize>,
    _lock: File,
}

pub struct Threats {
    pub attacks: usize,
    /// The threats with no host or no time, which count as no attack.
    pub unplaced: usize,
}

impl LabelsFile {
    pub fn open(mut queue: Queue, path: &Path, words: ClassNames) -> Result<Self> {
        files::ensure_unsigned(path)?;
        let lock_path = path.with_added_extension("lock");
        let lock = files::private().write(true).open(&lock_path);
        let lock = lock.with_context(|| format!("cannot write {}", lock_path.display()))?;
        ensure!(files::try_lock(&lock)?, "another `airgauge label` is writing {}", path.display());

        let mut lines = Vec::new();
        let mut line_by_id = HashMap::new();
        let text = if exists(path)? {
            read_text(path, 256).with_context(|| format!("cannot read {}", path.display()))?
        } else {
            String::new()
        };
        if !text.trim().is_empty() {
            let mut saved = suite::read_labels_with(path, &words.map())?;
            saved.retain(|label| label.class.is_some());
            let by_id: HashMap<_, _> = saved.iter().map(|label| (&label.id, label)).collect();
            let by_fingerprint: HashMap<_, _> = saved
                .iter()
                .filter_map(|label| Some((label.fingerprint.as_ref()?, label)))
                .collect();
            for Member { label, .. } in queue.cases.iter_mut().flat_map(|case| &mut case.findings) {
                let same_place = by_id
                    .get(&label.id)
                    .filter(|saved| !label.is_another_flaw_than(saved.fingerprint.as_ref()));
                if let Some(saved) =
                    same_place.or_else(|| by_fingerprint.get(label.fingerprint.as_ref()?))
                {
                    label.class = saved.class;
                    label.priority = saved.priority;
                }
            }
            let is_label =
                |line: &Value| line.get("id").is_some() && line.get("evidence").is_none();
            for line in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
                let line = line.ok().filter(is_label).with_context(|| {
                    format!("{} is not JSON Lines of labels, so it is left as it is; a sheet comes in with --import", path.display())
                })?;
                let id = line["id"]
                    .as_str()
                    .map_or_else(|| line["id"].to_string(), |id| id.trim().to_owned());
                line_by_id.insert(id, lines.len());
                lines.push(Some(line.to_string()));
            }
        }
        Ok(Self {
            queue,
            path: path.to_owned(),
            stands_for_all: true,
            words,
            lines,
            line_by_id,
            _lock: lock,
        })
    }

    /// How many cases have this label.
    pub fn count(&self, class: Class) -> usize {
        self.queue.cases.iter().filter(|case| case.class() == Some(class)).count()
    }

    /// Counts the threats labelled so far, as a certificate counts them.
    pub fn threats(&self) -> Result<Threats> {
        let mut cases = Cases::default();
        let mut unplaced = 0;
        for threat in self.queue.members().filter(|member| member.label.class == Some(Class::Tp)) {
            let links = Links::of(&self.queue.finding(threat)?);
            if links.tell_its_attack() {
                cases.add_linked(links);
            } else {
                unplaced += 1;
            }
        }
        let attacks = HashSet::<_>::from_iter(cases.assign().intrusions).len();
        Ok(Threats { attacks, unplaced })
    }

    /// Gives these findings of a case a label, or takes it away. Only `save` writes the change to
    /// the file.
    pub fn set(
        &mut self,
        case: usize,
        members: &[usize],
        class: Option<Class>,
        drawn_at_random: bool,
    ) {
        let findings = &mut self.queue.cases[case].findings;
        for member in members {
            let label = &mut findings[*member].label;
            label.class = class;
            let line = Label {
                id: label.id.clone(),
                class,
                priority: label.priority,
                drawn_at_random,
                fingerprint: label.fingerprint.clone(),
                ..Label::default()
            };
            let mut line = json!(line);
            line["label"] = json!(class.map(|class| self.words.name(class)));
            // A finding that was drawn and skipped has a line too, since it counts against a
            // certificate.
            if let Some(earlier) = self.line_by_id.insert(label.id.clone(), self.lines.len()) {
                self.lines[earlier] = None;
            }
            self.lines.push((class.is_some() || drawn_at_random).then(|| line.to_string()));
        }
    }

    pub fn save(&self) -> Result<()> {
        files::replace(&self.path, |file| {
            for line in self.lines.iter().flatten() {
                writeln!(file, "{line}")?;
            }
            Ok(())
        })
    }

    /// The label of each case. A case is as bad as its worst finding, and is harmless only once all
    /// of its findings are labelled.
    pub fn worst_labels(&self) -> Vec<Option<Class>> {
        let worst = |case: &Case| {
            let classes = case.findings.iter().filter_map(|finding| finding.label.class);
            classes.min().filter(|class| *class != Class::Fp || !case.is_open())
        };
        self.queue.cases.iter().map(worst).collect()
    }
}
