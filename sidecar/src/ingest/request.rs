//! A request, before and after it is checked.

use std::sync::Arc;

use chsink_core::encoder::{Block, Rejected};
use chsink_core::reader::Chunk;
use chsink_core::schema::TableId;

use crate::delivery::Resources;
use crate::runtime::memory::Reservation;
use crate::spill::{Checksummed, RequestEntry, RequestKey, SentPart};

/// Records for one table, as a producer sent them.
pub struct Request {
    /// The table's name in the spec.
    pub table: String,
    pub chunk: Chunk,
    /// The file that the records came from.
    pub source: Option<String>,
    /// `None` where the caller bounds the memory of its requests itself.
    pub memory: Option<Reservation>,
    /// Whether the producer is told which rows are rejected. ClickHouse's own protocol has no way to.
    pub is_told_of_rejections: bool,
    /// Set if the records were picked out of a body for several tables: each one's line in that body.
    pub routed_lines: Option<Arc<[u64]>>,
    pub key: Option<RequestKey>,
    /// How much of `source` is sent with this request.
    pub sent: Option<Box<SentPart>>,
    /// How many of the first records an earlier run has sent.
    pub records_sent_before: u32,
}

impl Request {
    pub fn new(table: &str, chunk: Chunk) -> Self {
        Self {
            table: table.into(),
            chunk,
            source: None,
            memory: None,
            is_told_of_rejections: true,
            routed_lines: None,
            key: None,
            sent: None,
            records_sent_before: 0,
        }
    }
}

/// A request that is ready for the spill.
pub struct CheckedRequest {
    pub(super) table: TableId,
    /// Its records are numbered from zero.
    pub(super) entry: RequestEntry,
    pub(super) body: Checksummed<Vec<u8>>,
    /// The good rows as columns. `None` if the table is not known, or if they took too much memory.
    pub(super) block: Option<Block>,
    /// In record order.
    pub rejected: Vec<Rejected>,
    /// What the rejected rows take as dead letters, beyond their bytes in the body.
    pub(super) letter_bytes: usize,
    /// The fields that matched no column, and how often.
    pub(super) unknown_fields: Vec<(String, u64)>,
    /// The rows of CSV that were skipped, since all their cells are empty.
    pub(super) empty_rows: usize,
    pub(super) routed_lines: Option<Arc<[u64]>>,
    pub(super) memory: Option<Reservation>,
    /// If the block was a spare, it keeps that charge, since it may have far more room than rows.
    pub(super) spare_memory: Option<Reservation>,
    pub(super) resources: Arc<Resources>,
}

/// The block becomes a spare for a later request.
impl Drop for CheckedRequest {
    fn drop(&mut self) {
        self.spare_memory = None;
        if let Some(block) = self.block.take() {
            self.resources.spare_requests.keep(block);
        }
    }
}

impl CheckedRequest {
    /// About how many bytes it takes in the spill, once its rejected rows are dead letters.
    pub(super) fn spill_bytes(&self) -> u64 {
        const BYTES_PER_ENTRY: usize = 256;
        const BYTES_PER_RANGE: usize = 32;
        /// Rejections are compressed when they are many.
        const BYTES_PER_REJECTION: usize = 32;
        let json_bytes = BYTES_PER_ENTRY
            + BYTES_PER_REJECTION * self.entry.rejected.len()
            + self.rejected.len()
            + self.entry.format_bytes(self.rejected.len())
            + BYTES_PER_RANGE * (self.entry.unchanging.len() + self.entry.order.parts());
        (self.body.bytes.len() + json_bytes + self.letter_bytes) as u64
    }

    pub(super) fn is_overdrawn(&self) -> bool {
        self.memory.as_ref().is_some_and(Reservation::is_overdrawn)
    }

    pub fn first_line(&self) -> u64 {
        self.entry.first_line
    }
}
