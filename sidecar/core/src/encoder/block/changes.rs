//! One change record into the rows that it becomes.

use std::ops::Range;

use chsink_crds::spec::ChangelogFormat;

use super::Slot;
use super::row::RowReader;
use crate::cause::Cause;
use crate::encoder::plan::Plan;
use crate::encoder::plan::changes::Changes;
use crate::reader::changelog::debezium::DebeziumEvent;
use crate::reader::changelog::zset::Envelope;
use crate::reader::changelog::{Change, ChangeOperation};
use crate::reader::{Meta, Records, Scalar, Ticks};
use crate::schema::Type;
use crate::schema::changes::ChangeStrategy;

/// Such records are set aside at acceptance, so this one came before the table had a changelog.
const NO_CHANGE: &str = "the record changes no row; purge it";
const FULL_ROWS: &str = "for Postgres set REPLICA IDENTITY FULL, for MySQL binlog_row_image = FULL";

pub(super) struct ChangeReader<'a> {
    plan: &'a Plan,
    changes: &'a Changes,
    event: DebeziumEvent,
    /// The sorting columns of an update's two halves.
    keys: [Vec<u8>; 2],
}

/// Where a record's rows go, and what it was given at acceptance.
pub(super) struct Place<'a, 'b> {
    pub rows: &'a mut RowReader<'b>,
    pub slots: &'a mut [Slot],
    pub row: usize,
    pub version: u64,
    pub received_at: i64,
}

impl Place<'_, '_> {
    fn has(&self, column: usize) -> bool {
        self.slots[column].rows > self.row
    }

    fn undo(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.undo(self.row));
    }

    fn put(&mut self, column: usize, value: Scalar) {
        self.rows.put(self.slots, column, value);
    }

    fn put_integer(&mut self, column: usize, number: i128) {
        match i64::try_from(number) {
            Ok(number) => self.put(column, Scalar::Int(number)),
            Err(_) => {
                self.put(column, Scalar::Number(itoa::Buffer::new().format(number).as_bytes()))
            }
        }
    }
}

impl<'a> ChangeReader<'a> {
    pub fn new(plan: &'a Plan) -> Option<Self> {
        let (event, keys) = Default::default();
        Some(Self { plan, changes: plan.changes.as_ref()?, event, keys })
    }

    /// Takes and ends the record that has begun. Returns where it lies, and the row after its last.
    /// After an error all of its rows must be undone.
    #[inline(never)]
    pub fn read(
        &mut self,
        mut place: Place,
        records: &mut impl Records,
    ) -> (Range<usize>, Result<usize, Cause>) {
        let (span, written) = match self.changes.changelog.format {
            ChangelogFormat::Debezium => match self.event.read(records) {
                (span, Ok(())) => (span, self.write_event(&mut place)),
                (span, Err(malformed)) => (span, Err(records.explain(malformed))),
            },
            ChangelogFormat::ZSet => {
                let envelope = Envelope::read(records, |event| {
                    place.undo();
                    place.rows.read(place.slots, place.row, event)
                });
                let (span, sound) = records.end(envelope.as_ref().map(drop).map_err(|bad| *bad));
                let envelope = sound.and(envelope).map_err(|malformed| records.explain(malformed));
                let written = envelope.and_then(Envelope::change).and_then(|change| {
                    place.rows.read_meta(place.slots, records);
                    self.complete(&mut place, &change.ok_or_else(|| Cause::new(NO_CHANGE))?)
                });
                (span, written)
            }
        };
        (span, written.map(|()| place.row))
    }

    fn write_event(&mut self, place: &mut Place) -> Result<(), Cause> {
        let changes = match (self.event.changes()?, self.changes.way) {
            ([None, None], _) => return Err(Cause::new(NO_CHANGE)),
            ([Some(old), Some(new)], ChangeStrategy::Replacing { .. }) => {
                if !self.moves_row(place, &old, &new)? {
                    return self.complete(place, &new);
                }
                place.undo();
                [Some(old), Some(new)]
            }
            (changes, ChangeStrategy::Replacing { .. } | ChangeStrategy::History) => changes,
            ([None, Some(new)], _) if new.operation == ChangeOperation::UpdateAfter => {
                return Err(Cause::new(format!(
                    "the update lacks the old row, which this table must cancel; {FULL_ROWS}"
                )));
            }
            (changes, _) => changes,
        };
        changes.iter().flatten().try_for_each(|change| {
            self.read_row(place, change)?;
            self.complete(place, change)
        })
    }

