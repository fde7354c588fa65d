//! Writes a run directory, under a lock that admits one process.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Change, Identity, LOCK, MANIFEST, Manifest, Record, RunSuite, SEGMENTS, SUITE, Segment, Shard,
    Status, TokenPrices,
    journal::Journal,
    manifest::LabelsVersion,
    run_suite,
    stored::{Progress, StoredRun},
    unanswered::Unanswered,
};
use crate::{
    machine::{Host, files},
    suite::Label,
};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);

/// A locked folder that is empty or holds a run.
pub struct Destination {
    pub folder: PathBuf,
    earlier: Option<Manifest>,
    lock: File,
}

/// Empties the lock file, so that a finished run names no process or host, and has no
/// byte that its digests do not cover.
impl Drop for Destination {
    fn drop(&mut self) {
        self.lock.set_len(0).ok();
    }
}

impl Destination {
    /// Fails on a folder that holds something other than a run. It changes nothing, so that slow work can check first.
    pub fn ensure_usable(folder: &Path) -> Result<()> {
        if !folder.exists() || folder.join(MANIFEST).exists() {
            return Ok(());
        }
        let is_left_over =
            |name: &OsString| is_unfinished(name) || name == LOCK || name == "lost+found";
        ensure!(
            names_in(folder)?.iter().all(is_left_over),
            "{} is not empty and holds no run; give --out a new folder",
            folder.display()
        );
        Ok(())
    }

    pub fn lock(folder: &Path) -> Result<Self> {
        files::create_private_folder(folder)?;
        Self::ensure_usable(folder)?;
        let lock = take_lock(folder)?;
        for name in names_in(folder)?.into_iter().filter(is_unfinished) {
            fs::remove_file(folder.join(name)).ok();
        }
        let earlier = Manifest::in_folder(folder)?;
        Ok(Self { folder: folder.to_owned(), earlier, lock })
    }

    /// The run that is here already, if any. It must have this identity.
    pub fn earlier_run(
        &self,
        identity: &Identity,
        shard: Option<Shard>,
    ) -> Result<Option<Manifest>> {
        let Some(earlier) = &self.earlier else { return Ok(None) };
        let mut changes = Change::lines(&earlier.identity.changes_to(identity, &[]));
        let [was, now] = [earlier.shard, shard]
            .map(|shard| shard.map_or("none".to_owned(), |shard| shard.to_string()));
        if was != now {
            changes += &format!("\n  the shard (was {was}, now {now})");
        }
        ensure!(
            changes.is_empty(),
            "{} holds another run, which is left as it is. These changed:{changes}\n\
             Give --out a new folder, or undo the change to resume.",
            self.folder.display(),
        );
        Ok(Some(earlier.clone()))
    }

    /// Stores the labels that a run was read with as its newest, unless they are already.
    pub fn save_labels(&self, run: &StoredRun, source: String) -> Result<bool> {
        let mut manifest = run.manifest.clone();
        ensure!(
            self.earlier.as_ref() == Some(&manifest),
            "the run changed while it was read; try again"
        );
        if manifest.labels.last().is_some_and(|newest| newest.sha256 == run.suite.labels_sha256) {
            return Ok(false);
        }
        self.add_labels(&mut manifest, &run.suite.stated_labels(), Some(source))?;
        Ok(true)
    }

    fn add_labels(
        &self,
        manifest: &mut Manifest,
        labels: &[Label],
        corrected_from: Option<String>,
    ) -> Result<()> {
        let file = format!("labels-{}.jsonl", manifest.labels.len() + 1);
        files::replace_with_lines(&self.folder.join(&file), labels)?;
        manifest.labels.push(LabelsVersion {
            file,
            sha256: run_suite::labels_digest(labels),
            corrected_from,
        });
        files::replace_with_json(&self.folder.join(MANIFEST), manifest)
    }

