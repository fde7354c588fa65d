//! From what the user named to weights on the disk, deriving them if need be. Never downloads.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::worker::{Request, Worker};
use crate::{
    digest, engine,
    model::{
        Derivation, Quantization, Shelf, Source, Spec, Store, StoredFile, Weights,
        convert::Checkpoint, hash_file,
    },
};

pub fn obtain(spec: &Spec) -> Result<Weights> {
    let quantization = spec.quantization.as_deref().unwrap_or(Quantization::F16.name);
    let mut weights = match &spec.source {
        Source::Gguf(path) => {
            ensure!(
                spec.quantization.is_none(),
                "{} has its quantization already; `airgauge models quantize` makes another",
                path.display()
            );
            Weights::from_file(path)?
        }
        Source::Safetensors(folder) => {
            let checkpoint = Checkpoint::open(folder)?;
            let hash_all = |files: &[_]| {
                files
                    .iter()
                    .map(|file: &std::path::PathBuf| hash_file(file))
                    .collect::<Result<Vec<_>>>()
            };
            let source_sha256 = digest::of_parts(hash_all(&checkpoint.weight_files)?);
            let all = digest::of_set(
                [hash_all(&checkpoint.other_files())?, vec![source_sha256.clone()]].concat(),
            );
            let shelf = Store::from_environment()?.shelf(&format!("local/{}", &all[..32]))?;
            from_shelf(shelf, quantization, |_| Ok((checkpoint, source_sha256)))?
        }
        Source::Hub { repository, .. } => {
            let shelf = Store::from_environment()?.shelf(repository)?;
            ensure!(
                shelf.gguf(quantization).is_some() || shelf.has_safetensors(),
                "{0} is not in the model store ({1}). Where there is a network, run:\n  airgauge models pull {0}",
                spec.full_name(),
                shelf.folder.display()
            );
            from_shelf(shelf, quantization, verified_checkpoint)?
        }
    };
    weights.summary.name = match spec.source {
        Source::Gguf(_) => spec.name.clone(),
        _ => format!("{}:{quantization}", spec.name),
    };
    weights.summary.smoke_test = spec.is_smoke_test();
    Ok(weights)
}

fn verified_checkpoint(shelf: &Shelf) -> Result<(Checkpoint, String)> {
    let mut weights = Vec::new();
    for (name, _) in shelf.manifest.files.iter().filter(|(name, _)| !name.ends_with(".gguf")) {
        let sha256 = shelf.verify(name)?;
        weights.extend(name.ends_with(".safetensors").then_some(sha256));
    }
    Ok((Checkpoint::open(&shelf.folder)?, digest::of_parts(weights)))
}

fn from_shelf(
    mut shelf: Shelf,
    quantization: &str,
    source: impl FnOnce(&Shelf) -> Result<(Checkpoint, String)>,
) -> Result<Weights> {
    if let Some(name) = shelf.gguf(quantization) {
        return Weights::from_shelf(&shelf, name);
    }
    let quantization = Quantization::derivable(quantization)?;
    let _lock = shelf.lock()?;
    let name = format!("derived-{}.gguf", quantization.name);
    if shelf.gguf(quantization.name).is_none() {
        let (checkpoint, source_sha256) = source(&shelf)?;
        eprintln!("Deriving {} from the safetensors weights; this is done once", quantization.name);
        let path = shelf.folder.join(&name);
        write_whole(&path, |partial| convert(checkpoint, quantization, partial))?;
        let by = format!(
            "airgauge {}, {} {}",
            env!("CARGO_PKG_VERSION"),
            engine::NAME,
            engine::build().unwrap_or_default()
        );
        let derived = Some(Derivation { source_sha256, by });
        let stored =
            StoredFile { sha256: hash_file(&path)?, bytes: path.metadata()?.len(), derived };
        shelf.manifest.files.insert(name.clone(), stored);
        shelf.save()?;
    }
    Weights::from_shelf(&shelf, &name)
}

/// Writes a model in a quantization to a new file outside the store.
pub fn derive(spec: &Spec, quantization: Quantization, out: &Path) -> Result<()> {
    ensure!(!out.exists(), "{} exists already, and is left as it is", out.display());
    write_whole(out, |partial| match &spec.source {
        Source::Gguf(path) => quantize(&Weights::from_file(path)?.path, partial, quantization),
        Source::Safetensors(folder) => convert(Checkpoint::open(folder)?, quantization, partial),
        Source::Hub { repository, .. } => {
            let shelf = Store::from_environment()?.shelf(repository)?;
            if !shelf.has_safetensors() {
                bail!(
                    "the store has no safetensors weights of {0}; try `airgauge models pull {0}`",
                    spec.name
                );
            }
            convert(verified_checkpoint(&shelf)?.0, quantization, partial)
        }
    })
}

fn write_whole(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let partial = Shelf::partial(path);
    write(&partial).and_then(|()| Shelf::complete(path)).inspect_err(|_| {
        std::fs::remove_file(&partial).ok();
    })
}

fn convert(checkpoint: Checkpoint, quantization: Quantization, out: &Path) -> Result<()> {
    if quantization.is_float() {
        return checkpoint.write(out, quantization);
    }
    let (exact, unquantized) = (checkpoint.exact_type(), out.with_extension("unquantized.partial"));
    let outcome = checkpoint
        .write(&unquantized, exact)
        .and_then(|()| quantize(&unquantized, out, quantization));
    std::fs::remove_file(&unquantized).ok();
    outcome
}

fn quantize(from: &Path, to: &Path, quantization: Quantization) -> Result<()> {
    let request = Request::Quantize {
        from: from.into(),
        to: to.into(),
        quantization: quantization.name.to_owned(),
    };
    eprintln!("Quantizing to {}", quantization.name);
    let failed = || format!("cannot quantize {} to {}", from.display(), quantization.name);
    Worker::spawn()?.call(&request).map(drop).with_context(failed)
}
