//! `chsink dead-letters list|replay|purge`: the commands' flags, and the choice of dead letters
//! that all three share.

mod edits;
mod list;
mod purge;
mod rehearsal;
mod replay;
mod tally;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use replay::ReplayFlags;

use super::Finished;
use super::output::{count, note};
use super::running::{POLL, cannot_use, existing};
use super::spill::peek_all;
use super::target::TargetArgs;
use crate::spill::{
    BatchFile, DeadLetterLock, FileKind, LetterId, RejectedRange, RejectedRecord, Spill,
};

/// A command says that it is waiting for the lock after this many tries.
const TRIES_BEFORE_NOTE: u32 = 40;

#[derive(clap::Subcommand)]
pub enum DeadLettersCommand {
    /// Count dead letters by cause, or print them
    List {
        #[command(flatten)]
        choice: LetterChoice,
        /// Only this table's
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
        /// Print each one as a line of JSON, with its record
        #[arg(long)]
        json: bool,
    },
    /// Check dead letters against the table as it is now, and store each one that fits, once
    Replay {
        #[command(flatten)]
        choice: LetterChoice,
        /// Say what would be stored, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Send rows marked maybeStored as new rows, although ClickHouse may hold them
        #[arg(long)]
        allow_duplicates: bool,
        /// Replay only the letters in FILE, or - for standard input: lines as `list --json` prints
        /// them, each with its corrected `record`
        #[arg(long, value_name = "FILE")]
        edits: Option<PathBuf>,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Delete dead letters
    Purge {
        #[command(flatten)]
        choice: LetterChoice,
        /// Only this table's
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
        /// Say what would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub struct LetterChoice {
    /// The spill
    #[arg(long, value_name = "DIR", env = "CHSINK_SPILL_DIR")]
    spill_dir: PathBuf,
    /// Only those whose cause, as `list` shows it, holds this text, or whose column is this
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
    /// Only the one with this id, as `list --json` shows it; may be repeated
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<LetterId>,
    /// Only those that were rejected before this time, such as 2026-03-04T12:00:00Z
    #[arg(long, value_name = "TIME")]
    before: Option<Timestamp>,
    // Each command has its own `--table`, which `run` copies here.
    #[arg(skip)]
    table: Option<String>,
}

pub async fn run(command: DeadLettersCommand) -> anyhow::Result<Finished> {
    match command {
        DeadLettersCommand::List { choice, table, json } => {
            list::run(&LetterChoice { table, ..choice }, json)
        }
        DeadLettersCommand::Purge { choice, table, dry_run } => {
            purge::run(&LetterChoice { table, ..choice }, dry_run).await
        }
        DeadLettersCommand::Replay { choice, dry_run, allow_duplicates, edits, target } => {
            let choice = LetterChoice { table: target.table.clone(), ..choice };
            let flags = ReplayFlags { dry_run, allow_duplicates };
            replay::run(&choice, &target, flags, edits.as_deref()).await
        }
    }
}

/// A spill, and the right to change its dead letters.
struct LockedSpill {
    spill: Arc<Spill>,
    lock: DeadLetterLock,
}

impl LetterChoice {
    fn has_table(&self, batch: &BatchFile) -> bool {
        self.table.as_ref().is_none_or(|name| batch.progress.header.table.is_called(name))
    }

    /// Whether the rejected record is a dead letter that the flags choose.
    fn has(&self, letter: &RejectedRecord) -> bool {
        let RejectedRange { cause, fate, at, .. } = letter.rejection;
        let matches =
            |text: &String| cause.cause.contains(text) || cause.column.as_ref() == Some(text);
        fate.is_dead_letter()
            && self.cause.as_ref().is_none_or(matches)
            && self.before.is_none_or(|before| *at < before)
            && (self.ids.is_empty() || self.ids.contains(&letter.id))
    }

    /// Hands `each` the chosen letters of a file, in order.
    fn for_each(
        &self,
        batch: &BatchFile,
        mut each: impl FnMut(&RejectedRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        batch.rejected(|letter| if self.has(&letter) { each(&letter) } else { Ok(()) }).map(drop)
    }

    /// Counts the chosen letters of a file.
    fn count(&self, batch: &BatchFile) -> io::Result<u64> {
        let mut letters = 0;
        self.for_each(batch, |_| {
            letters += 1;
            Ok(())
        })?;
        Ok(letters)
    }

    /// The chosen tables' files of these kinds, read without a lock. An unreadable file gets a warning.
    fn peek(&self, kinds: &'static [FileKind]) -> anyhow::Result<impl Iterator<Item = BatchFile>> {
        Ok(peek_all(&self.spill_dir, kinds)?.filter_map(|(name, batch)| {
            let batch =
                batch.inspect_err(|why| note(format_args!("warning: cannot read {name}: {why}")));
            batch.ok().filter(|batch| self.has_table(batch))
        }))
    }

    /// Says how many chosen letters are out of reach because their batch is not finished.
    fn note_unfinished(&self) -> anyhow::Result<()> {
        let batches = self.peek(&[FileKind::Batch])?;
        let unfinished = batches.map(|batch| self.count(&batch)).sum::<io::Result<_>>()?;
        if unfinished > 0 {
            note(format_args!(
                "left {} in batches that still wait; run this again once those are stored",
                count(unfinished, "dead letter")
            ));
        }
        Ok(())
    }

    /// Waits for the right to change the dead letters.
    async fn lock(&self) -> anyhow::Result<LockedSpill> {
        let spill = Spill::new(existing(&self.spill_dir)?);
        let mut tries = 0;
        loop {
            let lock =
                DeadLetterLock::try_lock(&spill).with_context(|| cannot_use(&self.spill_dir))?;
            if let Some(lock) = lock {
                lock.announce()?;
                return Ok(LockedSpill { spill, lock });
            }
            tries += 1;
            if tries == TRIES_BEFORE_NOTE {
                note("another process is working on the dead letters; waiting for it");
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
