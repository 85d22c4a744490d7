//! Replacing a batch's file by a smaller one that says the same.
//!
//! Packing compresses a batch that waits, and drops the records that some shards have stored. The new file
//! has the same id, record numbers and notes, and so the same tokens. Only its requests differ: they become
//! packs of the records that still wait or were rejected.

use std::io::{self, BufWriter};

use super::disk::{Access, FileCursor};
use super::format::frame::{self, Frames, Scanned};
use super::format::pack::{Pack, PackWriter, unpack};
use super::format::records::has_any;
use super::format::{FileHeader, NEW_FILE_VERSION};
use super::inventory::MIN_FILE_BYTES;
use super::{BatchFile, Entry, RecordSet, RequestEntry};

impl BatchFile {
    /// Rewrites the file, if it is not compressed yet or an eighth of its records are stored.
    pub fn pack(&mut self) -> io::Result<()> {
        let needed = self.progress.needed();
        let has_stored = !is_most(needed.len(), self.progress.held_records);
        let worthwhile =
            (self.progress.has_plain_request || has_stored) && self.len > MIN_FILE_BYTES;
        // With no row waiting, the file may lack the note that the last rows are stored, and is about to
        // go. The file of a replay is soon rewritten anyway.
        if !worthwhile || self.progress.waiting_rows() == 0 || self.progress.is_of_letters {
            return Ok(());
        }
        // A pack is slower to read, and damage costs all of it. So compression alone must save a third.
        let max_len = if has_stored { self.len } else { self.len / 3 * 2 };
        self.after_saving_marks(|file| file.pack_to(&needed, max_len))
    }

    fn pack_to(&mut self, needed: &RecordSet, max_len: u64) -> io::Result<()> {
        let temporary = self.name.temporary();
        let packed = self.replace_by_packed(&temporary, needed, max_len);
        if !matches!(packed, Ok(Some(_))) {
            // If this fails too, the next start removes the temporary file.
            let _ = self.spill.disk.remove(&temporary);
        }
        if let Some(mut packed) = packed? {
            // `drain --retarget` may have given the batch another table than its file names.
            packed.progress.header.table = self.progress.header.table.clone();
            // Both files say the same until a note is added, so the rename is synced only with that note.
            *self = packed;
            self.spill.inventory().found(&self.name, self.summary());
        }
        // This is set even if the new file was too long, so that the same work is not tried again.
        self.progress.held_records = needed.len();
        self.progress.has_plain_request = false;
        Ok(())
    }

    /// Writes the packed file. If that is shorter than `max_len`, it replaces the old one, and is returned.
    fn replace_by_packed(
        &self,
        temporary: &str,
        needed: &RecordSet,
        max_len: u64,
    ) -> io::Result<Option<Self>> {
        let old = self.open_to_read()?;
        let (header, mut frames) = Frames::open(&*old, self.len).map_err(io::Error::other)?;
        let header = FileHeader { version: header.version.max(NEW_FILE_VERSION), ..header };
        let new = self.spill.disk.open(temporary, Access::Create)?;
        let mut out = BufWriter::new(FileCursor::new(&*new, 0));
        frame::write_header(&mut out, &header)?;
        let mut writer = PackWriter::new(&mut out, &header);
        self.copy_needed(&mut frames, needed, &mut writer)?;
        let version = writer.finish()?;
        if new.len()? >= max_len {
            return Ok(None);
        }
        if version > header.version {
            frame::raise_version(&*new, version)?;
        }
        new.sync()?;
        let (packed, _) = self.spill.scan(&self.name, &*new).map_err(io::Error::other)?;
        self.spill.disk.rename(temporary, &self.name.to_string())?;
        Ok(Some(packed))
    }

    /// Copies the notes as they are, and packs each record that is `needed`.
    fn copy_needed(
        &self,
        frames: &mut Frames,
        needed: &RecordSet,
        writer: &mut PackWriter,
    ) -> io::Result<()> {
        let mut body = Vec::new();

        while let Some(scanned) = frames.next()? {
            let (entry, span) = match scanned {
                Scanned::Entry(entry, span) => (entry, span),
                Scanned::Damage(bytes) => {
                    self.set_aside(bytes)?;
                    continue;
                }
                Scanned::Torn(_) => continue,
            };
            let emptied = match &entry {
                Entry::Request(request) => Pack::standing_for(request),
                Entry::Pack(pack) => Pack { held: 0, bytes: 0, largest: None, ..pack.clone() },
                note => {
                    writer.write_note(note)?;
                    continue;
                }
            };
            let has_needed = has_any(needed, &emptied.records);
            writer.stand_for(emptied)?;
            if !has_needed {
                continue;
            }
            if !frames.body(&span, &mut body)? {
                // The entry's rows go on waiting. Delivery gives them up when it finds them missing.
                self.set_aside(span.frame)?;
            } else if let Entry::Request(request) = entry {
                add_needed(&request, &body, needed, writer)?;
            } else {
                unpack(&body, |request, body| add_needed(request, body, needed, writer))?;
            }
        }
        Ok(())
    }
}

/// Whether `part` is over seven eighths of `all`.
fn is_most(part: u64, all: u64) -> bool {
    8 * part > 7 * all
}

/// Packs a request whole if most of it is `needed`, and else each of its records that is.
fn add_needed(
    request: &RequestEntry,
    body: &[u8],
    needed: &RecordSet,
    writer: &mut PackWriter,
) -> io::Result<()> {
    let count = needed.range_cardinality(request.records.clone());
    if count == 0 {
        return Ok(());
    }
    if is_most(count, request.records.len() as u64) {
        // The pack has the rejections and the unchanging records, and the rest is saved elsewhere.
        let bare = RequestEntry {
            rejected: Vec::new(),
            unchanging: Vec::new(),
            key: None,
            sent: None,
            ..request.clone()
        };
        return writer.add_record(&bare, body);
    }
    let first = request.records.start;
    request.format.cut(body, &|index| needed.contains(first + index), &mut |cut| {
        let line = request.first_line + cut.lines_before;
        let alone = request.of_one_record(first + cut.index, cut.format, line);
        writer.add_record(&alone, &cut.body)
    })
}
