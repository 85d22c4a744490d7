//! The batch that a table's requests are joining.

use std::sync::Arc;

use chsink_core::encoder::Block;
use chsink_crds::spec;
use tokio::time::Instant;

use super::CheckedRequest;
use crate::delivery::{BatchOutcome, Resources};
use crate::runtime::memory::Columns;
use crate::spill::{BatchFile, RecordRange, WriteFailed};

/// Keeps record numbers within 32 bits, whatever the spec says.
const MAX_ROWS: u64 = 1 << 30;

pub struct OpenBatch {
    pub file: BatchFile,
    /// All of the batch's rows. `None` if some were not checked or found no memory, or delivery is stalled.
    pub columns: Option<Columns>,
    /// The columns are in the spare block of an earlier batch, and are charged for all of its room.
    is_in_spare: bool,
    /// What the columns of the table's last batch took, and so what these are likely to.
    expected_bytes: usize,
    pub outcome: BatchOutcome,
    pub opened: Instant,
    pub size: BatchSize,
}

/// Records, and bytes of input.
#[derive(Clone, Copy, Default)]
pub struct BatchSize {
    rows: u64,
    pub bytes: u64,
}

impl BatchSize {
    pub fn with(self, request: &CheckedRequest) -> Self {
        Self {
            rows: self.rows + request.entry.records.len() as u64,
            bytes: self.bytes + request.body.bytes.len() as u64,
        }
    }

    pub fn reaches(self, limits: &spec::Batch) -> bool {
        self.rows >= limits.max_rows.min(MAX_ROWS) || self.bytes >= limits.max_bytes.0
    }

    pub fn exceeds(self, limits: &spec::Batch) -> bool {
        self.rows > limits.max_rows.min(MAX_ROWS) || self.bytes > limits.max_bytes.0
    }
}

impl OpenBatch {
    pub fn new(file: BatchFile, expected_bytes: usize) -> Self {
        Self {
            file,
            columns: None,
            is_in_spare: false,
            expected_bytes,
            outcome: BatchOutcome::default(),
            opened: Instant::now(),
            size: BatchSize::default(),
        }
    }

    /// Writes the requests with one sync, and only then adds their rows to the columns. The columns
    /// are dropped if `resources` is `None` or has no memory for them. Returns the record numbers that
    /// each request got.
    pub fn write(
        &mut self,
        requests: &[Arc<CheckedRequest>],
        resources: Option<&Resources>,
    ) -> Result<Vec<RecordRange>, WriteFailed> {
        let mut next_record = self.file.progress.records();
        let mut entries = Vec::with_capacity(requests.len());
        for request in requests {
            let mut entry = request.entry.clone();
            entry.renumber(next_record);
            next_record = entry.records.end;
            entries.push((entry, request.body.borrowed()));
        }
        let ranges: Vec<_> = entries.iter().map(|(entry, _)| entry.records.clone()).collect();
        self.file.append(entries)?;

        for (request, records) in requests.iter().zip(&ranges) {
            self.size = self.size.with(request);
            self.columns = match (&request.block, resources) {
                (Some(rows), Some(resources)) => self.columns_with(rows, records.start, resources),
                _ => None,
            };
        }
        Ok(ranges)
    }

    /// Takes the columns and adds `rows`. Returns `None` if the result would lack some of the batch's rows.
    fn columns_with(
        &mut self,
        rows: &Block,
        first_record: u32,
        Resources { budget, spare_batch, .. }: &Resources,
    ) -> Option<Columns> {
        let mut columns = match first_record {
            0 => Columns { block: rows.empty(), memory: budget.columns.reservation() },
            _ => self.columns.take()?,
        };
        // A spare of at most twice the last batch's size is taken at once. A larger one waits until the rows
        // fill an eighth of it, or a trickle of rows would hold a large block. Once they fill half of a spare,
        // copying them would save little growing.
        let used = columns.memory.bytes();
        let largest = (8 * used).max(2 * self.expected_bytes);
        if !self.is_in_spare
            && let Some(mut spare) = spare_batch.take(rows.plan(), 2 * used..=largest)
            && spare.block.append(&columns.block, 0)
        {
            columns = spare;
            self.is_in_spare = true;
        }
        // If these rows fill other columns than the last batch did, the block outgrows its charge.
        let charged = columns.memory.bytes();
        if self.is_in_spare && columns.block.capacity() > Some(charged + charged / 4) {
            columns.block.trim();
            self.is_in_spare = false;
        }
        // This is more than the sum of the two, where a column that only one has must be padded.
        let mut bytes = columns.block.memory_with(rows);
        if self.is_in_spare {
            bytes = bytes.max(charged);
        }
        let fits = columns.memory.try_resize(bytes)
            || (spare_batch.clear() && columns.memory.try_resize(bytes));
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
        resources: Resources,
        open: OpenBatch,
        rows: u32,
    }

    impl Rig {
        fn new() -> Self {
            let schema = TableSchema::of(&[("a", "String"), ("b", "String")]);
            let plan = Arc::new(Plan::compile(&Default::default(), &schema).unwrap());
            let resources =
                Resources::new(Spill::new(FaultyDisk::new(0)), Budget::new(800 * ROW_BYTES))
                    .unwrap();
            // It has room to spare, so that it keeps just an eighth more than its rows.
            let mut spare = block(&plan, "a", 200);
            spare.clear();
            assert!(spare.append(&block(&plan, "a", 100), 0));
            resources.spare_batch.keep(spare);
            let open = OpenBatch::new(BatchFile::new(&resources.spill, TableId::default()), 0);
            Self { plan, resources, open, rows: 0 }
        }

        /// Adds rows one by one. Returns the batch's charge and its capacity, both counted in rows.
        fn add(&mut self, column: &str, rows: u32) -> (usize, usize) {
            for _ in 0..rows {
                let row = block(&self.plan, column, 1);
                self.open.columns = self.open.columns_with(&row, self.rows, &self.resources);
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
        assert_eq!(rig.add("a", 80), (112, 112));
    }

    #[test]
    fn a_batch_starts_in_a_spare_that_is_at_most_twice_as_large_as_the_last_batch() {
        for (last_rows, charged) in [(56, 1), (57, 112), (100, 112)] {
            let mut rig = Rig::new();
            rig.open.expected_bytes = last_rows * ROW_BYTES;
            assert_eq!(rig.add("a", 1).0, charged, "{last_rows}");
        }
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
