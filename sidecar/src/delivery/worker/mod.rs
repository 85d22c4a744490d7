//! A worker takes one [`ShardWork`] into ClickHouse, a piece at a time. It never gives up.

mod attempt;
mod place;
mod prepare;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use attempt::PieceAttempts;
use chsink_core::cause::Cause;
use chsink_core::encoder::Block;
use chsink_crds::report::{Problem, Reason};
use futures_util::future::join_all;
use jiff::Timestamp;

use super::reread::RereadError;
use super::sealed_batch::{SealedBatch, SharedFile};
use super::{BatchOutcome, Destination, Resources, Setback, ShardWork, verdict};
use crate::catalog::{ReadDepth, TableSnapshot, TableWatch};
use crate::config::ShardId;
use crate::runtime::backoff;
use crate::runtime::memory::{Columns, Reservation};
use crate::runtime::threads::blocking;
use crate::spill::{
    ALL_RECORDS, BatchFile, Doubt, Entry, Fate, Piece, RecordRange, RejectedRange, Scope,
};

pub struct Worker {
    resources: Arc<Resources>,
    destination: Arc<Destination>,
    batch: Arc<SealedBatch>,
    /// With [`Scope::Whole`], the worker delivers the whole batch, or places it if the spec has shards.
    scope: Scope,
    /// Failed attempts since the last success.
    failures: u32,
    /// It is `Full` after a failure that suggests that grants or settings have changed.
    next_read_depth: ReadDepth,
    rows: Option<EncodedRows>,
    /// Covers `rows`, and the body of the insert that is being sent.
    memory: Reservation,
}

/// The waiting rows among `records`, as columns.
struct EncodedRows {
    block: Block,
    records: RecordRange,
}

/// Delivers one batch to all of its shards, outside any queue. Returns whether its file was then
/// deleted or rewritten. If not, that is tried again in the background.
pub async fn deliver(
    resources: &Arc<Resources>,
    destination: &Arc<Destination>,
    file: BatchFile,
) -> bool {
    let whole = ShardWork::whole(file.name.clone(), BatchOutcome::default(), Some(file), None);
    let batch = Arc::clone(&whole.batch);
    let run = |work| Worker::run(Arc::clone(resources), Arc::clone(destination), work);
    let shards_work = run(whole).await;
    join_all(shards_work.into_iter().map(run)).await;
    !batch.file_remains.load(SeqCst)
}

impl Worker {
    /// Returns once no row of `work` waits, or once it is placed. Then it returns each shard's work.
    pub async fn run(
        resources: Arc<Resources>,
        destination: Arc<Destination>,
        work: ShardWork,
    ) -> Vec<ShardWork> {
        let ShardWork { batch, scope, file, columns } = work;
        let mut worker = Self {
            memory: resources.budget.rereading.reservation(),
            resources,
            destination,
            batch,
            scope,
            failures: 0,
            next_read_depth: ReadDepth::Quick,
            rows: None,
        };
        if let Some(Columns { block, memory }) = columns {
            worker.rows = Some(EncodedRows { block, records: ALL_RECORDS });
            worker.memory = memory;
        }
        let file = match file {
            Some(file) => Some(file),
            None => worker.load().await,
        };
        let shards_work = match &file {
            Some(file) => worker.work(file).await,
            None => Vec::new(),
        };
        worker.free_memory();
        worker.record(None);
        worker.batch.end_if_done(file, worker.table().config().spec.retry.clone()).await;
        shards_work
    }

    fn table(&self) -> &TableWatch {
        &self.destination.table
    }

    /// The shard that this worker sends to.
    fn shard(&self) -> ShardId {
        ShardId::receiving(&self.scope)
    }

    /// Returns `None` if nothing is left of the file.
    async fn load(&mut self) -> Option<SharedFile> {
        loop {
            match self.batch.load(&self.resources.spill, &self.table().id).await {
                Ok(file) => return file,
                Err(error) => self.back_off(self.spill_problem(error)).await,
            }
        }
    }

    async fn work(&mut self, file: &SharedFile) -> Vec<ShardWork> {
        let mut work_in_memory = Vec::new();
        loop {
            let next_piece = {
                let progress = &file.lock().await.progress;
                if self.scope == Scope::Whole && progress.is_placed() {
                    let shards = progress.waiting_by_shard().into_iter();
                    let scopes = shards.map(|(shard, _)| Scope::On(shard));
                    return scopes.map(|scope| self.work_for(scope, &mut work_in_memory)).collect();
                }
                progress.pieces(&self.scope).next()
            };
            let Some(piece) = next_piece else { return Vec::new() };
            if self.must_place() {
                match self.place(file).await {
                    Ok(work) => work_in_memory = work,
                    Err(problem) => {
                        self.free_memory();
                        self.back_off(problem).await;
                    }
                }
            } else if piece.scope() == self.scope {
                self.deliver_piece(file, piece).await;
            } else {
                self.park_without_shard(file, &piece).await;
            }
        }
    }

