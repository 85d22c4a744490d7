//! Replacing a batch's file by another that says the same: a smaller one, or one of a newer version.
//!
//! Packing shrinks a batch that some shards have stored, so that the backlog of a shard that is down
//! takes only the room of its own rows. The new file has the same id, record numbers and notes, and
//! so the same tokens. Only its requests differ: they become packs of the records that still wait or
//! were rejected.

use std::io::{self, BufWriter, Write};

use super::disk::{Access, FileCursor};
use super::format::frame::{self, Frames, Scanned};
use super::format::pack::{Pack, PackWriter, unpack};
use super::format::{FileHeader, VERSION};
use super::inventory::MIN_FILE_BYTES;
use super::{BatchFile, Entry};

impl BatchFile {
    /// Rewrites the file without its stored records, if that drops at least an eighth of its records.
    pub fn pack(&mut self) -> io::Result<()> {
        let needed = self.progress.needed();
        let needed_count = needed.iter().filter(|needed| **needed).count() as u64;
        let worthwhile =
            8 * needed_count <= 7 * self.progress.held_records && self.len > MIN_FILE_BYTES;
        // With no row waiting, the file lacks the note that the last rows are stored, and is about to
        // go. The file of a replay is soon rewritten anyway.
        if !worthwhile || self.progress.waiting_rows() == 0 || self.progress.is_of_letters {
            return Ok(());
        }
        let mut packed_bytes = 0;
        let replaced = self.replace_if_below(self.len, |batch, frames, out| {
            let mut writer = PackWriter::new(out, &batch.progress.header);
            batch.copy_needed(frames, &needed, &mut writer)?;
            packed_bytes = writer.finish()?;
            Ok(())
        })?;
        // This is set even if the new file was no smaller, so that the same work is not tried again.
        self.progress.held_records = needed_count;
        if replaced {
            self.progress.packed_bytes = packed_bytes;
        }
        Ok(())
    }

    /// Gives the file the present version, so that a release that would misread it leaves it alone.
    pub(super) fn upgrade(&mut self) -> io::Result<()> {
        self.replace_if_below(u64::MAX, |_, frames, out| {
            io::copy(&mut frames.rest(), out)?;
            Ok(())
        })?;
        Ok(())
    }

    /// Writes a file of the present version, with the same id and the entries that `write_entries`
    /// gives. If that is shorter than `limit`, it replaces the old file. Returns whether it did.
    fn replace_if_below(
        &mut self,
        limit: u64,
        write_entries: impl FnOnce(&Self, &mut Frames, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<bool> {
        let disk = &self.spill.disk;
        let name = self.name.to_string();
        let temporary = self.name.temporary();
        let replace = || -> io::Result<Option<u64>> {
            let old = disk.open(&name, Access::Read)?;
            let (header, mut frames) = Frames::open(&*old, self.len).map_err(io::Error::other)?;
            let new = disk.open(&temporary, Access::Create)?;
            let mut out = BufWriter::new(FileCursor::new(&*new, 0));
            frame::write_header(&mut out, &FileHeader { version: VERSION, ..header })?;
            write_entries(self, &mut frames, &mut out)?;
            out.flush()?;
            let len = out.get_ref().offset;
            if len >= limit {
                return Ok(None);
            }
            new.sync()?;
            disk.rename(&temporary, &name)?;
            Ok(Some(len))
        };
        let replaced = replace();
        let Ok(Some(len)) = replaced else {
            // If this fails too, the next start removes the temporary file.
            let _ = disk.remove(&temporary);
            return replaced.map(|_| false);
        };
        self.close();
        self.len = len;
        self.progress.header.version = VERSION;
        // Both files say the same until a note is added, so the rename is synced only with that note.
        self.is_name_synced = false;
        self.spill.inventory().found(&self.name, self.summary());
        Ok(true)
    }

    /// Copies the notes as they are, and packs each record for which `needed` is true.
    fn copy_needed(
        &self,
        frames: &mut Frames,
        needed: &[bool],
        writer: &mut PackWriter,
    ) -> io::Result<()> {
        let mut body = Vec::new();
        let is_needed = |record: u32| needed.get(record as usize) == Some(&true);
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
                Entry::Pack(pack) => Pack { held: 0, bytes: 0, ..pack.clone() },
                note => {
                    writer.write_unpacked(note, &[])?;
                    continue;
                }
            };
            let has_needed = emptied.records.clone().any(is_needed);
            writer.stand_for(emptied)?;
            if !has_needed {
                continue;
            }
            if !frames.body(&span, &mut body)? {
                // The entry's rows go on waiting. Delivery gives them up when it finds them missing.
                self.set_aside(span.frame)?;
            } else if let Entry::Request(request) = entry {
                let first = request.records.start;
                request.format.cut(&body, &|index| is_needed(first + index), &mut |cut| {
                    let line = request.first_line + cut.lines_before;
                    let alone = request.of_one_record(first + cut.index, cut.format, line);
                    writer.add_record(&alone, &cut.body)
                })?;
            } else {
                unpack(&body, |request, record| {
                    if is_needed(request.records.start) {
                        writer.add_record(request, record)
                    } else {
                        Ok(())
                    }
                })?;
            }
        }
        Ok(())
    }
}
