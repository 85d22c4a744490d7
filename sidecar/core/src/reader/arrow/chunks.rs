//! Makes chunks of an Arrow input: one of a request's whole body, or many of a file or pipe.

use std::io::Read;
use std::rc::Rc;

use super::array::{Array, FittingRows};
use super::batches::{DecodedBatch, DecodedBatches, MessageOutcome, StreamSchema};
use super::limits::{ExpansionBudget, MAX_BYTES};
use super::messages::IpcInput;
use super::{Options, write};
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, RecordTooLarge};

/// The limit on a chunk's rows. Without it, a chunk of tiny rows could hold more rows than may be
/// rejected at once.
const MAX_CHUNK_ROWS: u64 = 1 << 16;

/// Checks all of `body` against the limits, and keeps it as it was sent.
pub fn whole(body: Vec<u8>, chunk_limits: &ChunkLimits) -> Result<Chunk, ChunkError> {
    check(&body, chunk_limits).map(|()| Chunk::new(body, Format::Arrow(Options::Ipc)))
}

fn check(body: &[u8], chunk_limits: &ChunkLimits) -> Result<(), ChunkError> {
    let budget = ExpansionBudget::for_body(chunk_limits.request_bytes);
    let mut batches = DecodedBatches::new(IpcInput::body(body), budget);
    let max_weight = record_limit(chunk_limits);
    let mut line = 1;
    while let Some(DecodedBatch { rows, weight, .. }) = batches.next()? {
        // If the whole batch is within the limit for one record, each of its rows is too.
        let mut row = if weight > max_weight { 0 } else { rows.len };
        while row < rows.len {
            let fitting = rows.fitting(row, rows.len - row, max_weight);
            if fitting.count == 0 {
                return Err(too_large(line + row as u64, chunk_limits));
            }
            row += fitting.count;
        }
        line += rows.len as u64;
    }
    Ok(())
}

/// Cuts `input` into chunks, each a stream of one flat record batch. A chunk's size is then what
/// its rows really take, so the limits on a batch hold however the input was batched or encoded.
pub fn chunks<'a>(
    input: impl Read + 'a,
    chunk_limits: &'a ChunkLimits,
) -> impl Iterator<Item = Result<Chunk, ChunkError>> + 'a {
    let budget = ExpansionBudget::for_each_message(chunk_limits.request_bytes);
    let batches = DecodedBatches::new(IpcInput::pipe(input), budget);
    Chunks { batches, chunk_limits, batch: None, open: None, line: 1, ended: false, error: None }
}

struct Chunks<'a> {
    batches: DecodedBatches<'a>,
    chunk_limits: &'a ChunkLimits,
    batch: Option<BatchInProgress<'a>>,
    open: Option<OpenArrowChunk<'a>>,
    /// The number of the open chunk's first row, counted from 1.
    line: u64,
    ended: bool,
    /// An error that is held back until the rows that were read before it have been returned.
    error: Option<ChunkError>,
}

/// The record batch whose rows are being copied into chunks.
struct BatchInProgress<'a> {
    batch: DecodedBatch<'a>,
    /// The first row that is in no chunk yet.
    next_row: usize,
}

/// The chunk that is being filled.
struct OpenArrowChunk<'a> {
    schema: Rc<StreamSchema>,
    rows: Array<'a>,
    weight: u64,
}

impl Iterator for Chunks<'_> {
    type Item = Result<Chunk, ChunkError>;

    fn next(&mut self) -> Option<Self::Item> {
        if !self.ended {
            self.error = self.fill().err();
            self.ended |= self.error.is_some();
        }
        let Some(OpenArrowChunk { schema, rows, .. }) = self.open.take() else {
            return self.error.take().map(Err);
        };
        let chunk = Chunk::new(write::stream(&schema, &rows), Format::Arrow(Options::Ipc));
        let first_line = self.line;
        self.line += rows.len as u64;
        Some(Ok(Chunk { first_line, rows: Some(rows.len as u64), ..chunk }))
    }
}

impl Chunks<'_> {
    /// Adds rows to the open chunk until it is full, or the input pauses or ends.
    fn fill(&mut self) -> Result<(), ChunkError> {
        let chunk_limits = self.chunk_limits;
        let max_rows = chunk_limits.batch_rows.clamp(1, MAX_CHUNK_ROWS) as usize;
        let max_weight = chunk_limits.batch_bytes.min(chunk_limits.chunk_bytes as u64);
        let max_weight = max_weight.min(record_limit(chunk_limits));
        loop {
            self.batch.take_if(|current| current.next_row == current.batch.rows.len);
            let Some(BatchInProgress { batch, next_row }) = &mut self.batch else {
                if self.open.is_some()
                    && chunk_limits.may_pause
                    && !self.batches.messages.is_ready()
                {
                    return Ok(());
                }
                match self.batches.step()? {
                    MessageOutcome::Rows(batch) => {
                        self.batch = Some(BatchInProgress { batch, next_row: 0 });
                    }
                    MessageOutcome::NoRows => {}
                    MessageOutcome::EndOfInput => break,
                }
                continue;
            };
            // A chunk has only one schema.
            if let Some(open) = &self.open
                && open.schema.flat_message != batch.schema.flat_message
            {
                return Ok(());
            }
            let held_rows = self.open.as_ref().map_or(0, |open| open.rows.len);
            let held_weight = self.open.as_ref().map_or(0, |open| open.weight);
            let wanted = (max_rows - held_rows).min(batch.rows.len - *next_row);
            let mut fitting =
                batch.rows.fitting(*next_row, wanted, max_weight.saturating_sub(held_weight));
            if fitting.count == 0 {
                if held_rows > 0 {
                    return Ok(());
                }
                // A row that is larger than a chunk gets a chunk of its own.
                fitting = batch.rows.fitting(*next_row, 1, record_limit(chunk_limits));
            }
            let FittingRows { count, weight } = fitting;
            if count == 0 {
                return Err(too_large(self.line, chunk_limits));
            }
            let open = self.open.get_or_insert_with(|| OpenArrowChunk {
                schema: Rc::clone(&batch.schema),
                rows: Array::empty(&batch.schema.flat),
                weight: 0,
            });
            open.rows.extend(&batch.rows, *next_row..*next_row + count);
            open.weight += weight;
            *next_row += count;
        }
        self.ended = true;
        Ok(())
    }
}

/// The limit on the weight of one row.
fn record_limit(chunk_limits: &ChunkLimits) -> u64 {
    (MAX_BYTES / 2).min(chunk_limits.record_bytes as u64)
}

fn too_large(line: u64, chunk_limits: &ChunkLimits) -> ChunkError {
    RecordTooLarge { line, limit: record_limit(chunk_limits) as usize }.into()
}
