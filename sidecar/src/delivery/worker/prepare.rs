//! Making a piece's INSERT, from the columns in memory or from the file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use chsink_core::cause::Cause;
use jiff::Timestamp;

use super::{EncodedRows, Worker, fate_of_bad_row};
use crate::catalog::TableSnapshot;
use crate::delivery::insert_request::InsertRequest;
use crate::delivery::reread::{Allowance, Reread, RereadError};
use crate::delivery::sealed_batch::SharedFile;
use crate::delivery::verdict::may_split_for_size;
use crate::runtime::threads::{blocking, compute};
use crate::spill::{ALL_RECORDS, Doubt, Entry, Fate, Piece, RecordSet, RejectedRange, Scope};

/// The least that a reading is allowed for its rows, however small its file is.
const MIN_ALLOWANCE_BYTES: usize = 256 << 10;
/// A smaller block is not kept as a spare, since the allocator reuses it well enough.
const MIN_SPARE_BYTES: usize = 4 << 20;

impl Worker {
    /// The piece's INSERT. `None` if the piece has no rows left, or was split or parked.
    pub(super) async fn prepare(
        &mut self,
        file: &SharedFile,
        piece: &Piece,
        doubt: Doubt,
        snapshot: &Arc<TableSnapshot>,
    ) -> Result<Option<InsertRequest>, RereadError> {
        let waiting = file.lock().await.progress.waiting_of(piece);
        let (mut rows, run) = self.rows_for(file, &waiting, doubt, snapshot).await?;
        // Reading may have rejected some.
        let waiting = file.lock().await.progress.waiting_of(piece);
        let may_split = may_split_for_size(doubt, waiting.len());
        if let Some(covered) = rows.covered.as_ref().filter(|_| !rows.covers(&waiting)) {
            if doubt != Doubt::None {
                drop(rows);
                return self.prepare_from_many_blocks(file, piece, doubt, snapshot).await;
            }
            let cut = waiting.intersection_len(covered);
            self.rows = Some(rows);
            self.split(file, piece, &[cut]).await;
            return Ok(None);
        }

        // Only a block that an open batch filled has the right size for the next open batch.
        let is_spare = rows.covered.is_none()
            && self.scope == Scope::Whole
            && rows.block.memory() >= MIN_SPARE_BYTES;
        let was_split = piece.records != ALL_RECORDS;
        let token = file.lock().await.progress.token(piece);
        let snapshot = Arc::clone(snapshot);
        let (insert, is_too_large, rows) = compute(move || {
            let insert = InsertRequest::new(&mut rows.block, run, &token, &snapshot)?;
            let is_too_large = may_split && snapshot.client.would_refuse(&insert.body);
            // The columns are kept after a split, or else each of its pieces would read the file.
            let rows = (was_split || is_too_large || is_spare).then_some(rows);
            io::Result::Ok((insert, is_too_large, rows))
        })
        .await?;
        if was_split || is_too_large {
            self.rows = rows;
            self.reserve_for_sending(insert.body.len());
        } else {
            self.reserve_for_sending(insert.body.len());
            if let Some(spare) = rows {
                let resources = Arc::clone(&self.resources);
                blocking(move || resources.spare_batch.keep(spare.block)).await;
            }
        }
        if is_too_large {
            self.split(file, piece, &[waiting.len() / 2]).await;
            return Ok(None);
        }
        Ok((insert.rows > 0).then_some(insert))
    }

