//! Reads a body's records into a block's rows.

use std::sync::Arc;

use super::Block;
use super::changes::{ChangeReader, ChangeTarget};
use super::row::RowReader;
use super::runs::{RunReader, RunRequest};
use crate::cause::Cause;
use crate::encoder::column::padding::PaddingLimit;
use crate::encoder::plan::fields::FieldMatcher;
use crate::reader::{Consumer, Format, RecordTooLarge, Records, changelog};
use crate::sync::lock;

/// How often a block is measured against [`ReadLimits::block_bytes`].
const MEASURE_EVERY_RECORDS: u32 = 256;
/// The block is also measured after a record whose input and padding are larger than this.
const LARGE_RECORD_BYTES: usize = 1 << 16;

/// A body as a producer sent it.
#[derive(Clone, Copy)]
pub struct BlockInput<'a> {
    pub body: &'a [u8],
    pub format: &'a Format,
    /// When the body was received, in nanoseconds since 1970.
    pub received_at: i64,
    /// The number of the body's first record.
    pub first_record: u32,
    /// The number of the body's first line, for messages.
    pub first_line: u64,
    /// The version that a changelog's first record was given. With `None`, versions count from
    /// `received_at`.
    pub first_version: Option<u64>,
}

impl<'a> BlockInput<'a> {
    /// A body of JSON that starts at the first record and line, for tests.
    pub fn json(body: &'a str) -> Self {
        let body = body.as_bytes();
        let format = &Format::JSON;
        Self { body, format, received_at: 0, first_record: 0, first_line: 1, first_version: None }
    }
}

#[derive(Clone, Copy)]
pub struct ReadLimits {
    /// A record larger than this refuses the whole body.
    pub record_bytes: usize,
    /// Reading stops once more rows than this are rejected.
    pub rejected: usize,
    /// Once the block is larger than this, rows are still checked but no longer kept. A few bytes
    /// of input can fill many bytes of a wide table.
    pub block_bytes: usize,
}

impl ReadLimits {
    pub const NONE: Self =
        Self { record_bytes: usize::MAX, rejected: usize::MAX, block_bytes: usize::MAX };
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
    pub cause: Cause,
}

/// What reading a body found.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many records the body has, including the rejected ones.
    pub records: u32,
    pub rejected: Vec<Rejected>,
    /// The bytes that the rejected records take as dead letters, beyond their bytes in the body.
    pub letter_bytes: usize,
    /// Fields that matched no column, and how often.
    pub unknown: Vec<(String, u64)>,
    /// The block passed its size limit, so rows were dropped from it.
    pub overflowed: bool,
    /// Too many rows were rejected, and the rest of the body is unread.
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
        let findings = self.read_all(
            RowReader::new(&plan, &mut fields),
            ChangeReader::new(&plan),
            &mut records,
        );
        let unknown = fields.take_unknown(&plan.paths);
        lock(&plan.idle_matchers).push(fields);
        Ok(Findings { unknown, ..findings? })
    }
}

impl BlockFiller<'_> {
    fn read_all(
        &mut self,
        mut rows: RowReader,
        mut changes: Option<ChangeReader>,
        records: &mut impl Records,
    ) -> Result<Findings, Unacceptable> {
        let Self { block, input, limits, wanted } = self;
        let mut found = Findings::default();
        let mut runs = RunReader::new(rows.plan);
        let padding = PaddingLimit;

        while records.begin() {
            padding.renew();
            let record = input.first_record + found.records;
            let row = block.rows();
            let request = RunRequest { first: record, wanted: *wanted, input, limits };
            let taken = runs.take(block, &mut rows, records, request);
            if taken > 0 {
                found.records += taken;
                found.overflowed |= block.clear_if_over(limits.block_bytes);
                continue;
            }
            // A run that failed may have counted some padding.
            padding.renew();
            found.records += 1;
            // The outcome is `None` for a record that is not wanted. A cause is boxed, or every
            // good row would pay for moving its bytes.
            let (span, outcome) = if !wanted.has(record) {
                (records.skip_record(), None)
            } else if let Some(changes) = &mut changes {
                let slots = &mut block.slots;
                let received_at = input.received_at;
                let first = input.first_version.unwrap_or(received_at.unsigned_abs());
                let version = changelog::version(first, record - input.first_record);
                let target = ChangeTarget { rows: &mut rows, slots, row, version, received_at };
                let (span, end) = changes.read(target, records);
                // The record's last row is numbered below, as any record's row is.
                let numbered = end.map(|end| block.records.resize(end - 1, record));
                (span, Some(numbered.map_err(Box::new)))
            } else {
                let read = rows.read(&mut block.slots, row, records);
                match records.end(read) {
                    (span, Ok(())) => {
                        rows.read_meta(&mut block.slots, records);
                        let complete = rows.complete(&mut block.slots, input.received_at);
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
            match outcome {
                None => {}
                Some(Ok(())) => block.records.push(record),
                Some(Err(cause)) => {
                    for slot in &mut block.slots {
                        slot.undo(row);
                    }
                    let line = input.first_line + records.lines_before(&span);
                    found.letter_bytes += records.growth_alone(&span);
                    found.rejected.push(Rejected { record, line, cause: *cause });
                    if found.rejected.len() > limits.rejected {
                        return Ok(Findings { stopped: true, ..found });
                    }
                }
            }
            // A dictionary or padding can make a few records far larger than their body, so a large
            // record is measured at once.
            if found.records % MEASURE_EVERY_RECORDS == 0
                || span.len() + padding.used() > LARGE_RECORD_BYTES
            {
                found.overflowed |= block.clear_if_over(limits.block_bytes);
            }
        }
        found.overflowed |= block.clear_if_over(limits.block_bytes);
        records.unfinished().map_or(Ok(found), |reason| Err(Unacceptable::Unfinished(reason)))
    }
}
