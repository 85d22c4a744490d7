//! Emptied blocks, kept so that their buffers serve again. New ones would have to be allocated,
//! grown by copying, and faulted in a page at a time.

use std::collections::VecDeque;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex};

use chsink_core::encoder::{Block, Plan};
use chsink_core::sync::lock;

use super::memory::{Columns, Pool};

/// The spare blocks are charged to a pool, but never take the last quarter of it.
pub struct Spares {
    pool: Pool,
    max_count: usize,
    /// Oldest first.
    kept: Mutex<VecDeque<Columns>>,
    /// For each plan, the buffer sizes of the last spare that was dropped to make room. With many busy
    /// tables most spares are dropped, and a new block of these sizes at least need not grow.
    capacities: Mutex<Vec<(Arc<Plan>, Vec<usize>)>>,
}

impl Spares {
    pub fn new(pool: Pool, max_count: usize) -> Self {
        Self { pool, max_count, kept: Mutex::default(), capacities: Mutex::default() }
    }

    /// Empties `block` and keeps it, in place of older ones if need be.
    pub fn keep(&self, mut block: Block) {
        let Some(bytes) = block.recycle().filter(|bytes| *bytes <= self.pool.bytes() / 4 * 3)
        else {
            return;
        };
        let mut memory = self.pool.reservation();
        while lock(&self.kept).len() >= self.max_count
            || !(self.pool.can_spare(bytes) && memory.try_resize(bytes))
        {
            let Some(mut oldest) = lock(&self.kept).pop_front() else { return };
            let mut capacities = lock(&self.capacities);
            capacities.retain(|(plan, _)| !oldest.block.is_of(plan));
            capacities.push((Arc::clone(oldest.block.plan()), oldest.block.capacities()));
        }
        lock(&self.kept).push_back(Columns { block, memory });
    }

    /// Takes the newest spare of `plan` whose size is within `bytes`. The newest is the likeliest to be
    /// in the processor's cache.
    pub fn take(&self, plan: &Arc<Plan>, bytes: impl RangeBounds<usize>) -> Option<Columns> {
        let mut kept = lock(&self.kept);
        let suits =
            |spare: &Columns| spare.block.is_of(plan) && bytes.contains(&spare.memory.bytes());
        kept.iter().rposition(suits).and_then(|newest| kept.remove(newest))
    }

    /// A block for when there is no spare to take.
    pub fn new_block(&self, plan: &Arc<Plan>) -> Block {
        let mut block = Block::new(Arc::clone(plan));
        if let Some((_, capacities)) = lock(&self.capacities).iter().find(|(of, _)| block.is_of(of))
        {
            block.reserve(capacities);
        }
        block
    }

