//! Signs and verifies a run, or a file such as a publication, a policy or a report.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    install::{Opened, is_bundle},
    mismatch, publish,
    signing::{self, ENDING, PublicKey, SecretKey, Signature},
    sums::{SIGNATURE, SUMS, Sums, name_in},
};
use crate::{
    machine::files,
    migrate,
    model::hash_file,
    read::{exists, read_bytes},
    record::{
        Destination, LOCK, Manifest, StoredRun, Task,
        document::{Document, MAX_MIB},
        publication::Publication,
    },
    score::Options,
};

const SCORES: &str = "scores.json";

/// The largest file that is signed is a report of many findings.
const MAX_SIGNED_MIB: u64 = 2048;

/// A recomputed score may differ by this much, since two builds may sum in another order.
const TOLERANCE: f64 = 1e-6;

/// Scores by name. They are point estimates only, since a later release may improve how an interval is drawn.
type Figures = BTreeMap<String, Option<f64>>;

#[derive(Serialize)]
pub struct Verified {
    pub kind: &'static str,
    pub signature: Signature,
    /// How many files have the digests that are listed for them.
    pub files: usize,
    /// A run's scores, recomputed from its records.
    pub scores: Option<Figures>,
}

/// A run's scores, computed in two ways. A signature covers a recorded score, and only where it equals
/// the shown one.
struct RunFigures {
    /// The scores that reports show.
    shown: Figures,
    /// The scores that the records give at face value, which no later release changes.
    recorded: Figures,
}

fn figures(folder: &Path) -> Result<RunFigures> {
    let run = StoredRun::read(folder)?;
    match run.manifest.task() {
        Task::Triage => Ok(RunFigures {
            shown: triage_figures(&run, false)?,
            recorded: triage_figures(&run, true)?,
        }),
        Task::Audit => {
            let recorded = audit_figures(run)?;
            Ok(RunFigures { shown: recorded.clone(), recorded })
        }
    }
}

fn triage_figures(run: &StoredRun, as_recorded: bool) -> Result<Figures> {
    let scores = run.scored(Options { as_recorded, ..Options::default() })?.scores;
    let counts = [("answered", scores.counts.answered), ("failed", scores.counts.failed)]
        .map(|(key, count)| (key, Some(count as f64)));
    let metrics = scores.metrics.iter().map(|(key, metric)| (*key, metric.value));
    Ok(metrics.chain(counts).map(|(key, value)| (key.to_owned(), value)).collect())
}

fn audit_figures(run: StoredRun) -> Result<Figures> {
    let audited = publish::audited(run, None)?;
    let modes = [("", audited.by_type), ("_by_location", audited.by_location)]
        .into_iter()
        .filter_map(|(mode, headline)| Some((mode, headline?)));
    let scores = modes.flat_map(|(mode, each)| {
        [("f1", Some(each.f1)), ("precision", each.precision), ("recall", each.recall)]
            .map(|(key, value)| (format!("{key}{mode}"), value))
    });
    Ok(scores.chain([("failed".to_owned(), Some(audited.failed as f64))]).collect())
}

/// Returns the name and the digest of each file that a run's list of digests covers.
fn contents(folder: &Path) -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let name = name_in(folder, entry.path())?;
        if !entry.file_type().is_dir() && ![SUMS, SIGNATURE, LOCK].contains(&name.as_str()) {
            ensure!(entry.path().is_file(), "{} is not a regular file", entry.path().display());
            all.push((name, hash_file(entry.path())?));
        }
    }
    Ok(all)
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    if !exists(path)? {
        return Ok(None);
    }
    ensure!(path.is_file(), "{} is not a regular file", path.display());
    read_bytes(path, MAX_MIB).map(Some).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file even into a signed run, which no other writer may do.
fn save(path: &Path, text: &str) -> Result<()> {
    let unfinished = files::Unfinished::begin(path)?;
    unfinished.write(|file| file.write_all(text.as_bytes()))?;
    unfinished.finish()
}

fn save_signature(path: &Path, key: &SecretKey) -> Result<()> {
    let signature = key.sign(&read_bytes(path, MAX_SIGNED_MIB)?)?;
    save(&path.with_added_extension(ENDING), &signature)
}

/// Names the kind of a file that holds no digest of itself. Returns `None` for a file that must be read
/// as a publication, which does hold one.
fn other_kind(path: &Path) -> Result<Option<&'static str>> {
    fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    if !Document::is_in(path) {
        return Ok(Some("file"));
    }
    let Ok(document) = Document::open(path, &[("policy", ""), ("bench", ""), ("shape", "")]) else {
        return Ok(None);
    };
    Ok(Some(match document.whole["kind"].as_str() {
        Some("policy") => "policy",
        Some("bench") => "benchmark",
        _ => "file",
    }))
}

