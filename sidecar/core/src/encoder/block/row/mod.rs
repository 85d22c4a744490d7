//! Reads one record into one row of a block, and says whether that row can be kept.

mod branch;
mod gathered;
mod rivals;
mod unplaced;

use rivals::Winners;
use unplaced::Unplaced;

use super::awaited::Awaited;
use super::collected::CollectedFields;
use super::reading::BlockInput;
use super::{Slot, nested};
use crate::cause::Cause;
use crate::encoder::column::fill::FillError;
use crate::encoder::plan::Plan;
use crate::encoder::plan::fields::{FieldUse, TOP_LEVEL};
use crate::encoder::plan::matcher::{FieldCursor, FieldMatcher, Followed};
use crate::growth;
use crate::reader::json::JsonMembers;
use crate::reader::{Malformed, Records, Scalar, Shape, Source, Ticks};

/// Reads records one at a time. Most of its fields describe the current record.
pub struct RowReader<'a> {
    pub(super) plan: &'a Plan,
    pub(super) fields: &'a mut FieldMatcher,
    /// What the good rows so far await.
    pub(super) awaited: Awaited,
    /// Whether the plan has no checks or values to add once a row's fields are read.
    is_plain: bool,
    row: usize,
    /// How many columns hold a value of this record.
    filled: usize,
    /// Whether some field matched a column, even if it gave no value. It chooses the message for a
    /// record that fills nothing.
    matched: bool,
    /// What is wrong with the record so far. Reading goes on after a bad value, since a later
    /// duplicate of its field would replace it.
    faults: Vec<RowFault>,
    /// The branches that the record has entered.
    entered: Vec<usize>,
    /// Each column with aliases that has a value, and the rank of the field that gave it.
    ranks: Vec<(usize, usize)>,
    /// Whether the object that is being read lies in a value that some column has taken whole.
    is_kept_whole: bool,
    /// The values that have no column yet.
    unplaced: Vec<Unplaced>,
    /// The unknown fields, for the column that collects them.
    collected: CollectedFields,
    /// Each Nested column that is not flattened, with the lists that the record has given it so
    /// far.
    lists: Vec<(usize, CollectedFields)>,
}

struct RowFault {
    /// The column whose value is bad. `None` for a fault that no later value can mend.
    column: Option<usize>,
    cause: Cause,
}

impl<'a> RowReader<'a> {
    pub fn new(plan: &'a Plan, fields: &'a mut FieldMatcher) -> Self {
        let Plan { received_at, supplied, tuples, required, nests, flag, .. } = plan;
        let is_plain = [received_at, tuples, required].iter().all(|columns| columns.is_empty());
        Self {
            plan,
            fields,
            is_plain: is_plain && supplied.is_empty() && nests.is_empty() && flag.is_none(),
            row: 0,
            filled: 0,
            matched: false,
            faults: Vec::new(),
            awaited: Awaited::default(),
            entered: Vec::new(),
            ranks: Vec::new(),
            is_kept_whole: false,
            unplaced: Vec::new(),
            collected: CollectedFields::default(),
            lists: Vec::new(),
        }
    }

    /// Reads the record that `source` is at into `row`.
    #[inline(always)]
    pub fn read(
        &mut self,
        slots: &mut [Slot],
        row: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let start = source.mark();
        let contested = self.fields.contested_levels();
        self.fields.begin_record();
        let read = self.read_once(slots, row, source);
        if self.fields.contested_levels() == contested || read.is_err() {
            return read;
        }
        source.rewind(start);
        self.read_again(slots, source)
    }

    /// Reads a record anew, because a field that was taken may lose to a later one.
    #[cold]
    #[inline(never)]
    fn read_again(
        &mut self,
        slots: &mut [Slot],
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        for slot in slots.iter_mut() {
            slot.undo(self.row);
        }
        self.fields.uncount_record();
        self.read(slots, self.row, source)
    }

