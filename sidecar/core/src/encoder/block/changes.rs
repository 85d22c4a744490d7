//! Reads a changelog's record into the rows that the table's engine needs.

use std::ops::Range;

use chsink_crds::spec::ChangelogFormat;

use super::Slot;
use super::reading::BlockInput;
use super::row::RowReader;
use crate::cause::Cause;
use crate::encoder::plan::Plan;
use crate::encoder::plan::changes::ChangelogPlan;
use crate::reader::changelog::debezium::{DebeziumEvent, EventOrder};
use crate::reader::changelog::zset::Envelope;
use crate::reader::changelog::{self, Change, ChangeOperation};
use crate::reader::{Meta, Records, Scalar, Ticks};
use crate::schema::Type;
use crate::schema::changes::ChangeStrategy;

/// A record that changes no row is set aside when it is accepted. One that reaches this reader was
/// therefore accepted before the table had a changelog.
const NO_CHANGE: &str = "the record changes no row; purge it";
const FULL_ROWS_ADVICE: &str =
    "for Postgres set REPLICA IDENTITY FULL, for MySQL binlog_row_image = FULL";

pub(super) struct ChangeReader<'a> {
    plan: &'a Plan,
    changes: &'a ChangelogPlan,
    /// The current Debezium event. Its buffers are reused.
    event: DebeziumEvent,
    /// The values of the sorting columns in an update's old row and new row, as RowBinary.
    keys: [Vec<u8>; 2],
}

/// Where a record's rows go, and the request that it came in.
pub(super) struct ChangeTarget<'a, 'b> {
    pub rows: &'a mut RowReader<'b>,
    pub slots: &'a mut [Slot],
    /// The row that is being written.
    pub row: usize,
    /// The record's index in its request.
    pub index: u32,
    pub input: &'a BlockInput<'a>,
}

impl ChangeTarget<'_, '_> {
    /// Whether the current row has supplied `column`.
    fn has(&self, column: usize) -> bool {
        self.slots[column].rows > self.row
    }

