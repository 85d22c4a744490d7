//! Cuts a stream into bodies of whole groups, each for one table.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};

use super::{Options, StreamItem, StreamPosition, YsonStream, YsonStreamError, frame};
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, Lines, RecordTooLarge, utf8};

pub fn chunks<'a>(
    input: impl Read + 'a,
    chunk_limits: &'a ChunkLimits,
) -> impl Iterator<Item = Result<Chunk, ChunkError>> + 'a {
    Chunks {
        // No YSON starts with the bytes of a byte-order mark, so binary passes as it is.
        stream: YsonStream::new(utf8(input), chunk_limits.chunk_bytes, chunk_limits.record_bytes),
        chunk_limits,
        start: StreamPosition::default(),
        line: 1,
        boundary: StreamPosition::default(),
        at: StreamPosition::default(),
        text: None,
        has_control: false,
        oversized: false,
        table_changed_at: 0,
        parts: VecDeque::new(),
        failure: None,
        finished: false,
    }
}

struct Chunks<'a, R> {
    stream: YsonStream<R>,
    chunk_limits: &'a ChunkLimits,
    /// Where the next cut begins, and on which line.
    start: StreamPosition,
    line: u64,
    /// The last place where it may end.
    boundary: StreamPosition,
    /// How far the stream has been read.
    at: StreamPosition,
    /// It is known from the first record on.
    text: Option<bool>,
    has_control: bool,
    /// The group that is being read fits no batch, so it may be cut at any row. Input without key
    /// switches is one such group.
    oversized: bool,
    table_changed_at: u64,
    /// What the last cut gave. The stream still holds their bytes.
    parts: VecDeque<Part>,
    failure: Option<ChunkError>,
    finished: bool,
}

enum Halt {
    End,
    Io(io::Error),
    Record(YsonStreamError),
}

struct Part {
    start: StreamPosition,
    end: u64,
    line: u64,
    /// Rows of other tables may lie among its own.
    shared: bool,
}

impl<R: Read> Iterator for Chunks<'_, R> {
    type Item = Result<Chunk, ChunkError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.parts.is_empty() && !self.finished {
            let halt = self.read_to_boundary().err();
            self.finished = halt.is_some();
            self.cut(if self.finished { self.at } else { self.boundary });
            self.failure = halt.and_then(|halt| self.explain(halt));
        }
        match self.parts.pop_front() {
            Some(part) => Some(Ok(self.chunk(part))),
            None => self.failure.take().map(Err),
        }
    }
}

impl<R: Read> Chunks<'_, R> {
    /// Reads until it is time to cut at the boundary.
    fn read_to_boundary(&mut self) -> Result<(), Halt> {
        let &ChunkLimits { live, chunk_bytes, batch_rows, batch_bytes, .. } = self.chunk_limits;
        while self.boundary.offset - self.start.offset < chunk_bytes.max(1) as u64 {
            let mut after = self.at;
            let Some((item, start)) = self.stream.take(&mut after).map_err(Halt::Record)? else {
                if live && self.stream.paused && self.boundary.rows > self.start.rows {
                    break;
                }
                if self.stream.wait(self.at.offset, self.start.offset).map_err(Halt::Io)? {
                    continue;
                }
                return Err(Halt::End);
            };
            if after.rows - self.start.rows > batch_rows
                || after.offset - self.start.offset > batch_bytes
            {
                if self.boundary.offset > self.start.offset {
                    break;
                }
                if !self.oversized && item != StreamItem::KeySwitch {
                    (self.oversized, self.at) = (true, self.start);
                    continue;
                }
            }
            self.pass(item, start, after);
        }
        Ok(())
    }

    fn pass(&mut self, item: StreamItem, start: u64, after: StreamPosition) {
        if self.text.is_none() && item != StreamItem::Gap {
            self.text = Some(frame::starts_as_text(self.stream.ahead(start)));
        }
        if after.indexes.table != self.at.indexes.table {
            self.table_changed_at = self.table_changed_at.max(after.offset);
        }
        self.has_control |= matches!(item, StreamItem::KeySwitch | StreamItem::Control);
        self.oversized &= item != StreamItem::KeySwitch;
        self.at = after;
        // Nothing announces a job's first group. Plain text rows from a pipe are taken to be no job's,
        // so that they do not wait for a key switch that never comes.
        let ungrouped = self.chunk_limits.live && self.is_text() && !self.has_control;
        if item == StreamItem::KeySwitch || self.oversized || ungrouped {
            self.boundary = after;
        }
    }

    fn is_text(&self) -> bool {
        self.text != Some(false)
    }

    fn cut(&mut self, end: StreamPosition) {
        let start = self.start;
        if self.table_changed_at > start.offset && !self.chunk_limits.table_is_named {
            self.parts = self.parts_by_table(end.offset);
        } else if end.rows > start.rows {
            self.parts.push_back(Part { start, end: end.offset, line: self.line, shared: false });
        }
        self.line += match self.is_text() {
            true => Lines::new(self.stream.ahead(start.offset))
                .before((end.offset - start.offset) as usize),
            false => end.rows - start.rows,
        };
        self.start = end;
    }

    /// A reduce changes table within every group, and a body for each change would be tiny. So a
    /// table's body runs from its first row to its last, and its reader passes the others' rows.
    fn parts_by_table(&self, end: u64) -> VecDeque<Part> {
        let (mut parts, mut by_table) = (VecDeque::<Part>::new(), BTreeMap::new());
        let (mut at, mut lines) = (self.start, Lines::new(self.stream.ahead(self.start.offset)));
        while at.offset < end {
            let before = at;
            let Ok(Some((item, offset))) = self.stream.take(&mut at) else { break };
            // A cut may end in a gap, and what follows that may have arrived since.
            if !matches!(item, StreamItem::Row | StreamItem::BrokenRow(_)) || at.offset > end {
                continue;
            }
            let index = *by_table.entry(before.indexes.table).or_insert(parts.len());
            if let Some(part) = parts.get_mut(index) {
                part.end = at.offset;
                continue;
            }
            let line = self.line
                + match self.is_text() {
                    true => lines.before((offset - self.start.offset) as usize),
                    false => before.rows - self.start.rows,
                };
            let start = StreamPosition { offset, ..before };
            parts.push_back(Part { start, end: at.offset, line, shared: true });
        }
        parts
    }

    fn chunk(&self, Part { start, end, line, shared }: Part) -> Chunk {
        let options = Options {
            start: start.indexes,
            text: self.is_text(),
            one_table: shared,
            one_record: false,
        };
        let body = self.stream.bytes(start.offset..end).to_vec();
        let table = Some(start.indexes.table.try_into().unwrap_or(usize::MAX));
        Chunk { first_line: line, table, ..Chunk::new(body, Format::Yson(options)) }
    }

    /// The record that failed is the first after the last cut.
    fn explain(&self, halt: Halt) -> Option<ChunkError> {
        let (line, offset) = (self.line, self.start.offset);
        Some(match halt {
            Halt::End => return None,
            Halt::Io(error) => error.into(),
            Halt::Record(YsonStreamError::TooLarge) => {
                RecordTooLarge { line, limit: self.chunk_limits.record_bytes }.into()
            }
            Halt::Record(YsonStreamError::Malformed(fault)) => {
                let text = self.text.unwrap_or(frame::starts_as_text(self.stream.ahead(offset)));
                ChunkError::Unreadable(frame::unreadable(fault, text, line, offset))
            }
        })
    }
}
