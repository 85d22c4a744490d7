//! The batch that a table's requests are joining.

use std::sync::Arc;

use chsink_crds::spec;
use tokio::time::Instant;

use super::accept::Prepared;
use crate::encoder::Block;
use crate::memory::Pool;
use crate::spill::{Batch, Records, WriteFailed};
use crate::workers::{Columns, Outcome};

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
    /// kept while `pool` has room. Returns the records that each request became.
    pub fn write(
        &mut self,
        requests: &[Arc<Prepared>],
        pool: Option<&Pool>,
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
            self.columns = self.join(request.block.as_ref(), records.start, pool);
        }
        Ok(records)
    }

    fn join(
        &mut self,
        rows: Option<&Block>,
        first_record: u32,
        pool: Option<&Pool>,
    ) -> Option<Columns> {
        let (kept, rows, pool) = (self.columns.take(), rows?, pool?);
        let mut columns = match first_record {
            0 => Columns { block: rows.empty(), memory: pool.reservation() },
            _ => kept?,
        };
        // Joining can also pad columns that only one side supplied.
        let fits = columns.memory.try_resize(columns.block.memory_with(rows));
        (fits && columns.block.append(rows, first_record)).then_some(columns)
    }
}
