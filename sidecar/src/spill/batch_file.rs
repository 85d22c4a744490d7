//! One batch's file, from its first request to its last note.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chsink_core::schema::TableId;
use chsink_core::sync::lock;

use super::appender::Appender;
use super::disk::{Access, File};
use super::format::frame::{self, EntryFrame, Frames, Scanned};
use super::format::pack::unpack;
use super::format::records::has_any;
use super::format::{FileHeader, KeyRecord, min_version};
use super::inventory::FileSummary;
use super::progress::{Progress, RowCounts};
use super::{ALL_RECORDS, Checksummed, Entry, FileName, RecordSet, RequestEntry, Scope, Spill};

/// The ranges of a file's bytes that failed their checksums.
pub type DamagedBytes = Vec<Range<u64>>;

pub struct BatchFile {
    pub(super) spill: Arc<Spill>,
    pub name: FileName,
    pub progress: Progress,
    /// The synced length. It is zero until the file is made.
    pub(super) len: u64,
    /// About how much memory it takes to read the largest entry.
    pub(super) reading_bytes: u64,
    file: Option<Box<dyn File>>,
    /// The file that a peek read. Its writer may since have renamed, replaced or deleted it.
    pub(super) peeked: Option<Arc<dyn File>>,
    /// Whether this process has synced the file's name. An earlier process may have died before it did.
    pub(super) is_name_synced: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("writing to the spill failed: {error}")]
pub struct WriteFailed {
    pub error: io::Error,
    /// The entries are certainly not in the file, so they will never be delivered.
    pub undone: bool,
}

impl WriteFailed {
    /// A failure that came before any entry was written.
    pub fn before_writing(error: io::Error) -> Self {
        Self { error, undone: true }
    }
}

impl BatchFile {
    /// A new batch. Its file is made when its first entries are written.
    pub fn new(spill: &Arc<Spill>, table: TableId) -> Self {
        let header = FileHeader::new(table);
        let now = u64::try_from(header.created.as_nanosecond()).unwrap_or(0);
        let after = |newest: u64| now.max(newest.saturating_add(1));
        let order = after(spill.newest_order.update(Relaxed, Relaxed, after));
        Self::on_disk(spill, FileName::batch(order, header.id), Progress::new(header), 0)
    }

    pub(super) fn on_disk(
        spill: &Arc<Spill>,
        name: FileName,
        progress: Progress,
        len: u64,
    ) -> Self {
        let spill = Arc::clone(spill);
        Self {
            spill,
            name,
            progress,
            len,
            reading_bytes: 0,
            file: None,
            peeked: None,
            is_name_synced: false,
        }
    }

    pub fn summary(&self) -> FileSummary {
        let Progress { header, letters, .. } = &self.progress;
        FileSummary {
            table: header.table.clone(),
            bytes: self.len,
            reading_bytes: self.reading_bytes,
            created: header.created,
            waiting_rows: self.progress.waiting_rows(),
            waiting_by_shard: self.progress.waiting_by_shard(),
            letters: *letters,
            unreadable: None,
        }
    }

    pub fn has_file(&self) -> bool {
        self.len > 0
    }

    /// Writes requests with one sync. Their records' numbers must follow on from the batch's.
    pub fn append(
        &mut self,
        requests: Vec<(RequestEntry, Checksummed<&[u8]>)>,
    ) -> Result<(), WriteFailed> {
        // After a restart, the columns that these rows were checked against must still be known.
        self.spill.save_seen_columns().map_err(WriteFailed::before_writing)?;
        let keys: Vec<_> = requests.iter().filter_map(|(it, _)| KeyRecord::of(it)).collect();
        let sent: Vec<_> = requests.iter().filter_map(|(it, _)| it.sent.clone()).collect();
        let entries: Vec<_> =
            requests.into_iter().map(|(request, body)| (Entry::Request(request), body)).collect();
        self.write(&entries).inspect_err(|failed| {
            if !failed.undone && !keys.is_empty() {
                lock(&self.spill.uncut).push((self.name.clone(), self.len));
            }
        })?;
        if !keys.is_empty() {
            self.spill.add_keys(keys);
        }
        sent.iter().for_each(|part| self.spill.add_sent(part));
        self.apply(entries.into_iter().map(|(entry, _)| entry));
        Ok(())
    }

    /// Writes and syncs a note.
    pub fn note(&mut self, note: &Entry) -> Result<(), WriteFailed> {
        let is_about_to_go = |scope: &Scope, records| {
            self.progress.letters.count == 0
                && self.progress.waiting_in(scope, records).len() == self.progress.waiting_rows()
        };
        let copies = match note {
            // The last rows need no note, unless the file may be kept for its dead letters.
            Entry::Stored(records) if is_about_to_go(&Scope::Whole, records) => 0,
            Entry::StoredOn { shard, records }
                if is_about_to_go(&Scope::On(shard.clone()), records) =>
            {
                0
            }
            Entry::Placed(_) => 2,
            _ => 1,
        };
        if copies > 0 {
            self.write(&vec![(note.clone(), Checksummed::default()); copies])?;
        }
        self.apply([note.clone()]);
        Ok(())
    }

    /// Gives back the file's descriptor. The next write opens the file again.
    pub fn close(&mut self) {
        self.file = None;
    }

    fn apply(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let mut moved = RowCounts::default();
        for entry in entries {
            moved += self.progress.apply(entry);
        }
        self.spill.inventory().update(&self.name, self.summary(), moved);
    }

