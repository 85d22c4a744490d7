//! `chsink dead-letters list|replay|purge`

mod list;
mod purge;
mod replay;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use chsink_core::cause::Cause;
use chsink_core::schema::TableId;

use super::Finished;
use super::output::{self, count, note};
use super::running::{POLL, cannot_use, existing};
use super::spill::peek_all;
use super::target::TargetArgs;
use crate::spill::{BatchFile, DeadLetterLock, FileKind, RejectedRange, Spill};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Count dead letters by cause, or print them
    List {
        #[command(flatten)]
        choice: Choice,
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
        choice: Choice,
        /// Say what would be stored, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Send rows marked maybeStored as new rows, although ClickHouse may hold them
        #[arg(long)]
        allow_duplicates: bool,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Delete dead letters
    Purge {
        #[command(flatten)]
        choice: Choice,
        /// Only this table's
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
        /// Say what would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    /// The spill
    #[arg(long, value_name = "DIR", env = "CHSINK_SPILL_DIR")]
    spill_dir: PathBuf,
    /// Only those whose cause, as `list` shows it, holds this text, or whose column is this
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
    #[arg(skip)]
    table: Option<String>,
}

pub async fn run(command: Command) -> anyhow::Result<Finished> {
    match command {
        Command::List { choice, table, json } => list::run(&Choice { table, ..choice }, json),
        Command::Purge { choice, table, dry_run } => {
            purge::run(&Choice { table, ..choice }, dry_run).await
        }
        Command::Replay { choice, dry_run, allow_duplicates, target } => {
            let choice = Choice { table: target.table.clone(), ..choice };
            replay::run(&choice, &target, dry_run, allow_duplicates).await
        }
    }
}

impl Choice {
    fn has_table(&self, batch: &BatchFile) -> bool {
        self.table.as_ref().is_none_or(|name| batch.progress.header.table.is_called(name))
    }

    fn has(&self, RejectedRange { cause, fate, .. }: &RejectedRange) -> bool {
        let matches =
            |text: &String| cause.cause.contains(text) || cause.column.as_ref() == Some(text);
        fate.is_dead_letter() && self.cause.as_ref().is_none_or(matches)
    }

    fn letters<'a>(&'a self, batch: &'a BatchFile) -> impl Iterator<Item = &'a RejectedRange> {
        batch.progress.rejections.iter().filter(|rejection| self.has(rejection))
    }

    /// The chosen tables' files of some kinds, read without a lock.
    fn peek(&self, kinds: &[FileKind]) -> anyhow::Result<impl Iterator<Item = BatchFile>> {
        Ok(peek_all(&self.spill_dir, kinds)?.filter_map(|(name, batch)| {
            let batch =
                batch.inspect_err(|why| note(format_args!("warning: cannot read {name}: {why}")));
            batch.ok().filter(|batch| self.has_table(batch))
        }))
    }

    /// Says how many chosen letters are out of reach because their batch is not finished.
    fn note_unfinished(&self) -> anyhow::Result<()> {
        let letters = |batch: BatchFile| {
            self.letters(&batch).map(|letter| letter.records.len() as u64).sum::<u64>()
        };
        let unfinished = self.peek(&[FileKind::Batch])?.map(letters).sum();
        if unfinished > 0 {
            note(format_args!(
                "left {} in batches that still wait; run this again once those are stored",
                count(unfinished, "dead letter")
            ));
        }
        Ok(())
    }

    /// Waits for the right to change the files.
    async fn lock(&self) -> anyhow::Result<(Arc<Spill>, DeadLetterLock)> {
        let spill = Spill::new(existing(&self.spill_dir)?);
        let mut tries = 0;
        loop {
            if let Some(dead) =
                DeadLetterLock::try_lock(&spill).with_context(|| cannot_use(&self.spill_dir))?
            {
                dead.announce()?;
                return Ok((spill, dead));
            }
            tries += 1;
            if tries == 40 {
                note("another process is working on the dead letters; waiting for it");
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Rows by table, column and cause, with the first example of each.
#[derive(Default)]
struct Groups(BTreeMap<(TableId, String, String), (u64, String)>);

impl Groups {
    fn add(&mut self, table: &TableId, cause: &Cause, maybe_stored: bool, rows: usize) {
        let marked = format!("{}{}", cause.cause, if maybe_stored { " (maybeStored)" } else { "" });
        let key = (table.clone(), cause.column.clone().unwrap_or_else(|| "-".into()), marked);
        let example = || cause.value.clone().or_else(|| cause.detail.clone()).unwrap_or_default();
        self.0.entry(key).or_insert_with(|| (0, example())).0 += rows as u64;
    }

    fn add_letters<'a>(
        &mut self,
        batch: &BatchFile,
        letters: impl Iterator<Item = &'a RejectedRange>,
    ) {
        for RejectedRange { cause, fate, records, .. } in letters {
            self.add(&batch.progress.header.table, cause, fate.is_maybe_stored(), records.len());
        }
    }

    /// Prints the groups, largest first, and returns their rows.
    fn show(self) -> anyhow::Result<u64> {
        let mut groups: Vec<_> = self.0.into_iter().collect();
        groups.sort_by_key(|(_, (rows, _))| std::cmp::Reverse(*rows));
        let total = groups.iter().map(|(_, (rows, _))| rows).sum();
        if total > 0 {
            let lines = groups.into_iter().map(|((table, column, cause), (rows, example))| {
                [rows.to_string(), table.to_string(), column, cause, example]
            });
            output::table(["ROWS", "TABLE", "COLUMN", "CAUSE", "EXAMPLE"], lines)?;
        }
        Ok(total)
    }
}
