//! A batch's state, as its entries leave it. Writing and recovery build it in the same way.

use std::ops::AddAssign;

use jiff::Timestamp;

use super::format::FileHeader;
use super::format::records::within;
use super::{
    ALL_RECORDS, Doubt, Entry, Fate, Piece, RecordRange, RecordSet, RejectedRange, Scope,
    ShardName, Token,
};

/// It takes a few bits for each record at most. Why records were rejected is only in the file.
pub struct Progress {
    pub header: FileHeader,
    /// The number that the next record would get.
    records: u32,
    /// The records that are neither stored nor rejected.
    waiting: RecordSet,
    /// The records that were rejected, including those that were skipped.
    pub(super) rejected: RecordSet,
    /// Those of `rejected` that were found after their request was accepted.
    pub rejected_late: RecordSet,
    /// In the order of their first records. No two of one shard overlap. Some may have nothing left
    /// to send.
    pieces: Vec<Piece>,
    /// Each shard with its records. Empty until the batch is placed.
    shards: Vec<(ShardName, RecordSet)>,
    /// How many records' bytes are in the file.
    pub(super) held_records: u64,
    /// Some request is not in a pack.
    pub(super) has_plain_request: bool,
    /// The size of the records in the file's packs, before compression.
    pub packed_bytes: u64,
    pub letters: LetterCounts,
    /// The file was written from dead letters, so any rows that wait are being replayed.
    pub is_of_letters: bool,
    /// Some request may take far more memory to read than its length.
    pub may_be_compressed: bool,
    /// Some request has a key or a sent part, which must outlive the file.
    pub(super) has_marks: bool,
}

/// The dead letters in a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct LetterCounts {
    pub count: u64,
    /// How many of them their producers were told about. Only those may be dropped for space.
    pub told: u64,
    pub newest: Timestamp,
}

/// How many rows have entered each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    pub accepted: u64,
    pub stored: u64,
    /// Kept as dead letters, or set aside as damaged.
    pub dead: u64,
    pub skipped: u64,
    /// Those of `skipped` that were not rejected, but changed nothing.
    pub unchanging: u64,
}

impl RowCounts {
    pub fn rejected(&self) -> u64 {
        self.dead + self.skipped - self.unchanging
    }

    pub fn waiting(&self) -> u64 {
        self.accepted.saturating_sub(self.stored + self.dead + self.skipped)
    }
}

impl AddAssign for RowCounts {
    fn add_assign(&mut self, more: Self) {
        self.accepted += more.accepted;
        self.stored += more.stored;
        self.dead += more.dead;
        self.skipped += more.skipped;
        self.unchanging += more.unchanging;
    }
}

impl Progress {
    pub fn new(header: FileHeader) -> Self {
        Self {
            header,
            records: 0,
            waiting: RecordSet::new(),
            rejected: RecordSet::new(),
            rejected_late: RecordSet::new(),
            pieces: vec![Piece::new(&Scope::Whole, ALL_RECORDS)],
            shards: Vec::new(),
            held_records: 0,
            has_plain_request: false,
            packed_bytes: 0,
            letters: LetterCounts::default(),
            is_of_letters: false,
            may_be_compressed: false,
            has_marks: false,
        }
    }

