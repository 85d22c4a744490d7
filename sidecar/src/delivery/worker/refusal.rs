//! What follows a failed attempt: finding out why, and doing what the verdict says.

use std::sync::Arc;

use chsink_core::cause::Cause;
use chsink_crds::report::{Problem, Reason};
use jiff::Timestamp;
use roaring::MultiOps;

use super::attempt::PieceAttempts;
use super::{Worker, fate_of_bad_row};
use crate::catalog::{ReadDepth, TableSnapshot};
use crate::clickhouse::{Answer, ClickHouseError, Examination, Partitions, RefusedRows, classify};
use crate::delivery::sealed_batch::SharedFile;
use crate::delivery::verdict::{Evidence, Streak, Verdict, cuts, fate, verdict};
use crate::spill::{Doubt, Entry, Fate, Piece, RecordSet, RejectedRange};

/// What the server said of a piece's rows when it examined them.
#[derive(Default)]
struct Examined {
    refused: RefusedRows,
    /// Empty unless the insert had too many of them.
    partitions: Partitions,
}

impl Worker {
    /// Gathers what [`verdict`] needs, and does what it says.
    pub(super) async fn handle_failure(
        &mut self,
        file: &SharedFile,
        attempts: &mut PieceAttempts,
        snapshot: &Arc<TableSnapshot>,
        error: &ClickHouseError,
    ) -> Result<(), Problem> {
        let answer = classify(error, &snapshot.table, &snapshot.facts);
        let mut problem = snapshot.address.blame(error.problem());
        let mut evidence = Evidence::default();
        let mut examined = Examined::default();
        let waiting = file.lock().await.progress.waiting_of(&attempts.piece);
        match &answer {
            Answer::Held { reason, .. } => self.prepare_to_wait(attempts, reason),
            Answer::TooLarge => {}
            Answer::Refused { before_writing } => {
                attempts.insert = None;
                let is_plain_already = *before_writing && waiting.len() == 1;
                // Grouping a changelog's rows by partition would change their order.
                let keeps_order = error.is_too_many_partitions() && snapshot.plan.is_changelog();
                if !is_plain_already && !keeps_order && !snapshot.facts.forwards {
                    let doubt = attempts.piece.doubt;
                    examined = self.examine(file, &waiting, doubt, snapshot, error).await;
                }
                // The table may have been altered between its reading and the insert.
                let now = self.table().read(&snapshot.address, ReadDepth::Quick).await;
                evidence.table_changed = !now.as_ref().is_ok_and(|now| now.is_same_table(snapshot));
                problem = now.err().unwrap_or(problem);
            }
        }
        evidence.waiting_rows = waiting.len();
        evidence.bad_rows = examined.refused.count();
        evidence.bad_before_writing = examined.refused.before_writing;
        let (verdict, history) = verdict(&answer, &snapshot.facts, attempts.history, evidence);
        attempts.history = history;

        let piece = &attempts.piece;
        match verdict {
            Verdict::Retry => return Err(problem),
            Verdict::Split => self.split_refused(file, piece, snapshot, error, examined).await,
            Verdict::RejectRow => {
                if answer != Answer::TooLarge {
                    self.streak.add_refused_alone();
                }
                let fate = fate_of_bad_row(file, snapshot, Doubt::None).await;
                self.reject(file, piece, fate, error.cause()).await;
            }
            Verdict::RejectFound(doubt) => {
                self.reject_found(file, snapshot, error, examined.refused, doubt).await;
                self.note_true_doubt(file, attempts).await;
            }
            Verdict::Park => self.park(file, piece, error.cause()).await,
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

    /// Has the server examine `records`, which it has refused with `error`. This finds nothing if it fails.
    async fn examine(
        &mut self,
        file: &SharedFile,
        records: &RecordSet,
        doubt: Doubt,
        snapshot: &Arc<TableSnapshot>,
        error: &ClickHouseError,
    ) -> Examined {
        let mut examined = Examined::default();
        if self.may_not_examine {
            return examined;
        }
        self.report_search(error, "");
        let mut left = records.clone();
        while !left.is_empty() {
            let Ok((mut rows, run)) = self.rows_for(file, &left, doubt, snapshot).await else {
                return Examined::default();
            };
            rows.block.finish();
            let examination = Examination {
                client: &snapshot.client,
                table: &snapshot.description,
                settings: &snapshot.settings,
                block: &rows.block,
                rows: run,
            };
            let is_done = if error.is_too_many_partitions() {
                examination.sort_into(&mut examined.partitions).await
            } else {
                examination.find_refused(error, &mut examined.refused).await.map(|()| true)
            };
            left = rows.uncovered(&left);
            self.rows = Some(rows);
            if is_done.as_ref().is_err_and(ClickHouseError::is_denied) {
                self.may_not_examine = true;
                let user = snapshot.client.user();
                let advice =
                    format!("; GRANT CREATE TEMPORARY TABLE ON *.* TO {user} makes that faster");
                self.report_search(error, &advice);
            }
            if !matches!(is_done, Ok(true)) {
                return Examined::default();
            }
        }
        examined
    }

    /// Says in status, and once in the log, that later batches wait for this one's search.
    fn report_search(&self, error: &ClickHouseError, advice: &str) {
        let remedy = if error.is_too_many_partitions() {
            "it is being divided into inserts of fewer partitions"
        } else {
            "the rows at fault are being looked for"
        };
        let message =
            format!("ClickHouse refused a batch with {}, and {remedy}{advice}", error.name());
        let search = Some(Reason::RowsRefused.because(&message));
        let was_known =
            self.destination.record_search(&self.scope, &self.batch.name.to_string(), search);
        if !was_known || !advice.is_empty() {
            tracing::warn!(table = %self.table().id, "{message}");
        }
    }

    /// Divides a piece of which nothing is stored: by its partitions if they are known, or else by position.
    async fn split_refused(
        &mut self,
        file: &SharedFile,
        piece: &Piece,
        snapshot: &TableSnapshot,
        error: &ClickHouseError,
        Examined { partitions, .. }: Examined,
    ) {
        let waiting = file.lock().await.progress.waiting_of(piece);
        let groups = partitions.records.chunks(snapshot.partitions_per_insert());
        let mut groups: Vec<RecordSet> = groups.map(|group| group.union()).collect();
        if groups.len() > 1 {
            // A change that makes no row is in no partition.
            let rowless = &waiting - groups.iter().union();
            groups[0] |= rowless;
            let pieces = groups.into_iter().map(|group| Piece::of_only(&piece.scope(), group));
            return self.note(file, Entry::Pieces(pieces.collect())).await;
        }

        let is_for_size =
            error.is_too_many_partitions() || matches!(error, ClickHouseError::TooLarge { .. });
        let streak = if is_for_size { Streak::default() } else { self.streak };
        // The server counts rows, and a change may be two.
        let named = error.named_row(&snapshot.table).and_then(|row| {
            let rows = self.rows.as_ref().and_then(|rows| Some((rows, rows.run_of(&waiting)?)));
            let Some((rows, run)) = rows else { return Some(row as u64) };
            waiting.rank(*rows.block.records()[run].get(row)?).checked_sub(1)
        });
        match cuts(waiting.len(), named, streak) {
            Some(cuts) => self.split(file, piece, &cuts).await,
            None => {
                self.streak.add_given_up(waiting.len());
                self.reject(file, piece, Fate::Untold, cause_of_untried(error)).await;
            }
        }
    }

    async fn reject_found(
        &mut self,
        file: &SharedFile,
        snapshot: &TableSnapshot,
        error: &ClickHouseError,
        RefusedRows { tried, untried, .. }: RefusedRows,
        doubt: Doubt,
    ) {
        let at = Timestamp::now();
        let untried = untried - tried.records();
        let fate_of_untried = fate(Default::default(), doubt, true);
        let mut rejections =
            RejectedRange::of(untried, at, &fate_of_untried, &cause_of_untried(error));
        rejections.extend(tried.into_rejections(at, &fate_of_bad_row(file, snapshot, doubt).await));
        self.note_rejections(file, rejections).await;
    }

    /// Keeps all of a piece as dead letters that may be stored, with its token.
    pub(super) async fn park(&mut self, file: &SharedFile, piece: &Piece, cause: Cause) {
        let table = &self.table().id;
        tracing::error!(%table, "rows that may be stored are parked as dead letters: {}", cause.cause);
        let token = Some(file.lock().await.progress.token(piece));
        self.reject(file, piece, Fate::MaybeStored { token, shard: piece.shard.clone() }, cause)
            .await;
    }
}

fn cause_of_untried(error: &ClickHouseError) -> Cause {
    Cause::new(format!(
        "ClickHouse refused each of its neighbours that was tried alone, with {}",
        error.name()
    ))
}
