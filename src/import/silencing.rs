//! Takes the comments that silence a scanner out of code, since they tell what a person decided,
//! and often why.
//!
//! A comment is taken out only where it cannot be part of a string. Otherwise an attacker could
//! hide code behind one.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::read::pattern;

const MAX_LINE_BYTES: usize = 2000;

const WORDS: &str = r"\b(?:nosec|nosem(?:grep)?|nosonar|nolint(?:nextline|begin|end)?|nopmd|noqa|nohorus|noinspection|skipcq)\b";
/// Most tools take the form `TOOL:ignore` or `TOOL-disable`.
const PHRASES: &str = r"\blgtm\b|\b(?:codeql|coverity) ?\[|\bpragma: ?(?:allow|white)list|\b(?:deepcode|shellcheck|hadolint|kics-scan|snyk|semgrep) (?:ignore|disable)|\b[a-z][\w.]*(?:: ?|-)(?:ignore|disable|suppress|skip|allow)\b|\bcheckstyle:off";

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){WORDS}")));
static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){WORDS}|{PHRASES}")));
static ENCLOSED: LazyLock<Regex> = LazyLock::new(|| {
    let mark = format!("(?i:{WORDS}|{PHRASES})");
    let arguments = r#"\((?:"(?:[^"\\\n]|\\.)*"|[^()";])*\)"#;
    pattern(&format!(
        r"/\*[\s*#@]*{mark}(?s:.*?)\*/|/\*[^*\n]*{mark}[^\n]*?\*/|<!--\s*{mark}(?s:.*?)-->|@Suppress\w*{arguments}|\[[\w.]*SuppressMessage{arguments}\]|#pragma warning (?:disable|restore)[^\n]*"
    ))
});

/// Removes the silencing comments from code. Every line keeps its number.
pub fn without_silencing(code: &str) -> String {
    let code = ENCLOSED.replace_all(code, |found: &Captures| {
        let start = found.get_match().start();
        let near = &code[code.floor_char_boundary(start.saturating_sub(MAX_LINE_BYTES + 4))..start];
        let before = near.rsplit('\n').next().unwrap_or_default();
        if is_in_string(before) {
            found[0].to_owned()
        } else {
            "\n".repeat(found[0].matches('\n').count())
        }
    });
    if !MARK.is_match(&code) {
        return code.into_owned();
    }
    Vec::from_iter(code.split('\n').map(without_comment)).join("\n")
}

fn without_comment(line: &str) -> String {
    let start = MARK.find_iter(line).take(8).find_map(|mark| {
        let before = &line[..mark.start()];
        // `//` divides in Python and `#` starts a directive in C, so the nearest kind counts.
        let opener = ["-- ", "//", "#"].into_iter().max_by_key(|opener| before.rfind(opener))?;
        before
            .match_indices(opener)
            .take(8)
            .map(|(at, _)| at)
            .find(|at| starts_a_comment(line, *at))
    });
    match start {
        Some(start) => line[..start].trim_end().trim_end_matches("//").trim_end().to_owned(),
        None => WORD.replace_all(line, "").into_owned(),
    }
}

/// Removes the comment that ends a line, as the language of this file writes one.
pub fn without_any_comment(line: &str, file: &str) -> String {
    let ending = file.rsplit(['.', '/']).next().unwrap_or_default().to_lowercase();
    let openers: &[&str] = match &*ending {
        "py" | "rb" | "sh" | "bash" | "ps1" | "pl" | "r" | "yaml" | "yml" | "toml"
        | "dockerfile" | "ex" | "exs" => &["#"],
        "tf" | "hcl" | "php" => &["#", "//", "/*"],
        "sql" | "lua" | "hs" => &["-- "],
        "html" | "xml" => &["<!--"],
        _ => &["//", "/*"],
    };
    let ends_the_line = |at: &usize| {
        let closed = line[*at..].split_once("*/").or_else(|| line[*at..].split_once("-->"));
        closed.is_none_or(|(_, after)| after.trim().is_empty())
    };
    let places = openers.iter().flat_map(|opener| line.match_indices(*opener).take(8));
    let start = places
        .map(|(at, _)| at)
        .filter(ends_the_line)
        .filter(|at| starts_a_comment(line, *at))
        .min();
    line[..start.unwrap_or(line.len())].trim_end().to_owned()
}

fn starts_a_comment(line: &str, at: usize) -> bool {
    let (before, rest) = line.split_at(at);
    let is_apart = before
        .chars()
        .next_back()
        .is_none_or(|last| last.is_whitespace() || ";,{})".contains(last));
    let may_end_string =
        rest.matches('`').count() % 2 == 1 || rest.contains("\"\"\"") || rest.contains("'''");
    is_apart && !may_end_string && !is_in_string(before)
}

/// Whether the start of a line leaves a quote open. A start that is too long to judge quickly
/// counts as open.
fn is_in_string(start: &str) -> bool {
    if start.len() > MAX_LINE_BYTES {
        return true;
    }
    let mut open = None;
    let mut characters = start.chars();
    while let Some(character) = characters.next() {
        match (character, open) {
            ('\\', _) => {
                characters.next();
            }
            ('"' | '\'' | '`', None) => open = Some(character),
            _ if open == Some(character) => open = None,
            _ => {}
        }
    }
    open.is_some()
}

#[cfg(test)]
#[test]
fn a_silencing_comment_goes_with_its_reason_and_hides_no_code() {
    let cases = [
        ("eval(a); // eslint-disable-line no-eval -- it's a constant", "eval(a);"),
        ("run(a // b)  # checked by us # nosec B602", "run(a // b)"),
        ("f() // #nosec G204 -- fixed input", "f()"),
        ("#include <a.h> // NOLINT: fine", "#include <a.h>"),
        ("key = 'x' # gitleaks:allow test key", "key = 'x'"),
        ("url: http://a # checkov:skip=CKV_1: internal", "url: http://a"),
        ("SELECT 1 -- noqa: L044 fine", "SELECT 1"),
        ("a /* eslint-disable\n fine */ b", "a \n b"),
        ("@SuppressFBWarnings(value = \"A\",\n justification = \"safe (we think)\") f()", "\n f()"),
        ("y = '# nosec'; evil()", "y = '# '; evil()"),
        ("s = \"/* nosec\"; evil(); t = \"*/\"", "s = \"/* \"; evil(); t = \"*/\""),
        ("this.#nosec; evil()", "this.#; evil()"),
        ("// nosec `; evil()", "//  `; evil()"),
        ("curl --tls-skip x # a comment", "curl --tls-skip x # a comment"),
    ];
    for (code, shown) in cases {
        assert_eq!(without_silencing(code), shown);
    }
}
