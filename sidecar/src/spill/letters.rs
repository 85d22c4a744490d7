//! A batch's rejected rows, and the file that keeps them once the rest is stored.
//!
//! That file has the same format as a batch: each letter is a request of one rejected record. So
//! replaying a letter is writing it again without its rejection.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::ops::Range;

use chsink_core::reader::Format;

use super::disk::{Access, FileCursor};
use super::entry::{Doubt, Entry, FileHeader, Piece, RecordRange, RejectedRange, RequestEntry};
use super::frame;
use super::packing::Packer;
use super::progress::{Progress, overlap};
use super::{BatchFile, FileKind};

/// A rejected record, as its producer sent it.
pub struct RejectedRecord<'a> {
    pub number: u32,
    pub record: &'a [u8],
    /// The format of `record`.
    pub format: &'a Format,
    pub line: u64,
    pub request: &'a RequestEntry,
    pub rejection: &'a RejectedRange,
}

impl BatchFile {
    /// Hands `each` every rejected record, in order, including those that are skipped. Returns the
    /// bytes that are damaged.
    pub fn rejected(
        &self,
        mut each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<Vec<Range<u64>>> {
        let mut sorted: Vec<_> = self.progress.rejections.iter().collect();
        if sorted.is_empty() {
            return Ok(Vec::new());
        }
        sorted.sort_by_key(|rejection| rejection.records.start);
        let among = |records: &RecordRange| {
            let next = sorted.partition_point(|rejection| rejection.records.end <= records.start);
            sorted.get(next).filter(|rejection| overlap(&rejection.records, records))
        };
        self.read(
            |records| among(records).is_some(),
            |request, body| {
                let first = request.records.start;
                let rejection = |index: u32| among(&(first + index..first + index + 1));
                request.format.cut(body, &|index| rejection(index).is_some(), &mut |cut| {
                    let Some(rejection) = rejection(cut.index) else { return Ok(()) };
                    each(RejectedRecord {
                        number: first + cut.index,
                        record: &cut.body,
                        format: &cut.format,
                        line: request.first_line + cut.lines_before,
                        request,
                        rejection,
                    })
                })
            },
        )
    }

    /// Like [`Self::rejected`], but sets the damage aside, so that the file can then be given up.
    pub fn rejected_and_repair(
        &self,
        each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        self.rejected(each)?.into_iter().try_for_each(|bytes| self.set_aside(bytes))
    }

    /// Ends a batch in which no row waits: its file is deleted, or replaced by its dead letters.
    pub fn finish(&mut self) -> io::Result<()> {
        self.rewrite(|_| LetterAction::Keep)?;
        if self.name.kind == FileKind::Batch && self.is_made() {
            self.rename(FileKind::Dead)?;
        }
        Ok(())
    }

    /// The new name needs no sync: recovery reads from the file itself what is left to do.
    pub(super) fn rename(&mut self, kind: FileKind) -> io::Result<()> {
        let name = self.name.as_kind(kind);
        self.spill.disk.rename(&self.name.to_string(), &name.to_string())?;
        let mut inventory = self.spill.inventory();
        inventory.remove(&std::mem::replace(&mut self.name, name));
        inventory.update(&self.name, self.summary(), Default::default());
        Ok(())
    }

    /// Replaces the file, in one step, by the dead letters that `verdict` keeps or replays. With
    /// none left, it is deleted. No row may be waiting.
    pub(super) fn rewrite(
        &mut self,
        verdict: impl Fn(&RejectedRange) -> LetterAction,
    ) -> io::Result<()> {
        let verdict = |rejection: &RejectedRange| {
            if rejection.fate.is_letter() { verdict(rejection) } else { LetterAction::Drop }
        };
        self.close();
        if self.progress.rejections.iter().all(|rejection| verdict(rejection) == LetterAction::Drop)
        {
            self.spill.remove(&self.name)?;
            self.len = 0;
            return Ok(());
        }
        let temporary = self.name.temporary();
        let (progress, len) = self.write_letters(&temporary, verdict).inspect_err(|_| {
            // It would only take room; the next start removes it if this cannot.
            let _ = self.spill.disk.remove(&temporary);
        })?;
        self.spill.disk.rename(&temporary, &self.name.to_string())?;
        (self.progress, self.len) = (progress, len);
        self.spill.inventory().found(&self.name, self.summary());
        self.spill.disk.sync_names()
    }

    fn write_letters(
        &self,
        to: &str,
        verdict: impl Fn(&RejectedRange) -> LetterAction,
    ) -> io::Result<(Progress, u64)> {
        let old = &self.progress.header;
        let header = FileHeader { created: old.created, ..FileHeader::new(old.table.clone()) };
        let file = self.spill.disk.open(to, Access::Create)?;
        let mut out = BufWriter::new(FileCursor(&*file, 0));
        frame::write_header(&mut out, &header)?;
        let (mut packer, mut progress) = (Packer::new(&mut out, &header), Progress::new(header));

        // The rows of a parked piece go back under its token, side by side and with no others.
        let replayed = |rejection: &&RejectedRange| verdict(rejection) == LetterAction::Replay;
        let token_of = |rejection: &RejectedRange| {
            let (token, shard) = Some(rejection).filter(replayed)?.fate.parked()?;
            Some((token.to_owned(), shard.to_owned()))
        };
        let tokens: BTreeSet<_> = self.progress.rejections.iter().map(token_of).collect();
        let mut pieces = Vec::new();
        for token in tokens {
            let start = progress.records();
            self.rejected_and_repair(|letter| {
                let verdict = verdict(letter.rejection);
                if verdict == LetterAction::Drop || token_of(letter.rejection) != token {
                    return Ok(());
                }
                let entry = letter.as_entry(progress.records(), verdict);
                match &entry {
                    // Other formats repeat a header with each record, which may be many times its size.
                    Entry::Request(data) if !matches!(data.format, Format::Json(_)) => {
                        packer.record(data, letter.record)?
                    }
                    _ => packer.unpacked(&entry, letter.record)?,
                }
                progress.apply(entry);
                Ok(())
            })?;
            let doubt = if token.is_some() { Doubt::Any } else { Doubt::None };
            let (token, shard) = token.unzip();
            let piece = Piece::new(&shard.unwrap_or_default(), start..progress.records());
            pieces.push(Piece { doubt, token, ..piece });
        }
        if progress.waiting_rows() > 0 {
            let note = Entry::Pieces(pieces);
            packer.unpacked(&note, &[])?;
            progress.apply(note);
        }
        progress.packed_bytes = packer.finish()?;
        out.flush()?;
        file.sync()?;
        Ok((progress, out.get_ref().1))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LetterAction {
    Keep,
    Drop,
    /// Under its piece's token, if it has one.
    Replay,
    ReplayUnderNewToken,
}

impl RejectedRecord<'_> {
    fn as_entry(&self, number: u32, verdict: LetterAction) -> Entry {
        let records = number..number + 1;
        let rejection = || RejectedRange { records: records.clone(), ..self.rejection.clone() };
        Entry::Request(RequestEntry {
            rejected: (verdict == LetterAction::Keep).then(rejection).into_iter().collect(),
            records,
            unchecked: false,
            ..self.request.alone(self.number, self.format.clone(), self.line)
        })
    }
}
