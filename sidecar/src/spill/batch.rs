//! One batch's file, from its first request to its last note.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chsink_core::schema::TableId;

use super::disk::{Access, File, FileCursor};
use super::entry::{Entry, FileHeader, Piece, RecordRange, RequestEntry};
use super::frame::{self, Checksummed, Frames, Scanned};
use super::inventory::FileSummary;
use super::packing::unpack;
use super::progress::{Progress, RowCounts, overlap};
use super::{FileName, Spill};

pub struct BatchFile {
    pub(super) spill: Arc<Spill>,
    pub name: FileName,
    pub progress: Progress,
    /// The synced length. It is zero until the file is made.
    pub(super) len: u64,
    file: Option<Box<dyn File>>,
    /// A name that an earlier process made or replaced may not be.
    pub(super) is_name_synced: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("writing to the spill failed: {error}")]
pub struct WriteFailed {
    pub error: io::Error,
    /// The entries are certainly gone, so that they will never be delivered.
    pub undone: bool,
}

impl BatchFile {
    /// A batch whose file is made with its first entries.
    pub fn new(spill: &Arc<Spill>, table: TableId) -> Self {
        let header = FileHeader::new(table);
        let now = u64::try_from(header.created.as_nanosecond()).unwrap_or(0);
        let later = |newest: u64| now.max(newest.saturating_add(1));
        let order = later(spill.newest.update(Relaxed, Relaxed, later));
        Self::on_disk(spill, FileName::batch(order, header.id), Progress::new(header), 0)
    }

    pub(super) fn on_disk(
        spill: &Arc<Spill>,
        name: FileName,
        progress: Progress,
        len: u64,
    ) -> Self {
        Self { spill: Arc::clone(spill), name, progress, len, file: None, is_name_synced: false }
    }

    pub fn summary(&self) -> FileSummary {
        let Progress { header, letters, .. } = &self.progress;
        FileSummary {
            table: header.table.clone(),
            bytes: self.len,
            created: header.created,
            waiting_rows: self.progress.waiting_rows(),
            shards: self.progress.waiting_by_shard(),
            letters: *letters,
            unreadable: None,
        }
    }

    pub fn is_made(&self) -> bool {
        self.len > 0
    }

    /// Writes requests with one sync. Their records must be numbered on from the batch's.
    pub fn append(
        &mut self,
        requests: Vec<(RequestEntry, Checksummed<&[u8]>)>,
    ) -> Result<(), WriteFailed> {
        let entries: Vec<_> =
            requests.into_iter().map(|(data, body)| (Entry::Request(data), body)).collect();
        self.write(&entries)?;
        self.apply(entries.into_iter().map(|(entry, _)| entry));
        Ok(())
    }

    /// Writes and syncs a note.
    pub fn note(&mut self, note: &Entry) -> Result<(), WriteFailed> {
        let is_last = |shard, records| {
            self.progress.waiting_on(shard, records).count() as u64 == self.progress.waiting_rows()
        };
        let copies = match note {
            // The last rows need no note, since the file is about to go.
            Entry::Stored(records) if is_last("", records) => 0,
            Entry::StoredOn { shard, records } if is_last(shard, records) => 0,
            Entry::Placed(_) => {
                self.upgrade().map_err(|error| WriteFailed { error, undone: true })?;
                2
            }
            _ => 1,
        };
        if copies > 0 {
            self.write(&vec![(note.clone(), Checksummed::default()); copies])?;
        }
        self.apply([note.clone()]);
        Ok(())
    }

    /// Gives back the file's descriptor while the batch waits its turn.
    pub fn close(&mut self) {
        self.file = None;
    }

    fn apply(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let mut moved = RowCounts::default();
        entries.into_iter().for_each(|entry| moved += self.progress.apply(entry));
        self.spill.inventory().update(&self.name, self.summary(), moved);
    }

