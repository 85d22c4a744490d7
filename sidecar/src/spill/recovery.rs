//! Reading files that an earlier process left, and setting damage aside.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chsink_core::schema::TableId;
use jiff::Timestamp;

use super::batch_file::DamagedBytes;
use super::disk::{Access, File, FileCursor};
use super::format::frame::{Frames, Scanned};
use super::inventory::FileSummary;
use super::progress::{LetterCounts, Progress};
use super::{BatchFile, FileKind, FileName, Spill, UnreadableFile};

impl Spill {
    /// Reads a file's state and changes nothing, so another process may be writing the spill.
    /// The result holds the file open, and so goes on showing it as it was.
    pub fn peek(self: &Arc<Self>, name: &FileName) -> Result<BatchFile, UnreadableFile> {
        let file = self.disk.open(&name.to_string(), Access::Read)?;
        let (mut batch, _) = self.scan(name, &*file)?;
        batch.peeked = Some(file.into());
        Ok(batch)
    }

    /// Peeks at the files of these kinds one at a time, oldest first. A file that changes from one
    /// kind to a later one meanwhile is given once. One that is empty or has gone is skipped.
    pub fn peek_all(
        self: Arc<Self>,
        kinds: &'static [FileKind],
    ) -> io::Result<impl Iterator<Item = (FileName, Result<BatchFile, UnreadableFile>)>> {
        let names = kinds.iter().map(|&kind| self.list(kind)).collect::<io::Result<Vec<_>>>()?;
        let mut names = names.concat();
        names.sort();
        names.dedup_by(|name, earlier| name.as_kind(earlier.kind) == *earlier);
        let peek = move |name: FileName| match self.peek(&name) {
            Err(UnreadableFile::Empty) => None,
            Err(UnreadableFile::Io(error)) if error.kind() == io::ErrorKind::NotFound => None,
            batch => Some((name, batch)),
        };
        Ok(names
            .into_iter()
            .filter_map(move |name| kinds.iter().find_map(|&kind| peek(name.as_kind(kind)))))
    }

    fn open_and_scan(
        self: &Arc<Self>,
        name: &FileName,
    ) -> Result<(BatchFile, DamagedBytes), UnreadableFile> {
        self.scan(name, &*self.disk.open(&name.to_string(), Access::Read)?)
    }

    /// Returns the state of `file`, and the ranges of its bytes that are damaged.
    pub(super) fn scan(
        self: &Arc<Self>,
        name: &FileName,
        file: &dyn File,
    ) -> Result<(BatchFile, DamagedBytes), UnreadableFile> {
        let mut len = file.len()?;
        let (header, mut frames) = Frames::open(file, len)?;
        let mut progress = Progress::new(header);
        let mut reading_bytes = 0;
        let mut damage = Vec::new();
        while let Some(found) = frames.next()? {
            match found {
                Scanned::Entry(entry, span) => {
                    reading_bytes =
                        reading_bytes.max(span.reading_bytes() + entry.unpacking_bytes());
                    progress.apply(entry);
                }
                Scanned::Damage(bytes) => damage.push(bytes),
                Scanned::Torn(start) => len = start,
            }
        }
        let mut batch = BatchFile::on_disk(self, name.clone(), progress, len);
        batch.reading_bytes = reading_bytes;
        Ok((batch, damage))
    }

    /// Reads a file's state in order to work on it, and sets its damage aside. `table` overrides the
    /// table in its header. Returns `None` if the file is gone, was empty, or has been set aside whole.
    pub fn load(
        self: &Arc<Self>,
        name: &FileName,
        table: Option<&TableId>,
    ) -> Result<Option<BatchFile>, UnreadableFile> {
        match self.open_and_scan(name) {
            Ok((mut batch, damage)) => {
                if let Some(table) = table {
                    batch.progress.header.table = table.clone();
                }
                batch.set_aside_all(damage)?;
                self.inventory().found(name, batch.summary());
                return Ok(Some(batch));
            }
            Err(UnreadableFile::Damaged) => {
                self.set_aside(name, 0..u64::MAX, &table.cloned().unwrap_or_default())?;
            }
            Err(UnreadableFile::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                tracing::error!(file = %name, "a file has vanished from the spill");
            }
            Err(UnreadableFile::Empty) => {}
            Err(error) => return Err(error),
        }
        self.remove(name)?;
        Ok(None)
    }

