//! One batch's way into one shard, a piece at a time. Nothing here gives up.

mod attempt;
mod place;
mod prepare;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use chsink_core::cause::Cause;
use chsink_core::encoder::Block;
use chsink_crds::report::{Problem, Reason};
use futures_util::future::join_all;
use jiff::Timestamp;

use super::payload::{Columns, NeedsChangelog, Payload};
use super::shipment::SharedBatch;
use super::spares::Spares;
use super::{Outcome, Part, Shipment, TableSnapshot, TableWatch, backoff};
use crate::runtime::memory::{Budget, Reservation};
use crate::runtime::meters::Meters;
use crate::runtime::threads::blocking;
use crate::spill::{
    ALL_RECORDS, BatchFile, Doubt, Entry, Fate, Piece, RecordRange, RejectedRange, Spill,
};

/// What all deliveries use.
pub struct Shared {
    pub spill: Arc<Spill>,
    pub budget: Budget,
    pub meters: Meters,
    pub spare_requests: Spares,
    /// The last large batch's block, until its table's open batch moves into it.
    pub spare_batch: Spares,
}

impl Shared {
    pub fn new(spill: Arc<Spill>, budget: Budget) -> prometheus::Result<Self> {
        Ok(Self {
            spare_requests: Spares::new(budget.spare.clone(), 256),
            spare_batch: Spares::new(budget.columns.clone(), 1),
            spill,
            budget,
            meters: Meters::new()?,
        })
    }
}

pub struct Delivery {
    shared: Arc<Shared>,
    target: Arc<TableWatch>,
    shipment: Arc<Shipment>,
    /// With none, it delivers the whole batch, or places it if the spec has shards.
    shard: String,
    /// Failed attempts since the last success.
    failures: u32,
    /// The last failure suggests that grants or settings have changed.
    suspicious: bool,
    /// Encoded rows, and the records that they cover.
    block: Option<(Block, RecordRange)>,
    memory: Reservation,
}

/// The piece that is being sent.
struct Attempts {
    /// As the file has it, where the doubt is written down before each attempt.
    piece: Piece,
    /// This process has synced that. One that was killed may have written it and no more.
    noted: bool,
    /// The doubt that really remains.
    doubt: Doubt,
    refusals: u32,
    /// With the reading that it was made for.
    payload: Option<(Payload, Arc<TableSnapshot>)>,
    /// The last one failed in a way that another replica might not.
    replica_failed: bool,
}

/// Delivers a batch to all of its shards. Returns whether its file is closed too; if not, that is
/// tried again in the background.
pub async fn deliver(shared: &Arc<Shared>, target: &Arc<TableWatch>, batch: BatchFile) -> bool {
    let whole = Part::whole(batch.name.clone(), Outcome::default(), Some(batch), None);
    let shipment = Arc::clone(&whole.shipment);
    let run = |part| Delivery::run(Arc::clone(shared), Arc::clone(target), part);
    join_all(run(whole).await.into_iter().map(run)).await;
    !shipment.lingers.load(SeqCst)
}

impl Delivery {
    /// Returns once no row waits for `part`, or it has become the parts that it returns.
    pub async fn run(shared: Arc<Shared>, target: Arc<TableWatch>, part: Part) -> Vec<Part> {
        let Part { shipment, shard, batch, columns } = part;
        let (block, memory) = match columns {
            Some(Columns { block, memory }) => (Some((block, ALL_RECORDS)), memory),
            None => (None, shared.budget.replay.reservation()),
        };
        let mut this =
            Self { shared, target, shipment, shard, failures: 0, suspicious: false, block, memory };
        let batch = match batch {
            Some(batch) => Some(batch),
            None => this.load().await,
        };
        let parts = match &batch {
            Some(batch) => this.work(batch).await,
            None => Vec::new(),
        };
        this.let_go();
        this.report(None);
        this.shipment.end(batch, this.target.config().spec.retry.clone()).await;
        parts
    }

    async fn load(&mut self) -> Option<SharedBatch> {
        loop {
            match self.shipment.load(&self.shared.spill, &self.target.id).await {
                Ok(batch) => return batch,
                Err(error) => self.back_off(self.spill_problem(error)).await,
            }
        }
    }

