//! Getting a piece's INSERT, from the columns in memory or from the file.

use std::io;
use std::sync::Arc;

use chsink_core::cause::Cause;
use chsink_core::encoder::{Block, Rejected};
use jiff::Timestamp;

use super::{Attempts, Delivery, SharedBatch};
use crate::runtime::threads::{blocking, compute};
use crate::spill::{ALL_RECORDS, Doubt, Entry, Fate, Piece, RecordRange, RejectedRange};
use crate::workers::TableSnapshot;
use crate::workers::payload::{self, Payload, Reread};

const MOST_VALUES_QUOTED: usize = 1000;
/// The allocator reuses smaller blocks well enough.
const LEAST_SPARE_BYTES: usize = 4 << 20;

impl Delivery {
    /// The piece's INSERT. `None` if the piece has no rows left, or had to be split.
    pub(super) async fn prepare(
        &mut self,
        batch: &SharedBatch,
        attempts: &Attempts,
        snapshot: &Arc<TableSnapshot>,
    ) -> io::Result<Option<Payload>> {
        let records = attempts.piece.records.clone();
        let covers = |(block, held): &(Block, RecordRange)| {
            block.is_of(&snapshot.plan) && held.start <= records.start && records.end <= held.end
        };
        let kept = self.block.take().filter(covers);
        let has_successor = kept.is_some() && self.shard.is_empty();
        let (mut block, held) = match kept {
            Some(kept) => kept,
            None => {
                let reread = self.reread(batch, &attempts.piece, attempts.doubt, snapshot).await?;
                if reread.overflowed {
                    self.split(batch, &attempts.piece).await;
                }
                if reread.overflowed || reread.stopped {
                    return Ok(None);
                }
                (reread.block, records.clone())
            }
        };
        // Columns are kept only for the pieces of a split, which would otherwise each read the file.
        let keep = records != ALL_RECORDS;
        let (table, snapshot) = (self.target.id.clone(), Arc::clone(snapshot));
        let (payload, block) = compute(move || {
            let payload = Payload::new(&mut block, &records, &table, &snapshot);
            let is_spare = has_successor && block.memory() >= LEAST_SPARE_BYTES;
            (payload, (keep || is_spare).then_some(block))
        })
        .await;
        let payload = payload?;
        let (block, spare) = if keep { (block, None) } else { (None, block) };
        self.block = block.map(|block| (block, held));
        self.hold_while_sending(payload.body.len());
        if let Some(spare) = spare {
            let shared = Arc::clone(&self.shared);
            blocking(move || shared.spare_batch.keep(spare)).await;
        }
        Ok((payload.rows > 0).then_some(payload))
    }

    /// Sending can take long, so it leaves the memory for reading files to other tables if it can.
    fn hold_while_sending(&mut self, body_bytes: usize) {
        let bytes = body_bytes + self.block.as_ref().map_or(0, |(block, _)| block.memory());
        let mut among_columns = self.shared.budget.columns.reservation();
        if self.memory.try_resize(bytes) {
            return;
        }
        if among_columns.try_resize(bytes) {
            self.memory = among_columns;
        } else if self.shared.spare_batch.clear() || self.block.take().is_some() {
            self.hold_while_sending(body_bytes);
        }
    }

    /// Encodes the piece from the file, and notes the rows that it has lost by that.
    pub(super) async fn reread(
        &mut self,
        batch: &SharedBatch,
        piece: &Piece,
        doubt: Doubt,
        snapshot: &TableSnapshot,
    ) -> io::Result<Reread> {
        self.let_go();
        let (bytes, several) = {
            let batch = batch.lock().await;
            let several = batch.progress.waiting_on(&piece.shard, &piece.records).nth(1).is_some();
            (batch.summary().bytes + batch.progress.packed_bytes, several)
        };
        self.memory.resize((bytes as usize).saturating_mul(2)).await;

        // A piece that was tried once has fitted, and may not be split for its size.
        let may_split = several && doubt == Doubt::None;
        let most = if may_split { self.shared.budget.block_bytes } else { usize::MAX };
        let (file, piece, plan) =
            (Arc::clone(batch).lock_owned().await, piece.clone(), Arc::clone(&snapshot.plan));
        let mut reread = compute(move || payload::reread(&file, &piece, plan, most)).await?;
        // Placing by a key has read the rows before, and counted these.
        if self.shard.is_empty() || snapshot.key.is_none() {
            self.shared.meters.unknown_fields(&self.target.id, std::mem::take(&mut reread.unknown));
        }

        let (fate, at) = (self.fate_of_bad_row(batch, snapshot, doubt).await, Timestamp::now());
        let mut lost = Vec::new();
        for (index, Rejected { record, mut cause, .. }) in reread.rejected.drain(..).enumerate() {
            // The letter keeps its record anyway, and rows without their value are noted as one.
            cause.value = cause.value.filter(|_| index < MOST_VALUES_QUOTED);
            RejectedRange { records: record..record + 1, at, fate: fate.clone(), cause }
                .add_to(&mut lost);
        }
        let cause = Cause::new("its entry in the spill is damaged, and was set aside");
        let damaged =
            |records| RejectedRange { records, at, fate: Fate::Damaged, cause: cause.clone() };
        lost.extend(reread.damaged.drain(..).map(damaged));
        if !lost.is_empty() {
            self.note(batch, Entry::Rejected(lost)).await;
        }
        Ok(reread)
    }
}