    /// Like [`Self::load`], for a file that is new to this process. One that cannot be read is listed
    /// as such, and kept.
    pub(super) fn load_or_hold(self: &Arc<Self>, name: &FileName) -> Option<BatchFile> {
        let load = || {
            let batch = self.load(name, None)?;
            // The marks of a file of dead letters were saved before it became one.
            if let Some(batch) = batch.as_ref().filter(|_| name.kind == FileKind::Batch) {
                batch.recover_marks()?;
            }
            Ok(batch)
        };
        load().unwrap_or_else(|error: UnreadableFile| {
            tracing::error!(file = %name, %error, "a file in the spill cannot be read, and is kept");
            let bytes = self.measure(name).map_or(0, |(bytes, _)| bytes);
            let summary = FileSummary { bytes, unreadable: Some(error.to_string()), ..FileSummary::default() };
            self.inventory().found(name, summary);
            None
        })
    }

    /// Adds batch files to the inventory, and returns those that can be delivered, each with its
    /// table. `retarget` gives the table that a table's rows now go to. The caller holds the spill's lock.
    pub fn recover(
        self: &Arc<Self>,
        names: Vec<FileName>,
        retarget: impl Fn(&TableId) -> TableId,
    ) -> Vec<(FileName, TableId)> {
        let recover = |name: FileName| {
            self.newest_order.fetch_max(name.order(), Relaxed);
            let batch = self.load_or_hold(&name)?;
            let table = retarget(&batch.progress.header.table);
            if table != batch.progress.header.table {
                let mut inventory = self.inventory();
                inventory.remove(&name);
                inventory.totals_mut(&batch.progress.header.table).rows.accepted -=
                    batch.progress.waiting_rows();
                inventory.found(&name, FileSummary { table: table.clone(), ..batch.summary() });
            }
            Some((name, table))
        };
        names.into_iter().filter_map(recover).collect()
    }

    /// Deletes the half-written replacements of files of one kind.
    pub fn remove_temporaries(&self, kind: FileKind) -> io::Result<()> {
        let of_kind = |file: &&String| {
            file.strip_suffix(".tmp")
                .and_then(FileName::parse)
                .is_some_and(|name| name.kind == kind)
        };
        self.disk.list()?.iter().filter(of_kind).try_for_each(|file| self.disk.remove(file))
    }

    /// Copies damaged bytes to a file of their own, unless that has been done before.
    pub(super) fn set_aside(
        &self,
        from: &FileName,
        bytes: Range<u64>,
        table: &TableId,
    ) -> io::Result<()> {
        let name = from.of_damage_at(bytes.start);
        if self.measure(&name).is_ok() {
            return Ok(());
        }
        let source = self.disk.open(&from.to_string(), Access::Read)?;
        let copy = self.disk.open(&name.temporary(), Access::Create)?;
        let mut damaged = FileCursor::new(&*source, bytes.start).take(bytes.end - bytes.start);
        let len = io::copy(&mut damaged, &mut FileCursor::new(&*copy, 0))?;
        copy.sync()?;
        self.disk.rename(&name.temporary(), &name.to_string())?;
        self.disk.sync_names()?;
        tracing::error!(file = %name, %table, bytes = len, "damage in the spill was set aside");

        let mut inventory = self.inventory();
        inventory.totals_mut(table).damaged_entries += 1;
        inventory.found(
            &name,
            FileSummary { table: table.clone(), ..summary_of_damage(len, Timestamp::now()) },
        );
        Ok(())
    }

    /// A file's length, and when it was last written.
    pub(super) fn measure(&self, name: &FileName) -> io::Result<(u64, Timestamp)> {
        let file = self.disk.open(&name.to_string(), Access::Read)?;
        Ok((file.len()?, file.modified()?))
    }
}

/// A file of damaged bytes counts as one dead letter, and expires like one.
pub(super) fn summary_of_damage(bytes: u64, found: Timestamp) -> FileSummary {
    let letters = LetterCounts { count: 1, told: 0, newest: found };
    FileSummary { bytes, created: found, letters, ..FileSummary::default() }
}
