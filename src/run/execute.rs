//! Starts or resumes one run.

use std::{
    fs::File,
    path::{Path, PathBuf},
    rc::Rc,
    sync::atomic::Ordering,
};

use anyhow::{Context, Result, bail};

use super::{
    answerer::{Answerer, Description, Started, Work},
    exposure::{Exposures, Influences},
    gauge::Gauge,
    sink::Sink,
    spool::Spool,
};
use crate::{
    machine::{
        Seal, Tier,
        interrupt::{self, INTERRUPTED},
    },
    model::MatrixFindings,
    policy::Policy,
    record::{
        Defaults, Destination, Identity, Manifest, Model, Prices, Resumes, RunWriter, Segment,
        Shard, Share, Status, StoredRun, Unanswered,
    },
    text::printable,
};

/// Marks an error that ended a run which was under way, as opposed to refusing to start it.
#[derive(Debug, thiserror::Error)]
#[error("the run stopped; its verdicts are kept, and the same command resumes it")]
pub struct Stopped;

/// What holds for a run whatever answers in it.
#[derive(Debug, Default)]
pub struct RunOptions {
    /// The run is refused if this policy was made for another answerer or other evidence.
    pub policy: Option<Policy>,
    pub shard: Option<Shard>,
    pub prices: Prices,
    pub tier: Option<Tier>,
    pub defaults: Defaults,
}

/// Where a run goes.
#[derive(Default)]
pub struct Folder<'a> {
    /// The folder that the user named. If there is none, the run resumes in `runs/` or begins there.
    pub out: Option<&'a Path>,
    /// The folder in which this run is known to have begun.
    pub began_in: Option<PathBuf>,
    /// Whether a ledger knows where its earlier runs began, so that the folders of past days need not be searched.
    pub is_tracked: bool,
    pub on_chosen: Option<OnChosen<'a>>,
}

/// This is told the run's folder before anything is written in it.
type OnChosen<'a> = &'a mut dyn FnMut(&Path) -> Result<()>;

impl<'a> Folder<'a> {
    pub fn named(out: &'a Path) -> Self {
        Self { out: Some(out), ..Self::default() }
    }
}

/// A locked folder. A new run's files are not written yet.
enum Opening {
    New { destination: Destination, manifest: Manifest },
    Resumed(RunWriter),
}

/// Gets the answers that the run lacks, and returns the run as it then stands. The process must
/// have tried to seal itself.
pub fn execute(
    mut spool: Spool,
    answerer: &dyn Answerer,
    options: &RunOptions,
    folder: Folder,
    seal: &Seal,
) -> Result<StoredRun> {
    let Written { path, is_new } = write(&mut spool, answerer, options, folder, seal)?;
    // A resumed run's own copy may have its findings in another order.
    if is_new {
        StoredRun::read_with_suite(&path, spool.into_suite())
    } else {
        StoredRun::read(&path)
    }
}

struct Written {
    path: PathBuf,
    /// Whether the run began now.
    is_new: bool,
}

fn write(
    spool: &mut Spool,
    answerer: &dyn Answerer,
    options: &RunOptions,
    folder: Folder,
    seal: &Seal,
) -> Result<Written> {
    let mut description = answerer.describe(spool)?;
    let identity =
        Identity { suite_sha256: spool.sha256.clone(), answerer: description.id.clone() };
    if let Some(policy) = &options.policy {
        policy.check(&identity)?;
        spool.ensure_admitted_by(policy)?;
    }
    let exposures = exposures(spool, std::mem::take(&mut description.influences), options)?;
    spool.warnings.append(&mut description.warnings);
    let is_recorded = description.is_recorded;

    let (destination, earlier) = lock(folder, &identity, spool, options.shard)?;
    let path = destination.folder.clone();
    let open = |destination: Destination, manifest, spool: &Spool| {
        let writer = destination.open(manifest, &spool.suite, spool.text()?)?;
        answerer.save_in(&path)?;
        anyhow::Ok(writer)
    };
    let opening = match earlier {
        Some(earlier) => {
            let writer = open(destination, spool.continuing(earlier), spool)?;
            announce_resuming(&path, &writer, &options.defaults);
            // The run's own copy may order the keys otherwise, and its earlier answers were to that copy.
            spool.read_from(File::open(writer.suite_path())?);
            Opening::Resumed(writer)
        }
        None => {
            let manifest = new_manifest(spool, identity.clone(), description, options)?;
            Opening::New { destination, manifest }
        }
    };

    let pending = match &opening {
        Opening::New { manifest, .. } => {
            Rc::new(Unanswered::after(Vec::new(), manifest, &spool.suite.labels))
        }
        Opening::Resumed(writer) => writer.unanswered_at_opening(),
    };
    let has_work = match &opening {
        Opening::New { .. } => !spool.suite.labels.is_empty(),
        Opening::Resumed(writer) => writer.unanswered() > 0,
    };
    let work = Work {
        spool,
        pending: Rc::new(|id| pending.repeats_of(id)),
        seal,
        aborted_before: &pending.aborted,
        followed_format: pending.follows_format,
    };
    // The gauge measures the idle power, so it is opened before a model loads.
    let gauge = (has_work && !is_recorded).then(Gauge::open);
    let started = if has_work { answerer.start(work)? } else { None };

    let is_new = matches!(opening, Opening::New { .. });
    let mut writer = match opening {
        Opening::Resumed(writer) => writer,
        Opening::New { destination, mut manifest } => {
            if let (Model::Weights(model), Some(started)) = (&mut manifest.model, &started) {
                model.adds_bos = started.adds_bos;
            }
            let mut writer = open(destination, manifest, spool)?;
            if started.is_none() {
                writer.begin_segment(Segment::without_work(seal.clone()))?;
            }
            writer
        }
    };
    let answered = match started {
        Some(started) => answer(started, &mut writer, &exposures, gauge, options),
        None => Ok(()),
    };
    finish(writer, answered, options).context(Stopped)?;
    Ok(Written { path, is_new })
}

