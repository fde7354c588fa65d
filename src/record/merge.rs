//! Joins the shards of a run.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

use super::{Change, Destination, Record, Shard, Status, StoredRun, Task, audit, journal};

const SPLIT_OTHERWISE: &str = "Two releases may have split the findings differently; run the older shards again, in new folders";

/// Writes one run of all the shards. Nothing is written unless they make up exactly one.
pub fn merge(folders: &[&Path], out: &Path) -> Result<Status> {
    let mut shards = StoredRun::read_all(folders)?;
    shards.sort_by_key(|run| run.manifest.shard.map(|shard| shard.index));
    check(&shards)?;
    let first = &shards[0];
    let mut writer = Destination::lock(out)?.open_whole(first)?;
    match first.manifest.task() {
        Task::Triage => {}
        Task::Audit => audit::Facts::copy(&first.path, out)?,
    }
    // An earlier merge may be here, and none of its records is added again.
    let pending = writer.unanswered_at_opening();
    let answers = first.manifest.task().answers_file();
    let ids: HashSet<&str> = first.suite.labels.iter().map(|label| &*label.id).collect();
    let mut errors = HashSet::new();
    journal::read(&out.join(answers), |record: Record| {
        if !record.is_answer() {
            errors.insert((record.id, record.repeat, record.segment));
        }
        Ok(())
    })?;
    for shard in &shards {
        let mut by_segment: BTreeMap<u32, Vec<Record>> = BTreeMap::new();
        journal::read(&shard.path.join(answers), |record: Record| {
            // An id that the run does not have is a damaged line.
            if ids.contains(&*record.id) && pending.repeats_of(&record.id).contains(&record.repeat)
            {
                by_segment.entry(record.segment).or_default().push(record);
            }
            Ok(())
        })?;
        // A segment that gave no answer counts too, since it may not have been sealed.
        for segment in &shard.segments {
            let number = writer.adopt_segment(segment)?;
            let is_new = |record: &Record| {
                record.is_answer() || !errors.contains(&(record.id.clone(), record.repeat, number))
            };
            writer.append_all(
                by_segment.remove(&segment.segment).into_iter().flatten().filter(is_new),
            )?;
        }
    }
    writer.finish(false)
}

/// Checks that the shards make up exactly one run. They must be in the order of their indexes.
fn check(shards: &[StoredRun]) -> Result<()> {
    let first = &shards[0];
    let first_name = first.path.display();
    let mut seen = Vec::new();
    let mut taken = HashSet::new();
    for run in shards {
        let name = run.path.display();
        let shard =
            run.manifest.shard.with_context(|| format!("{name} is a whole run, and no shard"))?;
        let changes =
            Change::lines(&first.manifest.identity.changes_to(&run.manifest.identity, &[]));
        ensure!(
            changes.is_empty(),
            "{name} is of another run than {first_name}. These differ:{changes}"
        );
        ensure!(
            run.asked_digests() == first.asked_digests(),
            "{name} has other labels than {first_name}; `airgauge score RUN --labels FILE` gives it the same"
        );
        if let Some((other, earlier)) = seen
            .iter()
            .find(|(other, _): &&(Shard, _)| other.of != shard.of || other.index == shard.index)
        {
            bail!("{name} is the shard {shard}, which overlaps {earlier}, the shard {other}");
        }
        let ids = run.manifest.shard_ids(&run.suite.labels);
        ensure!(
            ids.iter().all(|id| taken.insert(*id)),
            "{name} overlaps an earlier shard. {SPLIT_OTHERWISE}"
        );
        if let Some(stray) = run.records.iter().find(|record| !ids.contains(record.id.as_str())) {
            bail!("{name} has an answer to {:?}, which is another shard's", stray.id);
        }
        let untried = ids.len() * run.manifest.identity.repeats() as usize - run.records.len();
        ensure!(untried == 0, "{name} has not tried {untried} of its answers; resume it first");
        seen.push((shard, name));
    }
    let of = seen[0].0.of;
    let missing: Vec<_> = (1..=of)
        .filter(|index| seen.iter().all(|(shard, _)| shard.index != *index))
        .map(|index| format!("{index}/{of}"))
        .collect();
    ensure!(missing.is_empty(), "these shards are missing: {}", missing.join(", "));
    ensure!(
        taken.len() == first.suite.labels.len(),
        "some findings are in no shard. {SPLIT_OTHERWISE}"
    );
    Ok(())
}
