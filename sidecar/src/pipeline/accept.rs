//! A request's way in: checked on a pipeline thread, then synced by its table's lane.

use std::sync::Arc;

use chsink_core::encoder::{self, Block, Findings, ReadLimits, Rejected, Unacceptable};
use chsink_core::reader::changelog::is_among;
use chsink_core::reader::{Chunk, Format};
use chsink_core::schema::TableId;
use chsink_crds::report::Problem;
use chsink_crds::spec::OnBadRow;
use jiff::Timestamp;

use super::lane::Awaited;
use super::{Sink, status};
use crate::runtime::memory::{Busy, Reservation};
use crate::runtime::threads::compute;
use crate::spill::{
    Checksummed, Fate, Full, RecordRange, RejectedRange, RequestEntry, WriteFailed,
};
use crate::workers::{Shared, input};

/// Each rejected row costs memory and a dead letter, far beyond what its bytes cost the producer.
const MOST_REJECTED: usize = 100_000;
/// More than these are read only with memory reserved for all that are allowed.
const FEW_REJECTED: usize = 100;
const BYTES_PER_REJECTED: usize = 1024;
/// Any of them may be rejected later, when the request can no longer be refused.
const MOST_UNCHECKED: u32 = 500_000;
/// Columns may be this much larger than their input before they are let go.
const LEAST_BLOCK_BYTES: usize = 8 << 20;
/// So much JSON takes less time to read than to hand to another thread and back.
const BRIEF_BYTES: usize = 8 << 10;

pub struct Request {
    pub chunk: Chunk,
    /// The file that it came from.
    pub source: Option<String>,
    /// `None` where the caller bounds its requests itself.
    pub memory: Option<Reservation>,
}

/// A request that is ready for the spill.
pub struct CheckedRequest {
    table: TableId,
    /// Its records are numbered from zero.
    pub(super) data: RequestEntry,
    pub(super) body: Checksummed<Vec<u8>>,
    pub(super) block: Option<Block>,
    rejected: Vec<Rejected>,
    letter_bytes: usize,
    unknown: Vec<(String, u64)>,
    memory: Option<Reservation>,
    /// What its block was charged as a spare, since it may have far more room than rows.
    spare_memory: Option<Reservation>,
    shared: Arc<Shared>,
}

impl Drop for CheckedRequest {
    fn drop(&mut self) {
        self.spare_memory = None;
        self.block.take().into_iter().for_each(|block| self.shared.spare_requests.keep(block));
    }
}

impl CheckedRequest {
    /// About what it takes in the spill, once its rejected rows are dead letters.
    pub(super) fn spill_bytes(&self) -> u64 {
        const BYTES_PER_ENTRY: usize = 256;
        const BYTES_PER_RUN: usize = 32;
        let notes = BYTES_PER_ENTRY * (1 + self.rejected.len())
            + self.data.format_bytes(self.rejected.len())
            + BYTES_PER_RUN * self.data.unchanging.len();
        (self.body.bytes.len() + notes + self.letter_bytes) as u64
    }

    pub fn is_overdrawn(&self) -> bool {
        self.memory.as_ref().is_some_and(Reservation::is_overdrawn)
    }

    pub fn first_line(&self) -> u64 {
        self.data.first_line
    }
}

