//! What a run would need on this machine or another, without reading any weights.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde::Serialize;

use super::remainder::Remainder;
use crate::{
    answer::ModelOptions,
    digest,
    engine::{
        Demand, Device, Hardware,
        fit::{Fit, Footprint, Need, Room},
    },
    import::Selection,
    machine::Host,
    model::{TokenizerFiles, tokenizer},
    record::{CacheType, LearnedPrecedents, Placement, Settings, SuiteShape},
    run::Spool,
    worker::{
        self, ModelProcess,
        plan::{ClassLimits, Member, Size},
    },
};

/// What a card's firmware and an idle CUDA context take of the memory on its box.
const CARD_RESERVE: u64 = 768 << 20;
/// The share of a machine's memory that its system leaves.
const LEFT_BY_SYSTEM: f64 = 0.9;
/// macOS lets the GPU have two thirds of the memory up to this size, and three quarters of a larger one.
const SMALL_MAC_BYTES: u64 = 32 << 30;
/// Where a model's tokenizer is not here, tokens are guessed. Real alerts have 1.8 to 2.7 bytes in one.
const FINDING_BYTES_IN_A_TOKEN: usize = 2;
const PROSE_BYTES_IN_A_TOKEN: usize = 4;
/// What an answer needs beyond its reason, and a prompt beyond its finding.
const SPARE_TOKENS: usize = 32;

#[derive(Serialize)]
pub struct Machine {
    /// This is `cpu`, `metal`, `gpu` for another that is only supposed, or the GPUs' names.
    pub device: String,
    pub supposed: bool,
    /// The memory as the machine's box states it.
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    #[serde(skip)]
    room: Room,
}

impl Machine {
    /// This machine, on which `--memory` is a limit, as it is for a run.
    pub fn here(hardware: &Hardware) -> Result<Self> {
        let device = &hardware.device;
        let mut gpus = if *device == Device::Cpu { Vec::new() } else { worker::survey()?.gpus };
        if let Device::Gpus(names) = device {
            gpus.retain(|gpu| names.contains(&gpu.name));
            if gpus.len() < names.len() {
                bail!(
                    "this build sees no {device}; to plan for a GPU all the same, give `models fit` its --memory"
                );
            }
        } else {
            gpus.truncate(1);
        }
        let placement = Placement::on(&gpus, 0, 0);
        let total_bytes = placement.gpu_memory_bytes.or_else(|| Host::detect().memory_bytes);
        let room = Room::here(&gpus, hardware.memory);
        let free_bytes = room.on_device();
        Ok(Self { device: placement.device, supposed: false, total_bytes, free_bytes, room })
    }

    pub fn metal() -> Device {
        Device::Gpus(vec!["metal".to_owned()])
    }

    /// A machine that is sold with this much memory. That is the memory of its GPUs together, unless
    /// it has none, or is a Mac, or its GPU `shares_memory` with the system.
    pub fn supposed(device: &Device, memory: u64, shares_memory: bool) -> Self {
        let left = (memory as f64 * LEFT_BY_SYSTEM) as u64;
        let shared = |gpu| Room { host: Some(left), gpus: 1, gpu, is_unified: true };
        let (name, room) = if *device == Device::Cpu {
            ("cpu", Room { host: Some(left), gpus: 0, gpu: 0, is_unified: false })
        } else if *device == Self::metal() {
            (
                "metal",
                shared(if memory <= SMALL_MAC_BYTES { memory / 3 * 2 } else { memory / 4 * 3 }),
            )
        } else if shares_memory {
            ("gpu", shared(left))
        } else {
            let gpus = device.gpus().max(1);
            let gpu = memory.saturating_sub(gpus as u64 * CARD_RESERVE);
            ("gpu", Room { host: None, gpus, gpu, is_unified: false })
        };
        let free_bytes = room.on_device();
        Self {
            device: name.to_owned(),
            supposed: true,
            total_bytes: Some(memory),
            free_bytes,
            room,
        }
    }

