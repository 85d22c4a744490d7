//! A window on a stream of any length, from which whole records are taken.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use super::brackets::BracketScanner;
use super::frame::{self, UnfinishedRecord};
use super::{Indexes, StreamItem, YsonError};

/// How much a full pipe holds. A shorter read means that the writer has paused.
const PIPE_BYTES: usize = 1 << 16;

/// A position between two items of a stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamPosition {
    pub offset: u64,
    /// How many rows come before this position.
    pub rows: u64,
    /// The indexes of the next row.
    pub indexes: Indexes,
}

/// Why a stream cannot be read past a position.
#[derive(Debug)]
pub enum YsonStreamError {
    TooLarge,
    Malformed(YsonError),
}

pub struct YsonStream<R> {
    input: R,
    buffer: Vec<u8>,
    /// How many bytes of `buffer` hold input.
    filled: usize,
    /// The offset in the stream of the buffer's first byte.
    base: u64,
    ended: bool,
    /// Whether the last read was short, which means that the writer has paused.
    pub paused: bool,
    /// The buffer's size while no record needs more.
    pub buffer_bytes: usize,
    /// The limit on the size of one record.
    pub record_bytes: usize,
}

impl<R: Read> YsonStream<R> {
    pub fn new(input: R, buffer_bytes: usize, record_bytes: usize) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            filled: 0,
            base: 0,
            ended: false,
            paused: false,
            buffer_bytes,
            record_bytes,
        }
    }

    /// The bytes at these offsets of the stream. They must still be in the buffer.
    #[inline]
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.buffer[(range.start - self.base) as usize..(range.end - self.base) as usize]
    }

    /// All bytes that have arrived from `offset` on.
    #[inline]
    pub fn ahead(&self, offset: u64) -> &[u8] {
        &self.buffer[(offset - self.base) as usize..self.filled]
    }

    /// Takes the item at `position`, and moves `position` past it. Returns the item and the offset
    /// of its start, or `None` if no whole item has arrived.
    #[inline]
    pub fn take(
        &self,
        position: &mut StreamPosition,
    ) -> Result<Option<(StreamItem, u64)>, YsonStreamError> {
        let bytes = self.ahead(position.offset);
        let mut indexes = position.indexes;
        let start = frame::skip_gap(bytes, 0);
        let (item, start, end) = match frame::read_record(bytes, start, self.ended, &mut indexes) {
            Ok((item, end)) if end - start <= self.record_bytes => (item, start, end),
            // The gap before a record that cannot be taken is an item of its own. A gap of any
            // length then needs no room, and an error is reported at its record's start.
            _ if start > 0 => (StreamItem::Gap, 0, start),
            Ok(_) => return Err(YsonStreamError::TooLarge),
            Err(_) if bytes.is_empty() => return Ok(None),
            Err(unfinished) => {
                return self.error_for(unfinished, bytes.len()).map_or(Ok(None), Err);
            }
        };
        match item {
            StreamItem::Row | StreamItem::BrokenRow(_) => {
                position.rows += 1;
                position.indexes.advance_row();
            }
            StreamItem::KeySwitch | StreamItem::Control => position.indexes = indexes,
            StreamItem::Gap => {}
        }
        let start = position.offset + start as u64;
        position.offset += end as u64;
        Ok(Some((item, start)))
    }

    /// The error for a record of which `len` bytes have arrived, or `None` if more input may
    /// complete it.
    fn error_for(&self, record: UnfinishedRecord, len: usize) -> Option<YsonStreamError> {
        let UnfinishedRecord { error, min_end, needs_more_input } = record;
        let is_over_limit = len > self.record_bytes;
        if min_end > self.record_bytes
            || error == YsonError::Length
            || (error == YsonError::Cut && is_over_limit)
        {
            return Some(YsonStreamError::TooLarge);
        }
        let may_complete = needs_more_input && !is_over_limit && !self.ended;
        if may_complete { None } else { Some(YsonStreamError::Malformed(error)) }
    }

    /// Reads until [`Self::take`] may find something new at `offset`. Bytes before `keep_from` may
    /// be dropped. Returns false if the input had already ended.
    pub fn wait(&mut self, offset: u64, keep_from: u64) -> io::Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let len_before = self.ahead(offset).len();
        let mut brackets = BracketScanner::default();
        // The ends in the bytes that are already here did not complete the record.
        while brackets.next_end(self.ahead(offset)).is_some() {}
        loop {
            self.read(keep_from, offset)?;
            let record = self.ahead(offset);
            // Parsing the record again each time that it doubles is cheap, and shows an error in it
            // early.
            if record.len() >= 2 * len_before
                || self.ended
                || brackets.next_end(record).is_some()
                || brackets.min_len().max(record.len()) > self.record_bytes
            {
                return Ok(true);
            }
        }
    }

    fn read(&mut self, keep_from: u64, record_start: u64) -> io::Result<()> {
        if self.filled == self.buffer.len() {
            self.make_room(keep_from, record_start);
        }
        let room = &mut self.buffer[self.filled..];
        let len = loop {
            match self.input.read(room) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => break read?,
            }
        };
        self.ended = len == 0;
        self.paused = len < room.len().min(PIPE_BYTES);
        self.filled += len;
        Ok(())
    }

    /// Drops the bytes before `keep_from`, and resizes the buffer. It grows only when bytes that
    /// really arrived have filled it, never because of a length that the input claims.
    fn make_room(&mut self, keep_from: u64, record_start: u64) {
        let dropped = (keep_from - self.base) as usize;
        self.buffer.copy_within(dropped.., 0);
        self.base = keep_from;
        self.filled -= dropped;
        // One byte past the limit shows that a record is over it.
        let before_record = (record_start - keep_from) as usize;
        let max_len = before_record.saturating_add(self.record_bytes).saturating_add(1);
        let len = (self.filled + self.filled / 2).min(max_len).max(self.filled + 1);
        let len = len.max(self.buffer_bytes);
        if len > self.buffer.len() || len < self.buffer.len() / 4 {
            self.buffer.reserve_exact(len.saturating_sub(self.buffer.len()));
            self.buffer.resize(len, 0);
            self.buffer.shrink_to_fit();
        }
    }
}
