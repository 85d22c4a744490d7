//! A sink that runs inside another program.
//!
//! ```text
//! write -> mailbox -> driver: check, sync -> spill -> workers -> ClickHouse
//! ```
//!
//! The caller adds to the pending rows in the mailbox, while the driver makes the earlier rows
//! durable. So rows keep their order, and a full spill makes the caller wait.

mod blocking;
mod driver;
mod mailbox;
mod pending_rows;
mod report;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
pub use blocking::BlockingWriter;
use chsink_core::cause::Cause;
use chsink_core::schema::TableId;
use driver::Driver;
use mailbox::Mailbox;
use pending_rows::{PendingLimits, PendingRows, RowEncoding};
pub use report::{Rejection, Report};
use serde::Serialize;

use super::background::Background;
use super::walk::WalkError;
use super::{Error, json};
use crate::catalog::{TableWatch, is_transient, read_table};
use crate::config::Config;
use crate::runtime::memory::Budget;
use crate::runtime::threads::compute;
use crate::sink::Feed;

/// The writer's memory budget. It ignores the container's limit, which is for the host to divide.
const MEMORY_BYTES: usize = 160 << 20;

/// Checks rows against the live table, makes them durable, and delivers them in batches, through
/// outages, restarts and `ALTER TABLE`. A [`Builder`](crate::Builder) opens one.
///
/// | After | The rows so far are |
/// |---|---|
/// | [`write`](Self::write) | In memory. They start for the spill within 100 ms |
/// | [`sync`](Self::sync) | In the spill. With a spill directory, they survive a crash |
/// | [`flush`](Self::flush), [`close`](Self::close) | Stored in ClickHouse, or rejected |
///
/// It works on threads of its own, so its futures run on any executor. Dropping it without
/// `close` is like a crash: only the rows in a spill directory remain, for the next writer.
pub struct Writer {
    // Declared first, so that its tasks have ended when the spill's lock is released.
    background: Background,
    driver: Arc<Driver>,
    /// The JSON of the row that is being written. It goes to the mailbox only once it is whole.
    line: Vec<u8>,
}

impl Writer {
    pub(super) async fn open(
        config: Arc<Config>,
        table: TableId,
        spill_dir: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let background = Background::start().await?;
        let start = async move {
            // With a spill directory, rows can wait for ClickHouse, so the table is tried only once.
            let read = match spill_dir {
                Some(_) => TableWatch::read_once(&config, &table, None).await.usable(),
                None => read_table(&config, &table, None).await.usable(),
            };
            let snapshot = match read {
                Ok(snapshot) => Some(snapshot),
                Err(problem) if spill_dir.is_some() && is_transient(&problem) => None,
                Err(problem) => return Err(Error::table(problem)),
            };
            let mailbox = Mailbox::new(PendingLimits::of(&config.spec));
            let feed = Feed::start(config, spill_dir.as_deref(), Budget::new(MEMORY_BYTES)).await;
            let feed = feed.map_err(Error::config)?;
            if let Some(snapshot) = snapshot {
                feed.sink.lanes.table(&table).adopt(snapshot);
            }
            Ok(Arc::new(Driver { feed, table, mailbox, settled: Default::default() }))
        };
        let driver = background.run(start).await?;
        background.spawn(Arc::clone(&driver).run());
        Ok(Self { background, driver, line: Vec::new() })
    }

    /// Takes a struct or a map, whose fields fill the columns of their names, in any order. It
    /// waits while the spill is full. If the future is dropped, the row is not taken.
    ///
    /// A row that does not fit the table is found later, and appears in a [`Report`].
    /// [`Error::BadRecord`] is for one that cannot be serialized or exceeds `maxRecordBytes`.
    pub async fn write<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), Error> {
        self.serialize(row).map_err(|error| Error::bad_record(error.into_cause()))?;
        self.driver.mailbox.post(RowEncoding::JsonLines, &self.line, 1).await
    }

    fn serialize<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), WalkError> {
        self.line.clear();
        json::write(row, &mut self.line)?;
        let max_bytes = self.driver.mailbox.limits.record_bytes;
        if !self.line.starts_with(b"{") {
            return Err(WalkError::bad("a row must be a struct with named fields, or a map"));
        }
        if self.line.len() > max_bytes {
            self.line = Vec::new();
            return Err(WalkError::bad(format_args!(
                "the row is larger than maxRecordBytes or half of the spill ({max_bytes} bytes)"
            )));
        }
        self.line.push(b'\n');
        Ok(())
    }

    /// Takes the rows of an Arrow batch, as [`write`](Self::write) takes one. It takes all
    /// of them or none: [`Error::BadRecord`] means that a row is too large, or that ClickHouse has
    /// no type for a field.
    pub async fn write_batch(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = batch.clone();
        let limits = self.driver.mailbox.limits;
        let parts = compute(move || PendingRows::cut(&batch, limits)).await;
        let parts = parts.map_err(|error| Error::bad_record(Cause::new(error)))?;
        self.driver.mailbox.post_all(parts).await
    }

    /// Waits until every row so far is in the spill. That needs room there, but not ClickHouse,
    /// unless bad rows are to fail and the table has never been read.
    pub async fn sync(&mut self) -> Result<(), Error> {
        self.driver.mailbox.await_accepted().await
    }

    /// Syncs, then waits until every row so far, and any that an earlier writer left in the spill,
    /// is stored or rejected.
    ///
    /// It fails with [`Error::Undelivered`] once a batch is out of retries. The writer still works
    /// then, and a later flush can succeed.
    pub async fn flush(&mut self) -> Result<Report, Error> {
        // Even if the writer has stopped, the rows that it accepted before that are delivered.
        let synced = self.sync().await;
        let driver = Arc::clone(&self.driver);
        let delivered = self.background.run(async move { driver.deliver().await }).await;
        synced.and(delivered).map(|()| self.report())
    }

    /// Flushes, then stops the writer's threads and releases the spill, even if the flush failed.
    pub async fn close(mut self) -> Result<Report, Error> {
        self.flush().await
    }

    /// What has become of the rows so far, without waiting for any.
    pub fn report(&mut self) -> Report {
        self.driver.report()
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("table", &self.driver.table).finish_non_exhaustive()
    }
}
