//! A body's records into a block's rows.

use std::sync::Arc;

use super::Block;
use super::changes::{ChangeReader, Place};
use super::row::RowReader;
use super::runs::Runs;
use crate::cause::Cause;
use crate::encoder::column::padding::Allowance;
use crate::encoder::plan::fields::Fields;
use crate::reader::{Consumer, Format, RecordTooLarge, Records, changelog};
use crate::sync::lock;

/// A body as a producer sent it.
#[derive(Clone, Copy)]
pub struct BlockInput<'a> {
    pub body: &'a [u8],
    pub format: &'a Format,
    /// Nanoseconds since 1970.
    pub received_at: i64,
    pub first_record: u32,
    pub first_line: u64,
    /// Where the changes of a changelog were given versions.
    pub first_version: Option<u64>,
}

impl<'a> BlockInput<'a> {
    /// A body of JSON with no history, for tests.
    pub fn json(body: &'a str) -> Self {
        let (body, format) = (body.as_bytes(), &Format::JSON);
        Self { body, format, received_at: 0, first_record: 0, first_line: 1, first_version: None }
    }
}

#[derive(Clone, Copy)]
pub struct ReadLimits {
    pub record_bytes: usize,
    /// Reading stops once more rows than this are rejected.
    pub rejected: usize,
    /// Past this, rows are still checked but no longer kept. A few bytes of input can fill many
    /// bytes of a wide table.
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
    #[error("{0}")]
    Unfinished(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    pub record: u32,
    pub line: u64,
    pub cause: Cause,
}

/// What reading a body found.
#[derive(Debug, Default)]
pub struct Findings {
    /// All of its records, rejected ones too.
    pub records: u32,
    pub rejected: Vec<Rejected>,
    /// What they take as dead letters, beyond their bytes in the body.
    pub letter_bytes: usize,
    /// Fields that matched no column, and how often.
    pub unknown: Vec<(String, u64)>,
    /// The block passed its limit, and lacks rows.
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

    /// This function is not generic, so the readers are compiled here and not in each calling crate.
    fn read_wanted(
        &mut self,
        input: BlockInput,
        limits: ReadLimits,
        wanted: &dyn Wanted,
    ) -> Result<Findings, Unacceptable> {
        input.format.read(input.body, Reading { block: self, input, limits, wanted })
    }
}

/// Counts the records of a body that cannot be checked yet.
pub fn count(input: BlockInput, limits: ReadLimits) -> Result<Findings, Unacceptable> {
    Block::new(Arc::default()).read(input, limits, |_| false)
}

/// Which records of a body to read, by their numbers.
pub trait Wanted {
    fn has(&self, record: u32) -> bool;
    /// How many in a row it has from `first`, up to `most`.
    fn run(&self, first: u32, most: usize) -> usize;
}

impl<F: Fn(u32) -> bool> Wanted for F {
    fn has(&self, record: u32) -> bool {
        self(record)
    }

    fn run(&self, first: u32, most: usize) -> usize {
        (0..most).position(|offset| !self(first + offset as u32)).unwrap_or(most)
    }
}

struct Reading<'a> {
    block: &'a mut Block,
    input: BlockInput<'a>,
    limits: ReadLimits,
    /// Not generic, or each caller would compile every reader again.
    wanted: &'a dyn Wanted,
}

impl Consumer for Reading<'_> {
    type Output = Result<Findings, Unacceptable>;

    fn consume(mut self, mut records: impl Records) -> Self::Output {
        let plan = self.block.plan.for_format(self.input.format);
        let idle = lock(&plan.idle_fields).pop();
        let mut fields = idle.unwrap_or_else(|| Fields::new(&plan.paths));
        let findings = self.read_all(
            RowReader::new(&plan, &mut fields),
            ChangeReader::new(&plan),
            &mut records,
        );
        let unknown = fields.take_unknown(&plan.paths);
        lock(&plan.idle_fields).push(fields);
        Ok(Findings { unknown, ..findings? })
    }
}

impl Reading<'_> {
    fn read_all(
        &mut self,
        mut rows: RowReader,
        mut changes: Option<ChangeReader>,
        records: &mut impl Records,
    ) -> Result<Findings, Unacceptable> {
        let Self { block, input, limits, wanted } = self;
        let (mut found, mut runs) = (Findings::default(), Runs::new(rows.plan));
        let padding = Allowance;

        while records.begin() {
            padding.renew();
            let (record, row) = (input.first_record + found.records, block.rows());
            let taken = runs.take(block, &mut rows, records, (record, *wanted), (input, limits));
            if taken > 0 {
                found.records += taken;
                found.overflowed |= block.clear_if_over(limits.block_bytes);
                continue;
            }
            // A run that failed may have used some.
            padding.renew();
            found.records += 1;
            // A cause is boxed, or every good row would move its bytes too.
            let (span, verdict) = if !wanted.has(record) {
                (records.skip_record(), None)
            } else if let Some(changes) = &mut changes {
                let (slots, received_at) = (&mut block.slots, input.received_at);
                let first = input.first_version.unwrap_or(received_at.unsigned_abs());
                let version = changelog::version(first, record - input.first_record);
                let (span, end) = changes
                    .read(Place { rows: &mut rows, slots, row, version, received_at }, records);
                // The last of its rows is counted below, like any record's.
                (span, Some(end.map(|end| block.records.resize(end - 1, record)).map_err(Box::new)))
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
                let (line, limit) =
                    (input.first_line + records.lines_before(&span), limits.record_bytes);
                return Err(Unacceptable::RecordTooLarge(RecordTooLarge { line, limit }));
            }
            match verdict {
                None => {}
                Some(Ok(())) => block.records.push(record),
                Some(Err(cause)) => {
                    block.slots.iter_mut().for_each(|slot| slot.undo(row));
                    let line = input.first_line + records.lines_before(&span);
                    found.letter_bytes += records.growth_alone(&span);
                    found.rejected.push(Rejected { record, line, cause: *cause });
                    if found.rejected.len() > limits.rejected {
                        return Ok(Findings { stopped: true, ..found });
                    }
                }
            }
            // A dictionary or padding can make 256 records far larger than their body.
            if found.records % 256 == 0 || span.len() + padding.used() > 1 << 16 {
                found.overflowed |= block.clear_if_over(limits.block_bytes);
            }
        }
        found.overflowed |= block.clear_if_over(limits.block_bytes);
        records.unfinished().map_or(Ok(found), |why| Err(Unacceptable::Unfinished(why)))
    }
}
