//! The batch that a table's requests are joining.

use std::sync::Arc;

use chsink_crds::spec;
use tokio::time::Instant;

use super::accept::Prepared;
use crate::encoder::Block;
use crate::spill::{Batch, Records, WriteFailed};
use crate::workers::{Columns, Outcome, Shared};

/// Keeps record numbers within 32 bits whatever the spec says.
const MOST_ROWS: u64 = 1 << 30;

pub struct OpenBatch {
    pub batch: Batch,
    /// All of its rows, or none if memory was let go.
    pub columns: Option<Columns>,
    pub outcome: Outcome,
    pub opened: Instant,
    pub size: Size,
}

/// Records, and bytes of input.
#[derive(Clone, Copy, Default)]
pub struct Size {
    rows: u64,
    bytes: u64,
}

impl Size {
    pub fn with(self, request: &Prepared) -> Self {
        let (rows, bytes) = (request.data.records.len() as u64, request.body.bytes.len() as u64);
        Self { rows: self.rows + rows, bytes: self.bytes + bytes }
    }

    /// Compares the nearer of the two limits.
    pub fn against(self, limits: &spec::Batch) -> std::cmp::Ordering {
        self.rows.cmp(&limits.max_rows.min(MOST_ROWS)).max(self.bytes.cmp(&limits.max_bytes.0))
    }
}

impl OpenBatch {
    pub fn new(batch: Batch) -> Self {
        Self {
            batch,
            columns: None,
            outcome: Outcome::default(),
            opened: Instant::now(),
            size: Size::default(),
        }
    }

    /// Writes the requests with one sync, and only then lets their rows join the columns, which are
    /// kept while the budget of `shared` has room. Returns the records that each request became.
    pub fn write(
        &mut self,
        requests: &[Arc<Prepared>],
        shared: Option<&Shared>,
    ) -> Result<Vec<Records>, WriteFailed> {
        let mut next = self.batch.progress.records();
        let entries: Vec<_> = requests
            .iter()
            .map(|request| {
                let mut data = request.data.clone();
                data.renumber(next);
                next = data.records.end;
                (data, request.body.borrowed())
            })
            .collect();
        let records: Vec<_> = entries.iter().map(|(data, _)| data.records.clone()).collect();
        self.batch.append(entries)?;

        for (request, records) in requests.iter().zip(&records) {
            self.size = self.size.with(request);
            self.columns = self.join(request.block.as_ref(), records.start, shared);
        }
        Ok(records)
    }

    fn join(
        &mut self,
        rows: Option<&Block>,
        first_record: u32,
        shared: Option<&Shared>,
    ) -> Option<Columns> {
        let (kept, rows, Shared { budget, spare_batch, .. }) =
            (self.columns.take(), rows?, shared?);
        let mut columns = match first_record {
            0 => Columns { block: rows.empty(), memory: budget.columns.reservation() },
            _ => kept?,
        };
        // The batch before is emptied only after this one has begun.
        if let Some(mut spare) = spare_batch.take(rows.plan())
            && spare.memory.covers(2 * columns.block.memory())
            && spare.block.append(&columns.block, 0)
        {
            columns = spare;
        }
        // Joining can also pad columns that only one side supplied.
        let bytes = columns.block.memory_with(rows);
        if !columns.memory.covers(bytes) && !columns.memory.try_resize(bytes) {
            spare_batch.clear();
            columns.memory.try_resize(bytes).then_some(())?;
        }
        columns.block.append(rows, first_record).then_some(columns)
    }
}
