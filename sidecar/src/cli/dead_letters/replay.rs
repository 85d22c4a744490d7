//! `chsink dead-letters replay`: checks dead letters again, and stores each one that fits, once.
//!
//! A file's chosen letters become waiting rows again in one rename, and are then delivered like any
//! batch. So a replay that is cut off at any point is finished later, under the same tokens.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use chsink_core::encoder::Plan;
use chsink_core::reader::ChunkLimits;
use chsink_core::schema::TableId;
use chsink_crds::report::GuaranteeLevel;
use jiff::Timestamp;

use super::edits::Edits;
use super::rehearsal::{DoubtPolicy, Rehearsal, Rehearsed};
use super::tally::LetterTally;
use super::{LetterChoice, LockedSpill};
use crate::catalog::read_table;
use crate::cli::Finished;
use crate::cli::output::{count, note, say};
use crate::cli::running::existing;
use crate::cli::target::{TargetArgs, validate};
use crate::config::Config;
use crate::delivery::{self, Destination, Resources};
use crate::runtime::memory::Budget;
use crate::spill::{BatchFile, FileKind, FileName, RejectedRecord, ReplayTokens, Spill};

#[derive(Clone, Copy)]
pub struct ReplayFlags {
    pub dry_run: bool,
    pub allow_duplicates: bool,
}

pub async fn run(
    choice: &LetterChoice,
    target: &TargetArgs,
    flags: ReplayFlags,
    edits: Option<&Path>,
) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    if !flags.dry_run {
        config.unless_paused().map_err(|paused| anyhow!(paused.message))?;
    }
    let spill = Spill::new(existing(&choice.spill_dir)?);
    let read_edits = |path| Edits::read(path, &choice.spill_dir, &ChunkLimits::of(&config.spec));
    let edits = edits.map(read_edits).transpose()?;
    let replayer = if flags.dry_run { None } else { Some(Replayer::start(choice).await?) };
    let mut tables = BTreeMap::new();
    let mut totals = ReplayTotals::default();
    for batch in choice.peek(&[FileKind::Dead])? {
        let id = &batch.progress.header.table;
        // Waiting rows in a file of dead letters are left from an interrupted replay.
        let rows = choice.count(&batch)? + batch.progress.waiting_rows();
        if rows == 0 || config.table(id).is_none() {
            totals.unlisted += rows;
            continue;
        }
        if !tables.contains_key(id) {
            tables.insert(id.clone(), ReplayTable::read(&config, id, &spill).await?);
        }
        let ReplayTable { plan, destination, remembers_tokens } = &tables[id];
        let own_edits = edits.as_ref().map(|edits| edits.of((&batch.name).into())).transpose()?;
        let doubt = DoubtPolicy {
            allow_duplicates: flags.allow_duplicates,
            remembers_tokens: *remembers_tokens,
            chooses_singly: edits.is_some() || !choice.ids.is_empty(),
        };
        let rehearsal = Rehearsal { plan, edits: own_edits.as_ref(), doubt };
        match &replayer {
            Some(replayer) => {
                replayer.replay(batch, destination, choice, &rehearsal, &mut totals).await?;
            }
            None => {
                let mut rehearsed = rehearsal.of(&batch, |letter| choice.has(letter))?;
                let sent = batch.progress.waiting_rows() + rehearsed.replayed.len();
                totals.stored += sent - rehearsed.unfit.total();
                totals.rejected_again.append(std::mem::take(&mut rehearsed.unfit));
                totals.add_unsent(&mut rehearsed);
            }
        }
    }
    choice.note_unfinished()?;
    totals.report(flags, edits.map_or(0, |edits| edits.count))
}

/// A table that dead letters are replayed into.
struct ReplayTable {
    plan: Arc<Plan>,
    destination: Arc<Destination>,
    remembers_tokens: bool,
}

impl ReplayTable {
    async fn read(config: &Arc<Config>, id: &TableId, spill: &Arc<Spill>) -> anyhow::Result<Self> {
        let table = read_table(config, id, Some(spill)).await;
        let plan = Arc::clone(&validate(&table)?.plan);
        let level = table.replicas().guarantee().map(|guarantee| guarantee.level);
        let remembers_tokens = level == Some(GuaranteeLevel::Deduplicated);
        Ok(Self { plan, destination: Destination::new(table), remembers_tokens })
    }
}

/// Rewrites files and delivers their rows. A dry run has no replayer.
struct Replayer {
    resources: Arc<Resources>,
    locked: LockedSpill,
}

impl Replayer {
    async fn start(choice: &LetterChoice) -> anyhow::Result<Self> {
        let locked = choice.lock().await?;
        let resources = Resources::new(Arc::clone(&locked.spill), Budget::for_this_container())?;
        Ok(Self { resources: Arc::new(resources), locked })
    }

