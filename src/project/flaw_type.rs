//! The types of flaw, as Snyk's VulnBench names them, and the CWEs that they stand for.

use std::sync::LazyLock;

use regex::Regex;

use super::Report;
use crate::read::pattern;

pub const OTHER: &str = "other";

struct FlawType {
    name: &'static str,
    /// An alias that ends in `*` may also be hyphenated.
    aliases: &'static [&'static str],
    /// The CWEs that the type stands for, the most fitting first.
    cwes: &'static [u64],
}

const fn flaw(
    name: &'static str,
    aliases: &'static [&'static str],
    cwes: &'static [u64],
) -> FlawType {
    FlawType { name, aliases, cwes }
}

#[rustfmt::skip]
const TYPES: [FlawType; 24] = [
    flaw("sql-injection", &["sqli"], &[89, 564, 943]),
    flaw("xss", &["cross-site scripting", "dom xss*", "dom based xss"], &[79, 80, 83, 87]),
    flaw("path-traversal", &["directory traversal"], &[22, 23, 35, 36, 73]),
    flaw("command-injection", &["rce"], &[78, 77, 88]),
    flaw("code-injection", &["eval injection"], &[94, 95, 96]),
    flaw("hardcoded-credentials", &["hardcoded secret", "hardcoded non-cryptographic secret*"], &[798, 259, 321, 547]),
    flaw("idor", &["broken object level authorization"], &[639, 566]),
    flaw("xxe", &["xml external entity"], &[611, 776]),
    flaw("improper-type-validation", &["type confusion"], &[1287, 843]),
    flaw("ssrf", &["server-side request forgery", "server side request forgery"], &[918]),
    flaw("csrf", &["cross-site request forgery", "cross site request forgery"], &[352]),
    flaw("prototype-pollution", &["prototype pollution vulnerability"], &[1321]),
    flaw("information-exposure", &["information disclosure", "info leak", "sensitive data exposure",
        "insecure cookie", "missing secure cookie", "sensitive cookie with secure flag false*"], &[200, 209, 497, 532, 614, 1004]),
    flaw("allocation-of-resources-without-limits-or-throttling", &["allocation-of-resources-without-limits",
        "missing rate limiting", "no rate limit", "resource exhaustion", "denial of service", "dos"], &[770, 307, 400]),
    flaw("redos", &["redospolynomial", "regular expression denial of service*",
        "polynomial regular expression denial of service"], &[1333, 185, 730]),
    flaw("improper-code-sanitization", &["code injection through eval", "unsafe eval"], &[]),
    flaw("insecure-cryptography", &["insecure cipher", "weak cipher", "weak cryptography*",
        "broken cryptographic algorithm", "risky cryptographic algorithm"], &[327, 326, 328, 330, 338, 916]),
    flaw("insecure-transport", &["cleartext transmission*", "http to https*"], &[319, 295]),
    flaw("origin-validation-error", &["cors misconfiguration", "insecure cors", "permissive cors",
        "too permissive cors", "overly permissive cors"], &[346, 942]),
    flaw("open-redirect", &[], &[601]),
    flaw("insecure-deserialization", &[], &[502]),
    flaw("mass-assignment", &[], &[915]),
    flaw("template-injection", &[], &[1336]),
    flaw(OTHER, &[], &[]),
];