    async fn work(&mut self, batch: &SharedBatch) -> Vec<Part> {
        let mut parts = Vec::new();
        loop {
            let piece = {
                let progress = &batch.lock().await.progress;
                if self.shard.is_empty() && progress.is_placed() {
                    let part = |(shard, _): (String, _)| {
                        let kept =
                            parts.extract_if(.., |part: &mut Part| part.shard == shard).next();
                        kept.unwrap_or_else(|| Part::of(&self.shipment, &shard))
                    };
                    return progress.waiting_by_shard().into_iter().map(part).collect();
                }
                progress.pieces(&self.shard).next()
            };
            match piece {
                None => return Vec::new(),
                Some(_) if self.must_place() => match self.place(batch).await {
                    Ok(with_columns) => parts = with_columns,
                    Err(problem) => {
                        self.let_go();
                        self.back_off(problem).await;
                    }
                },
                Some(piece) if piece.shard != self.shard => self.park_stray(batch, &piece).await,
                Some(piece) => self.deliver(batch, piece).await,
            }
        }
    }

    fn must_place(&self) -> bool {
        self.shard.is_empty() && self.target.config().is_sharded()
    }

    /// Returns once the piece is stored, split or rejected, or the spec has gained shards.
    async fn deliver(&mut self, batch: &SharedBatch, piece: Piece) {
        let (noted, refusals, payload, replica_failed) = Default::default();
        let mut attempts =
            Attempts { doubt: piece.doubt, piece, noted, refusals, payload, replica_failed };
        let mut in_a_row = 0;
        while let Err(problem) = self.attempt(batch, &mut attempts).await {
            if self.must_place() {
                let piece = Piece { doubt: attempts.doubt, ..attempts.piece };
                self.note(batch, Entry::Pieces(vec![piece])).await;
                break;
            }
            // Each replica gets its chance before the piece waits, or counts as failing.
            in_a_row += 1;
            let replica_failed = std::mem::take(&mut attempts.replica_failed);
            if replica_failed && self.target.can_fail_over(&self.shard, in_a_row) {
                continue;
            }
            in_a_row = 0;
            // Other shards and tables may be waiting for the overdraft.
            let out_of_retries = self.failures >= self.target.config().spec.retry.max_retries;
            if out_of_retries || self.memory.is_overdrawn() {
                attempts.payload = None;
                self.let_go();
            }
            self.back_off(problem).await;
        }
        self.failures = 0;
        self.report(None);
    }

    fn let_go(&mut self) {
        self.block = None;
        self.memory = self.shared.budget.replay.reservation();
    }

    fn report(&self, failure: Option<(Problem, bool)>) {
        self.target.report(&self.shard, &self.shipment.name.to_string(), failure);
    }

    async fn back_off(&mut self, problem: Problem) {
        let config = self.target.config();
        self.failures = self.failures.saturating_add(1);
        let stalled = self.failures > config.spec.retry.max_retries;
        if self.failures.is_power_of_two() {
            let (table, failures) = (&self.target.id, self.failures);
            tracing::warn!(%table, failures, reason = problem.reason.to_string(), "a batch waits: {}", problem.message);
        }
        self.report(Some((problem, stalled)));
        self.target.pause(backoff(&config.spec.retry, self.failures), &config).await;
    }

    /// Returns once the note is synced.
    async fn note(&mut self, batch: &SharedBatch, note: Entry) {
        let note = Arc::new(note);
        loop {
            let (mut batch, note) = (Arc::clone(batch).lock_owned().await, Arc::clone(&note));
            match blocking(move || batch.note(&note)).await {
                Ok(()) => return,
                Err(failed) => self.back_off(self.spill_problem(failed.error)).await,
            }
        }
    }

    /// Rejects all that waits in a piece.
    async fn reject(&mut self, batch: &SharedBatch, piece: &Piece, fate: Fate, cause: Cause) {
        let (runs, at) =
            (batch.lock().await.progress.runs_on(&piece.shard, &piece.records), Timestamp::now());
        let rejection =
            |records| RejectedRange { records, at, fate: fate.clone(), cause: cause.clone() };
        self.note(batch, Entry::Rejected(runs.into_iter().map(rejection).collect())).await;
    }

    /// Why a piece could not be read from its file.
    fn reading_problem(&self, error: std::io::Error) -> Problem {
        match error.downcast::<NeedsChangelog>() {
            Ok(needs) => Reason::SchemaMismatch.because(needs.to_string()),
            Err(error) => self.spill_problem(error),
        }
    }

    fn spill_problem(&self, error: impl std::fmt::Display) -> Problem {
        let name = &self.shipment.name;
        Reason::SpillFailed
            .because(format!("cannot use {name} in the spill: {error}; check the volume"))
    }
}

/// A piece as two that have never been sent, unless it is one record.
async fn halves(batch: &SharedBatch, Piece { shard, records, .. }: &Piece) -> Option<Vec<Piece>> {
    let progress = &batch.lock().await.progress;
    let mut waiting = progress.waiting_on(shard, records);
    let half = waiting.clone().count() / 2;
    let middle = waiting.nth(half).filter(|_| half > 0)?;
    Some([records.start..middle, middle..records.end].map(|half| Piece::new(shard, half)).into())
}