    #[inline(always)]
    fn read_once(
        &mut self,
        slots: &mut [Slot],
        row: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        self.row = row;
        self.filled = 0;
        self.matched = false;
        self.faults.clear();
        self.entered.clear();
        self.ranks.clear();
        self.unplaced.clear();
        self.collected.clear();
        self.lists.clear();
        if source.shape() != Shape::Map {
            return Err(Malformed::NotAnObject);
        }
        self.read_map(slots, TOP_LEVEL, source)
    }

    /// Fills the columns that take a `$field`, once the record has ended.
    #[inline]
    pub fn read_meta(&mut self, slots: &mut [Slot], records: &impl Records) {
        for &(column, meta) in &self.plan.meta {
            self.put(slots, column, records.meta(meta));
        }
    }

    /// Fills the columns that take a constant or one of the pod's names, unless the record has.
    pub fn supply(&mut self, slots: &mut [Slot], input: &BlockInput) {
        for (column, supplied) in &self.plan.supplied {
            if slots[*column].rows <= self.row {
                self.put(slots, *column, supplied.value(input.pod));
            }
        }
    }

    /// Sets a column to a value that does not come from a field. A null changes nothing.
    pub fn put(&mut self, slots: &mut [Slot], column: usize, value: Scalar) {
        if value == Scalar::Null {
            return;
        }
        let slot = &mut slots[column];
        slot.undo(self.row);
        slot.pad(self.row);
        self.faults.retain(|fault| fault.column != Some(column));
        match slot.column.push(value) {
            Ok(present) => slot.rows += usize::from(present),
            Err(error) => self.reject_value(slot, column, error.into_cause()),
        }
    }

    /// Whether the record's value for `column` did not fit.
    pub fn is_faulty(&self, column: usize) -> bool {
        self.faults.iter().any(|fault| fault.column == Some(column))
    }

    /// Forgets the faults of the columns that are `spared`, which keep a default in place of the
    /// bad value.
    pub fn forgive(&mut self, spared: impl Fn(usize) -> bool) {
        self.faults.retain(|fault| !fault.column.is_some_and(&spared));
    }

    /// Completes the row that was read, or says why it must be undone.
    #[inline(always)]
    pub fn complete(&mut self, slots: &mut [Slot], input: &BlockInput) -> Result<(), Cause> {
        let has_more = !(self.collected.is_empty() && self.unplaced.is_empty());
        if self.is_plain && self.filled > 0 && self.faults.is_empty() && !has_more {
            return growth::check();
        }
        self.complete_slow(slots, input)
    }

    #[inline(never)]
    fn complete_slow(&mut self, slots: &mut [Slot], input: &BlockInput) -> Result<(), Cause> {
        for &column in &self.plan.received_at {
            self.put(slots, column, Scalar::Instant(Ticks::of_nanos(input.received_at)));
        }
        self.supply(slots, input);
        if !(self.plan.tuples.is_empty() && self.collected.is_empty()) {
            self.store_gathered(slots);
        }
        if !self.faults.is_empty() {
            return Err(self.faults.swap_remove(0).cause);
        }
        growth::check()?;
        if self.waits_for_rename(slots) {
            // The row is judged when it is read again, with a place for each of its values.
            return Ok(());
        }
        if self.filled == 0 && self.new_columns().next().is_none() {
            let cause = if self.matched {
                "the record's fields match columns but are all null or empty; give one a value"
            } else {
                "the record fills no column; check its field names"
            };
            return Err(Cause::new(cause));
        }
        if let Some(flag) = &self.plan.flag {
            flag.check(&slots[flag.column].column, self.row)?;
        }
        let name = |column: usize| &self.plan.columns[column].table_column.name;
        let is_missing = |column: &&usize| slots[**column].rows <= self.row;
        if let Some(&column) = self.plan.required.iter().find(is_missing) {
            return Err(Cause::new("the record lacks this required column").in_column(name(column)));
        }
        for nest in &self.plan.nests {
            nested::align(self.plan, nest, slots, self.row)?;
        }
        self.await_new_columns()
    }

