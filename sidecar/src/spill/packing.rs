//! Shrinking a batch that some shards have stored, so that a dead shard's backlog takes only the
//! room of its own rows.
//!
//! The new file has the same id, record numbers and notes, and so the same tokens. Only its
//! requests differ: they become packs of the records that still wait or were rejected.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use chsink_core::reader::Format;

use super::BatchFile;
use super::disk::{Access, FileCursor};
use super::entry::{Entry, FileHeader, Pack, RequestEntry, VERSION};
use super::frame::{self, Checksummed, Frames, Scanned};
use super::inventory::MIN_FILE_BYTES;

/// A pack that is this large takes no more requests, so that a damaged byte costs little.
const PACK_BYTES: usize = 64 << 10;

impl RequestEntry {
    /// About what its format takes in the spill, if it is to leave this many dead letters.
    pub fn format_bytes(&self, letters: usize) -> usize {
        if matches!(self.format, Format::Json(_)) {
            return 0;
        }
        let bytes = serde_json::to_vec(&self.format).map_or(0, |json| json.len());
        // Each letter repeats it, which costs next to nothing in a pack, unless it fills the pack.
        if bytes < PACK_BYTES / 2 { bytes } else { bytes * (1 + letters) }
    }
}

impl BatchFile {
    /// Rewrites the file without its stored records, if that frees enough to be worth it.
    pub fn pack(&mut self) -> io::Result<()> {
        let (needed, held) = (self.progress.needed(), self.progress.held);
        let count = needed.iter().filter(|needed| **needed).count() as u64;
        let worthwhile = 8 * count <= 7 * held && self.len > MIN_FILE_BYTES;
        // The last rows are stored without a note, and a replay's file is soon rewritten anyway.
        if !worthwhile || self.progress.waiting_rows() == 0 || self.progress.is_of_letters {
            return Ok(());
        }
        let mut packed_bytes = 0;
        let replaced = self.replace(self.len, |batch, frames, out| {
            let mut packer = Packer::new(out, &batch.progress.header);
            packer.copy(batch, frames, &needed)?;
            packed_bytes = packer.finish()?;
            Ok(())
        })?;
        self.progress.held = count;
        if replaced {
            self.progress.packed_bytes = packed_bytes;
        }
        Ok(())
    }

    /// Gives an older file the present version, so that a release that would misread its shards
    /// leaves it alone.
    pub(super) fn upgrade(&mut self) -> io::Result<()> {
        if self.progress.header.version < VERSION {
            self.replace(u64::MAX, |_, frames, out| io::copy(&mut frames.rest(), out).map(drop))?;
        }
        Ok(())
    }

