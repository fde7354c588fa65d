//! Files that hold nothing but credentials. They are named, and never copied.

use std::{fs::File, io::Read, path::Path, sync::LazyLock};

use regex::Regex;

use crate::read::pattern;

/// The names of files of secrets. An ending that a program could run does not count, or a name
/// could hide code from an audit.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix)^(
            (\.env([._-][\w.-]+)? | .+\.env) | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | credentials
            | [._]netrc | \.(pgpass|git-credentials|pypirc|htpasswd|vault-token|s3cfg|dockercfg)
            | .+\.(p12|pfx|jks|keystore|kdbx|ppk|keytab|tfstate|tfstate\.backup)
        )$",
    )
});
static HARMLESS_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(^|[._-])(example|sample|template|dist)($|\.)|\.([cm]?[jt]sx?|py|rb|php|go|rs|java|cs|sh|pl|ps1)$",
    )
});
/// A key counts only at a file's start: code that embeds a key is code, and that key is for the
/// audit to find.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?sx)^\W{0,4}?(
            (-----BEGIN | Bag\ Attributes) .*? PRIVATE\ KEY(\ BLOCK)?----- | PuTTY-User-Key-File
            | untrusted\ comment:[^\n]*secret\ key\s*\nRW[^\n]{200} | AGE-SECRET-KEY-
            | \{\s*"type"\s*:\s*"service_account" .* "private_key"
        )"#,
    )
});

pub fn is_secret(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(1 << 14).read_to_end(&mut head)).ok();
    let head = String::from_utf8_lossy(&head);
    let is_script = head.starts_with("#!");
    (NAME.is_match(&name) && !HARMLESS_NAME.is_match(&name) && !is_script)
        || (name == ".npmrc" && (head.contains("_auth") || head.contains("_password")))
        || KEY.is_match(&head)
}