    /// The INSERT of a piece that may be stored, and so must stay whole, but is too large for one block.
    async fn prepare_from_many_blocks(
        &mut self,
        file: &SharedFile,
        piece: &Piece,
        doubt: Doubt,
        snapshot: &Arc<TableSnapshot>,
    ) -> Result<Option<InsertRequest>, RereadError> {
        self.free_memory();
        let memory = self.resources.memory_for(&self.batch.name, usize::MAX).await?;
        let locked = Arc::clone(file).lock_owned().await;
        let waiting = locked.progress.waiting_of(piece);
        let token = locked.progress.token(piece);
        let allowance = self.full_allowance();
        let mut reread = Reread::new(&snapshot.plan);
        let made_for = Arc::clone(snapshot);
        let (insert, mut reread) = blocking(move || {
            let insert = InsertRequest::of_many_blocks(
                &locked,
                &waiting,
                &mut reread,
                allowance,
                &token,
                &made_for,
            );
            (insert, reread)
        })
        .await;
        self.memory = memory.into_reservation();
        match insert {
            Err(RereadError::Spill(error)) if error.kind() == io::ErrorKind::OutOfMemory => {
                let cause =
                    "its insert has grown too large for the memory limit; raise that, and replay";
                self.park(file, piece, Cause::new(cause)).await;
                Ok(None)
            }
            insert => {
                let insert = insert?;
                self.note_findings(file, &mut reread, doubt, snapshot).await?;
                self.reserve_for_sending(insert.body.len());
                Ok((insert.rows > 0).then_some(insert))
            }
        }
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

    /// Takes the columns of `records` from memory, or else encodes them from the file. They may then
    /// cover only the first of the records. Also returns the rows that are of those records.
    pub(super) async fn rows_for(
        &mut self,
        file: &SharedFile,
        records: &RecordSet,
        doubt: Doubt,
        snapshot: &TableSnapshot,
    ) -> Result<(EncodedRows, Range<usize>), RereadError> {
        if let Some(rows) = self.rows.take().filter(|rows| rows.block.is_of(&snapshot.plan))
            && let Some(run) = rows.run_of(records)
        {
            return Ok((rows, run));
        }
        let mut reread = self.reread(file, records, snapshot).await?;
        self.note_findings(file, &mut reread, doubt, snapshot).await?;
        let covered = Some(reread.covered(records));
        let run = 0..reread.block.rows();
        Ok((EncodedRows { block: reread.block, covered }, run))
    }

    /// A reading first gets memory in proportion to its file. Only if its rows outgrow that does it
    /// wait for the overdraft, and start again with all that the budget allows.
    async fn reread(
        &mut self,
        file: &SharedFile,
        records: &RecordSet,
        snapshot: &TableSnapshot,
    ) -> Result<Reread, RereadError> {
        let locked = file.lock().await;
        let input_bytes = (locked.summary().bytes + locked.progress.packed_bytes) as usize;
        drop(locked);
        let full = self.full_allowance();
        let share = input_bytes.max(MIN_ALLOWANCE_BYTES).min(full.block_bytes);
        let mut allowance =
            Allowance { block_bytes: share, row_bytes: share, decompressed_bytes: 0 };
        // The block, and the body that is made of it.
        let mut wanted_bytes = 2 * share;
        loop {
            self.free_memory();
            let memory = self.resources.memory_for(&self.batch.name, wanted_bytes).await?;
            let is_overdrawn = memory.is_overdrawn();
            if is_overdrawn {
                allowance = full;
            }
            let locked = Arc::clone(file).lock_owned().await;
            let records = records.clone();
            let mut reread = Reread::new(&snapshot.plan);
            let reread = blocking(move || {
                reread.read(&locked, &records, allowance, |_| Ok(false)).map(|()| reread)
            })
            .await?;
            if is_overdrawn || (reread.cut.is_none() && !reread.has_oversized_row) {
                self.memory = memory.into_reservation();
                return Ok(reread);
            }
            wanted_bytes = usize::MAX;
        }
    }

    fn full_allowance(&self) -> Allowance {
        let budget = &self.resources.budget;
        Allowance {
            block_bytes: budget.block_bytes,
            row_bytes: budget.row_bytes,
            decompressed_bytes: usize::MAX,
        }
    }

    /// Notes as rejected the rows that no longer fit the table, or whose entry is damaged. It does not
    /// wait for a full volume, since the caller holds the rows' memory.
    async fn note_findings(
        &mut self,
        file: &SharedFile,
        reread: &mut Reread,
        doubt: Doubt,
        snapshot: &TableSnapshot,
    ) -> io::Result<()> {
        let at = Timestamp::now();
        let fate = fate_of_bad_row(file, snapshot, doubt).await;
        let mut rejections = std::mem::take(&mut reread.rejected).into_rejections(at, &fate);
        let cause = Cause::new("its entry in the spill is damaged, and was set aside");
        let damaged = std::mem::take(&mut reread.damaged);
        rejections.extend(RejectedRange::of(damaged, at, &Fate::Damaged, &cause));
        if !rejections.is_empty() {
            self.try_to_note(file, Arc::new(Entry::Rejected(rejections))).await?;
        }
        let counted_while_placing = self.scope != Scope::Whole && snapshot.shard_key.is_some();
        if !counted_while_placing {
            let fields = std::mem::take(&mut reread.unknown_fields);
            self.resources.meters.unknown_fields(&self.table().id, fields);
        }
        Ok(())
    }
}
