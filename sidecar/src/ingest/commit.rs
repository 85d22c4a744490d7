//! Making checked requests durable, and the receipt that says what became of their rows.

use std::sync::Arc;

use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use tokio::sync::watch;

use super::lane::Committed;
use super::{CheckedRequest, Lanes, Refusal};
use crate::delivery::LateRejections;
use crate::spill::{KeyRecord, RecordRange};

/// A receipt has the causes of only this many rows. The dead letters have the rest.
pub const MAX_LISTED: usize = 100;

/// A request that is synced.
pub struct Receipt {
    pub table: TableId,
    pub accepted: usize,
    pub rejected: usize,
    /// The first of the rejected rows. Their records are numbered within the request.
    pub first_rejected: Vec<Rejected>,
    /// Whether the rows have been held to the table.
    pub checked: bool,
    /// How many of the accepted records change nothing, such as tombstones.
    pub unchanging: usize,
    /// The rows of CSV that were skipped, since all their cells are empty.
    pub empty_rows: usize,
    /// As in the [`Request`](super::Request).
    pub routed_lines: Option<Arc<[u64]>>,
    pub pending: Pending,
    /// The request was a resend. The counts are those of the first one, and there are no causes.
    pub is_duplicate: bool,
}

/// A request's rows on their way to ClickHouse. It holds nothing for any one row.
#[derive(Default)]
pub struct Pending {
    /// The numbers that its records have in their batch.
    records: RecordRange,
    /// `None` if there is nothing to wait for.
    outcome: Option<watch::Receiver<Option<Arc<LateRejections>>>>,
}

/// The rows of a request that were rejected after it was accepted.
#[derive(Default)]
pub struct Settled {
    pub rejected: usize,
    /// Those whose causes are still in memory. Their records are numbered within the request.
    pub first_rejected: Vec<Rejected>,
}

/// Returns once the request is on the disk. After a refusal it may be offered again.
pub async fn commit(lanes: &Lanes, request: &Arc<CheckedRequest>) -> Result<Receipt, Refusal> {
    let CheckedRequest { table, entry, .. } = &**request;
    let mut receipt = Receipt {
        table: table.clone(),
        accepted: entry.records.len() - request.rejected.len(),
        rejected: request.rejected.len(),
        first_rejected: request.rejected.iter().take(MAX_LISTED).cloned().collect(),
        checked: !entry.unchecked,
        unchanging: entry.unchanging.iter().map(RecordRange::len).sum(),
        empty_rows: request.empty_rows,
        routed_lines: request.routed_lines.clone(),
        pending: Pending::default(),
        is_duplicate: false,
    };
    if !entry.records.is_empty() {
        receipt.pending = match lanes.of(table).commit(Arc::clone(request)).await? {
            Committed::Written { records, late_rejections } => {
                Pending { records, outcome: Some(late_rejections) }
            }
            Committed::Before(first) => return Ok(Receipt::of_resend(lanes, table, first)),
        };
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
        let room = lanes.resources().spill.possible_room_for(&request.table, &capacity);
        if bytes > room.bytes {
            return Err(Refusal::Full(room.limit));
        }
    }
    Ok(())
}

impl Pending {
    /// Waits until each row is stored or rejected.
    pub async fn settled(&mut self) -> Settled {
        let Some(outcome) = &mut self.outcome else { return Settled::default() };
        let of_batch = outcome.wait_for(Option::is_some).await.ok().and_then(|late| late.clone());
        // A batch is dropped unfinished only when the process stops. Its rows are not settled then.
        let Some(of_batch) = of_batch else { return std::future::pending().await };

        let first_own = of_batch.first.partition_point(|row| row.record < self.records.start);
        let own =
            of_batch.first[first_own..].iter().take_while(|row| row.record < self.records.end);
        let renumber =
            |row: &Rejected| Rejected { record: row.record - self.records.start, ..row.clone() };
        Settled {
            rejected: of_batch.records.range_cardinality(self.records.clone()) as usize,
            first_rejected: own.map(renumber).collect(),
        }
    }
}

impl Receipt {
    pub(super) fn of_resend(lanes: &Lanes, table: &TableId, first: KeyRecord) -> Self {
        lanes.resources().meters.duplicates(table).inc();
        Self {
            table: table.clone(),
            accepted: (first.records - first.rejected) as usize,
            rejected: first.rejected as usize,
            first_rejected: Vec::new(),
            checked: true,
            unchanging: first.unchanging as usize,
            empty_rows: 0,
            routed_lines: None,
            pending: Pending::default(),
            is_duplicate: true,
        }
    }

    /// Whether a request with these receipts was a resend as a whole.
    pub fn are_duplicates(receipts: &[Self]) -> bool {
        !receipts.is_empty() && receipts.iter().all(|receipt| receipt.is_duplicate)
    }

    /// Waits until each row is stored or rejected, and counts the rows that were rejected meanwhile.
    pub async fn settle(&mut self) {
        let Settled { rejected, first_rejected } = self.pending.settled().await;
        self.accepted -= rejected;
        self.rejected += rejected;
        self.first_rejected.extend(first_rejected);
        self.first_rejected.sort_by_key(|row| row.record);
        self.first_rejected.truncate(MAX_LISTED);
        self.checked = true;
    }
}
