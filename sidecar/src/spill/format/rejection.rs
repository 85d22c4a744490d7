//! How a file says that records were rejected, and what became of them.

use std::collections::HashMap;
use std::sync::Arc;

use chsink_core::cause::{Cause, CausePool};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::{ranges_of, span_of};
use super::{RecordRange, RecordSet, ShardName, Token, WrittenSet};

/// Records that have one cause and lie in more ranges than this are written as one set.
const MAX_RANGES: usize = 8;
/// A note of this size is never shortened. The part of the spill that requests may not fill holds it.
const SMALL_NOTE_BYTES: u64 = 1024;

/// Records that were rejected together, for one cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RejectedRange {
    pub records: RecordRange,
    /// Set if only these of the range's records are meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<WrittenSet>,
    pub at: Timestamp,
    pub fate: Fate,
    #[serde(flatten)]
    pub cause: Cause,
}

impl RejectedRange {
    /// The rejection of `records`, in as few bytes as is practical.
    pub fn of(records: RecordSet, at: Timestamp, fate: &Fate, cause: &Cause) -> Vec<Self> {
        let rejection =
            |records, only| Self { records, only, at, fate: fate.clone(), cause: cause.clone() };
        if ranges_of(&records).nth(MAX_RANGES).is_some() {
            return vec![rejection(span_of(&records), Some(WrittenSet(records)))];
        }
        ranges_of(&records).map(|range| rejection(range, None)).collect()
    }

    pub fn members(&self) -> RecordSet {
        let Some(WrittenSet(only)) = &self.only else {
            let mut all = RecordSet::new();
            all.insert_range(self.records.clone());
            return all;
        };
        only.clone()
    }

    /// The same rejection, of `record` alone.
    pub fn of_one(&self, record: u32) -> Self {
        let Self { at, fate, cause, .. } = self;
        let records = record..record + 1;
        Self { records, only: None, at: *at, fate: fate.clone(), cause: cause.clone() }
    }

    /// Numbers the records from `first`, where they were numbered from zero.
    pub(super) fn renumber(&mut self, first: u32) {
        self.records = self.records.start + first..self.records.end + first;
        if let Some(WrittenSet(only)) = &mut self.only {
            *only = only.iter().map(|record| record + first).collect();
        }
    }

    /// Adds this to `ranges`, by extending the last range if it can. One mistake often rejects every row.
    pub fn add_to(self, ranges: &mut Vec<Self>) {
        match ranges.last_mut() {
            Some(last) if self.continues(last) => last.records.end = self.records.end,
            _ => ranges.push(self),
        }
    }

    fn continues(&self, earlier: &Self) -> bool {
        earlier.records.end == self.records.start
            && earlier.only.is_none()
            && self.only.is_none()
            && earlier.at == self.at
            && earlier.fate == self.fate
            && earlier.cause == self.cause
    }
}

/// These rejections for a note that has `room` bytes. If they take more, their records share a few
/// short causes, so that the note takes far less room than the records do.
pub fn fit_rejections(rejections: &[RejectedRange], room: u64) -> Vec<RejectedRange> {
    if bytes_of(rejections) <= room.max(SMALL_NOTE_BYTES) {
        return rejections.to_vec();
    }
    let shorten = |alike: &[RejectedRange]| {
        let mut rows = RejectedRows { causes: CausePool::terse(), ..RejectedRows::default() };
        for rejection in alike {
            rejection.members().iter().for_each(|record| rows.add(record, &rejection.cause));
        }
        rows.into_rejections(alike[0].at, &alike[0].fate)
    };
    rejections.chunk_by(|a, b| a.at == b.at && a.fate == b.fate).flat_map(shorten).collect()
}

fn bytes_of(rejections: &[RejectedRange]) -> u64 {
    serde_json::to_vec(rejections).map_or(0, |json| json.len() as u64)
}