/// Why nothing of a request was accepted.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("table {0:?} is not in this sink's spec")]
    UnknownTable(String),
    #[error(transparent)]
    Unacceptable(#[from] Unacceptable),
    #[error("onBadRow is Fail, and line {}: {}", .0.line, .0.cause)]
    BadRow(Box<Rejected>),
    #[error("onBadRow is Fail, so rows are refused until they can be checked: {}", .0.as_ref().map_or("the table has not been read yet", |problem| &problem.message))]
    Unchecked(Option<Problem>),
    #[error(
        "the request is larger than the spill can ever hold; send less at once, or raise spill.size"
    )]
    LargerThanSpill,
    /// What the body decodes to is beyond a limit.
    #[error("{0}")]
    TooLarge(String),
    #[error(transparent)]
    Full(Full),
    #[error("more than {MOST_REJECTED} rows are rejected; the first is on line {}: {}", .0.line, .0.cause)]
    TooManyRejected(Box<Rejected>),
    #[error(
        "a request may hold {MOST_UNCHECKED} rows until the table's schema is known; send less at once"
    )]
    TooManyUnchecked,
    #[error(transparent)]
    NeedsSchema(#[from] chsink_core::reader::csv::NeedsSchema),
    #[error(transparent)]
    Busy(#[from] Busy),
    #[error("chsink is stopping")]
    Stopping,
    /// Unless the write was undone, the rows may yet be delivered.
    #[error(transparent)]
    Write(Arc<WriteFailed>),
}

/// A request that is synced.
pub struct Receipt {
    records: RecordRange,
    /// Records are numbered within the request.
    pub rejected: Vec<Rejected>,
    pub checked: bool,
    /// How many of the accepted records change nothing, such as tombstones.
    pub unchanging: usize,
    outcome: Option<Awaited>,
}

impl Receipt {
    pub fn accepted(&self) -> usize {
        self.records.len() - self.rejected.len()
    }

    /// Waits until each row is stored or rejected. Returns those that were rejected meanwhile,
    /// which are added to `rejected` too.
    pub async fn settled(&mut self) -> Vec<Rejected> {
        let Some(outcome) = &mut self.outcome else { return Vec::new() };
        let late = outcome.wait_for(Option::is_some).await.ok().and_then(|late| late.clone());
        // The sender outlives its delivery unless the process is stopping.
        let Some(late) = late else { return std::future::pending().await };
        let from = late.partition_point(|row| row.record < self.records.start);
        let own = late[from..].iter().take_while(|row| row.record < self.records.end);
        let own =
            own.map(|row| Rejected { record: row.record - self.records.start, ..row.clone() });
        let known = |row: &Rejected| {
            self.rejected.binary_search_by_key(&row.record, |known| known.record).is_ok()
        };
        let new: Vec<_> = own.filter(|row| !known(row)).collect();
        self.rejected.extend(new.iter().cloned());
        self.rejected.sort_by_key(|row| row.record);
        (self.checked, self.outcome) = (true, None);
        new
    }
}

impl Sink {
    /// Holds each row to the table's schema, if that is known. A changelog's requests get their
    /// versions here, so one whose changes follow another's must wait until that is checked.
    pub async fn check(
        &self,
        name: &str,
        request: Request,
    ) -> Result<Arc<CheckedRequest>, Refusal> {
        self.check_as(Fate::Told, name, request).await
    }

    /// [`Self::check`], for a producer that cannot be told which rows are rejected.
    pub async fn check_untold(
        &self,
        name: &str,
        request: Request,
    ) -> Result<Arc<CheckedRequest>, Refusal> {
        self.check_as(Fate::Untold, name, request).await
    }

    async fn check_as(
        &self,
        letter: Fate,
        name: &str,
        request: Request,
    ) -> Result<Arc<CheckedRequest>, Refusal> {
        let config = self.config();
        let table = config.table_id(name);
        let spec = config.table(&table).ok_or_else(|| Refusal::UnknownTable(name.into()))?;
        let policy = spec.on_bad_row;
        let target = self.target(&table);
        let mut plan = target.plan_or_ask().await;

        let Request { chunk: Chunk { body, format, first_line, .. }, source, mut memory } = request;
        let received_at = Timestamp::now();
        let mut data = RequestEntry {
            records: 0..0,
            received_at,
            format,
            first_line,
            source,
            unchecked: false,
            first_version: None,
            unchanging: Vec::new(),
            rejected: Vec::new(),
        };
        let body = match spec.changelog {
            Some(changelog) => self.stamp(changelog.format, &mut data, body).await?,
            None => body,
        };
        let mut limits = ReadLimits {
            record_bytes: config.spec.ingest.max_record_bytes.0 as usize,
            rejected: FEW_REJECTED,
            block_bytes: LEAST_BLOCK_BYTES
                .max(2 * body.len())
                .min(self.core.workers.budget.block_bytes),
        };
        let spares = &self.core.workers.spare_requests;
        let spare = plan.as_ref().and_then(|plan| spares.take(plan, ..));
        let (block, spare_memory) = spare.map(|spare| (spare.block, spare.memory)).unzip();
        let block = block.or_else(|| plan.as_ref().map(|plan| spares.new_block(plan)));
        let (mut body, read) = encode(body, &data, block, limits).await;
        let (mut found, mut block) = read?;
        if !found.rejected.is_empty() {
            // The table may have been altered to take these rows.
            let fresh = target.fresh_plan().await;
            let altered = fresh.as_ref().map(Arc::as_ptr) != plan.as_ref().map(Arc::as_ptr);
            if altered || found.stopped && policy != OnBadRow::Fail {
                drop(block);
                if let Some(memory) = &mut memory {
                    let most = MOST_REJECTED.min(body.bytes.len() / 2);
                    memory.resize_soon(2 * body.bytes.len() + most * BYTES_PER_REJECTED).await?;
                }
                (plan, limits.rejected) = (fresh, MOST_REJECTED);
                let read;
                (body, read) =
                    encode(body.bytes, &data, plan.clone().map(Block::new), limits).await;
                (found, block) = read?;
            }
        }
        match (policy, found.rejected.first()) {
            (OnBadRow::Fail, _) if plan.is_none() => {
                return Err(Refusal::Unchecked(target.state().borrow().problem().cloned()));
            }
            (OnBadRow::Fail, Some(first)) => return Err(Refusal::BadRow(Box::new(first.clone()))),
            (_, Some(first)) if found.stopped => {
                return Err(Refusal::TooManyRejected(Box::new(first.clone())));
            }
            _ if plan.is_none() && found.records > MOST_UNCHECKED => {
                return Err(Refusal::TooManyUnchecked);
            }
            _ => {}
        }

        let fate = if policy == OnBadRow::Skip { Fate::Skipped } else { letter };
        let rejection = |Rejected { record, cause, .. }: &Rejected| RejectedRange {
            records: *record..record + 1,
            at: received_at,
            fate: fate.clone(),
            cause: cause.clone(),
        };
        (data.records, data.unchecked) = (0..found.records, plan.is_none());
        found.rejected.iter().for_each(|row| rejection(row).add_to(&mut data.rejected));
        if let Some(memory) = &mut memory {
            let rejected = found.rejected.len() * BYTES_PER_REJECTED;
            memory
                .try_resize(body.bytes.len() + block.as_ref().map_or(0, Block::memory) + rejected);
        }
        Ok(Arc::new(CheckedRequest {
            table,
            data,
            body,
            block,
            rejected: found.rejected,
            letter_bytes: if policy == OnBadRow::Skip { 0 } else { found.letter_bytes },
            unknown: found.unknown,
            memory,
            spare_memory,
            shared: Arc::clone(&self.core.workers),
        }))
    }

    /// Refuses requests for several tables unless the spill has room for them all just now.
    pub fn require_room(&self, requests: &[Arc<CheckedRequest>]) -> Result<(), Refusal> {
        let (capacity, mut bytes) = (status::capacity(&self.config()), 0);
        for request in requests {
            bytes += request.spill_bytes();
            match self.spill().room_for(&request.table, &capacity) {
                _ if bytes > capacity.of_one_table() => return Err(Refusal::LargerThanSpill),
                (room, full) if bytes > room => return Err(Refusal::Full(full)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns once the request is on the disk. After a refusal it may be offered again.
    pub async fn commit(&self, request: &Arc<CheckedRequest>) -> Result<Receipt, Refusal> {
        let CheckedRequest { table, data, rejected, unknown, .. } = &**request;
        let mut receipt = Receipt {
            records: 0..0,
            rejected: rejected.clone(),
            checked: !data.unchecked,
            unchanging: data.unchanging.iter().map(RecordRange::len).sum(),
            outcome: None,
        };
        if !data.records.is_empty() {
            let (records, outcome) = self.lane(table).commit(Arc::clone(request)).await?;
            (receipt.records, receipt.outcome) = (records, Some(outcome));
            self.meters().unknown_fields(table, unknown.clone());
        }
        Ok(receipt)
    }

    /// Has a table's open batch sent as soon as a worker is free.
    pub async fn hurry_table(&self, name: &str) {
        self.lane(&self.config().table_id(name)).hurry().await;
    }
}

type Read = Result<(Findings, Option<Block>), Unacceptable>;

/// Without a block, the records are only counted.
async fn encode(
    body: Vec<u8>,
    data: &RequestEntry,
    block: Option<Block>,
    limits: ReadLimits,
) -> (Checksummed<Vec<u8>>, Read) {
    let brief = body.len() <= BRIEF_BYTES && matches!(data.format, Format::Json(_));
    let data = data.clone();
    let work = move || {
        let body = Checksummed::new(body);
        let input = input(&data, &body.bytes);
        let read = match block {
            Some(mut block) => block
                .read(input, limits, |record| !is_among(&data.unchanging, record))
                .map(|found| {
                    let block = (!found.overflowed).then_some(block);
                    (found, block)
                }),
            None => encoder::count(input, limits).map(|found| (found, None)),
        };
        (body, read)
    };
    if brief { work() } else { compute(work).await }
}
