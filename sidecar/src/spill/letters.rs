//! A batch's rejected rows, and the file that keeps them once the rest is stored.
//!
//! That file has the same format as a batch: each dead letter is a request of one rejected record. So
//! to replay a dead letter is to write it again without its rejection.

use std::collections::BTreeSet;
use std::io::{self, BufWriter};

use chsink_core::encoder::{AcceptingPod, BlockInput};
use chsink_core::reader::Format;

use super::batch_file::DamagedBytes;
use super::disk::{Access, File, FileCursor};
use super::format::pack::PackWriter;
use super::format::{FileHeader, LETTERS_VERSION, frame};
use super::inventory::MIN_FILE_BYTES;
use super::rejections::RejectionFinder;
use super::{
    BatchFile, Doubt, Entry, Fate, FileKind, LetterId, Piece, RecordSet, RejectedRange,
    RequestEntry, RowCounts, Scope, ShardName, Token,
};

/// A rejected record, as its producer sent it.
pub struct RejectedRecord<'a> {
    pub id: LetterId,
    /// Its number in the file as that is now.
    pub number: u32,
    pub record: &'a [u8],
    /// The format of `record`.
    pub format: &'a Format,
    pub line: u64,
    pub request: &'a RequestEntry,
    /// When and why it was rejected. Its records may be others too.
    pub rejection: &'a RejectedRange,
}

/// What a person has put in place of a letter's record.
pub struct EditedRecord {
    pub record: Vec<u8>,
    pub format: Format,
}

