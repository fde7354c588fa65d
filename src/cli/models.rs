use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{
    Outcome,
    destination::{self, Force},
    fit, imatrix,
    output::Output,
};
use crate::{
    engine::Kind,
    machine::Seal,
    model::{Quantization, Repository, Source, Spec, Store, Weights, catalog, elsewhere},
    render::{Page, row},
    run,
    text::{bytes, clipped, printable},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the catalog, and what is in the store (AIRGAUGE_HOME, by default ~/.airgauge)
    List,
    /// Download a model into the store. This is the only command that uses the network
    Pull {
        /// A catalog name or owner/repo, with or without :QUANT
        model: String,
        /// A branch, tag or commit [default: the catalog's, or else main]
        #[arg(long)]
        revision: Option<String>,
    },
    /// Convert Llama, Qwen2, Qwen3, Granite or SmolLM3 safetensors to GGUF, as F16 unless another type is given
    Convert(Derivation),
    /// Quantize safetensors or an unquantized GGUF file
    Quantize(Derivation),
    /// Make an importance matrix from your own findings, which guides a quantization
    Imatrix(Box<imatrix::Arguments>),
    /// Say what runs on this machine, or on one with --memory, from the headers alone
    Fit(Box<fit::Arguments>),
    /// Check the store's files against their SHA-256
    Verify {
        /// A catalog name or owner/repo [default: all in the store]
        model: Option<String>,
    },
}