    /// Takes the file's next entry. Returns the rows whose state it changed.
    pub fn apply(&mut self, entry: Entry) -> RowCounts {
        let mut moved = RowCounts::default();
        match entry {
            Entry::Request(request) => {
                self.is_of_letters = request.format.is_one_record();
                self.may_be_compressed |= request.format.may_be_compressed();
                self.has_marks |= request.has_mark();
                self.has_plain_request = true;
                self.held_records += request.records.len() as u64;
                moved += self.accept(&request.records, &request.unchanging);
                moved += self.reject(request.rejected);
            }
            Entry::Pack(pack) => {
                self.is_of_letters = pack.letters;
                self.held_records += u64::from(pack.held);
                self.packed_bytes += pack.bytes;
                self.may_be_compressed |= pack.largest.is_some();
                moved += self.accept(&pack.records, &pack.unchanging);
                moved += self.reject(pack.rejected);
            }
            Entry::Placed(placement) => {
                self.place(placement.shards, &placement.indexes);
                self.pieces.clear();
                self.replace_pieces(placement.pieces);
            }
            Entry::Pieces(pieces) => self.replace_pieces(pieces),
            Entry::Stored(records) => moved.stored = self.waiting.remove_range(records),
            Entry::StoredOnly(records) => moved.stored = self.settle(&records.0),
            // The placement was damaged, so any of the rows may be those that this shard stored.
            Entry::StoredOn { .. } if !self.is_placed() => {
                let whole = Piece::new(&Scope::Whole, ALL_RECORDS);
                self.replace_pieces(vec![Piece { doubt: Doubt::Any, ..whole }]);
            }
            Entry::StoredOn { shard, records } => {
                moved.stored = self.settle(&self.waiting_in(&Scope::On(shard), &records));
            }
            Entry::Rejected(rejected) => {
                for rejection in &rejected {
                    self.rejected_late |= rejection.members();
                }
                moved = self.reject(rejected);
            }
        }
        moved
    }

    fn accept(&mut self, records: &RecordRange, unchanging: &[RecordRange]) -> RowCounts {
        // A damaged entry leaves a gap in the numbering. The records in that gap do not wait.
        let accepted = self.waiting.insert_range(records.start.max(self.records)..records.end);
        self.records = self.records.max(records.end);
        let unchanging =
            unchanging.iter().map(|records| self.waiting.remove_range(records.clone())).sum();
        RowCounts { accepted, skipped: unchanging, unchanging, ..RowCounts::default() }
    }

    fn reject(&mut self, rejected: Vec<RejectedRange>) -> RowCounts {
        let mut moved = RowCounts::default();
        for rejection in rejected {
            let rows = match &rejection.only {
                Some(only) => {
                    self.rejected |= &only.0;
                    self.settle(&only.0)
                }
                None => {
                    self.rejected.insert_range(rejection.records.clone());
                    self.waiting.remove_range(rejection.records)
                }
            };
            if rejection.fate == Fate::Skipped {
                moved.skipped += rows;
            } else {
                moved.dead += rows;
            }
            if rejection.fate.is_dead_letter() {
                self.letters.count += rows;
                self.letters.newest = self.letters.newest.max(rejection.at);
            }
            if rejection.fate == Fate::Told {
                self.letters.told += rows;
            }
        }
        moved
    }

    fn place(&mut self, shards: Vec<ShardName>, indexes: &[u8]) {
        self.shards = shards.into_iter().map(|shard| (shard, RecordSet::new())).collect();
        let Some(last) = self.shards.len().checked_sub(1) else { return };
        for record in 0..self.records {
            let index = indexes.get(record as usize).map_or(0, |index| usize::from(*index));
            self.shards[index.min(last)].1.insert(record);
        }
    }

    fn replace_pieces(&mut self, pieces: Vec<Piece>) {
        let placed = self.is_placed();
        let replaces =
            |new: &Piece, old: &Piece| (!placed || old.shard == new.shard) && old.overlaps(new);
        self.pieces.retain(|old| !pieces.iter().any(|new| replaces(new, old)));
        self.pieces.extend(pieces);
        self.pieces.sort_by_key(|piece| piece.records.start);
    }

    /// Marks records as no longer waiting. Returns how many of them did wait.
    fn settle(&mut self, records: &RecordSet) -> u64 {
        let before = self.waiting.len();
        self.waiting -= records;
        before - self.waiting.len()
    }

    /// The number that the next record would get.
    pub fn records(&self) -> u32 {
        self.records
    }

    pub fn waiting_rows(&self) -> u64 {
        self.waiting.len()
    }

    pub fn waits(&self, record: u32) -> bool {
        self.waiting.contains(record)
    }