/// Labelled findings that all made the importance matrix are refused, unless a policy is to decide them.
fn exposures(spool: &mut Spool, influences: Influences, options: &RunOptions) -> Result<Exposures> {
    let matrix = influences.matrix;
    let exposures = Exposures::of(spool, influences)?;
    let is_for_scores =
        options.policy.is_none() && spool.suite.labels.iter().any(|label| label.class.is_some());
    match matrix {
        Some(MatrixFindings::Unknown { matrix_name }) => {
            let cause = format!(
                "quantized these weights with a matrix from findings, and kept no list of them, so none can be scored. \
                 Put that matrix beside the weights as {matrix_name:?}, or quantize with `airgauge models quantize`"
            );
            if is_for_scores {
                bail!("another program {cause}");
            }
            spool.warnings.push(format!("Another program {cause}."));
        }
        _ if exposures.matrix_covers_all && is_for_scores => bail!(
            "all of these findings made the importance matrix, so none could be scored; make it from others, or from a --sample"
        ),
        _ => {}
    }
    Ok(exposures)
}

/// Returns the locked folder, with the run that it holds already.
fn lock(
    folder: Folder,
    identity: &Identity,
    spool: &Spool,
    shard: Option<Shard>,
) -> Result<(Destination, Option<Manifest>)> {
    let destination = match folder.out {
        Some(out) => Destination::lock(out)?,
        None => {
            let resumes = if spool.suite.labels.is_empty() {
                // Two nights with no findings have one identity, and are still two nights.
                Resumes::Nothing
            } else if folder.is_tracked {
                Resumes::Todays
            } else {
                Resumes::Any
            };
            Destination::find(identity, shard, folder.began_in.as_deref(), resumes)?
        }
    };
    let earlier = destination.earlier_run(identity, shard)?;
    if let Some(on_chosen) = folder.on_chosen {
        on_chosen(&destination.folder)?;
    }
    Ok((destination, earlier))
}

fn new_manifest(
    spool: &Spool,
    identity: Identity,
    description: Description,
    options: &RunOptions,
) -> Result<Manifest> {
    let share = match options.shard {
        Some(shard) => Some(Share::of(&spool.texts()?.share(shard), &spool.suite.labels)),
        None => None,
    };
    Ok(Manifest {
        defaults: options.defaults.chosen.clone(),
        inputs: description.inputs,
        input_warnings: spool.warnings.clone(),
        leaks: spool.leaks.clone(),
        unread: spool.unread.clone(),
        shard: options.shard,
        share,
        learning: description.learning,
        ..Manifest::new(identity, description.model, description.prompt, spool.name.as_str().into())
    })
}

fn announce_resuming(folder: &Path, writer: &RunWriter, defaults: &Defaults) {
    let folder = folder.display();
    eprintln!("Resuming {folder}: {} of {} answers are there", writer.answered(), writer.answers);
    for default in &defaults.outdated {
        eprintln!("It keeps what it began with: {}", printable(default));
    }
}

fn answer(
    started: Started,
    writer: &mut RunWriter,
    exposures: &Exposures,
    gauge: Option<Gauge>,
    options: &RunOptions,
) -> Result<()> {
    let Started { mut segment, earlier_cost, answer, .. } = started;
    segment.prices = options.prices;
    segment.tier = options.tier.or(segment.tier);
    if let Some(policy) = &options.policy
        && let Some(fault) = policy.lapse().or_else(|| policy.fault_on(writer.identity(), &segment))
    {
        eprintln!("The policy will close nothing. {}.", printable(&fault));
    }
    interrupt::defer();
    writer.begin_segment(segment)?;
    let mut sink = Sink::new(writer, exposures, gauge, earlier_cost);
    answer(&mut |update| sink.take(update))
}

fn finish(mut writer: RunWriter, answered: Result<()>, options: &RunOptions) -> Result<()> {
    let is_interrupted = INTERRUPTED.load(Ordering::Relaxed);
    if answered.is_err() && !is_interrupted {
        return answered;
    }
    if let Some(prices) = options.prices.tokens {
        writer.set_token_prices(prices);
    }
    // An answerer that stops the run itself says why in an error, which is moot if nothing was left.
    match writer.finish(is_interrupted)? {
        Status::Interrupted => answered,
        _ => Ok(()),
    }
}
