//! Collects the facts of a changelog body that do not depend on the table, so that they can be
//! settled when the request is accepted.

use std::ops::Range;

use chsink_crds::spec::{ChangeOrder, Changelog, ChangelogFormat};

use super::debezium::{DebeziumEvent, EventOrder, SourceLogs};
use super::zset::Envelope;
use crate::cause::excerpt;
use crate::reader::{Consumer, Format, Records, Source, Ticks};

/// The logs of further sources of one table are not followed.
const MAX_SOURCES: usize = 1000;
/// No database has a longer name for a table.
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug, Default)]
pub struct ChangelogSurvey {
    /// How many records the body has, broken ones included.
    pub records: u32,
    /// The latest timestamp, in nanoseconds since 1970.
    pub latest: Option<u64>,
    /// The indexes of the records that change nothing, such as tombstones. The ranges are in rising
    /// order, with a gap between any two.
    pub unchanging: Vec<Range<u32>>,
    pub order: EventOrder,
    /// The logs of the table's sources, after the body's events.
    pub logs: SourceLogs,
}

impl ChangelogSurvey {
    /// `logs` are as the table's earlier requests have left them.
    pub fn of(changelog: &Changelog, logs: SourceLogs, format: &Format, body: &[u8]) -> Self {
        let order = match changelog.order {
            Some(ChangeOrder::Arrival) => EventOrder::Arrival,
            _ => EventOrder::default(),
        };
        format.read(
            body,
            SurveyRecords { changelog, survey: Self { order, logs, ..Self::default() } },
        )
    }

    /// Takes and ends the Debezium event that has begun. One from a source that the table does not
    /// list changes nothing.
    fn read_event(
        &mut self,
        records: &mut impl Records,
        event: &mut DebeziumEvent,
        sources: &[String],
    ) -> RecordFacts {
        if event.read(records).1.is_err() {
            return RecordFacts::BROKEN;
        }
        let origin = event.origin();
        let name = origin.map(|origin| &origin.name).filter(|name| name.table.is_some());
        let is_foreign = !sources.is_empty() && name.is_some_and(|name| !name.is_among(sources));
        let changes = !event.changes_nothing() && !is_foreign;
        if let Some(origin) = origin.filter(|_| changes) {
            let name = origin.name.full();
            let name = if name.len() > MAX_NAME_BYTES { excerpt(name.as_bytes()) } else { name };
            let mut unfollowed = Default::default();
            let has_room = self.logs.len() < MAX_SOURCES || self.logs.contains_key(&name);
            let log = if has_room { self.logs.entry(name).or_default() } else { &mut unfollowed };
            log.follow(origin);
            // A source that is not followed has its snapshots rank lowest.
            let snapshot_lsn = if has_room { log.snapshot_lsn } else { 0 };
            if origin.place.lacks_commit() {
                self.order.note_snapshot_lsn(self.records, snapshot_lsn);
            }
        }
        RecordFacts { changes, emitted: event.emitted() }
    }

    fn add(&mut self, RecordFacts { changes, emitted }: RecordFacts) {
        let index = self.records;
        self.records += 1;
        self.latest = self.latest.max(emitted.and_then(|ticks| ticks.nanos().try_into().ok()));
        if changes {
            return;
        }
        match self.unchanging.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => self.unchanging.push(index..index + 1),
        }
    }
}

/// Whether `record` is in one of `runs`, which must be in rising order.
pub fn is_among(runs: &[Range<u32>], record: u32) -> bool {
    runs.get(runs.partition_point(|run| run.end <= record)).is_some_and(|run| run.start <= record)
}

/// What a survey needs to know of one record.
struct RecordFacts {
    /// Whether the record changes its table.
    changes: bool,
    emitted: Option<Ticks>,
}

impl RecordFacts {
    /// A broken record counts as a change, so that it is read again, and rejected then.
    const BROKEN: Self = Self { changes: true, emitted: None };

    /// Takes and ends the ZSet record that has begun.
    fn of_zset(records: &mut impl Records) -> Self {
        let (_, envelope) = Envelope::read_record(records, Source::skip);
        match envelope.map(Envelope::change) {
            Ok(Ok(Some(change))) => Self { changes: true, emitted: change.emitted },
            Ok(Ok(None)) => Self { changes: false, emitted: None },
            _ => Self::BROKEN,
        }
    }
}

struct SurveyRecords<'a> {
    changelog: &'a Changelog,
    survey: ChangelogSurvey,
}

impl Consumer for SurveyRecords<'_> {
    type Output = ChangelogSurvey;

    fn consume(self, mut records: impl Records) -> ChangelogSurvey {
        let Self { changelog, mut survey } = self;
        let mut event = DebeziumEvent::without_rows();
        while records.begin() {
            let facts = match changelog.format {
                ChangelogFormat::Debezium => {
                    survey.read_event(&mut records, &mut event, &changelog.sources)
                }
                ChangelogFormat::ZSet => RecordFacts::of_zset(&mut records),
            };
            survey.add(facts);
        }
        survey
    }
}
