//! Takes pending rows from the mailbox into the sink, and follows what becomes of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use chsink_core::reader::Chunk;
use chsink_core::schema::TableId;
use tokio::sync::{mpsc, watch};

use super::Report;
use super::mailbox::Mailbox;
use super::pending_rows::PendingRows;
use crate::ingest::{self, Pending, Refusal, Request};
use crate::library::Error;
use crate::library::error::explain;
use crate::sink::Feed;
use crate::spill::RowCounts;

const POLL: Duration = Duration::from_millis(100);

pub struct Driver {
    pub feed: Feed,
    pub table: TableId,
    pub mailbox: Mailbox,
    /// How many of the writer's rows, counted from the first, have been stored or rejected.
    pub settled: watch::Sender<u64>,
}

/// Rows that are in the spill, and not yet known to be stored or rejected.
struct UnsettledRows {
    first_row: u64,
    rows: usize,
    pending: Pending,
}

impl Driver {
    pub async fn run(self: Arc<Self>) {
        let (to_settle, mut unsettled) = mpsc::unbounded_channel();
        let this = Arc::clone(&self);
        // Accepting runs in its own task, so that even a panic there wakes the caller.
        let accepting = tokio::spawn(async move {
            loop {
                let parts = this.mailbox.collect().await;
                if let Err(reason) = this.accept(parts, &to_settle).await {
                    return reason;
                }
            }
        });
        let stop = async {
            let reason = accepting.await.unwrap_or_else(|panic| panic.to_string());
            self.mailbox.stop(reason);
        };
        let settle = async {
            while let Some(UnsettledRows { first_row, rows, mut pending }) = unsettled.recv().await
            {
                self.mailbox.reject(first_row, &pending.settled().await.first_rejected);
                self.settled.send_replace(first_row + rows as u64);
            }
        };
        tokio::join!(stop, settle);
    }

    /// Puts `parts` in the spill in order, and splits any that is too large. An error stops the
    /// writer, and says why the next row was not accepted.
    async fn accept(
        &self,
        parts: Vec<PendingRows>,
        to_settle: &mpsc::UnboundedSender<UnsettledRows>,
    ) -> Result<(), String> {
        let split =
            |pending: PendingRows, count| pending.split(count).map_err(|error| error.to_string());
        let mut queue = VecDeque::from(parts);
        // The error of a bad row is kept here, until the rows before it are in the spill.
        let mut outcome = Ok(());
        while let Some(pending) = queue.pop_front().filter(|pending| pending.rows > 0) {
            let first_row = self.mailbox.next_row();
            let rows = pending.rows;
            match self.check_and_commit(&pending, first_row).await {
                Ok(pending) => {
                    self.mailbox.accept(rows);
                    let _ = to_settle.send(UnsettledRows { first_row, rows, pending });
                }
                Err(Refusal::BadRow(bad)) => {
                    let [before, _] = split(pending, (bad.record as usize).min(rows - 1))?;
                    queue = [before].into();
                    outcome = Err(bad.cause.to_string());
                }
                Err(Refusal::Unchecked(_)) => {
                    queue.push_front(pending);
                    tokio::time::sleep(POLL).await;
                }
                // Rejected rows take far more room in the spill than their bytes.
                Err(Refusal::LargerThanSpill) if rows > 1 => {
                    let [first_half, second_half] = split(pending, rows / 2)?;
                    queue.push_front(second_half);
                    queue.push_front(first_half);
                }
                Err(refusal) => return Err(refusal.to_string()),
            }
        }
        outcome
    }

    async fn check_and_commit(
        &self,
        pending: &PendingRows,
        first_row: u64,
    ) -> Result<Pending, Refusal> {
        let chunk = Chunk::new(pending.bytes.clone(), pending.encoding.format());
        // This makes a dead letter's line the number of its row, counting from one.
        let chunk = Chunk { first_line: first_row + 1, ..chunk };
        let request = Request::new(&self.table.name, chunk);
        let checked = ingest::check(&self.feed.sink.lanes, request).await?;
        let receipt = self.feed.commit_when_room(&self.table, &checked).await?;
        self.mailbox.reject(first_row, &checked.rejected);
        Ok(receipt.pending)
    }

    /// Returns once all that is in the spill is stored or rejected, or a batch is out of retries.
    pub async fn deliver(&self) -> Result<(), Error> {
        let accepted = self.mailbox.next_row();
        let mut settled = self.settled.subscribe();
        let delivered = async {
            self.feed.deliver(&self.table).await;
            let _ = settled.wait_for(|settled| *settled >= accepted).await;
        };
        let stalled = async {
            // ClickHouse may have come back since the last attempt, so wait out one more attempt.
            if self.feed.stall(&self.table).is_some() {
                let longest = self.feed.sink.config().spec.retry.max_delay.0;
                tokio::time::sleep(2 * longest + 5 * POLL).await;
            }
            self.feed.await_stall(&self.table).await
        };
        tokio::select! {
            () = delivered => Ok(()),
            problem = stalled => {
                let waiting = self.row_counts().waiting();
                Err(Error::Undelivered { waiting, reason: explain(problem) })
            }
        }
    }

    fn row_counts(&self) -> RowCounts {
        self.feed.rows(&self.table)
    }

    pub fn report(&self) -> Report {
        let counts = self.row_counts();
        Report {
            stored: counts.stored,
            rejected: counts.rejected(),
            waiting: counts.waiting(),
            unknown_fields: self.feed.sink.meters().unknown_names(&self.table),
            rejections: self.mailbox.take_rejections(),
        }
    }
}
