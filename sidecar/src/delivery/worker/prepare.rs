//! Making a piece's INSERT, from the columns in memory or from the file.

use std::sync::Arc;

use chsink_core::cause::Cause;
use chsink_core::encoder::Rejected;
use jiff::Timestamp;

use super::{EncodedRows, Worker, fate_of_bad_row};
use crate::catalog::TableSnapshot;
use crate::delivery::insert_request::InsertRequest;
use crate::delivery::reread::{Reread, RereadError, reread};
use crate::delivery::sealed_batch::SharedFile;
use crate::delivery::verdict::may_split_for_size;
use crate::runtime::threads::{blocking, compute};
use crate::spill::{ALL_RECORDS, Doubt, Entry, Fate, Piece, RejectedRange, Scope};

/// Only this many rejected rows of one reading are noted with their value. Without it, neighbours can
/// share one note, and their dead letters still have the whole record.
const MAX_VALUES_QUOTED: usize = 1000;
/// A smaller block is not kept as a spare, since the allocator reuses it well enough.
const MIN_SPARE_BYTES: usize = 4 << 20;

impl Worker {
    /// The piece's INSERT. `None` if the piece has no rows left, was split, or must be read again.
    pub(super) async fn prepare(
        &mut self,
        file: &SharedFile,
        piece: &Piece,
        doubt: Doubt,
        snapshot: &Arc<TableSnapshot>,
    ) -> Result<Option<InsertRequest>, RereadError> {
        let records = piece.records.clone();
        let in_memory = self.rows.take().filter(|rows| {
            rows.block.is_of(&snapshot.plan)
                && rows.records.start <= records.start
                && records.end <= rows.records.end
        });
        // Only a block that an open batch filled has the right size for the next open batch.
        let is_from_open_batch = in_memory.is_some() && self.scope == Scope::Whole;
        let mut rows = match in_memory {
            Some(rows) => rows,
            None => {
                let reread = self.reread(file, piece, doubt, snapshot).await?;
                if reread.overflowed {
                    self.split(file, piece).await;
                }
                if reread.overflowed || reread.stopped {
                    return Ok(None);
                }
                EncodedRows { block: reread.block, records: records.clone() }
            }
        };

        // The columns are kept after a split, or else each of its pieces would read the file.
        let is_after_split = records != ALL_RECORDS;
        let snapshot = Arc::clone(snapshot);
        let token = file.lock().await.progress.token(piece);
        let (insert, rows) = compute(move || {
            let insert = InsertRequest::new(&mut rows.block, &records, &token, &snapshot);
            let is_spare = is_from_open_batch && rows.block.memory() >= MIN_SPARE_BYTES;
            (insert, (is_after_split || is_spare).then_some(rows))
        })
        .await;
        let insert = insert?;
        if is_after_split {
            self.rows = rows;
            self.reserve_for_sending(insert.body.len());
        } else {
            self.reserve_for_sending(insert.body.len());
            if let Some(spare) = rows {
                let resources = Arc::clone(&self.resources);
                blocking(move || resources.spare_batch.keep(spare.block)).await;
            }
        }
        Ok((insert.rows > 0).then_some(insert))
    }

    /// Reserves just what the body and any kept columns take. Sending can take long, so an overdraft
    /// is given up if the pool of columns has room, or can be given room.
    fn reserve_for_sending(&mut self, body_bytes: usize) {
        loop {
            let bytes = body_bytes + self.rows.as_ref().map_or(0, |rows| rows.block.memory());
            if self.memory.try_resize(bytes) {
                return;
            }
            let mut among_columns = self.resources.budget.columns.reservation();
            if among_columns.try_resize(bytes) {
                self.memory = among_columns;
                return;
            }
            let has_freed_memory = self.resources.spare_batch.clear() || self.rows.take().is_some();
            if !has_freed_memory {
                return;
            }
        }
    }

    /// Encodes the piece from the file. Rows that no longer fit the table, or whose entry is damaged,
    /// are noted as rejected.
    pub(super) async fn reread(
        &mut self,
        file: &SharedFile,
        piece: &Piece,
        doubt: Doubt,
        snapshot: &TableSnapshot,
    ) -> Result<Reread, RereadError> {
        self.free_memory();
        let locked = file.lock().await;
        let input_bytes = locked.summary().bytes + locked.progress.packed_bytes;
        let waiting_rows = locked.progress.waiting_of(piece).count();
        drop(locked);
        self.memory.resize((input_bytes as usize).saturating_mul(2)).await;

        let may_split = may_split_for_size(doubt, waiting_rows);
        let block_bytes = if may_split { self.resources.budget.block_bytes } else { usize::MAX };
        let locked = Arc::clone(file).lock_owned().await;
        let piece = piece.clone();
        let plan = Arc::clone(&snapshot.plan);
        let mut reread = compute(move || reread(&locked, &piece, plan, block_bytes)).await?;

        let counted_while_placing = self.scope != Scope::Whole && snapshot.shard_key.is_some();
        if !counted_while_placing {
            let fields = std::mem::take(&mut reread.unknown_fields);
            self.resources.meters.unknown_fields(&self.table().id, fields);
        }
        let fate = fate_of_bad_row(file, snapshot, doubt).await;
        let rejections = take_rejections(&mut reread, &fate);
        if !rejections.is_empty() {
            self.note(file, Entry::Rejected(rejections)).await;
        }
        Ok(reread)
    }
}

/// Takes the rejected and the damaged rows out of `reread`. `fate` is for the rejected ones.
fn take_rejections(reread: &mut Reread, fate: &Fate) -> Vec<RejectedRange> {
    let at = Timestamp::now();
    let mut rejections = Vec::new();
    for (index, Rejected { record, mut cause, .. }) in reread.rejected.drain(..).enumerate() {
        if index >= MAX_VALUES_QUOTED {
            cause.value = None;
        }
        let rejection =
            RejectedRange { records: record..record + 1, at, fate: fate.clone(), cause };
        rejection.add_to(&mut rejections);
    }
    for records in reread.damaged.drain(..) {
        let cause = Cause::new("its entry in the spill is damaged, and was set aside");
        rejections.push(RejectedRange { records, at, fate: Fate::Damaged, cause });
    }
    rejections
}
