//! The instructions that a model is given.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    digest,
    model::prompts,
    read::{pattern, read_text},
    record::{Defaults, Layout, Strategy},
    suite::Class,
};

/// The placeholder marks where the finding goes. A prompt that has it is sent as one user message.
const PLACEHOLDER: &str = "{{finding}}";
const MAX_MIB: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub text: String,
}

impl Prompt {
    pub const TRIAGE: &str = "triage-v1";
    pub const CHANGE: &str = "audit-diff-v1";

    #[cfg(test)]
    pub fn bundled() -> Self {
        Self::named(Self::TRIAGE).expect("it is bundled")
    }

    pub fn named(name: &str) -> Result<Self> {
        let text = prompts::text(name)
            .with_context(|| format!("the prompt {name:?} needs a newer airgauge"))?;
        Ok(Self::new(name, text))
    }

    pub fn name_for(strategy: Strategy) -> &'static str {
        match strategy {
            Strategy::Pack => "audit-pack-v1",
            Strategy::Agent => "audit-agent-v1",
        }
    }

    /// Reads the user's file, or else takes the bundled prompt for the layout.
    pub fn chosen(file: Option<&Path>, layout: Layout, defaults: &mut Defaults) -> Result<Self> {
        match file {
            Some(file) => Self::read(file),
            None if layout == Layout::Lean => {
                Self::named(&defaults.choose("lean_prompt", None, "triage-lean-v1".to_owned())?)
            }
            None => Self::named(&defaults.choose("prompt", None, Self::TRIAGE.to_owned())?),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let prompt = Self::new(&name, &read_text(path, MAX_MIB)?);
            ensure!(!prompt.text.is_empty(), "it is empty");
            ensure!(!prompt.text.contains('\0'), "it is not UTF-8 text");
            ensure!(
                prompt.text.matches(PLACEHOLDER).count() <= 1,
                "it has {PLACEHOLDER} more than once"
            );
            Ok(prompt)
        };
        read().with_context(|| format!("cannot use the prompt {}", path.display()))
    }

    /// Normalizes the line ends, so that the editor that saved a prompt does not change it.
    pub fn new(name: &str, text: &str) -> Self {
        let text =
            text.replace("\r\n", "\n").replace('\r', "\n").replace("{{ finding }}", PLACEHOLDER);
        Self { name: name.to_owned(), text: text.trim().to_owned() }
    }

    /// Adds the site's facts from a file, as the last of the instructions.
    pub fn with_facts(self, path: &Path) -> Result<Self> {
        let facts = Self::read(path).context("cannot use --site-facts")?;
        ensure!(
            !facts.text.contains(PLACEHOLDER),
            "{} has {PLACEHOLDER}, which is for --prompt",
            path.display()
        );
        let section = format!("Facts about this site, from its security team:\n{}", facts.text);
        let text = match self.text.find(PLACEHOLDER) {
            Some(gap) => {
                let paragraph = self.text[..gap].rfind("\n\n").map_or(0, |end| end + 2);
                format!("{}{section}\n\n{}", &self.text[..paragraph], &self.text[paragraph..])
            }
            None => format!("{}\n\n{section}", self.text),
        };
        Ok(Self { name: format!("{} with {}", self.name, facts.name), text })
    }

    /// Puts `words` in place of TP, Inc and FP wherever the instructions name those classes.
    pub fn with_class_words(self, words: &[String; 3]) -> Self {
        let word = |found: &regex::Captures| {
            let class = Class::ALL.into_iter().position(|class| class.name() == &found[0]);
            words[class.expect("the pattern has only these")].clone()
        };
        Self {
            text: pattern(r"\b(?:TP|Inc|FP)\b").replace_all(&self.text, word).into_owned(),
            ..self
        }
    }

    pub fn sha256(&self) -> String {
        digest::of_bytes(&self.text)
    }

    pub fn messages(&self, finding: &str) -> Value {
        if self.text.contains(PLACEHOLDER) {
            json!([{"role": "user", "content": self.text.replace(PLACEHOLDER, finding)}])
        } else {
            json!([{"role": "system", "content": self.text}, {"role": "user", "content": finding}])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Prompt;

    #[test]
    fn the_released_prompt_changes_only_under_a_new_version() {
        assert_eq!(
            Prompt::bundled().sha256(),
            "f1f952d2d6437245579997b59622ddf58251a054b8bb59a9cc7f8d800b2fa015"
        );
        assert_eq!(
            Prompt::named("triage-lean-v1").unwrap().sha256(),
            "e10115c6f5bf0c5af74a9646f92af7a2283c28b792dc3d2f54ef21c8248bab57"
        );
    }

    #[test]
    fn a_copy_saved_on_windows_is_the_same_prompt() {
        let text = format!("\u{feff}{}\r\n", Prompt::bundled().text.replace('\n', "\r\n"));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
            .unwrap();
        assert_eq!(Prompt::read(file.path()).unwrap().sha256(), Prompt::bundled().sha256());
    }

    #[test]
    fn a_placeholder_makes_one_user_message() {
        let messages = Prompt::new("p", "Judge {{ finding }} now.").messages("X");
        assert_eq!(messages, serde_json::json!([{"role": "user", "content": "Judge X now."}]));
    }
}
