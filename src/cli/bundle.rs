//! The `bundle` command, which packs files to cross an air gap and installs them on the other side.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Outcome,
    destination::{self, Force},
    output::Output,
    proof::signature_in_words,
};
use crate::{
    exchange::{
        bundle::Bundle,
        install::{install, is_ours},
        signing::{PublicKey, SecretKey},
    },
    model::{Spec, Store, WeightsFormat},
    obtain::locate,
    project,
    render::{Page, row},
    suite,
    text::bytes,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write one file with this program and what you name
    Create(Create),
    /// Check a bundle, and then put its files into AIRGAUGE_HOME
    Install {
        /// What `bundle create` wrote
        file: PathBuf,
        /// Refuse it unless this public key signed it
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Create {
    /// The file to write, such as kit.tar
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// As `run --model` takes it; give it once for each
    #[arg(long)]
    model: Vec<String>,
    /// Add the models' unquantized weights, for Candle or to derive other quantizations there
    #[arg(long, requires = "model")]
    with_source: bool,
    /// A file or a folder; the bundled suites are in the program
    #[arg(long, value_name = "PATH")]
    suite: Vec<PathBuf>,
    /// As `run --prompt` takes it; give it once for each
    #[arg(long, value_name = "FILE")]
    prompt: Vec<PathBuf>,
    /// Leave the program out
    #[arg(long)]
    no_program: bool,
    /// Carry this program although it was built for this machine. The other one must be like it
    #[arg(long, conflicts_with = "no_program")]
    native_program: bool,
    #[command(flatten)]
    force: Force,
    /// Sign it with this secret key of minisign
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
}

pub fn execute(Arguments { action, output }: Arguments) -> Result<Outcome> {
    match action {
        Action::Create(create) => {
            let opening = format!(
                "The bundle is in {}. `airgauge bundle install` takes it, and `tar -xf` gives its program.",
                create.out.display()
            );
            let is_signed = create.sign.is_some();
            let sizes = write(create)?;
            let result = json!({"signed": is_signed, "files": sizes});
            output.print(&result, || list_files(&opening, &sizes))?;
        }
        Action::Install { file, key } => {
            let key = key.as_deref().map(PublicKey::read).transpose()?;
            let store = Store::from_environment()?;
            let (signature, sizes) = install(&file, key.as_ref(), &store)
                .with_context(|| format!("cannot install {}", file.display()))?;
            let opening = format!(
                "These are now in {}. {}",
                store.home.display(),
                signature_in_words(signature)
            );
            let home = store.home.to_string_lossy();
            let result = json!({"signature": signature, "home": home, "files": sizes});
            output.print(&result, || list_files(&opening, &sizes))?;
        }
    }
    Ok(Outcome::Success)
}

/// Lists a bundle's files with their sizes. The libraries share one row.
fn list_files(opening: &str, sizes: &BTreeMap<String, u64>) -> String {
    let (libraries, others): (Vec<_>, Vec<_>) =
        sizes.iter().partition(|(name, _)| name.starts_with("lib/"));
    let mut rows: Vec<_> =
        others.into_iter().map(|(name, size)| row![name, bytes(*size)]).collect();
    if !libraries.is_empty() {
        let size: u64 = libraries.into_iter().map(|(_, size)| *size).sum();
        rows.push(row!["lib/", bytes(size)]);
    }
    let mut page = Page::default();
    page.paragraph(opening);
    page.facts(&rows);
    page.into_text()
}

/// Writes the bundle, and returns the size of each file in it.
fn write(create: Create) -> Result<BTreeMap<String, u64>> {
    let Create { out, model, with_source, suite, prompt, no_program, native_program, force, sign } =
        create;
    let inputs = suite.iter().chain(&prompt).chain(&sign);
    let file = force.claim(&out, destination::Kind("bundle", is_ours), inputs)?;
    ensure!(
        no_program || native_program || cfg!(feature = "portable"),
        "this program was built for this machine's processor and libraries, and may not start on another. \
 Make the bundle with the portable one (`scripts/release`), or give --no-program. If the other \
 machine is like this one, give --native-program"
    );
    let key = sign.as_deref().map(SecretKey::read).transpose()?;
    let mut bundle = Bundle::default();
    if !no_program {
        bundle.add_program()?;
    }
    for path in &suite {
        let is_in_program = suite::bundled(path).is_some() || path.as_os_str() == project::STARTER;
        if !is_in_program {
            bundle.add_under("suites", path)?;
        }
    }
    for path in &prompt {
        bundle.add_under("prompts", path)?;
    }
    for name in model {
        bundle.add_model(&locate(&Spec::parse(&name)?, WeightsFormat::Gguf)?, with_source)?;
    }
    let sizes = bundle.write(&file.unfinished, key.as_ref())?;
    file.finish()?;
    Ok(sizes)
}
