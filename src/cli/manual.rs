//! The man pages and the shells' completions, for `scripts/release`.

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as /usr/local/share
    folder: PathBuf,
}

pub fn execute(Arguments { folder }: Arguments) -> Result<Outcome> {
    let (pages, completions) = (folder.join("man/man1"), folder.join("completions"));
    [&pages, &completions].into_iter().try_for_each(fs::create_dir_all)?;
    clap_mangen::generate_to(super::Arguments::command(), pages)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish, Shell::PowerShell] {
        clap_complete::generate_to(
            shell,
            &mut super::Arguments::command(),
            "airgauge",
            &completions,
        )?;
    }
    Ok(Outcome::Success)
}
