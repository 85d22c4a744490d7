//! Reads a body's records into a block's rows.

use std::sync::Arc;

use super::Block;
use super::awaited::Awaited;
use super::bound::{BlockBound, Full};
use super::changes::{ChangeReader, ChangeTarget};
use super::row::RowReader;
use super::runs::{RunReader, RunRequest};
use crate::cause::{Cause, CausePool};
use crate::encoder::plan::matcher::FieldMatcher;
use crate::encoder::plan::supplied::AcceptingPod;
use crate::encoder::values::TimeOfReceipt;
use crate::growth::GrowthLimit;
use crate::reader::changelog::debezium::EventOrder;
use crate::reader::{Consumer, Format, RecordTooLarge, Records};
use crate::sync::lock;

/// The room that a rejected record took is given back if it was more than this.
const LARGE_GROWTH_BYTES: usize = 1 << 16;

/// A body as a producer sent it.
#[derive(Clone, Copy)]
pub struct BlockInput<'a> {
    pub body: &'a [u8],
    pub format: &'a Format,
    /// When the body was received, in nanoseconds since 1970.
    pub received_at: i64,
    pub pod: &'a AcceptingPod,
    /// The number of the body's first record.
    pub first_record: u32,
    /// The number of the body's first line, for messages.
    pub first_line: u64,
    /// The version that a changelog's first record was given. With `None`, versions count from
    /// `received_at`.
    pub first_version: Option<u64>,
    pub order: &'a EventOrder,
}

impl<'a> BlockInput<'a> {
    /// A body that starts at the first record and line, and has no time of receipt and no pod.
    pub fn new(body: &'a [u8], format: &'a Format) -> Self {
        Self {
            body,
            format,
            received_at: 0,
            pod: AcceptingPod::NONE,
            first_record: 0,
            first_line: 1,
            first_version: None,
            order: EventOrder::PLAIN,
        }
    }

    /// [`Self::new`] for JSON, for tests.
    pub fn json(body: &'a str) -> Self {
        Self::new(body.as_bytes(), &Format::JSON)
    }
}

#[derive(Clone, Copy)]
pub struct ReadLimits {
    /// A record larger than this refuses the whole body.
    pub record_bytes: usize,
    /// Reading stops once more rows than this are rejected.
    pub rejected: usize,
    /// The block is full once it is about this large. A few bytes of input can fill many bytes of a
    /// wide table.
    pub block_bytes: usize,
    /// Whether reading stops at a full block. If not, the block is emptied, and rows are still checked.
    pub stops_when_full: bool,
    /// A record whose lists and padding take this much in its row is rejected.
    pub row_bytes: usize,
}

impl ReadLimits {
    /// The limits where memory is not scarce.
    pub const NONE: Self = Self {
        record_bytes: usize::MAX,
        rejected: usize::MAX,
        block_bytes: usize::MAX,
        stops_when_full: false,
        row_bytes: 128 << 20,
    };
}

/// Why a whole body is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unacceptable {
    #[error(transparent)]
    RecordTooLarge(RecordTooLarge),
    /// The body is cut short, or cannot be read beyond some point.
    #[error("{0}")]
    Unfinished(String),
}

/// A record that made no row, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    pub record: u32,
    pub line: u64,
    pub cause: Arc<Cause>,
}

/// What reading a body found.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many records were read, including the rejected ones.
    pub records: u32,
    pub rejected: Vec<Rejected>,
    /// The bytes that the rejected records take as dead letters, beyond their bytes in the body.
    pub letter_bytes: usize,
    /// Fields that matched no column, and how often.
    pub unknown: Vec<(String, u64)>,
    /// Rows of CSV whose cells are all empty. They are not among the `records`.
    pub empty_rows: usize,
    pub awaited: Awaited,
    /// The block became full, so it lacks rows.
    pub overflowed: bool,
    /// A record was rejected for passing [`ReadLimits::row_bytes`].
    pub has_oversized_row: bool,
    /// Too many rows were rejected or the block is full, and the rest of the body is unread.
    pub stopped: bool,
}

impl Block {
    /// Adds the rows of each good record of `input` whose number is `wanted`.
    pub fn read(
        &mut self,
        input: BlockInput,
        limits: ReadLimits,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Findings, Unacceptable> {
        self.read_wanted(input, limits, &wanted)
    }

    /// This function is not generic, so the readers are compiled here and not in each calling
    /// crate.
    fn read_wanted(
        &mut self,
        input: BlockInput,
        limits: ReadLimits,
        wanted: &dyn RecordFilter,
    ) -> Result<Findings, Unacceptable> {
        let _receipt = TimeOfReceipt::set(input.received_at);
        // Records are told apart by ASCII alone, so this leaves their numbers as they are.
        let mended = (self.plan.replaces_invalid_utf8 && input.format.needs_utf8())
            .then(|| String::from_utf8_lossy(input.body));
        let input =
            BlockInput { body: mended.as_ref().map_or(input.body, |it| it.as_bytes()), ..input };
        input.format.read(input.body, BlockFiller { block: self, input, limits, wanted })
    }
}

/// Counts a body's records without checking them, for a table whose plan is not known yet.
pub fn count(input: BlockInput, limits: ReadLimits) -> Result<Findings, Unacceptable> {
    Block::new(Arc::default()).read(input, limits, |_| false)
}

/// Which records of a body to read, by their numbers.
pub trait RecordFilter {
    fn has(&self, record: u32) -> bool;
    /// How many consecutive records are wanted, starting at `first` and counting at most `max`.
    fn run(&self, first: u32, max: usize) -> usize;
}

impl<F: Fn(u32) -> bool> RecordFilter for F {
    fn has(&self, record: u32) -> bool {
        self(record)
    }

