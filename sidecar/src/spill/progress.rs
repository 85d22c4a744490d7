//! A batch's state, as its entries leave it. Writing and recovery build it in the same way.

use std::ops::{AddAssign, Range};

use jiff::Timestamp;

use super::format::FileHeader;
use super::{
    ALL_RECORDS, Doubt, Entry, Fate, Piece, RecordRange, RejectedRange, Scope, ShardName, Token,
};

pub struct Progress {
    pub header: FileHeader,
    /// For each record, whether it is neither stored nor rejected.
    waiting: Vec<bool>,
    waiting_rows: u64,
    /// In record order. No two of one shard overlap. Some may have nothing left to send.
    pieces: Vec<Piece>,
    /// Empty until the batch is placed.
    shards: Vec<ShardName>,
    /// For each record, an index into `shards`.
    shard_indexes: Vec<u8>,
    /// How many records' bytes are in the file.
    pub(super) held_records: u64,
    /// The size of the records in the file's packs, before compression.
    pub packed_bytes: u64,
    pub rejections: Vec<RejectedRange>,
    pub letters: LetterCounts,
    /// The file was written from dead letters, so any rows that wait are being replayed.
    pub is_of_letters: bool,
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
            waiting: Vec::new(),
            waiting_rows: 0,
            pieces: vec![Piece::new(&Scope::Whole, ALL_RECORDS)],
            shards: Vec::new(),
            shard_indexes: Vec::new(),
            held_records: 0,
            packed_bytes: 0,
            rejections: Vec::new(),
            letters: LetterCounts::default(),
            is_of_letters: false,
        }
    }

    /// Takes the file's next entry. Returns the rows whose state it changed.
    pub fn apply(&mut self, entry: Entry) -> RowCounts {
        let mut moved = RowCounts::default();
        match entry {
            Entry::Request(request) => {
                self.is_of_letters = request.format.is_one_record();
                self.held_records += request.records.len() as u64;
                moved += self.accept(&request.records, &request.unchanging);
                moved += self.reject(request.rejected);
            }
            Entry::Pack(pack) => {
                self.is_of_letters = pack.letters;
                self.held_records += u64::from(pack.held);
                self.packed_bytes += pack.bytes;
                moved += self.accept(&pack.records, &pack.unchanging);
                moved += self.reject(pack.rejected);
            }
            Entry::Placed(placement) => {
                self.shards = placement.shards;
                self.shard_indexes = placement.indexes;
                self.pieces.clear();
                self.replace_pieces(placement.pieces);
            }
            Entry::Pieces(pieces) => self.replace_pieces(pieces),
            Entry::Stored(records) => moved.stored = self.settle(&Scope::Whole, &records),
            // The placement was damaged, so any of the rows may be those that this shard stored.
            Entry::StoredOn { .. } if !self.is_placed() => {
                let whole = Piece::new(&Scope::Whole, ALL_RECORDS);
                self.replace_pieces(vec![Piece { doubt: Doubt::Any, ..whole }]);
            }
            Entry::StoredOn { shard, records } => {
                moved.stored = self.settle(&Scope::On(shard), &records);
            }
            Entry::Rejected(rejected) => moved = self.reject(rejected),
        }
        moved
    }

    fn accept(&mut self, records: &RecordRange, unchanging: &[RecordRange]) -> RowCounts {
        // A damaged entry leaves a gap in the numbering. The records in that gap do not wait.
        self.waiting.resize(self.waiting.len().max(records.start as usize), false);
        let accepted = u64::from(records.end.saturating_sub(self.records()));
        self.waiting.resize(self.waiting.len() + accepted as usize, true);
        self.waiting_rows += accepted;
        let unchanging = unchanging.iter().map(|records| self.settle(&Scope::Whole, records)).sum();
        RowCounts { accepted, skipped: unchanging, unchanging, ..RowCounts::default() }
    }

    fn reject(&mut self, rejected: Vec<RejectedRange>) -> RowCounts {
        let mut moved = RowCounts::default();
        for rejection in rejected {
            let rows = self.settle(&Scope::Whole, &rejection.records);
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
            rejection.add_to(&mut self.rejections);
        }
        moved
    }

    fn replace_pieces(&mut self, pieces: Vec<Piece>) {
        let placed = self.is_placed();
        let replaces = |new: &Piece, old: &Piece| {
            overlap(&old.records, &new.records) && (!placed || old.shard == new.shard)
        };
        self.pieces.retain(|old| !pieces.iter().any(|new| replaces(new, old)));
        self.pieces.extend(pieces);
        self.pieces.sort_by_key(|piece| piece.records.start);
    }

    /// Marks records as no longer waiting. Returns how many of them did wait.
    fn settle(&mut self, scope: &Scope, records: &RecordRange) -> u64 {
        let settled: Vec<_> = self.waiting_in(scope, records).collect();
        for record in &settled {
            self.waiting[*record as usize] = false;
        }
        self.waiting_rows -= settled.len() as u64;
        settled.len() as u64
    }

    /// The part of `records` that the batch has.
    fn clamp(&self, records: &RecordRange) -> Range<usize> {
        let end = self.waiting.len().min(records.end as usize);
        end.min(records.start as usize)..end
    }

    /// The number that the next record would get.
    pub fn records(&self) -> u32 {
        self.waiting.len() as u32
    }

    pub fn waiting_rows(&self) -> u64 {
        self.waiting_rows
    }

    pub fn waits(&self, record: u32) -> bool {
        self.waiting.get(record as usize) == Some(&true)
    }

    pub fn is_placed(&self) -> bool {
        !self.shards.is_empty()
    }

    /// A test of whether a record is in `scope`. Until the batch is placed, every record is.
    pub fn is_in(&self, scope: &Scope) -> impl Fn(u32) -> bool + Clone + use<'_> {
        let all = *scope == Scope::Whole || !self.is_placed();
        let index = self.shards.iter().position(|shard| Some(shard) == scope.shard());
        move |record| all || Some(self.shard_index(record)) == index
    }

    fn shard_index(&self, record: u32) -> usize {
        let index = self.shard_indexes.get(record as usize).map_or(0, |index| usize::from(*index));
        index.min(self.shards.len() - 1)
    }

    /// The shards that rows wait for, each with the number of those rows.
    pub fn waiting_by_shard(&self) -> Vec<(ShardName, u64)> {
        let mut rows = vec![0; self.shards.len()];
        if self.is_placed() {
            for record in self.waiting_in(&Scope::Whole, &ALL_RECORDS) {
                rows[self.shard_index(record)] += 1;
            }
        }
        self.shards.iter().cloned().zip(rows).filter(|(_, rows)| *rows > 0).collect()
    }

    /// The records among `records` that are in `scope` and still wait.
    pub fn waiting_in(
        &self,
        scope: &Scope,
        records: &RecordRange,
    ) -> impl Iterator<Item = u32> + Clone + use<'_> {
        let span = self.clamp(records);
        let in_scope = self.is_in(scope);
        let numbered = (span.start as u32..).zip(&self.waiting[span]);
        numbered.filter_map(move |(record, waits)| (*waits && in_scope(record)).then_some(record))
    }

    pub fn any_waits(&self, scope: &Scope, records: &RecordRange) -> bool {
        self.waiting_in(scope, records).next().is_some()
    }

    /// The records of `piece` that still wait.
    pub fn waiting_of(&self, piece: &Piece) -> impl Iterator<Item = u32> + Clone + use<'_> {
        self.waiting_in(&piece.scope(), &piece.records)
    }

    /// The records of [`Self::waiting_in`], as unbroken ranges.
    pub fn waiting_ranges(&self, scope: &Scope, records: &RecordRange) -> Vec<RecordRange> {
        let mut ranges: Vec<RecordRange> = Vec::new();
        for record in self.waiting_in(scope, records) {
            match ranges.last_mut() {
                Some(range) if range.end == record => range.end += 1,
                _ => ranges.push(record..record + 1),
            }
        }
        ranges
    }

    /// For each record, whether its bytes may be read again: it waits, or it was rejected.
    pub(super) fn needed(&self) -> Vec<bool> {
        let mut needed = self.waiting.clone();
        for rejection in &self.rejections {
            needed[self.clamp(&rejection.records)].fill(true);
        }
        needed
    }

    /// The pieces that have waiting rows in `scope`, in order.
    pub fn pieces(&self, scope: &Scope) -> impl Iterator<Item = Piece> {
        let first = self.first_piece_from(scope, 0);
        std::iter::successors(first, move |piece| self.first_piece_from(scope, piece.records.end))
    }

    fn first_piece_from(&self, scope: &Scope, start: u32) -> Option<Piece> {
        let first_waiting = self.waiting_in(scope, &(start..u32::MAX)).next()?;
        let in_scope = |piece: &&Piece| !self.is_placed() || piece.shard.as_ref() == scope.shard();
        let next =
            self.pieces.iter().filter(in_scope).find(|piece| piece.records.end > first_waiting);
        if let Some(piece) = next.filter(|piece| piece.records.start <= first_waiting) {
            return Some(piece.clone());
        }
        // No piece has this record, so the note that made its piece was damaged. Filling the gap up to
        // the next piece gives the lost piece's range back, and so its token, as far as that is known.
        let end = next.map_or(u32::MAX, |piece| piece.records.start);
        Some(Piece { doubt: Doubt::Any, ..Piece::new(scope, first_waiting..end) })
    }

    /// Divides a piece into two that have never been sent. `None` if it has fewer than two rows.
    pub fn halves(&self, piece: &Piece) -> Option<Vec<Piece>> {
        let mut waiting = self.waiting_of(piece);
        let half = waiting.clone().count() / 2;
        if half == 0 {
            return None;
        }
        let middle = waiting.nth(half)?;
        let halves = [piece.records.start..middle, middle..piece.records.end];
        Some(halves.map(|records| Piece::new(&piece.scope(), records)).into())
    }

    pub fn token(&self, piece: &Piece) -> Token {
        Token::of_piece(&self.header, piece)
    }
}

pub fn overlap(a: &RecordRange, b: &RecordRange) -> bool {
    a.start < b.end && b.start < a.end
}
