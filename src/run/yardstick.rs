//! The host's share of a step, which `docs/performance.md` reports.

use anyhow::Result;

use super::{Request, obtain};
use crate::decode::{self, HostShare};
use crate::task::Triage;

/// Masks and sampling for the request's answers at once. It reads only the model's vocabulary.
pub fn host_share(request: &Request) -> Result<HostShare> {
    let weights = obtain(request.model()?, request.hardware.engine)?;
    let setup = request.setup(&weights)?;
    let tokenizer = setup.tokenizer()?;
    let vocabulary = tokenizer.vocabulary().pieces.len();
    let triage =
        Triage::new(tokenizer, &setup.template, &setup.prompt, &setup.settings, setup.context)?;
    decode::host_share(&triage.form, vocabulary, request.parallel.unwrap_or(64))
}
