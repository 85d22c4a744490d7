//! The rows of one body.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::frame::{self, Stop};
use super::{Indexes, Options, StreamItem, YsonCursor, YsonError};
use crate::reader::{Format, Lines, Malformed, Meta, Records, Scalar};

pub struct Reader<'a> {
    pub(super) cursor: YsonCursor<'a>,
    /// Holds a string whose escapes were decoded.
    pub(super) scratch: Vec<u8>,
    /// Holds a value that is offered in another form than the body's.
    pub(super) written: Vec<u8>,
    options: &'a Options,
    /// Of the current row, as are `start` and `rows_before`.
    indexes: Indexes,
    start: usize,
    rows_before: u64,
    in_row: bool,
    lines: Lines<'a>,
    stopped: Option<String>,
}

impl<'a> Reader<'a> {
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
    fn pass_row(&mut self) {
        self.rows_before += 1;
        self.indexes.pass_row();
    }

    #[inline(always)]
    fn is_wanted(&self) -> bool {
        !self.options.one_table || self.indexes.table == self.options.start.table
    }

    /// Passes the record at `start` if it is a control record or another table's row.
    fn pass_other(&mut self) -> bool {
        let found = frame::record(self.cursor.bytes, self.start, true, &mut self.indexes);
        match found {
            Ok((StreamItem::KeySwitch | StreamItem::Control, end)) => self.cursor.at = end,
            Ok((_, end)) if !self.is_wanted() => {
                self.cursor.at = end;
                self.pass_row();
            }
            _ => return false,
        }
        true
    }

    /// Finds the end of a record that may not have been read to it. That depends on its bytes alone.
    #[cold]
    fn end_unusual(
        &mut self,
        read: Result<(), Malformed>,
    ) -> (Range<usize>, Result<(), Malformed>) {
        let (body, start) = (self.cursor.bytes, self.start);
        let (end, read) = match frame::record(body, start, true, &mut self.indexes) {
            Ok((StreamItem::BrokenRow(fault), end)) => (end, Err(fault.into())),
            Ok((_, end)) if read == Err(Malformed::NotAnObject) => {
                (end, Err(YsonError::NotAMap.into()))
            }
            Ok((_, end)) => (end, read),
            Err(Stop { fault, .. }) if self.options.one_record => (body.len(), Err(fault.into())),
            Err(Stop { fault, least_end, .. }) => {
                let line = 1 + self.lines_before(&(start..start));
                let why = frame::unreadable(fault, self.options.text, line, start as u64);
                self.stopped = Some(why);
                // A corrupt length reaches past the body, which makes its record too large.
                (least_end, Err(fault.into()))
            }
        };
        let last = self.options.one_record || self.stopped.is_some();
        self.cursor = YsonCursor::new(body, if last { body.len() } else { end });
        (start..end, read)
    }
}

impl Records for Reader<'_> {
    #[inline]
    fn begin(&mut self) -> bool {
        if std::mem::take(&mut self.in_row) {
            self.pass_row();
        }
        loop {
            self.start = frame::skip_gap(self.cursor.bytes, self.cursor.at);
            self.cursor.at = self.start;
            match self.cursor.rest() {
                [] => return false,
                [b'{', ..] if self.is_wanted() => break,
                _ if self.pass_other() => {}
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
            _ => self.end_unusual(read),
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
