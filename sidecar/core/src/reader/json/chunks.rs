//! Cuts a stream of JSON into bodies of whole records.

use std::io::Read;

use super::framing::{Events, Framing, last_boundary};
use crate::reader::chunks::Pending;
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, Lines};

pub struct Chunks<'a, R> {
    pending: Pending<'a, R>,
    in_array: bool,
    tombstones: bool,
    line: u64,
}

impl<'a, R: Read> Chunks<'a, R> {
    pub fn new(input: R, chunk_limits: &'a ChunkLimits) -> Self {
        Self {
            pending: Pending::new(input, chunk_limits),
            in_array: false,
            tombstones: chunk_limits.tombstones,
            line: 1,
        }
    }

    fn cut(&mut self) -> Result<Option<Chunk>, ChunkError> {
        let found = self
            .pending
            .read_until(self.line, |bytes| last_boundary(bytes, self.in_array, self.tombstones))?;
        let (cut, in_array) = found.unwrap_or((self.pending.bytes.len(), self.in_array));
        if cut == 0 {
            return Ok(None);
        }
        let framing = match (self.in_array, self.pending.ended) {
            (false, true) => Framing::Stream,
            (true, true) => Framing::ArrayEnd,
            (false, false) => Framing::Part,
            (true, false) => Framing::ArrayPart,
        };
        let (body, first_line) = (self.pending.cut(cut), self.line);
        (self.line, self.in_array) = (first_line + Lines::new(&body).before(cut), in_array);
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
