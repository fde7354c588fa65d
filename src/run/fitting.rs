//! What a run would need on this machine or another, without reading any weights.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::{Result, bail};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::{
    Request,
    launch::{load, survey},
    plan::{self, Plan},
    spool::Spool,
    texts::Texts,
    worker::Size,
};
use crate::{
    digest,
    engine::{
        Demand, Device, Hardware,
        fit::{Fit, Footprint, Need, Room, Shape},
    },
    model::{Weights, gguf::Header},
    record::{CacheType, Settings, SuiteShape},
    task::Question,
};
use std::collections::{HashMap, hash_map::Entry};

/// What a card's firmware and an idle CUDA context take of the memory on its box.
const CARD_RESERVE: u64 = 768 << 20;
/// The share of a machine's memory that its system leaves.
const LEFT_BY_SYSTEM: f64 = 0.9;
/// Where a model's tokenizer is not here. Real alerts have 1.8 to 2.7, and prose about 4.
const BYTES_IN_A_TOKEN: [usize; 2] = [2, 4];
/// What an answer needs beyond its reason, and a prompt beyond its finding.
const SPARE_TOKENS: usize = 32;

#[derive(Serialize)]
pub struct Machine {
    /// `cpu`, `gpu` for one that is only supposed, or the GPUs' names.
    pub device: String,
    pub supposed: bool,
    /// As the box states it.
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    #[serde(skip)]
    room: Room,
}

impl Machine {
    /// This one or, where the user names a size of memory, a GPU of that size or, with `cpu`, a machine.
    pub fn chosen(options: &Hardware) -> Result<Self> {
        let (device, total_bytes, room) = match (options.memory, &options.device) {
            (Some(memory), Device::Cpu) => {
                let host = Some((memory as f64 * LEFT_BY_SYSTEM) as u64);
                ("cpu".to_owned(), Some(memory), Room { host, gpus: 0, gpu: 0, is_unified: false })
            }
            (Some(memory), device) => {
                let gpus = if let Device::Gpus(names) = device { names.len() } else { 1 };
                let gpu = memory.saturating_sub(gpus as u64 * CARD_RESERVE);
                ("gpu".to_owned(), Some(memory), Room { host: None, gpus, gpu, is_unified: false })
            }
            (None, device) => {
                let mut gpus = if *device == Device::Cpu { Vec::new() } else { survey()?.gpus };
                match device {
                    Device::Gpus(names) => gpus.retain(|gpu| names.contains(&gpu.name)),
                    _ => gpus.truncate(1),
                }
                if matches!(device, Device::Gpus(names) if names.len() > gpus.len()) {
                    bail!(
                        "this build sees no {device}; to plan for a GPU all the same, give its --memory"
                    );
                }
                let placement = crate::record::Placement::on(&gpus, 0, 0);
                let total = placement
                    .gpu_memory_bytes
                    .or_else(|| crate::machine::Host::detect().memory_bytes);
                (placement.device, total, Room::here(&gpus, None))
            }
        };
        Ok(Self {
            device,
            supposed: options.memory.is_some(),
            total_bytes,
            free_bytes: room.on_device(),
            room,
        })
    }
}

#[derive(Serialize)]
pub struct Fitting {
    pub fits: bool,
    /// On the device, at `parallel`.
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
}

/// What a model has to do.
#[derive(Clone)]
pub struct Count {
    pub footprint: Footprint,
    pub shape: SuiteShape,
    /// One for each class of lengths.
    demands: Vec<Demand>,
    refused: usize,
}

impl Count {
    /// `trained_context` is the model's.
    pub fn of_shape(
        request: &Request,
        footprint: Footprint,
        trained_context: Option<usize>,
        shape: SuiteShape,
    ) -> Self {
        let (settings, start) = (&request.settings, shape.shared_tokens);
        let written = usize::from(settings.decodes()) * (settings.max_answer_tokens + SPARE_TOKENS)
            + settings.thinking.unwrap_or(0);
        let room = request.context.or(trained_context).unwrap_or(usize::MAX).saturating_sub(start);
        let size = |(own, reused): (usize, usize)| {
            let own_tokens = Some(own + written)
                .filter(|own| *own <= room)
                .or(request.truncate.then_some(room))?;
            Some(Size { own_tokens, prompt_tokens: start + own, shared_tokens: start + reused })
        };
        let sizes = Vec::from_iter(shape.findings().map(size));
        let (demand, places) =
            (Demand::of(settings, &request.hardware, start), Vec::from_iter(0..sizes.len()));
        let classes = plan::classes(demand, &places, &sizes, |_| settings.repeats as usize);
        // A shape stands for a night, which keeps any batch full.
        let demands =
            classes.iter().map(|class| Demand { streams: usize::MAX, ..class.demand }).collect();
        Self {
            footprint,
            demands,
            refused: sizes.iter().filter(|size| size.is_none()).count(),
            shape,
        }
    }
}

