//! Cuts a stream of JSON into bodies of whole records.

use std::io::Read;

use super::framing::{Events, Framing, JsonBoundary, last_boundary};
use super::zeros::drop_zeros;
use crate::reader::chunks::PendingInput;
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, Lines};

/// Takes all of an input as one chunk.
pub fn whole(mut body: Vec<u8>) -> Chunk {
    drop_zeros(&mut body);
    Chunk::new(body, Format::JSON)
}

pub struct Chunks<'a, R> {
    pending: PendingInput<'a, R>,
    /// Whether the next chunk begins inside an array of records.
    in_array: bool,
    /// Whether `null` is a record. See [`Events`].
    tombstones: bool,
    /// The line on which the next chunk begins.
    line: u64,
}

impl<'a, R: Read> Chunks<'a, R> {
    pub fn new(input: R, chunk_limits: &'a ChunkLimits) -> Self {
        Self {
            pending: PendingInput::new(input, chunk_limits),
            in_array: false,
            tombstones: chunk_limits.tombstones,
            line: 1,
        }
    }

    fn cut(&mut self) -> Result<Option<Chunk>, ChunkError> {
        let found = self.pending.read_until(self.line, |bytes| {
            drop_zeros(bytes);
            last_boundary(bytes, self.in_array, self.tombstones)
        })?;
        if found.is_none() {
            drop_zeros(&mut self.pending.bytes);
        }
        let end_of_input =
            JsonBoundary { offset: self.pending.bytes.len(), in_array: self.in_array };
        let boundary = found.unwrap_or(end_of_input);
        if boundary.offset == 0 {
            return Ok(None);
        }
        let framing = match (self.in_array, self.pending.ended) {
            (false, true) => Framing::Stream,
            (true, true) => Framing::ArrayEnd,
            (false, false) => Framing::Part,
            (true, false) => Framing::ArrayPart,
        };
        let body = self.pending.cut(boundary.offset);
        let first_line = self.line;
        self.line += Lines::new(&body).before(boundary.offset);
        self.in_array = boundary.in_array;
        let format = if self.tombstones {
            Format::JsonEvents(Events(framing))
        } else {
            Format::Json(framing)
        };
        Ok(Some(Chunk { first_line, ..Chunk::new(body, format) }))
    }
}

impl<R: Read> Iterator for Chunks<'_, R> {
    type Item = Result<Chunk, ChunkError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.cut().transpose()
    }
}
