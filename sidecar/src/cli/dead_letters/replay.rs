//! `chsink dead-letters replay`
//!
//! A file's chosen letters become waiting rows again in one rename, and are then delivered like any
//! batch. So a replay that is cut off at any point is finished later, under the same tokens.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use chsink_core::encoder::{Block, BlockInput, ReadLimits};
use chsink_crds::report::GuaranteeLevel;
use jiff::Timestamp;

use super::{Choice, Groups};
use crate::catalog::{TableSnapshot, TableWatch};
use crate::cli::Finished;
use crate::cli::output::{count, note, say};
use crate::cli::target::{TargetArgs, validate};
use crate::delivery::{self, Destination, Resources, require_changelog};
use crate::runtime::memory::Budget;
use crate::spill::{BatchFile, FileKind, RejectedRange, ReplayTokens};

pub async fn run(
    choice: &Choice,
    target: &TargetArgs,
    dry_run: bool,
    allow_duplicates: bool,
) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    let lock = if dry_run { None } else { Some(choice.lock().await?) };
    let resources = match &lock {
        Some((spill, _)) => {
            Some(Arc::new(Resources::new(Arc::clone(spill), Budget::for_this_container())?))
        }
        None => None,
    };

    let (mut tables, mut again, mut stored, mut held, mut unlisted) =
        (BTreeMap::new(), Groups::default(), 0, 0, 0);
    for batch in choice.peek(&[FileKind::Dead])? {
        let rows = |keep: &dyn Fn(&RejectedRange) -> bool| {
            choice
                .letters(&batch)
                .filter(|letter| keep(letter))
                .map(|letter| letter.records.len() as u64)
                .sum::<u64>()
        };
        let table = &batch.progress.header.table;
        let all = rows(&|_| true) + batch.progress.waiting_rows();
        if all == 0 || config.table(table).is_none() {
            unlisted += all;
            continue;
        }
        if !tables.contains_key(table) {
            let snapshot = validate(&config, table).await?;
            tables.insert(
                table.clone(),
                (snapshot, Destination::new(TableWatch::read_once(&config, table).await)),
            );
        }
        let (snapshot, target) = &tables[table];
        // Only a token that every table on the way remembers makes a second sending safe.
        let remembers = snapshot.guarantee.level == GuaranteeLevel::Deduplicated;
        let chosen = |letter @ RejectedRange { fate, .. }: &RejectedRange| {
            let safe = !fate.is_maybe_stored() || remembers && fate.token().is_some();
            choice.has(letter) && (safe || allow_duplicates)
        };
        let left = rows(&|letter| !chosen(letter));
        held += left;
        if left == all {
            continue;
        }
        // Delivery would hold them too, but only once they were no longer letters.
        batch.rejected(|letter| match chosen(letter.rejection) {
            true => require_changelog(letter.request, &snapshot.plan).map_err(io::Error::other),
            false => Ok(()),
        })?;
        let (Some((spill, dead)), Some(resources)) = (&lock, &resources) else {
            stored += all - left - rehearse(&batch, snapshot, chosen, &mut again)?;
            continue;
        };

        let (name, started) = (&batch.name, Timestamp::now());
        let before = spill.inventory().totals(table).rows.stored;
        let load = || {
            if spill.inventory().get(name).is_some() { spill.load(name, None) } else { Ok(None) }
        };
        // An interrupted replay is finished first, so that its tokens are kept.
        if let Some(interrupted) =
            spill.load(name, None)?.filter(|batch| batch.progress.waiting_rows() > 0)
        {
            deliver(resources, target, interrupted).await?;
        }
        if let Some(mut batch) = load()? {
            let revived = dead.revive(
                &mut batch,
                |letter| chosen(letter) && letter.at < started,
                if allow_duplicates { ReplayTokens::New } else { ReplayTokens::Original },
            );
            revived.with_context(|| format!("cannot rewrite {name}"))?;
            deliver(resources, target, batch).await?;
        }
        if let Some(batch) = load()? {
            again.add_letters(
                &batch,
                batch.progress.rejections.iter().filter(|letter| letter.at >= started),
            );
        }
        stored += spill.inventory().totals(table).rows.stored - before;
    }

    choice.note_unfinished()?;
    if held > 0 {
        note(format_args!(
            "left {} that ClickHouse may hold already; look in the table, then purge them or pass --allow-duplicates",
            count(held, "dead letter")
        ));
    }
    if unlisted > 0 {
        note(format_args!(
            "left {} of tables that the target does not list",
            count(unlisted, "dead letter")
        ));
    }
    let rejected = again.show()?;
    let outcome = if dry_run { "would be stored" } else { "stored" };
    say(format_args!("{} {outcome}, {rejected} rejected again", count(stored, "row")))?;
    Ok(Finished::rejecting(rejected + held))
}

async fn deliver(
    resources: &Arc<Resources>,
    target: &Arc<Destination>,
    batch: BatchFile,
) -> anyhow::Result<()> {
    let name = batch.name.clone();
    tokio::select! {
        closed = delivery::deliver(resources, target, batch) => {
            ensure!(closed, "the rows are stored, but {name} cannot be rewritten; check the volume");
            Ok(())
        }
        problem = target.await_stall() => {
            bail!("{}; `serve`, `drain` or another replay will finish this one", problem.message)
        }
    }
}

/// Checks the chosen letters as a replay would, short of asking ClickHouse. Returns how many fail.
fn rehearse(
    batch: &BatchFile,
    snapshot: &TableSnapshot,
    chosen: impl Fn(&RejectedRange) -> bool,
    again: &mut Groups,
) -> io::Result<u64> {
    let (mut block, mut failed) = (Block::new(Arc::clone(&snapshot.plan)), 0);
    batch.rejected(|letter| {
        let format = letter.format;
        let found = block.read(
            BlockInput { format, ..letter.request.input(letter.record) },
            ReadLimits::NONE,
            |_| chosen(letter.rejection),
        );
        for row in found.map_err(io::Error::other)?.rejected {
            again.add(
                &batch.progress.header.table,
                &row.cause,
                letter.rejection.fate.is_maybe_stored(),
                1,
            );
            failed += 1;
        }
        block.clear();
        Ok(())
    })?;
    Ok(failed)
}
