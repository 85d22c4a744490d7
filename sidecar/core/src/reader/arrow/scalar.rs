//! Reads one value of an array as a scalar.

use super::array::Array;
use super::types::{ArrayLayout, Meaning};
use crate::reader::integers::{decimal, signed, unsigned, wide};
use crate::reader::{SECONDS_PER_DAY, Scalar, Ticks, Want};

/// `array` and `row` must come from [`Array::find`]. A value that has to be written out as text
/// borrows `scratch`.
#[inline]
pub fn scalar<'b>(
    array: &'b Array,
    row: usize,
    want: Want,
    scratch: &'b mut Vec<u8>,
) -> Scalar<'b> {
    let bytes = array.bytes(row);
    let ticks = |scale| Ticks { count: signed(bytes), scale };
    let day_of = |scale: u8| signed(bytes).div_euclid(SECONDS_PER_DAY * 10_i64.pow(scale.into()));
    match (array.value_type.meaning, want) {
        (Meaning::Bool, _) if array.value_type.layout == ArrayLayout::Bits => {
            Scalar::Bool(array.data[row / 8] >> (row % 8) & 1 == 1)
        }
        (Meaning::Bool, _) => Scalar::Bool(bytes != [0]),
        (Meaning::Int, _) => Scalar::Int(signed(bytes)),
        (Meaning::UInt, _) => {
            let number = unsigned(bytes);
            i64::try_from(number).map_or(Scalar::UInt(number), Scalar::Int)
        }
        (Meaning::Float, _) => match (bytes.len(), unsigned(bytes)) {
            (2, bits) => Scalar::Float32(float16_to_f32(bits as u16)),
            (4, bits) => Scalar::Float32(f32::from_bits(bits as u32)),
            (_, bits) => Scalar::Float(f64::from_bits(bits)),
        },
        (Meaning::Decimal { scale }, _) => Scalar::Number(decimal(wide(bytes), scale, scratch)),
        (Meaning::Text | Meaning::Json, _) => Scalar::Text(bytes),
        (Meaning::Bytes, _) | (Meaning::Uuid, Want::Uuid) => Scalar::Bytes(bytes),
        (Meaning::Uuid, _) => {
            scratch.resize(uuid::fmt::Hyphenated::LENGTH, 0);
            uuid::Uuid::from_slice(bytes).unwrap_or_default().hyphenated().encode_lower(scratch);
            Scalar::Text(scratch)
        }
        (Meaning::Days, _) => Scalar::Date(signed(bytes)),
        (Meaning::DateMillis, Want::Date) => Scalar::Date(day_of(3)),
        (Meaning::DateMillis, Want::DateTime | Want::Integer) => Scalar::Instant(ticks(3)),
        (Meaning::DateMillis, _) if signed(bytes) % (1000 * SECONDS_PER_DAY) == 0 => {
            Scalar::Date(day_of(3))
        }
        (Meaning::DateMillis, _) => Scalar::Instant(ticks(3)),
        (Meaning::Instant { scale }, Want::Date) if let Some(zone) = &array.value_type.zone => {
            Scalar::Date(ticks(scale).day_in(zone))
        }
        (Meaning::Instant { scale }, _) => Scalar::Instant(ticks(scale)),
        (Meaning::Clock { scale }, _) => Scalar::Clock(ticks(scale)),
        (Meaning::Null | Meaning::List | Meaning::Map | Meaning::Indirect, _) => Scalar::Null,
    }
}

fn float16_to_f32(bits: u16) -> f32 {
    <arrow_array::types::Float16Type as arrow_array::ArrowPrimitiveType>::Native::from_bits(bits)
        .to_f32()
}
