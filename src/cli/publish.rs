//! The `publish` command, which writes runs' scores in a form that can leave the site.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    Outcome,
    destination::{Force, Kind},
    inputs::distinct,
    output::Output,
};
use crate::{
    exchange::{proof, publish, signing::SecretKey},
    record::{StoredRun, Task, publication::Publication},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run directories, of triage or audits
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// What others are to call your site [default: nothing]
    #[arg(long, value_name = "NAME")]
    site: Option<String>,
    /// What to call each run's model, in their order [default: its name in the catalog, or its size]
    #[arg(long, value_name = "NAME")]
    name: Vec<String>,
    /// Sign it with this secret key of minisign, in FILE.minisig
    #[arg(long, value_name = "KEY", requires = "out")]
    sign: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    output: Output,
}

pub fn execute(
    Arguments { runs, out, site, name, sign, output, force }: Arguments,
) -> Result<Outcome> {
    let runs = StoredRun::read_all(&distinct(&runs)?)?;
    ensure!(
        name.is_empty() || name.len() == runs.len(),
        "give --name once for each of the {} runs",
        runs.len()
    );
    let key = sign.as_deref().map(SecretKey::read).transpose()?;
    let mut triages = Vec::new();
    let mut audits = Vec::new();
    for (index, run) in runs.into_iter().enumerate() {
        let name = name.get(index).map(String::as_str);
        match run.manifest.task() {
            Task::Triage => triages.push(publish::triaged(&run, name)?),
            Task::Audit => audits.push(publish::audited(run, name)?),
        }
    }
    let publication = Publication::new(site, triages, audits);
    if let Some(out) = &out {
        let file = force.claim(out, Kind("publication", Publication::is_in), &sign)?;
        proof::ensure_resigned(out, key.as_ref())?;
        file.write_json(&publication)?;
        if key.is_some() {
            proof::sign(out, key.as_ref())?;
        }
        eprintln!(
            "The publication is in {}. It is plain JSON: read it before it leaves",
            out.display()
        );
    }
    let output = Output { json: output.json || out.is_none() };
    output.print(&publication, String::new)?;
    Ok(Outcome::Success)
}
