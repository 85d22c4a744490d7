//! Holds a block to its size while records are read into it.
//!
//! A record that supplies a new column pads that column for all earlier rows, and cannot stop halfway.
//! So once that could take the block past its size, the earlier rows are set aside. Further records go
//! into an empty block, whose rows join the others only if there is room.

use std::mem;

use super::Block;

/// The block is measured after about this many bytes, or after an eighth of its size if that is less.
const MEASURE_EVERY_BYTES: usize = 256 << 10;

pub struct BlockBound {
    max_bytes: usize,
    /// About how many bytes have been added since the block was measured.
    unmeasured: usize,
    earlier: Option<EarlierRows>,
    /// The block has been full, and keeps no more rows.
    is_discarding: bool,
}

struct EarlierRows {
    block: Block,
    /// How many of the body's records had been read when the last of them was added.
    records: u32,
}

/// The block can take no more. It has the rows of this many of the body's records.
pub struct Full(pub u32);

impl BlockBound {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, unmeasured: 0, earlier: None, is_discarding: false }
    }

    /// Counts bytes that were added to the block, and returns whether it is time to measure it.
    #[inline(always)]
    pub fn is_due_after(&mut self, bytes: usize) -> bool {
        self.unmeasured += bytes;
        self.unmeasured > MEASURE_EVERY_BYTES.min(self.max_bytes / 8)
    }

    /// Measures the block after `records` records of the body.
    pub fn measure(&mut self, block: &mut Block, records: u32) -> Result<(), Full> {
        self.unmeasured = 0;
        if self.is_discarding {
            block.clear();
        } else if let Some(mut earlier) = self.earlier.take() {
            if earlier.block.memory_with(block) > self.max_bytes || !earlier.block.append(block, 0)
            {
                *block = earlier.block;
                return Err(Full(earlier.records));
            }
            block.clear();
            self.earlier = Some(EarlierRows { records, ..earlier });
        } else if self.max_bytes < usize::MAX && block.memory_if_dense() > self.max_bytes {
            if block.memory() > self.max_bytes {
                return Err(Full(records));
            }
            let empty = block.empty();
            self.earlier = Some(EarlierRows { block: mem::replace(block, empty), records });
        }
        Ok(())
    }

    /// Drops the rows of a block that is full, and all that are read from now on.
    pub fn discard(&mut self, block: &mut Block) {
        *block = block.empty();
        self.is_discarding = true;
    }

    /// Measures the block a last time, and gives it back any rows that were set aside.
    pub fn finish(&mut self, block: &mut Block, records: u32) -> Result<(), Full> {
        self.measure(block, records)?;
        if let Some(earlier) = self.earlier.take() {
            *block = earlier.block;
        }
        Ok(())
    }
}
