//! A block's rows as the body of one INSERT.

use std::io::{self, Write};
use std::ops::Range;

use chsink_crds::spec::InsertFormat;

use super::dictionary;
use crate::encoder::block::{Absence, Block, Slot};
use crate::encoder::column::Column;
use crate::encoder::plan::{Plan, Planned};
use crate::schema::varint::{put_text, put_varint};
use crate::schema::{ColumnKind, Mismatch, Type, sql};

/// The server's way to take the DEFAULT for single rows of any column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowDefaults {
    Typed,
    /// Older servers have no header for it.
    Bare,
}

/// Some rows of a finished block. Columns that none of them supplies are left out, so that the
/// server fills them.
pub struct InsertWriter<'a> {
    rows: Range<usize>,
    columns: Vec<Part<'a>>,
    wanted: InsertFormat,
    row_defaults: RowDefaults,
    dictionaries: bool,
}

struct Part<'a> {
    planned: &'a Planned,
    slot: &'a Slot,
    /// Some of the rows need the column's DEFAULT.
    defaults: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wire {
    Native,
    Arrow,
    Rows,
    RowsWithDefaults(RowDefaults),
}

impl<'a> InsertWriter<'a> {
    pub fn new(block: &'a Block, rows: Range<usize>, row_defaults: RowDefaults) -> Self {
        let part = |(planned, slot): (&'a Planned, &'a Slot)| {
            let absence = slot.absence(rows.clone());
            let defaults = absence == Absence::Some && planned.live.kind == ColumnKind::Defaulted;
            (absence != Absence::All).then_some(Part { planned, slot, defaults })
        };
        let columns = block.plan.columns.iter().zip(&block.slots).filter_map(part).collect();
        Self { rows, columns, wanted: InsertFormat::Native, row_defaults, dictionaries: false }
    }

    /// Asks for another format than Native. The plan must [suit](Plan::suits) it.
    pub fn in_format(self, wanted: InsertFormat) -> Self {
        Self { wanted, ..self }
    }

    /// Spends a little here to save the server more, as compression does for the network.
    pub fn with_dictionaries(self) -> Self {
        Self { dictionaries: true, ..self }
    }

    /// A format of columns says "use the DEFAULT" with a NULL, which a Nullable column would store
    /// and a container cannot take. Such rows go as RowBinary.
    fn wire(&self) -> Wire {
        let by_null = |is_default: fn(&Column) -> bool| {
            self.columns.iter().all(|part| !part.defaults || is_default(&part.slot.column))
        };
        let scalar = |column: &Column| matches!(column, Column::Fixed { .. } | Column::Text { .. });
        let native = || self.columns.iter().all(|part| part.planned.is_native());
        // From Arrow, the server casts text to JSON without the settings that stop it guessing dates.
        let is_json = |of: &Type| matches!(of, Type::Json(_));
        let json = || self.columns.iter().any(|part| part.planned.plain.holds(&is_json));
        match self.wanted {
            InsertFormat::Native if by_null(scalar) && native() => Wire::Native,
            InsertFormat::ArrowStream if by_null(super::arrow::null_is_default) && !json() => {
                Wire::Arrow
            }
            _ if self.columns.iter().any(|part| part.defaults) => {
                Wire::RowsWithDefaults(self.row_defaults)
            }
            _ => Wire::Rows,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|part| part.planned.live.name.as_str())
    }

    pub fn format(&self) -> &'static str {
        match self.wire() {
            Wire::Native => "Native",
            Wire::Arrow => "ArrowStream",
            Wire::Rows => "RowBinaryWithNamesAndTypes",
            Wire::RowsWithDefaults(RowDefaults::Typed) => "RowBinaryWithNamesAndTypesAndDefaults",
            Wire::RowsWithDefaults(RowDefaults::Bare) => "RowBinaryWithDefaults",
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.wire() {
            Wire::Native => self.write_native(out),
            Wire::Arrow => self.write_arrow(out),
            wire => self.write_rows(wire, out),
        }
    }

    fn write_arrow(&self, out: &mut dyn Write) -> io::Result<()> {
        let parts =
            self.columns.iter().map(|part| (&*part.planned.live.name, part.slot, part.defaults));
        super::arrow::write_insert(parts, self.rows.clone(), out)
    }

    fn write_native(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut head = Vec::new();
        put_varint(&mut head, self.columns.len());
        put_varint(&mut head, self.rows.len());
        for Part { planned, slot, defaults } in &self.columns {
            put_text(&mut head, &planned.live.name);
            let numbered =
                self.dictionaries && !defaults && planned.live.type_name == dictionary::TYPE;
            if numbered {
                put_text(&mut head, dictionary::TYPE);
            } else if *defaults {
                put_text(&mut head, format!("Nullable({})", planned.plain));
                head.extend(self.rows.clone().map(|row| u8::from(slot.is_absent(row))));
            } else {
                put_text(&mut head, planned.plain.to_string());
            }
            out.write_all(&head)?;
            head.clear();
            match &slot.column {
                Column::Text { bytes, ends } if numbered => {
                    dictionary::write(bytes, ends, self.rows.clone(), out)?
                }
                column => column.write_native(self.rows.clone(), out)?,
            }
        }
        Ok(())
    }

    fn write_rows(&self, wire: Wire, out: &mut dyn Write) -> io::Result<()> {
        let mut buffer = Vec::new();
        if wire != Wire::RowsWithDefaults(RowDefaults::Bare) {
            put_varint(&mut buffer, self.columns.len());
            self.columns().for_each(|name| put_text(&mut buffer, name));
            self.columns
                .iter()
                .for_each(|part| put_text(&mut buffer, &part.planned.live.type_name));
        }
        for row in self.rows.clone() {
            for Part { slot, defaults, .. } in &self.columns {
                let default = *defaults && slot.is_absent(row);
                buffer.extend((wire != Wire::Rows).then_some(u8::from(default)));
                if !default {
                    slot.column.write_row(row, &mut buffer);
                }
            }
            if buffer.len() >= 1 << 16 {
                out.write_all(&buffer)?;
                buffer.clear();
            }
        }
        out.write_all(&buffer)
    }
}

impl Plan {
    /// Names each column whose type `format` cannot carry.
    pub fn suits(&self, format: InsertFormat) -> Result<(), Mismatch> {
        let beyond = |planned: &&Planned| {
            format == InsertFormat::ArrowStream && !super::arrow::carries(&planned.plain)
        };
        let complaint = |Planned { live, .. }: &Planned| {
            format!(
                "column {}: insertFormat {format:?} cannot carry {}; use Native or RowBinary",
                sql::shown(&live.name),
                live.type_name
            )
        };
        let wrong: Vec<_> = self.columns.iter().filter(beyond).map(complaint).collect();
        if wrong.is_empty() { Ok(()) } else { Err(Mismatch(wrong)) }
    }
}
