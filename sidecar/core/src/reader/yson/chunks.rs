//! Cuts a stream into chunks of whole groups, each for one table.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};

use super::{Options, StreamItem, StreamPosition, YsonStream, YsonStreamError, frame};
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, Lines, RecordTooLarge, utf8};

pub fn chunks<'a>(
    input: impl Read + 'a,
    chunk_limits: &'a ChunkLimits,
) -> impl Iterator<Item = Result<Chunk, ChunkError>> + 'a {
    Chunks {
        // No YSON starts with the bytes of a byte-order mark, so `utf8` leaves binary input as it
        // is.
        stream: YsonStream::new(utf8(input), chunk_limits.chunk_bytes, chunk_limits.record_bytes),
        chunk_limits,
        start: StreamPosition::default(),
        line: 1,
        boundary: StreamPosition::default(),
        at: StreamPosition::default(),
        text: None,
        has_control: false,
        in_oversized_group: false,
        table_changed_at: 0,
        spans: VecDeque::new(),
        failure: None,
        finished: false,
    }
}

struct Chunks<'a, R> {
    stream: YsonStream<R>,
    chunk_limits: &'a ChunkLimits,
    /// Where the next cut begins. A cut gives one chunk, or one for each table that has rows in it.
    start: StreamPosition,
    /// The line of `start`. In binary input, a line is a row.
    line: u64,
    /// The latest position at which the next cut may end.
    boundary: StreamPosition,
    /// How far the stream has been read.
    at: StreamPosition,
    /// Whether the input is text. `None` before the first record.
    text: Option<bool>,
    /// Whether any control record has been read.
    has_control: bool,
    /// Whether the current group is too large for a batch, and so may be cut at any row. Input
    /// without key switches is one group.
    in_oversized_group: bool,
    /// The offset after the last control record that changed the table.
    table_changed_at: u64,
    /// The chunks of the last cut that have not been returned. The stream still holds their bytes.
    spans: VecDeque<YsonChunkSpan>,
    /// An error that is held back until the chunks before it have been returned.
    failure: Option<ChunkError>,
    finished: bool,
}

/// Why no more can be read.
enum YsonHalt {
    End,
    Io(io::Error),
    Record(YsonStreamError),
}

/// Where a chunk lies in the stream.
struct YsonChunkSpan {
    start: StreamPosition,
    end: u64,
    line: u64,
    /// Whether rows of other tables may lie among the chunk's own.
    has_other_tables: bool,
}

impl<R: Read> Iterator for Chunks<'_, R> {
    type Item = Result<Chunk, ChunkError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.spans.is_empty() && !self.finished {
            let halt = self.read_to_boundary().err();
            self.finished = halt.is_some();
            self.cut(if self.finished { self.at } else { self.boundary });
            self.failure = halt.and_then(|halt| self.explain(halt));
        }
        match self.spans.pop_front() {
            Some(span) => Some(Ok(self.chunk(span))),
            None => self.failure.take().map(Err),
        }
    }
}

