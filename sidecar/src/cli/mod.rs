//! The command line, with a file for each command.

mod check;
mod completions;
mod dead_letters;
mod drain;
mod inputs;
mod output;
mod running;
mod send;
mod serve;
mod spill;
mod suggest;
mod target;
mod trial;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// Gets records into ClickHouse: checked, durable and batched.
#[derive(Parser)]
#[command(name = "chsink", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Accept rows over HTTP and deliver them
    Serve(serve::Args),
    /// Load files or standard input
    Send(send::Args),
    /// Diagnose the connection, grants, schema and guarantee, and try files without inserting
    Check(check::Args),
    /// Deliver what a spill holds, and exit
    Drain(drain::Args),
    /// Inspect or export the batches in a spill
    #[command(subcommand)]
    Spill(spill::Command),
    /// Work with rejected rows, whether or not `serve` is running
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// How a command ended that did not fail.
#[derive(Clone, Copy)]
enum Finished {
    Clean,
    WithRejectedRows,
}

impl Finished {
    fn rejecting(rows: u64) -> Self {
        if rows == 0 { Self::Clean } else { Self::WithRejectedRows }
    }
}

/// Wrong usage that shows only once the configuration is read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Runs the `chsink` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let service = matches!(command, Command::Serve(_) | Command::Drain(_));
    start_logging(if service { "info" } else { "error" });
    match run(command) {
        Ok(Finished::Clean) => ExitCode::SUCCESS,
        Ok(Finished::WithRejectedRows) => ExitCode::from(3),
        Err(error) => {
            if service && !io::stderr().is_terminal() {
                tracing::error!("{error:#}");
            } else {
                output::note(format_args!("error: {error:#}"));
            }
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

fn run(command: Command) -> anyhow::Result<Finished> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // These only move bytes. With more of them than are busy, much of their time goes to waking
    // one another.
    let workers = (crate::runtime::threads::processors() / 2).clamp(1, 4);
    let runtime = runtime.worker_threads(workers).enable_all().build()?;
    let finished = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(args).await,
            Command::Send(args) => send::run(args).await,
            Command::Check(args) => check::run(args).await,
            Command::Drain(args) => drain::run(args).await,
            Command::Spill(command) => spill::run(command).await,
            Command::DeadLetters(command) => dead_letters::run(command).await,
            Command::Completions(args) => completions::run(args),
        }
    });
    // A thread may be waiting for standard input. The spill is safe to leave at any instant.
    runtime.shutdown_background();
    finished
}

fn start_logging(level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false);
    let logs = logs.log_internal_errors(false);
    if io::stderr().is_terminal() { logs.init() } else { logs.json().flatten_event(true).init() }
}
