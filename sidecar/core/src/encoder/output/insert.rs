//! Writes a block's rows as the body of one INSERT.

use std::io::{self, Write};
use std::ops::Range;

use chsink_crds::spec::InsertFormat;

use super::arrow::{self, BatchColumn};
use crate::encoder::block::{Absence, Block, Slot};
use crate::encoder::column::Column;
use crate::encoder::plan::{Plan, Planned};
use crate::schema::varint::{put_text, put_varint};
use crate::schema::{ColumnKind, Mismatch, TableColumn, Type, sql};

/// RowBinary is gathered into pieces of about this size before it is written.
const FLUSH_BYTES: usize = 1 << 16;

/// Which RowBinary format the server has for giving single rows a column's DEFAULT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowDefaults {
    /// The format with a header of names and types.
    Typed,
    /// The format without a header, which is all that older servers have.
    Bare,
}

/// Writes some rows of a finished block. Columns that none of those rows supplies are left out, so
/// that the server fills them.
pub struct InsertWriter<'a> {
    rows: Range<usize>,
    columns: Vec<InsertColumn<'a>>,
    wanted: InsertFormat,
    row_defaults: RowDefaults,
    /// Whether LowCardinality(String) columns are sent as dictionaries.
    dictionaries: bool,
}

struct InsertColumn<'a> {
    planned: &'a Planned,
    slot: &'a Slot,
    /// Whether some of the rows need the column's DEFAULT.
    needs_defaults: bool,
}

/// The format that is sent, which may differ from the one that was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BodyFormat {
    Native,
    Arrow,
    Rows,
    RowsWithDefaults(RowDefaults),
}

impl<'a> InsertWriter<'a> {
    pub fn new(block: &'a Block, rows: Range<usize>, row_defaults: RowDefaults) -> Self {
        let column = |(planned, slot): (&'a Planned, &'a Slot)| {
            let absence = slot.absence(rows.clone());
            let needs_defaults =
                absence == Absence::Some && planned.table_column.kind == ColumnKind::Defaulted;
            (absence != Absence::All).then_some(InsertColumn { planned, slot, needs_defaults })
        };
        let columns = block.plan.columns.iter().zip(&block.slots).filter_map(column).collect();
        Self { rows, columns, wanted: InsertFormat::Native, row_defaults, dictionaries: false }
    }

    /// Asks for another format than Native. The plan must [suit](Plan::suits) it.
    pub fn in_format(self, wanted: InsertFormat) -> Self {
        Self { wanted, ..self }
    }

    /// Sends LowCardinality(String) columns as dictionaries. That costs a little time here, and
    /// saves the server more.
    pub fn with_dictionaries(self) -> Self {
        Self { dictionaries: true, ..self }
    }

    /// Chooses the format. Rows that need a DEFAULT which the wanted format cannot ask for go as
    /// RowBinary.
    fn body_format(&self) -> BodyFormat {
        let has_all_defaults = self.columns.iter().all(|column| {
            !column.needs_defaults || null_means_default(self.wanted, &column.slot.column)
        });
        let all_native = || self.columns.iter().all(|column| column.planned.is_native());
        // From Arrow, the server casts text to JSON without the settings that stop it guessing
        // dates. JSON columns therefore go as RowBinary.
        let is_json = |value_type: &Type| matches!(value_type, Type::Json(_));
        let has_json = || self.columns.iter().any(|column| column.planned.plain.holds(&is_json));
        match self.wanted {
            InsertFormat::Native if has_all_defaults && all_native() => BodyFormat::Native,
            InsertFormat::ArrowStream if has_all_defaults && !has_json() => BodyFormat::Arrow,
            _ if self.columns.iter().any(|column| column.needs_defaults) => {
                BodyFormat::RowsWithDefaults(self.row_defaults)
            }
            _ => BodyFormat::Rows,
        }
    }

