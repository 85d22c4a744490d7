//! Rows that a writer has taken, and that go to the spill together as one request.

use std::io;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use chsink_core::reader::{ChunkError, ChunkLimits, Format, Framing, InputFormat, arrow};
use chsink_crds::spec::SinkSpec;

/// A compromise: each request costs a sync, but its bytes are in memory several times over.
const MAX_BYTES: u64 = 1 << 20;
/// Few enough that one request may have every row rejected.
const MAX_ROWS: u64 = 50_000;
const MAX_WAIT: Duration = Duration::from_millis(100);

/// The limits of one [`PendingRows`]. A request is never divided between batches, so these stay
/// within the limits of a batch.
#[derive(Clone, Copy)]
pub struct PendingLimits {
    pub rows: usize,
    pub bytes: usize,
    /// How long the first row waits for more.
    pub wait: Duration,
    pub record_bytes: usize,
}

impl PendingLimits {
    pub fn of(spec: &SinkSpec) -> Self {
        let batch = &spec.batch;
        let spill = spec.spill.size.0;
        Self {
            rows: batch.max_rows.min(MAX_ROWS) as usize,
            bytes: batch.max_bytes.0.min(MAX_BYTES).min(spill / 8).max(1) as usize,
            wait: batch.max_wait.0.min(MAX_WAIT),
            record_bytes: spec.ingest.max_record_bytes.0.min(spill / 2) as usize,
        }
    }
}

/// How pending rows are written. In either encoding, rows are added by appending their bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowEncoding {
    JsonLines,
    ArrowStreams,
}

impl RowEncoding {
    pub fn format(self) -> Format {
        match self {
            Self::JsonLines => Format::Json(Framing::ByteLines),
            Self::ArrowStreams => Format::Arrow(arrow::Options::Ipc),
        }
    }
}

pub struct PendingRows {
    pub encoding: RowEncoding,
    pub bytes: Vec<u8>,
    pub rows: usize,
}

impl PendingRows {
    /// Cuts an Arrow batch into parts within `limits`. The Arrow reader does the cutting, since
    /// a slice of a batch would carry the whole of each dictionary.
    pub fn cut(batch: &RecordBatch, limits: PendingLimits) -> Result<Vec<Self>, ChunkError> {
        let chunk_limits = ChunkLimits {
            chunk_bytes: limits.bytes,
            record_bytes: limits.record_bytes,
            batch_rows: limits.rows as u64,
            // The batch is in memory already.
            request_bytes: usize::MAX,
            ..ChunkLimits::of(&SinkSpec::default())
        };
        let mut stream = Vec::new();
        write_stream(batch, &mut stream).map_err(io::Error::other)?;
        let chunks: Vec<_> = InputFormat::Arrow
            .chunks(stream.as_slice(), &chunk_limits)
            .collect::<Result<_, _>>()?;
        // A chunk's rows end where the next chunk's start, so the chunks are taken from the last.
        let mut parts = Vec::with_capacity(chunks.len());
        let mut end = batch.num_rows();
        for chunk in chunks.into_iter().rev() {
            let start = chunk.first_line as usize - 1;
            parts.push(Self {
                encoding: RowEncoding::ArrowStreams,
                bytes: chunk.body,
                rows: end - start,
            });
            end = start;
        }
        parts.reverse();
        Ok(parts)
    }

    /// Returns the first `count` rows, and the rest.
    pub fn split(self, count: usize) -> Result<[Self; 2], ArrowError> {
        let Self { encoding, mut bytes, rows } = self;
        let (head, tail) = match encoding {
            RowEncoding::JsonLines => {
                let last = memchr::memchr_iter(b'\n', &bytes).take(count).last();
                let tail = bytes.split_off(last.map_or(0, |newline| newline + 1));
                (bytes, tail)
            }
            RowEncoding::ArrowStreams => split_streams(&bytes, count)?,
        };
        Ok([
            Self { encoding, bytes: head, rows: count },
            Self { encoding, bytes: tail, rows: rows - count },
        ])
    }
}

/// Rewrites Arrow streams as the streams of the first `count` rows, and the streams of the rest.
fn split_streams(mut streams: &[u8], mut count: usize) -> Result<(Vec<u8>, Vec<u8>), ArrowError> {
    let mut head = Vec::new();
    let mut tail = Vec::new();
    while !streams.is_empty() {
        for batch in StreamReader::try_new(&mut streams, None)? {
            let batch = batch?;
            let taken = count.min(batch.num_rows());
            count -= taken;
            write_stream(&batch.slice(0, taken), &mut head)?;
            write_stream(&batch.slice(taken, batch.num_rows() - taken), &mut tail)?;
        }
    }
    Ok((head, tail))
}

fn write_stream(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    if batch.num_rows() == 0 {
        return Ok(());
    }
    let mut stream = StreamWriter::try_new(out, batch.schema_ref())?;
    stream.write(batch)?;
    stream.finish()
}
