//! Collects the facts of a changelog body that do not depend on the table, so that they can be
//! settled when the request is accepted.

use std::ops::Range;

use chsink_crds::spec::ChangelogFormat;

use super::debezium::DebeziumEvent;
use super::zset::Envelope;
use crate::reader::{Consumer, Format, Records, Source, Ticks};

#[derive(Debug, Default)]
pub struct ChangelogSurvey {
    /// How many records the body has, broken ones included.
    pub records: u32,
    /// The latest timestamp, in nanoseconds since 1970.
    pub latest: Option<u64>,
    /// The indexes of the records that change nothing, such as tombstones. The ranges are in rising
    /// order, with a gap between any two.
    pub unchanging: Vec<Range<u32>>,
}

impl ChangelogSurvey {
    pub fn of(envelope: ChangelogFormat, format: &Format, body: &[u8]) -> Self {
        format.read(body, SurveyRecords(envelope))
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

    /// Takes and ends the Debezium event that has begun.
    fn of_debezium(records: &mut impl Records, event: &mut DebeziumEvent) -> Self {
        let (_, sound) = event.read(records);
        match sound {
            Ok(()) => Self { changes: !event.changes_nothing(), emitted: event.emitted() },
            Err(_) => Self::BROKEN,
        }
    }

    /// Takes and ends the ZSet record that has begun.
    fn of_zset(records: &mut impl Records) -> Self {
        let envelope = Envelope::read(records, Source::skip);
        let (_, sound) = records.end(envelope.as_ref().map(drop).map_err(|malformed| *malformed));
        match sound.and(envelope).map(Envelope::change) {
            Ok(Ok(Some(change))) => Self { changes: true, emitted: change.emitted },
            Ok(Ok(None)) => Self { changes: false, emitted: None },
            _ => Self::BROKEN,
        }
    }
}

struct SurveyRecords(ChangelogFormat);

impl Consumer for SurveyRecords {
    type Output = ChangelogSurvey;

    fn consume(self, mut records: impl Records) -> ChangelogSurvey {
        let mut survey = ChangelogSurvey::default();
        let mut event = DebeziumEvent::without_rows();
        while records.begin() {
            survey.add(match self.0 {
                ChangelogFormat::Debezium => RecordFacts::of_debezium(&mut records, &mut event),
                ChangelogFormat::ZSet => RecordFacts::of_zset(&mut records),
            });
        }
        survey
    }
}
