//! One batch's way into ClickHouse, a piece at a time. Nothing here gives up.

mod attempt;
mod prepare;

use std::io;
use std::sync::{Arc, Mutex};

use chsink_crds::report::Problem;
use tokio::sync::watch;

use super::payload::{Columns, Payload};
use super::{Target, backoff};
use crate::encoder::{Block, Rejected};
use crate::memory::{Budget, Reservation};
use crate::meters::Meters;
use crate::problem::Reason;
use crate::spill::{
    ALL_RECORDS, Batch, Doubt, Entry, Fate, Name, Piece, Records, Rejection, Spill,
};
use crate::sync::lock;
use crate::threads::blocking;

/// What all deliveries use.
pub struct Shared {
    pub spill: Arc<Spill>,
    pub budget: Budget,
    pub meters: Meters,
}

/// How a batch ended. Both are set once none of its rows waits.
#[derive(Clone, Default)]
pub struct Outcome {
    pub finished: watch::Sender<bool>,
    /// The rows that were rejected without their producer's knowing. They are gathered only if
    /// someone is listening.
    pub late: watch::Sender<Option<Arc<Vec<Rejected>>>>,
}

pub struct Delivery {
    shared: Arc<Shared>,
    target: Arc<Target>,
    name: Name,
    /// Failed attempts since the last success.
    failures: u32,
    /// The last failure suggests that grants or settings have changed.
    suspicious: bool,
    /// Encoded rows, and the records that they cover.
    block: Option<(Block, Records)>,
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
    payload: Option<Payload>,
}

type SharedBatch = Arc<Mutex<Batch>>;

impl Delivery {
    /// `columns` are those of the whole batch, if they are still in memory.
    pub fn new(
        shared: Arc<Shared>,
        target: Arc<Target>,
        name: Name,
        columns: Option<Columns>,
    ) -> Self {
        let (block, memory) = match columns {
            Some(Columns { block, memory }) => (Some((block, ALL_RECORDS)), memory),
            None => (None, shared.budget.replay.reservation()),
        };
        Self { shared, target, name, failures: 0, suspicious: false, block, memory }
    }

    /// Delivers the batch, which is read from its file unless it is given. Returns whether the file
    /// is closed too; if not, that is tried again in the background.
    pub async fn run(mut self, batch: Option<Batch>, outcome: Outcome) -> bool {
        let batch = match batch {
            Some(batch) => Some(batch),
            None => self.load().await,
        };
        let (mut late, mut closed) = (Vec::new(), true);
        if let Some(batch) = batch.map(|batch| Arc::new(Mutex::new(batch))) {
            loop {
                let Some(piece) = lock(&batch).progress.next_piece() else { break };
                self.deliver(&batch, piece).await;
            }
            self.let_go();
            if outcome.late.receiver_count() > 0 {
                let batch = Arc::clone(&batch);
                late = blocking(move || late_rejections(&lock(&batch))).await;
            }
            closed = self.finish(batch).await;
        }
        self.target.report(&self.name.to_string(), None);
        outcome.late.send_replace(Some(late.into()));
        outcome.finished.send_replace(true);
        closed
    }

    async fn load(&mut self) -> Option<Batch> {
        loop {
            let (spill, name, table) =
                (Arc::clone(&self.shared.spill), self.name.clone(), self.target.id.clone());
            match blocking(move || spill.load(&name, Some(&table))).await {
                Ok(batch) => return batch,
                Err(error) => self.back_off(self.spill_problem(error)).await,
            }
        }
    }

    /// Deletes the file or leaves its dead letters. That needs room, which later batches may have
    /// to free, so it is not retried in their way.
    async fn finish(&self, batch: SharedBatch) -> bool {
        let (name, retry) = (self.name.clone(), self.target.config().spec.retry.clone());
        let attempt = move || {
            let (batch, name) = (Arc::clone(&batch), name.clone());
            blocking(move || {
                let warn = |error: &io::Error| tracing::warn!(file = %name, %error, "cannot close a stored batch");
                lock(&batch).finish().inspect_err(warn)
            })
        };
        let closed = attempt().await.is_ok();
        if !closed {
            tokio::spawn(async move {
                for failures in 1.. {
                    tokio::time::sleep(backoff(&retry, failures)).await;
                    if attempt().await.is_ok() {
                        break;
                    }
                }
            });
        }
        closed
    }

    /// Returns once the piece is stored, split or rejected.
    async fn deliver(&mut self, batch: &SharedBatch, piece: Piece) {
        let mut attempts =
            Attempts { doubt: piece.doubt, piece, noted: false, refusals: 0, payload: None };
        while let Err(problem) = self.attempt(batch, &mut attempts).await {
            if self.failures >= self.target.config().spec.retry.max_retries {
                attempts.payload = None;
                self.let_go();
            }
            self.back_off(problem).await;
        }
        self.failures = 0;
        self.target.report(&self.name.to_string(), None);
    }

    fn let_go(&mut self) {
        self.block = None;
        self.memory = self.shared.budget.replay.reservation();
    }

    async fn back_off(&mut self, problem: Problem) {
        let config = self.target.config();
        self.failures = self.failures.saturating_add(1);
        let stalled = self.failures > config.spec.retry.max_retries;
        if self.failures.is_power_of_two() {
            let (table, failures) = (&self.target.id, self.failures);
            tracing::warn!(%table, failures, reason = problem.reason, "a batch waits: {}", problem.message);
        }
        self.target.report(&self.name.to_string(), Some((problem, stalled)));
        self.target.pause(backoff(&config.spec.retry, self.failures), &config).await;
    }

    /// Returns once the note is synced.
    async fn note(&mut self, batch: &SharedBatch, note: Entry) {
        let note = Arc::new(note);
        loop {
            let (batch, note) = (Arc::clone(batch), Arc::clone(&note));
            match blocking(move || lock(&batch).note(&note)).await {
                Ok(()) => return,
                Err(failed) => self.back_off(self.spill_problem(failed.error)).await,
            }
        }
    }

    fn spill_problem(&self, error: impl std::fmt::Display) -> Problem {
        Reason::SpillFailed
            .because(format!("cannot use {} in the spill: {error}; check the volume", self.name))
    }
}

/// In record order. A line is zero if its entry cannot be read.
fn late_rejections(batch: &Batch) -> Vec<Rejected> {
    let untold = batch.progress.rejections.iter().filter(|rejection| rejection.fate != Fate::Told);
    let each = |rejection: &Rejection| {
        let cause = rejection.cause.clone();
        rejection.records.clone().map(move |record| Rejected {
            record,
            line: 0,
            cause: cause.clone(),
        })
    };
    let mut late: Vec<_> = untold.flat_map(each).collect();
    if !late.is_empty() {
        late.sort_by_key(|row| row.record);
        let _ = batch.rejected(|letter| {
            if let Ok(index) = late.binary_search_by_key(&letter.number, |row| row.record) {
                late[index].line = letter.line;
            }
            Ok(())
        });
    }
    late
}
