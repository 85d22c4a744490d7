//! A batch's rejected rows, and the file that keeps them once the rest is stored.
//!
//! That file has the same format as a batch: each dead letter is a request of one rejected record. So
//! to replay a dead letter is to write it again without its rejection.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use chsink_core::reader::Format;

use super::batch_file::DamagedBytes;
use super::disk::{Access, FileCursor};
use super::format::pack::PackWriter;
use super::format::{FileHeader, frame};
use super::progress::{Progress, overlap};
use super::{
    BatchFile, Doubt, Entry, Fate, FileKind, Piece, RecordRange, RejectedRange, RequestEntry,
    RowCounts, Scope, ShardName, Token,
};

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

/// What a rewrite of its file does with a dead letter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LetterAction {
    Keep,
    Drop,
    /// Makes it wait again, under the token of its parked piece if it has one.
    Replay,
    ReplayUnderNewToken,
}

/// A parked piece that is being replayed under its own token.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ReplayedPiece {
    token: Token,
    shard: Option<ShardName>,
}

impl ReplayedPiece {
    /// The piece that these records go back to, if they go back to one.
    fn of(rejection: &RejectedRange, action: LetterAction) -> Option<Self> {
        match (&rejection.fate, action) {
            (Fate::MaybeStored { token: Some(token), shard }, LetterAction::Replay) => {
                Some(Self { token: token.clone(), shard: shard.clone() })
            }
            _ => None,
        }
    }
}

impl BatchFile {
    /// Hands `each` every rejected record in order, skipped ones too. It changes nothing in the spill.
    pub fn rejected(
        &self,
        mut each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<DamagedBytes> {
        let mut sorted: Vec<_> = self.progress.rejections.iter().collect();
        if sorted.is_empty() {
            return Ok(Vec::new());
        }
        sorted.sort_by_key(|rejection| rejection.records.start);
        let first_among = |records: &RecordRange| {
            let next = sorted.partition_point(|rejection| rejection.records.end <= records.start);
            sorted.get(next).filter(|rejection| overlap(&rejection.records, records))
        };
        self.read(
            |records| first_among(records).is_some(),
            |request, body| {
                let first = request.records.start;
                let rejection_of = |index: u32| first_among(&(first + index..first + index + 1));
                request.format.cut(body, &|index| rejection_of(index).is_some(), &mut |cut| {
                    let Some(rejection) = rejection_of(cut.index) else { return Ok(()) };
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

    /// Like [`Self::rejected`], but sets any damage aside, so that the file may then be deleted.
    pub fn rejected_and_repair(
        &self,
        each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        self.set_aside_all(self.rejected(each)?)
    }

    /// Ends a batch in which no row waits: its file is deleted, or replaced by its dead letters.
    pub fn finish(&mut self) -> io::Result<()> {
        self.rewrite(|_| LetterAction::Keep)?;
        if self.name.kind == FileKind::Batch && self.has_file() {
            self.rename(FileKind::Dead)?;
        }
        Ok(())
    }

    /// The new name needs no sync, since recovery reads from the file itself what is left to do.
    pub(super) fn rename(&mut self, kind: FileKind) -> io::Result<()> {
        let name = self.name.as_kind(kind);
        self.spill.disk.rename(&self.name.to_string(), &name.to_string())?;
        let mut inventory = self.spill.inventory();
        inventory.remove(&self.name);
        self.name = name;
        inventory.update(&self.name, self.summary(), RowCounts::default());
        Ok(())
    }

    /// Replaces the file, in one step, by the dead letters that `choose` keeps or replays. If there
    /// are none, the file is deleted. No row may be waiting.
    pub(super) fn rewrite(
        &mut self,
        choose: impl Fn(&RejectedRange) -> LetterAction,
    ) -> io::Result<()> {
        let action = |rejection: &RejectedRange| {
            if rejection.fate.is_dead_letter() { choose(rejection) } else { LetterAction::Drop }
        };
        self.close();
        if self.progress.rejections.iter().all(|rejection| action(rejection) == LetterAction::Drop)
        {
            self.spill.remove(&self.name)?;
            self.len = 0;
            return Ok(());
        }
        let temporary = self.name.temporary();
        let (progress, len) = self.write_letters(&temporary, action).inspect_err(|_| {
            // If this fails too, the next start removes the temporary file.
            let _ = self.spill.disk.remove(&temporary);
        })?;
        self.spill.disk.rename(&temporary, &self.name.to_string())?;
        self.progress = progress;
        self.len = len;
        self.spill.inventory().found(&self.name, self.summary());
        self.spill.disk.sync_names()
    }

    /// Writes and syncs a file of dead letters. Returns its state and its length.
    fn write_letters(
        &self,
        to: &str,
        action: impl Fn(&RejectedRange) -> LetterAction,
    ) -> io::Result<(Progress, u64)> {
        let old = &self.progress.header;
        let header = FileHeader { created: old.created, ..FileHeader::new(old.table.clone()) };
        let file = self.spill.disk.open(to, Access::Create)?;
        let mut out = BufWriter::new(FileCursor::new(&*file, 0));
        frame::write_header(&mut out, &header)?;
        let mut writer = PackWriter::new(&mut out, &header);
        let mut progress = Progress::new(header);

        // A piece is a range, and no other row may join its token. So the rows of each replayed piece
        // are written side by side. All other rows form one more group.
        let group_of = |rejection: &RejectedRange| ReplayedPiece::of(rejection, action(rejection));
        let groups: BTreeSet<_> = self.progress.rejections.iter().map(group_of).collect();
        let mut pieces = Vec::new();
        for group in groups {
            let start = progress.records();
            self.rejected_and_repair(|letter| {
                let action = action(letter.rejection);
                if action == LetterAction::Drop || group_of(letter.rejection) != group {
                    return Ok(());
                }
                let request = letter.as_request(progress.records(), action);
                if matches!(request.format, Format::Json(_)) {
                    writer.write_unpacked(&Entry::Request(request.clone()), letter.record)?;
                } else {
                    // Other formats repeat a header with each record, which may be many times its size.
                    writer.write_packed(&request, letter.record)?;
                }
                progress.apply(Entry::Request(request));
                Ok(())
            })?;
            let unsent = Piece::new(&Scope::Whole, start..progress.records());
            pieces.push(match group {
                Some(ReplayedPiece { token, shard }) => {
                    Piece { doubt: Doubt::Any, token: Some(token), shard, ..unsent }
                }
                None => unsent,
            });
        }
        if progress.waiting_rows() > 0 {
            let note = Entry::Pieces(pieces);
            writer.write_unpacked(&note, &[])?;
            progress.apply(note);
        }
        progress.packed_bytes = writer.finish()?;
        out.flush()?;
        file.sync()?;
        Ok((progress, out.get_ref().offset))
    }
}

impl RejectedRecord<'_> {
    /// This record as a request of its own with the record number `number`. It keeps its rejection
    /// unless it is replayed.
    fn as_request(&self, number: u32, action: LetterAction) -> RequestEntry {
        let mut request = self.request.of_one_record(self.number, self.format.clone(), self.line);
        request.records = number..number + 1;
        request.unchecked = false;
        if action == LetterAction::Keep {
            let records = request.records.clone();
            request.rejected.push(RejectedRange { records, ..self.rejection.clone() });
        }
        request
    }
}
