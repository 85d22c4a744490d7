//! Bodies of whole records, and what every format needs to cut a stream into them.

use std::io::{self, BufRead, BufReader, Read};

use chsink_crds::spec::SinkSpec;

use super::Format;
use super::csv::NeedsSchema;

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
    /// The place of its table among the spec's, where the input gives one.
    pub table: Option<usize>,
}

impl Chunk {
    /// All of an input.
    pub fn new(body: Vec<u8>, format: Format) -> Self {
        Self { body, format, first_line: 1, table: None }
    }
}

/// What decides where an input is cut.
#[derive(Clone)]
pub struct ChunkLimits {
    /// The input may pause, and what it has given should not wait for the rest.
    pub live: bool,
    /// The size to aim for.
    pub chunk_bytes: usize,
    pub record_bytes: usize,
    /// The most that compressed data may become at once.
    pub request_bytes: usize,
    /// A batch's limits. A chunk is never divided between batches.
    pub batch_rows: u64,
    pub batch_bytes: u64,
    /// All rows go to one table, whichever they name.
    pub table_is_named: bool,
    /// JSON may hold Debezium's tombstones.
    pub tombstones: bool,
    /// The fields that the table takes, if it is known.
    pub fields: Option<Vec<String>>,
}

impl ChunkLimits {
    pub fn of(spec: &SinkSpec) -> Self {
        Self {
            live: false,
            chunk_bytes: CHUNK_BYTES,
            record_bytes: spec.ingest.max_record_bytes.0 as usize,
            request_bytes: spec.ingest.max_request_bytes.0 as usize,
            batch_rows: spec.batch.max_rows,
            batch_bytes: spec.batch.max_bytes.0,
            table_is_named: false,
            tombstones: spec.tables.iter().any(|table| table.is_debezium()),
            fields: None,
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
pub struct Pending<'a, R> {
    input: BufReader<R>,
    chunk_limits: &'a ChunkLimits,
    /// Records may be pending that the last cut did not reach.
    after_cut: bool,
    pub bytes: Vec<u8>,
    pub ended: bool,
}

impl<'a, R: Read> Pending<'a, R> {
    pub fn new(input: R, chunk_limits: &'a ChunkLimits) -> Self {
        let input = BufReader::with_capacity(READ_BYTES, input);
        Self { input, chunk_limits, after_cut: false, bytes: Vec::new(), ended: false }
    }

    /// Reads until `find` makes something of the pending bytes, or the input ends. They begin on
    /// `line`, and it is an error if they outgrow a record first.
    pub fn read_until<T>(
        &mut self,
        line: u64,
        mut find: impl FnMut(&[u8]) -> Option<T>,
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
            if let Some(found) = find(&self.bytes) {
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
        self.after_cut = self.chunk_limits.live;
        let rest = self.bytes.split_off(len);
        std::mem::replace(&mut self.bytes, rest)
    }

    /// Reads until `wanted` bytes are pending, or the input pauses or ends.
    pub fn fill(&mut self, wanted: usize) -> io::Result<()> {
        self.bytes.reserve_exact(wanted.saturating_sub(self.bytes.len()));
        while self.bytes.len() < wanted && !self.ended {
            let ready = self.input.fill_buf()?;
            let (len, paused) =
                (ready.len().min(wanted - self.bytes.len()), ready.len() < READ_BYTES);
            self.bytes.extend_from_slice(&ready[..len]);
            self.input.consume(len);
            self.ended = len == 0;
            if paused && self.chunk_limits.live && self.bytes.len() < self.chunk_limits.chunk_bytes
            {
                break;
            }
        }
        Ok(())
    }
}
