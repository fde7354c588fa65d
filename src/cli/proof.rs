//! The `sign` and `verify` commands, which record and check digests and signatures.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Outcome,
    destination::{Force, Kind},
    output::Output,
};
use crate::{
    exchange::{
        Mismatch,
        proof::{self, Verified},
        signing::{PublicKey, SecretKey, Signature},
    },
    render::{Page, row},
    text::{counted, decimal},
};

#[derive(clap::Args)]
#[command(after_help = "A key's password is asked for, or taken from AIRGAUGE_KEY_PASSWORD.")]
pub struct Sign {
    /// A run directory, or a file such as a publication, a report, a policy or a benchmark
    #[arg(required_unless_present = "new_key")]
    path: Option<PathBuf>,
    /// A secret key of minisign [default: write down a run's digests and scores, with no signature]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Write a new secret key there, and its public half beside it as .pub
    #[arg(long, value_name = "FILE", conflicts_with_all = ["path", "key"])]
    new_key: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

#[derive(clap::Args)]
pub struct Verify {
    /// A run directory, a bundle, a publication or any file that was signed
    path: PathBuf,
    /// The public key of minisign that must have signed it
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn sign(Sign { path, key, new_key, force }: Sign) -> Result<Outcome> {
    if let Some(secret) = new_key {
        let public = secret.with_extension("pub");
        ensure!(
            secret != public,
            "{} is the name of the public half; end the key's in .key",
            secret.display()
        );
        let files =
            [force.claim(&secret, Kind::NEW_FILE, [])?, force.claim(&public, Kind::NEW_FILE, [])?];
        for (file, text) in files.into_iter().zip(SecretKey::generate()?) {
            file.write(|file| file.write_all(text.as_bytes()))?;
        }
        eprintln!(
            "Keep {} to yourself, and give {} to those who verify",
            secret.display(),
            public.display()
        );
    }
    if let Some(path) = path {
        let key = key.as_deref().map(SecretKey::read).transpose()?;
        proof::sign(&path, key.as_ref())?;
        let state = if key.is_some() { "is signed" } else { "has its digests, and no signature" };
        eprintln!("{} {state}", path.display());
    }
    Ok(Outcome::Success)
}

pub fn signature_in_words(signature: Signature) -> &'static str {
    match signature {
        Signature::Valid => "The signature is that key's.",
        Signature::Absent => "It is not signed, so digests show damage and not who made it.",
    }
}

pub fn verify(Verify { path, key, output }: Verify) -> Result<Outcome> {
    let key = key.as_deref().map(PublicKey::read).transpose()?;
    let name = path.display();
    let mut page = Page::default();
    let verified = match proof::verify(&path, key.as_ref()) {
        Err(error) if error.is::<Mismatch>() => {
            page.paragraph(&format!("{name} FAILS: {error:#}."));
            let cause = format!("{error:#}");
            let result = json!({"verified": false, "undamaged": false, "cause": cause});
            output.print(&result, || page.into_text())?;
            return Ok(Outcome::Shortfall);
        }
        outcome => outcome.with_context(|| format!("cannot verify {name}"))?,
    };
    let Verified { kind, signature, files, scores } = &verified;
    let is_verified = *signature == Signature::Valid;
    let state = if is_verified { "verified" } else { "undamaged" };
    page.paragraph(&format!(
        "The {kind} {name} is {state}, in {}. {}",
        counted(*files, "file"),
        signature_in_words(*signature)
    ));
    if let Some(scores) = scores {
        page.caption("Its records give the scores that were written down");
        let mut rows = Vec::new();
        for (key, value) in scores {
            if value.is_some() {
                rows.push(row![key, decimal(*value).trim_end_matches(".0")]);
            }
        }
        page.facts(&rows);
    }
    let mut result = json!(verified);
    result["verified"] = json!(is_verified);
    result["undamaged"] = json!(true);
    output.print(&result, || page.into_text())?;
    Ok(Outcome::Success)
}