    pub fn has_gpu(&self) -> bool {
        self.room.gpus > 0
    }
}

#[derive(Serialize)]
pub struct Fitting {
    pub fits: bool,
    /// What the device must hold with `parallel` answers at once.
    #[serde(flatten)]
    pub need: Need,
    pub total_bytes: u64,
    /// The main memory that a run on a GPU takes as well.
    pub host_bytes: Option<u64>,
    /// The longest prompt with its answer.
    pub context: usize,
    /// What `run` would choose.
    pub parallel: usize,
    pub most_parallel: Option<usize>,
    /// Flags of `run`, each of which makes a model fit that does not.
    pub fits_with: Vec<String>,
    /// Findings that are too long for the context.
    pub refused: usize,
}

/// Reads each suite and counts its tokens once, for any number of models and settings.
#[derive(Default)]
pub struct Fitter {
    spools: HashMap<String, Spool>,
    counts: HashMap<String, Count>,
    /// The digest of each file's tokenizer, and the file's footprint.
    files: HashMap<PathBuf, (String, Footprint)>,
}

/// What a model has to do.
#[derive(Clone)]
pub struct Count {
    pub footprint: Footprint,
    pub shape: SuiteShape,
    /// There is a demand for each class of lengths.
    demands: Vec<Demand>,
    refused: usize,
}

impl Count {
    /// `trained_context` is the most tokens that the model was trained for.
    pub fn of_shape(
        options: &ModelOptions,
        footprint: Footprint,
        trained_context: Option<usize>,
        shape: SuiteShape,
    ) -> Self {
        let settings = &options.settings;
        let instructions = shape.shared_tokens;
        let mut written = settings.thinking.unwrap_or(0);
        if settings.decodes() {
            written += settings.max_answer_tokens + SPARE_TOKENS;
        }
        let context = options.context.or(trained_context).unwrap_or(usize::MAX);
        let room = context.saturating_sub(instructions);

        let mut members = Vec::new();
        let mut refused = 0;
        for (place, (tokens, reused)) in shape.findings().enumerate() {
            if tokens + written > room && !options.truncates {
                refused += 1;
                continue;
            }
            let size = Size {
                cells: room.min(tokens + written),
                prompt_tokens: instructions + tokens,
                shared_tokens: instructions + reused,
            };
            members.push(Member { place, size, repeats: settings.repeats as usize });
        }
        let demand = Demand::of(settings, &options.hardware, instructions);
        let classes = ClassLimits::of(&members).divide(demand, &members);
        // A shape stands for a night, which keeps any batch full.
        let demands = classes.iter().map(|class| Demand { streams: usize::MAX, ..class.demand });
        Self { footprint, demands: demands.collect(), refused, shape }
    }
}

