//! Columns as Arrow record batches, for an export or an INSERT, and the short way back.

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

/// Who reads the batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// People's tools, and chsink itself. A type that Arrow lacks becomes text.
    Anyone,
    /// It converts each column to the table's type, so each goes in a form that converts exactly.
    ClickHouse,
}

/// Whether ClickHouse can take a type from Arrow. It would guess a union's members from their Arrow
/// types, which are fewer than its own.
pub fn carries(of: &Type) -> bool {
    !of.holds(&|of| {
        matches!(of, Type::Variant(_) | Type::Dynamic { .. } | Type::Geo(Geo::Geometry))
    })
}

/// Whether ClickHouse takes a null in this column for its DEFAULT. It would store it in a Nullable,
/// empty a list, and try to parse it for a type that travels as text.
pub fn null_is_default(column: &Column) -> bool {
    match column {
        Column::Fixed { of, .. } => **of != Type::Uuid,
        column => matches!(column, Column::Text { .. }),
    }
}

/// Writes `rows` as one record batch, which is one block to ClickHouse. Each column comes with its
/// name, and whether some of the rows need its DEFAULT.
pub(super) fn write_insert<'a>(
    columns: impl Iterator<Item = (&'a str, &'a Slot, bool)>,
    rows: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let write = || {
        let batch = batch(columns, rows, Reader::ClickHouse)?;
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
        let columns = supplied.map(|(planned, slot)| {
            (planned.live.name.as_str(), slot, planned.live.kind == ColumnKind::Defaulted)
        });
        batch(columns, 0..self.rows(), Reader::Anyone)
    }
}

fn batch<'a>(
    columns: impl Iterator<Item = (&'a str, &'a Slot, bool)>,
    rows: Range<usize>,
    reader: Reader,
) -> Result<RecordBatch, ArrowError> {
    let column = |(name, slot, defaults): (&str, &Slot, bool)| {
        let (mut field, mut array) = reader.named(name, &slot.column, rows.clone())?;
        if defaults {
            let given: BooleanBuffer = rows.clone().map(|row| !slot.is_absent(row)).collect();
            if !matches!(slot.column, Column::Nullable { .. } | Column::Variant(_)) {
                array = arrays::with_nulls(&array, given.into())?;
            } else if given.count_set_bits() < given.len() {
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
