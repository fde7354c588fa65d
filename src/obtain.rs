//! From what the user named to weights on the disk, deriving them if need be. Nothing is ever downloaded.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::{
    digest,
    engine::Kind,
    machine::files::{self, Unfinished},
    model::{
        DERIVED_WITH_MATRIX, Derivation, Located, Places, Quantization, Repository, Source, Spec,
        Store, StoredFile, Weights, WeightsFormat, convert::Checkpoint, hash_file,
    },
    worker,
};

pub fn obtain(spec: &Spec, format: WeightsFormat) -> Result<Weights> {
    let mut weights = locate(spec, format)?.identify()?;
    weights.summary.name = match (&spec.source, &spec.quantization) {
        (Source::Gguf(_), None) => spec.name.clone(),
        _ if weights.path.is_dir() => format!("{}:safetensors", spec.name),
        _ => format!("{}:{}", spec.name, spec.wanted_quantization()),
    };
    weights.summary.smoke_test = spec.is_smoke_test();
    Ok(weights)
}

/// Finds or derives the files, and leaves their digests unchecked.
pub fn locate(spec: &Spec, format: WeightsFormat) -> Result<Located> {
    match find(spec, format)? {
        Found::Ready(located) => Ok(located),
        Found::Underived(pending) => pending.derive_into_store(),
    }
}

/// What a model's name stands for now.
pub enum Present {
    Weights(Box<Weights>),
    Underived { source_sha256: String, imatrix_sha256: Option<String> },
}

/// Looks the model up, and derives and writes nothing.
pub fn present(spec: &Spec, format: WeightsFormat) -> Result<Present> {
    Ok(match find(spec, format)? {
        Found::Ready(located) => Present::Weights(Box::new(located.as_listed()?)),
        Found::Underived(pending) => {
            let source = pending.identified.map_or_else(|| pending.source.as_listed(), Ok)?;
            let Derivation { source_sha256, imatrix_sha256, .. } =
                pending.recipe.derivation(&source);
            Present::Underived { source_sha256, imatrix_sha256 }
        }
    })
}

enum Found<'a> {
    Ready(Located),
    Underived(Box<Pending<'a>>),
}

fn find(spec: &Spec, format: WeightsFormat) -> Result<Found<'_>> {
    let places = Places::of(spec)?;
    if spec.imatrix.is_some() {
        ensure!(
            spec.quantization_or_default().is_some(),
            "--imatrix needs a quantization to derive, as in {}:Q4_K_M",
            spec.name
        );
    } else if let Some(ready) = places.ready(spec, format) {
        return Ok(Found::Ready(ready));
    }
    let source = unquantized(spec, &places)?;
    let pending = Pending::new(
        source,
        Recipe::new(Quantization::derivable(spec.wanted_quantization())?, spec)?,
    )?;
    Ok(if pending.is_there() {
        Found::Ready(Located::on(&pending.repo, &pending.name))
    } else {
        Found::Underived(Box::new(pending))
    })
}

fn unquantized(spec: &Spec, places: &Places) -> Result<Located> {
    let name = &spec.name;
    let home = Store::from_environment()?.home;
    let needed = if spec.imatrix.is_some() { format!("{name}:BF16") } else { spec.full_name() };
    places.unquantized().with_context(|| {
        format!("{needed} is not in the model store ({}). Where there is a network, run:\n  airgauge models pull {needed}", home.display())
    })
}

/// Writes a model in a quantization to a file outside the store.
pub fn derive(
    spec: &Spec,
    quantization: Quantization,
    out: &Path,
    unfinished: Unfinished,
) -> Result<Weights> {
    let recipe = Recipe::new(quantization, spec)?;
    let derivation =
        recipe.write(&unquantized(spec, &Places::of(spec)?)?.identify()?, unfinished)?;
    let mut weights = Located::outside(out).identify()?;
    weights.summary.source_sha256 = Some(derivation.source_sha256);
    weights.summary.imatrix_sha256 = derivation.imatrix_sha256;
    Ok(weights)
}

/// A file to derive, and its place in the store.
struct Pending<'a> {
    source: Located,
    /// The source, if it had to be read to find the place.
    identified: Option<Weights>,
    recipe: Recipe<'a>,
    repo: Repository,
    name: String,
}

