//! `chsink completions`: prints a shell's completion script.

use clap::CommandFactory;
use clap_complete::Shell;

use super::output::say;
use super::{Cli, Finished};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> anyhow::Result<Finished> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "chsink", &mut script);
    say(String::from_utf8(script)?.trim_end()).map(|()| Finished::Clean)
}