    pub fn has_rejections(&self) -> bool {
        !self.rejected.is_empty()
    }

    pub fn is_placed(&self) -> bool {
        !self.shards.is_empty()
    }

    /// The shards that rows wait for, each with the number of those rows.
    pub fn waiting_by_shard(&self) -> Vec<(ShardName, u64)> {
        let count = |(shard, records): &(ShardName, RecordSet)| {
            (shard.clone(), records.intersection_len(&self.waiting))
        };
        self.shards.iter().map(count).filter(|(_, rows)| *rows > 0).collect()
    }

    /// The records among `records` that are in `scope` and still wait. Until the batch is placed,
    /// every record is in every scope.
    pub fn waiting_in(&self, scope: &Scope, records: &RecordRange) -> RecordSet {
        let waiting = within(&self.waiting, records);
        if *scope == Scope::Whole || !self.is_placed() {
            return waiting;
        }
        let on_shard = self.shards.iter().find(|(shard, _)| Some(shard) == scope.shard());
        on_shard.map(|(_, records)| waiting & records).unwrap_or_default()
    }

    /// The records of `piece` that still wait.
    pub fn waiting_of(&self, piece: &Piece) -> RecordSet {
        let waiting = self.waiting_in(&piece.scope(), &piece.records);
        match &piece.only {
            Some(only) => waiting & &only.0,
            None => waiting,
        }
    }

    /// The records whose bytes may be read again: they wait, or they were rejected.
    pub(super) fn needed(&self) -> RecordSet {
        &self.waiting | &self.rejected
    }

    /// The pieces that have waiting rows in `scope`, in the order of the first such row.
    pub fn pieces(&self, scope: &Scope) -> impl Iterator<Item = Piece> {
        let mut left = self.waiting_in(scope, &ALL_RECORDS);
        std::iter::from_fn(move || {
            let piece = self.piece_with(scope, left.min()?, &left);
            match &piece.only {
                Some(only) => left -= &only.0,
                None => drop(left.remove_range(piece.records.clone())),
            }
            Some(piece)
        })
    }

    /// The piece that has `record`, which is the first of `waiting`.
    fn piece_with(&self, scope: &Scope, record: u32, waiting: &RecordSet) -> Piece {
        let in_scope = |piece: &&Piece| !self.is_placed() || piece.shard.as_ref() == scope.shard();
        let pieces = || self.pieces.iter().filter(in_scope);
        if let Some(piece) = pieces().find(|piece| piece.has(record)) {
            return piece.clone();
        }
        // No piece has this record, so the note that made its piece was damaged. Filling the gap up to
        // the next piece gives the lost piece's range back, and so its token, as far as that is known.
        let mut starts = pieces().map(|piece| piece.records.start);
        let end = starts.find(|start| *start > record).unwrap_or(u32::MAX);
        let mut gap = Piece::new(scope, record..end);
        if pieces().any(|piece| piece.overlaps(&gap)) {
            let is_free = |record: &u32| !pieces().any(|piece| piece.has(*record));
            gap = Piece::of_only(scope, waiting.range(record..end).filter(is_free).collect());
        }
        Piece { doubt: Doubt::Any, ..gap }
    }

    /// Divides a piece into pieces that have never been sent. Each of `cuts`, which rise, says how many
    /// of its waiting rows come before a new piece. A cut that would make an empty piece is ignored.
    pub fn divide(&self, piece: &Piece, cuts: &[u64]) -> Vec<Piece> {
        let waiting = self.waiting_of(piece);
        let cuts =
            cuts.iter().filter(|cut| **cut > 0).filter_map(|cut| waiting.select(*cut as u32));
        let mut bounds = vec![piece.records.start];
        bounds.extend(cuts.chain([piece.records.end]));
        bounds.dedup();
        bounds.windows(2).map(|pair| piece.part(&piece.scope(), pair[0]..pair[1])).collect()
    }

    pub fn token(&self, piece: &Piece) -> Token {
        Token::of_piece(&self.header, piece)
    }
}
