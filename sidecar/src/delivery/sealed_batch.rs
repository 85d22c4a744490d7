//! A batch that takes no more requests, and each shard's share of it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use chsink_crds::spec::Retry;
use tokio::sync::{Mutex, watch};

use crate::runtime::backoff;
use crate::runtime::memory::Columns;
use crate::runtime::threads::{blocking, compute};
use crate::spill::{BatchFile, Fate, FileName, Scope, Spill, UnreadableFile};

/// A batch's file, which the workers of its shards take turns at.
pub(super) type SharedFile = Arc<Mutex<BatchFile>>;

/// Gives a batch's rejected rows in record order, except the dead letters that producers were told
/// about. It holds `None` until the batch has ended.
pub type LateRejections = watch::Receiver<Option<Arc<Vec<Rejected>>>>;

/// Tells those who wait for a batch that none of its rows waits any more.
#[derive(Clone, Default)]
pub struct BatchOutcome {
    pub finished: watch::Sender<bool>,
    /// These are gathered only if someone has subscribed.
    pub late_rejections: watch::Sender<Option<Arc<Vec<Rejected>>>>,
}

pub struct SealedBatch {
    pub name: FileName,
    pub outcome: BatchOutcome,
    /// The file's state is in memory only while someone works on it. This keeps it to one copy.
    loaded: Mutex<Weak<Mutex<BatchFile>>>,
    /// No row waits, and some worker has begun to end the batch.
    ending: AtomicBool,
    /// The batch has ended, but its file could not be deleted or rewritten. That is being retried.
    pub(super) file_remains: AtomicBool,
}

/// The rows of a batch that wait for one shard, or the whole batch.
pub struct ShardWork {
    pub batch: Arc<SealedBatch>,
    pub scope: Scope,
    /// The file's state and the encoded rows, for as long as memory allows them to be kept.
    pub(super) file: Option<SharedFile>,
    pub(super) columns: Option<Columns>,
}

impl ShardWork {
    /// The whole of a batch that has just been sealed or recovered.
    pub fn whole(
        name: FileName,
        outcome: BatchOutcome,
        file: Option<BatchFile>,
        columns: Option<Columns>,
    ) -> Self {
        let file = file.map(|file| Arc::new(Mutex::new(file)));
        let batch = SealedBatch {
            name,
            outcome,
            loaded: Mutex::new(file.as_ref().map_or_else(Weak::new, Arc::downgrade)),
            ending: AtomicBool::new(false),
            file_remains: AtomicBool::new(false),
        };
        Self { batch: Arc::new(batch), scope: Scope::Whole, file, columns }
    }

    /// Work that will be read from the batch's file.
    pub(super) fn from_file(batch: &Arc<SealedBatch>, scope: Scope) -> Self {
        Self { batch: Arc::clone(batch), scope, file: None, columns: None }
    }

    /// Frees the work's memory. It will be read from its file when its turn comes.
    pub(super) fn free_memory(&mut self) {
        self.file = None;
        self.columns = None;
    }
}

impl SealedBatch {
    pub fn is_finished(&self) -> bool {
        *self.outcome.finished.borrow()
    }

    /// Returns `None` if nothing is left of the file.
    pub(super) async fn load(
        &self,
        spill: &Arc<Spill>,
        table: &TableId,
    ) -> Result<Option<SharedFile>, UnreadableFile> {
        let mut loaded = self.loaded.lock().await;
        let in_memory = loaded.upgrade();
        if in_memory.is_some() || self.ending.load(SeqCst) {
            return Ok(in_memory);
        }
        let spill = Arc::clone(spill);
        let name = self.name.clone();
        let table = table.clone();
        let file = blocking(move || spill.load(&name, Some(&table))).await?;
        let file = file.map(|file| Arc::new(Mutex::new(file)));
        *loaded = file.as_ref().map_or_else(Weak::new, Arc::downgrade);
        Ok(file)
    }

    /// Frees the room of the rows that some shards have stored.
    pub(super) async fn pack(&self, spill: &Arc<Spill>, table: &TableId) {
        let pack = async {
            let Some(file) = self.load(spill, table).await? else { return Ok(()) };
            let mut file = file.lock_owned().await;
            compute(move || file.pack()).await.map_err(UnreadableFile::Io)
        };
        if let Err(error) = pack.await {
            tracing::warn!(file = %self.name, %error, "cannot free the room of stored rows");
        }
    }

    /// Ends the batch if no row waits any more, unless another shard's worker has done so.
    pub(super) async fn end_if_done(&self, file: Option<SharedFile>, retry: Retry) {
        if let Some(file) = &file {
            let mut file = file.lock().await;
            file.close();
            if file.progress.waiting_rows() > 0 {
                return;
            }
        }
        if self.ending.swap(true, SeqCst) {
            return;
        }
        let mut late = Vec::new();
        if let Some(file) = file {
            if self.outcome.late_rejections.receiver_count() > 0 {
                let file = Arc::clone(&file).lock_owned().await;
                late = blocking(move || late_rejections(&file)).await;
            }
            if !try_to_finish(&file).await {
                self.file_remains.store(true, SeqCst);
                // Writing dead letters needs room, which later batches may have to free first. So
                // this worker must not wait for it.
                tokio::spawn(retry_finishing(file, retry));
            }
        }
        self.outcome.late_rejections.send_replace(Some(late.into()));
        self.outcome.finished.send_replace(true);
    }
}

/// Deletes the file, or replaces it by its dead letters. Returns whether that worked.
async fn try_to_finish(file: &SharedFile) -> bool {
    let mut file = Arc::clone(file).lock_owned().await;
    blocking(move || {
        let finished = file.finish();
        if let Err(error) = &finished {
            tracing::warn!(file = %file.name, %error, "cannot close a stored batch");
        }
        finished.is_ok()
    })
    .await
}

async fn retry_finishing(file: SharedFile, retry: Retry) {
    for failures in 1.. {
        tokio::time::sleep(backoff(&retry, failures)).await;
        if try_to_finish(&file).await {
            break;
        }
    }
}

/// A row's line is zero if its entry cannot be read.
fn late_rejections(file: &BatchFile) -> Vec<Rejected> {
    let mut late = Vec::new();
    for rejection in
        file.progress.rejections.iter().filter(|rejection| rejection.fate != Fate::Told)
    {
        let row = |record| Rejected { record, line: 0, cause: rejection.cause.clone() };
        late.extend(rejection.records.clone().map(row));
    }
    if late.is_empty() {
        return late;
    }
    late.sort_by_key(|row| row.record);
    let _ = file.rejected(|rejected| {
        if let Ok(index) = late.binary_search_by_key(&rejected.number, |row| row.record) {
            late[index].line = rejected.line;
        }
        Ok(())
    });
    late
}