    fn write(&mut self, entries: &[(Entry, Checksummed<&[u8]>)]) -> Result<(), WriteFailed> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.open().map_err(|error| WriteFailed { error, undone: true })?,
        };
        match self.write_synced(&*file, entries) {
            Ok(len) => {
                (self.len, self.file, self.is_name_synced) = (len, Some(file), true);
                Ok(())
            }
            Err(error) => {
                // What a failed sync left in the page cache proves nothing, so it is cut off.
                let undone = file.set_len(self.len).and_then(|()| file.sync()).is_ok();
                if !self.is_made() {
                    // If this fails too, the next start deals with the file.
                    let _ = self.spill.remove(&self.name);
                }
                Err(WriteFailed { error, undone })
            }
        }
    }

    fn open(&self) -> io::Result<Box<dyn File>> {
        let access = if self.is_made() { Access::Write } else { Access::Create };
        let file = self.spill.disk.open(&self.name.to_string(), access)?;
        // Drops a torn tail, or what a failed write left, before anything follows it.
        if file.len()? > self.len {
            file.set_len(self.len)?;
        }
        Ok(file)
    }

    fn write_synced(
        &self,
        file: &dyn File,
        entries: &[(Entry, Checksummed<&[u8]>)],
    ) -> io::Result<u64> {
        let header = &self.progress.header;
        let mut out = BufWriter::with_capacity(1 << 16, FileCursor(file, self.len));
        if !self.is_made() {
            frame::write_header(&mut out, header)?;
        }
        for (entry, body) in entries {
            frame::write(&mut out, frame::seed(header), entry, *body)?;
        }
        out.flush()?;
        file.sync()?;
        if !self.is_name_synced {
            self.spill.disk.sync_names()?;
        }
        Ok(out.get_ref().1)
    }

    /// Hands `each` the requests for which `wanted` holds, in order. Returns the bytes
    /// of those that are damaged.
    pub(super) fn read(
        &self,
        wanted: impl Fn(&RecordRange) -> bool,
        mut each: impl FnMut(&RequestEntry, &[u8]) -> io::Result<()>,
    ) -> io::Result<Vec<Range<u64>>> {
        let file = self.spill.disk.open(&self.name.to_string(), Access::Read)?;
        // Another process may have packed it since this one took its length.
        let len = self.len.min(file.len()?);
        let (_, mut frames) = Frames::open(&*file, len).map_err(io::Error::other)?;
        let (mut body, mut damage) = (Vec::new(), Vec::new());
        while let Some(found) = frames.next()? {
            match found {
                Scanned::Entry(Entry::Request(data), place) if wanted(&data.records) => {
                    if frames.body(&place, &mut body)? {
                        each(&data, &body)?;
                    } else {
                        damage.push(place.frame);
                    }
                }
                Scanned::Entry(Entry::Pack(pack), place) if wanted(&pack.records) => {
                    if frames.body(&place, &mut body)? {
                        unpack(&body, |data, record| match wanted(&data.records) {
                            true => each(data, record),
                            false => Ok(()),
                        })?;
                    } else {
                        damage.push(place.frame);
                    }
                }
                Scanned::Damage(bytes) => damage.push(bytes),
                Scanned::Entry(..) | Scanned::Torn(_) => {}
            }
        }
        Ok(damage)
    }

    /// Hands `each` the requests that have waiting rows among `records`. Returns the bytes of those
    /// that are damaged.
    pub fn read_waiting(
        &self,
        records: &RecordRange,
        each: impl FnMut(&RequestEntry, &[u8]) -> io::Result<()>,
    ) -> io::Result<Vec<Range<u64>>> {
        self.read(|held| self.holds_waiting("", records, held), each)
    }

    fn holds_waiting(&self, shard: &str, records: &RecordRange, held: &RecordRange) -> bool {
        overlap(held, records) && self.progress.waiting_on(shard, held).next().is_some()
    }

    /// Like [`Self::read_waiting`], but sets the damage aside, so that its rows can be given up.
    pub fn read_and_repair(
        &self,
        Piece { shard, records, .. }: &Piece,
        each: impl FnMut(&RequestEntry, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let damage = self.read(|held| self.holds_waiting(shard, records, held), each)?;
        damage.into_iter().try_for_each(|bytes| self.set_aside(bytes))
    }

    pub(super) fn set_aside(&self, bytes: Range<u64>) -> io::Result<()> {
        self.spill.set_aside(&self.name, bytes, &self.progress.header.table)
    }
}
