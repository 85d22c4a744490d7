//! One attempt at a piece, and what its outcome proves.

use std::sync::Arc;
use std::time::Instant;

use chsink_crds::report::Problem;
use chsink_crds::spec::OnBadRow;
use jiff::Timestamp;

use super::{Attempts, Delivery, SharedBatch};
use crate::cause::Cause;
use crate::clickhouse::{Class, Error};
use crate::problem::Reason;
use crate::spill::{Doubt, Entry, Fate, Piece, Records, Rejection};
use crate::sync::lock;
use crate::workers::Live;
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
        if attempts.piece.doubt != if_lost || !attempts.noted {
            (attempts.piece.doubt, attempts.noted) = (if_lost, true);
            self.note(batch, Entry::Pieces(vec![attempts.piece.clone()])).await;
        }
        let token = lock(batch).progress.token(&attempts.piece);
        let Err(error) = self.send(&live, payload, &token).await else {
            self.note(batch, Entry::Stored(attempts.piece.records.clone())).await;
            return Ok(());
        };
        let reason = match error.class() {
            // Waiting on a view would store the rows in its source again with each attempt.
            Class::Hold(Reason::ClickHouseBusy | Reason::InsertFailed)
                if error.is_from_view() && !live.deduplicates =>
            {
                None
            }
            Class::Hold(reason) => Some(reason),
            Class::Partitions | Class::Data => None,
        };
        let Some(reason) = reason else {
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
            self.fate_of_bad_row(batch, live, Doubt::None)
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
        let at = Timestamp::now();
        let runs = lock(batch).progress.runs_in(&attempts.piece.records);
        let rejected = runs.into_iter().map(|records| Rejection {
            records,
            at,
            fate: fate.clone(),
            cause: cause.clone(),
        });
        self.note(batch, Entry::Rejected(rejected.collect())).await;
        Ok(())
    }

    /// A replayed dead letter that is rejected again stays one, whatever `onBadRow` says.
    pub(super) fn fate_of_bad_row(&self, batch: &SharedBatch, live: &Live, doubt: Doubt) -> Fate {
        let policy = live.config.table(&self.target.id).map(|table| table.on_bad_row);
        match doubt {
            _ if policy == Some(OnBadRow::Skip) && !lock(batch).progress.is_of_letters => {
                Fate::Skipped
            }
            Doubt::None => Fate::Untold,
            Doubt::Under(_) | Doubt::Any => Fate::MaybeStored { token: None },
        }
    }

    /// Halves a piece of which nothing is stored, unless it is one row.
    pub(super) async fn split(&mut self, batch: &SharedBatch, records: &Records) -> bool {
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
}
