//! Rows that go to the spill together.

use std::io;
use std::time::Duration;

use arrow_array::{Array, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use chsink_crds::spec::SinkSpec;

use crate::reader::{Chunk, Cutting, Format, Framing, Kind};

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

#[derive(Clone)]
pub enum Piece {
    Lines { bytes: Vec<u8>, rows: usize },
    Batch(RecordBatch),
}

impl Piece {
    pub fn rows(&self) -> usize {
        match self {
            Self::Lines { rows, .. } => *rows,
            Self::Batch(batch) => batch.num_rows(),
        }
    }

    /// How many of its rows keep to `limits`, and at least one. Lines are posted within them.
    pub fn rows_within(&self, limits: Limits) -> usize {
        let Self::Batch(batch) = self else { return self.rows() };
        let size = |column: &dyn Array| {
            column.to_data().get_slice_memory_size().unwrap_or(column.get_array_memory_size())
        };
        let bytes: usize = batch.columns().iter().map(|column| size(column.as_ref())).sum();
        let rows = batch.num_rows().div_ceil(bytes.div_ceil(limits.bytes).max(1));
        rows.clamp(1, limits.rows)
    }

    /// Its first `count` rows, and the rest.
    pub fn split(self, count: usize) -> [Self; 2] {
        let count = count.min(self.rows());
        let rest = self.rows() - count;
        match self {
            Self::Lines { mut bytes, .. } => {
                let len = match rest {
                    0 => bytes.len(),
                    _ => {
                        memchr::memchr_iter(b'\n', &bytes).take(count).last().map_or(0, |at| at + 1)
                    }
                };
                let tail = bytes.split_off(len);
                [Self::Lines { bytes, rows: count }, Self::Lines { bytes: tail, rows: rest }]
            }
            Self::Batch(batch) => {
                [batch.slice(0, count), batch.slice(count, rest)].map(Self::Batch)
            }
        }
    }

    pub fn into_chunk(self, cutting: &Cutting) -> io::Result<Chunk> {
        match self {
            Self::Lines { bytes, .. } => Ok(Chunk::new(bytes, Format::Json(Framing::ByteLines))),
            Self::Batch(batch) => {
                Kind::Arrow.whole(ipc(&batch).map_err(io::Error::other)?, cutting)
            }
        }
    }
}

fn ipc(batch: &RecordBatch) -> Result<Vec<u8>, arrow_schema::ArrowError> {
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    stream.write(batch)?;
    stream.into_inner()
}
