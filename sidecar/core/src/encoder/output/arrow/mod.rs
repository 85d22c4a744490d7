//! Turns columns into Arrow record batches, for an export or an INSERT.

mod arrays;
mod fixed;
mod union;

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Field, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::encoder::block::{Block, Slot};
use crate::encoder::column::Column;
use crate::reader::arrow::DEFAULTS_KEY;
use crate::schema::{ColumnKind, Geo, Type};

/// Who will read the batch, which decides the Arrow type of each column.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// Other tools, and chsink itself. A type that Arrow lacks becomes text.
    Anyone,
    /// The server converts each column to the table's type, so each is sent in a form that converts
    /// exactly.
    ClickHouse,
}

/// A column to put in a record batch.
pub(super) struct BatchColumn<'a> {
    pub name: &'a str,
    pub slot: &'a Slot,
    /// Whether the rows that lack the column must be marked as taking its DEFAULT.
    pub needs_defaults: bool,
}

/// Whether ClickHouse can take a type from Arrow. A union is ruled out: the server would guess its
/// members from their Arrow types, which are fewer than ClickHouse's own.
pub fn carries(value_type: &Type) -> bool {
    !value_type.holds(&|value_type| {
        matches!(value_type, Type::Variant(_) | Type::Dynamic { .. } | Type::Geo(Geo::Geometry))
    })
}

/// Whether ClickHouse reads an Arrow null in this column as the column's DEFAULT. It would instead
/// store the null in a Nullable, make a list empty, and try to parse a type that is sent as text.
pub fn null_is_default(column: &Column) -> bool {
    match column {
        Column::Fixed { value_type, .. } => **value_type != Type::Uuid,
        column => matches!(column, Column::Text { .. }),
    }
}

/// Writes `rows` as one record batch, which ClickHouse reads as one block.
pub(super) fn write_insert<'a>(
    columns: impl Iterator<Item = BatchColumn<'a>>,
    rows: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let write = || {
        let batch = batch(columns, rows, Audience::ClickHouse)?;
        let mut writer = StreamWriter::try_new(out, &batch.schema())?;
        writer.write(&batch)?;
        writer.finish()
    };
    write().map_err(io::Error::other)
}

impl Block {
    /// The supplied columns of a finished block. A row that leaves a column to its DEFAULT has a
    /// null there.
    pub fn to_arrow(&self) -> Result<RecordBatch, ArrowError> {
        let supplied = self.plan.columns.iter().zip(&self.slots).filter(|(_, slot)| slot.rows > 0);
        let columns = supplied.map(|(planned, slot)| BatchColumn {
            name: &planned.table_column.name,
            slot,
            needs_defaults: planned.table_column.kind == ColumnKind::Defaulted,
        });
        batch(columns, 0..self.rows(), Audience::Anyone)
    }
}

fn batch<'a>(
    columns: impl Iterator<Item = BatchColumn<'a>>,
    rows: Range<usize>,
    audience: Audience,
) -> Result<RecordBatch, ArrowError> {
    let column = |BatchColumn { name, slot, needs_defaults }| {
        let (mut field, mut array) = audience.field_and_array(name, &slot.column, rows.clone())?;
        if needs_defaults {
            let given: BooleanBuffer = rows.clone().map(|row| !slot.is_absent(row)).collect();
            if !matches!(slot.column, Column::Nullable { .. } | Column::Variant(_)) {
                array = arrays::with_nulls(&array, given.into())?;
            } else if given.count_set_bits() < given.len() {
                // A null is a value in this column, so the metadata says which rows were given.
                let bits = &given.values()[..given.len().div_ceil(8)];
                field.metadata_mut().insert(DEFAULTS_KEY, BASE64_STANDARD.encode(bits));
            }
            field.set_nullable(true);
        }
        Ok::<_, ArrowError>((field, array))
    };
    let (fields, arrays): (Vec<Field>, Vec<ArrayRef>) =
        columns.map(column).collect::<Result<_, _>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
}
