//! Checks an engine's sign or deletion column. ClickHouse refuses a whole insert for one bad value
//! there.

use super::Planned;
use crate::cause::Cause;
use crate::encoder::column::Column;
use crate::schema::{ColumnKind, Engine};

pub struct EngineFlag {
    pub column: usize,
    name: String,
    /// True for a sign, which is 1 or -1. False for a deletion flag, which is 0 or 1.
    is_sign: bool,
    has_default: bool,
}

impl EngineFlag {
    /// `None` if the engine has no such column.
    pub fn new(engine: &Engine, columns: &[Planned]) -> Option<Self> {
        let (name, is_sign) = engine.flag_column()?;
        let column = Planned::index_of(columns, name)?;
        let has_default = columns[column].table_column.kind == ColumnKind::Defaulted;
        Some(Self { column, name: name.into(), is_sign, has_default })
    }

    /// Checks `row` of the flag's `column`, which may end before that row.
    pub fn check(&self, column: &Column, row: usize) -> Result<(), Cause> {
        let byte = match column {
            Column::Fixed { bytes, .. } => bytes.get(row).copied(),
            _ => None,
        };
        let (value, cause) = match (byte, self.is_sign) {
            (Some(1 | u8::MAX), true) | (Some(0 | 1) | None, false) => return Ok(()),
            (None, true) if self.has_default => return Ok(()),
            (None, true) => (None, "the record lacks the sign that the engine needs, 1 or -1"),
            (Some(byte), true) => (Some((byte as i8).to_string()), "is no sign; give 1 or -1"),
            (Some(byte), false) => (Some(byte.to_string()), "is no deletion flag; give 0 or 1"),
        };
        Err(Cause { value, ..Cause::new(cause) }.in_column(&self.name))
    }
}