    fn undo(&mut self) {
        for slot in self.slots.iter_mut() {
            slot.undo(self.row);
        }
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
    /// `None` if the plan's table is not a changelog.
    pub fn new(plan: &'a Plan) -> Option<Self> {
        Some(Self {
            plan,
            changes: plan.changes.as_ref()?,
            event: Default::default(),
            keys: Default::default(),
        })
    }

    /// Takes and ends the record that has begun. Returns the record's span in the body, and the
    /// index after its last row. After an error, the caller must undo all the record's rows.
    #[inline(never)]
    pub fn read(
        &mut self,
        mut target: ChangeTarget,
        records: &mut impl Records,
    ) -> (Range<usize>, Result<usize, Cause>) {
        let (span, written) = match self.changes.changelog.format {
            ChangelogFormat::Debezium => match self.event.read(records) {
                (span, Ok(())) => (span, self.write_event(&mut target)),
                (span, Err(malformed)) => (span, Err(records.explain(malformed))),
            },
            ChangelogFormat::ZSet => {
                let (span, envelope) = Envelope::read_record(records, |event| {
                    target.undo();
                    target.rows.read(target.slots, target.row, event)
                });
                let envelope = envelope.map_err(|malformed| records.explain(malformed));
                let written = envelope.and_then(Envelope::change).and_then(|change| {
                    target.rows.read_meta(target.slots, records);
                    target.rows.supply(target.slots, target.input);
                    self.complete(&mut target, &change.ok_or_else(|| Cause::new(NO_CHANGE))?)
                });
                (span, written)
            }
        };
        (span, written.map(|()| target.row))
    }

    /// Writes the rows of the Debezium event that was just read.
    fn write_event(&mut self, target: &mut ChangeTarget) -> Result<(), Cause> {
        let changes = match (
            self.event.changes(target.input.order.snapshot_lsn(target.index))?,
            self.changes.strategy,
        ) {
            ([None, None], _) => return Err(Cause::new(NO_CHANGE)),
            ([Some(old), Some(new)], ChangeStrategy::Replacing { .. }) => {
                if !self.moves_row(target, &old, &new)? {
                    return self.complete(target, &new);
                }
                target.undo();
                [Some(old), Some(new)]
            }
            (changes, ChangeStrategy::Replacing { .. } | ChangeStrategy::History) => changes,
            ([None, Some(new)], _) if new.operation == ChangeOperation::UpdateAfter => {
                return Err(Cause::new(format!(
                    "the update lacks the old row, which this table must cancel; {FULL_ROWS_ADVICE}"
                )));
            }
            (changes, _) => changes,
        };
        for change in changes.iter().flatten() {
            self.read_row(target, change)?;
            self.complete(target, change)?;
        }
        Ok(())
    }

    fn read_row(&self, target: &mut ChangeTarget, change: &Change) -> Result<(), Cause> {
        let mut row = self.event.row(change, &self.changes.changelog);
        target.rows.read(target.slots, target.row, &mut row).map_err(Cause::new)?;
        // A constant may be part of the sorting key, which is looked at before the row is completed.
        target.rows.supply(target.slots, target.input);
        row.fault().map_or(Ok(()), Err)
    }

    /// Whether an update is known to change a sorting column. If not, the new row replaces the old
    /// one, and no deletion is needed. Either way, the new row is left in the slots.
    fn moves_row(
        &mut self,
        target: &mut ChangeTarget,
        old: &Change,
        new: &Change,
    ) -> Result<bool, Cause> {
        self.read_row(target, old)?;
        let old_key_is_known = self.missing_key(target).is_none()
            && !self.changes.key_columns.iter().any(|&column| target.rows.is_faulty(column));
        self.save_key(target, 0);
        target.undo();
        self.read_row(target, new)?;
        self.save_key(target, 1);
        Ok(old_key_is_known && self.keys[0] != self.keys[1])
    }

    /// Saves the current row's sorting columns in `keys[half]`.
    fn save_key(&mut self, target: &ChangeTarget, half: usize) {
        let key = &mut self.keys[half];
        key.clear();
        for &column in &self.changes.key_columns {
            key.push(target.has(column).into());
            if target.has(column) {
                target.slots[column].column.write_row(target.row, key);
            }
        }
    }

    /// The first sorting column that the current row does not supply.
    fn missing_key(&self, target: &ChangeTarget) -> Option<usize> {
        let missing =
            self.changes.keys.iter().find(|key| !key.is_among(|column| target.has(column)));
        missing.map(|key| key.column)
    }

    /// Fills the columns that say what the change does, completes the row, and moves to the next.
    fn complete(&self, target: &mut ChangeTarget, change: &Change) -> Result<(), Cause> {
        let missing_column = |column: usize, cause: &str| {
            Err(Cause::new(cause).in_column(&self.plan.columns[column].table_column.name))
        };
        if let Some(column) = self.missing_key(target).filter(|_| change.retracts()) {
            let fix = match self.changes.changelog.format {
                ChangelogFormat::Debezium => FULL_ROWS_ADVICE,
                ChangelogFormat::ZSet => "send the whole row that is deleted",
            };
            let cause = "the deletion lacks this sorting column, and would miss its row";
            return missing_column(column, &format!("{cause}; {fix}"));
        }
        self.put_meta(target, change);
        match self.changes.strategy {
            ChangeStrategy::Replacing { version, own_version: true, .. }
            | ChangeStrategy::Versioned { version, .. }
                if !target.has(version) =>
            {
                return missing_column(
                    version,
                    "the change lacks its own version, which this table needs",
                );
            }
            ChangeStrategy::Replacing { version, deleted, .. } => {
                if !target.has(version) {
                    self.put_version(target, version, change);
                }
                target.put_integer(deleted, change.retracts().into());
                if change.retracts() {
                    self.require_only_key(target, version);
                }
            }
            ChangeStrategy::Collapsing { sign } | ChangeStrategy::Versioned { sign, .. } => {
                target.put_integer(sign, change.weight.signum());
            }
            ChangeStrategy::Summing { weight } => target.put_integer(weight, change.weight),
            ChangeStrategy::History => {}
        }
        target.rows.complete(target.slots, target.input)?;
        target.row += 1;
        Ok(())
    }

    /// Lets a deletion's other columns be absent or unfit. Only its key and version matter, since
    /// no query sees the rest of a deleted row.
    fn require_only_key(&self, target: &mut ChangeTarget, version: usize) {
        target
            .rows
            .forgive(|column| column != version && !self.changes.key_columns.contains(&column));
        for &column in &self.plan.required {
            target.slots[column].pad(target.row + 1);
        }
    }

    /// Fills the version column with the change's position in its source, or else with the version
    /// that the record was given.
    fn put_version(&self, target: &mut ChangeTarget, column: usize, change: &Change) {
        let BlockInput { first_version, received_at, order, .. } = *target.input;
        let given =
            changelog::version(first_version.unwrap_or(received_at.unsigned_abs()), target.index);
        let lift = if *order == EventOrder::Arrival { self.changes.version_lift } else { 0 };
        // An update's new row gets a higher version than the deletion of its old row.
        let from_arrival = lift.saturating_add(i128::from(given) + i128::from(!change.retracts()));
        let version = change.position.map_or(from_arrival, |position| position as i128);
        match (&self.plan.columns[column].plain, version.try_into()) {
            (Type::DateTime64 { .. }, Ok(nanos)) => {
                target.put(column, Scalar::Instant(Ticks::of_nanos(nanos)))
            }
            _ => target.put_integer(column, version),
        }
    }

    /// Fills the columns that take `$operation`, `$weight` or `$emit_timestamp`.
    fn put_meta(&self, target: &mut ChangeTarget, change: &Change) {
        for &(column, meta) in &self.plan.meta {
            let is_integer = || {
                self.plan.columns[column]
                    .plain
                    .holds(&|value_type| matches!(value_type, Type::Int { .. }))
            };
            match (meta, change.emitted) {
                (Meta::Operation, _) => {
                    target.put(column, Scalar::Text(change.operation.name().as_bytes()))
                }
                (Meta::Weight, _) => target.put_integer(column, change.weight),
                (Meta::EmitTimestamp, Some(ticks)) if is_integer() => {
                    target.put_integer(column, ticks.nanos() / 1_000_000);
                }
                (Meta::EmitTimestamp, Some(ticks)) => target.put(column, Scalar::Instant(ticks)),
                _ => {}
            }
        }
    }
}