    /// Replays the chosen letters of one file.
    async fn replay(
        &self,
        peeked: BatchFile,
        destination: &Arc<Destination>,
        choice: &LetterChoice,
        rehearsal: &Rehearsal<'_>,
        totals: &mut ReplayTotals,
    ) -> anyhow::Result<()> {
        let LockedSpill { spill, lock } = &self.locked;
        let name = &peeked.name.clone();
        let table = &peeked.progress.header.table.clone();
        // It would keep the file's room on the volume after the file is replaced.
        drop(peeked);
        let started = Timestamp::now();
        let stored_before = spill.inventory().totals(table).rows.stored;

        // An interrupted replay is finished first, so that its tokens are kept.
        if let Some(interrupted) =
            spill.load(name, None)?.filter(|batch| batch.progress.waiting_rows() > 0)
        {
            deliver(&self.resources, destination, interrupted).await?;
        }
        if let Some(mut batch) = self.load_if_kept(name)? {
            // Rows that the step above has just rejected are not tried a second time.
            let is_chosen = |it: &RejectedRecord| choice.has(it) && it.rejection.at < started;
            let mut rehearsed = rehearsal.of(&batch, is_chosen)?;
            totals.add_unsent(&mut rehearsed);
            if !rehearsed.replayed.is_empty() {
                let edit = |letter: &RejectedRecord| {
                    rehearsal.edits.map_or(Ok(None), |edits| edits.record_for(letter))
                };
                let may_duplicate = rehearsal.doubt.allow_duplicates;
                let tokens = if may_duplicate { ReplayTokens::New } else { ReplayTokens::Original };
                lock.revive(&mut batch, &rehearsed.replayed, &edit, tokens)
                    .with_context(|| format!("cannot rewrite {name}"))?;
                deliver(&self.resources, destination, batch).await?;
            }
        }
        if let Some(batch) = self.load_if_kept(name)? {
            batch.rejected(|RejectedRecord { rejection, .. }| {
                if rejection.at >= started && rejection.fate.is_dead_letter() {
                    let is_maybe_stored = rejection.fate.is_maybe_stored();
                    totals.rejected_again.add(table, &rejection.cause, is_maybe_stored);
                }
                Ok(())
            })?;
        }
        totals.stored += spill.inventory().totals(table).rows.stored - stored_before;
        Ok(())
    }

    /// Delivery deletes a file that has no letters left.
    fn load_if_kept(&self, name: &FileName) -> anyhow::Result<Option<BatchFile>> {
        let spill = &self.locked.spill;
        let is_kept = spill.inventory().get(name).is_some();
        Ok(if is_kept { spill.load(name, None)? } else { None })
    }
}

/// What became of the chosen rows.
#[derive(Default)]
struct ReplayTotals {
    stored: u64,
    rejected_again: LetterTally,
    /// Rows that were left because ClickHouse may hold them already.
    held: u64,
    /// Rows that were left because the target does not list their table.
    unlisted: u64,
    /// The edits whose letters were found.
    edited: u64,
}

impl ReplayTotals {
    /// Counts what a rehearsal has decided not to send.
    fn add_unsent(&mut self, rehearsed: &mut Rehearsed) {
        self.held += rehearsed.held;
        self.edited += rehearsed.edited;
        self.rejected_again.append(std::mem::take(&mut rehearsed.unfit_edits));
    }

    fn report(self, flags: ReplayFlags, edits: u64) -> anyhow::Result<Finished> {
        if self.held > 0 {
            note(format_args!(
                "left {} that ClickHouse may hold already; look in the table, then purge them or pass --allow-duplicates",
                count(self.held, "dead letter")
            ));
        }
        if self.unlisted > 0 {
            note(format_args!(
                "left {} of tables that the target does not list",
                count(self.unlisted, "dead letter")
            ));
        }
        let rejected = self.rejected_again.show()?;
        let outcome = if flags.dry_run { "would be stored" } else { "stored" };
        let unmatched = match edits.saturating_sub(self.edited) {
            0 => String::new(),
            edits => format!("; no chosen letter is left for {}", count(edits, "edit")),
        };
        let stored = count(self.stored, "row");
        say(format_args!("{stored} {outcome}, {rejected} rejected again{unmatched}"))?;
        Ok(Finished::from_rejected_rows(rejected + self.held))
    }
}

/// Delivers a file's waiting rows, and gives up once they are out of retries.
async fn deliver(
    resources: &Arc<Resources>,
    destination: &Arc<Destination>,
    batch: BatchFile,
) -> anyhow::Result<()> {
    let name = batch.name.clone();
    tokio::select! {
        closed = delivery::deliver(resources, destination, batch) => {
            ensure!(closed, "the rows are stored, but {name} cannot be rewritten; check the volume");
            Ok(())
        }
        problem = destination.await_stall() => {
            bail!("{}; `serve`, `drain` or another replay will finish this one", problem.message)
        }
    }
}