    fn write(&mut self, entries: &[(Entry, Checksummed<&[u8]>)]) -> Result<(), WriteFailed> {
        self.spill.finish_undoing().map_err(WriteFailed::before_writing)?;
        let file = match self.file.take() {
            Some(file) => file,
            None => self.open().map_err(WriteFailed::before_writing)?,
        };
        let version = entries.iter().map(|(entry, _)| min_version(entry)).max().unwrap_or(0);
        if version > self.progress.header.version {
            if self.has_file() {
                frame::raise_version(&*file, version).map_err(WriteFailed::before_writing)?;
            }
            self.progress.header.version = version;
        }
        match self.write_synced(&*file, entries) {
            Ok(len) => {
                self.len = len;
                self.file = Some(file);
                self.is_name_synced = true;
                Ok(())
            }
            Err(error) => {
                // After a failed sync, the new bytes may or may not reach the disk. So they are cut off.
                let undone = file.set_len(self.len).and_then(|()| file.sync()).is_ok();
                if !self.has_file() {
                    // If this fails too, the next start deals with the file.
                    let _ = self.spill.remove(&self.name);
                }
                Err(WriteFailed { error, undone })
            }
        }
    }

    fn open(&self) -> io::Result<Box<dyn File>> {
        let access = if self.has_file() { Access::Write } else { Access::Create };
        let file = self.spill.disk.open(&self.name.to_string(), access)?;
        // A crash or a failed write may have left bytes after the synced length.
        if file.len()? > self.len {
            file.set_len(self.len)?;
        }
        Ok(file)
    }

    /// Returns the file's new length.
    fn write_synced(
        &mut self,
        file: &dyn File,
        entries: &[(Entry, Checksummed<&[u8]>)],
    ) -> io::Result<u64> {
        let header = &self.progress.header;
        let body_bytes = entries.iter().map(|(_, body)| body.bytes.len()).sum();
        let mut out = Appender::new(file, self.len, body_bytes)?;
        if !self.has_file() {
            frame::write_header(&mut out, header)?;
        }
        let seed = frame::seed(header);
        for (index, (entry, body)) in entries.iter().enumerate() {
            let mut frame = EntryFrame::new(entry, *body)?;
            if out.is_direct() && index + 1 == entries.len() {
                frame.pad_to_block(out.offset());
            }
            frame.write(&mut out, seed)?;
            self.reading_bytes = self.reading_bytes.max(frame.reading_bytes());
        }
        out.flush()?;
        file.sync()?;
        if !self.is_name_synced {
            self.spill.disk.sync_names()?;
        }
        Ok(out.offset())
    }

    /// The frames of `file`, which is this batch's.
    pub(super) fn frames<'a>(&self, file: &'a dyn File) -> io::Result<Frames<'a>> {
        // Another process may have packed or replaced the file since this one read it.
        let (header, frames) =
            Frames::open(file, self.len.min(file.len()?)).map_err(io::Error::other)?;
        if header.id != self.progress.header.id {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(frames)
    }

    pub(super) fn open_to_read(&self) -> io::Result<Arc<dyn File>> {
        match &self.peeked {
            Some(file) => Ok(Arc::clone(file)),
            None => Ok(self.spill.disk.open(&self.name.to_string(), Access::Read)?.into()),
        }
    }

    /// Hands `each` the requests that have some of the `wanted` records, with their bodies, in order.
    pub(super) fn read<E: From<io::Error>>(
        &self,
        file: &dyn File,
        wanted: &RecordSet,
        mut each: impl FnMut(&RequestEntry, &[u8]) -> Result<(), E>,
    ) -> Result<DamagedBytes, E> {
        let wanted = |records: &_| has_any(wanted, records);
        let mut frames = self.frames(file)?;
        let mut body = Vec::new();
        let mut damage = Vec::new();
        while let Some(scanned) = frames.next()? {
            match scanned {
                Scanned::Entry(Entry::Request(mut request), span) if wanted(&request.records) => {
                    request.rejected = Vec::new();
                    if frames.body(&span, &mut body)? {
                        each(&request, &body)?;
                    } else {
                        damage.push(span.frame);
                    }
                }
                Scanned::Entry(Entry::Pack(pack), span) if wanted(&pack.records) => {
                    if frames.body(&span, &mut body)? {
                        unpack(&body, |request, record| {
                            if wanted(&request.records) { each(request, record) } else { Ok(()) }
                        })?;
                    } else {
                        damage.push(span.frame);
                    }
                }
                Scanned::Damage(bytes) => damage.push(bytes),
                Scanned::Entry(..) | Scanned::Torn(_) => {}
            }
        }
        Ok(damage)
    }

    /// Hands `each` the requests that have waiting rows. It changes nothing in the spill.
    pub fn read_waiting(
        &self,
        each: impl FnMut(&RequestEntry, &[u8]) -> io::Result<()>,
    ) -> io::Result<DamagedBytes> {
        let waiting = self.progress.waiting_in(&Scope::Whole, &ALL_RECORDS);
        self.read(&*self.open_to_read()?, &waiting, each)
    }

    /// Hands `each` the requests that have some of the `wanted` records. It then sets any damage
    /// aside, so that the caller may give up the rows that it was not handed.
    pub fn read_and_repair<E: From<io::Error>>(
        &self,
        wanted: &RecordSet,
        each: impl FnMut(&RequestEntry, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let damage = self.read(&*self.open_to_read()?, wanted, each)?;
        Ok(self.set_aside_all(damage)?)
    }

    pub(super) fn set_aside(&self, bytes: Range<u64>) -> io::Result<()> {
        self.spill.set_aside(&self.name, bytes, &self.progress.header.table)
    }

    pub(super) fn set_aside_all(&self, damage: DamagedBytes) -> io::Result<()> {
        damage.into_iter().try_for_each(|bytes| self.set_aside(bytes))
    }
}