/// Signs a run or a file. If there is no key, it only writes down a run's digests.
pub fn sign(path: &Path, key: Option<&SecretKey>) -> Result<()> {
    if !path.is_dir() {
        ensure!(!is_bundle(path), "a bundle is signed as it is made, with `bundle create --sign`");
        if other_kind(path)?.is_none() {
            Publication::read(path)?;
        }
        return save_signature(
            path,
            key.context("give --key; only a run can have digests without one")?,
        );
    }
    Manifest::in_folder(path)?
        .with_context(|| format!("{} is not a run directory", path.display()))?;
    ensure_resigned(&path.join(SUMS), key)?;
    let _no_writer = Destination::lock(path)?;
    let RunFigures { mut shown, recorded } = figures(path)?;
    shown.retain(|key, value| recorded.get(key) == Some(value));
    save(&path.join(SCORES), &format!("{:#}\n", json!(shown)))?;
    let mut sums = Sums::default();
    for (name, sha256) in contents(path)? {
        sums.add(name, sha256)?;
    }
    save(&path.join(SUMS), &sums.to_text())?;
    if let Some(key) = key {
        save_signature(&path.join(SUMS), key)?;
    }
    Ok(())
}

/// A file that is written anew needs a new signature, or its old one would fail.
pub fn ensure_resigned(path: &Path, key: Option<&SecretKey>) -> Result<()> {
    let signature = path.with_added_extension(ENDING);
    ensure!(
        key.is_some() || !signature.exists(),
        "{} is signed; give a key to sign it again, or first remove {}",
        path.display(),
        signature.display()
    );
    Ok(())
}

pub fn verify(path: &Path, key: Option<&PublicKey>) -> Result<Verified> {
    if path.is_dir() {
        return verify_run(path, key);
    }
    if is_bundle(path) {
        let bundle = Opened::new(path, key)?;
        return Ok(Verified {
            kind: "bundle",
            signature: bundle.signature,
            files: bundle.verify()?.len(),
            scores: None,
        });
    }
    if let Some(kind) = other_kind(path)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let signature = read_if_there(&path.with_added_extension(ENDING))?;
        let Some(signature) = signature else {
            return Err(mismatch!(
                "it is no publication and has no signature, so a change would not be seen; `airgauge sign --key` adds one"
            ));
        };
        let signature =
            signing::check(key, &name, &read_bytes(path, MAX_SIGNED_MIB)?, Some(&signature))?;
        return Ok(Verified { kind, signature, files: 1, scores: None });
    }
    Publication::read(path).map_err(|error| mismatch!("{error:#}"))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let bytes = read_bytes(path, MAX_MIB)?;
    let signature = read_if_there(&path.with_added_extension(ENDING))?;
    let signature = signing::check(key, &name, &bytes, signature.as_deref())?;
    let as_written = serde_json::from_slice::<Value>(&bytes).map(|whole| format!("{whole:#}\n"));
    if signature != Signature::Valid && !as_written.is_ok_and(|text| text.as_bytes() == bytes) {
        return Err(mismatch!(
            "{name} has its figures, but was saved anew, so its bytes are not those that were published"
        ));
    }
    Ok(Verified { kind: "publication", signature, files: 1, scores: None })
}

fn verify_run(folder: &Path, key: Option<&PublicKey>) -> Result<Verified> {
    let Some(listed) = read_if_there(&folder.join(SUMS))? else {
        ensure!(StoredRun::is_in(folder), "it is not a run directory");
        return Err(
            match [SIGNATURE, SCORES].into_iter().find(|name| folder.join(name).exists()) {
                Some(name) => mismatch!("it has {name}, and its {SUMS} is missing"),
                None => mismatch!(
                    "it has no digests, so a changed answer would not be seen; `airgauge sign` adds them"
                ),
            },
        );
    };
    let signature =
        signing::check(key, SUMS, &listed, read_if_there(&folder.join(SIGNATURE))?.as_deref())?;
    let mut sums = Sums::parse(&listed)?;
    let contents = contents(folder)?;
    for (name, sha256) in &contents {
        sums.check(name, sha256)?;
    }
    sums.finish()?;

    let signed: Figures =
        serde_json::from_slice(&read_bytes(&folder.join(SCORES), 1).context(SCORES)?)
            .context(SCORES)?;
    let RunFigures { shown, recorded } = figures(folder)?;
    let manifest = serde_json::from_slice(&read_bytes(&folder.join("run.json"), MAX_MIB)?)?;
    let is_rescored = migrate::is_scored_otherwise_now(&manifest);
    for (key, was) in signed.into_iter().filter(|(key, _)| !is_rescored || key == "failed") {
        let now = recorded.get(&key).copied().flatten();
        if was.is_some() != now.is_some()
            || was.zip(now).is_some_and(|(was, now)| (was - now).abs() > TOLERANCE)
        {
            return Err(mismatch!(
                "{SCORES} has {key} as {}, and the records give {}",
                json!(was),
                json!(now)
            ));
        }
    }
    Ok(Verified { kind: "run", signature, files: contents.len(), scores: Some(shown) })
}
