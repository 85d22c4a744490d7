//! The buffers of the last large batch, kept for the next one. The allocator would give them back to
//! the kernel, and taking them again page by page costs as much as compressing the rows.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Columns;
use crate::encoder::Block;
use crate::memory::Pool;
use crate::sync::lock;

/// The allocator reuses smaller ones by itself.
const LEAST_BYTES: usize = 1 << 20;
/// It holds memory of the budget, which other tables may want.
const KEPT_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Spare(Mutex<Option<(Columns, Instant)>>);

impl Spare {
    /// Offers a block that was granted `bytes`. One that left most of them unused is dropped, so that
    /// buffers shrink again when batches do.
    pub fn keep(&self, mut block: Block, bytes: usize, pool: &Pool) {
        let mut memory = pool.reservation();
        if block.memory() >= LEAST_BYTES.max(bytes / 2 + 1) && memory.try_resize(bytes) {
            block.clear();
            *lock(&self.0) = Some((Columns { block, memory }, Instant::now()));
        }
    }

    /// Empty columns that `rows` can join.
    pub fn columns_for(&self, rows: &Block, pool: &Pool) -> Columns {
        match lock(&self.0).take_if(|(spare, _)| spare.block.is_like(rows)) {
            Some((spare, _)) => spare,
            None => Columns { block: rows.empty(), memory: pool.reservation() },
        }
    }

    pub fn expire(&self) {
        lock(&self.0).take_if(|(_, since)| since.elapsed() > KEPT_FOR);
    }
}
