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
    read::read_json_text,
    score::HoldOut,
    suite::{Finding, Marks, Recipe},
};

const KIND: &str = "learned";
const FORMAT: u64 = 1;
const MAX_MIB: u64 = 256;

#[derive(Serialize, Deserialize)]
pub struct Learned {
    kind: String,
    format: u64,
    #[serde(flatten)]
    pub classifier: Classifier,
    #[serde(skip)]
    sha256: String,
    #[serde(skip)]
    pub path: PathBuf,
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

impl fmt::Debug for Learned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", self.name(), self.path.display())
    }
}

impl Learned {
    /// Wraps a classifier, which `save` then writes into this folder.
    pub fn new(classifier: Classifier, folder: &Path) -> Result<Self> {
        let path = std::path::absolute(folder.join(LEARNED))?;
        let mut learned =
            Self { kind: KIND.to_owned(), format: FORMAT, classifier, sha256: String::new(), path };
        learned.sha256 = digest::of_bytes(serde_json::to_string(&learned)?);
        Ok(learned)
    }

    /// Writes the file, unless it is there and unchanged.
    pub fn save(&self) -> Result<()> {
        let stored = read_json_text(&self.path, MAX_MIB);
        if stored.is_ok_and(|text| digest::of_bytes(text.trim()) == self.sha256) {
            return Ok(());
        }
        files::replace_with_lines(&self.path, &[self])
    }

    /// Reads the folder that `learn` wrote, or a copy of the file.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(LEARNED) } else { path.to_owned() };
        Self::read_file(&file)
            .with_context(|| format!("cannot read what was learned, in {}", file.display()))
    }

    fn read_file(file: &Path) -> Result<Self> {
        const OTHER_KIND: &str = "it is not a file that `airgauge learn` wrote";
        #[derive(Deserialize)]
        struct Start {
            kind: String,
            format: u64,
        }
        let text = read_json_text(file, MAX_MIB)?;
        let Start { kind, format } = serde_json::from_str(&text).context(OTHER_KIND)?;
        ensure!(kind == KIND, OTHER_KIND);
        check_format(&serde_json::json!({"format": format}), FORMAT)?;
        let sha256 = digest::of_bytes(text.trim());
        ensure_unchanged(file, &sha256)?;
        let learned: Self = serde_json::from_str(&text)?;
        learned.classifier.model.check(learned.classifier.words.len())?;
        Ok(Self { sha256, path: std::path::absolute(file)?, ..learned })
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
        AnswererId::Learned { learned_sha256: self.sha256.clone(), hold_out, reader }
    }

    pub fn inputs(&self) -> Inputs {
        let of_head = self.classifier.head.as_ref().map(|head| head.inputs.clone());
        Inputs { learned: Some(self.path.clone()), ..of_head.unwrap_or_default() }
    }
}

/// Refuses a file that has changed inside the run that `learn` wrote, since that run's scores belong to
/// the weights as they were.
fn ensure_unchanged(file: &Path, sha256: &str) -> Result<()> {
    if !file.ends_with(LEARNED) {
        return Ok(());
    }
    if let Some(run) = Manifest::in_folder(files::folder_of(file))?
        && let AnswererId::Learned { learned_sha256, hold_out: Some(_), .. } =
            &run.identity.answerer
    {
        ensure!(
            learned_sha256 == sha256,
            "it has changed since `airgauge learn` wrote it. The same `learn` command writes it again"
        );
    }
    Ok(())
}
