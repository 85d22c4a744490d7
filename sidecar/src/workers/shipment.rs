//! A sealed batch, which the deliveries of its shards share.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use chsink_crds::spec::Retry;
use tokio::sync::{Mutex, watch};

use super::{Columns, backoff};
use crate::runtime::threads::{blocking, compute};
use crate::spill::{BatchFile, Fate, FileName, RejectedRange, Spill, UnreadableFile};

pub(super) type SharedBatch = Arc<Mutex<BatchFile>>;

/// How a batch ended. Both are set once none of its rows waits.
#[derive(Clone, Default)]
pub struct Outcome {
    pub finished: watch::Sender<bool>,
    /// The rows that were rejected without their producer's knowing. They are gathered only if
    /// someone is listening.
    pub late: watch::Sender<Option<Arc<Vec<Rejected>>>>,
}

pub struct Shipment {
    pub name: FileName,
    pub outcome: Outcome,
    /// Its state is in memory only while something works on it, and then only once.
    loaded: Mutex<Weak<Mutex<BatchFile>>>,
    ending: AtomicBool,
    /// Its file could not be closed at once, and that is being tried again.
    pub(super) lingers: AtomicBool,
}

/// The rows of a batch that wait for one shard. With no shard, it is the whole batch.
pub struct Part {
    pub shipment: Arc<Shipment>,
    pub shard: String,
    pub(super) batch: Option<SharedBatch>,
    pub(super) columns: Option<Columns>,
}

impl Part {
    pub fn whole(
        name: FileName,
        outcome: Outcome,
        batch: Option<BatchFile>,
        columns: Option<Columns>,
    ) -> Self {
        let batch = batch.map(|batch| Arc::new(Mutex::new(batch)));
        let loaded = Mutex::new(batch.as_ref().map_or_else(Weak::new, Arc::downgrade));
        let shipment =
            Shipment { name, outcome, loaded, ending: false.into(), lingers: false.into() };
        Self { batch, columns, ..Self::of(&Arc::new(shipment), "") }
    }

    pub fn of(shipment: &Arc<Shipment>, shard: &str) -> Self {
        Self { shipment: Arc::clone(shipment), shard: shard.into(), batch: None, columns: None }
    }

    /// It will be read from its file when its turn comes.
    pub fn let_go(&mut self) {
        (self.batch, self.columns) = (None, None);
    }
}

impl Shipment {
    pub fn is_finished(&self) -> bool {
        *self.outcome.finished.borrow()
    }

    /// `None` if nothing is left of it.
    pub(super) async fn load(
        &self,
        spill: &Arc<Spill>,
        table: &TableId,
    ) -> Result<Option<SharedBatch>, UnreadableFile> {
        let mut loaded = self.loaded.lock().await;
        let shared = loaded.upgrade();
        if shared.is_some() || self.ending.load(SeqCst) {
            return Ok(shared);
        }
        let (spill, name, table) = (Arc::clone(spill), self.name.clone(), table.clone());
        let batch = blocking(move || spill.load(&name, Some(&table))).await?;
        let batch = batch.map(|batch| Arc::new(Mutex::new(batch)));
        *loaded = batch.as_ref().map_or_else(Weak::new, Arc::downgrade);
        Ok(batch)
    }

    /// Frees the room of the rows that some shards have stored.
    pub async fn pack(&self, spill: &Arc<Spill>, table: &TableId) {
        let pack = async {
            let Some(batch) = self.load(spill, table).await? else { return Ok(()) };
            let mut batch = batch.lock_owned().await;
            compute(move || batch.pack()).await.map_err(UnreadableFile::Io)
        };
        if let Err(error) = pack.await {
            tracing::warn!(file = %self.name, %error, "cannot free the room of stored rows");
        }
    }

    /// Ends it if no row waits any more, unless another shard's delivery has.
    pub(super) async fn end(&self, batch: Option<SharedBatch>, retry: Retry) {
        if let Some(batch) = &batch {
            let mut batch = batch.lock().await;
            batch.close();
            if batch.progress.waiting_rows() > 0 {
                return;
            }
        }
        if self.ending.swap(true, SeqCst) {
            return;
        }
        let mut late = Vec::new();
        if let Some(batch) = batch {
            if self.outcome.late.receiver_count() > 0 {
                let batch = Arc::clone(&batch).lock_owned().await;
                late = blocking(move || late_rejections(&batch)).await;
            }
            self.lingers.store(!close(batch, retry).await, SeqCst);
        }
        self.outcome.late.send_replace(Some(late.into()));
        self.outcome.finished.send_replace(true);
    }
}

/// Deletes the file or leaves its dead letters. That needs room, which later batches may have to
/// free, so it is not retried in their way.
async fn close(batch: SharedBatch, retry: Retry) -> bool {
    async fn attempt(batch: &SharedBatch) -> bool {
        let mut batch = Arc::clone(batch).lock_owned().await;
        blocking(move || {
            let finished = batch.finish();
            let warn =
                |error| tracing::warn!(file = %batch.name, %error, "cannot close a stored batch");
            finished.map_err(warn).is_ok()
        })
        .await
    }
    let closed = attempt(&batch).await;
    if !closed {
        tokio::spawn(async move {
            for failures in 1.. {
                tokio::time::sleep(backoff(&retry, failures)).await;
                if attempt(&batch).await {
                    break;
                }
            }
        });
    }
    closed
}

/// In record order. A line is zero if its entry cannot be read.
fn late_rejections(batch: &BatchFile) -> Vec<Rejected> {
    let untold = batch.progress.rejections.iter().filter(|rejection| rejection.fate != Fate::Told);
    let each = |rejection: &RejectedRange| {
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
