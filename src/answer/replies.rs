//! Reads answers that were made elsewhere: a vendor's replies, or a file of verdicts.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::recorded::Recorded;
use crate::{
    machine::Tier,
    read::for_each_record,
    record::{Record, Segment, outside::Verdicts},
    run::Spool,
    task::vendor::{self, VendorBatch},
    text::clipped,
};

/// If `model` is given, it replaces the name in the replies.
pub fn of_vendor(
    spool: &Spool,
    batch: &VendorBatch,
    files: &[PathBuf],
    model: Option<String>,
) -> Result<Recorded> {
    let (records, models) = read_replies(batch, files, spool)?;
    let mut models = Vec::from_iter(models);
    ensure!(
        models.len() <= 1,
        "the replies are of several models, and a run is of one: {}",
        models.join(", ")
    );
    let Some(name) = model.or(models.pop()) else {
        bail!("no reply names its model; give --model")
    };
    let segment = Segment::elsewhere("the findings were sent to a vendor", Some(Tier::Vendor));
    Ok(Recorded {
        prompt: Some(batch.prompt.name.as_str().into()),
        ..Recorded::new(batch.answerer(&name), &name, segment, records)
    })
}

pub fn of_verdicts(spool: &Spool, file: &Path, model: &str) -> Result<Recorded> {
    let mut verdicts = Verdicts::read(file)?;
    verdicts.keep(&spool.suite.labels)?;
    let id = verdicts.answerer(model);
    let warnings = std::mem::take(&mut verdicts.warnings);
    let (segment, records) = verdicts.into_parts();
    Ok(Recorded { warnings, ..Recorded::new(id, model, segment, records) })
}

/// One request of a batch.
struct Asked {
    /// The request's place among all of them.
    place: usize,
    id: String,
    repeat: u32,
}

/// Returns one record for each request that has a reply, and the models that the replies name.
fn read_replies(
    batch: &VendorBatch,
    files: &[PathBuf],
    spool: &Spool,
) -> Result<(Vec<Record>, BTreeSet<String>)> {
    let mut asked = HashMap::new();
    for question in spool.questions(batch.repeats)? {
        let question = question?;
        for repeat in &question.repeats {
            let request = Asked { place: asked.len(), id: question.id.clone(), repeat: *repeat };
            asked.insert(batch.custom_id(&question, *repeat), request);
        }
    }
    let mut records: Vec<Option<Record>> = vec![None; asked.len()];
    let mut models = BTreeSet::new();
    for file in files {
        for_each_record(file, |_, reply| {
            let reply = Value::Object(reply);
            let has_outcome = !reply["response"].is_null() || !reply["error"].is_null();
            let (Some(custom_id), true) = (reply["custom_id"].as_str(), has_outcome) else {
                return Err(
                    "a batch's reply has \"custom_id\", and \"response\" or \"error\"".to_owned()
                );
            };
            let Asked { place, id, repeat } = asked.get(custom_id).ok_or_else(|| {
                format!(
                    "no request has the custom_id {:?}; give the findings, --prompt, --repeats and \
                     --temperature that `prompts` was given",
                    clipped(custom_id, 60)
                )
            })?;
            models.extend(reply["response"]["body"]["model"].as_str().map(String::from));
            let record = vendor::record(id, *repeat, &reply);
            match &records[*place] {
                Some(earlier)
                    if earlier.is_answer() && record.is_answer() && *earlier != record =>
                {
                    Err(format!("{id:?} already has another answer to this request"))
                }
                Some(earlier) if earlier.is_answer() => Ok(()),
                _ => {
                    records[*place] = Some(record);
                    Ok(())
                }
            }
        })?;
    }
    ensure!(records.iter().any(Option::is_some), "{} holds no replies", files[0].display());
    Ok((records.into_iter().flatten().collect(), models))
}
