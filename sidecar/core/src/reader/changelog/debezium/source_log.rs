//! Follows the log of one source table from event to event.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::order::{LogPlace, Rank};
use super::origin::EventSource;

/// The logs of the source tables that fill one table, by their full names.
pub type SourceLogs = BTreeMap<String, SourceLog>;

/// It is stored in the spill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceLog {
    /// The LSN of the last snapshot that a Postgres connector took as it started.
    pub snapshot_lsn: u64,
    pub highest_version: u128,
    /// The furthest place in commit order that a change has had.
    furthest: u64,
    /// The latest time of a change at its source, in milliseconds.
    latest: i64,
    /// The first file of a binlog that was seen.
    first_file: Option<u32>,
    pub has_started_again: bool,
}

impl SourceLog {
    /// A connector that starts again resends old events. Only another log has an event that is new,
    /// and yet lies behind.
    pub(in crate::reader::changelog) fn follow(&mut self, event: &EventSource) {
        let rank = if event.snapshot { Rank::Snapshot } else { Rank::Insertion };
        if let (Rank::Snapshot, LogPlace::Postgres { lsn: Some(lsn), commit: None }) =
            (rank, event.place)
        {
            self.snapshot_lsn = lsn;
        }
        let version = event.place.version(rank, self.snapshot_lsn).unwrap_or_default();
        self.highest_version = self.highest_version.max(version.unwrap_or(0));
        if let LogPlace::Binlog { file, .. } = event.place {
            self.has_started_again |= file < *self.first_file.get_or_insert(file);
        }
        let (place, is_behind) = match event.place {
            _ if event.snapshot => return,
            LogPlace::None | LogPlace::Empty | LogPlace::Postgres { lsn: None, .. } => return,
            LogPlace::Postgres { commit: Some(commit), .. } => (commit, commit < self.furthest),
            LogPlace::Binlog { file, offset } => {
                let place = u64::from(file) << 32 | offset;
                (place, place < self.furthest)
            }
            // An LSN is not in commit order, so only a long way back counts.
            LogPlace::Lsn(lsn) => (lsn, lsn < self.furthest / 2),
            LogPlace::Postgres { lsn: Some(lsn), commit: None } => (0, lsn < self.furthest / 2),
        };
        let time = event.time.map_or(0, |time| (time.nanos() / 1_000_000) as i64);
        self.has_started_again |= is_behind && time > self.latest;
        self.furthest = self.furthest.max(place);
        self.latest = self.latest.max(time);
    }

    /// Whether a crash may bring back `older` in its place. Then only a warning may be missed.
    pub fn can_fall_back_to(&self, older: &Self) -> bool {
        let essence = |log: &Self| (log.snapshot_lsn, log.first_file, log.has_started_again);
        essence(self) == essence(older)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reader::Ticks;

    #[test]
    fn only_a_new_event_that_lies_behind_shows_another_log() {
        let postgres = |commit, lsn| LogPlace::Postgres { lsn: Some(lsn), commit };
        let binlog = |file, offset| LogPlace::Binlog { file, offset };
        for (events, has_started_again) in [
            (&[(postgres(Some(90), 100), 1), (postgres(Some(110), 20), 2)][..], false),
            (&[(postgres(Some(90), 100), 2), (postgres(Some(80), 85), 1)], false),
            (&[(postgres(Some(90), 100), 1), (postgres(None, 85), 2)], false),
            (&[(postgres(Some(90), 100), 1), (postgres(None, 20), 2)], true),
            (&[(postgres(Some(90), 100), 1), (postgres(Some(80), 85), 2)], true),
            (&[(binlog(5, 9), 2), (binlog(6, 4), 1), (binlog(5, 9), 2)], false),
            (&[(binlog(5, 9), 1), (binlog(6, 4), 2), (binlog(5, 9), 3)], true),
            (&[(binlog(6, 4), 1), (binlog(1, 4), 1)], true),
        ] {
            let mut log = SourceLog::default();
            for &(place, count) in events {
                let time = Some(Ticks { count, scale: 3 });
                log.follow(&EventSource { place, time, ..EventSource::default() });
            }
            assert_eq!(log.has_started_again, has_started_again, "{events:?}");
        }
    }
}
