//! Turns values of fixed width into an Arrow array.

use std::sync::Arc;

use arrow_array::{BooleanArray, StringArray, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, TimeUnit};

use super::Audience;
use super::arrays::{ArrowResult, binary};
use crate::encoder::values::stored;
use crate::reader::json_text;
use crate::schema::Type;

/// A column's values, each in ClickHouse's own bytes.
#[derive(Clone, Copy)]
struct FixedValues<'a> {
    value_type: &'a Type,
    bytes: &'a [u8],
    width: usize,
}

impl Audience {
    pub(super) fn fixed(self, value_type: &Type, bytes: &[u8], width: usize) -> ArrowResult {
        use Audience::{Anyone, ClickHouse};
        let values = FixedValues { value_type, bytes, width };
        let utc = |unit| DataType::Timestamp(unit, Some("UTC".into()));
        let seconds = |scale: u32| values.as_type(DataType::Decimal128(38, scale as i8));
        match (value_type, self) {
            (&Type::Int { bits: bits @ ..=64, signed }, _) => values.as_type(integer(bits, signed)),
            (Type::Interval(_), _) => values.as_type(DataType::Int64),
            (Type::BFloat16, _) => {
                let floats = bytes.chunks(2).flat_map(|upper| [0, 0, upper[0], upper[1]]);
                values.build(DataType::Float32, &floats.collect::<Vec<_>>())
            }
            (Type::Float32, _) => values.as_type(DataType::Float32),
            (Type::Float64, _) => values.as_type(DataType::Float64),
            (&Type::Decimal { precision, scale }, _) => values.as_type(match precision {
                ..=38 => DataType::Decimal128(precision as u8, scale as i8),
                _ => DataType::Decimal256(precision as u8, scale as i8),
            }),
            (Type::Bool, _) => {
                Ok(Arc::new(BooleanArray::new(bytes.iter().map(|flag| *flag != 0).collect(), None)))
            }
            (Type::Date | Type::Date32, _) => values.as_type(DataType::Date32),
            (Type::DateTime { .. }, _) => values.as_type(utc(TimeUnit::Second)),
            // A value may overflow in Arrow's next finer unit, so there is a fallback.
            (&Type::DateTime64 { scale, .. }, _) => values
                .in_unit(scale, utc)
                .unwrap_or_else(|| if self == Anyone { values.as_text() } else { seconds(scale) }),
            // Arrow's times of day end at midnight and ClickHouse's do not, so these are durations.
            (Type::Time, Anyone) => values.as_type(DataType::Duration(TimeUnit::Second)),
            (&Type::Time64 { scale }, Anyone) => {
                values.in_unit(scale, DataType::Duration).unwrap_or_else(|| values.as_text())
            }
            (Type::Time, ClickHouse) => values.as_type(DataType::Int32),
            (&Type::Time64 { scale }, ClickHouse) => seconds(scale),
            (&Type::Enum { bits, .. }, ClickHouse) => values.as_type(integer(bits, true)),
            (Type::Ipv4, ClickHouse) => values.as_type(DataType::UInt32),
            (Type::FixedString(_), _) | (Type::Int { .. } | Type::Ipv6, ClickHouse) => {
                values.build(DataType::FixedSizeBinary(width as i32), bytes)
            }
            _ => values.as_text(),
        }
    }
}

fn integer(bits: u32, signed: bool) -> DataType {
    match (bits, signed) {
        (8, true) => DataType::Int8,
        (8, false) => DataType::UInt8,
        (16, true) => DataType::Int16,
        (16, false) => DataType::UInt16,
        (32, true) => DataType::Int32,
        (32, false) => DataType::UInt32,
        (_, true) => DataType::Int64,
        (_, false) => DataType::UInt64,
    }
}

impl FixedValues<'_> {
    /// The same numbers in an Arrow type, which may be wider.
    fn as_type(self, data_type: DataType) -> ArrowResult {
        let width = data_type.primitive_width().unwrap_or(self.width);
        if width == self.width {
            return self.build(data_type, self.bytes);
        }
        let signed = !matches!(self.value_type, Type::Date | Type::DateTime { .. });
        let mut wide = Vec::with_capacity(self.bytes.len() / self.width * width);
        for value in self.bytes.chunks(self.width) {
            let negative = signed && value.last() >= Some(&0x80);
            wide.extend(value);
            wide.resize(wide.len() + width - self.width, if negative { 0xff } else { 0 });
        }
        self.build(data_type, &wide)
    }

    /// The ticks in the coarsest Arrow unit that keeps all their digits. `None` if one overflows
    /// there.
    fn in_unit(self, scale: u32, data_type: impl Fn(TimeUnit) -> DataType) -> Option<ArrowResult> {
        use TimeUnit::*;
        let unit = [Second, Millisecond, Microsecond, Nanosecond][scale.div_ceil(3) as usize];
        let factor = 10_i64.pow(scale.next_multiple_of(3) - scale);
        let finer =
            |tick: &[u8; 8]| Some(i64::from_le_bytes(*tick).checked_mul(factor)?.to_le_bytes());
        let ticks: Vec<_> = self.bytes.as_chunks().0.iter().map(finer).collect::<Option<_>>()?;
        Some(self.build(data_type(unit), ticks.as_flattened()))
    }

    /// Each value as text that reads back as the same value.
    fn as_text(self) -> ArrowResult {
        let mut text = Vec::new();
        let texts = binary(self.bytes.chunks(self.width), |value, out| {
            json_text::write_bare(stored(self.value_type, value, &mut text), out);
        });
        Ok(Arc::new(StringArray::try_from_binary(texts?)?))
    }

    fn build(self, data_type: DataType, bytes: &[u8]) -> ArrowResult {
        let data = ArrayData::builder(data_type).len(self.bytes.len() / self.width);
        data.add_buffer(Buffer::from_slice_ref(bytes)).build().map(make_array)
    }
}
