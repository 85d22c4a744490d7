//! A piece's columns, read again from its file when they must be, and the request made of them.

use std::io;
use std::sync::Arc;

use chsink_core::encoder::{Block, BlockInput, InsertWriter, Plan, ReadLimits, Rejected};
use chsink_core::schema::TableId;

use super::TableSnapshot;
use crate::clickhouse::{Client, InsertBody};
use crate::runtime::memory::Reservation;
use crate::spill::{BatchFile, Piece, RecordRange, RequestEntry};

/// Encoded rows, with the memory that they were granted.
pub struct Columns {
    pub block: Block,
    pub memory: Reservation,
}

/// A request from the spill, as the encoder takes it.
pub fn input<'a>(data: &'a RequestEntry, body: &'a [u8]) -> BlockInput<'a> {
    BlockInput {
        body,
        format: &data.format,
        received_at: data.received_at.as_nanosecond() as i64,
        first_record: data.records.start,
        first_line: data.first_line,
        first_version: data.first_version,
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the spill holds records that were accepted as a changelog, and as plain rows their deletions \
     would become inserts; set the table's `changelog` in the manifest, and give commands that \
     manifest with --config instead of --url"
)]
pub(super) struct NeedsChangelog;

/// Refuses to let a request that was accepted as a changelog be read as plain rows.
pub fn require_changelog(data: &RequestEntry, plan: &Plan) -> io::Result<()> {
    match data.first_version {
        Some(_) if !plan.is_changelog() => Err(io::Error::other(NeedsChangelog)),
        _ => Ok(()),
    }
}

/// More than this are noted before reading goes on, so that they never all need memory at once.
const MOST_REJECTED: usize = 50_000;

/// What became of the waiting rows in a range of records.
pub(super) struct Reread {
    pub block: Block,
    pub overflowed: bool,
    /// Reading stopped early, and must be done again once `rejected` is noted.
    pub stopped: bool,
    pub rejected: Vec<Rejected>,
    pub unknown: Vec<(String, u64)>,
    /// The rows whose entries are damaged, and have been set aside.
    pub damaged: Vec<RecordRange>,
}

pub(super) fn reread(
    batch: &BatchFile,
    piece @ Piece { shard, records, .. }: &Piece,
    plan: Arc<Plan>,
    block_bytes: usize,
) -> io::Result<Reread> {
    let (rejected, unknown, damaged) = Default::default();
    let mut reread = Reread {
        block: Block::new(Arc::clone(&plan)),
        overflowed: false,
        stopped: false,
        rejected,
        unknown,
        damaged,
    };
    let mut next = records.start;
    let is_on = batch.progress.is_on(shard);
    let wanted =
        |record| records.contains(&record) && batch.progress.waits(record) && is_on(record);
    batch.read_and_repair(piece, |data, body| {
        require_changelog(data, &plan)?;
        reread.damaged.extend(batch.progress.runs_on(shard, &(next..data.records.start)));
        next = data.records.end;
        if reread.stopped {
            return Ok(());
        }
        let rejected = MOST_REJECTED.saturating_sub(reread.rejected.len());
        let limits = ReadLimits { block_bytes, rejected, ..ReadLimits::NONE };
        let found =
            reread.block.read(input(data, body), limits, wanted).map_err(io::Error::other)?;
        reread.stopped = found.stopped;
        if !found.stopped && found.records as usize != data.records.len() {
            return Err(io::Error::other("an entry holds other records than it says"));
        }
        reread.overflowed |= found.overflowed;
        reread.rejected.extend(found.rejected);
        if data.unchecked {
            reread.unknown.extend(found.unknown);
        }
        Ok(())
    })?;
    reread.damaged.extend(batch.progress.runs_on(shard, &(next..records.end)));
    Ok(reread)
}

/// One INSERT, ready to be sent as often as it takes.
#[derive(Clone)]
pub(super) struct Payload {
    pub plan: Arc<Plan>,
    pub statement: String,
    pub rows: usize,
    pub body: InsertBody,
}

impl Payload {
    pub fn new(
        block: &mut Block,
        records: &RecordRange,
        table: &TableId,
        snapshot: &TableSnapshot,
    ) -> io::Result<Self> {
        block.finish();
        let rows = block.rows_of(records);
        let insert = InsertWriter::new(block, rows.clone(), snapshot.settings.row_defaults)
            .in_format(snapshot.config.spec.clickhouse.insert_format)
            .with_dictionaries();
        Ok(Self {
            plan: Arc::clone(&snapshot.plan),
            statement: Client::insert_statement(table, insert.columns(), insert.format()),
            rows: rows.len(),
            body: InsertBody::new(snapshot.config.spec.clickhouse.compression, |out| {
                insert.write(out)
            })?,
        })
    }
}