    /// Drops all spares. Returns whether there were any.
    pub fn clear(&self) -> bool {
        lock(&self.capacities).clear();
        let kept = std::mem::take(&mut *lock(&self.kept));
        !kept.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use chsink_core::encoder::{BlockInput, InsertWriter, ReadLimits, RowDefaults};
    use chsink_core::schema::TableSchema;

    use super::*;
    use crate::runtime::memory::Budget;

    fn plan(of: &str) -> Arc<Plan> {
        let schema =
            TableSchema::of(&[("a", of), ("b", "Array(Tuple(x Nullable(UInt8), y String))")]);
        Arc::new(Plan::compile(&Default::default(), &schema).unwrap())
    }

    fn fill(mut block: Block, body: &str) -> Block {
        block.read(BlockInput::json(body), ReadLimits::NONE, |_| true).unwrap();
        block
    }

    fn of_text(plan: &Arc<Plan>, bytes: usize) -> Block {
        fill(Block::new(Arc::clone(plan)), &format!(r#"{{"a": "{}"}}"#, "x".repeat(bytes)))
    }

    fn spares(bytes: usize, max_count: usize) -> Spares {
        Spares::new(Budget::new(2 * bytes).columns, max_count)
    }

    #[test]
    fn a_spare_stores_what_a_new_block_does() {
        let rows = [
            r#"{"a": "first"}"#,
            r#"{"b": [{"Y": "kept", "stray": 1}, {"x": 2, "x": 3}]}"#,
            r#"{"a": "undone", "b": [{"x": 1}, {"x": 256}]}"#,
            r#"{"b": [], "a": "last"}"#,
        ];
        let plan = plan("String");
        let spares = spares(1 << 20, 1);
        let mut random = fastrand::Rng::with_seed(2);
        spares.keep(Block::new(Arc::clone(&plan)));
        for _ in 0..200 {
            let body: String = (0..random.u8(..9)).map(|_| rows[random.usize(..4)]).collect();
            let blocks = [Block::new(Arc::clone(&plan)), spares.take(&plan, ..).unwrap().block];
            let [new, used] = blocks.map(|block| {
                let mut block = fill(block, &body);
                let mut bytes = Vec::new();
                block.finish();
                InsertWriter::new(&block, 0..block.rows(), RowDefaults::Typed)
                    .write(&mut bytes)
                    .unwrap();
                (bytes, block)
            });
            assert_eq!(used.0, new.0, "{body}");
            spares.keep(used.1);
        }
    }

    #[test]
    fn a_spare_serves_only_its_own_plan_and_none_remembers_types() {
        let plans = ["String", "String", "Dynamic"].map(plan);
        let spares = spares(1 << 20, 9);
        spares.keep(of_text(&plans[0], 10));
        spares.keep(of_text(&plans[2], 10));
        assert_eq!(plans.map(|plan| spares.take(&plan, ..).is_some()), [true, false, false]);
    }

    #[test]
    fn spares_leave_a_quarter_of_their_pool_and_all_of_it_once_cleared() {
        let plan = plan("String");
        let spares = spares(1 << 20, 9);
        for _ in 0..9 {
            spares.keep(of_text(&plan, 200 << 10));
        }
        assert_eq!(lock(&spares.kept).len(), 3);
        assert!(spares.pool.reservation().try_resize(1 << 18));
        spares.clear();
        assert!(spares.pool.reservation().try_resize(1 << 20));
    }

    #[test]
    fn a_block_that_can_never_be_kept_drives_out_no_other() {
        let plan = plan("String");
        let spares = spares(1 << 20, 9);
        spares.keep(of_text(&plan, 100 << 10));
        spares.keep(of_text(&plan, 800 << 10));
        assert!(spares.take(&plan, 200 << 10..).is_none());
        assert!(spares.take(&plan, 100 << 10..).is_some());
    }

    #[test]
    fn a_new_block_has_the_room_of_the_one_that_gave_way() {
        let plans = ["String", "String"].map(plan);
        let spares = spares(1 << 20, 1);
        let mut first = of_text(&plans[0], 100 << 10);
        first.trim();
        let capacities = first.capacities();
        spares.keep(first);
        spares.keep(of_text(&plans[1], 10));
        assert_eq!(spares.new_block(&plans[0]).capacities(), capacities);
        assert_eq!(spares.new_block(&plans[1]).capacities().iter().sum::<usize>(), 0);
    }

    #[test]
    fn a_spare_is_charged_for_all_that_its_rows_took() {
        let mut block = fill(Block::new(plan("UInt8")), &r#"{"a": 1} {"b": []}"#.repeat(5000));
        let used = block.memory();
        assert!((used * 3 / 4..used * 5 / 4).contains(&block.recycle().unwrap()));
    }

    #[test]
    fn the_room_that_a_rejected_row_took_is_given_back() {
        let body = format!(r#"{{"a": "{}", "b": 5}}"#, "x".repeat(1 << 20));
        let mut block = fill(Block::new(plan("String")), &body);
        assert!(block.recycle().unwrap() < 4096);
    }
}
