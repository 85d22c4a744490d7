//! One event's envelope: `{before, after, source, op, ts_ms}`, bare or under `payload`.

use std::borrow::Cow;
use std::ops::Range;

use chsink_crds::spec::Decimals;

use super::DebeziumRow;
use super::logical::Schemas;
use super::origin::Origin;
use super::unavailable::{self, Names};
use crate::cause::{Cause, excerpt};
use crate::reader::changelog::{Change, ChangeOperation, field, timestamp};
use crate::reader::{Malformed, Records, Shape, Source, Ticks, Want};

/// It is used for one event after another, and keeps its buffers.
#[derive(Default)]
pub struct DebeziumEvent {
    without_rows: bool,
    head: Head,
    /// Each is compact JSON, or empty.
    before: Vec<u8>,
    after: Vec<u8>,
    schema: Vec<u8>,
    schemas: Schemas,
    /// The fields of `after` that Debezium could not read, and `before` does not supply.
    unavailable: Names,
}

#[derive(Default)]
struct Head {
    op: Option<Vec<u8>>,
    time: Option<Ticks>,
    origin: Option<Origin>,
    tombstone: bool,
    /// How many fields it has besides `schema` and `payload`.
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

    /// Takes and ends the record that has begun.
    pub fn read(&mut self, records: &mut impl Records) -> (Range<usize>, Result<(), Malformed>) {
        self.head = Head::default();
        [&mut self.before, &mut self.after, &mut self.schema].into_iter().for_each(Vec::clear);
        let shape = records.shape();
        // Readers count a record that is no map in their own way, which must not vary.
        let read = if shape == Shape::Map {
            self.read_map(records, true)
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
        (span, sound)
    }

    fn read_map(&mut self, source: &mut impl Source, top: bool) -> Result<(), Malformed> {
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let head = &mut self.head;
            head.fields += usize::from(!top || !matches!(key, b"schema" | b"payload"));
            head.has_ddl |= key == b"ddl";
            head.has_status |= key == b"status";
            head.has_event_count |= key == b"event_count";
            match key {
                b"before" => keep(source, &mut self.before, self.without_rows)?,
                b"after" => keep(source, &mut self.after, self.without_rows)?,
                b"schema" if top => keep(source, &mut self.schema, self.without_rows)?,
                b"payload" if top => match source.shape() {
                    Shape::Map => self.read_map(source, false)?,
                    shape => (head.tombstone, ()) = (shape == Shape::Null, source.skip()?),
                },
                b"source" => match source.shape() {
                    Shape::Map => head.origin = Some(Origin::read(source)?),
                    _ => source.skip()?,
                },
                b"op" => head.op = Some(source.text()?.to_vec()),
                b"ts_ms" => head.time = timestamp(field(source, Want::Integer)?),
                _ => source.skip()?,
            }
        }
        Ok(())
    }

    /// Whether it is a tombstone, a heartbeat, a transaction's marker, a change of schema or a
    /// logical message. Each is told by all that it must have, so that no row passes for one.
    pub fn changes_nothing(&self) -> bool {
        let head = &self.head;
        match head.op.as_deref() {
            Some(op) => op == b"m",
            None => {
                head.tombstone && head.fields == 0
                    || head.time.is_some() && head.fields == 1
                    || head.has_status && head.has_event_count
                    || head.has_ddl && head.origin.is_some()
            }
        }
    }

    pub fn table(&self) -> Option<&[u8]> {
        self.head.origin.as_ref()?.table.as_deref()
    }

    pub fn emitted(&self) -> Option<Ticks> {
        self.head.time.or(self.head.origin.as_ref().and_then(|origin| origin.time))
    }

    /// The retraction and the insertion that it makes. An update lacks the first where the
    /// database does not log the old row.
    pub fn changes(&mut self) -> Result<[Option<Change>; 2], Cause> {
        let needs = |image: &[u8], otherwise: &str| match image {
            [] => Err(Cause::new(otherwise)),
            _ => Ok(()),
        };
        let no_after = "the event has no row in `after`";
        let operations = match self.head.op.as_deref() {
            _ if self.changes_nothing() => return Ok([None, None]),
            Some(b"c" | b"r") => {
                needs(&self.after, no_after).map(|()| [None, Some(ChangeOperation::Insert)])?
            }
            Some(b"u") => {
                needs(&self.after, no_after)?;
                let old = !self.before.is_empty();
                [old.then_some(ChangeOperation::UpdateBefore), Some(ChangeOperation::UpdateAfter)]
            }
            Some(b"d") => {
                let otherwise = "the deletion has no row in `before`; give the source table a \
                                 primary key, or REPLICA IDENTITY FULL";
                needs(&self.before, otherwise).map(|()| [Some(ChangeOperation::Delete), None])?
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
        };
        self.schemas.load(&self.schema)?;
        self.unavailable =
            unavailable::mend(&mut self.before, &mut self.after).map_err(Cause::new)?;

        let emitted = self.emitted();
        let mut origin = self.head.origin.take().unwrap_or_default();
        origin.snapshot |= self.head.op.as_deref() == Some(b"r");
        let [old, new] = operations.map(|operation| {
            let change = operation.map(|operation| {
                let position = origin.position(operation)?;
                Ok(Change { operation, weight: operation.sign(), emitted, position })
            });
            change.transpose()
        });
        Ok([old?, new?])
    }

    /// The row of one of its [changes](Self::changes).
    pub fn row(&self, change: &Change, decimals: Option<Decimals>) -> DebeziumRow<'_> {
        match change.retracts() {
            true => DebeziumRow::new(&self.before, self.schemas.row(), decimals, None),
            false => {
                DebeziumRow::new(&self.after, self.schemas.row(), decimals, Some(&self.unavailable))
            }
        }
    }
}

/// Takes any value, and keeps the JSON text of a map.
fn keep(source: &mut impl Source, json: &mut Vec<u8>, skip: bool) -> Result<(), Malformed> {
    json.clear();
    if skip || source.shape() != Shape::Map {
        return source.skip();
    }
    json.extend_from_slice(source.text()?);
    Ok(())
}
