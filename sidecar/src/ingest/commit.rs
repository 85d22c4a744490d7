//! Making checked requests durable, and the receipt that says what became of their rows.

use std::sync::Arc;

use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;

use super::lane::Committed;
use super::{CheckedRequest, Lanes, Refusal};
use crate::delivery::LateRejections;
use crate::spill::RecordRange;

/// A request that is synced.
pub struct Receipt {
    pub table: TableId,
    /// The numbers that its records have in their batch.
    records: RecordRange,
    /// In record order. These records are numbered within the request.
    pub rejected: Vec<Rejected>,
    /// Whether the rows have been held to the table.
    pub checked: bool,
    /// How many of the accepted records change nothing, such as tombstones.
    pub unchanging: usize,
    /// As in the [`Request`](super::Request).
    pub routed_lines: Option<Arc<[u64]>>,
    /// `None` once there is nothing more to wait for.
    late_rejections: Option<LateRejections>,
}

/// Returns once the request is on the disk. After a refusal it may be offered again.
pub async fn commit(lanes: &Lanes, request: &Arc<CheckedRequest>) -> Result<Receipt, Refusal> {
    let CheckedRequest { table, entry, .. } = &**request;
    let mut receipt = Receipt {
        table: table.clone(),
        records: 0..0,
        rejected: request.rejected.clone(),
        checked: !entry.unchecked,
        unchanging: entry.unchanging.iter().map(RecordRange::len).sum(),
        routed_lines: request.routed_lines.clone(),
        late_rejections: None,
    };
    if !entry.records.is_empty() {
        let Committed { records, late_rejections } =
            lanes.of(table).commit(Arc::clone(request)).await?;
        receipt.records = records;
        receipt.late_rejections = Some(late_rejections);
        lanes.resources().meters.unknown_fields(table, request.unknown_fields.clone());
    }
    Ok(receipt)
}

/// Refuses requests for several tables unless the spill has room for all of them just now.
pub(super) fn require_room(lanes: &Lanes, requests: &[Arc<CheckedRequest>]) -> Result<(), Refusal> {
    let capacity = lanes.config().spill_capacity();
    let mut bytes = 0;
    for request in requests {
        bytes += request.spill_bytes();
        if bytes > capacity.of_one_table() {
            return Err(Refusal::LargerThanSpill);
        }
        let room = lanes.resources().spill.room_for(&request.table, &capacity);
        if bytes > room.bytes {
            return Err(Refusal::Full(room.limit));
        }
    }
    Ok(())
}

impl Receipt {
    pub fn accepted(&self) -> usize {
        self.records.len() - self.rejected.len()
    }

    /// Waits until each row is stored or rejected. Returns the rows that were rejected meanwhile,
    /// and adds them to `rejected` too.
    pub async fn settled(&mut self) -> Vec<Rejected> {
        let Some(receiver) = &mut self.late_rejections else { return Vec::new() };
        let of_batch = receiver.wait_for(Option::is_some).await.ok().and_then(|late| late.clone());
        // A batch is dropped unfinished only when the process stops. Its rows are not settled then.
        let Some(of_batch) = of_batch else { return std::future::pending().await };

        let first_own = of_batch.partition_point(|row| row.record < self.records.start);
        let mut new = Vec::new();
        for row in of_batch[first_own..].iter().take_while(|row| row.record < self.records.end) {
            let record = row.record - self.records.start;
            if self.rejected.binary_search_by_key(&record, |known| known.record).is_err() {
                new.push(Rejected { record, ..row.clone() });
            }
        }
        self.rejected.extend(new.iter().cloned());
        self.rejected.sort_by_key(|row| row.record);
        self.checked = true;
        self.late_rejections = None;
        new
    }
}
