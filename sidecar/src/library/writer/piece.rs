//! Rows that go to the spill together.

use std::io;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use chsink_core::reader::{ChunkError, ChunkLimits, Format, Framing, InputFormat, arrow};
use chsink_crds::spec::SinkSpec;

/// Each piece costs a sync, and all of it is in memory several times over.
const MOST_BYTES: u64 = 1 << 20;
/// Within what one request may have rejected.
const MOST_ROWS: u64 = 50_000;
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// A piece is never divided between batches, so it keeps to their limits.
#[derive(Clone, Copy)]
pub struct Limits {
    pub rows: usize,
    pub bytes: usize,
    pub wait: Duration,
    pub record_bytes: usize,
}

impl Limits {
    pub fn of(spec: &SinkSpec) -> Self {
        let (batch, spill) = (&spec.batch, spec.spill.size.0);
        Self {
            rows: batch.max_rows.min(MOST_ROWS) as usize,
            bytes: batch.max_bytes.0.min(MOST_BYTES).min(spill / 8).max(1) as usize,
            wait: batch.max_wait.0.min(LONGEST_WAIT),
            record_bytes: spec.ingest.max_record_bytes.0.min(spill / 2) as usize,
        }
    }
}

/// Two pieces of one form make another when their bytes are joined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Lines,
    ArrowStreams,
}

impl Form {
    pub fn format(self) -> Format {
        match self {
            Self::Lines => Format::Json(Framing::ByteLines),
            Self::ArrowStreams => Format::Arrow(arrow::Options::Ipc),
        }
    }
}

pub struct Piece {
    pub form: Form,
    pub bytes: Vec<u8>,
    pub rows: usize,
}

impl Piece {
    /// The reader does the cutting, since a slice of a batch would carry all of a dictionary.
    pub fn cut(batch: &RecordBatch, limits: Limits) -> Result<Vec<Self>, ChunkError> {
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
        let mut end = batch.num_rows();
        let pieces = chunks.into_iter().rev().map(|chunk| {
            let start = chunk.first_line as usize - 1;
            let rows = std::mem::replace(&mut end, start) - start;
            Self { form: Form::ArrowStreams, bytes: chunk.body, rows }
        });
        let mut pieces: Vec<_> = pieces.collect();
        pieces.reverse();
        Ok(pieces)
    }

    /// Its first `count` rows, and the rest.
    pub fn split(self, count: usize) -> Result<[Self; 2], ArrowError> {
        let Self { form, mut bytes, rows } = self;
        let (head, tail) = match form {
            Form::Lines => {
                let last = memchr::memchr_iter(b'\n', &bytes).take(count).last();
                let tail = bytes.split_off(last.map_or(0, |newline| newline + 1));
                (bytes, tail)
            }
            Form::ArrowStreams => split_streams(&bytes, count)?,
        };
        Ok([
            Self { form, bytes: head, rows: count },
            Self { form, bytes: tail, rows: rows - count },
        ])
    }
}

fn split_streams(mut streams: &[u8], mut count: usize) -> Result<(Vec<u8>, Vec<u8>), ArrowError> {
    let (mut head, mut tail) = (Vec::new(), Vec::new());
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
