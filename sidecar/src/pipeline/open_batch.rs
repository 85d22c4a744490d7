//! The batch that a table's requests are joining.

use std::sync::Arc;

use chsink_core::encoder::Block;
use chsink_crds::spec;
use tokio::time::Instant;

use super::accept::CheckedRequest;
use crate::spill::{BatchFile, RecordRange, WriteFailed};
use crate::workers::{Columns, Outcome, Shared};

/// Keeps record numbers within 32 bits whatever the spec says.
const MOST_ROWS: u64 = 1 << 30;

pub struct OpenBatch {
    pub batch: BatchFile,
    /// All of its rows, or none if memory was let go.
    pub columns: Option<Columns>,
    /// Its columns have the room of an earlier batch, and are charged for that.
    is_in_spare: bool,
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
    pub fn with(self, request: &CheckedRequest) -> Self {
        let (rows, bytes) = (request.data.records.len() as u64, request.body.bytes.len() as u64);
        Self { rows: self.rows + rows, bytes: self.bytes + bytes }
    }

    /// Compares the nearer of the two limits.
    pub fn against(self, limits: &spec::Batch) -> std::cmp::Ordering {
        self.rows.cmp(&limits.max_rows.min(MOST_ROWS)).max(self.bytes.cmp(&limits.max_bytes.0))
    }
}

impl OpenBatch {
    pub fn new(batch: BatchFile) -> Self {
        Self {
            batch,
            columns: None,
            is_in_spare: false,
            outcome: Outcome::default(),
            opened: Instant::now(),
            size: Size::default(),
        }
    }

    /// Writes the requests with one sync, and only then lets their rows join the columns, which are
    /// kept while the budget of `shared` has room. Returns the records that each request became.
    pub fn write(
        &mut self,
        requests: &[Arc<CheckedRequest>],
        shared: Option<&Shared>,
    ) -> Result<Vec<RecordRange>, WriteFailed> {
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
        // The batch before is emptied only after this one has begun. Waiting also keeps a trickle of
        // rows from holding memory that other tables need.
        let used = columns.memory.bytes();
        if let Some(mut spare) = spare_batch.take(rows.plan(), 2 * used..=8 * used)
            && spare.block.append(&columns.block, 0)
        {
            (columns, self.is_in_spare) = (spare, true);
        }
        // Rows that fill other columns than the last batch did would add to its pages.
        let charged = columns.memory.bytes();
        if self.is_in_spare && columns.block.capacity() > Some(charged + charged / 4) {
            columns.block.trim();
            self.is_in_spare = false;
        }
        // Joining can also pad columns that only one side supplied.
        let bytes = columns.block.memory_with(rows).max(if self.is_in_spare { charged } else { 0 });
        let fits = columns.memory.try_resize(bytes)
            || spare_batch.clear() && columns.memory.try_resize(bytes);
        (fits && columns.block.append(rows, first_record)).then_some(columns)
    }
}

#[cfg(test)]
mod tests {
    use chsink_core::encoder::{BlockInput, Plan, ReadLimits};
    use chsink_core::schema::{TableId, TableSchema};

    use super::*;
    use crate::runtime::memory::Budget;
    use crate::spill::Spill;
    use crate::spill::faulty::FaultyDisk;

    const ROW_BYTES: usize = 10 << 10;

    /// A batch, and a spare of a hundred rows that filled column `a`.
    struct Rig {
        plan: Arc<Plan>,
        shared: Shared,
        open: OpenBatch,
        rows: u32,
    }

    impl Rig {
        fn new() -> Self {
            let schema = TableSchema::of(&[("a", "String"), ("b", "String")]);
            let plan = Arc::new(Plan::compile(&Default::default(), &schema).unwrap());
            let shared =
                Shared::new(Spill::new(FaultyDisk::new(0)), Budget::new(800 * ROW_BYTES)).unwrap();
            shared.spare_batch.keep(block(&plan, "a", 100));
            let open = OpenBatch::new(BatchFile::new(&shared.spill, TableId::default()));
            Self { plan, shared, open, rows: 0 }
        }

        /// Returns how many rows' worth the batch is then charged, and has room for.
        fn add(&mut self, column: &str, rows: u32) -> (usize, usize) {
            for _ in 0..rows {
                let row = block(&self.plan, column, 1);
                self.open.columns = self.open.join(Some(&row), self.rows, Some(&self.shared));
                self.rows += 1;
            }
            let Columns { block, memory } = self.open.columns.as_mut().unwrap();
            assert_eq!(block.rows_of(&(0..self.rows)), 0..self.rows as usize);
            (memory.bytes() / ROW_BYTES, block.capacity().unwrap() / ROW_BYTES)
        }
    }

    fn block(plan: &Arc<Plan>, column: &str, rows: usize) -> Block {
        let body = format!(r#"{{"{column}": "{}"}}"#, "x".repeat(ROW_BYTES)).repeat(rows);
        let mut block = Block::new(Arc::clone(plan));
        block.read(BlockInput::json(&body), ReadLimits::NONE, |_| true).unwrap();
        block
    }

    #[test]
    fn a_batch_moves_into_the_spare_once_it_is_an_eighth_as_large() {
        let mut rig = Rig::new();
        assert_eq!(rig.add("a", 10).0, 10);
        assert_eq!(rig.add("a", 10), (112, 112));
        assert_eq!(rig.add("a", 90), (112, 112));
    }

    #[test]
    fn a_batch_that_fills_other_columns_gives_the_spare_s_room_back() {
        let (charged, room) = Rig::new().add("b", 50);
        assert_eq!(charged, 50);
        assert!(room <= 100, "{room}");
    }

    #[test]
    fn a_spare_gives_way_to_another_table_s_batch() {
        let mut rig = Rig::new();
        rig.plan = Rig::new().plan;
        assert_eq!(rig.add("a", 390).0 / 10, 39);
    }
}
