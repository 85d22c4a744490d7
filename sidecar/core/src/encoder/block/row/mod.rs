//! One record into one row of a block, or into nothing.

mod gathered;

use super::Slot;
use super::collected::Collected;
use crate::cause::Cause;
use crate::encoder::column::fill::FillError;
use crate::encoder::column::{Column, padding};
use crate::encoder::plan::Plan;
use crate::encoder::plan::fields::{Branch, Cursor, Fields, TOP, Use};
use crate::reader::json::JsonMembers;
use crate::reader::{Malformed, Records, Scalar, Shape, Source, Ticks, Want};

pub struct RowReader<'a> {
    pub(super) plan: &'a Plan,
    pub(super) fields: &'a mut Fields,
    /// The plan asks nothing more of a row once its fields are read.
    is_plain: bool,
    row: usize,
    /// How many columns hold a value of this record.
    filled: usize,
    /// Whether a field that belongs to a column has been left without a value.
    matched: bool,
    /// What is wrong with the record so far, with the column where there is one. Reading goes on
    /// after a bad value, since a later duplicate of its field would replace it.
    faults: Vec<(Option<usize>, Cause)>,
    /// The branches that the record has entered.
    entered: Vec<usize>,
    collected: Collected,
    /// The lists met so far of each Nested column that is not flattened.
    lists: Vec<(usize, Collected)>,
}

