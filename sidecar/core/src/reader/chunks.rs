//! Chunks, which are bodies of whole records, and what the formats share to cut a stream into them.

use std::io::{self, BufRead, BufReader, Read};

use chsink_crds::spec::SinkSpec;

use super::csv::NeedsSchema;
use super::{Format, Spelling};

/// The default size of a chunk: small enough that a body and its columns stay in the CPU's cache.
const CHUNK_BYTES: usize = 1 << 20;
/// The size of one read, which is what a full pipe holds. A shorter read means that the writer has
/// paused.
const READ_BYTES: usize = 1 << 16;

/// Converts `input` to UTF-8 from the encoding that its byte-order mark names, and drops the mark.
/// Input without a mark passes unchanged.
pub fn utf8(input: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Whole records, which read the same alone as they would in their stream.
pub struct Chunk {
    pub body: Vec<u8>,
    pub format: Format,
    /// The line of the input on which the body begins, from one.
    pub first_line: u64,
    /// The index of the chunk's table in the spec's list, if the input gives one.
    pub table: Option<usize>,
    /// How many rows the chunk has, if it was cut from a stream of Arrow.
    pub rows: Option<u64>,
}

impl Chunk {
    /// A chunk that holds all of an input.
    pub fn new(body: Vec<u8>, format: Format) -> Self {
        Self { body, format, first_line: 1, table: None, rows: None }
    }
}

/// What decides where an input is cut.
#[derive(Clone)]
pub struct ChunkLimits {
    /// Whether the input may pause, as a pipe does. The records read before a pause are then cut
    /// off at once, and do not wait for a full chunk.
    pub may_pause: bool,
    /// The size to aim for.
    pub chunk_bytes: usize,
    /// The size of the largest record allowed.
    pub record_bytes: usize,
    /// The most bytes that compressed data may expand to at once.
    pub request_bytes: usize,
    /// The limits of a batch. They bound a chunk too, since it is never divided between batches.
    pub batch_rows: u64,
    pub batch_bytes: u64,
    /// Whether the user named one table for all rows, so that table indexes in the input are
    /// ignored.
    pub table_is_named: bool,
    /// Whether JSON may hold Debezium's tombstones, which are records that are just `null`.
    pub tombstones: bool,
    /// The fields that the table takes, or `None` if the table has not been read yet.
    pub fields: Option<Vec<String>>,
    /// Whether there is no table, so that a header is found by its looks.
    pub guesses_header: bool,
    /// How far a header's names may be from the `fields`.
    pub spelling: Spelling,
}

impl ChunkLimits {
    pub fn of(spec: &SinkSpec) -> Self {
        Self {
            may_pause: false,
            chunk_bytes: CHUNK_BYTES,
            record_bytes: spec.ingest.max_record_bytes.0 as usize,
            request_bytes: spec.ingest.max_request_bytes.0 as usize,
            batch_rows: spec.batch.max_rows,
            batch_bytes: spec.batch.max_bytes.0,
            table_is_named: false,
            tombstones: spec.tables.iter().any(|table| table.is_debezium()),
            fields: None,
            guesses_header: false,
            spelling: Spelling::default(),
        }
    }

    #[cfg(test)]
    pub fn of_size(chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..Self::of(&SinkSpec::default()) }
    }
}

/// Why an input, or the rest of it, cannot be made into chunks.
#[derive(Debug, thiserror::Error)]
pub enum ChunkError {
    #[error(transparent)]
    RecordTooLarge(#[from] RecordTooLarge),
    /// The input may be sound, and can be tried again once the table's columns are known.
    #[error(transparent)]
    NeedsSchema(#[from] NeedsSchema),
    /// Decoding the input would take more memory than one request may.
    #[error("{0}")]
    InputTooLarge(String),
    /// The input breaks its format's rules in a way that costs more than one record.
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("record too large: the one on line {line} is larger than maxRecordBytes ({limit} bytes)")]
pub struct RecordTooLarge {
    pub line: u64,
    pub limit: usize,
}

/// What has been read of a stream and not yet cut off.
pub struct PendingInput<'a, R> {
    input: BufReader<R>,
    chunk_limits: &'a ChunkLimits,
    /// Whether live input was just cut. Whole records may still be pending then, so they are looked
    /// for before the next read, which could block.
    after_cut: bool,
    pub bytes: Vec<u8>,
    /// Whether the input has no more bytes to give.
    pub ended: bool,
}

impl<'a, R: Read> PendingInput<'a, R> {
    pub fn new(input: R, chunk_limits: &'a ChunkLimits) -> Self {
        let input = BufReader::with_capacity(READ_BYTES, input);
        Self { input, chunk_limits, after_cut: false, bytes: Vec::new(), ended: false }
    }

    /// Reads until `find` returns a value for the pending bytes. Returns `None` if the input ends
    /// first, and an error if the bytes first outgrow the limit on a record. `line` is where the
    /// pending bytes begin, for that error.
    pub fn read_until<T>(
        &mut self,
        line: u64,
        mut find: impl FnMut(&mut Vec<u8>) -> Option<T>,
    ) -> Result<Option<T>, ChunkError> {
        let &ChunkLimits { chunk_bytes, record_bytes, .. } = self.chunk_limits;
        let mut wanted = chunk_bytes;
        loop {
            if !std::mem::take(&mut self.after_cut) {
                self.fill(wanted)?;
            }
            if self.ended {
                return Ok(None);
            }
            if let Some(found) = find(&mut self.bytes) {
                return Ok(Some(found));
            }
            if self.bytes.len() > record_bytes.saturating_add(chunk_bytes) {
                return Err(RecordTooLarge { line, limit: record_bytes }.into());
            }
            wanted = wanted.max(self.bytes.len().saturating_mul(2));
        }
    }

    /// Takes the first `len` pending bytes.
    pub fn cut(&mut self, len: usize) -> Vec<u8> {
        self.after_cut = self.chunk_limits.may_pause;
        let rest = self.bytes.split_off(len);
        std::mem::replace(&mut self.bytes, rest)
    }

    /// Reads until `wanted` bytes are pending, or the input pauses or ends.
    pub fn fill(&mut self, wanted: usize) -> io::Result<()> {
        self.bytes.reserve_exact(wanted.saturating_sub(self.bytes.len()));
        while self.bytes.len() < wanted && !self.ended {
            let ready = self.input.fill_buf()?;
            let len = ready.len().min(wanted - self.bytes.len());
            let paused = ready.len() < READ_BYTES;
            self.bytes.extend_from_slice(&ready[..len]);
            self.input.consume(len);
            self.ended = len == 0;
            if paused
                && self.chunk_limits.may_pause
                && self.bytes.len() < self.chunk_limits.chunk_bytes
            {
                break;
            }
        }
        Ok(())
    }
}
