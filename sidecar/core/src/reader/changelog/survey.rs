//! What a changelog's envelopes say whatever the table is, so that it can be fixed at acceptance.

use std::ops::Range;

use chsink_crds::spec::ChangelogFormat;

use super::debezium::DebeziumEvent;
use super::zset::Envelope;
use crate::reader::{Consumer, Format, Records, Source, Ticks};

#[derive(Debug, Default)]
pub struct ChangelogSurvey {
    pub records: u32,
    /// The latest timestamp, in nanoseconds since 1970.
    pub latest: Option<u64>,
    /// The records that change nothing, such as tombstones. Rising, and never touching.
    pub unchanging: Vec<Range<u32>>,
}

impl ChangelogSurvey {
    pub fn of(envelope: ChangelogFormat, format: &Format, body: &[u8]) -> Self {
        format.read(body, Surveying(envelope))
    }

    fn add(&mut self, changes: bool, emitted: Option<Ticks>) {
        let index = self.records;
        self.records += 1;
        self.latest = self.latest.max(emitted.and_then(|ticks| ticks.nanos().try_into().ok()));
        match self.unchanging.last_mut() {
            _ if changes => {}
            Some(run) if run.end == index => run.end += 1,
            _ => self.unchanging.push(index..index + 1),
        }
    }
}

/// Whether `record` is in one of `runs`, which rise.
pub fn is_among(runs: &[Range<u32>], record: u32) -> bool {
    runs.get(runs.partition_point(|run| run.end <= record)).is_some_and(|run| run.start <= record)
}

struct Surveying(ChangelogFormat);

impl Consumer for Surveying {
    type Output = ChangelogSurvey;

    fn consume(self, mut records: impl Records) -> ChangelogSurvey {
        let (mut survey, mut event) = (ChangelogSurvey::default(), DebeziumEvent::without_rows());
        while records.begin() {
            let (changes, emitted) = match self.0 {
                ChangelogFormat::Debezium => match event.read(&mut records).1 {
                    Ok(()) => (!event.changes_nothing(), event.emitted()),
                    Err(_) => (true, None),
                },
                ChangelogFormat::ZSet => {
                    let envelope = Envelope::read(&mut records, Source::skip);
                    let sound = records.end(envelope.as_ref().map(drop).map_err(|bad| *bad)).1;
                    match sound.and(envelope).map(Envelope::change) {
                        Ok(Ok(change)) => (change.is_some(), change.and_then(|it| it.emitted)),
                        _ => (true, None),
                    }
                }
            };
            survey.add(changes, emitted);
        }
        survey
    }
}
