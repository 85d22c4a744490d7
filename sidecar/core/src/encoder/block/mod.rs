//! Checked rows, in columns.

mod changes;
mod collected;
mod nested;
pub mod reading;
mod recycle;
pub mod row;
pub mod runs;
pub mod shard;

use std::ops::Range;
use std::sync::Arc;

use crate::encoder::column::Column;
use crate::encoder::column::fast_json::Shortcut;
use crate::encoder::plan::Plan;
use crate::reader::Source;
use crate::reader::json::Rest;

pub struct Block {
    pub(super) plan: Arc<Plan>,
    pub(super) slots: Vec<Slot>,
    /// The number of the record that each row came from, rising. A change may make two rows.
    pub(super) records: Vec<u32>,
}

/// A column, and the rows that did not supply it. It is padded only when a later row does, so a
/// column that no row supplies costs nothing.
pub struct Slot {
    pub column: Column,
    pub rows: usize,
    shortcut: Shortcut,
    /// Rising, and never touching.
    pub gaps: Vec<Range<usize>>,
}

impl Slot {
    /// Takes the value of `row`, if that comes next here and is [usual](Column::take_fast).
    #[inline(always)]
    pub fn take_fast<S: Source>(&mut self, row: usize, source: &mut S) -> bool {
        if S::IS_JSON {
            return source.take_json(|json| self.take_json(row, json));
        }
        let taken = self.rows == row && self.column.take_fast(source);
        self.rows += usize::from(taken);
        taken
    }

    #[inline(always)]
    pub fn take_json<'a>(&mut self, row: usize, json: Rest<'a>) -> Option<Rest<'a>> {
        if self.rows != row {
            return None;
        }
        (self.shortcut)(&mut self.column, json).inspect(|_| self.rows += 1)
    }

    /// Marks the rows from its last up to `rows` as absent.
    pub fn pad(&mut self, rows: usize) {
        if rows > self.rows {
            self.column.push_defaults(rows - self.rows);
            self.add_gap(self.rows..rows);
            self.rows = rows;
        }
    }

    fn add_gap(&mut self, gap: Range<usize>) {
        match self.gaps.last_mut() {
            Some(last) if last.end == gap.start => last.end = gap.end,
            _ => self.gaps.push(gap),
        }
    }

    /// Gives an empty slot its rows, and says of each whether it is absent.
    pub fn fill(&mut self, column: Column, absent: impl Iterator<Item = bool>) {
        (self.rows, self.column) = (column.len(), column);
        absent.enumerate().filter(|(_, it)| *it).for_each(|(row, _)| self.add_gap(row..row + 1));
    }

    /// Drops whatever `row`, and any row after it, has put here.
    pub fn undo(&mut self, row: usize) {
        self.rows = self.rows.min(row);
        self.column.truncate(self.rows);
        while let Some(gap) = self.gaps.pop_if(|gap| gap.end > row) {
            self.gaps.extend((gap.start < row).then_some(gap.start..row));
        }
    }

    pub fn is_absent(&self, row: usize) -> bool {
        self.absence(row..row + 1) == Absence::All
    }

    /// Which of `rows` did not supply the column, once the block is finished.
    pub fn absence(&self, rows: Range<usize>) -> Absence {
        match self.gaps.get(self.gaps.partition_point(|gap| gap.end <= rows.start)) {
            _ if self.rows == 0 => Absence::All,
            Some(gap) if gap.start <= rows.start && gap.end >= rows.end => Absence::All,
            Some(gap) if gap.start < rows.end => Absence::Some,
            _ => Absence::None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absence {
    None,
    Some,
    All,
}

impl Block {
    pub fn new(plan: Arc<Plan>) -> Self {
        let slot = |column: &Column| Slot {
            column: column.clone(),
            rows: 0,
            shortcut: column.json_shortcut(),
            gaps: Vec::new(),
        };
        let slots = plan.columns.iter().map(|planned| slot(&planned.empty)).collect();
        Self { plan, slots, records: Vec::new() }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn is_of(&self, plan: &Arc<Plan>) -> bool {
        Arc::ptr_eq(&self.plan, plan)
    }

    pub fn rows(&self) -> usize {
        self.records.len()
    }

    /// The rows that came from `records`.
    pub fn rows_of(&self, records: &Range<u32>) -> Range<usize> {
        let row = |record| self.records.partition_point(|&earlier| earlier < record);
        row(records.start)..row(records.end)
    }

    /// The bytes that it holds once it is finished.
    pub fn memory(&self) -> usize {
        let slot = |slot: &Slot| {
            slot.column.memory(self.rows() - slot.rows) + size_of_val(slot.gaps.as_slice())
        };
        let supplied = self.slots.iter().filter(|slot| slot.rows > 0);
        supplied.map(slot).sum::<usize>() + size_of_val(self.records.as_slice())
    }

    /// The same, if `other` were appended.
    pub fn memory_with(&self, other: &Self) -> usize {
        let one_sided = |(mine, theirs): (&Slot, &Slot)| match (mine.rows, theirs.rows) {
            (0, 1..) => mine.column.memory(self.rows()),
            (1.., 0) => theirs.column.memory(other.rows()),
            _ => 0,
        };
        self.memory()
            + other.memory()
            + self.slots.iter().zip(&other.slots).map(one_sided).sum::<usize>()
    }

    /// A block of no rows under the same plan.
    pub fn empty(&self) -> Self {
        Self::new(Arc::clone(&self.plan))
    }

    /// Drops the rows and keeps their buffers.
    pub fn clear(&mut self) {
        self.records.clear();
        self.slots.iter_mut().for_each(|slot| slot.undo(0));
    }

    pub(super) fn clear_if_over(&mut self, bytes: usize) -> bool {
        let over = self.memory() > bytes;
        if over {
            self.clear();
        }
        over
    }

    /// Adds the rows of `other`, whose record numbers count from `first_record`. Adds nothing, and
    /// returns false, if it was made under another plan.
    #[must_use]
    pub fn append(&mut self, other: &Self, first_record: u32) -> bool {
        if !other.is_of(&self.plan) {
            return false;
        }
        let base = self.rows();
        for (slot, more) in
            self.slots.iter_mut().zip(&other.slots).filter(|(_, more)| more.rows > 0)
        {
            slot.pad(base);
            slot.column.append(&more.column);
            slot.rows += more.rows;
            more.gaps.iter().for_each(|gap| slot.add_gap(base + gap.start..base + gap.end));
        }
        self.records.extend(other.records.iter().map(|record| first_record + record));
        true
    }

    /// Gives every supplied column its full length, ready to be written.
    pub fn finish(&mut self) {
        let rows = self.rows();
        self.slots.iter_mut().filter(|slot| slot.rows > 0).for_each(|slot| slot.pad(rows));
    }
}