#[derive(clap::Args)]
struct Derivation {
    /// A pulled model, a safetensors folder or a GGUF file, with or without :QUANT
    model: String,
    /// The type to write, such as F16, Q8_0 or Q4_K_M
    #[arg(long, value_name = "QUANT")]
    to: Option<String>,
    /// Write this file instead of adding to the store
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// An importance matrix from `models imatrix` or llama-imatrix
    #[arg(long, value_name = "FILE")]
    imatrix: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

pub fn execute(Arguments { command, output }: Arguments) -> Result<Outcome> {
    let seal = (!matches!(command, Command::Pull { .. })).then(Seal::apply);
    match command {
        Command::List => list(output)?,
        Command::Pull { model, revision } => {
            pull(&Spec::parse(&model)?, revision.as_deref(), output)?
        }
        Command::Convert(derivation) => derive(derivation, Some(Quantization::F16), output)?,
        Command::Quantize(derivation) => derive(derivation, None, output)?,
        Command::Imatrix(arguments) => {
            imatrix::execute(*arguments, &seal.expect("it is no pull"), output)?
        }
        Command::Fit(arguments) => fit::execute(*arguments, output)?,
        Command::Verify { model } => return verify(model.as_deref(), output),
    }
    Ok(Outcome::Success)
}

fn list(output: Output) -> Result<()> {
    let store = Store::from_environment()?;
    let repositories = store.readable_repositories()?;
    let manifests: Vec<_> = repositories.iter().map(|repo| &repo.manifest).collect();
    let elsewhere = elsewhere::list();
    let listing = json!({"home": store.home.to_string_lossy(), "catalog": catalog::entries(), "store": manifests, "elsewhere": elsewhere});
    output.print(&listing, || {
        let mut page = Page::default();
        write_catalog(&mut page);
        page.paragraph(&format!(
            "In {}{}",
            store.home.display(),
            if repositories.is_empty() { ": nothing yet" } else { "" }
        ));
        let mut rows = Vec::new();
        for repo in &repositories {
            let weights = repo.manifest.files.iter().filter(|(file, _)| {
                (file.ends_with(".gguf") || file.ends_with(".safetensors"))
                    && repo.folder.join(file).exists()
            });
            rows.extend(weights.map(|(file, stored)| {
                row![printable(repo.name()), printable(file), bytes(stored.bytes)]
            }));
        }
        page.table("<<>", &rows);
        if !elsewhere.is_empty() {
            page.paragraph("In the Hugging Face cache and Ollama's store, and used from there");
            let row = |found: &elsewhere::Listed| {
                row![clipped(&found.model, 44), clipped(&found.file, 42), bytes(found.bytes)]
            };
            page.table("<<>", &elsewhere.iter().map(row).collect::<Vec<_>>());
        }
        page.into_text()
    })
}

fn write_catalog(page: &mut Page) {
    let mut rows = vec![row!["model", "memory", "download", "licence", "THOR", ""]];
    rows.extend(catalog::entries().iter().map(|entry| {
        let thor = entry.thor.as_ref().map_or("-".to_owned(), |thor| {
            format!(
                "{:.1} / {:.1} / {:.1}",
                thor.balanced_ots, thor.critical_miss_rate, thor.false_review_load
            )
        });
        let remark = match (entry.smoke_test, entry.verified) {
            (true, _) => "too small to rely on",
            (false, false) => "unverified",
            (false, true) => "",
        };
        let (memory, download) =
            (format!("{} GB", entry.memory_gb), format!("{} GB", entry.download_gb));
        row![entry.full_name(), memory, download, entry.licence, thor, remark]
    }));
    page.paragraph("Catalog");
    page.table("<>><<<", &rows);
    page.paragraph(
        "THOR: balanced OTS / critical misses / false review load in Nextron's benchmark (August \
         2026), for the model and not for the quantized file. Unverified: not yet downloaded and \
         run by this project.",
    );
    for entry in catalog::entries() {
        entry
            .measured
            .iter()
            .for_each(|measured| page.labelled(&format!("{:16}", entry.name), measured));
    }
}

#[cfg(feature = "fetch")]
fn pull(spec: &Spec, revision: Option<&str>, output: Output) -> Result<()> {
    let repo = crate::model::fetch::pull(&Store::from_environment()?, spec, revision)?;
    output.print(&repo.manifest, || {
        let revision = crate::digest::short(repo.manifest.revision.as_deref().unwrap_or_default());
        format!("{} at revision {revision} is in {}\n", spec.name, repo.folder.display())
    })
}

#[cfg(not(feature = "fetch"))]
fn pull(_: &Spec, _: Option<&str>, _: Output) -> Result<()> {
    bail!("this build cannot download; copy a model store here, or build with `--features fetch`")
}

fn derive(arguments: Derivation, default: Option<Quantization>, output: Output) -> Result<()> {
    let mut spec = Spec { imatrix: arguments.imatrix, ..Spec::parse(&arguments.model)? };
    let quantization = match (spec.quantization.take(), arguments.to) {
        (Some(_), Some(_)) => bail!("give the type once: after a colon or with --to"),
        (Some(name), None) | (None, Some(name)) => Quantization::derivable(&name)?,
        (None, None) => default.context("give the type to write, as in `--to Q4_K_M`")?,
    };
    let weights = match arguments.out {
        Some(out) => {
            let file = arguments.force.claim(&out, destination::Kind::NEW_FILE, [])?;
            run::derive(&spec, quantization, &file.path, file.unfinished)?
        }
        None => run::obtain(
            &Spec { quantization: Some(quantization.name.to_owned()), ..spec },
            Kind::LlamaCpp,
        )?,
    };
    let Weights { path, sha256, summary, .. } = weights;
    let result = json!({
        "file": path.to_string_lossy(),
        "sha256": sha256,
        "bytes": summary.file_bytes,
        "quantization": summary.quantization,
        "bits_per_weight": summary.bits_per_weight,
        "source_sha256": summary.source_sha256,
        "imatrix_sha256": summary.imatrix_sha256,
    });
    output.print(&result, || {
        let (size, bits) = (bytes(summary.file_bytes), summary.bits_per_weight);
        format!(
            "{}\n  {}, {size}, {bits:.2} bits per weight\n  SHA-256 {sha256}\n",
            path.display(),
            summary.quantization
        )
    })
}

#[derive(Serialize)]
struct Checked {
    repository: String,
    file: String,
    ok: bool,
    problem: Option<String>,
}

fn verify(model: Option<&str>, output: Output) -> Result<Outcome> {
    let store = Store::from_environment()?;
    let (repositories, faults) = match model.map(Spec::parse).transpose()? {
        None => store.repositories()?,
        Some(Spec { source: Source::Hub { repository, .. }, .. }) => {
            (vec![store.repository(&repository)?], Vec::new())
        }
        Some(spec) => {
            bail!("{} is outside the store, which has no digest to check it against", spec.name)
        }
    };
    let check = |repo: &Repository, file: &String| {
        let problem = repo.verify(file).err().map(|error| format!("{error:#}"));
        Checked {
            repository: repo.manifest.repository.clone(),
            file: file.clone(),
            ok: problem.is_none(),
            problem,
        }
    };
    let damaged = |fault| Checked {
        repository: String::new(),
        file: "manifest.json".to_owned(),
        ok: false,
        problem: Some(fault),
    };
    let mut checked = Vec::from_iter(faults.into_iter().map(damaged));
    for repo in &repositories {
        // Deleting a derived file is how its space is taken back.
        let is_expected = |file: &&String| {
            repo.manifest.files[*file].derived.is_none() || repo.folder.join(file).exists()
        };
        checked
            .extend(repo.manifest.files.keys().filter(is_expected).map(|file| check(repo, file)));
    }
    ensure!(!checked.is_empty(), "there is nothing to verify in {}", store.home.display());
    let ok = checked.iter().all(|file| file.ok);
    output.print(&json!({"ok": ok, "files": checked}), || {
        let line = |file: &Checked| match &file.problem {
            None => format!("ok      {}/{}", file.repository, file.file),
            Some(problem) => format!("FAILED  {problem}"),
        };
        checked.iter().map(|file| printable(&line(file)) + "\n").collect()
    })?;
    Ok(Outcome::success_if(ok))
}
