//! A batch's state, as its entries leave it. Live writes and recovery build it the same way.

use std::ops::AddAssign;

use jiff::Timestamp;

use super::entry::{ALL_RECORDS, Doubt, Entry, Fate, Header, Piece, Records, Rejection};

pub struct Progress {
    pub header: Header,
    /// For each record, whether it is neither stored nor rejected.
    waiting: Vec<bool>,
    waiting_rows: u64,
    /// In record order, and without overlap. Some may have nothing left to send.
    pieces: Vec<Piece>,
    pub rejections: Vec<Rejection>,
    pub letters: Letters,
    /// The file was written from dead letters, so any rows that wait are being replayed.
    pub is_of_letters: bool,
}

/// The dead letters in a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Letters {
    pub count: u64,
    /// Those that may be dropped for space.
    pub told: u64,
    pub newest: Timestamp,
}

/// Rows that changed state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moved {
    pub accepted: u64,
    pub stored: u64,
    pub dead: u64,
    pub skipped: u64,
}

impl AddAssign for Moved {
    fn add_assign(&mut self, more: Self) {
        self.accepted += more.accepted;
        self.stored += more.stored;
        self.dead += more.dead;
        self.skipped += more.skipped;
    }
}

impl Progress {
    pub fn new(header: Header) -> Self {
        let whole = Piece { records: ALL_RECORDS, doubt: Doubt::None, token: None };
        let (waiting, rejections, letters) = Default::default();
        Self {
            header,
            waiting,
            waiting_rows: 0,
            pieces: vec![whole],
            rejections,
            letters,
            is_of_letters: false,
        }
    }

    pub fn apply(&mut self, entry: Entry) -> Moved {
        let mut moved = Moved::default();
        let rejected = match entry {
            Entry::Data(data) => {
                self.is_of_letters = data.format.is_one_record();
                // Records are missing from the numbering where an entry was damaged.
                self.waiting.resize(self.waiting.len().max(data.records.start as usize), false);
                moved.accepted = data.records.end.saturating_sub(self.records()).into();
                self.waiting.resize(self.waiting.len() + moved.accepted as usize, true);
                self.waiting_rows += moved.accepted;
                data.rejected
            }
            Entry::Pieces(pieces) => {
                self.pieces
                    .retain(|old| !pieces.iter().any(|new| overlap(&old.records, &new.records)));
                self.pieces.extend(pieces);
                self.pieces.sort_by_key(|piece| piece.records.start);
                Vec::new()
            }
            Entry::Stored(records) => {
                moved.stored = self.settle(&records);
                Vec::new()
            }
            Entry::Rejected(rejected) => rejected,
        };
        for rejection in rejected {
            let rows = self.settle(&rejection.records);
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

    fn settle(&mut self, records: &Records) -> u64 {
        let span = self.clamp(records);
        let rows = self.waiting[span.clone()].iter().filter(|waits| **waits).count() as u64;
        self.waiting[span].fill(false);
        self.waiting_rows -= rows;
        rows
    }

    fn clamp(&self, records: &Records) -> std::ops::Range<usize> {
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

    /// The records among `records` that still wait.
    pub fn waiting_in(&self, records: &Records) -> impl Iterator<Item = u32> + Clone {
        let span = self.clamp(records);
        (span.start as u32..)
            .zip(&self.waiting[span])
            .filter_map(|(record, waits)| waits.then_some(record))
    }

    /// The same records, as unbroken ranges.
    pub fn runs_in(&self, records: &Records) -> Vec<Records> {
        let mut runs: Vec<Records> = Vec::new();
        for record in self.waiting_in(records) {
            match runs.last_mut() {
                Some(run) if run.end == record => run.end += 1,
                _ => runs.push(record..record + 1),
            }
        }
        runs
    }

    /// The first piece with rows to send.
    pub fn next_piece(&mut self) -> Option<Piece> {
        let first = self.waiting_in(&ALL_RECORDS).next()?;
        self.pieces.retain(|piece| piece.records.end > first);
        Some(match self.pieces.first() {
            Some(piece) if piece.records.start <= first => piece.clone(),
            // The note that made this piece was damaged. Its range, and so its token, is as it was
            // if its neighbour is known.
            next => {
                let end = next.map_or(u32::MAX, |piece| piece.records.start);
                Piece { records: first..end, doubt: Doubt::Any, token: None }
            }
        })
    }

    pub fn token(&self, piece: &Piece) -> String {
        let Piece { records, token, .. } = piece;
        token
            .clone()
            .unwrap_or_else(|| format!("{}-{}-{}", self.header.id, records.start, records.end))
    }
}

pub fn overlap(a: &Records, b: &Records) -> bool {
    a.start < b.end && b.start < a.end
}