    /// Starts or resumes the run. `text` is that of the suite.
    pub fn open(
        self,
        mut manifest: Manifest,
        suite: &RunSuite,
        mut text: impl Read,
    ) -> Result<RunWriter> {
        let folder = &self.folder;
        let labels = &suite.labels;
        let sha256 = &suite.labels_sha256;
        if folder.join(SUITE).exists() {
            run_suite::check_suite(folder, &manifest)?;
        } else {
            // The manifest comes first: a folder with other files but none is not taken for ours.
            manifest.labels = vec![LabelsVersion {
                file: SUITE.to_owned(),
                sha256: sha256.clone(),
                corrected_from: None,
            }];
            files::replace_with_json(&folder.join(MANIFEST), &manifest)?;
            files::replace(&folder.join(SUITE), |file| io::copy(&mut text, file).map(drop))?;
        }
        let progress = Progress::read(folder, &manifest, labels)?;
        // A suite that has not changed must not undo a correction that was made since.
        if !manifest.took_from_suite(sha256) {
            self.add_labels(&mut manifest, &suite.stated_labels(), None)?;
        }
        self.into_writer(manifest, labels, progress)
    }

    /// Starts or resumes the whole run of which this is a shard, with each version of its labels.
    pub(super) fn open_whole(self, shard: &StoredRun) -> Result<RunWriter> {
        let folder = &self.folder;
        let labels = &shard.suite.stated_labels();
        let fresh = Manifest {
            shard: None,
            share: None,
            status: Status::Running,
            ..shard.manifest.clone()
        };
        let mut manifest = match self.earlier_run(&fresh.identity, None)? {
            Some(earlier) if folder.join(SUITE).exists() => {
                run_suite::check_suite(folder, &earlier)?;
                let Manifest { unread, input_warnings, leaks, .. } = fresh;
                Manifest { unread, input_warnings, leaks, ..earlier }
            }
            _ => {
                files::replace_with_json(&folder.join(MANIFEST), &fresh)?;
                // The suite is the first version, and comes last since it marks the copy as done.
                for version in fresh.labels.iter().rev() {
                    let from = shard.path.join(&version.file);
                    let to = folder.join(&version.file);
                    let mut from = File::open(&from)
                        .with_context(|| format!("cannot read {}", from.display()))?;
                    files::replace(&to, |file| io::copy(&mut from, file).map(drop))?;
                }
                fresh
            }
        };
        let progress = Progress::read(folder, &manifest, labels)?;
        let newest = shard.manifest.labels.last().context("the shard has no labels")?;
        let is_known = match newest.corrected_from {
            None => manifest.took_from_suite(&newest.sha256),
            Some(_) => manifest.labels.iter().any(|version| version.sha256 == newest.sha256),
        };
        if !is_known {
            self.add_labels(&mut manifest, labels, newest.corrected_from.clone())?;
        }
        self.into_writer(manifest, labels, progress)
    }

    fn into_writer(
        self,
        manifest: Manifest,
        labels: &[Label],
        progress: Progress,
    ) -> Result<RunWriter> {
        let Progress { records, segments, tail } = progress;
        let at_opening = Unanswered::after(records, &manifest, labels);
        let file = self.folder.join(manifest.task().answers_file());
        if at_opening.count > 0 {
            files::ensure_unsigned(&file)?;
        }
        Ok(RunWriter {
            verdicts: Journal::open(file, &tail)?,
            is_changed: self
                .earlier
                .as_ref()
                .is_some_and(|earlier| earlier.unread != manifest.unread),
            unanswered: at_opening.count,
            answers: at_opening.of_all,
            at_opening: Rc::new(at_opening),
            destination: self,
            manifest,
            segments,
            checkpointed: Instant::now(),
        })
    }
}

fn names_in(folder: &Path) -> Result<Vec<OsString>> {
    let read =
        || fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>();
    read().with_context(|| format!("cannot read {}", folder.display()))
}

fn is_unfinished(name: &OsString) -> bool {
    name.to_string_lossy().starts_with(files::UNFINISHED_PREFIX)
}

