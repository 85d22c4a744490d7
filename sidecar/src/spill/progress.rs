//! A batch's state, as its entries leave it. Live writes and recovery build it the same way.

use std::ops::AddAssign;

use jiff::Timestamp;

use super::entry::{
    ALL_RECORDS, Doubt, Entry, Fate, FileHeader, Piece, Placement, RecordRange, RejectedRange,
};

pub struct Progress {
    pub header: FileHeader,
    /// For each record, whether it is neither stored nor rejected.
    waiting: Vec<bool>,
    waiting_rows: u64,
    /// In record order, and without overlap on any shard. Some may have nothing left to send.
    pieces: Vec<Piece>,
    /// Empty until the batch is placed.
    shards: Vec<String>,
    /// For each record, its place in `shards`.
    indexes: Vec<u8>,
    /// The records whose bytes the file has.
    pub(super) held: u64,
    /// What its packs hold, before compression.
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
    /// Those that may be dropped for space.
    pub told: u64,
    pub newest: Timestamp,
}

/// Rows that changed state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    pub accepted: u64,
    pub stored: u64,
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
        let (waiting, shards, indexes, rejections, letters) = Default::default();
        Self {
            header,
            waiting,
            waiting_rows: 0,
            pieces: vec![Piece::new("", ALL_RECORDS)],
            shards,
            indexes,
            held: 0,
            packed_bytes: 0,
            rejections,
            letters,
            is_of_letters: false,
        }
    }

    pub fn apply(&mut self, entry: Entry) -> RowCounts {
        let mut moved = RowCounts::default();
        let rejected = match entry {
            Entry::Request(data) => {
                self.is_of_letters = data.format.is_one_record();
                self.held += data.records.len() as u64;
                moved = self.add(&data.records, &data.unchanging);
                data.rejected
            }
            Entry::Pack(pack) => {
                self.is_of_letters = pack.letters;
                self.held += u64::from(pack.held);
                self.packed_bytes += pack.bytes;
                moved = self.add(&pack.records, &pack.unchanging);
                pack.rejected
            }
            Entry::Placed(Placement { shards, indexes, pieces }) => {
                (self.shards, self.indexes) = (shards, indexes);
                self.pieces.clear();
                self.replace(pieces);
                Vec::new()
            }
            Entry::Pieces(pieces) => {
                self.replace(pieces);
                Vec::new()
            }
            Entry::Stored(records) => {
                moved.stored = self.settle("", &records);
                Vec::new()
            }
            // Damage has taken the placement, so which rows these were is not known.
            Entry::StoredOn { .. } if !self.is_placed() => {
                self.replace(vec![Piece { doubt: Doubt::Any, ..Piece::new("", ALL_RECORDS) }]);
                Vec::new()
            }
            Entry::StoredOn { shard, records } => {
                moved.stored = self.settle(&shard, &records);
                Vec::new()
            }
            Entry::Rejected(rejected) => rejected,
        };
        for rejection in rejected {
            let rows = self.settle("", &rejection.records);
            *if rejection.fate == Fate::Skipped { &mut moved.skipped } else { &mut moved.dead } +=
                rows;
            if rejection.fate.is_letter() {
                self.letters.count += rows;
                self.letters.told += if rejection.fate == Fate::Told { rows } else { 0 };
                self.letters.newest = self.letters.newest.max(rejection.at);
            }
            rejection.add_to(&mut self.rejections);
        }
        moved
    }

    fn add(&mut self, records: &RecordRange, unchanging: &[RecordRange]) -> RowCounts {
        // Records are missing from the numbering where an entry was damaged.
        self.waiting.resize(self.waiting.len().max(records.start as usize), false);
        let accepted = u64::from(records.end.saturating_sub(self.records()));
        self.waiting.resize(self.waiting.len() + accepted as usize, true);
        self.waiting_rows += accepted;
        let unchanging = unchanging.iter().map(|records| self.settle("", records)).sum();
        RowCounts { accepted, skipped: unchanging, unchanging, ..RowCounts::default() }
    }

    fn replace(&mut self, pieces: Vec<Piece>) {
        let placed = self.is_placed();
        let clash = |old: &Piece, new: &Piece| {
            overlap(&old.records, &new.records) && (!placed || old.shard == new.shard)
        };
        self.pieces.retain(|old| !pieces.iter().any(|new| clash(old, new)));
        self.pieces.extend(pieces);
        self.pieces.sort_by_key(|piece| piece.records.start);
    }

    fn settle(&mut self, shard: &str, records: &RecordRange) -> u64 {
        let settled: Vec<_> = self.waiting_on(shard, records).collect();
        settled.iter().for_each(|record| self.waiting[*record as usize] = false);
        self.waiting_rows -= settled.len() as u64;
        settled.len() as u64
    }

    fn clamp(&self, records: &RecordRange) -> std::ops::Range<usize> {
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

    /// Whether a record is for `shard`. All are for the shard with no name, and for any until the
    /// batch is placed.
    pub fn is_on(&self, shard: &str) -> impl Fn(u32) -> bool + Clone + use<'_> {
        let any = shard.is_empty() || !self.is_placed();
        let index = self.shards.iter().position(|name| name == shard);
        move |record| any || Some(self.index(record)) == index
    }

    fn index(&self, record: u32) -> usize {
        let index = self.indexes.get(record as usize).map_or(0, |index| usize::from(*index));
        index.min(self.shards.len() - 1)
    }

    /// The shards that rows wait for, and how many.
    pub fn waiting_by_shard(&self) -> Vec<(String, u64)> {
        let mut rows = vec![0; self.shards.len()];
        if self.is_placed() {
            self.waiting_on("", &ALL_RECORDS).for_each(|record| rows[self.index(record)] += 1);
        }
        self.shards.iter().cloned().zip(rows).filter(|(_, rows)| *rows > 0).collect()
    }

    /// The records among `records` that still wait for `shard`.
    pub fn waiting_on(
        &self,
        shard: &str,
        records: &RecordRange,
    ) -> impl Iterator<Item = u32> + Clone + use<'_> {
        let (span, is_on) = (self.clamp(records), self.is_on(shard));
        let all = (span.start as u32..).zip(&self.waiting[span]);
        all.filter_map(move |(record, waits)| (*waits && is_on(record)).then_some(record))
    }

    /// The same records, as unbroken ranges.
    pub fn runs_on(&self, shard: &str, records: &RecordRange) -> Vec<RecordRange> {
        let mut runs: Vec<RecordRange> = Vec::new();
        for record in self.waiting_on(shard, records) {
            match runs.last_mut() {
                Some(run) if run.end == record => run.end += 1,
                _ => runs.push(record..record + 1),
            }
        }
        runs
    }

    /// For each record, whether it waits or was rejected, so that its bytes may be read again.
    pub(super) fn needed(&self) -> Vec<bool> {
        let mut needed = self.waiting.clone();
        self.rejections.iter().for_each(|it| needed[self.clamp(&it.records)].fill(true));
        needed
    }

    /// The pieces with rows to send to `shard`, in order.
    pub fn pieces(&self, shard: &str) -> impl Iterator<Item = Piece> {
        let from = move |start: u32| {
            let first = self.waiting_on(shard, &(start..u32::MAX)).next()?;
            let mut own = self.pieces.iter().filter(|it| !self.is_placed() || it.shard == shard);
            Some(match own.find(|piece| piece.records.end > first) {
                Some(piece) if piece.records.start <= first => piece.clone(),
                // The note that made this piece was damaged. Its range, and so its token, is as it
                // was if its neighbour is known.
                next => {
                    let end = next.map_or(u32::MAX, |piece| piece.records.start);
                    Piece { doubt: Doubt::Any, ..Piece::new(shard, first..end) }
                }
            })
        };
        std::iter::successors(from(0), move |piece| from(piece.records.end))
    }

    /// Two shards may prove to be one server, so their tokens differ.
    pub fn token(&self, Piece { records, token, shard, .. }: &Piece) -> String {
        let dash = if shard.is_empty() { "" } else { "-" };
        let own = || format!("{}-{}-{}{dash}{shard}", self.header.id, records.start, records.end);
        token.clone().unwrap_or_else(own)
    }
}

pub fn overlap(a: &RecordRange, b: &RecordRange) -> bool {
    a.start < b.end && b.start < a.end
}
