//! `learned.json`: what `learn` made of the labels. It quotes the evidence.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Answerer, Identity, Inputs, LEARNED, Local, Named, document::check_format};
use crate::{
    digest,
    learn::Model,
    read::read_json_text,
    score::HoldOut,
    suite::{Marks, Recipe},
};

const KIND: &str = "learned";
const FORMAT: u64 = 1;
const MAX_MIB: u64 = 256;

#[derive(Serialize, Deserialize)]
pub struct Learned {
    kind: String,
    format: u64,
    #[serde(flatten)]
    pub knowledge: Knowledge,
    #[serde(skip)]
    sha256: String,
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Knowledge {
    pub model: Model,
    /// One for each of its columns, unless it is a head.
    pub words: Vec<String>,
    pub head: Option<Head>,
    /// The fields whose times and numbers count.
    pub kept_fields: Vec<String>,
    /// How the findings were read from their reports, where all were read alike.
    pub recipe: Option<Recipe>,
    pub rules: BTreeSet<u64>,
    pub taught: Marks,
}

#[derive(Serialize, Deserialize)]
pub struct Head {
    /// After how many layers the state is read.
    pub layer: usize,
    pub model_name: String,
    pub reader: Local,
    pub prompt: Named,
    pub inputs: Inputs,
}

impl Learned {
    /// With the text of its file in this folder.
    pub fn new(knowledge: Knowledge, folder: &Path) -> Result<(Self, String)> {
        let path = std::path::absolute(folder.join(LEARNED))?;
        let learned =
            Self { kind: KIND.to_owned(), format: FORMAT, knowledge, sha256: String::new(), path };
        let text = serde_json::to_string(&learned)? + "\n";
        Ok((Self { sha256: digest::of_bytes(text.trim()), ..learned }, text))
    }

    /// From the folder that `learn` wrote, or from a copy of the file.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(LEARNED) } else { path.to_owned() };
        let read = || {
            const OTHER_KIND: &str = "it is not a file that `airgauge learn` wrote";
            #[derive(Deserialize)]
            struct Start {
                kind: String,
                format: u64,
            }
            let text = read_json_text(&file, MAX_MIB)?;
            let Start { kind, format } = serde_json::from_str(&text).context(OTHER_KIND)?;
            ensure!(kind == KIND, OTHER_KIND);
            check_format(&serde_json::json!({"format": format}), FORMAT)?;
            let learned: Self = serde_json::from_str(&text)?;
            learned.knowledge.model.check(learned.knowledge.words.len())?;
            Ok(Self {
                sha256: digest::of_bytes(text.trim()),
                path: std::path::absolute(&file)?,
                ..learned
            })
        };
        read().with_context(|| format!("cannot read what was learned, in {}", file.display()))
    }

    pub fn name(&self) -> String {
        self.knowledge
            .head
            .as_ref()
            .map_or("words".to_owned(), |head| format!("head on {}", head.model_name))
    }

    pub fn identity(
        &self,
        suite_sha256: &str,
        hold_out: Option<HoldOut>,
        reader: Option<&Local>,
    ) -> Identity {
        let (learned_sha256, reader) = (self.sha256.clone(), reader.cloned().map(Box::new));
        Identity {
            suite_sha256: suite_sha256.to_owned(),
            answerer: Answerer::Learned { learned_sha256, hold_out, reader },
        }
    }

    pub fn inputs(&self) -> Inputs {
        let of_head = self.knowledge.head.as_ref().map(|head| head.inputs.clone());
        Inputs { learned: Some(self.path.clone()), ..of_head.unwrap_or_default() }
    }
}
