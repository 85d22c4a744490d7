//! The spill: what producers sent, one file for each batch, until ClickHouse has it.
//!
//! The files are the only record; there is no ledger beside them to disagree. These rules hold:
//!
//! - An entry counts only once it, and the name of a new file, are synced.
//! - After a failed write or sync, the file is cut back to its synced length and takes no more data.
//! - A file changes only by gaining entries, or by being replaced whole through a rename.
//! - Damage is copied to a file of its own before anything that it hides is given up.
//!
//! `frame` has the layout and `entry` the meaning; `docs/spill.md` describes both. Everything here
//! blocks.

mod admission;
mod batch;
mod dead;
mod disk;
mod entry;
#[cfg(test)]
pub mod faulty;
#[cfg(test)]
mod fixture_tests;
mod frame;
mod inventory;
mod letters;
mod name;
mod packing;
mod progress;
mod recovery;
#[cfg(test)]
mod tests;
mod versions;

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};

pub use admission::{Capacity, Full};
pub use batch::{BatchFile, WriteFailed};
use chsink_core::sync::lock;
pub use dead::DeadLetterLock;
pub use disk::{Directory, Disk, FileLock};
pub use entry::{
    ALL_RECORDS, Doubt, Entry, Fate, Piece, Placement, RecordRange, RejectedRange, RequestEntry,
};
pub use frame::{Checksummed, UnreadableFile};
pub use inventory::{Inventory, TableTotals};
pub use letters::RejectedRecord;
pub use name::{FileKind, FileName};
pub use progress::RowCounts;

pub struct Spill {
    disk: Box<dyn Disk>,
    inventory: Mutex<Inventory>,
    /// The order of the newest batch, so that names rise even when the clock goes back.
    newest: AtomicU64,
    versions: versions::Clock,
}

impl Spill {
    pub fn new(disk: impl Disk + 'static) -> Arc<Self> {
        Arc::new(Self {
            disk: Box::new(disk),
            inventory: Mutex::default(),
            newest: AtomicU64::new(0),
            versions: versions::Clock::default(),
        })
    }

    /// The right to write batches, unless another process has it.
    pub fn try_lock(&self) -> io::Result<Option<FileLock>> {
        self.disk.try_lock("lock")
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

    /// Whether the disk takes a synced write.
    pub fn probe(&self) -> io::Result<()> {
        let file = self.disk.open("probe", disk::Access::Create)?;
        io::Write::write_all(&mut disk::FileCursor(&*file, 0), &[0; 4096])?;
        file.sync()?;
        self.disk.remove("probe")
    }

    fn remove(&self, name: &FileName) -> io::Result<()> {
        match self.disk.remove(&name.to_string()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => self.inventory().lose(name),
        }
        Ok(())
    }
}
