//! Lays out a page as Markdown, for a ticket.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::page::{Block, Page, Table};
use crate::text::printable;

/// Matches Markdown's syntax. The group `live` matches the words that a tracker turns into links or
/// mentions even where they are escaped.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?<live>\S*(?:://|www\.|@|#\d)\S*)|[\\`*\[\]<>|&~$#]|\b_+|_+\b")
        .expect("the pattern is fixed")
});

/// Matches the start of a line that would open a list or underline a heading.
static OPENER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(\d*)([-+=.)])(\s|$|[-=])").expect("the pattern is fixed"));

fn as_text(text: &str) -> String {
    let escape = |found: &Captures| match found.name("live") {
        Some(word) => {
            let fence = "`".repeat(word.as_str().matches('`').count() + 1);
            // A table splits at a bar before it sees any code span, unless one backslash precedes it.
            format!("{fence} {} {fence}", word.as_str().replace('|', r"\u{7c}"))
        }
        None => found[0].chars().flat_map(|character| ['\\', character]).collect(),
    };
    MARKUP.replace_all(printable(text).trim(), escape).into_owned()
}

fn as_line(text: &str) -> String {
    OPENER.replace(&as_text(text), r"$1\$2$3").into_owned()
}

impl Page {
    pub fn into_markdown(self) -> String {
        let mut out = String::new();
        let mut blocks = self.0.into_iter().peekable();
        while let Some(block) = blocks.next() {
            let list_continues = matches!(
                (&block, blocks.peek()),
                (Block::Bullet(_), Some(Block::Bullet(_)))
                    | (Block::Labelled(..), Some(Block::Labelled(..)))
            );
            out += &match block {
                Block::Heading(text) => format!("## {}", as_text(&text)),
                Block::Caption(text) => format!("### {}", as_text(&text)),
                Block::Paragraph(text) => as_line(&text),
                Block::Answer(question, text) => {
                    format!("**{}** {}", as_text(&question), as_text(&text))
                }
                Block::Bullet(text) => format!("- {}", as_line(&text)),
                Block::Labelled(label, text) => {
                    format!("- **{}** {}", as_text(&label), as_text(&text))
                }
                Block::Table(table) => table_lines(&table).join("\n"),
                Block::Cards(cards) => cards
                    .into_iter()
                    .map(Page::into_markdown)
                    .collect::<String>()
                    .trim_end()
                    .to_owned(),
                Block::Charts(_) | Block::Code(..) => continue,
            };
            out += if list_continues { "\n" } else { "\n\n" };
        }
        out
    }
}

fn table_lines(Table { alignment, rows, has_header, .. }: &Table) -> Vec<String> {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let mut lines: Vec<String> =
        rows.iter().map(|row| line(row.iter().map(|cell| as_text(cell)).collect())).collect();
    if !has_header {
        lines.insert(0, line(vec![String::new(); alignment.len()]));
    }
    let rule = alignment.chars().map(|side| if side == '<' { "---" } else { "---:" });
    lines.insert(1, line(rule.map(String::from).collect()));
    lines
}

#[cfg(test)]
#[test]
fn markup_links_and_mentions_stay_text() {
    let cases = [
        ("<b>*x*</b> a|b [l](u) _e_ Q4_K_M", r"\<b\>\*x\*\</b\> a\|b \[l\](u) \_e\_ Q4_K_M"),
        (
            "see ![i](https://x.example/`|) @team",
            r"see `` ![i](https://x.example/`\u{7c}) `` ` @team `",
        ),
        ("1. one\n# two", r"1\. one\\n\# two"),
        ("-5.0 points", "-5.0 points"),
    ];
    for (text, expected) in cases {
        assert_eq!(as_line(text), expected);
    }
}
