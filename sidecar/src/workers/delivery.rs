//! One batch's way into ClickHouse, a piece at a time. Nothing here gives up.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use chsink_crds::report::Problem;
use chsink_crds::spec::OnBadRow;
use jiff::Timestamp;
use tokio::sync::watch;

use super::payload::{self, Columns, Payload};
use super::{Live, Target, backoff};
use crate::cause::Cause;
use crate::clickhouse::{Class, Error};
use crate::encoder::{Block, Rejected};
use crate::memory::{Budget, Reservation};
use crate::meters::Meters;
use crate::problem::Reason;
use crate::spill::{Batch, Doubt, Entry, Fate, Name, Piece, Records, Rejection, Spill};
use crate::sync::lock;
use crate::threads::{blocking, compute};

/// How often a piece that may be partly stored is refused for its data before it is parked.
const MOST_REFUSALS: u32 = 3;

/// What all deliveries use.
pub struct Shared {
    pub spill: Arc<Spill>,
    pub budget: Budget,
    pub meters: Meters,
}

/// Set once no row of a batch waits: the rows that were rejected without their producer's knowing.
pub type Outcome = watch::Sender<Option<Arc<Vec<Rejected>>>>;

pub struct Delivery {
    shared: Arc<Shared>,
    target: Arc<Target>,
    name: Name,
    /// A replayed dead letter that is rejected again stays one, whatever `onBadRow` says.
    keeps_rejected: bool,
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
            Some(Columns { block, memory }) => (Some((block, 0..u32::MAX)), memory),
            None => (None, shared.budget.replay.reservation()),
        };
        Self {
            shared,
            target,
            name,
            keeps_rejected: false,
            failures: 0,
            suspicious: false,
            block,
            memory,
        }
    }

    pub fn keeping_rejected(self) -> Self {
        Self { keeps_rejected: true, ..self }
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
            if outcome.receiver_count() > 0 {
                let batch = Arc::clone(&batch);
                late = blocking(move || late_rejections(&lock(&batch))).await;
            }
            closed = self.finish(batch).await;
        }
        self.target.report(&self.name.to_string(), None);
        outcome.send_replace(Some(late.into()));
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
        let mut attempts = Attempts { doubt: piece.doubt, piece, refusals: 0, payload: None };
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

    async fn attempt(
        &mut self,
        batch: &SharedBatch,
        attempts: &mut Attempts,
    ) -> Result<(), Problem> {
        // The server reports few changes to a table, so it is read before each attempt.
        let live = self.target.refresh(std::mem::take(&mut self.suspicious)).await?;
        let payload =
            match attempts.payload.take().filter(|made| Arc::ptr_eq(&made.plan, &live.plan)) {
                Some(payload) => payload,
                None => match self.prepare(batch, attempts, &live).await {
                    Ok(Some(payload)) => payload,
                    Ok(None) => return Ok(()),
                    Err(error) => {
                        self.let_go();
                        return Err(self.spill_problem(error));
                    }
                },
            };
        attempts.payload = Some(payload.clone());

        let if_lost = live
            .definition
            .map_or(Doubt::Any, |definition| attempts.doubt.after_attempt(definition));
        if attempts.piece.doubt != if_lost {
            attempts.piece.doubt = if_lost;
            self.note(batch, Entry::Pieces(vec![attempts.piece.clone()])).await;
        }
        let token = lock(batch).progress.token(&attempts.piece);
        let Err(error) = self.send(&live, payload, &token).await else {
            self.note(batch, Entry::Stored(attempts.piece.records.clone())).await;
            return Ok(());
        };
        let Class::Hold(reason) = error.class() else {
            return self.refused(batch, attempts, &live, &error).await;
        };
        if !error.is_before_reading() {
            attempts.doubt = if_lost;
        }
        self.suspicious = matches!(reason, Reason::GrantMissing | Reason::SettingRefused);
        if self.block.take().is_some() {
            self.memory
                .try_resize(attempts.payload.as_ref().map_or(0, |payload| payload.body.len()));
        }
        Err(error.problem())
    }

    async fn send(&self, live: &Live, payload: Payload, token: &str) -> Result<(), Error> {
        let (table, started) = (&self.target.id, Instant::now());
        let settings = live.settings.for_insert(payload.rows);
        let sent = live.client.insert(&payload.statement, token, settings, payload.body).await;
        self.shared.meters.insert(table, sent.is_ok(), started.elapsed());
        match &sent {
            Ok(()) => tracing::debug!(%table, rows = payload.rows, token, "stored"),
            Err(error @ Error::Server { .. }) if matches!(error.class(), Class::Hold(_)) => {
                tracing::warn!(%table, token, "an insert failed: {}", error.detail());
            }
            Err(error) => tracing::debug!(%table, token, "an insert failed: {}", error.name()),
        }
        sent
    }

    /// ClickHouse will not take the piece's rows as they are.
    async fn refused(
        &mut self,
        batch: &SharedBatch,
        attempts: &mut Attempts,
        live: &Live,
        error: &Error,
    ) -> Result<(), Problem> {
        let before_writing = error.is_before_writing(&live.description);
        let earlier = attempts.doubt;
        if !before_writing {
            attempts.doubt = attempts.piece.doubt;
        }
        // The table may have changed between reading it and sending.
        let now = self.target.refresh(false).await?;
        if now.description != live.description || !Arc::ptr_eq(&now.plan, &live.plan) {
            return Err(error.problem());
        }

        // The same definition would have refused any lost attempt in the same way.
        let same_definition =
            live.definition.is_some_and(|definition| earlier == Doubt::Under(definition));
        let proven_unstored = before_writing && (earlier == Doubt::None || same_definition);
        if proven_unstored && self.split(batch, &attempts.piece.records).await {
            return Ok(());
        }
        let fate = if proven_unstored {
            self.fate_of_bad_row(live, Doubt::None)
        } else {
            // Where the table does not deduplicate, each further attempt could store the rows again.
            attempts.refusals += 1;
            if attempts.refusals < MOST_REFUSALS && (live.deduplicates || before_writing) {
                return Err(error.problem());
            }
            tracing::error!(table = %self.target.id, "rows that may be stored are parked as dead letters, after {}", error.name());
            Fate::MaybeStored { token: Some(lock(batch).progress.token(&attempts.piece)) }
        };
        let cause = Cause {
            detail: Some(error.detail()),
            ..Cause::new(format!("ClickHouse refused it with {}", error.name()))
        };
        let runs = lock(batch).progress.runs_in(&attempts.piece.records);
        let rejected = runs.into_iter().map(|records| rejection(records, &fate, cause.clone()));
        self.note(batch, Entry::Rejected(rejected.collect())).await;
        Ok(())
    }

    fn fate_of_bad_row(&self, live: &Live, doubt: Doubt) -> Fate {
        let policy = live.config.table(&self.target.id).map(|table| table.on_bad_row);
        match doubt {
            _ if policy == Some(OnBadRow::Skip) && !self.keeps_rejected => Fate::Skipped,
            Doubt::None => Fate::Untold,
            Doubt::Under(_) | Doubt::Any => Fate::MaybeStored { token: None },
        }
    }

    /// Halves a piece of which nothing is stored, unless it is one row.
    async fn split(&mut self, batch: &SharedBatch, records: &Records) -> bool {
        let middle = {
            let batch = lock(batch);
            let mut waiting = batch.progress.waiting_in(records);
            let half = waiting.clone().count() / 2;
            waiting.nth(half).filter(|_| half > 0)
        };
        let Some(middle) = middle else { return false };
        let halves = [records.start..middle, middle..records.end];
        let pieces = halves.map(|records| Piece { records, doubt: Doubt::None, token: None });
        self.note(batch, Entry::Pieces(pieces.into())).await;
        true
    }

    /// The piece's INSERT. `None` if the piece has no rows left, or had to be split.
    async fn prepare(
        &mut self,
        batch: &SharedBatch,
        attempts: &Attempts,
        live: &Arc<Live>,
    ) -> io::Result<Option<Payload>> {
        let records = attempts.piece.records.clone();
        let covers = |(block, held): &(Block, Records)| {
            block.is_of(&live.plan) && held.start <= records.start && records.end <= held.end
        };
        let (mut block, held) = match self.block.take().filter(covers) {
            Some(kept) => kept,
            None => match self.reread(batch, attempts, live).await? {
                Some(block) => (block, records.clone()),
                None => return Ok(None),
            },
        };
        // Columns are kept only for the pieces of a split, which would otherwise each read the file.
        let keep = records != (0..u32::MAX);
        let (table, live) = (self.target.id.clone(), Arc::clone(live));
        let (payload, block) = compute(move || {
            let payload = Payload::new(&mut block, &records, &table, &live);
            (payload, keep.then_some(block))
        })
        .await;
        let payload = payload?;
        self.memory.try_resize(payload.body.len() + block.as_ref().map_or(0, Block::memory));
        self.block = block.map(|block| (block, held));
        Ok((payload.rows > 0).then_some(payload))
    }

    /// Encodes the piece from the file, and notes the rows that it has lost by that.
    async fn reread(
        &mut self,
        batch: &SharedBatch,
        attempts: &Attempts,
        live: &Live,
    ) -> io::Result<Option<Block>> {
        self.let_go();
        let file_bytes = lock(batch).summary().bytes;
        self.memory.resize((file_bytes as usize).saturating_mul(2)).await;

        // A piece that was tried once has fitted, and may not be split for its size.
        let most =
            if attempts.doubt == Doubt::None { self.shared.budget.block_bytes } else { usize::MAX };
        let (file, records, plan) =
            (Arc::clone(batch), attempts.piece.records.clone(), Arc::clone(&live.plan));
        let reread = compute(move || payload::reread(&lock(&file), &records, plan, most)).await?;
        self.shared.meters.unknown_fields(&self.target.id, reread.unknown);

        let fate = self.fate_of_bad_row(live, attempts.doubt);
        let damage = Cause::new("its entry in the spill is damaged, and was set aside");
        let bad = reread
            .rejected
            .into_iter()
            .map(|row| rejection(row.record..row.record + 1, &fate, row.cause));
        let damaged = reread
            .damaged
            .into_iter()
            .map(|records| rejection(records, &Fate::Damaged, damage.clone()));
        let lost: Vec<_> = bad.chain(damaged).collect();
        if !lost.is_empty() {
            self.note(batch, Entry::Rejected(lost)).await;
        }
        if reread.overflowed {
            self.split(batch, &attempts.piece.records).await;
            return Ok(None);
        }
        Ok(Some(reread.block))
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

fn rejection(records: Records, fate: &Fate, cause: Cause) -> Rejection {
    Rejection { records, at: Timestamp::now(), fate: fate.clone(), cause }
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
