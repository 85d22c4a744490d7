//! Encoding a piece's rows again from its file, when its columns are not in memory or the table has
//! changed.

use std::io;
use std::sync::Arc;

use chsink_core::encoder::{Block, Plan, ReadLimits, Rejected};

use crate::spill::{BatchFile, Piece, RecordRange, RequestEntry};

/// Reading stops at this many rejected rows until they are noted, which bounds their memory.
const MAX_REJECTED: usize = 50_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "the spill holds records that were accepted as a changelog, and as plain rows their deletions \
     would become inserts; set the table's `changelog` in the manifest, and give commands that \
     manifest with --config instead of --url"
)]
pub struct NeedsChangelog;

#[derive(Debug, thiserror::Error)]
pub enum RereadError {
    #[error(transparent)]
    NeedsChangelog(#[from] NeedsChangelog),
    #[error(transparent)]
    Spill(#[from] io::Error),
}

/// Refuses to let a request that was accepted as a changelog be read as plain rows.
pub fn require_changelog(request: &RequestEntry, plan: &Plan) -> Result<(), NeedsChangelog> {
    if request.first_version.is_some() && !plan.is_changelog() {
        Err(NeedsChangelog)
    } else {
        Ok(())
    }
}

/// What became of a piece's waiting rows.
pub struct Reread {
    pub block: Block,
    /// The block passed its limit, and lacks rows.
    pub overflowed: bool,
    /// Reading stopped early, and must be done again once `rejected` is noted.
    pub stopped: bool,
    pub rejected: Vec<Rejected>,
    /// The fields that matched no column, and how often, in requests that were accepted unchecked.
    pub unknown_fields: Vec<(String, u64)>,
    /// The rows whose entries are damaged. Those entries have been set aside.
    pub damaged: Vec<RecordRange>,
}

pub fn reread(
    batch: &BatchFile,
    piece: &Piece,
    plan: Arc<Plan>,
    block_bytes: usize,
) -> Result<Reread, RereadError> {
    let mut reread = Reread {
        block: Block::new(Arc::clone(&plan)),
        overflowed: false,
        stopped: false,
        rejected: Vec::new(),
        unknown_fields: Vec::new(),
        damaged: Vec::new(),
    };
    let progress = &batch.progress;
    let scope = piece.scope();
    let in_scope = progress.is_in(&scope);
    let wanted =
        |record| piece.records.contains(&record) && progress.waits(record) && in_scope(record);

    // Rows that wait in a gap between the requests that are found were in a damaged entry.
    let mut gap_start = piece.records.start;
    batch.read_and_repair::<RereadError>(piece, |request, body| {
        require_changelog(request, &plan)?;
        reread.damaged.extend(progress.waiting_ranges(&scope, &(gap_start..request.records.start)));
        gap_start = request.records.end;
        if reread.stopped {
            return Ok(());
        }
        let rejected = MAX_REJECTED.saturating_sub(reread.rejected.len());
        let limits = ReadLimits { block_bytes, rejected, ..ReadLimits::NONE };
        let found =
            reread.block.read(request.input(body), limits, wanted).map_err(io::Error::other)?;
        if !found.stopped && found.records as usize != request.records.len() {
            return Err(io::Error::other("an entry holds other records than it says").into());
        }
        reread.stopped = found.stopped;
        reread.overflowed |= found.overflowed;
        reread.rejected.extend(found.rejected);
        if request.unchecked {
            reread.unknown_fields.extend(found.unknown);
        }
        Ok(())
    })?;
    reread.damaged.extend(progress.waiting_ranges(&scope, &(gap_start..piece.records.end)));
    Ok(reread)
}
