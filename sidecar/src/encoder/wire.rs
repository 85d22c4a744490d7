//! A block's rows as the body of one INSERT.

use std::io::{self, Write};
use std::ops::Range;

use super::Block;
use super::block::{Absence, Slot};
use super::column::{Column, Ends};
use super::plan::Planned;
use crate::schema::ColumnKind;
pub use crate::schema::varint::{put_text, put_varint};

/// The server's way to take the DEFAULT for single rows of any column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowDefaults {
    Typed,
    /// Older servers have no header for it.
    Bare,
}

/// Some rows of a finished block. Columns that none of them supplies are left out, so that the
/// server fills them.
pub struct Insert<'a> {
    rows: Range<usize>,
    columns: Vec<Part<'a>>,
    /// Native says "use the DEFAULT" with a NULL, which a Nullable column would store and an Array
    /// or Map cannot take. Such rows go as RowBinary.
    by_row: Option<RowDefaults>,
}

struct Part<'a> {
    planned: &'a Planned,
    slot: &'a Slot,
    /// Some of the rows need the column's DEFAULT.
    defaults: bool,
}

impl<'a> Insert<'a> {
    pub fn new(block: &'a Block, rows: Range<usize>, row_defaults: RowDefaults) -> Self {
        let part = |(planned, slot): (&'a Planned, &'a Slot)| {
            let absence = slot.absence(rows.clone());
            let defaults = absence == Absence::Some && planned.live.kind == ColumnKind::Defaulted;
            (absence != Absence::All).then_some(Part { planned, slot, defaults })
        };
        let columns: Vec<_> =
            block.plan.columns.iter().zip(&block.slots).filter_map(part).collect();
        let scalar =
            |part: &Part| matches!(part.slot.column, Column::Fixed { .. } | Column::Text { .. });
        let by_row = columns.iter().any(|part| part.defaults && !scalar(part));
        Self { rows, columns, by_row: by_row.then_some(row_defaults) }
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|part| part.planned.live.name.as_str())
    }

    pub fn format(&self) -> &'static str {
        match self.by_row {
            None => "Native",
            Some(RowDefaults::Typed) => "RowBinaryWithNamesAndTypesAndDefaults",
            Some(RowDefaults::Bare) => "RowBinaryWithDefaults",
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.by_row {
            None => self.write_native(out),
            Some(header) => self.write_rows(header, out),
        }
    }

    fn write_native(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut head = Vec::new();
        put_varint(&mut head, self.columns.len());
        put_varint(&mut head, self.rows.len());
        for Part { planned, slot, defaults } in &self.columns {
            put_text(&mut head, &planned.live.name);
            if *defaults {
                put_text(&mut head, format!("Nullable({})", planned.plain));
                head.extend(self.rows.clone().map(|row| u8::from(slot.is_absent(row))));
            } else {
                put_text(&mut head, planned.plain.to_string());
            }
            out.write_all(&head)?;
            head.clear();
            write_column(&slot.column, self.rows.clone(), out)?;
        }
        Ok(())
    }

    fn write_rows(&self, header: RowDefaults, out: &mut dyn Write) -> io::Result<()> {
        let mut buffer = Vec::new();
        if header == RowDefaults::Typed {
            put_varint(&mut buffer, self.columns.len());
            self.columns().for_each(|name| put_text(&mut buffer, name));
            self.columns
                .iter()
                .for_each(|part| put_text(&mut buffer, &part.planned.live.type_name));
        }
        for row in self.rows.clone() {
            for Part { slot, defaults, .. } in &self.columns {
                let default = *defaults && slot.is_absent(row);
                buffer.push(default.into());
                if !default {
                    put_value(&slot.column, row, &mut buffer);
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

fn write_column(column: &Column, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let write_ends = |ends: &Ends, out: &mut dyn Write| {
        let words: Vec<_> =
            ends.rebased(rows.clone()).map(|end| (end as u64).to_le_bytes()).collect();
        out.write_all(words.as_flattened()).map(|()| ends.span(rows.clone()))
    };
    match column {
        Column::Fixed { rule, bytes, .. } => {
            out.write_all(&bytes[rows.start * rule.width()..rows.end * rule.width()])
        }
        Column::Text { bytes, ends } => out.write_all(&bytes[ends.span(rows)]),
        Column::Nullable { nulls, values } => {
            out.write_all(&nulls[rows.clone()])?;
            write_column(values, rows, out)
        }
        Column::Array { ends, items } => write_column(items, write_ends(ends, out)?, out),
        Column::Map { ends, keys, values } => {
            let entries = write_ends(ends, out)?;
            write_column(keys, entries.clone(), out)?;
            write_column(values, entries, out)
        }
    }
}

fn put_value(column: &Column, row: usize, out: &mut Vec<u8>) {
    let put_len = |ends: &Ends, out: &mut Vec<u8>| {
        let items = ends.span(row..row + 1);
        put_varint(out, items.len());
        items
    };
    match column {
        Column::Fixed { rule, bytes, .. } => {
            out.extend(&bytes[row * rule.width()..][..rule.width()])
        }
        Column::Text { bytes, ends } => out.extend(&bytes[ends.span(row..row + 1)]),
        Column::Nullable { nulls, values } => {
            out.push(nulls[row]);
            if nulls[row] == 0 {
                put_value(values, row, out);
            }
        }
        Column::Array { ends, items } => {
            put_len(ends, out).for_each(|item| put_value(items, item, out))
        }
        Column::Map { ends, keys, values } => {
            for entry in put_len(ends, out) {
                put_value(keys, entry, out);
                put_value(values, entry, out);
            }
        }
    }
}
