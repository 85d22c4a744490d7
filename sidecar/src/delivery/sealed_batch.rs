//! A batch that takes no more requests, and each shard's share of it.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use chsink_core::cause::CausePool;
use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use chsink_crds::spec::Retry;
use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, watch};

use super::Resources;
use super::reread::RereadError;
use super::resources::LETTER_BUFFER_BYTES;
use crate::runtime::backoff;
use crate::runtime::memory::Columns;
use crate::runtime::threads::blocking;
use crate::spill::{BatchFile, FileName, RecordSet, Scope, Spill, UnreadableFile};

/// A batch's file, which the workers of its shards take turns at.
pub(super) type SharedFile = Arc<Mutex<BatchFile>>;

/// The causes of this many of a batch's late rejections are kept in memory, for those who wait for it.
const MAX_LATE_CAUSES: usize = 10_000;

/// The rows of a batch that were rejected after their requests were accepted.
#[derive(Default)]
pub struct LateRejections {
    pub records: RecordSet,
    /// The first of them, in order.
    pub first: Vec<Rejected>,
}

/// Tells those who wait for a batch that none of its rows waits any more.
#[derive(Clone, Default)]
pub struct BatchOutcome {
    pub finished: watch::Sender<bool>,
    /// `None` until the batch has ended. These are gathered only if someone has subscribed.
    pub late_rejections: watch::Sender<Option<Arc<LateRejections>>>,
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

    /// Compresses the batch, and frees the room of the rows that some shards have stored.
    pub(super) async fn pack(&self, resources: &Resources, table: &TableId) {
        let pack = async {
            let _memory = resources.memory_for(&self.name, LETTER_BUFFER_BYTES).await?;
            let Some(file) = self.load(&resources.spill, table).await? else { return Ok(()) };
            let mut file = file.lock_owned().await;
            anyhow::Ok(blocking(move || file.pack()).await?)
        };
        if let Err(error) = pack.await {
            tracing::warn!(file = %self.name, %error, "cannot pack a batch that waits");
        }
    }

    /// Ends the batch if no row waits any more, unless another shard's worker has done so.
    pub(super) async fn end_if_done(
        &self,
        file: Option<SharedFile>,
        resources: &Arc<Resources>,
        retry: Retry,
    ) {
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
        let mut late = LateRejections::default();
        if let Some(file) = file {
            if self.outcome.late_rejections.receiver_count() > 0 {
                late = late_rejections(&file, resources).await;
            }
            if !try_to_finish(&file, resources).await {
                self.file_remains.store(true, SeqCst);
                // Later batches must not wait for a disk that fails only this.
                tokio::spawn(retry_finishing(file, Arc::clone(resources), retry));
            }
        }
        self.outcome.late_rejections.send_replace(Some(late.into()));
        self.outcome.finished.send_replace(true);
    }
}

/// Runs `work` on a file, with the memory that reading its rejected rows takes if it has any.
async fn with_rejections<T: Send + 'static>(
    file: &SharedFile,
    resources: &Resources,
    work: impl FnOnce(&mut BatchFile) -> io::Result<T> + Send + 'static,
) -> Result<T, RereadError> {
    let locked = file.lock().await;
    let name = locked.progress.has_rejections().then(|| locked.name.clone());
    let more = if locked.progress.may_be_compressed { usize::MAX } else { LETTER_BUFFER_BYTES };
    drop(locked);
    let memory = name.as_ref().map(|name| resources.memory_for(name, more));
    let _memory = OptionFuture::from(memory).await.transpose()?;
    let mut file = Arc::clone(file).lock_owned().await;
    Ok(blocking(move || work(&mut file)).await?)
}

/// Deletes the file, or replaces it by its dead letters. Returns whether that worked.
async fn try_to_finish(file: &SharedFile, resources: &Resources) -> bool {
    let finished = with_rejections(file, resources, BatchFile::finish).await;
    if let Err(error) = &finished {
        let name = file.lock().await.name.clone();
        tracing::warn!(file = %name, %error, "cannot close a stored batch");
    }
    finished.is_ok()
}

async fn retry_finishing(file: SharedFile, resources: Arc<Resources>, retry: Retry) {
    for failures in 1.. {
        tokio::time::sleep(backoff(&retry, failures)).await;
        if try_to_finish(&file, &resources).await {
            break;
        }
    }
}

/// A row whose entry cannot be read is among the records, but has no cause.
async fn late_rejections(file: &SharedFile, resources: &Resources) -> LateRejections {
    let records = file.lock().await.progress.rejected_late.clone();
    if records.is_empty() {
        return LateRejections::default();
    }
    let wanted: RecordSet = records.iter().take(MAX_LATE_CAUSES).collect();
    let read = with_rejections(file, resources, move |file| {
        let mut first = Vec::new();
        let mut causes = CausePool::default();
        file.rejected_among(&wanted, |row| {
            let cause = causes.share(row.rejection.cause.clone());
            first.push(Rejected { record: row.number, line: row.line, cause });
            Ok(())
        })?;
        Ok(first)
    });
    LateRejections { first: read.await.unwrap_or_default(), records }
}
