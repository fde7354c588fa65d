//! Writes the man pages and the shells' completions.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

use clap_complete::Shell;

use super::{Outcome, help, output::Output};

/// The folder in which each shell looks for completions.
const COMPLETIONS: [(Shell, &str); 4] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::PowerShell, "powershell"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as /usr/local/share
    folder: PathBuf,
}

pub fn execute(Arguments { folder }: Arguments) -> Result<Outcome> {
    let create = |name| -> Result<PathBuf> {
        let path = folder.join(name);
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    };
    clap_mangen::generate_to(help::command(), create("man/man1")?)?;
    for (shell, name) in COMPLETIONS {
        clap_complete::generate_to(shell, &mut help::command(), "airgauge", create(name)?)?;
    }
    Ok(Outcome::Success)
}

pub fn complete(shell: Shell) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::command(), "airgauge", &mut script);
    let script = String::from_utf8(script)?;
    Output { json: false }.print(&(), || script)?;
    Ok(Outcome::Success)
}
