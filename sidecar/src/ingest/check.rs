//! Reading a request's rows against its table, and deciding whether the request may be accepted.

use std::sync::Arc;

use chsink_core::cause::CausePool;
use chsink_core::encoder::{self, Block, Findings, Plan, ReadLimits, Rejected, Unacceptable};
use chsink_core::reader::changelog::is_among;
use chsink_core::reader::{Chunk, Format};
use chsink_crds::report::Problem;
use chsink_crds::spec::OnBadRow;

use super::refusal::{MAX_REJECTED, MAX_UNCHECKED};
use super::versions::assign_versions;
use super::{CheckedRequest, Lanes, Refusal, Request};
use crate::runtime::memory::{Busy, Columns, Reservation};
use crate::runtime::spares::Spares;
use crate::runtime::this_pod;
use crate::runtime::threads::compute_unless;
use crate::spill::{Checksummed, Fate, RejectedRows, RequestEntry};

/// What a rejected row's own cause takes in memory, in all its copies on the way to the spill.
const BYTES_PER_CAUSE: usize = 1024;
/// JSON up to this size takes less time to read than to hand to another thread and back.
const MAX_INLINE_BYTES: usize = 8 << 10;

/// Holds each row to the table's schema, if that is known.
///
/// A changelog's records get their versions here. So if one request's changes follow another's, the
/// caller must let that other be checked first.
pub async fn check(lanes: &Lanes, request: Request) -> Result<Arc<CheckedRequest>, Refusal> {
    let Request {
        table: name,
        chunk,
        source,
        mut memory,
        is_told_of_rejections,
        routed_lines,
        key,
        sent,
        records_sent_before,
    } = request;
    let config = lanes.config();
    let table = config.table_id(&name);
    let spec = config.table(&table).ok_or(Refusal::UnknownTable(name))?;
    let policy = spec.on_bad_row;
    let resources = lanes.resources();
    let destination = lanes.of(&table).destination;
    let mut plan = destination.table.plan_or_ask().await;

    let Chunk { mut body, mut format, first_line, .. } = chunk;
    format.find_records_at(spec.records_at.as_deref());
    let mut entry = RequestEntry { key, sent, ..RequestEntry::new(format, first_line, source) };
    if let Some(changelog) = &spec.changelog {
        body = assign_versions(&resources.spill, &table, changelog, &mut entry, body).await?;
    }
    entry.pass_over(records_sent_before);
    let budget = &resources.budget;
    // A few bytes can fill many bytes of columns. Those are dropped if they outgrow this share.
    let share = (2 * body.len()).max(budget.block_bytes / 8).min(budget.block_bytes);
    let mut limits = ReadLimits {
        record_bytes: config.spec.ingest.max_record_bytes.0 as usize,
        // One bad row is enough to refuse the request then.
        rejected: if policy == OnBadRow::Fail { 0 } else { MAX_REJECTED },
        block_bytes: share,
        stops_when_full: false,
        row_bytes: share.min(budget.row_bytes),
    };
    let (block, spare_memory) = empty_block(&resources.spare_requests, plan.as_ref());
    let mut read = read_body(body, &entry, block, limits).await?;
    if !read.found.rejected.is_empty() {
        let is_charged = read.charge(&mut memory);
        if !is_charged {
            // Nothing may wait while it holds memory that it has not been granted.
            read = read.again_with_room(&mut memory, &entry, plan.as_ref(), limits).await?;
        }
        // The table may have been altered to take these rows.
        let fresh_plan = destination.table.fresh_plan().await;
        if fresh_plan.as_ref().map(Arc::as_ptr) != plan.as_ref().map(Arc::as_ptr) {
            plan = fresh_plan;
            read =
                read_body(read.into_body(), &entry, plan.clone().map(Block::new), limits).await?;
        }
    }
    if read.found.has_oversized_row && limits.row_bytes < budget.row_bytes {
        let body = read.into_body();
        limits.row_bytes = budget.row_bytes;
        let _turn = budget.large_row.acquire().await;
        read = read_body(body, &entry, plan.clone().map(Block::new), limits).await?;
        read.block = None;
    }
    if !read.charge(&mut memory) {
        return Err(Busy.into());
    }
    let ReadBody { body, found, block } = read;
    let checking = match plan {
        Some(_) => Checking::Done,
        None => Checking::Postponed(destination.problem()),
    };
    judge(&found, policy, checking)?;
    // Only a compressed format can hold more. Placing them on shards takes a byte for each.
    if found.records as usize > budget.request_bytes / 2 {
        return Err(Refusal::TooLarge(format!(
            "a request may hold {} rows under this memory limit; send less at once",
            budget.request_bytes / 2
        )));
    }

    entry.records = 0..found.records;
    entry.unchecked = plan.is_none();
    let fate = fate(policy, is_told_of_rejections);
    let mut rejected = RejectedRows::default();
    for Rejected { record, cause, .. } in &found.rejected {
        rejected.add(*record, cause);
    }
    entry.rejected = rejected.into_rejections(entry.received_at, &fate);
    Ok(Arc::new(CheckedRequest {
        table,
        entry,
        body,
        block,
        rejected: found.rejected,
        letter_bytes: if fate.is_dead_letter() { found.letter_bytes } else { 0 },
        unknown_fields: found.unknown,
        empty_rows: found.empty_rows,
        routed_lines,
        memory,
        spare_memory,
        resources: Arc::clone(resources),
    }))
}