    /// Reads an object whose keys belong to `level`. It stays on the fast path while the keys come
    /// in the last row's order.
    fn read_map(
        &mut self,
        slots: &mut [Slot],
        level: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let mut cursor = FieldCursor::new(level);
        if self.fields.is_contested(level) {
            return self.read_contested(slots, level, source);
        }
        source.enter()?;
        loop {
            let Some(column) = self.follow(slots, &mut cursor, source) else {
                return if source.leave_map() {
                    Ok(())
                } else {
                    self.read_fields(slots, cursor, &None, source)
                };
            };
            self.read_slow(&mut slots[column], column, source)?;
        }
    }

    #[inline(never)]
    fn read_contested(
        &mut self,
        slots: &mut [Slot],
        level: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let winners = self.winners(level, source)?;
        source.enter()?;
        self.read_fields(slots, FieldCursor::new(level), &winners, source)
    }

    /// Runs [`FieldMatcher::follow`], and returns the column whose value it left unread, if any.
    #[inline(always)]
    fn follow<S: Source>(
        &mut self,
        slots: &mut [Slot],
        cursor: &mut FieldCursor,
        source: &mut S,
    ) -> Option<usize> {
        let fields = &*self.fields;
        let row = self.row;
        let Followed { filled, pending } = if S::IS_JSON {
            source.take_members(|members| {
                fields.follow(
                    cursor,
                    members,
                    JsonMembers::key_is,
                    #[inline(always)]
                    |column, members| members.value(|json| slots[column].take_json(row, json)),
                )
            })?
        } else {
            fields.follow(
                cursor,
                source,
                S::key_is,
                #[inline(always)]
                |column, source| slots[column].take_fast(row, source),
            )
        };
        self.filled += filled;
        pending
    }

    /// Reads the rest of a map, whatever its fields and their order.
    #[inline(never)]
    fn read_fields(
        &mut self,
        slots: &mut [Slot],
        mut cursor: FieldCursor,
        winners: &Winners,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        while let Some(purpose) = self.next_use(winners, &mut cursor, source)? {
            match purpose {
                FieldUse::Column(column) => self.read_column(slots, column, source)?,
                FieldUse::Branch(branch) => self.read_branch(slots, branch, cursor, source)?,
                _ => self.pass_over(purpose, cursor, None, source)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read_column(
        &mut self,
        slots: &mut [Slot],
        column: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        if !slots[column].take_fast(self.row, source) {
            return self.read_slow(&mut slots[column], column, source);
        }
        self.filled += 1;
        Ok(())
    }

    /// Reads a value that the fast path has left. A value that does not fit is skipped and noted as
    /// a fault.
    #[inline(never)]
    fn read_slow(
        &mut self,
        slot: &mut Slot,
        column: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        if slot.rows != self.row {
            self.prepare_slot(slot, column);
            if slot.take_fast(self.row, source) {
                self.filled += 1;
                return Ok(());
            }
        }
        let start = source.mark();
        match slot.column.read_rest(source) {
            Ok(present) => {
                slot.rows += usize::from(present);
                self.filled += usize::from(present);
                self.matched = true;
            }
            Err(FillError::Malformed(malformed)) => return Err(malformed),
            Err(FillError::Unfit(cause)) => {
                self.reject_value(slot, column, *cause);
                source.rewind(start);
                source.skip()?;
            }
        }
        Ok(())
    }

    /// Makes the current row the slot's next row: drops the value of an earlier duplicate, or pads
    /// the rows that lacked the column.
    #[inline(never)]
    fn prepare_slot(&mut self, slot: &mut Slot, column: usize) {
        if slot.rows > self.row {
            slot.undo(self.row);
            self.filled -= 1;
            self.matched = true;
            self.faults.retain(|fault| fault.column != Some(column));
        }
        slot.pad(self.row);
    }

    /// Notes a bad value, and puts a default in its place so that a later duplicate is seen as one.
    #[cold]
    fn reject_value(&mut self, slot: &mut Slot, column: usize, cause: Cause) {
        slot.undo(self.row);
        slot.column.push_defaults(1);
        slot.rows += 1;
        self.filled += 1;
        let cause = cause.in_column(&self.plan.columns[column].table_column.name);
        self.faults.push(RowFault { column: Some(column), cause });
    }
}