impl<'a> RowReader<'a> {
    pub fn new(plan: &'a Plan, fields: &'a mut Fields) -> Self {
        let Plan { received_at, tuples, required, nests, flag, .. } = plan;
        let is_plain = [received_at, tuples, required].iter().all(|columns| columns.is_empty());
        Self {
            plan,
            fields,
            is_plain: is_plain && nests.is_empty() && flag.is_none(),
            row: 0,
            filled: 0,
            matched: false,
            faults: Vec::new(),
            entered: Vec::new(),
            collected: Collected::default(),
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
        (self.row, self.filled, self.matched) = (row, 0, false);
        self.faults.clear();
        self.entered.clear();
        self.collected.clear();
        self.lists.clear();
        if source.shape() != Shape::Map {
            return Err(Malformed::NotAnObject);
        }
        self.read_map(slots, TOP, source)
    }

    /// Fills the columns that take a `$field`, once the record has ended.
    #[inline]
    pub fn read_meta(&mut self, slots: &mut [Slot], records: &impl Records) {
        for &(column, meta) in &self.plan.meta {
            self.put(slots, column, records.meta(meta));
        }
    }

    /// Gives a column a value that is no field of the record, unless it is null.
    pub fn put(&mut self, slots: &mut [Slot], column: usize, value: Scalar) {
        if value == Scalar::Null {
            return;
        }
        let slot = &mut slots[column];
        slot.undo(self.row);
        slot.pad(self.row);
        self.faults.retain(|(faulty, _)| *faulty != Some(column));
        match slot.column.push(value) {
            Ok(present) => slot.rows += usize::from(present),
            Err(fault) => self.refuse(slot, column, fault.into_cause()),
        }
    }

    pub fn is_faulty(&self, column: usize) -> bool {
        self.faults.iter().any(|(faulty, _)| *faulty == Some(column))
    }

    /// Lets a default stand for each unfit value of the columns that are `spared`.
    pub fn forgive(&mut self, spared: impl Fn(usize) -> bool) {
        self.faults.retain(|(faulty, _)| !faulty.is_some_and(&spared));
    }

    /// Completes the row that was read, or says why it must be undone.
    #[inline(always)]
    pub fn complete(&mut self, slots: &mut [Slot], received_at: i64) -> Result<(), Cause> {
        if self.is_plain && self.filled > 0 && self.faults.is_empty() && self.collected.is_empty() {
            return padding::check();
        }
        self.complete_any(slots, received_at)
    }

    #[inline(never)]
    fn complete_any(&mut self, slots: &mut [Slot], received_at: i64) -> Result<(), Cause> {
        for &column in &self.plan.received_at {
            self.put(slots, column, Scalar::Instant(Ticks::of_nanos(received_at)));
        }
        if !(self.plan.tuples.is_empty() && self.collected.is_empty()) {
            self.store_gathered(slots);
        }
        if !self.faults.is_empty() {
            return Err(self.faults.swap_remove(0).1);
        }
        padding::check()?;
        if self.filled == 0 {
            return Err(Cause::new(match self.matched {
                true => {
                    "the record's fields match columns but are all null or empty; give one a value"
                }
                false => "the record fills no column; check its field names",
            }));
        }
        if let Some(flag) = &self.plan.flag {
            flag.check(&slots[flag.column].column, self.row)?;
        }
        let name = |column: usize| &self.plan.columns[column].live.name;
        if let Some(&column) = self.plan.required.iter().find(|&&c| slots[c].rows <= self.row) {
            return Err(Cause::new("the record lacks this required column").in_column(name(column)));
        }
        self.plan
            .nests
            .iter()
            .try_for_each(|nest| super::nested::align(self.plan, nest, slots, self.row))
    }

    fn read_map(
        &mut self,
        slots: &mut [Slot],
        level: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let mut cursor = Cursor::new(level);
        source.enter()?;
        loop {
            let Some(column) = self.follow(slots, &mut cursor, source) else {
                return if source.leave_map() {
                    Ok(())
                } else {
                    self.read_fields(slots, cursor, source)
                };
            };
            self.read_slow(&mut slots[column], column, source)?;
        }
    }

    /// See [`Fields::follow`].
    #[inline(always)]
    fn follow<S: Source>(
        &mut self,
        slots: &mut [Slot],
        cursor: &mut Cursor,
        source: &mut S,
    ) -> Option<usize> {
        let (fields, row) = (&*self.fields, self.row);
        let (filled, left) = if S::IS_JSON {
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
        left
    }

    /// Reads the rest of a map, whatever its fields and their order.
    #[inline(never)]
    fn read_fields(
        &mut self,
        slots: &mut [Slot],
        mut cursor: Cursor,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        while let Some(purpose) = self.fields.next(&self.plan.paths, &mut cursor, source)? {
            match purpose {
                Use::Column(column) => self.read_column(slots, column, source)?,
                Use::Branch(branch) => self.read_branch(slots, branch, cursor, source)?,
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

    #[inline(never)]
    fn read_slow(
        &mut self,
        slot: &mut Slot,
        column: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        if slot.rows != self.row {
            self.make_room(slot, column);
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
                self.refuse(slot, column, *cause);
                source.rewind(start);
                source.skip()?;
            }
        }
        Ok(())
    }

    /// Brings a column up to this row, dropping the value of an earlier duplicate.
    #[inline(never)]
    fn make_room(&mut self, slot: &mut Slot, column: usize) {
        if slot.rows > self.row {
            slot.undo(self.row);
            (self.filled, self.matched) = (self.filled - 1, true);
            self.faults.retain(|(faulty, _)| *faulty != Some(column));
        }
        slot.pad(self.row);
    }

    /// Puts a stand-in where a bad value was, so that a duplicate finds the place taken.
    #[cold]
    fn refuse(&mut self, slot: &mut Slot, column: usize, cause: Cause) {
        slot.undo(self.row);
        slot.column.push_defaults(1);
        slot.rows += 1;
        self.filled += 1;
        self.faults.push((Some(column), cause.in_column(&self.plan.columns[column].live.name)));
    }

    #[inline(never)]
    fn read_branch(
        &mut self,
        slots: &mut [Slot],
        index: usize,
        cursor: Cursor,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let branch = &self.plan.paths.branches[index];
        let start = source.mark();
        for &column in &branch.columns {
            self.read_column(slots, column, source)?;
            source.rewind(start);
        }
        if self.entered.contains(&index) {
            branch.within.iter().for_each(|&column| self.make_room(&mut slots[column], column));
        } else {
            self.entered.push(index);
        }
        let arrays = |slots: &[Slot]| {
            branch.within.iter().all(|&column| matches!(slots[column].column, Column::Array { .. }))
        };
        let want = if branch.level.is_some() { Want::Container } else { Want::Other };
        match (source.shape_for(want), branch.level) {
            (Shape::Map, Some(level)) => self.read_map(slots, level, source),
            (Shape::List, Some(level)) if arrays(slots) => {
                self.read_nested(slots, branch, level, source)
            }
            (Shape::Scalar | Shape::List, _) if branch.columns.is_empty() => {
                self.pass_over(Use::Unknown, cursor, None, source)
            }
            (shape, _) => {
                self.matched |= shape == Shape::Null;
                source.skip()
            }
        }
    }

    /// A list of objects, whose fields are the items of a Nested column's arrays.
    fn read_nested(
        &mut self,
        slots: &mut [Slot],
        branch: &Branch,
        level: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        branch.within.iter().for_each(|&column| self.make_room(&mut slots[column], column));
        let (mut count, mut fault) = (0, None);
        source.enter()?;
        while source.next_item()? {
            if source.shape() == Shape::Map {
                let mut cursor = Cursor::new(level);
                source.enter()?;
                while let Some(purpose) = self.fields.next(&self.plan.paths, &mut cursor, source)? {
                    let Use::Column(column) = purpose else {
                        self.pass_over(purpose, cursor, Some(count), source)?;
                        continue;
                    };
                    let unfit = super::nested::read_item(&mut slots[column].column, count, source)?;
                    fault = fault.or(unfit.map(|cause| (column, cause)));
                }
            } else {
                let cause = Cause::new("an item of the Nested list is not an object");
                fault = fault.or(branch.within.first().map(|&column| (column, cause)));
                source.skip()?;
            }
            count += 1;
        }
        for &column in &branch.within {
            let ended = super::nested::end_row(&mut slots[column], count);
            fault = fault.or(ended.err().map(|cause| (column, cause)));
            self.filled += 1;
        }
        if let Some((column, cause)) = fault {
            self.faults.push((Some(column), cause.in_column(&self.plan.columns[column].live.name)));
        }
        Ok(())
    }
}