impl Fitter {
    pub fn spool(&mut self, findings: &Selection, options: &ModelOptions) -> Result<&Spool> {
        Ok(match self.spools.entry(Spool::key(findings, &options.field_ordering)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Spool::read(findings, &options.field_ordering)?.ensure_filled()?)
            }
        })
    }

    /// From now on, these findings are only those that have no precedent.
    pub fn narrow(
        &mut self,
        findings: &Selection,
        options: &ModelOptions,
        precedents: &LearnedPrecedents,
    ) -> Result<Remainder> {
        let spool = Spool::read(findings, &options.field_ordering)?.ensure_filled()?;
        let (remainder, remaining) = Remainder::of(spool, precedents)?;
        self.spools.insert(Spool::key(findings, &options.field_ordering), remaining);
        Ok(remainder)
    }

    /// Guesses the tokens from the findings' bytes, for a model whose tokenizer is not here.
    pub fn guessed_shape(
        &mut self,
        findings: &Selection,
        options: &ModelOptions,
    ) -> Result<SuiteShape> {
        let mut lengths = Vec::new();
        for (bytes, shared_bytes) in options.texts(self.spool(findings, options)?)?.byte_lengths() {
            let tokens = bytes / FINDING_BYTES_IN_A_TOKEN + SPARE_TOKENS;
            lengths.push([tokens, shared_bytes / FINDING_BYTES_IN_A_TOKEN]);
        }
        let instructions = options.prompt.text.len() / PROSE_BYTES_IN_A_TOKEN + SPARE_TOKENS;
        Ok(SuiteShape::new(String::new(), instructions, lengths))
    }

    /// Counts the tokens with the tokenizer of the model in this file.
    pub fn count(
        &mut self,
        findings: &Selection,
        options: &ModelOptions,
        file: &Path,
    ) -> Result<Count> {
        if !self.files.contains_key(file) {
            self.files.insert(file.to_owned(), (tokenizer::digest(file)?, Footprint::read(file)?));
        }
        let (tokenizer, footprint) = self.files[file].clone();
        let ModelOptions { prompt, template, truncates, context, .. } = options;
        // Jobs that differ only in these have the same tokens.
        let settings = Settings {
            seed: 0,
            temperature: 0.0,
            cache_type: CacheType::default(),
            ..options.settings.clone()
        };
        let suite = Spool::key(findings, &options.field_ordering);
        let key = (tokenizer, suite, prompt, template, truncates, context, settings);
        let key = digest::of_bytes(format!("{key:?}"));
        if !self.counts.contains_key(&key) {
            let count = Count::of_spool(
                self.spool(findings, options)?,
                options,
                &TokenizerFiles::at(file)?,
                footprint.clone(),
            )?;
            self.counts.insert(key.clone(), count);
        }
        Ok(Count { footprint, ..self.counts[&key].clone() })
    }
}

impl Count {
    pub fn of_spool(
        spool: &Spool,
        options: &ModelOptions,
        tokenizer: &TokenizerFiles,
        footprint: Footprint,
    ) -> Result<Self> {
        let setup = options.setup(&tokenizer.weights)?;
        let mut process = ModelProcess::load(&setup)?;
        let plan =
            process.plan(&*options.texts(spool)?, &|_| (1..=options.settings.repeats).collect())?;
        Ok(Self {
            footprint,
            demands: plan.classes.iter().map(|class| class.demand).collect(),
            refused: plan.refused,
            shape: SuiteShape::new(String::new(), process.loaded.shared_tokens, plan.lengths),
        })
    }

    pub fn fit(&self, options: &ModelOptions, machine: &Machine) -> Fitting {
        let fit =
            Fit { footprint: &self.footprint, options: &options.hardware, room: machine.room };
        let on_gpu = machine.has_gpu();
        let of_class = |demand: &Demand| {
            let demand = Demand {
                parallel: options.parallel,
                cache_type: options.settings.cache_type,
                step_tokens: options.hardware.step_tokens,
                ..*demand
            };
            let holding = fit.best(&demand);
            let shape = holding.unwrap_or_else(|| fit.smallest(&demand));
            let needs = fit.needs(&shape);
            let need = if on_gpu { needs.gpu } else { needs.host };
            Fitting {
                fits: holding.is_some(),
                need,
                total_bytes: need.total(),
                host_bytes: on_gpu.then(|| needs.host.total()),
                context: demand.context(),
                parallel: shape.limits.parallel,
                most_parallel: fit.most_parallel(&demand),
                fits_with: fit.flags_that_fit(&demand),
                refused: self.refused,
            }
        };
        // Most findings are in the first class, and the memory must do for all.
        let with_longer = |usual: Fitting, longer: Fitting| {
            let Fitting { parallel, most_parallel, .. } = usual;
            let context = longer.context;
            let hardest =
                std::cmp::max_by_key(usual, longer, |class| (!class.fits, class.total_bytes));
            Fitting { parallel, most_parallel, context, ..hardest }
        };
        self.demands.iter().map(of_class).reduce(with_longer).expect("there is a class")
    }
}
