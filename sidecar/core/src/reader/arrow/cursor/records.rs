//! The rows of one body, singly or in runs.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::{Cursor, Holds, Place};
use crate::reader::arrow::array::Array;
use crate::reader::arrow::batches::Batch;
use crate::reader::arrow::types::Meaning;
use crate::reader::arrow::{Options, write};
use crate::reader::{Format, Malformed, Numbers, Records};
use crate::schema::Type;

impl Cursor<'_> {
    fn row(&self) -> Range<usize> {
        self.begun.saturating_sub(1)..self.begun
    }
}

impl Records for Cursor<'_> {
    const IN_COLUMNS: bool = true;

    fn begin(&mut self) -> bool {
        while self.batch.as_ref().is_none_or(|batch| self.begun == batch.rows.len) {
            self.earlier += std::mem::take(&mut self.begun) as u64;
            self.batch = None;
            self.frames.clear();
            if self.failure.is_none() {
                let next = self.batches.next().map_err(|why| self.failure = Some(why.to_string()));
                self.batch = next.ok().flatten();
            }
            let Some(batch) = &self.batch else { return false };
            self.push(Rc::clone(&batch.rows), Holds::Items, 0..batch.rows.len);
        }
        self.begun += 1;
        (self.place, self.in_json) = (Place { frame: 0, next: self.begun }, false);
        true
    }

    /// A row has no bytes of its own, so its span gives only its weight.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let weight = self.batch.as_ref().map_or(0, |batch| batch.rows.weigh(self.row(), u64::MAX));
        (0..weight as usize, read)
    }

    fn unfinished(&self) -> Option<String> {
        self.failure.clone()
    }

    fn lines_before(&mut self, _: &Range<usize>) -> u64 {
        self.earlier + self.row().start as u64
    }

    fn alone(&mut self, _: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let Batch { schema, rows, .. } = self.batch.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
        let mut row = Array::empty(&schema.flat);
        row.extend(rows, self.row());
        Ok((Format::Arrow(Options::Record), write::stream(schema, &row).into()))
    }

    fn growth_alone(&self, span: &Range<usize>) -> usize {
        span.len() + self.batch.as_ref().map_or(0, |batch| write::overhead(&batch.schema))
    }

    fn run(&self, most: usize, most_bytes: usize) -> usize {
        let Some(Batch { rows, .. }) = &self.batch else { return 0 };
        if !rows.members.iter().all(|column| column.given.is_all_set()) {
            return 0;
        }
        let first = self.row().start;
        rows.fitting(first, most.min(rows.len - first), most_bytes as u64).0
    }

    #[inline(always)]
    fn visit(&mut self, (field, _): Self::Mark, offset: usize) {
        (self.place, self.in_json) = (field, false);
        self.frames[field.frame].holds = Holds::Fields { row: self.row().start + offset };
    }

    fn numbers(&self, count: usize) -> Option<Numbers<'_>> {
        let column = self.batch.as_ref()?.rows.members.get(self.place.next.checked_sub(1)?)?;
        let (width, first) = (column.of.width(), self.row().start);
        let of = match (column.of.meaning, (8 * width) as u32) {
            (Meaning::Int, bits) => Type::Int { bits, signed: true },
            (Meaning::UInt, bits) => Type::Int { bits, signed: false },
            (Meaning::Float, 32) => Type::Float32,
            (Meaning::Float, 64) => Type::Float64,
            _ => return None,
        };
        let nulls = column.valid.marks(first..first + count);
        Some(Numbers { of, bytes: &column.data[first * width..][..count * width], nulls })
    }

    fn end_run(&mut self, count: usize) {
        self.begun += count - 1;
    }
}