impl<R: Read> Chunks<'_, R> {
    /// Reads until it is time to cut at `boundary`: the cut is large enough, the next item would
    /// not fit a batch, or the input has paused.
    fn read_to_boundary(&mut self) -> Result<(), YsonHalt> {
        let &ChunkLimits { may_pause, chunk_bytes, batch_rows, batch_bytes, .. } =
            self.chunk_limits;
        while self.boundary.offset - self.start.offset < chunk_bytes.max(1) as u64 {
            let mut after = self.at;
            let Some((item, start)) = self.stream.take(&mut after).map_err(YsonHalt::Record)?
            else {
                if may_pause && self.stream.paused && self.boundary.rows > self.start.rows {
                    break;
                }
                if self.stream.wait(self.at.offset, self.start.offset).map_err(YsonHalt::Io)? {
                    continue;
                }
                return Err(YsonHalt::End);
            };
            let exceeds_batch = after.rows - self.start.rows > batch_rows
                || after.offset - self.start.offset > batch_bytes;
            if exceeds_batch {
                if self.boundary.offset > self.start.offset {
                    break;
                }
                if !self.in_oversized_group && item != StreamItem::KeySwitch {
                    // One group alone exceeds a batch. Read it again, with a boundary at each item.
                    self.in_oversized_group = true;
                    self.at = self.start;
                    continue;
                }
            }
            self.advance(item, start, after);
        }
        Ok(())
    }

    /// Moves past `item`, which lies from `start` to `after`, and moves the boundary too if a cut
    /// may end there.
    fn advance(&mut self, item: StreamItem, start: u64, after: StreamPosition) {
        if self.text.is_none() && item != StreamItem::Gap {
            self.text = Some(frame::starts_as_text(self.stream.ahead(start)));
        }
        if after.indexes.table != self.at.indexes.table {
            self.table_changed_at = self.table_changed_at.max(after.offset);
        }
        self.has_control |= matches!(item, StreamItem::KeySwitch | StreamItem::Control);
        if item == StreamItem::KeySwitch {
            self.in_oversized_group = false;
        }
        self.at = after;
        // Nothing announces a job's first group. Text from a pipe that has had no control record is
        // taken not to be a job's input, so that its rows do not wait for a key switch that never
        // comes.
        let ungrouped = self.chunk_limits.may_pause && self.is_text() && !self.has_control;
        if item == StreamItem::KeySwitch || self.in_oversized_group || ungrouped {
            self.boundary = after;
        }
    }

    fn is_text(&self) -> bool {
        self.text != Some(false)
    }

    /// Queues the chunks for the input from `start` to `end`.
    fn cut(&mut self, end: StreamPosition) {
        let start = self.start;
        if self.table_changed_at > start.offset && !self.chunk_limits.table_is_named {
            self.spans = self.spans_by_table(end.offset);
        } else if end.rows > start.rows {
            self.spans.push_back(YsonChunkSpan {
                start,
                end: end.offset,
                line: self.line,
                has_other_tables: false,
            });
        }
        self.line += if self.is_text() {
            let mut lines = Lines::new(self.stream.ahead(start.offset));
            lines.before((end.offset - start.offset) as usize)
        } else {
            end.rows - start.rows
        };
        self.start = end;
    }

    /// Makes one chunk for each table. A reduce changes table within every group, and a chunk for
    /// each change would be tiny. So a table's chunk runs from its first row to its last, and its
    /// reader skips the other tables' rows.
    fn spans_by_table(&self, end: u64) -> VecDeque<YsonChunkSpan> {
        let mut spans = VecDeque::<YsonChunkSpan>::new();
        let mut by_table = BTreeMap::new();
        let mut at = self.start;
        let mut lines = Lines::new(self.stream.ahead(self.start.offset));
        while at.offset < end {
            let before = at;
            let Ok(Some((item, offset))) = self.stream.take(&mut at) else { break };
            // A cut may end in a gap. A row after that gap may have arrived since, and is not part
            // of this cut.
            if !matches!(item, StreamItem::Row | StreamItem::BrokenRow(_)) || at.offset > end {
                continue;
            }
            let index = *by_table.entry(before.indexes.table).or_insert(spans.len());
            if let Some(span) = spans.get_mut(index) {
                span.end = at.offset;
                continue;
            }
            let lines_before = if self.is_text() {
                lines.before((offset - self.start.offset) as usize)
            } else {
                before.rows - self.start.rows
            };
            let line = self.line + lines_before;
            let start = StreamPosition { offset, ..before };
            spans.push_back(YsonChunkSpan { start, end: at.offset, line, has_other_tables: true });
        }
        spans
    }

    fn chunk(&self, YsonChunkSpan { start, end, line, has_other_tables }: YsonChunkSpan) -> Chunk {
        let options = Options {
            start: start.indexes,
            text: self.is_text(),
            one_table: has_other_tables,
            one_record: false,
        };
        let body = self.stream.bytes(start.offset..end).to_vec();
        let table = Some(start.indexes.table.try_into().unwrap_or(usize::MAX));
        Chunk { first_line: line, table, ..Chunk::new(body, Format::Yson(options)) }
    }

    /// The error for `halt`, or `None` at the end of the input. A record that failed is the first
    /// after the last cut.
    fn explain(&self, halt: YsonHalt) -> Option<ChunkError> {
        let line = self.line;
        let offset = self.start.offset;
        Some(match halt {
            YsonHalt::End => return None,
            YsonHalt::Io(error) => error.into(),
            YsonHalt::Record(YsonStreamError::TooLarge) => {
                RecordTooLarge { line, limit: self.chunk_limits.record_bytes }.into()
            }
            YsonHalt::Record(YsonStreamError::Malformed(error)) => {
                let text = self.text.unwrap_or(frame::starts_as_text(self.stream.ahead(offset)));
                ChunkError::Unreadable(frame::unreadable_message(error, text, line, offset))
            }
        })
    }
}
