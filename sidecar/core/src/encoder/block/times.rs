//! Reads dates and times back from a block.

use super::Block;
use crate::encoder::column::Column;
use crate::schema::{ColumnKind, Type};

impl Block {
    /// The time that `row` of a finished block stores in the column `name`, in seconds since 1970.
    /// `None` for a NULL, for a value that the server computes, and for a column of another type.
    pub fn seconds_in(&self, name: &str, row: usize) -> Option<i64> {
        const DAY: i64 = 86_400;
        let index = self.plan.columns.iter().position(|it| it.table_column.name == name)?;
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
        let bytes = &bytes[row * rule.width()..];
        match **value_type {
            Type::Date => Some(DAY * i64::from(u16::from_le_bytes(*bytes.first_chunk()?))),
            Type::Date32 => Some(DAY * i64::from(i32::from_le_bytes(*bytes.first_chunk()?))),
            Type::DateTime { .. } | Type::Int { bits: 32, signed: false } => {
                Some(u32::from_le_bytes(*bytes.first_chunk()?).into())
            }
            Type::DateTime64 { scale, .. } => {
                Some(i64::from_le_bytes(*bytes.first_chunk()?) / 10_i64.pow(scale))
            }
            _ => None,
        }
    }
}
