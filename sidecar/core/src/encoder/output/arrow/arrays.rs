//! Turns a column of any type into an Arrow array.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray, make_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field};

use super::Audience;
use crate::encoder::column::{Column, Ends, text_at};
use crate::reader::arrow::{EXTENSION_KEY, JSON_EXTENSION};

pub type ArrowResult<T = ArrayRef> = Result<T, ArrowError>;

impl Audience {
    /// The array for `rows` of a column, and the field that describes it.
    pub(super) fn field_and_array(
        self,
        name: &str,
        column: &Column,
        rows: Range<usize>,
    ) -> ArrowResult<(Field, ArrayRef)> {
        let array = self.array(column, rows)?;
        let (nullable, values) = match column {
            Column::Nullable { values, .. } => (true, &**values),
            _ => (self == Self::Anyone, column),
        };
        let mut field = Field::new(name, array.data_type().clone(), nullable);
        if let Column::Json(_) = values {
            field.metadata_mut().insert(EXTENSION_KEY, JSON_EXTENSION);
        }
        Ok((field, array))
    }

    fn array(self, column: &Column, rows: Range<usize>) -> ArrowResult {
        let list = |offsets, items: &Column, span| -> ArrowResult {
            let (field, items) = self.field_and_array("item", items, span)?;
            Ok(Arc::new(ListArray::try_new(field.into(), offsets, items, None)?))
        };
        match column {
            Column::Fixed { rule, bytes, value_type, .. } => {
                let width = rule.width();
                self.fixed(value_type, &bytes[rows.start * width..rows.end * width], width)
            }
            Column::Text { bytes, ends, .. } => self.strings(bytes, ends, rows),
            Column::Json(json) => self.strings(&json.bytes, &json.ends, rows),
            Column::Nullable { nulls, values } => {
                let valid = nulls[rows.clone()].iter().map(|&null| null == 0).collect();
                with_nulls(&self.array(values, rows)?, valid)
            }
            Column::Array { ends, items } => {
                list(offsets(ends.rebased(rows.clone()))?, items, ends.span(rows))
            }
            Column::Vector { dimension, items } => {
                let ends = offsets((1..=rows.len()).map(|row| row * dimension))?;
                list(ends, items, rows.start * dimension..rows.end * dimension)
            }
            Column::Map { ends, keys, values } => {
                let (key, keys) = self.field_and_array("key", keys, ends.span(rows.clone()))?;
                let (value, values) =
                    self.field_and_array("value", values, ends.span(rows.clone()))?;
                let fields = vec![key.with_nullable(false), value].into();
                let entries = StructArray::try_new(fields, vec![keys, values], None)?;
                let entry =
                    Field::new("entries", DataType::Struct(entries.fields().clone()), false);
                let ends = offsets(ends.rebased(rows))?;
                Ok(Arc::new(MapArray::try_new(entry.into(), ends, entries, None, false)?))
            }
            Column::Tuple(tuple) => {
                let element = |(index, element): (usize, &Column)| {
                    let name =
                        tuple.names.get(index).cloned().unwrap_or_else(|| (index + 1).to_string());
                    self.field_and_array(&name, element, rows.clone())
                };
                let (fields, arrays): (Vec<_>, Vec<_>) =
                    tuple.elements.iter().enumerate().map(element).collect::<ArrowResult<_>>()?;
                let all = StructArray::try_new_with_length(fields.into(), arrays, None, rows.len());
                Ok(Arc::new(all?))
            }
            Column::Variant(variant) => self.union(variant, rows),
        }
    }

    /// A String may hold any bytes, but Arrow's strings must be UTF-8. The array is binary for
    /// ClickHouse, and whenever some value is not UTF-8.
    fn strings(self, bytes: &[u8], ends: &Ends, rows: Range<usize>) -> ArrowResult {
        let binary = binary(rows, |row, out| out.extend(text_at(bytes, ends, row)))?;
        let text = (self == Self::Anyone).then(|| StringArray::try_from_binary(binary.clone()));
        Ok(match text {
            Some(Ok(text)) => Arc::new(text),
            _ => Arc::new(binary),
        })
    }
}

/// A binary array of the bytes that `write` appends for each value.
pub fn binary<T>(
    values: impl Iterator<Item = T>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) -> ArrowResult<BinaryArray> {
    let mut bytes = Vec::new();
    let ends = offsets(values.map(|value| {
        write(value, &mut bytes);
        bytes.len()
    }))?;
    BinaryArray::try_new(ends, bytes.into(), None)
}

fn offsets(ends: impl Iterator<Item = usize>) -> ArrowResult<OffsetBuffer<i32>> {
    let narrow = |end: usize| i32::try_from(end).map_err(|_| ArrowError::OffsetOverflowError(end));
    let offsets: Vec<_> = [0].into_iter().chain(ends).map(narrow).collect::<ArrowResult<_>>()?;
    Ok(OffsetBuffer::new(offsets.into()))
}

pub fn with_nulls(array: &ArrayRef, valid: NullBuffer) -> ArrowResult {
    Ok(make_array(array.to_data().into_builder().nulls(Some(valid)).build()?))
}
