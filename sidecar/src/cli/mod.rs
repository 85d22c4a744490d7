//! The command line, with a file for each command.

mod check;
mod closest;
mod completions;
mod dead_letters;
mod drain;
mod input;
mod inputs;
mod local_times;
mod output;
mod routing;
mod running;
mod send;
mod serve;
mod spill;
mod status;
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
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Accept rows over HTTP and deliver them
    Serve(serve::Args),
    /// Load files or standard input
    Send(send::Args),
    /// Diagnose the connection, grants, schema and guarantee, and try files without inserting
    Check(check::Args),
    /// Print a CREATE TABLE for some files, or for OpenTelemetry
    Suggest(suggest::Args),
    /// Show the state of a running sink
    Status(status::Args),
    /// Deliver what a spill holds, and exit
    Drain(drain::Args),
    /// Inspect or export the batches in a spill
    #[command(subcommand)]
    Spill(spill::SpillCommand),
    /// Work with rejected rows, whether or not `serve` is running
    #[command(subcommand)]
    DeadLetters(dead_letters::DeadLettersCommand),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Wait for a signal. `kubectl chsink` runs this in a pod that mounts a claim, to run commands there
    #[command(hide = true)]
    Idle,
    #[command(hide = true, name = crate::parquet::COMMAND)]
    DecodeParquet(crate::parquet::Args),
}

/// How a command ended, if it did not fail. This decides the exit status.
#[derive(Clone, Copy)]
enum Finished {
    Clean,
    WithRejectedRows,
}

impl Finished {
    fn from_rejected_rows(rows: u64) -> Self {
        if rows == 0 { Self::Clean } else { Self::WithRejectedRows }
    }
}

/// A mistake in the arguments that clap cannot find, such as a table that the manifest lacks.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// Runs the `chsink` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = match Cli::parse().command {
        CliCommand::DecodeParquet(args) => return crate::parquet::run(args),
        command => command,
    };
    crate::runtime::allocator::fit_to_container();
    let is_service = matches!(command, CliCommand::Serve(_) | CliCommand::Drain(_));
    start_logging(if is_service { "info" } else { "error" });
    match run(command) {
        Ok(Finished::Clean) => ExitCode::SUCCESS,
        Ok(Finished::WithRejectedRows) => ExitCode::from(3),
        Err(error) => {
            if is_service && !io::stderr().is_terminal() {
                tracing::error!("{error:#}");
            } else {
                output::note(format_args!("error: {error:#}"));
            }
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

fn run(command: CliCommand) -> anyhow::Result<Finished> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // The runtime's threads only move bytes. If there are more of them than are busy, they spend
    // much of their time waking one another.
    let workers = (crate::runtime::threads::processors() / 2).clamp(1, 4);
    let runtime = runtime.worker_threads(workers).enable_all().build()?;
    let finished = runtime.block_on(async {
        match command {
            CliCommand::Serve(args) => serve::run(args).await,
            CliCommand::Send(args) => send::run(args).await,
            CliCommand::Check(args) => check::run(args).await,
            CliCommand::Suggest(args) => suggest::run(args),
            CliCommand::Drain(args) => drain::run(args).await,
            CliCommand::Spill(command) => spill::run(command).await,
            CliCommand::DeadLetters(command) => dead_letters::run(command).await,
            CliCommand::Completions(args) => completions::run(args),
            CliCommand::Status(args) => status::run(args).await,
            CliCommand::Idle | CliCommand::DecodeParquet(_) => {
                running::stop_signal()?.cancelled().await;
                Ok(Finished::Clean)
            }
        }
    });
    // A thread may be blocked on standard input, so the threads are not waited for. The spill is
    // safe to leave at any instant.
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
