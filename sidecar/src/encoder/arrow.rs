//! A block as an Arrow record batch.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, ListArray, MapArray,
    RecordBatch, StringArray, StructArray, make_array,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};

use super::Block;
use super::column::{Column, Ends};
use crate::schema::{ColumnKind, Type};

impl Block {
    /// The supplied columns of a finished block. A row that leaves a column to its DEFAULT has a
    /// null there.
    pub fn to_arrow(&self) -> Result<RecordBatch, ArrowError> {
        let supplied = self.plan.columns.iter().zip(&self.slots).filter(|(_, slot)| slot.rows > 0);
        let columns = supplied.map(|(planned, slot)| {
            let mut array = array(&slot.column)?;
            if planned.live.kind == ColumnKind::Defaulted {
                array =
                    with_nulls(&array, (0..slot.rows).map(|row| !slot.is_absent(row)).collect())?;
            }
            Ok((planned.live.name.as_str(), array, true))
        });
        RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>, ArrowError>>()?)
    }
}

fn with_nulls(array: &ArrayRef, valid: NullBuffer) -> Result<ArrayRef, ArrowError> {
    let nulls = NullBuffer::union(array.nulls(), Some(&valid));
    Ok(make_array(array.to_data().into_builder().nulls(nulls).build()?))
}

fn array(column: &Column) -> Result<ArrayRef, ArrowError> {
    let spans =
        |ends: &Ends| (0..column.len()).map(|row| ends.span(row..row + 1)).collect::<Vec<_>>();
    let offsets = |ends| OffsetBuffer::from_lengths(spans(ends).iter().map(ExactSizeIterator::len));
    let field = |name, array: &ArrayRef, nullable| {
        Arc::new(Field::new(name, array.data_type().clone(), nullable))
    };
    Ok(match column {
        Column::Fixed { rule, bytes, of } => fixed(of, bytes, rule.width())?,
        Column::Text { bytes, ends } => {
            let texts = spans(ends).into_iter().map(|span| {
                let length_bytes =
                    1 + bytes[span.clone()].iter().take_while(|byte| **byte >= 0x80).count();
                &bytes[span.start + length_bytes..span.end]
            });
            Arc::new(StringArray::try_from_binary(BinaryArray::from_iter_values(texts))?)
        }
        Column::Tuple(_) | Column::Variant(_) | Column::Json(_) | Column::Vector { .. } => {
            return Err(ArrowError::NotYetImplemented("this type".into()));
        }
        Column::Nullable { nulls, values } => {
            with_nulls(&array(values)?, nulls.iter().map(|&null| null == 0).collect())?
        }
        Column::Array { ends, items } => {
            let items = array(items)?;
            Arc::new(ListArray::try_new(field("item", &items, true), offsets(ends), items, None)?)
        }
        Column::Map { ends, keys, values } => {
            let (keys, values) = (array(keys)?, array(values)?);
            let fields = [field("key", &keys, false), field("value", &values, true)];
            let entries = StructArray::try_new(fields.into(), vec![keys, values], None)?;
            let entry = Field::new("entries", DataType::Struct(entries.fields().clone()), false);
            Arc::new(MapArray::try_new(entry.into(), offsets(ends), entries, None, false)?)
        }
    })
}

/// Types that Arrow lacks become the text that chsink would read back as the same value.
fn fixed(of: &Type, bytes: &[u8], width: usize) -> Result<ArrayRef, ArrowError> {
    let unsigned = || {
        bytes
            .chunks(width)
            .map(|value| value.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
    };
    let spare_bits = 128 - 8 * width.min(16);
    let signed = || unsigned().map(move |bits| (bits << spare_bits) as i128 >> spare_bits);
    let as_they_are = |of: DataType, bytes: &[u8], len| {
        let data = ArrayData::builder(of).len(len).add_buffer(Buffer::from_slice_ref(bytes));
        data.build().map(make_array)
    };
    let same = |of| as_they_are(of, bytes, bytes.len() / width);
    let times = |unit, ticks: Vec<i128>| {
        let words: Vec<_> = ticks.iter().map(|&tick| (tick as i64).to_le_bytes()).collect();
        as_they_are(
            DataType::Timestamp(unit, Some("UTC".into())),
            words.as_flattened(),
            ticks.len(),
        )
    };
    match of {
        Type::Int { bits: 8, signed } => {
            same(if *signed { DataType::Int8 } else { DataType::UInt8 })
        }
        Type::Int { bits: 16, signed } => {
            same(if *signed { DataType::Int16 } else { DataType::UInt16 })
        }
        Type::Int { bits: 32, signed } => {
            same(if *signed { DataType::Int32 } else { DataType::UInt32 })
        }
        Type::Int { bits: 64, signed } => {
            same(if *signed { DataType::Int64 } else { DataType::UInt64 })
        }
        Type::Int { signed: true, .. } => Ok(texts(signed())),
        Type::Int { signed: false, .. } => Ok(texts(unsigned())),
        Type::Float32 => same(DataType::Float32),
        Type::Float64 => same(DataType::Float64),
        &Type::Decimal { precision, scale } => Ok(Arc::new(
            Decimal128Array::from_iter_values(signed())
                .with_precision_and_scale(precision as u8, scale as i8)?,
        )),
        Type::Bool => {
            Ok(Arc::new(unsigned().map(|flag| Some(flag != 0)).collect::<BooleanArray>()))
        }
        Type::Enum { members, .. } => Ok(texts(signed().map(|number| {
            members
                .iter()
                .find(|(_, member)| i128::from(*member) == number)
                .map_or("", |(name, _)| name)
        }))),
        Type::Date => {
            Ok(Arc::new(Date32Array::from_iter_values(unsigned().map(|days| days as i32))))
        }
        Type::Date32 => same(DataType::Date32),
        Type::DateTime { .. } => times(TimeUnit::Second, unsigned().map(|s| s as i128).collect()),
        Type::DateTime64 { scale, .. } => {
            let units = [
                TimeUnit::Second,
                TimeUnit::Millisecond,
                TimeUnit::Microsecond,
                TimeUnit::Nanosecond,
            ];
            let factor = 10_i128.pow(scale.next_multiple_of(3) - scale);
            times(units[scale.div_ceil(3) as usize], signed().map(|tick| tick * factor).collect())
        }
        Type::Uuid => Ok(texts(unsigned().map(|bits| uuid::Uuid::from_u128(bits.rotate_left(64))))),
        Type::Ipv4 => Ok(texts(unsigned().map(|bits| Ipv4Addr::from_bits(bits as u32)))),
        Type::Ipv6 => Ok(texts(unsigned().map(|bits| Ipv6Addr::from_bits(bits.swap_bytes())))),
        _ => same(DataType::FixedSizeBinary(width as i32)),
    }
}

fn texts(values: impl Iterator<Item = impl ToString>) -> ArrayRef {
    Arc::new(values.map(|value| Some(value.to_string())).collect::<StringArray>())
}

pub fn carries(_: &Type) -> bool {
    false
}

pub(super) fn write_insert(
    _: &[(&str, &super::block::Slot, bool)],
    _: std::ops::Range<usize>,
    _: &mut dyn std::io::Write,
) -> std::io::Result<()> {
    Err(std::io::Error::other("PLACEHOLDER"))
}
