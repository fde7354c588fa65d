//! Keys and signatures in minisign's formats.

use std::{io::Cursor, path::Path};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use minisign::{KeyPair, SecretKeyBox, SignatureBox};

use super::mismatch;
use crate::read::read_text;

pub const ENDING: &str = "minisig";

/// This variable gives the password in place of the terminal. An empty value makes a key with no
/// password.
const PASSWORD_VARIABLE: &str = "AIRGAUGE_KEY_PASSWORD";

/// The trusted comment of our signatures. minisign's usual comment would name a file and a time.
const COMMENT: &str = "airgauge";
/// The untrusted comments that the `minisign` crate and the `minisign` program write.
const UNTRUSTED_COMMENTS: [&str; 2] =
    [minisign::DEFAULT_COMMENT, "signature from minisign secret key"];

pub struct SecretKey(minisign::SecretKey);
pub struct PublicKey(minisign::PublicKey);

/// The line of a key file that is not its comment.
fn key_line(path: &Path) -> Result<String> {
    let text = read_text(path, 1)?;
    let line = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("untrusted comment:"));
    Ok(line.context("it holds no key")?.to_owned())
}

fn password() -> Option<String> {
    std::env::var(PASSWORD_VARIABLE).ok()
}

impl SecretKey {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let line = key_line(path)?;
            let bytes = BASE64_STANDARD
                .decode(&line)
                .ok()
                .filter(|bytes| bytes.len() == 158 && bytes.starts_with(b"Ed"));
            let key = minisign::SecretKey::from_bytes(
                &bytes.context("it is no secret key of minisign")?,
            )?;
            // The `minisign` program leaves out the checksum of a key with no password, which the
            // crate would ask for.
            if !key.is_encrypted() {
                return anyhow::Ok(key);
            }
            SecretKeyBox::from_string(&format!("\n{line}"))?
                .into_secret_key(password())
                .with_context(|| {
                    format!(
                        "its password is asked for at a terminal, or taken from {PASSWORD_VARIABLE}"
                    )
                })
        };
        read().map(Self).with_context(|| format!("cannot use the key {}", path.display()))
    }

    /// The texts of a new secret key and of its public half.
    pub fn generate() -> Result<[String; 2]> {
        let pair = match password() {
            Some(password) if password.is_empty() => KeyPair::generate_unencrypted_keypair(),
            password => KeyPair::generate_encrypted_keypair(password),
        };
        let KeyPair { pk, sk } = pair.with_context(|| {
            format!("a password is asked for at a terminal, or taken from {PASSWORD_VARIABLE}")
        })?;
        Ok([sk.to_box(None)?.into_string(), pk.to_box()?.into_string()])
    }

    pub fn sign(&self, bytes: &[u8]) -> Result<String> {
        Ok(minisign::sign(None, &self.0, bytes, Some(COMMENT), None)?.into_string())
    }
}

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            minisign::PublicKey::from_base64(&key_line(path)?)
                .context("it is no public key of minisign")
        };
        read().map(Self).with_context(|| format!("cannot use the key {}", path.display()))
    }
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Signature {
    Valid,
    Absent,
}

/// Checks the signature of `bytes`. There must be both a key and a signature, or neither.
pub fn check(
    key: Option<&PublicKey>,
    name: &str,
    bytes: &[u8],
    signature: Option<&[u8]>,
) -> Result<Signature> {
    let Some(key) = key else {
        if signature.is_some() {
            return Err(mismatch!(
                "it is signed, and that cannot be checked without the signer's public key; give --key"
            ));
        }
        return Ok(Signature::Absent);
    };
    let signature =
        signature.ok_or_else(|| mismatch!("{name} has no signature, {name}.{ENDING}"))?;
    let text = String::from_utf8_lossy(signature);
    let verify = || {
        let signature = SignatureBox::from_string(&text)?;
        minisign::verify(&key.0, &signature, Cursor::new(bytes), true, false, true)?;
        // Nothing signs the first line, but in a signature of ours it is known.
        let is_as_written = UNTRUSTED_COMMENTS.contains(&signature.untrusted_comment()?.as_str())
            && text.lines().eq(signature.to_string().lines());
        ensure!(is_as_written || signature.trusted_comment()? != COMMENT, "its text was changed");
        Ok(Signature::Valid)
    };
    verify().map_err(|error| {
        mismatch!("{name}.{ENDING} is not this key's signature of {name}: {error}")
    })
}
