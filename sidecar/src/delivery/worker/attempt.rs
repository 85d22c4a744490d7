//! One attempt at a piece: read the table, note the doubt, send, and act on the verdict.

use std::sync::Arc;
use std::time::Instant;

use chsink_core::cause::Cause;
use chsink_crds::report::{Problem, Reason};

use super::{Worker, fate_of_bad_row};
use crate::catalog::{ReadDepth, TableSnapshot};
use crate::clickhouse::{Answer, ClickHouseError, classify};
use crate::delivery::insert_request::InsertRequest;
use crate::delivery::sealed_batch::SharedFile;
use crate::delivery::verdict::{History, Verdict, verdict};
use crate::spill::{Doubt, Entry, Fate, Piece, Scope, Token};

/// The piece that a worker is sending, and what its attempts have shown.
pub(super) struct PieceAttempts {
    /// The piece as the file has it. Its doubt there is what would hold if the process died during
    /// the last attempt, so it may be greater than that of `history`.
    pub piece: Piece,
    /// Whether this process has synced `piece`. A process that was killed may have written it
    /// without a sync.
    is_noted: bool,
    pub history: History,
    /// The INSERT, kept from one attempt to the next.
    pub insert: Option<InsertRequest>,
    /// The last attempt failed in a way that another replica might not.
    pub replica_failed: bool,
}

impl PieceAttempts {
    pub fn new(piece: Piece) -> Self {
        let history = History { doubt: piece.doubt, refusals: 0 };
        Self { piece, is_noted: false, history, insert: None, replica_failed: false }
    }
}

impl Worker {
    /// Returns `Ok` once the piece is stored, split or rejected, and else why it must be tried again.
    pub(super) async fn attempt(
        &mut self,
        file: &SharedFile,
        attempts: &mut PieceAttempts,
    ) -> Result<(), Problem> {
        // An insert does not fail for every change to its table, so the table is read before each.
        let depth = std::mem::replace(&mut self.next_read_depth, ReadDepth::Quick);
        let snapshot = self.table().choose_replica(&self.shard(), depth).await?;
        let Some(insert) = self.insert_for(file, attempts, &snapshot).await? else { return Ok(()) };
        self.note_doubt(file, attempts, &snapshot).await;
        let token = file.lock().await.progress.token(&attempts.piece);
        match self.send(&snapshot, insert, &token).await {
            Ok(()) => {
                self.note(file, Entry::stored(&attempts.piece)).await;
                Ok(())
            }
            Err(error) => self.handle_failure(file, attempts, &snapshot, &error, token).await,
        }
    }

    /// The last attempt's INSERT if it still suits the table, or else a new one. `None` if the piece
    /// has no rows left, was split, or must be read again.
    async fn insert_for(
        &mut self,
        file: &SharedFile,
        attempts: &mut PieceAttempts,
        snapshot: &Arc<TableSnapshot>,
    ) -> Result<Option<InsertRequest>, Problem> {
        attempts.insert.take_if(|insert| !insert.suits(snapshot));
        if attempts.insert.is_none() {
            let prepared =
                self.prepare(file, &attempts.piece, attempts.history.doubt, snapshot).await;
            attempts.insert = prepared.map_err(|error| {
                self.free_memory();
                self.reread_problem(error)
            })?;
        }
        Ok(attempts.insert.clone())
    }

    /// Syncs the doubt that would hold if the answer to this attempt never came.
    async fn note_doubt(
        &mut self,
        file: &SharedFile,
        attempts: &mut PieceAttempts,
        snapshot: &TableSnapshot,
    ) {
        let doubt = attempts.history.doubt.after_attempt(snapshot.facts.definition);
        let urls = match self.scope {
            Scope::Whole => snapshot.config.spec.clickhouse.urls.as_slice(),
            Scope::On(_) => &[],
        };
        if attempts.is_noted && attempts.piece.doubt == doubt && attempts.piece.urls == urls {
            return;
        }
        attempts.piece.doubt = doubt;
        attempts.piece.urls = urls.into();
        self.note(file, Entry::Pieces(vec![attempts.piece.clone()])).await;
        attempts.is_noted = true;
    }