/// Rejected records that are yet to be written, by cause. Each takes a few bits at most.
#[derive(Default)]
pub struct RejectedRows {
    records: RecordSet,
    causes: CausePool,
    by_cause: HashMap<Arc<Cause>, RecordSet>,
}

impl RejectedRows {
    /// A record that has been added before keeps its first cause.
    pub fn add(&mut self, record: u32, cause: &Cause) {
        if self.records.insert(record) {
            self.by_cause.entry(self.causes.share(cause.clone())).or_default().insert(record);
        }
    }

    pub fn append(&mut self, other: Self) {
        for (cause, records) in other.by_cause {
            records.iter().for_each(|record| self.add(record, &cause));
        }
    }

    pub fn records(&self) -> &RecordSet {
        &self.records
    }

    pub fn into_rejections(self, at: Timestamp, fate: &Fate) -> Vec<RejectedRange> {
        let of_cause = |(cause, records): (Arc<_>, _)| RejectedRange::of(records, at, fate, &cause);
        let mut rejections: Vec<_> = self.by_cause.into_iter().flat_map(of_cause).collect();
        rejections.sort_by_key(|rejection| rejection.records.start);
        rejections
    }
}

/// What became of a rejected record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// A dead letter that the producer was told about in its reply. It may be dropped for space.
    Told,
    /// A dead letter that the producer was not told about.
    Untold,
    /// A dead letter that ClickHouse may hold already.
    MaybeStored {
        /// The token of its parked piece, under which a replay is safe. A row that was rejected apart
        /// from the rest of its piece has none.
        token: Option<Token>,
        /// The shard that knows the token, if the sink has shards.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shard: Option<ShardName>,
    },
    /// Dropped, as `onBadRow: Skip` asks.
    Skipped,
    /// Its entry failed its checksum, and was set aside whole.
    Damaged,
}

impl Fate {
    /// The fate of a row that ClickHouse may hold, and that no token covers any more.
    pub const IN_DOUBT: Self = Self::MaybeStored { token: None, shard: None };

    pub fn is_dead_letter(&self) -> bool {
        !matches!(self, Self::Skipped | Self::Damaged)
    }

    pub fn is_maybe_stored(&self) -> bool {
        matches!(self, Self::MaybeStored { .. })
    }

    pub fn token(&self) -> Option<&Token> {
        if let Self::MaybeStored { token, .. } = self { token.as_ref() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every second record from `first`, each for a value of its own.
    fn rejections(first: u32, count: u32, fate: &Fate) -> Vec<RejectedRange> {
        let mut rows = RejectedRows::default();
        for record in (first..).step_by(2).take(count as usize) {
            let cause = Cause { value: Some(record.to_string()), ..Cause::new("does not fit") };
            rows.add(record, &cause);
        }
        rows.into_rejections(Timestamp::UNIX_EPOCH, fate)
    }

    fn records_with(rejections: &[RejectedRange], fate: &Fate) -> RecordSet {
        rejections.iter().filter(|one| one.fate == *fate).flat_map(|one| one.members()).collect()
    }

    #[test]
    fn a_note_without_room_is_shortened_and_each_record_keeps_its_fate() {
        let fates = [Fate::Untold, Fate::IN_DOUBT];
        for (rows_of_each_fate, room, is_shortened) in
            [(2, 0, false), (500, 1 << 20, false), (500, 50_000, true), (5000, 0, true)]
        {
            let mut full = rejections(0, rows_of_each_fate, &fates[0]);
            full.extend(rejections(1, rows_of_each_fate, &fates[1]));
            let fitted = fit_rejections(&full, room);
            assert_eq!(fitted != full, is_shortened, "{rows_of_each_fate} rows in {room} bytes");
            assert!(!is_shortened || bytes_of(&fitted) < bytes_of(&full) / 10);
            for fate in &fates {
                assert_eq!(records_with(&fitted, fate), records_with(&full, fate));
            }
        }
    }
}