    /// The work of one shard of the placed batch. It is taken from `in_memory` if it is there.
    fn work_for(&self, scope: Scope, in_memory: &mut Vec<ShardWork>) -> ShardWork {
        match in_memory.iter().position(|work| work.scope == scope) {
            Some(index) => in_memory.swap_remove(index),
            None => ShardWork::from_file(&self.batch, scope),
        }
    }

    fn must_place(&self) -> bool {
        self.scope == Scope::Whole && self.table().config().is_sharded()
    }

    /// Returns once the piece is stored, split or rejected, or the spec has gained shards.
    async fn deliver_piece(&mut self, file: &SharedFile, piece: Piece) {
        let mut attempts = PieceAttempts::new(piece);
        let mut replicas_tried = 0;
        while let Err(problem) = self.attempt(file, &mut attempts).await {
            if self.must_place() {
                // Placing depends on the doubt, and the file has only the worst case.
                let piece = Piece { doubt: attempts.history.doubt, ..attempts.piece };
                self.note(file, Entry::Pieces(vec![piece])).await;
                break;
            }
            // Each replica gets its chance before the piece waits, or counts as failing.
            replicas_tried += 1;
            let replica_failed = std::mem::take(&mut attempts.replica_failed);
            if replica_failed && self.table().can_fail_over(&self.shard(), replicas_tried) {
                continue;
            }
            replicas_tried = 0;
            // Other shards and tables may need the memory. So it is freed before a wait that may be
            // long, and an overdraft is freed before any wait.
            let out_of_retries = self.failures >= self.table().config().spec.retry.max_retries;
            if out_of_retries || self.memory.is_overdrawn() {
                attempts.insert = None;
                self.free_memory();
            }
            self.back_off(problem).await;
        }
        self.failures = 0;
        self.record(None);
    }

    fn free_memory(&mut self) {
        self.rows = None;
        self.memory = self.resources.budget.rereading.reservation();
    }

    fn record(&self, setback: Option<Setback>) {
        self.destination.record(&self.scope, &self.batch.name.to_string(), setback);
    }

    /// Records a failure, and waits until the next attempt is due or the configuration changes.
    async fn back_off(&mut self, problem: Problem) {
        let config = self.table().config();
        self.failures = self.failures.saturating_add(1);
        if self.failures.is_power_of_two() {
            tracing::warn!(
                table = %self.table().id,
                failures = self.failures,
                reason = problem.reason.to_string(),
                "a batch waits: {}",
                problem.message
            );
        }
        let stalled = self.failures > config.spec.retry.max_retries;
        self.record(Some(Setback { problem, stalled }));
        let delay = backoff(&config.spec.retry, self.failures);
        let _ = tokio::time::timeout(delay, self.table().config_changed(&config)).await;
    }

    /// Returns once the note is synced.
    async fn note(&mut self, file: &SharedFile, note: Entry) {
        let note = Arc::new(note);
        loop {
            let mut file = Arc::clone(file).lock_owned().await;
            let note = Arc::clone(&note);
            match blocking(move || file.note(&note)).await {
                Ok(()) => return,
                Err(failed) => self.back_off(self.spill_problem(failed.error)).await,
            }
        }
    }

    /// Rejects all the rows that wait in a piece.
    async fn reject(&mut self, file: &SharedFile, piece: &Piece, fate: Fate, cause: Cause) {
        let ranges = file.lock().await.progress.waiting_ranges(&piece.scope(), &piece.records);
        let at = Timestamp::now();
        let rejection =
            |records| RejectedRange { records, at, fate: fate.clone(), cause: cause.clone() };
        self.note(file, Entry::Rejected(ranges.into_iter().map(rejection).collect())).await;
    }

    /// Halves a piece of which nothing is stored. A piece of one row stays as it is.
    async fn split(&mut self, file: &SharedFile, piece: &Piece) {
        let halves = file.lock().await.progress.halves(piece);
        if let Some(halves) = halves {
            self.note(file, Entry::Pieces(halves)).await;
        }
    }

    /// Why a piece could not be read from its file.
    fn reread_problem(&self, error: RereadError) -> Problem {
        match error {
            RereadError::NeedsChangelog(needs) => Reason::SchemaMismatch.because(needs.to_string()),
            RereadError::Spill(error) => self.spill_problem(error),
        }
    }

    fn spill_problem(&self, error: impl std::fmt::Display) -> Problem {
        let name = &self.batch.name;
        Reason::SpillFailed
            .because(format!("cannot use {name} in the spill: {error}; check the volume"))
    }
}

/// What becomes of a bad row of `file`, in a piece with this doubt.
async fn fate_of_bad_row(file: &SharedFile, snapshot: &TableSnapshot, doubt: Doubt) -> Fate {
    let policy = snapshot.config.table(&snapshot.table).map(|table| table.on_bad_row);
    let replayed = file.lock().await.progress.is_of_letters;
    verdict::fate(policy.unwrap_or_default(), doubt, replayed)
}
