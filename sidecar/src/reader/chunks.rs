//! Cuts a stream of any length into bodies of whole records.

use std::io::{self, BufRead, BufReader, Read};

use super::json::{self, Framing};
use super::{Format, Lines};

/// Small enough that a body and its columns stay in the processor's cache.
const CHUNK_BYTES: usize = 1 << 20;
/// What a full pipe holds. A shorter read means that the writer has paused.
const READ_BYTES: usize = 1 << 16;

/// Reads text as UTF-8, whichever Unicode encoding its byte-order mark names.
pub fn utf8(input: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Whole records, which read the same alone as they would in their stream.
pub struct Chunk {
    pub body: Vec<u8>,
    pub format: Format,
    pub first_line: u64,
}

pub struct Chunks<R> {
    input: BufReader<R>,
    /// The input may pause, and what it has given should not wait for the rest.
    live: bool,
    /// Records may be pending that the last cut did not reach.
    after_cut: bool,
    pending: Vec<u8>,
    ended: bool,
    in_array: bool,
    line: u64,
    chunk_bytes: usize,
    max_record_bytes: usize,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R, live: bool, max_record_bytes: usize) -> Self {
        let (pending, chunk_bytes) = (Vec::new(), CHUNK_BYTES);
        Self {
            input: BufReader::with_capacity(READ_BYTES, input),
            live,
            after_cut: false,
            pending,
            ended: false,
            in_array: false,
            line: 1,
            chunk_bytes,
            max_record_bytes,
        }
    }

    #[cfg(test)]
    pub fn of_size(self, chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..self }
    }

    /// The next chunk, or `None` at the end of the input.
    pub fn next(&mut self) -> io::Result<Option<Chunk>> {
        let mut wanted = self.chunk_bytes;
        let (cut, in_array) = loop {
            if !std::mem::take(&mut self.after_cut) {
                self.fill(wanted)?;
            }
            if self.ended {
                break (self.pending.len(), self.in_array);
            }
            if let Some(cut) = json::last_boundary(&self.pending, self.in_array) {
                break cut;
            }
            if self.pending.len() > self.max_record_bytes.saturating_add(self.chunk_bytes) {
                let (line, limit) = (self.line, self.max_record_bytes);
                return Err(io::Error::other(format!(
                    "the record on line {line} is larger than maxRecordBytes ({limit} bytes)"
                )));
            }
            wanted = wanted.max(self.pending.len().saturating_mul(2));
        };
        if cut == 0 {
            return Ok(None);
        }
        let framing = match (self.in_array, self.ended) {
            (false, true) => Framing::Stream,
            (true, true) => Framing::ArrayEnd,
            (false, false) => Framing::Part,
            (true, false) => Framing::ArrayPart,
        };
        let rest = self.pending.split_off(cut);
        let body = std::mem::replace(&mut self.pending, rest);
        let first_line = self.line;
        self.line = Lines::new(&body, first_line).at(cut);
        (self.in_array, self.after_cut) = (in_array, self.live);
        Ok(Some(Chunk { body, format: Format::Json(framing), first_line }))
    }

    /// Reads until `wanted` bytes are pending, or the input pauses or ends.
    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        self.pending.reserve_exact(wanted.saturating_sub(self.pending.len()));
        while self.pending.len() < wanted && !self.ended {
            let ready = self.input.fill_buf()?;
            let (len, paused) =
                (ready.len().min(wanted - self.pending.len()), ready.len() < READ_BYTES);
            self.pending.extend_from_slice(&ready[..len]);
            self.input.consume(len);
            self.ended = len == 0;
            if paused && self.live && self.pending.len() < self.chunk_bytes {
                break;
            }
        }
        Ok(())
    }
}