    fn run(&self, first: u32, max: usize) -> usize {
        (0..max).position(|offset| !self(first + offset as u32)).unwrap_or(max)
    }
}

/// One call of [`Block::read`], which the format hands its reader to.
struct BlockFiller<'a> {
    block: &'a mut Block,
    input: BlockInput<'a>,
    limits: ReadLimits,
    /// A trait object, so that the readers are compiled once and not for each caller's closure.
    wanted: &'a dyn RecordFilter,
}

impl Consumer for BlockFiller<'_> {
    type Output = Result<Findings, Unacceptable>;

    fn consume(mut self, mut records: impl Records) -> Self::Output {
        let plan = self.block.plan.for_format(self.input.format);
        let idle = lock(&plan.idle_matchers).pop();
        let mut fields = idle.unwrap_or_else(|| FieldMatcher::new(&plan.paths));
        let mut rows = RowReader::new(&plan, &mut fields);
        let findings = self.read_all(&mut rows, ChangeReader::new(&plan), &mut records);
        let awaited = rows.awaited;
        let unknown = fields.take_unknown(&plan.paths);
        lock(&plan.idle_matchers).push(fields);
        Ok(Findings { unknown, awaited, empty_rows: records.empty_rows(), ..findings? })
    }
}

impl BlockFiller<'_> {
    fn read_all(
        &mut self,
        rows: &mut RowReader,
        mut changes: Option<ChangeReader>,
        records: &mut impl Records,
    ) -> Result<Findings, Unacceptable> {
        let Self { block, input, limits, wanted } = self;
        let mut found = Findings::default();
        let row_bytes = rows.plan.row_bytes;
        let mut runs = RunReader::new(rows.plan, limits.block_bytes / 8);
        let mut bound = BlockBound::new(limits.block_bytes);
        let mut causes = CausePool::default();
        let growth = GrowthLimit { bytes: limits.row_bytes };
        let mut is_due = block.rows() > 0;

        while records.begin() {
            if is_due && let Err(full) = bound.measure(block, found.records) {
                if limits.stops_when_full {
                    return Ok(found.ending_at(full, input));
                }
                bound.discard(block);
                found.overflowed = true;
            }
            growth.renew();
            let record = input.first_record + found.records;
            let row = block.rows();
            let request = RunRequest { first: record, wanted: *wanted, input, limits };
            let taken = runs.take(block, rows, records, request);
            if taken > 0 {
                found.records += taken;
                is_due = true;
                continue;
            }
            // A run that failed may have counted some growth.
            growth.renew();
            found.records += 1;
            // The outcome is `None` for a record that is not wanted. A cause is boxed, or every
            // good row would pay for moving its bytes.
            let (span, outcome) = if !wanted.has(record) {
                (records.skip_record().0, None)
            } else if let Some(changes) = &mut changes {
                let slots = &mut block.slots;
                let index = record - input.first_record;
                let target = ChangeTarget { rows, slots, row, index, input };
                let (span, end) = changes.read(target, records);
                // The record's last row is numbered below, as any record's row is.
                let numbered = end.map(|end| block.records.resize(end - 1, record));
                (span, Some(numbered.map_err(Box::new)))
            } else {
                let read = rows.read(&mut block.slots, row, records);
                match records.end(read) {
                    (span, Ok(())) => {
                        rows.read_meta(&mut block.slots, records);
                        let complete = rows.complete(&mut block.slots, input);
                        (span, Some(complete.map_err(Box::new)))
                    }
                    (span, Err(malformed)) => (span, Some(Err(records.explain(malformed).into()))),
                }
            };
            if span.len() > limits.record_bytes {
                let line = input.first_line + records.lines_before(&span);
                let limit = limits.record_bytes;
                return Err(Unacceptable::RecordTooLarge(RecordTooLarge { line, limit }));
            }
            is_due =
                outcome.is_some() && bound.is_due_after(row_bytes + span.len() + growth.used());
            match outcome {
                None => {}
                Some(Ok(())) => block.records.push(record),
                Some(Err(cause)) => {
                    for slot in &mut block.slots {
                        slot.undo(row);
                    }
                    if growth.used() > LARGE_GROWTH_BYTES {
                        block.trim();
                    }
                    found.has_oversized_row |= growth.used() == limits.row_bytes;
                    let line = input.first_line + records.lines_before(&span);
                    found.letter_bytes += records.growth_alone(&span);
                    found.rejected.push(Rejected { record, line, cause: causes.share(*cause) });
                    if found.rejected.len() > limits.rejected {
                        found.stopped = true;
                        break;
                    }
                }
            }
        }
        if let Some(reason) = records.unfinished().filter(|_| !found.stopped) {
            return Err(Unacceptable::Unfinished(reason));
        }
        match bound.finish(block, found.records) {
            Ok(()) => Ok(found),
            Err(full) if limits.stops_when_full => Ok(found.ending_at(full, input)),
            Err(_) => {
                bound.discard(block);
                Ok(Findings { overflowed: true, ..found })
            }
        }
    }
}

impl Findings {
    /// What was found in the records that a full block has.
    fn ending_at(mut self, Full(records): Full, input: &BlockInput) -> Self {
        self.rejected.retain(|row| row.record - input.first_record < records);
        Self { records, overflowed: true, stopped: true, ..self }
    }
}
