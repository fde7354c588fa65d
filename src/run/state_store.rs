//! The states that `learn` has read, kept so that learning again takes no model.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    path::Path,
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    Request,
    states::{Reader, probes},
    texts::Texts,
    worker::Setup,
};
use crate::{
    digest,
    machine::{Host, Seal, files},
    model::Store,
    progress::Progress,
    read::read_json_text,
    record::{Local, Record, Segment},
    text::printable,
};

const SEGMENT: &str = "segment.json";
const MAX_MIB: u64 = 16;

fn stored<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(&read_json_text(path, MAX_MIB)?)?);
    read().with_context(|| {
        format!("cannot read {}; delete its folder, and the states are read again", path.display())
    })
}

/// Where and how fast they were read, and by id a record with a state or an error, for the test findings too.
pub fn states_of(
    request: &Request,
    setup: &Setup,
    reader: &Local,
    texts: &Texts,
    seal: &Seal,
) -> Result<(Segment, HashMap<String, Record>)> {
    // With the machine, since a run says where its answers were computed.
    let mut reader = reader.clone();
    (reader.settings.limit, reader.settings.seed, reader.field_order_sha256) = (None, 0, None);
    let name = digest::of_json(json!([
        reader,
        setup.state_layers,
        setup.hardware,
        Host::detect().processor,
        seal.sealed
    ]));
    let folder = Store::from_environment()?.home.join("states").join(digest::short(&name));
    files::create_private_folder(&folder)?;

    let mut paths = HashMap::new();
    for question in (0..texts.entries.len())
        .map(|place| texts.question(place, Vec::new()))
        .chain(probes().map(Ok))
    {
        let question = question?;
        paths.insert(question.id, folder.join(digest::of_bytes(question.evidence) + ".json"));
    }
    let missing: HashSet<&str> =
        paths.iter().filter(|(_, path)| !path.exists()).map(|(id, _)| id.as_str()).collect();
    let mut records = HashMap::new();
    if !missing.is_empty() || !folder.join(SEGMENT).exists() {
        let pending = |id: &str| Vec::from_iter(missing.contains(id).then_some(1));
        let reader = Reader::start(setup, request.parallel, seal, texts, &pending)?;
        let mut segment = reader.segment();
        files::replace_with_json(&folder.join(SEGMENT), &segment)?;
        let mut progress = Progress::of_items(
            "Reading states",
            "findings",
            paths.len() - missing.len(),
            paths.len(),
        );
        reader.run(&mut |record, peak| {
            segment.peak_memory_bytes = segment.peak_memory_bytes.max(peak);
            match record.failure().filter(|_| record.state.is_none()) {
                Some(failure) => {
                    progress.note(&printable(&format!("error: {}: {}", record.id, failure.message)))
                }
                None if paths[&record.id].exists() => {}
                None => files::replace_with_lines(
                    &paths[&record.id],
                    &[Record { id: String::new(), ..record.clone() }],
                )?,
            }
            progress.advance(missing.contains(&*record.id).into());
            records.insert(record.id.clone(), record);
            Ok(())
        })?;
        files::replace_with_json(&folder.join(SEGMENT), &segment)?;
    }
    eprintln!("The states are kept in {}, for learning again", folder.display());
    let mut counted = HashSet::new();
    for id in
        texts.entries.iter().map(|entry| entry.id.clone()).chain(probes().map(|probe| probe.id))
    {
        let (path, is_first) = (&paths[&id], counted.insert(&paths[&id]));
        if let Entry::Vacant(place) = records.entry(id) {
            let record = Record { id: place.key().clone(), ..stored(path)? };
            place.insert(if is_first { record } else { record.copied_for(&record.id) });
        }
    }
    Ok((stored(&folder.join(SEGMENT))?, records))
}
