//! Input into bodies.

use std::io::Read;
use std::rc::Rc;

use super::array::Array;
use super::batches::{Batch, Batches, Schema, Step};
use super::limits::{Allowance, MOST_BYTES};
use super::messages::Input;
use super::{Options, write};
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, RecordTooLarge};

/// Rows of a few bytes would otherwise make a chunk with more than may be rejected at once.
const MOST_ROWS: u64 = 1 << 16;

/// Checks all of `body` against the limits, and keeps it as it was sent.
pub fn whole(body: Vec<u8>, chunk_limits: &ChunkLimits) -> Result<Chunk, ChunkError> {
    check(&body, chunk_limits).map(|()| Chunk::new(body, Format::Arrow(Options::Ipc)))
}

fn check(body: &[u8], chunk_limits: &ChunkLimits) -> Result<(), ChunkError> {
    let mut batches =
        Batches::new(Input::body(body), Allowance::for_body(chunk_limits.request_bytes));
    let (most, mut line) = (record_limit(chunk_limits), 1);
    while let Some(Batch { rows, weight, .. }) = batches.next()? {
        let mut row = if weight > most { 0 } else { rows.len };
        while row < rows.len {
            match rows.fitting(row, rows.len - row, most) {
                (0, _) => return Err(too_large(line + row as u64, chunk_limits)),
                (count, _) => row += count,
            }
        }
        line += rows.len as u64;
    }
    Ok(())
}

/// Each chunk is a stream of one flat record batch. Its size is then what its rows really take, so
/// the limits on a batch hold however the input was batched or encoded.
pub fn chunks<'a>(
    input: impl Read + 'a,
    chunk_limits: &'a ChunkLimits,
) -> impl Iterator<Item = Result<Chunk, ChunkError>> + 'a {
    let allowance = Allowance::for_each_message(chunk_limits.request_bytes);
    let batches = Batches::new(Input::pipe(input), allowance);
    Chunks { batches, chunk_limits, batch: None, open: None, line: 1, ended: false, error: None }
}

struct Chunks<'a> {
    batches: Batches<'a>,
    chunk_limits: &'a ChunkLimits,
    /// With the first of its rows that is in no chunk yet.
    batch: Option<(Batch<'a>, usize)>,
    open: Option<Open<'a>>,
    /// Of the open chunk's first row.
    line: u64,
    ended: bool,
    /// It follows the rows that were read before it.
    error: Option<ChunkError>,
}

struct Open<'a> {
    schema: Rc<Schema>,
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
        let Some(Open { schema, rows, .. }) = self.open.take() else {
            return self.error.take().map(Err);
        };
        let chunk = Chunk::new(write::stream(&schema, &rows), Format::Arrow(Options::Ipc));
        let first_line = self.line;
        self.line += rows.len as u64;
        Some(Ok(Chunk { first_line, ..chunk }))
    }
}

impl Chunks<'_> {
    /// Adds rows to the open chunk until it is full, or the input pauses or ends.
    fn fill(&mut self) -> Result<(), ChunkError> {
        let chunk_limits = self.chunk_limits;
        let most_rows = chunk_limits.batch_rows.clamp(1, MOST_ROWS) as usize;
        let most_weight = chunk_limits.batch_bytes.min(chunk_limits.chunk_bytes as u64);
        let most_weight = most_weight.min(record_limit(chunk_limits));
        loop {
            self.batch.take_if(|(batch, next)| *next == batch.rows.len);
            let Some((batch, next)) = &mut self.batch else {
                if self.open.is_some() && chunk_limits.live && !self.batches.messages.is_ready() {
                    return Ok(());
                }
                match self.batches.step()? {
                    Step::Batch(batch) => self.batch = Some((batch, 0)),
                    Step::Other => {}
                    Step::End => break,
                }
                continue;
            };
            let (held, used) = match &self.open {
                Some(open) if open.schema.flat_message != batch.schema.flat_message => {
                    return Ok(());
                }
                Some(open) => (open.rows.len, open.weight),
                None => (0, 0),
            };
            let wanted = (most_rows - held).min(batch.rows.len - *next);
            let fit = match batch.rows.fitting(*next, wanted, most_weight.saturating_sub(used)) {
                (0, _) if held > 0 => return Ok(()),
                (0, _) => batch.rows.fitting(*next, 1, record_limit(chunk_limits)),
                fit => fit,
            };
            let (count @ 1.., weight) = fit else { return Err(too_large(self.line, chunk_limits)) };
            let open = self.open.get_or_insert_with(|| Open {
                schema: Rc::clone(&batch.schema),
                rows: Array::empty(&batch.schema.flat),
                weight: 0,
            });
            open.rows.extend(&batch.rows, *next..*next + count);
            open.weight += weight;
            *next += count;
        }
        self.ended = true;
        Ok(())
    }
}

fn record_limit(chunk_limits: &ChunkLimits) -> u64 {
    (MOST_BYTES / 2).min(chunk_limits.record_bytes as u64)
}

fn too_large(line: u64, chunk_limits: &ChunkLimits) -> ChunkError {
    RecordTooLarge { line, limit: record_limit(chunk_limits) as usize }.into()
}