    /// Sends the INSERT, and tells the meters, the replica's circuit breaker and the log how it went.
    async fn send(
        &self,
        snapshot: &TableSnapshot,
        insert: InsertRequest,
        token: &Token,
    ) -> Result<(), ClickHouseError> {
        let table = &self.table().id;
        let started = Instant::now();
        let sent = snapshot.client.insert(insert.body).await;
        self.resources.meters.insert(table, sent.is_ok(), started.elapsed());

        // A replica that refuses bad rows is working.
        let replica_error = sent.as_ref().err().filter(|error| error.reason_to_hold().is_some());
        let failure = replica_error.map(|error| snapshot.address.blame(error.problem()));
        self.table().record_insert(snapshot, failure, started.elapsed());

        let url = &snapshot.address.url;
        let token = token.as_str();
        match &sent {
            Ok(()) => tracing::debug!(%table, url, rows = insert.rows, token, "stored"),
            Err(error @ ClickHouseError::Server { .. }) if replica_error.is_some() => {
                tracing::warn!(%table, url, token, "an insert failed: {}", error.detail());
            }
            Err(error) => tracing::debug!(%table, url, token, "an insert failed: {}", error.name()),
        }
        sent
    }

    /// Gathers what [`verdict`] needs, and does what it says.
    async fn handle_failure(
        &mut self,
        file: &SharedFile,
        attempts: &mut PieceAttempts,
        snapshot: &TableSnapshot,
        error: &ClickHouseError,
        token: Token,
    ) -> Result<(), Problem> {
        let answer = classify(error, &snapshot.facts);
        let mut problem = snapshot.address.blame(error.problem());
        let mut table_changed = false;
        let mut waiting_rows = 0;
        if let Answer::Held { reason, .. } = &answer {
            self.prepare_to_wait(attempts, reason);
        } else {
            // The table may have been altered between its reading and the insert.
            let now = self.table().read(&snapshot.address, ReadDepth::Quick).await;
            table_changed = !now.as_ref().is_ok_and(|now| now.is_same_table(snapshot));
            problem = now.err().unwrap_or(problem);
            waiting_rows = file.lock().await.progress.waiting_of(&attempts.piece).count();
        }
        let (verdict, history) =
            verdict(&answer, &snapshot.facts, table_changed, attempts.history, waiting_rows);
        attempts.history = history;

        let piece = &attempts.piece;
        match verdict {
            Verdict::Retry => return Err(problem),
            Verdict::Split => self.split(file, piece).await,
            Verdict::RejectRow => {
                let fate = fate_of_bad_row(file, snapshot, Doubt::None).await;
                self.reject(file, piece, fate, cause_of(error)).await;
            }
            Verdict::Park => {
                tracing::error!(
                    table = %self.table().id,
                    "rows that may be stored are parked as dead letters, after {}",
                    error.name()
                );
                let fate = Fate::MaybeStored { token: Some(token), shard: piece.shard.clone() };
                self.reject(file, piece, fate, cause_of(error)).await;
            }
        }
        Ok(())
    }

    /// For a failure that is not the rows' fault. The same INSERT is sent next, so the columns are freed.
    fn prepare_to_wait(&mut self, attempts: &mut PieceAttempts, reason: &Reason) {
        if matches!(reason, Reason::GrantMissing | Reason::SettingRefused) {
            self.next_read_depth = ReadDepth::Full;
        }
        if self.rows.take().is_some() {
            self.memory.try_resize(attempts.insert.as_ref().map_or(0, |insert| insert.body.len()));
        }
        attempts.replica_failed = true;
    }
}

fn cause_of(refusal: &ClickHouseError) -> Cause {
    let cause = Cause::new(format!("ClickHouse refused it with {}", refusal.name()));
    Cause { detail: Some(refusal.detail()), ..cause }
}
