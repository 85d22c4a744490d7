//! Reads a value that does more than fill one column: it fills several, has rivals in a column's
//! aliases, or has fields that fill columns.

use super::{RowFault, RowReader};
use crate::cause::Cause;
use crate::encoder::block::{Slot, nested};
use crate::encoder::column::Column;
use crate::encoder::plan::fields::{Branch, FieldUse};
use crate::encoder::plan::matcher::FieldCursor;
use crate::reader::{Malformed, Scalar, Shape, Source, Want};

impl RowReader<'_> {
    #[inline(never)]
    pub(super) fn read_branch(
        &mut self,
        slots: &mut [Slot],
        index: usize,
        cursor: FieldCursor,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let branch = &self.plan.paths.branches[index];
        let start = source.mark();
        let mut is_taken = false;
        for &(column, rank) in &branch.columns {
            if self.wins(column, rank, source) {
                self.read_column(slots, column, source)?;
                source.rewind(start);
                is_taken = true;
            }
        }
        // A duplicate of the field replaces everything that the earlier one filled.
        if self.entered.contains(&index) {
            for &column in &branch.within {
                self.prepare_slot(&mut slots[column], column);
            }
            self.ranks.retain(|(column, _)| !branch.within.contains(column));
        } else {
            self.entered.push(index);
        }
        if let FieldUse::Renamed(index) = branch.otherwise {
            self.note_renamed(index, false, source);
        }
        let is_array = |&column: &usize| matches!(slots[column].column, Column::Array { .. });
        let is_nested = !branch.within.is_empty() && branch.within.iter().all(is_array);
        let was_kept_whole = self.is_kept_whole;
        self.is_kept_whole |= is_taken;
        let want = if branch.level.is_some() { Want::Container } else { Want::Other };
        let read = match (source.shape_for(want), branch.level) {
            (Shape::Map, Some(level)) => self.read_map(slots, level, source),
            (Shape::List, Some(level)) if is_nested => {
                self.read_nested(slots, branch, level, source)
            }
            (Shape::Scalar | Shape::List, _) if branch.columns.is_empty() => {
                self.pass_over(branch.otherwise, cursor, None, source)
            }
            (shape, _) => {
                self.matched |= shape == Shape::Null;
                source.skip()
            }
        };
        self.is_kept_whole = was_kept_whole;
        read
    }

    /// Whether the next value is to fill `column`. Among a column's own field and its aliases, the
    /// lowest `rank` that has a value wins.
    fn wins(&mut self, column: usize, rank: Option<usize>, source: &mut impl Source) -> bool {
        let Some(rank) = rank else { return true };
        let has_value = has_value(source);
        let rival = self.ranks.iter().position(|(filled, _)| *filled == column);
        if let Some(rival) = rival {
            let (_, rival_rank) = self.ranks[rival];
            if rival_rank < rank || (rival_rank > rank && !has_value) {
                return false;
            }
            self.ranks.swap_remove(rival);
        }
        self.ranks.extend(has_value.then_some((column, rank)));
        true
    }

    /// Reads a list of objects, whose fields are the items of a flattened Nested column's arrays.
    fn read_nested(
        &mut self,
        slots: &mut [Slot],
        branch: &Branch,
        level: usize,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        for &column in &branch.within {
            if slots[column].rows != self.row {
                self.prepare_slot(&mut slots[column], column);
            }
        }
        let mut count = 0;
        let mut fault = None;
        source.enter()?;
        while source.next_item()? {
            if source.shape() == Shape::Map {
                let mut cursor = FieldCursor::new(level);
                self.ranks.retain(|(column, _)| !branch.within.contains(column));
                let winners = self.winners(level, source)?;
                source.enter()?;
                while let Some(purpose) = self.next_use(&winners, &mut cursor, source)? {
                    let unfit = self.read_item(slots, purpose, cursor, count, source)?;
                    fault = fault.or(unfit);
                }
            } else {
                let cause = Cause::new("an item of the Nested list is not an object");
                fault = fault.or(branch.within.first().map(|&column| (column, cause)));
                source.skip()?;
            }
            count += 1;
        }
        for &column in &branch.within {
            let ended = nested::end_row(&mut slots[column], count);
            fault = fault.or(ended.err().map(|cause| (column, cause)));
            self.filled += 1;
        }
        if let Some((column, cause)) = fault {
            let cause = cause.in_column(&self.plan.columns[column].table_column.name);
            self.faults.push(RowFault { column: Some(column), cause });
        }
        Ok(())
    }

    /// Reads a field of the object that is item `index` of a Nested column's list. Returns the column
    /// that its value does not fit, and why.
    fn read_item(
        &mut self,
        slots: &mut [Slot],
        purpose: FieldUse,
        cursor: FieldCursor,
        index: usize,
        source: &mut impl Source,
    ) -> Result<Option<(usize, Cause)>, Malformed> {
        let columns = match purpose {
            FieldUse::Column(column) => &[(column, None)][..],
            FieldUse::Branch(branch) => &self.plan.paths.branches[branch].columns,
            _ => &[],
        };
        if columns.is_empty() {
            return self.pass_over(purpose, cursor, Some(index), source).map(|()| None);
        }
        let start = source.mark();
        let mut fault = None;
        for &(column, rank) in columns {
            source.rewind(start);
            if self.wins(column, rank, source) {
                let unfit = nested::read_item(&mut slots[column].column, index, source)?;
                fault = fault.or(unfit.map(|cause| (column, cause)));
            } else {
                source.skip()?;
            }
        }
        Ok(fault)
    }
}

/// Whether the next value is neither null nor empty text. It takes nothing.
pub(super) fn has_value(source: &mut impl Source) -> bool {
    match source.shape() {
        Shape::Null => false,
        Shape::Scalar => {
            let start = source.mark();
            let is_empty = matches!(source.scalar(), Ok(Scalar::Null | Scalar::Text([])));
            source.rewind(start);
            !is_empty
        }
        Shape::List | Shape::Map => true,
    }
}
