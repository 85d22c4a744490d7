//! Offers the rows of one body as records, singly or in runs.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::{ArrowCursor, ArrowPosition, FrameContents};
use crate::reader::arrow::array::Array;
use crate::reader::arrow::batches::DecodedBatch;
use crate::reader::arrow::types::Meaning;
use crate::reader::arrow::{Options, write};
use crate::reader::{Format, Malformed, Numbers, Records};
use crate::schema::Type;

impl ArrowCursor<'_> {
    /// The current row, as a range of one row. The range is empty before the first row.
    fn current_row(&self) -> Range<usize> {
        self.rows_begun.saturating_sub(1)..self.rows_begun
    }
}

impl Records for ArrowCursor<'_> {
    const IN_COLUMNS: bool = true;

    fn begin(&mut self) -> bool {
        while self.batch.as_ref().is_none_or(|batch| self.rows_begun == batch.rows.len) {
            self.rows_before_batch += std::mem::take(&mut self.rows_begun) as u64;
            self.batch = None;
            self.frames.clear();
            if self.failure.is_none() {
                match self.batches.next() {
                    Ok(batch) => self.batch = batch,
                    Err(error) => self.failure = Some(error.to_string()),
                }
            }
            let Some(batch) = &self.batch else { return false };
            self.push(Rc::clone(&batch.rows), FrameContents::Items, 0..batch.rows.len);
        }
        self.rows_begun += 1;
        self.position = ArrowPosition { frame: 0, next: self.rows_begun };
        self.in_json = false;
        true
    }

    /// A row does not lie in one place, so only the length of its span has meaning: the row's
    /// weight.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let weight =
            self.batch.as_ref().map_or(0, |batch| batch.rows.weigh(self.current_row(), u64::MAX));
        (0..weight as usize, read)
    }

    fn unfinished(&self) -> Option<String> {
        self.failure.clone()
    }

    fn lines_before(&mut self, _: &Range<usize>) -> u64 {
        self.rows_before_batch + self.current_row().start as u64
    }

    fn alone(&mut self, _: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let DecodedBatch { schema, rows, .. } =
            self.batch.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
        let mut row = Array::empty(&schema.flat);
        row.extend(rows, self.current_row());
        Ok((Format::Arrow(Options::Record), write::stream(schema, &row).into()))
    }

    fn growth_alone(&self, span: &Range<usize>) -> usize {
        span.len() + self.batch.as_ref().map_or(0, |batch| write::overhead(&batch.schema))
    }

    fn run(&self, max_rows: usize, max_bytes: usize) -> usize {
        let Some(DecodedBatch { rows, .. }) = &self.batch else { return 0 };
        if !rows.members.iter().all(|column| column.not_default.is_all_set()) {
            return 0;
        }
        let first = self.current_row().start;
        rows.fitting(first, max_rows.min(rows.len - first), max_bytes as u64).count
    }

    #[inline(always)]
    fn visit(&mut self, field: Self::Mark, offset: usize) {
        self.position = field.position;
        self.in_json = false;
        self.frames[field.position.frame].contents =
            FrameContents::Fields { row: self.current_row().start + offset };
    }

    fn numbers(&self, count: usize) -> Option<Numbers<'_>> {
        let column = self.batch.as_ref()?.rows.members.get(self.position.next.checked_sub(1)?)?;
        let width = column.value_type.width();
        let first = self.current_row().start;
        let number_type = match (column.value_type.meaning, (8 * width) as u32) {
            (Meaning::Int, bits) => Type::Int { bits, signed: true },
            (Meaning::UInt, bits) => Type::Int { bits, signed: false },
            (Meaning::Float, 32) => Type::Float32,
            (Meaning::Float, 64) => Type::Float64,
            _ => return None,
        };
        let nulls = column.valid.unset_as_bytes(first..first + count);
        let bytes = &column.data[first * width..][..count * width];
        Some(Numbers { of: number_type, bytes, nulls })
    }

    fn end_run(&mut self, count: usize) {
        self.rows_begun += count - 1;
    }
}
