//! Reads dates and times back from a block.

use super::Block;
use crate::encoder::column::Column;
use crate::encoder::plan::Planned;
use crate::encoder::values::stored;
use crate::reader::{SECONDS_PER_DAY, Scalar};
use crate::schema::ColumnKind;

impl Block {
    /// The time that `row` of a finished block stores in the column `name`, in seconds since 1970.
    /// `None` for a NULL, for a value that the server computes, and for a column of another type.
    pub fn seconds_in(&self, name: &str, row: usize) -> Option<i64> {
        let index = Planned::index_of(&self.plan.columns, name)?;
        let slot = &self.slots[index];
        if slot.is_absent(row) {
            let is_zero = self.plan.columns[index].table_column.kind == ColumnKind::Plain
                && matches!(slot.column, Column::Fixed { .. });
            return is_zero.then_some(0);
        }
        let column = match &slot.column {
            Column::Nullable { nulls, values } if nulls[row] == 0 => values,
            column => column,
        };
        let Column::Fixed { rule, bytes, value_type, .. } = column else { return None };
        let bytes = &bytes[row * rule.width()..][..rule.width()];
        match stored(value_type, bytes, &mut Vec::new()) {
            Scalar::Date(days) => Some(days * SECONDS_PER_DAY),
            Scalar::Instant(ticks) => Some(ticks.count / 10_i64.pow(ticks.scale.into())),
            // A UInt32 may hold a Unix time.
            Scalar::UInt(seconds) if rule.width() == 4 => Some(seconds as i64),
            _ => None,
        }
    }
}