fn take_lock(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK);
    let cannot_lock = || format!("cannot lock {}", path.display());
    let mut lock = files::private().write(true).open(&path).with_context(cannot_lock)?;
    if !files::try_lock(&lock).with_context(cannot_lock)? {
        let holder = io::read_to_string(&lock).unwrap_or_default();
        bail!("{} is locked by another writer: {}", folder.display(), holder.trim());
    }
    let host = Host::detect().name.unwrap_or_default();
    // The holder's name is only a courtesy to a second writer, so a full disk need not stop a finished run's scoring.
    lock.set_len(0).and_then(|()| writeln!(lock, "process {} on {host}", std::process::id())).ok();
    Ok(lock)
}

pub struct RunWriter {
    destination: Destination,
    manifest: Manifest,
    verdicts: Journal,
    segments: Vec<Segment>,
    at_opening: Rc<Unanswered>,
    unanswered: usize,
    /// How many answers are this run's to give.
    pub answers: usize,
    checkpointed: Instant,
    /// An unchanged run is not written again, so that its signature stays valid.
    is_changed: bool,
}

impl RunWriter {
    pub fn identity(&self) -> &Identity {
        &self.manifest.identity
    }

    pub fn suite_path(&self) -> PathBuf {
        self.destination.folder.join(SUITE)
    }

    /// How many answers are missing or are errors.
    pub fn unanswered(&self) -> usize {
        self.unanswered
    }

    pub fn answered(&self) -> usize {
        self.answers - self.unanswered
    }

    /// What the run lacked when it was opened. It does not change as answers are added.
    pub fn unanswered_at_opening(&self) -> Rc<Unanswered> {
        self.at_opening.clone()
    }

    pub fn begin_segment(&mut self, segment: Segment) -> Result<()> {
        let number = self.segments.iter().map(|earlier| earlier.segment).max().unwrap_or(0) + 1;
        self.segments.push(Segment { segment: number, ..segment });
        self.save(Status::Running)
    }

    /// Goes on with a shard's segment, or begins it if no earlier merge has. Returns its number here.
    pub(super) fn adopt_segment(&mut self, theirs: &Segment) -> Result<u32> {
        match self.segments.iter().position(|ours| ours.is_same_start(theirs)) {
            Some(place) => {
                let Segment { segment, active_s, answers, .. } = self.segments.remove(place);
                self.segments.push(Segment { segment, active_s, answers, ..theirs.clone() });
            }
            None => self.begin_segment(Segment { active_s: 0.0, answers: 0, ..theirs.clone() })?,
        }
        Ok(self.segment().segment)
    }

    pub fn set_token_prices(&mut self, prices: TokenPrices) {
        for segment in &mut self.segments {
            self.is_changed |= segment.prices.tokens.replace(prices) != Some(prices);
        }
    }

    /// The segment that was begun last.
    pub fn segment(&mut self) -> &mut Segment {
        self.is_changed = true;
        self.segments.last_mut().expect("a segment is begun before any work")
    }

    /// No kill loses the records once this returns. They reach the disk soon after, and by `finish` at the latest.
    pub fn append_all(&mut self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let had_none = self.segment().answers == 0;
        let mut lines = Vec::new();
        for mut record in records {
            record.segment = self.segment().segment;
            files::write_line(&mut lines, &record)?;
            self.segment().count(&record);
            self.unanswered -= usize::from(record.is_answer());
        }
        self.verdicts.append(&lines)?;
        self.verdicts.sync_soon()?;
        if (had_none && self.segment().answers > 0)
            || self.checkpointed.elapsed() > CHECKPOINT_INTERVAL
        {
            self.checkpoint()?;
        }
        Ok(())
    }

    pub fn finish(mut self, interrupted: bool) -> Result<Status> {
        self.verdicts.sync()?;
        let status = match self.unanswered {
            0 if self.manifest.unread.is_empty() => Status::Complete,
            1.. if interrupted => Status::Interrupted,
            _ => Status::Incomplete,
        };
        if self.is_changed || status != self.manifest.status {
            self.save(status)?;
        }
        Ok(status)
    }

    fn save(&mut self, status: Status) -> Result<()> {
        self.checkpoint()?;
        self.manifest.status = status;
        files::replace_with_json(&self.destination.folder.join(MANIFEST), &self.manifest)
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.checkpointed = Instant::now();
        files::replace_with_lines(&self.destination.folder.join(SEGMENTS), &self.segments)
    }
}