/// The type of each rule of ESLint's security plugin, which gives no CWE.
const RULES: [(&str, &str); 10] = [
    ("detect-child-process", "command-injection"),
    ("detect-disable-mustache-escape", "xss"),
    ("detect-eval-with-expression", "code-injection"),
    ("detect-no-csrf-before-method-override", "csrf"),
    ("detect-non-literal-fs-filename", "path-traversal"),
    ("detect-non-literal-regexp", "redos"),
    ("detect-non-literal-require", "code-injection"),
    ("detect-object-injection", "prototype-pollution"),
    ("detect-pseudoRandomBytes", "insecure-cryptography"),
    ("detect-unsafe-regex", "redos"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    TYPES.iter().map(|flaw| flaw.name)
}

/// The type that a name or alias stands for, as a whole and in any case.
pub fn named(text: &str) -> Option<&'static str> {
    let text = text.trim().to_lowercase();
    let is_alias = |alias: &&str| match alias.strip_suffix('*') {
        Some(alias) => text == alias || text == alias.replace(' ', "-"),
        None => text == *alias,
    };
    let found = TYPES.iter().find(|FlawType { name, aliases, .. }| {
        text == *name || text == name.replace('-', " ") || aliases.iter().any(is_alias)
    });
    found.map(|flaw| flaw.name)
}

/// Usual names of flaws that are none of the types, or a kind of one.
#[rustfmt::skip]
const OTHER_NAMES: [(&str, u64); 16] = [
    ("ldap-injection", 90), ("xpath-injection", 643), ("nosql-injection", 943), ("log-injection", 117),
    ("header-injection", 113), ("os-command-injection", 78), ("format-string", 134), ("buffer-overflow", 120),
    ("integer-overflow", 190), ("use-after-free", 416), ("race-condition", 362), ("unrestricted-file-upload", 434),
    ("missing-authentication", 306), ("missing-authorization", 862), ("session-fixation", 384), ("weak-randomness", 330),
];

static CWE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(?:\bcwe[-_/: ]*|^)(\d{1,5})\b"));

fn of_cwe(cwe: u64) -> Option<&'static str> {
    TYPES.iter().find(|flaw| flaw.cwes.contains(&cwe)).map(|flaw| flaw.name)
}

/// The CWE that a type is written as, such as `CWE-89`, `89` or `ldap-injection`.
pub fn cwe_in(text: &str) -> Option<u64> {
    let name = text.trim().to_lowercase().replace([' ', '_'], "-");
    let listed = OTHER_NAMES.iter().find(|(known, _)| *known == name).map(|(_, cwe)| *cwe);
    listed.or_else(|| CWE.captures(text.trim())?[1].parse().ok())
}

/// The CWE that fits a type best.
pub fn cwe_of(name: &str) -> Option<u64> {
    TYPES.iter().find(|flaw| flaw.name == name)?.cwes.first().copied()
}

/// Finds a type by its name or alias, or else by the first of the CWEs that belongs to a type.
pub fn of(name: &str, cwes: &[u64]) -> Option<&'static str> {
    named(name).or_else(|| cwes.iter().copied().find_map(of_cwe))
}

pub fn of_rule(rule: &str, cwes: &[u64]) -> Option<&'static str> {
    let last = rule.rsplit(['/', '.']).next().unwrap_or(rule);
    RULES.iter().find(|(known, _)| *known == last).map(|(_, name)| *name).or_else(|| of(last, cwes))
}

/// A known flaw's type, which a reference may have written in any way.
#[derive(Clone, Copy)]
pub struct Kind {
    name: Option<&'static str>,
    cwe: Option<u64>,
    /// A model has only the 24 names, so `other` is its word for any further type.
    is_other: bool,
}

impl Kind {
    pub fn of(written: &str) -> Self {
        let cwe = cwe_in(written);
        let name = of(written, cwe.as_slice());
        let is_other = name.is_none() || (named(written).is_none() && !CWE.is_match(written));
        Self { name, cwe, is_other }
    }

    pub fn takes(self, report: &Report) -> bool {
        let is_its_cwe = |cwe: &u64| {
            self.cwe == Some(*cwe) || (self.name.is_some() && of_cwe(*cwe) == self.name)
        };
        let names_another = self.cwe.is_some() && !report.cwe.is_empty();
        self.name == Some(&report.kind)
            || report.cwe.iter().any(is_its_cwe)
            || (self.is_other && report.kind == OTHER && !names_another)
    }
}
