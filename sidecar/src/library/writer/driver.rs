//! Takes pieces from the mailbox into the pipeline, and follows what becomes of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use chsink_core::reader::Chunk;
use chsink_core::schema::TableId;
use tokio::sync::{mpsc, watch};

use super::Report;
use super::mailbox::Mailbox;
use super::piece::Piece;
use crate::ingest::{self, Receipt, Refusal, Request};
use crate::library::Error;
use crate::library::error::explain;
use crate::sink::Feed;
use crate::spill::RowCounts;

const POLL: Duration = Duration::from_millis(100);

pub struct Driver {
    pub feed: Feed,
    pub table: TableId,
    pub mailbox: Mailbox,
    /// The rows before this one have had their last word.
    pub settled: watch::Sender<u64>,
}

/// A receipt, with the number of its first row and how many it has.
type Unsettled = (u64, usize, Receipt);

impl Driver {
    pub async fn run(self: Arc<Self>) {
        let (to_settle, mut unsettled) = mpsc::unbounded_channel();
        let this = Arc::clone(&self);
        // A task of its own, so that even a panic wakes the caller.
        let accepting = tokio::spawn(async move {
            loop {
                if let Err(reason) = this.accept(this.mailbox.collect().await, &to_settle).await {
                    return reason;
                }
            }
        });
        let stop =
            async { self.mailbox.stop(accepting.await.unwrap_or_else(|panic| panic.to_string())) };
        let settle = async {
            while let Some((first_row, rows, mut receipt)) = unsettled.recv().await {
                self.mailbox.reject(first_row, &receipt.settled().await);
                self.settled.send_replace(first_row + rows as u64);
            }
        };
        tokio::join!(stop, settle);
    }

    /// Puts `pieces` in the spill, in as many parts as that takes. Fails with the reason why the
    /// next row cannot follow.
    async fn accept(
        &self,
        pieces: Vec<Piece>,
        to_settle: &mpsc::UnboundedSender<Unsettled>,
    ) -> Result<(), String> {
        let mut pieces = VecDeque::from(pieces);
        // The row that stops the writer, once the rows before it are in.
        let mut last_word = Ok(());
        while let Some(piece) = pieces.pop_front().filter(|piece| piece.rows > 0) {
            let (first_row, rows) = (self.mailbox.next_row(), piece.rows);
            let split = |piece: Piece, count| piece.split(count).map_err(|error| error.to_string());
            match self.offer(&piece, first_row).await {
                Ok(receipt) => {
                    self.mailbox.reject(first_row, &receipt.rejected);
                    self.mailbox.accept(rows);
                    let _ = to_settle.send((first_row, rows, receipt));
                }
                Err(Refusal::BadRow(bad)) => {
                    let [before, _] = split(piece, (bad.record as usize).min(rows - 1))?;
                    (pieces, last_word) = ([before].into(), Err(bad.cause.to_string()));
                }
                Err(Refusal::Unchecked(_)) => {
                    pieces.push_front(piece);
                    tokio::time::sleep(POLL).await;
                }
                // Rejected rows take far more room in the spill than their bytes.
                Err(Refusal::LargerThanSpill) if rows > 1 => {
                    split(piece, rows / 2)?
                        .into_iter()
                        .rev()
                        .for_each(|half| pieces.push_front(half));
                }
                Err(refusal) => return Err(refusal.to_string()),
            }
        }
        last_word
    }

    async fn offer(&self, piece: &Piece, first_row: u64) -> Result<Receipt, Refusal> {
        let chunk = Chunk::new(piece.bytes.clone(), piece.form.format());
        // A dead letter's line is then its row's number, counting from one.
        let chunk = Chunk { first_line: first_row + 1, ..chunk };
        let request = Request::new(&self.table.name, chunk);
        let checked = ingest::check(&self.feed.sink.lanes, request).await?;
        self.feed.commit_when_room(&self.table, &checked).await
    }

    /// Returns once all that is in the spill is stored or rejected, or a batch is out of retries.
    pub async fn deliver(&self) -> Result<(), Error> {
        let (accepted, mut settled) = (self.mailbox.next_row(), self.settled.subscribe());
        let delivered = async {
            self.feed.deliver(&self.table).await;
            let _ = settled.wait_for(|settled| *settled >= accepted).await;
        };
        let stalled = async {
            // ClickHouse may have come back since the last attempt, so the next one is waited for.
            if self.feed.stall(&self.table).is_some() {
                let longest = self.feed.sink.config().spec.retry.max_delay.0;
                tokio::time::sleep(2 * longest + 5 * POLL).await;
            }
            self.feed.await_stall(&self.table).await
        };
        tokio::select! {
            () = delivered => Ok(()),
            problem = stalled => {
                Err(Error::Undelivered { waiting: self.moved().waiting(), reason: explain(problem) })
            }
        }
    }

    fn moved(&self) -> RowCounts {
        self.feed.rows(&self.table)
    }

    pub fn report(&self) -> Report {
        let moved = self.moved();
        let (stored, rejected, waiting) = (moved.stored, moved.rejected(), moved.waiting());
        let unknown_fields = self.feed.sink.meters().unknown_names(&self.table);
        let rejections = self.mailbox.take_rejections();
        Report { stored, rejected, waiting, rejections, unknown_fields }
    }
}