impl Fitter {
    /// From the bytes of the findings, where the tokenizer is not here.
    pub fn guessed_shape(&mut self, request: &Request) -> Result<SuiteShape> {
        let texts = Texts::of(self.spool(request)?.questions(|_| vec![1])?)?.sorted()?;
        let (mut last, mut lengths) = (Question::new("", "", Vec::new()), Vec::new());
        for place in 0..texts.entries.len() {
            let question = texts.question(place, Vec::new())?;
            let shared = last
                .evidence
                .bytes()
                .zip(question.evidence.bytes())
                .take_while(|(one, other)| one == other)
                .count();
            let [own, reused] =
                [question.evidence.len(), shared].map(|bytes| bytes / BYTES_IN_A_TOKEN[0]);
            lengths.push([own + SPARE_TOKENS, reused]);
            last = question;
        }
        Ok(SuiteShape::new(
            String::new(),
            request.prompt.text.len() / BYTES_IN_A_TOKEN[1] + SPARE_TOKENS,
            lengths,
        ))
    }

    pub fn spool(&mut self, request: &Request) -> Result<&Spool> {
        Ok(match self.spools.entry(request.suite_key()?) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(request.spool()?),
        })
    }

    /// With the model's own tokenizer.
    pub fn count(&mut self, request: &Request, path: &Path) -> Result<&Count> {
        let Request { prompt, template, truncate, context, .. } = request;
        let settings = Settings {
            seed: 0,
            temperature: 0.0,
            cache_type: CacheType::default(),
            ..request.settings.clone()
        };
        let key = digest::of_bytes(format!(
            "{:?}",
            (path, request.suite_key()?, prompt, template, truncate, context, settings)
        ));
        if !self.counts.contains_key(&key) {
            let (footprint, copy) = (Footprint::read(path)?, without_tensors(path)?);
            let setup = request
                .setup(&Weights::unverified(copy.as_ref().map_or(path, NamedTempFile::path))?)?;
            let (spool, repeats) = (self.spool(request)?, request.settings.repeats);
            let texts = Texts::of(spool.questions(|_| vec![1])?)?.sorted()?;
            let (counted, plan) =
                Plan::new(&setup, load(&setup)?, &texts, &|_| (1..=repeats).collect())?;
            let demands = plan.classes.iter().map(|class| class.demand).collect();
            let refused = counted.sizes.iter().filter(|size| size.is_none()).count();
            self.counts.insert(
                key.clone(),
                Count {
                    footprint,
                    demands,
                    refused,
                    shape: SuiteShape::new(
                        String::new(),
                        counted.loaded.shared_tokens,
                        plan.lengths,
                    ),
                },
            );
        }
        Ok(&self.counts[&key])
    }
}

impl Count {
    pub fn fit(&self, request: &Request, machine: &Machine) -> Fitting {
        let fit =
            Fit { footprint: &self.footprint, options: &request.hardware, room: machine.room };
        let on_gpu = fit.room.gpus > 0;
        let of_class = |demand: &Demand| {
            let demand = Demand {
                parallel: request.parallel,
                cache_type: request.settings.cache_type,
                step_tokens: request.hardware.step_tokens,
                ..*demand
            };
            let shapes = Shape::candidates(&demand, on_gpu);
            let holding = shapes.iter().find(|shape| fit.holds(shape));
            let shape = holding.unwrap_or(&shapes[shapes.len() - 1]);
            let needs = fit.needs(shape);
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
            let (parallel, most_parallel, context) =
                (usual.parallel, usual.most_parallel, longer.context);
            let hardest =
                std::cmp::max_by_key(usual, longer, |class| (!class.fits, class.total_bytes));
            Fitting { parallel, most_parallel, context, ..hardest }
        };
        self.demands.iter().map(of_class).reduce(with_longer).expect("there is a class")
    }
}

/// llama.cpp reads no vocabulary from a file that ends after its header, unless it lists no tensors.
fn without_tensors(path: &Path) -> Result<Option<NamedTempFile>> {
    const TENSOR_COUNT: std::ops::Range<usize> = 8..16;
    let header = Header::read_alone(path)?;
    if header.first_missing().is_none() {
        return Ok(None);
    }
    let (mut bytes, mut copy) = (Vec::new(), NamedTempFile::new()?);
    File::open(path)?.take(header.metadata_end).read_to_end(&mut bytes)?;
    bytes[TENSOR_COUNT].fill(0);
    copy.write_all(&bytes)?;
    Ok(Some(copy))
}
