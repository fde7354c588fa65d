//! Reads and writes `learned.json`, which holds what `learn` made of the labels. The file quotes the evidence.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{AnswererId, Inputs, LEARNED, Local, Manifest, Named, document::check_format};
use crate::{
    digest,
    learn::{Model, Vocabulary},
    machine::files,
    precedent::{Precedents, Sighting},
    read::{is_within, read_json_text},
    score::HoldOut,
    suite::{Finding, Marks, Recipe},
};

const CLASSIFIER_KIND: &str = "learned";
const PRECEDENTS_KIND: &str = "precedents";
const FORMAT: u64 = 1;
const MAX_MIB: u64 = 256;

/// What a `learned.json` can hold.
pub enum AnyLearned {
    Classifier(Box<Learned>),
    Precedents(Box<LearnedPrecedents>),
}

#[derive(Clone, Debug)]
pub struct LearnedFile {
    pub path: PathBuf,
    sha256: String,
}

/// Words or a head.
pub struct Learned {
    pub file: LearnedFile,
    pub classifier: Classifier,
}

pub struct LearnedPrecedents {
    pub file: LearnedFile,
    pub site: PrecedentsOfSite,
}

#[derive(Serialize, Deserialize)]
pub struct PrecedentsOfSite {
    pub precedents: Precedents,
    /// How the findings were read from their reports, where all were read alike.
    pub recipe: Option<Recipe>,
    /// The time of the newest finding whose label was learned, in seconds since 1970.
    pub newest_label: Option<i64>,
    /// The hashes of the ids of the findings that were learned and have no time.
    pub untimed: BTreeSet<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Classifier {
    pub model: Model,
    /// The word of each of the model's columns. A head has none.
    pub words: Vec<String>,
    pub head: Option<Head>,
    /// The fields whose times and numbers count.
    pub kept_fields: Vec<String>,
    /// How the findings were read from their reports, where all were read alike.
    pub recipe: Option<Recipe>,
    /// The keys of the rules that had a labelled finding.
    pub rules: BTreeSet<u64>,
    /// The findings whose labels were learned.
    pub taught: Marks,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    /// After how many layers the state is read.
    pub layer: usize,
    pub model_name: String,
    pub reader: Local,
    pub prompt: Named,
    pub inputs: Inputs,
}

impl Classifier {
    pub fn vocabulary(&self) -> Vocabulary {
        Vocabulary::new(self.words.clone(), self.kept_fields.clone())
    }

    /// Whether no labelled finding had this finding's rule. It is false for a finding that has no rule.
    pub fn has_not_seen_rule_of(&self, finding: &Finding) -> bool {
        finding.rule_key().is_some_and(|rule| !self.rules.contains(&rule))
    }
}

impl PrecedentsOfSite {
    pub fn new(precedents: Precedents, recipe: Option<Recipe>, taught: &[&Sighting]) -> Self {
        let untimed = taught.iter().filter(|sighting| sighting.second.is_none());
        Self {
            precedents,
            recipe,
            newest_label: taught.iter().filter_map(|sighting| sighting.second).max(),
            untimed: untimed.map(|sighting| digest::seeded_hash(0, &sighting.id)).collect(),
        }
    }

    /// Whether the finding's own label, or a later one, may have been learned.
    pub fn may_have_learned(&self, sighting: &Sighting) -> bool {
        match sighting.second {
            Some(second) => self.newest_label.is_some_and(|newest| second <= newest),
            None => self.untimed.contains(&digest::seeded_hash(0, &sighting.id)),
        }
    }
}

impl fmt::Debug for Learned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", self.name(), self.file.path.display())
    }
}

impl fmt::Debug for LearnedPrecedents {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", Self::NAME, self.file.path.display())
    }
}

impl LearnedFile {
    /// Returns the file that this content will be in this folder, and its text.
    fn new(kind: &str, content: &impl Serialize, folder: &Path) -> Result<(Self, String)> {
        #[derive(Serialize)]
        struct Whole<'a, T> {
            kind: &'a str,
            format: u64,
            #[serde(flatten)]
            content: &'a T,
        }
        let text = serde_json::to_string(&Whole { kind, format: FORMAT, content })?;
        ensure!(
            is_within(text.as_bytes(), MAX_MIB),
            "what was learned is too large for its file; learn from a shorter time, or from each source alone"
        );
        let path = std::path::absolute(folder.join(LEARNED))?;
        Ok((Self { path, sha256: digest::of_bytes(&text) }, text + "\n"))
    }

    pub fn inputs(&self) -> Inputs {
        Inputs { learned: Some(self.path.clone()), ..Inputs::default() }
    }
}

