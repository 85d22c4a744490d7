//! The spill: what producers sent, one file for each batch, until ClickHouse has it.
//!
//! The files are the only record. There is no ledger beside them that could disagree. These rules hold:
//!
//! - An entry counts only once it is synced, and so is the name of its file.
//! - After a failed write or sync, the file is cut back to its synced length and takes no more requests.
//! - A file changes only by gaining entries, by getting a newer version, or by being replaced whole
//!   through a rename.
//! - Damaged bytes are copied to a file of their own before the rows in them are given up.
//!
//! Only `format` spells batch and dead-letter files; `docs/spill.md` describes them.
//! Everything here blocks its thread.

mod admission;
mod appender;
mod batch_file;
mod change_versions;
mod dead_letter_lock;
mod disk;
#[cfg(test)]
pub mod faulty;
#[cfg(test)]
mod fixture_tests;
mod format;
mod inventory;
mod keys;
mod letter_id;
mod letters;
mod making_room;
mod marks;
mod packing;
mod progress;
mod recovery;
mod rejections;
mod seen_columns;
mod sent;
mod sources;
#[cfg(test)]
mod tests;
mod upload;

use std::io::{self, Read, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use admission::MeasuredVolume;
pub use admission::{Capacity, Full};
pub use batch_file::{BatchFile, WriteFailed};
use change_versions::VersionClock;
use chsink_core::sync::lock;
pub use dead_letter_lock::{DeadLetterLock, ReplayTokens};
use disk::{Access, FileCursor};
pub use disk::{Directory, Disk, FileLock};
pub use format::records::{ranges_of, within};
pub use format::{
    ALL_RECORDS, Checksummed, Definition, Doubt, Entry, Fate, FileKind, FileName, KeyRecord, Piece,
    Placement, RecordRange, RecordSet, RejectedRange, RejectedRows, RequestEntry, RequestKey,
    Scope, SentPart, ShardName, Token, UnreadableFile, fit_rejections,
};
pub use inventory::{Inventory, TableTotals};
pub use keys::KeyLimits;
use keys::Keys;
pub use letter_id::{BatchId, LetterId};
pub use letters::{EditedRecord, RejectedRecord};
pub use progress::RowCounts;
use seen_columns::SeenTables;
pub use sent::SentParts;
use sources::KnownSources;
pub use upload::{Upload, UploadError};

pub struct Spill {
    disk: Box<dyn Disk>,
    inventory: Mutex<Inventory>,
    /// The number in the newest batch's name. It makes names rise even when the clock goes back.
    newest_order: AtomicU64,
    version_clock: VersionClock,
    seen_tables: SeenTables,
    known_sources: KnownSources,
    keys: Keys,
    /// What the file of sent parts lacks.
    unsaved_parts: Mutex<SentParts>,
    /// Each file that a failed write of keyed requests may have left too long, and its synced length.
    uncut: Mutex<Vec<(FileName, u64)>>,
    /// This process has taken the right to write batches.
    has_taken_lock: AtomicBool,
    volume: Mutex<Option<MeasuredVolume>>,
    /// The size of all uploads, which are not in the inventory.
    uploaded_bytes: AtomicU64,
    making_upload: Mutex<()>,
}

impl Spill {
    pub fn new(disk: impl Disk + 'static) -> Arc<Self> {
        // In a static binary, the first random id needs a descriptor, and there is no way to fail.
        // By the first batch, producers' connections may have taken them all.
        let _ = uuid::Uuid::new_v4();
        Arc::new(Self {
            disk: Box::new(disk),
            inventory: Mutex::default(),
            newest_order: AtomicU64::new(0),
            version_clock: VersionClock::default(),
            seen_tables: SeenTables::default(),
            known_sources: KnownSources::default(),
            keys: Keys::default(),
            unsaved_parts: Mutex::default(),
            uncut: Mutex::default(),
            has_taken_lock: AtomicBool::new(false),
            volume: Mutex::default(),
            uploaded_bytes: AtomicU64::new(0),
            making_upload: Mutex::default(),
        })
    }

    /// Takes the right to write batches. Returns `None` if another process has it.
    pub fn try_lock(&self) -> io::Result<Option<FileLock>> {
        let lock = self.disk.try_lock("lock")?;
        self.has_taken_lock.fetch_or(lock.is_some(), SeqCst);
        Ok(lock)
    }

    pub fn inventory(&self) -> MutexGuard<'_, Inventory> {
        lock(&self.inventory)
    }

    /// The files of one kind that are on the disk now, oldest first.
    pub fn list(&self, kind: FileKind) -> io::Result<Vec<FileName>> {
        let files = self.disk.list()?;
        let mut names: Vec<_> = files
            .iter()
            .filter_map(|file| FileName::parse(file))
            .filter(|name| name.kind == kind)
            .collect();
        names.sort();
        Ok(names)
    }

    /// Tests whether the disk takes a synced write.
    pub fn probe(&self) -> io::Result<()> {
        let file = self.disk.open("probe", Access::Create)?;
        FileCursor::new(&*file, 0).write_all(&[0; 4096])?;
        file.sync()?;
        self.disk.remove("probe")
    }

    /// Cuts back the files in `uncut`. Until that has worked, nothing else is written: a resend would
    /// be accepted, and after a restart its first copy would be delivered too.
    fn finish_undoing(&self) -> io::Result<()> {
        let mut uncut = lock(&self.uncut);
        while let Some((name, len)) = uncut.last() {
            match self.disk.open(&name.to_string(), Access::Write) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => self.disk.sync_names()?,
                file => {
                    let file = file?;
                    file.set_len(*len)?;
                    file.sync()?;
                }
            }
            uncut.pop();
        }
        Ok(())
    }

    /// All of a file that is not a batch's. `None` if there is no such file.
    fn read_small_file(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let file = match self.disk.open(name, Access::Read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        FileCursor::new(&*file, 0).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// Makes or replaces such a file in one synced step.
    fn replace_small_file(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let draft_name = format!("{name}.new");
        let draft = self.disk.open(&draft_name, Access::Create)?;
        FileCursor::new(&*draft, 0).write_all(bytes)?;
        draft.sync()?;
        self.disk.rename(&draft_name, name)?;
        self.disk.sync_names()
    }

    /// Deletes a file, which may be gone already.
    fn remove(&self, name: &FileName) -> io::Result<()> {
        if let Err(error) = self.disk.remove(&name.to_string())
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
        self.inventory().lose(name);
        Ok(())
    }
}
