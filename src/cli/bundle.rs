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
    let (mut result, sizes, words) = match action {
        Action::Create(create) => {
            let words = format!(
                "The bundle is in {}. `airgauge bundle install` takes it, and `tar -xf` gives its program.",
                create.out.display()
            );
            (json!({"signed": create.sign.is_some()}), write(create)?, words)
        }
        Action::Install { file, key } => {
            let (key, store) =
                (key.as_deref().map(PublicKey::read).transpose()?, Store::from_environment()?);
            let (signature, sizes) = install(&file, key.as_ref(), &store)
                .with_context(|| format!("cannot install {}", file.display()))?;
            (
                json!({"signature": signature, "home": store.home.to_string_lossy()}),
                sizes,
                format!(
                    "These are now in {}. {}",
                    store.home.display(),
                    signature_in_words(signature)
                ),
            )
        }
    };
    let mut page = Page::default();
    page.paragraph(&words);
    let (libraries, others): (Vec<_>, Vec<_>) =
        sizes.iter().partition(|(name, _)| name.starts_with("lib/"));
    let libraries = libraries
        .into_iter()
        .map(|(_, size)| *size)
        .reduce(|sum, size| sum + size)
        .map(|size| row!["lib/", bytes(size)]);
    page.facts(
        &others
            .into_iter()
            .map(|(name, size)| row![name, bytes(*size)])
            .chain(libraries)
            .collect::<Vec<_>>(),
    );
    result["files"] = json!(sizes);
    output.print(&result, || page.into_text()).map(|()| Outcome::Success)
}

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
    for path in suite
        .iter()
        .filter(|path| suite::bundled(path).is_none() && path.as_os_str() != project::STARTER)
    {
        bundle.add_under("suites", path)?;
    }
    prompt.iter().try_for_each(|path| bundle.add_under("prompts", path))?;
    for name in model {
        bundle.add_model(&locate(&Spec::parse(&name)?, WeightsFormat::Gguf)?, with_source)?;
    }
    let sizes = bundle.write(&file.unfinished, key.as_ref())?;
    file.finish().map(|()| sizes)
}
