//! One attempt at a piece, and what its outcome proves.

use std::sync::Arc;
use std::time::Instant;

use chsink_core::cause::Cause;
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::OnBadRow;

use super::{Attempts, Delivery, SharedBatch};
use crate::clickhouse::{Class, ClickHouseError};
use crate::spill::{Doubt, Entry, Fate, Piece};
use crate::workers::TableSnapshot;
use crate::workers::payload::Payload;

/// How often a piece that may be partly stored is refused for its data before it is parked.
const MOST_REFUSALS: u32 = 3;

impl Delivery {
    /// `Ok` once the piece is stored, split or rejected.
    pub(super) async fn attempt(
        &mut self,
        batch: &SharedBatch,
        attempts: &mut Attempts,
    ) -> Result<(), Problem> {
        // The server reports few changes to a table, so it is read before each attempt.
        let snapshot =
            self.target.choose(&self.shard, std::mem::take(&mut self.suspicious)).await?;
        // Replicas may run different releases.
        let suits = |(payload, made_for): &(Payload, Arc<TableSnapshot>)| {
            Arc::ptr_eq(&payload.plan, &snapshot.plan)
                && made_for.settings.row_defaults == snapshot.settings.row_defaults
        };
        let payload = match attempts.payload.take().filter(suits) {
            Some((payload, _)) => payload,
            None => match self.prepare(batch, attempts, &snapshot).await {
                Ok(Some(payload)) => payload,
                Ok(None) => return Ok(()),
                Err(error) => {
                    self.let_go();
                    return Err(self.reading_problem(error));
                }
            },
        };
        attempts.payload = Some((payload.clone(), Arc::clone(&snapshot)));

        let if_lost = snapshot
            .definition
            .map_or(Doubt::Any, |definition| attempts.doubt.after_attempt(definition));
        let urls =
            if self.shard.is_empty() { &snapshot.config.spec.clickhouse.urls[..] } else { &[] };
        if attempts.piece.doubt != if_lost || attempts.piece.urls != urls || !attempts.noted {
            attempts.piece.urls = urls.into();
            (attempts.piece.doubt, attempts.noted) = (if_lost, true);
            self.note(batch, Entry::Pieces(vec![attempts.piece.clone()])).await;
        }
        let token = batch.lock().await.progress.token(&attempts.piece);
        let Err(error) = self.send(&snapshot, payload, &token).await else {
            self.note(batch, Entry::stored(&attempts.piece)).await;
            return Ok(());
        };
        let reason = match error.class() {
            // Waiting on a view would store the rows in its source again with each attempt.
            Class::Hold(Reason::ClickHouseBusy | Reason::InsertFailed)
                if error.is_from_view() && !snapshot.deduplicates =>
            {
                None
            }
            Class::Hold(reason) => Some(reason),
            Class::Partitions | Class::Data => None,
        };
        let Some(reason) = reason else {
            return self.refused(batch, attempts, &snapshot, &error).await;
        };
        if !error.is_before_reading(&snapshot.description) {
            attempts.doubt = if_lost;
        }
        self.suspicious = matches!(reason, Reason::GrantMissing | Reason::SettingRefused);
        if self.block.take().is_some() {
            self.memory.try_resize(attempts.payload.as_ref().map_or(0, |(it, _)| it.body.len()));
        }
        attempts.replica_failed = true;
        Err(snapshot.address.blame(error.problem()))
    }

    async fn send(
        &self,
        snapshot: &TableSnapshot,
        payload: Payload,
        token: &str,
    ) -> Result<(), ClickHouseError> {
        let (table, started) = (&self.target.id, Instant::now());
        let settings = snapshot.settings.for_insert(payload.rows);
        let sent = snapshot.client.insert(&payload.statement, token, settings, payload.body).await;
        self.shared.meters.insert(table, sent.is_ok(), started.elapsed());
        let held = sent.as_ref().err().filter(|error| matches!(error.class(), Class::Hold(_)));
        let failure = held.map(|error| snapshot.address.blame(error.problem()));
        self.target.inserted(snapshot, failure, started.elapsed());
        let url = &snapshot.address.url;
        match &sent {
            Ok(()) => tracing::debug!(%table, url, rows = payload.rows, token, "stored"),
            Err(error @ ClickHouseError::Server { .. })
                if matches!(error.class(), Class::Hold(_)) =>
            {
                tracing::warn!(%table, url, token, "an insert failed: {}", error.detail());
            }
            Err(error) => tracing::debug!(%table, url, token, "an insert failed: {}", error.name()),
        }
        sent
    }

    /// ClickHouse will not take the piece's rows as they are.
    async fn refused(
        &mut self,
        batch: &SharedBatch,
        attempts: &mut Attempts,
        snapshot: &TableSnapshot,
        error: &ClickHouseError,
    ) -> Result<(), Problem> {
        let before_writing = error.is_before_writing(&snapshot.description);
        let earlier = attempts.doubt;
        if !before_writing {
            attempts.doubt = attempts.piece.doubt;
        }
        // The table may have changed between reading it and sending.
        let now = self.target.read(&snapshot.address, false).await?;
        if now.description != snapshot.description || !Arc::ptr_eq(&now.plan, &snapshot.plan) {
            return Err(snapshot.address.blame(error.problem()));
        }

        // The same definition would have refused any lost attempt in the same way.
        let same_definition =
            snapshot.definition.is_some_and(|definition| earlier == Doubt::Under(definition));
        let proven_unstored = before_writing && (earlier == Doubt::None || same_definition);
        if proven_unstored && self.split(batch, &attempts.piece).await {
            return Ok(());
        }
        let fate = if proven_unstored {
            self.fate_of_bad_row(batch, snapshot, Doubt::None).await
        } else {
            // Where the table does not deduplicate, each further attempt could store the rows again.
            attempts.refusals += 1;
            if attempts.refusals < MOST_REFUSALS && (snapshot.deduplicates || before_writing) {
                return Err(snapshot.address.blame(error.problem()));
            }
            tracing::error!(table = %self.target.id, "rows that may be stored are parked as dead letters, after {}", error.name());
            let token = Some(batch.lock().await.progress.token(&attempts.piece));
            Fate::MaybeStored { token, shard: self.shard.clone() }
        };
        let cause = Cause {
            detail: Some(error.detail()),
            ..Cause::new(format!("ClickHouse refused it with {}", error.name()))
        };
        self.reject(batch, &attempts.piece, fate, cause).await;
        Ok(())
    }

    /// A replayed dead letter that is rejected again stays one, whatever `onBadRow` says.
    pub(super) async fn fate_of_bad_row(
        &self,
        batch: &SharedBatch,
        snapshot: &TableSnapshot,
        doubt: Doubt,
    ) -> Fate {
        let policy = snapshot.config.table(&self.target.id).map(|table| table.on_bad_row);
        match doubt {
            _ if policy == Some(OnBadRow::Skip) && !batch.lock().await.progress.is_of_letters => {
                Fate::Skipped
            }
            Doubt::None => Fate::Untold,
            Doubt::Under(_) | Doubt::Any => Fate::IN_DOUBT,
        }
    }

    /// Halves a piece of which nothing is stored, unless it is one row.
    pub(super) async fn split(&mut self, batch: &SharedBatch, piece: &Piece) -> bool {
        let Some(halves) = super::halves(batch, piece).await else { return false };
        self.note(batch, Entry::Pieces(halves)).await;
        true
    }
}