/// Gives the record that a letter is replayed with, if that is not its own.
pub(super) type Editor<'a> = &'a dyn Fn(&RejectedRecord) -> io::Result<Option<EditedRecord>>;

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
        each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<DamagedBytes> {
        self.rejected_among(&self.progress.rejected, each)
    }

    /// [`Self::rejected`], for only these records, all of which are rejected.
    pub fn rejected_among(
        &self,
        rejected: &RecordSet,
        mut each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<DamagedBytes> {
        if rejected.is_empty() {
            return Ok(Vec::new());
        }
        let file = self.open_to_read()?;
        let mut finder = RejectionFinder::new(self.frames(&*file)?, rejected)?;
        self.read(&*file, rejected, |request, body| {
            let first = request.records.start;
            request.format.cut(body, &|index| rejected.contains(first + index), &mut |cut| {
                let number = first + cut.index;
                let record = request.letter.unwrap_or(number);
                each(RejectedRecord {
                    id: LetterId { batch: (&self.name).into(), record },
                    number,
                    record: &cut.body,
                    format: &cut.format,
                    line: request.first_line + cut.lines_before,
                    request,
                    rejection: finder.find(number)?,
                })
            })
        })
    }

    /// Like [`Self::rejected`], but sets any damage aside, so that the file may then be deleted.
    pub fn rejected_and_repair(
        &self,
        each: impl FnMut(RejectedRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        self.set_aside_all(self.rejected(each)?)
    }

    /// Ends a batch in which no row waits: its file is deleted, or replaced by its dead letters.
    ///
    /// If those would take more room than the file does, or find none, the file itself is kept as
    /// them. So ending a batch never grows the spill, and works on a full volume.
    pub fn finish(&mut self) -> io::Result<()> {
        self.after_saving_marks(Self::replace_by_letters)
    }

    fn replace_by_letters(&mut self) -> io::Result<()> {
        let max_bytes = self.len.max(MIN_FILE_BYTES);
        match self.rewrite_within(max_bytes, |_| LetterAction::Keep, &|_| Ok(None)) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            rewritten => rewritten?,
        }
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
    /// are none, the file is deleted.
    pub(super) fn rewrite(
        &mut self,
        choose: impl Fn(&RejectedRecord) -> LetterAction,
        edit: Editor,
    ) -> io::Result<()> {
        self.rewrite_within(u64::MAX, choose, edit)
    }

    fn rewrite_within(
        &mut self,
        max_bytes: u64,
        choose: impl Fn(&RejectedRecord) -> LetterAction,
        edit: Editor,
    ) -> io::Result<()> {
        if self.progress.waiting_rows() > 0 {
            return Err(io::Error::other("rows of an unfinished replay still wait in it"));
        }
        let action = |letter: &RejectedRecord| {
            if letter.rejection.fate.is_dead_letter() { choose(letter) } else { LetterAction::Drop }
        };
        self.close();
        let temporary = self.name.temporary();
        let replace = || {
            let Some(file) = self.write_letters(&temporary, max_bytes, action, edit)? else {
                return Ok(None);
            };
            if file.len()? > max_bytes {
                return Err(io::ErrorKind::StorageFull.into());
            }
            file.sync()?;
            let (letters, _) = self.spill.scan(&self.name, &*file).map_err(io::Error::other)?;
            self.spill.disk.rename(&temporary, &self.name.to_string())?;
            io::Result::Ok(Some(letters))
        };
        let replaced = replace().inspect_err(|_| {
            // If this fails too, the next start removes the temporary file.
            let _ = self.spill.disk.remove(&temporary);
        });
        let Some(letters) = replaced? else {
            self.spill.remove(&self.name)?;
            self.len = 0;
            return Ok(());
        };
        *self = letters;
        self.spill.inventory().found(&self.name, self.summary());
        self.spill.disk.sync_names()
    }

    /// Writes a file of dead letters, without a sync. `None` if no letter is left to write.
    fn write_letters(
        &self,
        to: &str,
        max_bytes: u64,
        action: impl Fn(&RejectedRecord) -> LetterAction,
        edit: Editor,
    ) -> io::Result<Option<Box<dyn File>>> {
        if self.progress.letters.count == 0 {
            return Ok(None);
        }
        // A piece is a range, and no other row may join its token. So the rows of each replayed piece
        // are written side by side. All other rows form one more group.
        let group_of =
            |letter: &RejectedRecord| ReplayedPiece::of(letter.rejection, action(letter));
        let mut groups = BTreeSet::new();
        let mut is_replay = false;
        self.rejected_and_repair(|letter| {
            if action(&letter) != LetterAction::Drop {
                groups.insert(group_of(&letter));
                is_replay |= action(&letter) != LetterAction::Keep;
            }
            Ok(())
        })?;
        if groups.is_empty() {
            return Ok(None);
        }

        // Tokens are made from the id. A replay needs new ones. Otherwise the file keeps the token
        // under which it goes to `deadLetters.table`, since that token only loses rows.
        let old = &self.progress.header;
        let mut header = FileHeader {
            version: LETTERS_VERSION,
            created: old.created,
            pod: old.pod.clone(),
            ..FileHeader::new(old.table.clone())
        };
        if !is_replay {
            header.id = old.id;
        }
        let file = self.spill.disk.open(to, Access::Create)?;
        let mut out = BufWriter::new(FileCursor::new(&*file, 0));
        frame::write_header(&mut out, &header)?;
        let mut writer = PackWriter::new(&mut out, &header);
        let mut pieces = Vec::new();
        let mut written = 0;
        for group in groups {
            let start = written;
            self.rejected_and_repair(|letter| {
                let action = action(&letter);
                if action != LetterAction::Drop && group_of(&letter) == group {
                    let edited = if action == LetterAction::Keep { None } else { edit(&letter)? };
                    let letter = letter.with(edited.as_ref());
                    writer.write_packed(&letter.as_request(written, action), letter.record)?;
                    written += 1;
                    if written % 1024 == 0 && file.len()? > max_bytes {
                        return Err(io::ErrorKind::StorageFull.into());
                    }
                }
                Ok(())
            })?;
            let unsent = Piece::new(&Scope::Whole, start..written);
            pieces.push(match group {
                Some(ReplayedPiece { token, shard }) => {
                    Piece { doubt: Doubt::Any, token: Some(token), shard, ..unsent }
                }
                None => unsent,
            });
        }
        if is_replay {
            writer.write_note(&Entry::Pieces(pieces))?;
        }
        writer.finish()?;
        drop(out);
        Ok(Some(file))
    }
}

impl<'a> RejectedRecord<'a> {
    /// The same letter, with the `edited` record if there is one.
    pub fn with(&self, edited: Option<&'a EditedRecord>) -> Self {
        match edited {
            Some(EditedRecord { record, format }) => Self { record, format, ..*self },
            None => Self { ..*self },
        }
    }

    /// The record alone, as the encoder takes it.
    pub fn input(&self, pod: &'a AcceptingPod) -> BlockInput<'a> {
        BlockInput { format: self.format, ..self.request.input(self.record, pod) }
    }

    /// This record as a request of its own with the record number `number`. It keeps its rejection
    /// unless it is replayed.
    fn as_request(&self, number: u32, action: LetterAction) -> RequestEntry {
        let mut request = self.request.of_one_record(self.number, self.format.clone(), self.line);
        request.records = number..number + 1;
        request.unchecked = false;
        request.letter = Some(self.id.record);
        if action == LetterAction::Keep {
            request.rejected.push(self.rejection.of_one(number));
        }
        request
    }
}