/// Whether a request's rows were held to the table.
enum Checking {
    Done,
    /// The table is not known, because of this problem if there is one. The rows were only counted.
    Postponed(Option<Problem>),
}

/// Decides from what reading found whether a request may be accepted.
fn judge(found: &Findings, policy: OnBadRow, checking: Checking) -> Result<(), Refusal> {
    let first_rejected = found.rejected.first().cloned().map(Box::new);
    match (policy, checking, first_rejected) {
        (OnBadRow::Fail, Checking::Postponed(problem), _) => Err(Refusal::Unchecked(problem)),
        (OnBadRow::Fail, Checking::Done, Some(row)) => Err(Refusal::BadRow(row)),
        (_, _, Some(row)) if found.stopped => Err(Refusal::TooManyRejected(row)),
        (_, Checking::Postponed(_), _) if found.records > MAX_UNCHECKED => {
            Err(Refusal::TooManyUnchecked)
        }
        _ => Ok(()),
    }
}

/// What becomes of the rejected rows of a request that is accepted.
fn fate(policy: OnBadRow, is_told_of_rejections: bool) -> Fate {
    match policy {
        OnBadRow::Skip => Fate::Skipped,
        _ if is_told_of_rejections => Fate::Told,
        _ => Fate::Untold,
    }
}

/// A block for `plan`, if there is a plan. If the block is a spare, its reservation comes with it.
fn empty_block(spares: &Spares, plan: Option<&Arc<Plan>>) -> (Option<Block>, Option<Reservation>) {
    let Some(plan) = plan else { return (None, None) };
    match spares.take(plan, ..) {
        Some(Columns { block, memory }) => (Some(block), Some(memory)),
        None => (Some(spares.new_block(plan)), None),
    }
}

struct ReadBody {
    body: Checksummed<Vec<u8>>,
    found: Findings,
    /// `None` if there was no block to read into, or if it lacks rows or values.
    block: Option<Block>,
}

impl ReadBody {
    /// The memory that it needs without its block.
    fn needed_bytes(&self) -> usize {
        let rejected = self.found.rejected.len();
        self.body.bytes.len()
            + 2 * rejected * size_of::<Rejected>()
            + rejected.min(CausePool::MAX_CAUSES) * BYTES_PER_CAUSE
    }

    /// Has `memory` cover what was read, and drops the block if there is no room for that. Returns
    /// whether the rest is covered.
    fn charge(&mut self, memory: &mut Option<Reservation>) -> bool {
        let Some(memory) = memory else { return true };
        let block_bytes =
            self.block.as_ref().map_or(0, |block| block.memory() + block.fixed_memory());
        if memory.try_resize(self.needed_bytes() + block_bytes) || memory.is_overdrawn() {
            return true;
        }
        self.block = None;
        memory.try_resize(self.needed_bytes())
    }

