//! A `Counter` finds each model's size, and counts the tokens that the model would be given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Question, Workload};
use crate::{
    engine::fit::{Footprint, work::ModelSize},
    model::{
        Places, Source, Spec, Store, TokenizerFiles, WeightsFormat, catalog, elsewhere, gguf,
        tokenizer,
    },
    obtain::locate,
    trial::fitting::{Count, Fitter},
};

/// A model with the work that it is asked about.
pub struct Counted {
    pub size: ModelSize,
    pub count: Count,
    /// The catalog's entry, if its shape stands in for a file that is not here.
    pub entry: Option<&'static catalog::Entry>,
    /// Whether the tokens are guessed from the findings' bytes.
    pub is_guessed: bool,
}

pub struct Counter<'a> {
    question: &'a Question,
    fitter: Fitter,
}

impl<'a> Counter<'a> {
    pub fn new(question: &'a Question, fitter: Fitter) -> Result<Self> {
        let mut counter = Self { question, fitter };
        // A fault in the findings is no fault of any model's.
        counter.workload_sha256()?;
        Ok(counter)
    }

    /// The digest that a benchmark of this workload has in its identity.
    pub fn workload_sha256(&mut self) -> Result<String> {
        Ok(match &self.question.workload {
            Workload::Shape(shape) => shape.sha256(),
            Workload::Findings(findings) => {
                self.fitter.spool(findings, &self.question.options)?.sha256.clone()
            }
        })
    }

    pub fn named(&mut self, spec: &Spec) -> Result<Counted> {
        let wanted = spec.wanted_quantization();
        // Deriving a file takes minutes, and the catalog knows what the file would hold.
        if let Source::Hub { entry: Some(entry), .. } = spec.source
            && Places::of(spec)?.gguf(wanted).is_none()
        {
            return self.of_entry(spec, entry, wanted);
        }
        self.of_file(&spec.full_name(), &locate(spec, WeightsFormat::Gguf)?.path)
    }

    /// Counts for every file on this machine, and then for the rest of the catalog. A file that
    /// cannot be read does not stop the others.
    pub fn all_known(&mut self) -> Result<Vec<(String, Result<Counted>)>> {
        let mut all = Vec::new();
        for (name, path) in files_here()? {
            let counted = self.of_file(&name, &path);
            all.push((name, counted));
        }
        for entry in catalog::entries() {
            let spec = Spec::parse(&entry.full_name())?;
            if Places::of(&spec)?.gguf(&entry.quantization).is_none() {
                all.push((
                    entry.full_name(),
                    Ok(self.of_entry(&spec, entry, &entry.quantization)?),
                ));
            }
        }
        Ok(all)
    }

    fn of_file(&mut self, name: &str, path: &Path) -> Result<Counted> {
        let options = &self.question.options;
        let count = match &self.question.workload {
            Workload::Shape(shape) => {
                let header = gguf::Header::read_alone(path)?;
                let architecture = header.text("general.architecture");
                let context =
                    architecture.and_then(|name| header.number(&format!("{name}.context_length")));
                let context = context.map(|tokens| tokens as usize);
                Count::of_shape(options, Footprint::read(path)?, context, shape.clone())
            }
            Workload::Findings(findings) => self.fitter.count(findings, options, path)?,
        };
        Ok(Counted { size: ModelSize::read(name, path)?, count, entry: None, is_guessed: false })
    }

    fn of_entry(
        &mut self,
        spec: &Spec,
        entry: &'static catalog::Entry,
        quantization: &str,
    ) -> Result<Counted> {
        let options = &self.question.options;
        let name = spec.full_name();
        let dimensions = entry.dimensions();
        let footprint = Footprint::of_header(&dimensions.header(quantization)?)?;
        let context = Some(dimensions.context);
        let mut is_guessed = false;
        let count = match &self.question.workload {
            Workload::Shape(shape) => Count::of_shape(options, footprint, context, shape.clone()),
            Workload::Findings(findings) => {
                match TokenizerFiles::find(spec, WeightsFormat::Gguf)? {
                    Some(tokenizer) => {
                        let spool = self.fitter.spool(findings, options)?;
                        Count::of_spool(spool, options, &tokenizer, footprint)
                            .with_context(|| format!("cannot count with the tokenizer of {name}"))?
                    }
                    // A guess is high enough to plan memory with, and too far off for a speed.
                    None if self.question.is_about_speed() && !self.question.models.is_empty() => {
                        bail!(tokenizer::how_to_get(spec))
                    }
                    None => {
                        is_guessed = true;
                        let shape = self.fitter.guessed_shape(findings, options)?;
                        Count::of_shape(options, footprint, context, shape)
                    }
                }
            }
        };
        let size = ModelSize::of_shape(&name, dimensions, quantization)?;
        Ok(Counted { size, count, entry: Some(entry), is_guessed })
    }
}

/// The name and path of each GGUF model in the store, or in another program's.
fn files_here() -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for repo in Store::from_environment()?.readable_repositories()? {
        for name in repo.manifest.files.keys().filter(|name| name.ends_with(".gguf")) {
            let path = repo.folder.join(name);
            let name = match name.strip_prefix("derived-") {
                Some(kind) => format!("{}:{}", repo.name(), kind.trim_end_matches(".gguf")),
                None => name.clone(),
            };
            if path.exists() && gguf::shards(&path)[0] == path {
                files.push((name, path));
            }
        }
    }
    let name = |found: &elsewhere::Listed| {
        if found.model.starts_with(elsewhere::OLLAMA_PREFIX) {
            found.model.clone()
        } else {
            found.file.clone()
        }
    };
    files.extend(elsewhere::list().into_iter().map(|found| (name(&found), found.path)));
    Ok(files)
}