    /// Replaces the file by its header and what `entries` writes, unless that is `most` bytes or more.
    fn replace(
        &mut self,
        most: u64,
        entries: impl FnOnce(&Self, &mut Frames, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<bool> {
        let (disk, name, temporary) =
            (&self.spill.disk, self.name.to_string(), self.name.temporary());
        let write = || {
            let old = disk.open(&name, Access::Read)?;
            let (header, mut frames) = Frames::open(&*old, self.len).map_err(io::Error::other)?;
            let new = disk.open(&temporary, Access::Create)?;
            let mut out = BufWriter::new(FileCursor(&*new, 0));
            frame::write_header(&mut out, &FileHeader { version: VERSION, ..header })?;
            entries(self, &mut frames, &mut out)?;
            out.flush()?;
            let len = Some(out.get_ref().1).filter(|len| *len < most);
            if len.is_some() {
                new.sync()?;
                disk.rename(&temporary, &name)?;
            }
            Ok(len)
        };
        let written: io::Result<_> = write();
        let Ok(Some(len)) = written else {
            // It would only take room; the next start removes it if this cannot.
            let _ = disk.remove(&temporary);
            return written.map(|_| false);
        };
        self.close();
        // Either file will do after a crash, until a note is added.
        (self.len, self.is_name_synced, self.progress.header.version) = (len, false, VERSION);
        self.spill.inventory().found(&self.name, self.summary());
        Ok(true)
    }
}

/// Writes a file's entries, gathering neighbouring records into packs.
pub(super) struct Packer<'a> {
    out: &'a mut dyn Write,
    seed: u32,

    open: Option<(Pack, zstd::Encoder<'static, Vec<u8>>)>,
    /// Of all packs so far, before compression.
    bytes: u64,
}

impl<'a> Packer<'a> {
    pub fn new(out: &'a mut dyn Write, header: &FileHeader) -> Self {
        Self { out, seed: frame::seed(header), open: None, bytes: 0 }
    }

    /// Writes an entry as it is.
    pub fn unpacked(&mut self, entry: &Entry, body: &[u8]) -> io::Result<()> {
        self.flush()?;
        frame::write(&mut self.out, self.seed, entry, Checksummed::new(body))
    }

    /// Packs a request of one record.
    pub fn record(&mut self, data: &RequestEntry, record: &[u8]) -> io::Result<()> {
        self.extend(Pack::of(data))?;
        self.add(&RequestEntry { rejected: Vec::new(), ..data.clone() }, record)
    }

    /// Returns the bytes of all packs, before compression.
    pub fn finish(mut self) -> io::Result<u64> {
        self.flush().map(|()| self.bytes)
    }

    /// `needed` is by record.
    fn copy(&mut self, batch: &BatchFile, frames: &mut Frames, needed: &[bool]) -> io::Result<()> {
        let mut body = Vec::new();
        let needs = |record: u32| needed.get(record as usize) == Some(&true);
        while let Some(found) = frames.next()? {
            let (entry, place) = match found {
                Scanned::Entry(entry, place) => (entry, place),
                Scanned::Damage(bytes) => {
                    batch.set_aside(bytes)?;
                    continue;
                }
                Scanned::Torn(_) => continue,
            };
            let span = match &entry {
                Entry::Request(data) => Pack::of(data),
                Entry::Pack(pack) => Pack { held: 0, bytes: 0, ..pack.clone() },
                note => {
                    self.unpacked(note, &[])?;
                    continue;
                }
            };
            let wanted = span.records.clone().any(needs);
            self.extend(span)?;
            if !wanted {
                continue;
            }
            match entry {
                // Its rows go on waiting, and are given up when they are missed.
                _ if !frames.body(&place, &mut body)? => batch.set_aside(place.frame)?,
                Entry::Request(data) => {
                    let first = data.records.start;
                    data.format.cut(&body, &|index| needs(first + index), &mut |cut| {
                        let line = data.first_line + cut.lines_before;
                        self.add(&data.alone(first + cut.index, cut.format, line), &cut.body)
                    })?;
                }
                _ => unpack(&body, |data, record| match needs(data.records.start) {
                    true => self.add(data, record),
                    false => Ok(()),
                })?,
            }
        }
        Ok(())
    }

    /// Makes the open pack stand for the next entry too.
    fn extend(&mut self, next: Pack) -> io::Result<()> {
        match &mut self.open {
            Some((pack, bytes))
                if pack.records.end == next.records.start && bytes.get_ref().len() < PACK_BYTES =>
            {
                pack.records.end = next.records.end;
                next.rejected.into_iter().for_each(|it| it.add_to(&mut pack.rejected));
                pack.unchanging.extend(next.unchanging);
            }
            _ => {
                self.flush()?;
                self.open = Some((next, zstd::Encoder::new(Vec::new(), 1)?));
            }
        }
        Ok(())
    }

    fn add(&mut self, data: &RequestEntry, record: &[u8]) -> io::Result<()> {
        let Some((pack, bytes)) = &mut self.open else { return Ok(()) };
        for part in [&serde_json::to_vec(data)?, record] {
            bytes.write_all(&u32::try_from(part.len()).map_err(io::Error::other)?.to_le_bytes())?;
            bytes.write_all(part)?;
        }
        pack.held += 1;
        pack.bytes += record.len() as u64;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some((pack, bytes)) = self.open.take() else { return Ok(()) };
        self.bytes += pack.bytes;
        let body = bytes.finish()?;
        frame::write(&mut self.out, self.seed, &Entry::Pack(pack), Checksummed::new(&body))
    }
}

/// Hands `each` the records of a pack, each as a request of its own.
pub(super) fn unpack(
    body: &[u8],
    mut each: impl FnMut(&RequestEntry, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut bytes = BufReader::new(zstd::Decoder::with_buffer(body)?);
    let (mut json, mut record) = (Vec::new(), Vec::new());
    while !bytes.fill_buf()?.is_empty() {
        for part in [&mut json, &mut record] {
            let mut len = [0; 4];
            bytes.read_exact(&mut len)?;
            part.clear();
            bytes.by_ref().take(u32::from_le_bytes(len).into()).read_to_end(part)?;
        }
        each(&serde_json::from_slice(&json)?, &record)?;
    }
    Ok(())
}