    /// Drops what was found, waits for the memory that it needs, and reads the body again.
    async fn again_with_room(
        self,
        memory: &mut Option<Reservation>,
        entry: &RequestEntry,
        plan: Option<&Arc<Plan>>,
        limits: ReadLimits,
    ) -> Result<Self, Refusal> {
        let needed_bytes = self.needed_bytes();
        let body = self.into_body();
        if let Some(memory) = memory {
            memory.resize_soon(needed_bytes + body.len()).await?;
        }
        let mut read = read_body(body, entry, plan.cloned().map(Block::new), limits).await?;
        read.charge(memory);
        Ok(read)
    }

    fn into_body(self) -> Vec<u8> {
        self.body.bytes
    }
}

/// Reads `body` into `block`. Without a block, the records are only counted.
async fn read_body(
    body: Vec<u8>,
    entry: &RequestEntry,
    mut block: Option<Block>,
    limits: ReadLimits,
) -> Result<ReadBody, Unacceptable> {
    let is_quick = body.len() <= MAX_INLINE_BYTES && matches!(entry.format, Format::Json(_));
    let entry = entry.clone();
    let read = move || {
        let body = Checksummed::new(body);
        let input = entry.input(&body.bytes, this_pod());
        let found = match &mut block {
            Some(block) => {
                block.read(input, limits, |record| !is_among(&entry.unchanging, record))?
            }
            None => encoder::count(input, limits)?,
        };
        // A worker reads such a request again, and sees to what its rows await.
        let block = block.filter(|_| !found.overflowed && found.awaited.is_nothing());
        Ok(ReadBody { body, found, block })
    };
    compute_unless(is_quick, read).await
}

#[cfg(test)]
mod tests {
    use Checking::{Done, Postponed};
    use OnBadRow::{DeadLetter, Fail, Skip};
    use chsink_core::cause::Cause;
    use chsink_crds::report::Reason;

    use super::*;

    fn good(records: u32) -> Findings {
        Findings { records, ..Findings::default() }
    }

    fn one_bad() -> Findings {
        let row = Rejected { record: 1, line: 2, cause: Cause::new("it is bad").into() };
        Findings { rejected: vec![row], ..good(3) }
    }

    fn too_many_bad() -> Findings {
        Findings { stopped: true, ..one_bad() }
    }

    #[test]
    fn a_request_is_refused_only_for_these_findings() {
        let down = || Postponed(Some(Reason::Unreachable.because("it is down")));
        for (found, policy, checking, refusal) in [
            (good(3), Fail, Done, None),
            (good(MAX_UNCHECKED + 1), DeadLetter, Done, None),
            (one_bad(), DeadLetter, Done, None),
            (one_bad(), Skip, Done, None),
            (one_bad(), Fail, Done, Some("onBadRow is Fail, and line 2: it is bad")),
            (too_many_bad(), Fail, Done, Some("onBadRow is Fail, and line 2")),
            (too_many_bad(), DeadLetter, Done, Some("rows are rejected; the first is on line 2")),
            (too_many_bad(), Skip, down(), Some("rows are rejected; the first is on line 2")),
            (good(MAX_UNCHECKED), DeadLetter, down(), None),
            (one_bad(), DeadLetter, down(), None),
            (good(MAX_UNCHECKED + 1), Skip, down(), Some("until the table's schema is known")),
            (good(1), Fail, down(), Some("until they can be checked: it is down")),
            (one_bad(), Fail, Postponed(None), Some("the table has not been read yet")),
        ] {
            let judged = judge(&found, policy, checking).err().map(|refusal| refusal.to_string());
            match (&judged, refusal) {
                (None, None) => {}
                (Some(message), Some(part)) if message.contains(part) => {}
                _ => panic!("{found:?} under {policy:?}: expected {refusal:?}, got {judged:?}"),
            }
        }
    }

    #[test]
    fn a_dead_letter_counts_as_told_only_if_its_producer_was() {
        for (policy, is_told, expected) in [
            (DeadLetter, true, Fate::Told),
            (DeadLetter, false, Fate::Untold),
            (Skip, true, Fate::Skipped),
            (Skip, false, Fate::Skipped),
        ] {
            assert_eq!(fate(policy, is_told), expected, "{policy:?}, {is_told}");
        }
    }
}