    /// The names of the columns that are sent, in order.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.planned.table_column.name.as_str())
    }

    /// The name for the statement's FORMAT clause.
    pub fn format(&self) -> &'static str {
        match self.body_format() {
            BodyFormat::Native => "Native",
            BodyFormat::Arrow => "ArrowStream",
            BodyFormat::Rows => "RowBinaryWithNamesAndTypes",
            BodyFormat::RowsWithDefaults(row_defaults) => row_defaults.format(),
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.body_format() {
            BodyFormat::Native => self.write_native(out),
            BodyFormat::Arrow => self.write_arrow(out),
            body_format => self.write_rows(body_format, out),
        }
    }

    fn write_arrow(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = self.columns.iter().map(|column| BatchColumn {
            name: &column.planned.table_column.name,
            slot: column.slot,
            needs_defaults: column.needs_defaults,
        });
        arrow::write_insert(columns, self.rows.clone(), out)
    }

    fn write_native(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut head = Vec::new();
        put_varint(&mut head, self.columns.len());
        put_varint(&mut head, self.rows.len());
        for InsertColumn { planned, slot, needs_defaults } in &self.columns {
            put_text(&mut head, &planned.table_column.name);
            let as_dictionary = self.dictionaries
                && !needs_defaults
                && planned.table_column.type_name == "LowCardinality(String)";
            let sent_as = if as_dictionary {
                &Type::LowCardinality(Type::String.into())
            } else {
                &planned.native
            };
            if *needs_defaults {
                put_text(&mut head, format!("Nullable({sent_as})"));
                head.extend(self.rows.clone().map(|row| u8::from(slot.is_absent(row))));
            } else {
                put_text(&mut head, sent_as.to_string());
            }
            out.write_all(&head)?;
            head.clear();
            slot.column.write_native(sent_as, self.rows.clone(), out)?;
        }
        Ok(())
    }

    fn write_rows(&self, body_format: BodyFormat, out: &mut dyn Write) -> io::Result<()> {
        let mut buffer = Vec::new();
        if body_format != BodyFormat::RowsWithDefaults(RowDefaults::Bare) {
            put_header(self.columns.iter().map(|column| &column.planned.table_column), &mut buffer);
        }
        for row in self.rows.clone() {
            for InsertColumn { slot, needs_defaults, .. } in &self.columns {
                let default = *needs_defaults && slot.is_absent(row);
                buffer.extend((body_format != BodyFormat::Rows).then_some(u8::from(default)));
                if !default {
                    slot.column.write_row(row, &mut buffer);
                }
            }
            if buffer.len() >= FLUSH_BYTES {
                out.write_all(&buffer)?;
                buffer.clear();
            }
        }
        out.write_all(&buffer)
    }
}

/// Writes the header of the RowBinary formats that have names and types.
pub fn put_header<'a>(
    columns: impl ExactSizeIterator<Item = &'a TableColumn> + Clone,
    out: &mut Vec<u8>,
) {
    put_varint(out, columns.len());
    for column in columns.clone() {
        put_text(out, &column.name);
    }
    for column in columns {
        put_text(out, &column.type_name);
    }
}

impl Block {
    /// Appends one value of a finished block as the [`RowDefaults`] formats have it: a byte that says
    /// whether the server is to fill it in, and else the value. `column` is an index in the plan.
    pub fn put_value_or_default(&self, column: usize, row: usize, out: &mut Vec<u8>) {
        let slot = &self.slots[column];
        let has_default = self.plan.columns[column].table_column.kind == ColumnKind::Defaulted;
        let is_left_to_server = slot.rows == 0 || (has_default && slot.is_absent(row));
        out.push(is_left_to_server.into());
        if !is_left_to_server {
            slot.column.write_row(row, out);
        }
    }
}

impl RowDefaults {
    /// The name for the statement's FORMAT clause.
    pub fn format(self) -> &'static str {
        match self {
            Self::Typed => "RowBinaryWithNamesAndTypesAndDefaults",
            Self::Bare => "RowBinaryWithDefaults",
        }
    }
}

/// Whether `format` can ask for the column's DEFAULT. Native and Arrow can do so only with a NULL,
/// which a Nullable column would store and a container cannot take.
fn null_means_default(format: InsertFormat, column: &Column) -> bool {
    match format {
        InsertFormat::Native => matches!(column, Column::Fixed { .. } | Column::Text { .. }),
        InsertFormat::ArrowStream => arrow::null_is_default(column),
        InsertFormat::RowBinary => false,
    }
}

impl Plan {
    /// The columns whose DEFAULT makes an insert use one of the [`RowDefaults`] formats, when only
    /// some rows need it.
    pub fn needing_row_defaults(&self, format: InsertFormat) -> impl Iterator<Item = &TableColumn> {
        let format_takes_all = self.columns.iter().all(Planned::is_native)
            && (format != InsertFormat::ArrowStream || self.json_columns().next().is_none());
        let needing = self.columns.iter().filter(move |planned| {
            planned.table_column.kind == ColumnKind::Defaulted
                && !(format_takes_all && null_means_default(format, &planned.empty))
        });
        needing.map(|planned| &planned.table_column)
    }

    /// Fails, naming each such column, if `format` cannot carry the type of some column.
    pub fn suits(&self, format: InsertFormat) -> Result<(), Mismatch> {
        let is_unsuited = |planned: &&Planned| {
            format == InsertFormat::ArrowStream && !arrow::carries(&planned.plain)
        };
        let complaint = |Planned { table_column, .. }: &Planned| {
            format!(
                "column {}: insertFormat {format:?} cannot carry {}; use Native or RowBinary",
                sql::shown(&table_column.name),
                table_column.type_name
            )
        };
        let problems: Vec<_> = self.columns.iter().filter(is_unsuited).map(complaint).collect();
        if problems.is_empty() { Ok(()) } else { Err(Mismatch(problems)) }
    }
}
