//! Reads one event's envelope: `{before, after, source, op, ts_ms}`, bare or under `payload`.

use std::borrow::Cow;
use std::ops::Range;

use chsink_crds::spec::{Changelog, Decimals, LocalTimes};

use super::decode::RowEncoding;
use super::logical::SchemaCache;
use super::order::{LogPlace, Rank};
use super::origin::EventSource;
use super::unavailable::{self, FieldNames};
use super::{DebeziumRow, document};
use crate::cause::{Cause, excerpt};
use crate::reader::changelog::{Change, ChangeOperation, field, timestamp};
use crate::reader::{Malformed, Records, Shape, Source, Ticks, Want};

/// The event that was read last. One value reads event after event, and so reuses its buffers.
#[derive(Default)]
pub struct DebeziumEvent {
    /// Whether `before`, `after` and `schema` are skipped, and so stay empty.
    without_rows: bool,
    head: EventHead,
    /// The old row as compact JSON, or empty if the event has none.
    before: Vec<u8>,
    /// The new row as compact JSON, or empty if the event has none.
    after: Vec<u8>,
    /// The event's schema as compact JSON, or empty if the event has none.
    schema: Vec<u8>,
    schemas: SchemaCache,
    /// The fields of `after` that Debezium could not read, and `before` does not supply.
    unavailable: FieldNames,
}

/// Which map of an event is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EventLevel {
    /// The record itself, which may be the envelope, or hold it under `payload`.
    Record,
    Payload,
}

/// All that an envelope says besides its rows and its schema.
#[derive(Default)]
struct EventHead {
    op: Option<Vec<u8>>,
    time: Option<Ticks>,
    origin: Option<EventSource>,
    /// Whether `before` or `after` is text, as MongoDB's documents are.
    has_documents: bool,
    /// Whether the record or its `payload` is `null`.
    tombstone: bool,
    /// How many fields the event has, not counting the outer `schema` and `payload`.
    fields: usize,
    has_ddl: bool,
    has_status: bool,
    has_event_count: bool,
}

impl DebeziumEvent {
    /// For a caller that looks at envelopes only.
    pub fn without_rows() -> Self {
        Self { without_rows: true, ..Self::default() }
    }

    /// Takes and ends the record that has begun. Returns its span and whether it is sound.
    pub fn read(&mut self, records: &mut impl Records) -> (Range<usize>, Result<(), Malformed>) {
        self.head = EventHead::default();
        self.before.clear();
        self.after.clear();
        self.schema.clear();
        let shape = records.shape();
        // Even a tombstone is ended as a broken record. The reader decides where such a record
        // ends, and every pass over a body must count the same records.
        let read = if shape == Shape::Map {
            self.read_map(records, EventLevel::Record)
        } else {
            Err(Malformed::NotAnObject)
        };
        let (span, sound) = records.end(read);
        let is_null = |(_, record): (_, Cow<[u8]>)| *record == *b"null";
        if shape == Shape::Null && span.len() == 4 && records.alone(span.clone()).is_ok_and(is_null)
        {
            self.head.tombstone = true;
            return (span, Ok(()));
        }
        if let Some(origin) = &mut self.head.origin {
            origin.snapshot |= self.head.op.as_deref() == Some(b"r");
        }
        (span, sound)
    }