    fn read_row(&self, place: &mut Place, change: &Change) -> Result<(), Cause> {
        let mut row = self.event.row(change, self.changes.changelog.decimals);
        place.rows.read(place.slots, place.row, &mut row).map_err(Cause::new)?;
        row.fault().map_or(Ok(()), Err)
    }

    /// Whether an update is known to change a sorting column. Otherwise its new row replaces the
    /// old one, which needs no deletion. It leaves the new row read.
    fn moves_row(&mut self, place: &mut Place, old: &Change, new: &Change) -> Result<bool, Cause> {
        self.read_row(place, old)?;
        let known = self.lacking_key(place).is_none()
            && !self.changes.key_columns.iter().any(|&column| place.rows.is_faulty(column));
        self.note_key(place, 0);
        place.undo();
        self.read_row(place, new)?;
        self.note_key(place, 1);
        Ok(known && self.keys[0] != self.keys[1])
    }

    fn note_key(&mut self, place: &Place, half: usize) {
        let key = &mut self.keys[half];
        key.clear();
        for &column in &self.changes.key_columns {
            key.push(place.has(column).into());
            if place.has(column) {
                place.slots[column].column.write_row(place.row, key);
            }
        }
    }

    fn lacking_key(&self, place: &Place) -> Option<usize> {
        let lacking =
            self.changes.keys.iter().find(|key| !key.is_among(|column| place.has(column)));
        lacking.map(|key| key.column)
    }

    /// Makes the row that was read say what the change does, and moves on to the next row.
    fn complete(&self, place: &mut Place, change: &Change) -> Result<(), Cause> {
        let lacks = |column: usize, cause: &str| {
            Err(Cause::new(cause).in_column(&self.plan.columns[column].live.name))
        };
        if let Some(column) = self.lacking_key(place).filter(|_| change.retracts()) {
            let fix = match self.changes.changelog.format {
                ChangelogFormat::Debezium => FULL_ROWS,
                ChangelogFormat::ZSet => "send the whole row that is deleted",
            };
            let cause = "the deletion lacks this sorting column, and would miss its row";
            return lacks(column, &format!("{cause}; {fix}"));
        }
        self.put_meta(place, change);
        match self.changes.way {
            ChangeStrategy::Replacing { version, own_version: true, .. }
            | ChangeStrategy::Versioned { version, .. }
                if !place.has(version) =>
            {
                return lacks(version, "the change lacks its own version, which this table needs");
            }
            ChangeStrategy::Replacing { version, deleted, .. } => {
                if !place.has(version) {
                    self.put_version(place, version, change);
                }
                place.put_integer(deleted, change.retracts().into());
                if change.retracts() {
                    self.keep_to_key(place, version);
                }
            }
            ChangeStrategy::Collapsing { sign } | ChangeStrategy::Versioned { sign, .. } => {
                place.put_integer(sign, change.weight.signum());
            }
            ChangeStrategy::Summing { weight } => place.put_integer(weight, change.weight),
            ChangeStrategy::History => {}
        }
        place.rows.complete(place.slots, place.received_at)?;
        place.row += 1;
        Ok(())
    }

    /// No query sees the other values of a deleted row, so they may be absent or unfit.
    fn keep_to_key(&self, place: &mut Place, version: usize) {
        place
            .rows
            .forgive(|column| column != version && !self.changes.key_columns.contains(&column));
        self.plan.required.iter().for_each(|&column| place.slots[column].pad(place.row + 1));
    }

    fn put_version(&self, place: &mut Place, column: usize, change: &Change) {
        let given = i128::from(place.version) + i128::from(!change.retracts());
        let version = change.position.map_or(given, |position| position as i128);
        match (&self.plan.columns[column].plain, version.try_into()) {
            (Type::DateTime64 { .. }, Ok(nanos)) => {
                place.put(column, Scalar::Instant(Ticks::of_nanos(nanos)))
            }
            _ => place.put_integer(column, version),
        }
    }

    fn put_meta(&self, place: &mut Place, change: &Change) {
        for &(column, meta) in &self.plan.meta {
            let is_integer =
                || self.plan.columns[column].plain.holds(&|of| matches!(of, Type::Int { .. }));
            match (meta, change.emitted) {
                (Meta::Operation, _) => {
                    place.put(column, Scalar::Text(change.operation.name().as_bytes()))
                }
                (Meta::Weight, _) => place.put_integer(column, change.weight),
                (Meta::EmitTimestamp, Some(ticks)) if is_integer() => {
                    place.put_integer(column, ticks.nanos() / 1_000_000);
                }
                (Meta::EmitTimestamp, Some(ticks)) => place.put(column, Scalar::Instant(ticks)),
                _ => {}
            }
        }
    }
}
