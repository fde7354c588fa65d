//! Knows how each family of models marks a thought, and how to lead a model past one.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use crate::read::pattern;

#[derive(Clone, Copy)]
pub struct Family {
    /// What a chat template of the family contains.
    sign: &'static str,
    opener: &'static str,
    /// The text that closes a thought, which must be one token.
    pub closer: &'static str,
    before_answer: &'static str,
}

/// The families are gpt-oss, Gemma 4, Ministral, and Qwen with the many that follow it.
const FAMILIES: [Family; 4] = [
    Family {
        sign: "<|channel|>analysis",
        opener: "<|channel|>analysis<|message|>",
        closer: "<|end|>",
        before_answer: "<|start|>assistant<|channel|>final<|message|>",
    },
    Family {
        sign: "<channel|>",
        opener: "<|channel>thought\n",
        closer: "<channel|>",
        before_answer: "",
    },
    Family { sign: "[/THINK]", opener: "[THINK]", closer: "[/THINK]", before_answer: "" },
    Family { sign: "think>", opener: "<think>\n", closer: "</think>", before_answer: "\n\n" },
];

/// How a template ends even when it is told not to think, and what leads on to an answer.
struct Lead {
    /// What the template contains.
    sign: &'static str,
    ending: &'static str,
    /// The text that is added after the ending.
    more: &'static str,
    /// The version of the tasks that first asked such a model in this way.
    since: u32,
}

/// The leads are for gpt-oss, Qwen's followers, Muse, Cohere, Apriel, Solar and Inkling.
const LEADS: [Lead; 9] = [
    Lead {
        sign: "<|channel|>",
        ending: "<|start|>assistant",
        more: "<|channel|>final<|message|>",
        since: 1,
    },
    Lead { sign: "", ending: "<think>\n", more: "\n</think>\n\n", since: 1 },
    Lead { sign: "", ending: "<think>", more: "</think>", since: 1 },
    Lead {
        sign: "to=self<|message|>",
        ending: "<|start|>assistant",
        more: " to=user<|message|>",
        since: 2,
    },
    Lead {
        sign: "<|START_TEXT|>",
        ending: "<|START_THINKING|>",
        more: "<|END_THINKING|><|START_TEXT|>",
        since: 2,
    },
    Lead {
        sign: "[BEGIN FINAL RESPONSE]",
        ending: "Here are my reasoning steps:\n",
        more: "\n[BEGIN FINAL RESPONSE]\n",
        since: 2,
    },
    Lead {
        sign: "<|begin|>assistant<|content|>",
        ending: "<|begin|>assistant",
        more: "<|content|>",
        since: 2,
    },
    Lead {
        sign: "<|content_text|>",
        ending: "<|message_model|>",
        more: "<|content_text|>",
        since: 2,
    },
    Lead {
        sign: "<|content_text|>",
        ending: "<|end_message|>",
        more: "<|message_model|><|content_text|>",
        since: 2,
    },
];

static OPEN_THOUGHT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(<\|?(start_|\w+[|:])?(think|thought|reason)[^<>]*>|\[think\]|<\|open\|>think<\|sep\|>)\s*$",
    )
});

impl Family {
    pub fn of(template: &str) -> Option<Self> {
        FAMILIES.into_iter().find(|family| template.contains(family.sign))
    }

    pub fn markers(self) -> [&'static str; 2] {
        [self.opener.trim_end(), self.closer]
    }

    /// Adds an empty thought to a rendered prompt, which may have opened it already.
    pub fn with_empty_thought(self, prompt: &str) -> String {
        let is_open = prompt.trim_end().ends_with(self.opener.trim_end());
        [prompt, if is_open { "" } else { self.opener }, self.closer, self.before_answer].concat()
    }
}

/// Leads a rendered prompt on to an answer with no thought.
pub fn without_thought(template: &str, prompt: &str) -> Result<String> {
    let lead =
        LEADS.iter().find(|lead| template.contains(lead.sign) && prompt.ends_with(lead.ending));
    let prompt = [prompt, lead.map_or("", |lead| lead.more)].concat();
    if let Some(open) = OPEN_THOUGHT.find(&prompt) {
        bail!(
            "the chat template opens a thought with {:?}, and airgauge does not know how this model ends one; give --template with one that leads straight to the answer",
            open.as_str()
        );
    }
    Ok(prompt)
}

/// The version of the tasks that last changed how a model with this template is led to an answer.
/// It keeps a run that was begun in an older way from being resumed in the new way.
pub fn version(template: &str) -> u32 {
    LEADS
        .iter()
        .filter(|lead| template.contains(lead.sign) && template.contains(lead.ending.trim_end()))
        .map(|lead| lead.since)
        .fold(1, u32::max)
}