    fn read_map(&mut self, source: &mut impl Source, level: EventLevel) -> Result<(), Malformed> {
        let top = level == EventLevel::Record;
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let head = &mut self.head;
            head.fields += usize::from(!top || !matches!(key, b"schema" | b"payload"));
            head.has_ddl |= key == b"ddl";
            head.has_status |= key == b"status";
            head.has_event_count |= key == b"event_count";
            match key {
                b"before" | b"after" => {
                    let row = if key == b"before" { &mut self.before } else { &mut self.after };
                    if source.shape() == Shape::Scalar && !self.without_rows {
                        head.has_documents = true;
                        source.text()?.trim_ascii().clone_into(row);
                        row.truncate(if row.starts_with(b"{") { row.len() } else { 0 });
                    } else {
                        keep_map(source, row, self.without_rows)?;
                    }
                }
                b"schema" if top => keep_map(source, &mut self.schema, self.without_rows)?,
                b"payload" if top => match source.shape() {
                    Shape::Map => self.read_map(source, EventLevel::Payload)?,
                    shape => {
                        source.skip()?;
                        head.tombstone = shape == Shape::Null;
                    }
                },
                b"source" => match source.shape() {
                    Shape::Map => head.origin = Some(EventSource::read(source)?),
                    _ => source.skip()?,
                },
                b"op" => head.op = Some(source.text()?.to_vec()),
                b"ts_ms" => head.time = timestamp(field(source, Want::Integer)?),
                _ => source.skip()?,
            }
        }
        Ok(())
    }

    /// Whether the event is a tombstone, a heartbeat, a transaction's marker, a change of schema or
    /// a logical message. Each kind is recognized by all the fields that it must have, so that a
    /// plain row is not mistaken for one and dropped.
    pub fn changes_nothing(&self) -> bool {
        let head = &self.head;
        match head.op.as_deref() {
            Some(op) => op == b"m",
            None => {
                let is_tombstone = head.tombstone && head.fields == 0;
                let is_heartbeat = head.time.is_some() && head.fields == 1;
                let is_transaction_marker = head.has_status && head.has_event_count;
                let is_schema_change = head.has_ddl && head.origin.is_some();
                is_tombstone || is_heartbeat || is_transaction_marker || is_schema_change
            }
        }
    }

    pub(in crate::reader::changelog) fn origin(&self) -> Option<&EventSource> {
        self.head.origin.as_ref()
    }

    /// The event's `ts_ms`, or else that of its `source`.
    pub fn emitted(&self) -> Option<Ticks> {
        self.head.time.or(self.head.origin.as_ref().and_then(|origin| origin.time))
    }

    /// The operations on the old row and on the new row, as the event's `op` gives them.
    fn operations(&self) -> Result<[Option<ChangeOperation>; 2], Cause> {
        let needs = |image: &[u8], complaint: &str| match image {
            [] => Err(Cause::new(complaint)),
            _ => Ok(()),
        };
        let no_after = "the event has no row in `after`";
        let is_of_collection = self.origin().is_some_and(|origin| origin.is_collection);
        Ok(match self.head.op.as_deref() {
            Some(b"u") if is_of_collection && self.after.is_empty() => {
                return Err(Cause::new(
                    "the update has no document in `after`; if the document has been deleted since, \
                     purge this, and else set capture.mode=change_streams_update_full_with_pre_image",
                ));
            }
            Some(b"d") if is_of_collection && self.before.is_empty() => {
                return Err(Cause::new(
                    "the deletion names no document; enable changeStreamPreAndPostImages on the \
                     collection, and set capture.mode=change_streams_update_full_with_pre_image",
                ));
            }
            Some(b"c" | b"r") => {
                needs(&self.after, no_after)?;
                [None, Some(ChangeOperation::Insert)]
            }
            Some(b"u") => {
                needs(&self.after, no_after)?;
                let old = !self.before.is_empty();
                [old.then_some(ChangeOperation::UpdateBefore), Some(ChangeOperation::UpdateAfter)]
            }
            Some(b"d") => {
                let complaint = "the deletion has no row in `before`; give the source table a \
                                 primary key, or REPLICA IDENTITY FULL";
                needs(&self.before, complaint)?;
                [Some(ChangeOperation::Delete), None]
            }
            Some(b"t") => {
                return Err(Cause::new(
                    "the source table was truncated, which no row can say; delete this table's \
                     rows from before it, or truncate the table and take a new snapshot",
                ));
            }
            Some(op) => {
                let cause = Cause::new("is no `op` that chsink knows; expected c, r, u, d or t");
                return Err(Cause { value: Some(format!("{:?}", excerpt(op))), ..cause });
            }
            None => {
                return Err(Cause::new(
                    "the record is no Debezium event, since it has no `op`; \
                     send whole events, without a transform that unwraps them",
                ));
            }
        })
    }

    /// The retraction and the insertion that the event makes, in that order. An update has no
    /// retraction if the database does not log the old row. Call this once for each event.
    ///
    /// Without a `snapshot_lsn` from the request's [order](super::EventOrder), they get no position.
    pub fn changes(&mut self, snapshot_lsn: Option<u64>) -> Result<[Option<Change>; 2], Cause> {
        if self.changes_nothing() {
            return Ok([None, None]);
        }
        let operations = self.operations()?;
        self.schemas.load(&self.schema)?;
        if self.head.has_documents {
            for row in [&mut self.before, &mut self.after].into_iter().filter(|it| !it.is_empty()) {
                *row = document::to_plain_json(row).map_err(Cause::new)?;
            }
        }
        self.unavailable = unavailable::fill_placeholders(&mut self.before, &mut self.after)
            .map_err(Cause::new)?;

        let emitted = self.emitted();
        let origin = self.origin().zip(snapshot_lsn);
        let change = |operation: ChangeOperation| {
            let version = |(origin, snapshot_lsn): (&EventSource, u64)| {
                let rank = match operation.sign() {
                    _ if origin.snapshot => Rank::Snapshot,
                    ..0 => Rank::Retraction,
                    _ => Rank::Insertion,
                };
                origin.place.version(rank, snapshot_lsn)
            };
            let position = origin.map_or(Ok(None), version)?;
            Ok(Change { operation, weight: operation.sign(), emitted, position })
        };
        let [old, new] = operations.map(|operation| operation.map(change).transpose());
        Ok([old?, new?])
    }

    /// The row of one of the event's [changes](Self::changes).
    pub fn row(&self, change: &Change, changelog: &Changelog) -> DebeziumRow<'_> {
        let is_of_binlog = |origin: &EventSource| matches!(origin.place, LogPlace::Binlog { .. });
        let encoding = if self.head.has_documents {
            RowEncoding { decimals: Some(Decimals::Text), ..RowEncoding::default() }
        } else {
            RowEncoding {
                schema: self.schemas.row(),
                decimals: changelog.decimals,
                keeps_clocks: changelog.local_times == Some(LocalTimes::ColumnZone),
                may_have_sets: self.origin().is_some_and(is_of_binlog),
            }
        };
        if change.retracts() {
            DebeziumRow::new(&self.before, encoding, None)
        } else {
            DebeziumRow::new(&self.after, encoding, Some(&self.unavailable))
        }
    }
}

/// Takes any value. `json` becomes its text if it is a map and `skip` is false, and empty
/// otherwise.
fn keep_map(source: &mut impl Source, json: &mut Vec<u8>, skip: bool) -> Result<(), Malformed> {
    json.clear();
    if skip || source.shape() != Shape::Map {
        return source.skip();
    }
    json.extend_from_slice(source.text()?);
    Ok(())
}
