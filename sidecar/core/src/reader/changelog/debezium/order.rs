//! Turns an event's place in its database's log into a version.
//!
//! Users' tables hold these versions. So a later change must always get a higher one than any release
//! has given an earlier change.

use serde::{Deserialize, Serialize};

use crate::cause::Cause;

/// Below a binlog's offset lie this many bits.
const BINLOG_RANK_BITS: u32 = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogPlace {
    /// The connector has no position that chsink reads.
    #[default]
    None,
    /// It has one, but not in this event.
    Empty,
    /// `lsn` is where the change was written, and `commit` where the last transaction before its own
    /// ended. `commit` is unknown until the connector has streamed one.
    Postgres { lsn: Option<u64>, commit: Option<u64> },
    /// From a Postgres connector that does not give the last commit.
    Lsn(u64),
    /// The number of a file of MySQL's or MariaDB's binlog, and an offset in it.
    Binlog { file: u32, offset: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Snapshot = 0,
    Retraction = 1,
    Insertion = 2,
}

impl LogPlace {
    /// Whether its version depends on a `snapshot_lsn`.
    pub fn lacks_commit(self) -> bool {
        matches!(self, Self::Postgres { commit: None, .. })
    }

    /// `None` if the version must come from the event's arrival. `snapshot_lsn` is that of the last
    /// snapshot that the connector took as it started.
    pub fn version(self, rank: Rank, snapshot_lsn: u64) -> Result<Option<u128>, Cause> {
        let at = |lsn: u64, rank: Rank| u128::from(lsn) << 2 | rank as u128;
        Ok(Some(match self {
            // Changes are sent in the order of their commits, and written in another. All that was
            // committed before lies below `commit`, so nothing may rank lower than that.
            Self::Postgres { lsn, commit } => {
                let commit = commit.unwrap_or(snapshot_lsn);
                match (rank, lsn) {
                    (Rank::Snapshot, _) => at(commit, rank),
                    (_, Some(lsn)) if lsn >= commit => at(lsn, rank),
                    _ => at(commit, Rank::Retraction),
                }
            }
            Self::Lsn(lsn) => at(lsn, rank),
            Self::Binlog { offset: 0x1_0000_0000.., .. } => {
                return Err(Cause::new(
                    "the binlog position is past 4 GiB, which no version holds; \
                     set the changelog's `order: Arrival`, and snapshot the table again",
                ));
            }
            // A compressed transaction has one offset for all its changes, and nothing that orders
            // them. So they get one version, and the last to arrive wins.
            Self::Binlog { file, offset } => {
                let place = (u128::from(file) << 32 | u128::from(offset)) << BINLOG_RANK_BITS;
                if rank == Rank::Snapshot { place } else { place + (1 << BINLOG_RANK_BITS) - 1 }
            }
            // By its arrival, it would outrank every later position.
            Self::Empty if rank == Rank::Snapshot => 0,
            Self::Empty | Self::None => return Ok(None),
        }))
    }
}

/// What a request's versions depend on beside its events. It is fixed when the request is accepted.
///
/// It is stored in spill files, so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EventOrder {
    Arrival,
    /// From each of these records on, the LSN that stands in for an unknown last commit.
    Position(Vec<(u32, u64)>),
}

impl EventOrder {
    pub const PLAIN: &Self = &Self::Position(Vec::new());

    pub fn is_plain(&self) -> bool {
        self == Self::PLAIN
    }

    /// The `snapshot_lsn` of the request's record at `index`. `None` if positions do not count.
    pub fn snapshot_lsn(&self, index: u32) -> Option<u64> {
        let Self::Position(lsns) = self else { return None };
        let before = &lsns[..lsns.partition_point(|(first, _)| *first <= index)];
        Some(before.last().map_or(0, |(_, lsn)| *lsn))
    }

    /// Gives the record at `index`, which is the last so far, this `snapshot_lsn`.
    pub(in crate::reader::changelog) fn note_snapshot_lsn(&mut self, index: u32, lsn: u64) {
        if self.snapshot_lsn(index) != Some(lsn)
            && let Self::Position(lsns) = self
        {
            lsns.push((index, lsn));
        }
    }

    /// How many parts it has that take room in the spill.
    pub fn parts(&self) -> usize {
        if let Self::Position(lsns) = self { lsns.len() } else { 1 }
    }

    /// The order of a request that holds just the record at `index`.
    pub fn of_one(&self, index: u32) -> Self {
        match self.snapshot_lsn(index) {
            None => Self::Arrival,
            Some(0) => Self::default(),
            Some(lsn) => Self::Position(vec![(0, lsn)]),
        }
    }
}

impl Default for EventOrder {
    fn default() -> Self {
        Self::PLAIN.clone()
    }
}

#[cfg(test)]
mod tests {
    use LogPlace::{Binlog, Empty, Lsn, Postgres};
    use Rank::*;

    use super::*;

    #[test]
    fn each_place_keeps_its_version() {
        let postgres = |lsn, commit| Postgres { lsn, commit };
        for (place, rank, snapshot_lsn, version) in [
            (postgres(Some(100), Some(90)), Insertion, 0, Some(402)),
            (postgres(Some(100), Some(100)), Retraction, 0, Some(401)),
            (postgres(Some(80), Some(90)), Insertion, 0, Some(361)),
            (postgres(Some(80), Some(90)), Retraction, 500, Some(361)),
            (postgres(Some(100), Some(90)), Snapshot, 0, Some(360)),
            (postgres(None, Some(90)), Snapshot, 0, Some(360)),
            (postgres(Some(100), None), Snapshot, 100, Some(400)),
            (postgres(Some(80), None), Insertion, 100, Some(401)),
            (postgres(Some(100), None), Snapshot, 0, Some(0)),
            (postgres(Some(80), None), Insertion, 0, Some(322)),
            (Lsn(100), Insertion, 0, Some(402)),
            (Binlog { file: 1, offset: 2 }, Snapshot, 0, Some(0x1000_0000_2000)),
            (Binlog { file: 1, offset: 2 }, Retraction, 0, Some(0x1000_0000_2fff)),
            (Binlog { file: 1, offset: 2 }, Insertion, 0, Some(0x1000_0000_2fff)),
            (Empty, Snapshot, 0, Some(0)),
            (Empty, Insertion, 0, None),
            (LogPlace::None, Snapshot, 0, None),
        ] {
            assert_eq!(place.version(rank, snapshot_lsn), Ok(version), "{place:?} {rank:?}");
        }
    }
}
