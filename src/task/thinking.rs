//! How the families of models mark a thought.

#[derive(Clone, Copy)]
pub struct Family {
    /// What a chat template of the family contains.
    sign: &'static str,
    opener: &'static str,
    /// One token.
    pub closer: &'static str,
    before_answer: &'static str,
}

const fn family(
    sign: &'static str,
    opener: &'static str,
    closer: &'static str,
    before_answer: &'static str,
) -> Family {
    Family { sign, opener, closer, before_answer }
}

/// gpt-oss, Gemma 4, Ministral, and Qwen with the many that follow it.
const FAMILIES: [Family; 4] = [
    family(
        "<|channel|>analysis",
        "<|channel|>analysis<|message|>",
        "<|end|>",
        "<|start|>assistant<|channel|>final<|message|>",
    ),
    family("<channel|>", "<|channel>thought\n", "<channel|>", ""),
    family("[/THINK]", "[THINK]", "[/THINK]", ""),
    family("think>", "<think>\n", "</think>", "\n\n"),
];

/// How some templates end even when they are told not to think, and what leads on to an answer.
const WITHOUT_THOUGHT: [(&str, &str); 3] = [
    ("<|start|>assistant", "<|channel|>final<|message|>"),
    ("<think>\n", "\n</think>\n\n"),
    ("<think>", "</think>"),
];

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
pub fn without_thought(prompt: &str) -> String {
    let ending = WITHOUT_THOUGHT.iter().find(|(end, _)| prompt.ends_with(end));
    [prompt, ending.map_or("", |(_, more)| more)].concat()
}
