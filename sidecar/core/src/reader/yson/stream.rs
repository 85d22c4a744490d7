//! A window on a stream of any length, from which whole records are taken.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use super::brackets::Brackets;
use super::frame::{self, Stop};
use super::{Indexes, StreamItem, YsonError};

/// What a full pipe holds. A shorter read means that the writer has paused.
const PIPE_BYTES: usize = 1 << 16;

/// A place between two items.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamPosition {
    pub offset: u64,
    /// How many rows come before it.
    pub rows: u64,
    /// Those of the next row.
    pub indexes: Indexes,
}

/// Why a stream cannot be read past a place.
#[derive(Debug)]
pub enum YsonStreamError {
    TooLarge,
    Malformed(YsonError),
}

pub struct YsonStream<R> {
    input: R,
    buffer: Vec<u8>,
    filled: usize,
    /// The offset in the stream of the buffer's first byte.
    base: u64,
    ended: bool,
    /// The last read was short.
    pub paused: bool,
    /// The buffer's size while no record needs more.
    pub buffer_bytes: usize,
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

    /// Bytes that were kept.
    #[inline]
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.buffer[(range.start - self.base) as usize..(range.end - self.base) as usize]
    }

    /// All that has arrived from `offset` on.
    #[inline]
    pub fn ahead(&self, offset: u64) -> &[u8] {
        &self.buffer[(offset - self.base) as usize..self.filled]
    }

    /// Takes the next item if all of it has arrived. Gives the offset of its start, and moves
    /// `place` past it.
    #[inline]
    pub fn take(
        &self,
        place: &mut StreamPosition,
    ) -> Result<Option<(StreamItem, u64)>, YsonStreamError> {
        let (bytes, mut indexes) = (self.ahead(place.offset), place.indexes);
        let start = frame::skip_gap(bytes, 0);
        let (item, start, end) = match frame::record(bytes, start, self.ended, &mut indexes) {
            Ok((item, end)) if end - start <= self.record_bytes => (item, start, end),
            // So a gap of any length needs no room, and a failure is at its record's start.
            _ if start > 0 => (StreamItem::Gap, 0, start),
            Ok(_) => return Err(YsonStreamError::TooLarge),
            Err(_) if bytes.is_empty() => return Ok(None),
            Err(stop) => return self.failure(stop, bytes.len()).map_or(Ok(None), Err),
        };
        match item {
            StreamItem::Row | StreamItem::BrokenRow(_) => {
                place.rows += 1;
                place.indexes.pass_row();
            }
            StreamItem::KeySwitch | StreamItem::Control => place.indexes = indexes,
            StreamItem::Gap => {}
        }
        let start = place.offset + start as u64;
        place.offset += end as u64;
        Ok(Some((item, start)))
    }

    /// What is wrong with a record of which `len` bytes have arrived, unless more may mend it.
    fn failure(
        &self,
        Stop { fault, least_end, open }: Stop,
        len: usize,
    ) -> Option<YsonStreamError> {
        let full = len > self.record_bytes;
        if least_end > self.record_bytes
            || fault == YsonError::Length
            || fault == YsonError::Cut && full
        {
            return Some(YsonStreamError::TooLarge);
        }
        (!open || full || self.ended).then_some(YsonStreamError::Malformed(fault))
    }

    /// Reads until [`Self::take`] may have something new at `offset`, and lets go of what lies
    /// before `keep`. Returns false if the input had ended already.
    pub fn wait(&mut self, offset: u64, keep: u64) -> io::Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let (mut brackets, had) = (Brackets::default(), self.ahead(offset).len());
        while brackets.next_end(self.ahead(offset)).is_some() {}
        loop {
            self.read(keep, offset)?;
            let record = self.ahead(offset);
            // Parsing it again at each doubling is cheap, and shows a fault in it early.
            if record.len() >= 2 * had
                || self.ended
                || brackets.next_end(record).is_some()
                || brackets.least_len().max(record.len()) > self.record_bytes
            {
                return Ok(true);
            }
        }
    }

    fn read(&mut self, keep: u64, record: u64) -> io::Result<()> {
        if self.filled == self.buffer.len() {
            self.make_room(keep, record);
        }
        let room = &mut self.buffer[self.filled..];
        let len = loop {
            match self.input.read(room) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => break read?,
            }
        };
        (self.ended, self.paused) = (len == 0, len < room.len().min(PIPE_BYTES));
        self.filled += len;
        Ok(())
    }

    /// The buffer grows only once bytes that really came have filled it, never by a length's claim.
    fn make_room(&mut self, keep: u64, record: u64) {
        let dropped = (keep - self.base) as usize;
        self.buffer.copy_within(dropped.., 0);
        (self.base, self.filled) = (keep, self.filled - dropped);
        // One byte past the limit shows that a record is over it.
        let most = ((record - keep) as usize).saturating_add(self.record_bytes).saturating_add(1);
        let len = (self.filled + self.filled / 2).min(most).max(self.filled + 1);
        let len = len.max(self.buffer_bytes);
        if len > self.buffer.len() || len < self.buffer.len() / 4 {
            self.buffer.reserve_exact(len.saturating_sub(self.buffer.len()));
            self.buffer.resize(len, 0);
            self.buffer.shrink_to_fit();
        }
    }
}
