//! Offers the rows of one body as records.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::frame::{self, UnfinishedRecord};
use super::{Indexes, Options, StreamItem, YsonCursor, YsonError};
use crate::reader::{Format, Lines, Malformed, Meta, Records, Scalar};

/// No more bytes follow a body.
const BODY_IS_COMPLETE: bool = true;

pub struct YsonRecords<'a> {
    pub(super) cursor: YsonCursor<'a>,
    /// Holds a string whose escapes were decoded.
    pub(super) scratch: Vec<u8>,
    /// Holds a value that is offered in a form other than the body's, such as a decimal's digits.
    pub(super) written: Vec<u8>,
    options: &'a Options,
    /// The indexes of the current row.
    indexes: Indexes,
    /// The offset of the current row.
    start: usize,
    /// How many rows come before the current row, those of other tables included.
    rows_before: u64,
    /// Whether a row has been begun and is not yet counted in `rows_before` and `indexes`.
    in_row: bool,
    lines: Lines<'a>,
    /// Why the rest of the body cannot be read.
    stopped: Option<String>,
}

impl<'a> YsonRecords<'a> {
    pub fn new(body: &'a [u8], options: &'a Options) -> Self {
        Self {
            cursor: YsonCursor::new(body, 0),
            scratch: Vec::new(),
            written: Vec::new(),
            options,
            indexes: options.start,
            start: 0,
            rows_before: 0,
            in_row: false,
            lines: Lines::new(body),
            stopped: None,
        }
    }

    #[inline(always)]
    fn advance_row(&mut self) {
        self.rows_before += 1;
        self.indexes.advance_row();
    }

    /// Whether the current table's rows are records of this body.
    #[inline(always)]
    fn is_wanted(&self) -> bool {
        !self.options.one_table || self.indexes.table == self.options.start.table
    }

    /// Skips the record at `start` if it is a control record or another table's row. Returns
    /// whether it did.
    fn skip_unwanted(&mut self) -> bool {
        let found =
            frame::read_record(self.cursor.bytes, self.start, BODY_IS_COMPLETE, &mut self.indexes);
        match found {
            Ok((StreamItem::KeySwitch | StreamItem::Control, end)) => self.cursor.at = end,
            Ok((_, end)) if !self.is_wanted() => {
                self.cursor.at = end;
                self.advance_row();
            }
            _ => return false,
        }
        true
    }

    /// Ends a record that failed or is not a plain map, so that the cursor may not be at its end.
    /// The end is found again from the record's bytes alone, however far the columns read.
    #[cold]
    fn end_by_rescanning(
        &mut self,
        read: Result<(), Malformed>,
    ) -> (Range<usize>, Result<(), Malformed>) {
        let body = self.cursor.bytes;
        let start = self.start;
        let (end, read) = match frame::read_record(body, start, BODY_IS_COMPLETE, &mut self.indexes)
        {
            Ok((StreamItem::BrokenRow(error), end)) => (end, Err(error.into())),
            Ok((_, end)) if read == Err(Malformed::NotAnObject) => {
                (end, Err(YsonError::NotAMap.into()))
            }
            Ok((_, end)) => (end, read),
            Err(UnfinishedRecord { error, .. }) if self.options.one_record => {
                (body.len(), Err(error.into()))
            }
            Err(UnfinishedRecord { error, min_end, .. }) => {
                let line = 1 + self.lines_before(&(start..start));
                let message =
                    frame::unreadable_message(error, self.options.text, line, start as u64);
                self.stopped = Some(message);
                // A corrupt length reaches past the body, which makes its record too large.
                (min_end, Err(error.into()))
            }
        };
        let is_last = self.options.one_record || self.stopped.is_some();
        self.cursor = YsonCursor::new(body, if is_last { body.len() } else { end });
        (start..end, read)
    }
}

impl Records for YsonRecords<'_> {
    #[inline]
    fn begin(&mut self) -> bool {
        if std::mem::take(&mut self.in_row) {
            self.advance_row();
        }
        loop {
            self.start = frame::skip_gap(self.cursor.bytes, self.cursor.at);
            self.cursor.at = self.start;
            match self.cursor.rest() {
                [] => return false,
                [b'{', ..] if self.is_wanted() => break,
                _ if self.skip_unwanted() => {}
                _ => break,
            }
        }
        self.in_row = true;
        true
    }

    #[inline]
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        match (read, self.cursor.bytes.get(self.start)) {
            (Ok(()), Some(b'{')) => (self.start..self.cursor.at, read),
            _ => self.end_by_rescanning(read),
        }
    }

    fn unfinished(&self) -> Option<String> {
        self.stopped.clone()
    }

    fn lines_before(&mut self, span: &Range<usize>) -> u64 {
        if self.options.text { self.lines.before(span.start) } else { self.rows_before }
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let body = self.cursor.bytes;
        let record = &body[span.start..span.end.min(body.len())];
        let text = !record.iter().any(|&byte| frame::is_tag(byte));
        let options = Options { start: self.indexes, text, one_table: false, one_record: true };
        Ok((Format::Yson(options), record.into()))
    }

    fn meta(&self, meta: Meta) -> Scalar<'_> {
        let index = match meta {
            Meta::TableIndex => Some(self.indexes.table),
            Meta::RowIndex => self.indexes.row,
            Meta::RangeIndex => self.indexes.range,
            Meta::GroupIndex => Some(self.indexes.group),
            _ => None,
        };
        index.map_or(Scalar::Null, Scalar::UInt)
    }
}