impl<'a> Pending<'a> {
    fn new(source: Located, recipe: Recipe<'a>) -> Result<Self> {
        // A file outside the store has no name to go by but its digest.
        let (repo, identified) = match source.repo.clone() {
            Some(repo) => (repo, None),
            None => {
                let weights = source.identify()?;
                (
                    Store::from_environment()?
                        .repository(&format!("local/{}", &weights.sha256[..32]))?,
                    Some(weights),
                )
            }
        };
        let quantization = recipe.quantization.name;
        let name = match &recipe.matrix {
            Some((_, sha256)) => {
                format!("{DERIVED_WITH_MATRIX}{}-{quantization}.gguf", digest::short(sha256))
            }
            None => format!("derived-{quantization}.gguf"),
        };
        Ok(Self { source, identified, recipe, repo, name })
    }

    fn is_there(&self) -> bool {
        self.repo.manifest.files.contains_key(&self.name)
            && self.repo.folder.join(&self.name).exists()
    }

    fn derive_into_store(mut self) -> Result<Located> {
        let _lock = self.repo.lock()?;
        if !self.is_there() {
            eprintln!(
                "Deriving {} from the unquantized weights; this is done once",
                self.recipe.quantization.name
            );
            let source = self.identified.map_or_else(|| self.source.identify(), Ok)?;
            let path = self.repo.folder.join(&self.name);
            let derived = Some(self.recipe.write(&source, Unfinished::begin(&path)?)?);
            let stored =
                StoredFile { sha256: hash_file(&path)?, bytes: path.metadata()?.len(), derived };
            self.repo.manifest.files.insert(self.name.clone(), stored);
            self.repo.save()?;
        }
        Ok(Located::on(&self.repo, &self.name))
    }
}

struct Recipe<'a> {
    quantization: Quantization,
    /// An importance matrix and its digest.
    matrix: Option<(&'a Path, String)>,
}

impl<'a> Recipe<'a> {
    fn new(quantization: Quantization, spec: &'a Spec) -> Result<Self> {
        let name = quantization.name;
        let matrix = spec.imatrix.as_deref();
        ensure!(
            matrix.is_some() || !quantization.needs_matrix(),
            "{name} needs an importance matrix; give --imatrix FILE"
        );
        ensure!(
            matrix.is_none() || quantization.takes_matrix(),
            "{name} takes no importance matrix"
        );
        let matrix = matrix.map(|path| hash_file(path).map(|sha256| (path, sha256))).transpose()?;
        Ok(Self { quantization, matrix })
    }

    fn write(&self, source: &Weights, unfinished: Unfinished) -> Result<Derivation> {
        let file_bytes = source.summary.file_bytes;
        let parameters = source.summary.parameters as f64;
        let copy =
            if source.path.is_dir() && !self.quantization.is_float() { file_bytes } else { 0 };
        let derived = (parameters * self.quantization.nominal_bits() / 8.0) as u64;
        files::ensure_room(files::folder_of(unfinished.path()), copy + derived)?;
        let whole = unfinished.scratch("gguf");
        if self.matrix.is_some() {
            // These weights list the digests and times of the matrix's findings. The quantizer
            // writes into the file that is there, which keeps its permissions.
            files::private().write(true).open(whole.path())?;
        }
        let unquantized = unfinished.scratch("unquantized");
        match source.path.is_dir().then(|| Checkpoint::open(&source.path)).transpose()? {
            None => self.quantize(&source.path, whole.path())?,
            Some(checkpoint) if self.quantization.is_float() => {
                checkpoint.write(whole.path(), self.quantization)?
            }
            Some(checkpoint) => {
                checkpoint.write(unquantized.path(), checkpoint.exact_type())?;
                self.quantize(unquantized.path(), whole.path())?;
            }
        }
        drop(unquantized);
        unfinished.finish_with(whole)?;
        Ok(self.derivation(source))
    }

    fn derivation(&self, source: &Weights) -> Derivation {
        let engine = Kind::QUANTIZER;
        Derivation {
            source_sha256: source
                .summary
                .source_sha256
                .clone()
                .unwrap_or_else(|| source.sha256.clone()),
            imatrix_sha256: self.matrix.as_ref().map(|(_, sha256)| sha256.clone()),
            by: format!(
                "airgauge {}, {} {}",
                env!("CARGO_PKG_VERSION"),
                engine.name(),
                engine.build().unwrap_or_default()
            ),
        }
    }

    fn quantize(&self, from: &Path, to: &Path) -> Result<()> {
        let name = self.quantization.name;
        let matrix = self.matrix.as_ref().map(|(path, _)| *path);
        eprintln!("Quantizing to {name}");
        worker::quantize(from, to, name, matrix)
            .with_context(|| format!("cannot quantize {} to {name}", from.display()))
    }
}