impl AnyLearned {
    /// Reads the folder that `learn` wrote, or a copy of the file.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(LEARNED) } else { path.to_owned() };
        Self::read_file(&file)
            .with_context(|| format!("cannot read what was learned, in {}", file.display()))
    }

    fn read_file(path: &Path) -> Result<Self> {
        const OTHER_KIND: &str = "it is not a file that `airgauge learn` wrote";
        #[derive(Deserialize)]
        struct Start {
            kind: String,
            format: u64,
        }
        let text = read_json_text(path, MAX_MIB)?;
        let Start { kind, format } = serde_json::from_str(&text).context(OTHER_KIND)?;
        ensure!([CLASSIFIER_KIND, PRECEDENTS_KIND].contains(&&*kind), OTHER_KIND);
        check_format(&serde_json::json!({"format": format}), FORMAT)?;
        let sha256 = digest::of_bytes(text.trim());
        ensure_unchanged(path, &sha256)?;
        let file = LearnedFile { path: std::path::absolute(path)?, sha256 };
        if kind == PRECEDENTS_KIND {
            let site = serde_json::from_str(&text)?;
            return Ok(Self::Precedents(Box::new(LearnedPrecedents { file, site })));
        }
        let classifier: Classifier = serde_json::from_str(&text)?;
        classifier.model.check(classifier.words.len())?;
        Ok(Self::Classifier(Box::new(Learned { file, classifier })))
    }
}

impl Learned {
    /// Also returns the text of its file in this folder.
    pub fn new(classifier: Classifier, folder: &Path) -> Result<(Self, String)> {
        let (file, text) = LearnedFile::new(CLASSIFIER_KIND, &classifier, folder)?;
        Ok((Self { file, classifier }, text))
    }

    pub fn name(&self) -> String {
        self.classifier
            .head
            .as_ref()
            .map_or("words".to_owned(), |head| format!("head on {}", head.model_name))
    }

    /// `hold_out` is given for the run that `learn` writes, and `reader` for a head.
    pub fn answerer(&self, hold_out: Option<HoldOut>, reader: Option<&Local>) -> AnswererId {
        let reader = reader.cloned().map(Box::new);
        AnswererId::Learned { learned_sha256: self.file.sha256.clone(), hold_out, reader }
    }

    pub fn inputs(&self) -> Inputs {
        let of_head = self.classifier.head.as_ref().map(|head| head.inputs.clone());
        Inputs { learned: Some(self.file.path.clone()), ..of_head.unwrap_or_default() }
    }
}

impl LearnedPrecedents {
    pub const NAME: &str = "precedent";

    /// Also returns the text of its file in this folder.
    pub fn new(site: PrecedentsOfSite, folder: &Path) -> Result<(Self, String)> {
        let (file, text) = LearnedFile::new(PRECEDENTS_KIND, &site, folder)?;
        Ok((Self { file, site }, text))
    }

    /// `hold_out` is given for the run that `learn` writes.
    pub fn answerer(&self, hold_out: Option<HoldOut>) -> AnswererId {
        AnswererId::Precedent { learned_sha256: self.file.sha256.clone(), hold_out }
    }
}

/// Refuses a file that has changed inside the run that `learn` wrote, since that run's scores belong to
/// what it held then.
fn ensure_unchanged(file: &Path, sha256: &str) -> Result<()> {
    if !file.ends_with(LEARNED) {
        return Ok(());
    }
    if let Some(run) = Manifest::in_folder(files::folder_of(file))?
        && let AnswererId::Learned { learned_sha256, hold_out: Some(_), .. }
        | AnswererId::Precedent { learned_sha256, hold_out: Some(_) } = &run.identity.answerer
    {
        ensure!(
            learned_sha256 == sha256,
            "it has changed since `airgauge learn` wrote it. The same `learn` command writes it again"
        );
    }
    Ok(())
}
