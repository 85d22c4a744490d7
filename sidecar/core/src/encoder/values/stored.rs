//! Turns the bytes in a column of fixed width back into a value.

use std::net::{Ipv4Addr, Ipv6Addr};

use ethnum::I256;

use crate::reader::{Scalar, Ticks, json_text};
use crate::schema::Type;

/// The value that `bytes` hold in a column of the type `value_type`. A value that is returned as
/// text, such as a Decimal or a UUID, is written into `text`.
pub fn stored<'a>(value_type: &'a Type, bytes: &'a [u8], text: &'a mut String) -> Scalar<'a> {
    let unsigned =
        matches!(value_type, Type::Int { signed: false, .. } | Type::Date | Type::DateTime { .. });
    let negative = !unsigned && bytes.last() >= Some(&0x80);
    let mut wide = [if negative { 0xff } else { 0 }; 32];
    for (wide, byte) in wide.iter_mut().zip(bytes) {
        *wide = *byte;
    }
    let number = I256::from_le_bytes(wide);
    let ticks = |scale: u32| Ticks { count: number.as_i64(), scale: scale as u8 };
    *text = match *value_type {
        Type::Bool => return Scalar::Bool(number != 0),
        Type::BFloat16 => return Scalar::Float32(f32::from_bits(number.as_u32() << 16)),
        Type::Float32 => return Scalar::Float32(f32::from_bits(number.as_u32())),
        Type::Float64 => return Scalar::Float(f64::from_bits(number.as_u64())),
        Type::Int { bits: ..=64, signed: false } => return Scalar::UInt(number.as_u64()),
        Type::Int { bits: ..=64, .. } | Type::Interval(_) => return Scalar::Int(number.as_i64()),
        Type::Date | Type::Date32 => return Scalar::Date(number.as_i64()),
        Type::DateTime { .. } => return Scalar::Instant(ticks(0)),
        Type::DateTime64 { scale, .. } => return Scalar::Instant(ticks(scale)),
        Type::Time => return Scalar::Clock(ticks(0)),
        Type::Time64 { scale } => return Scalar::Clock(ticks(scale)),
        Type::Enum { ref members, .. } => {
            let index = members.partition_point(|(_, member)| *member < number.as_i16());
            return Scalar::Text(members.get(index).map_or(b"", |(name, _)| name.as_bytes()));
        }
        Type::Int { signed: true, .. } => number.to_string(),
        Type::Int { signed: false, .. } => number.as_u256().to_string(),
        Type::Decimal { scale, .. } => {
            let mut digits = format!("{:01$}", number.unsigned_abs(), scale as usize + 1);
            if scale > 0 {
                digits.insert(digits.len() - scale as usize, '.');
            }
            format!("{}{digits}", if number < 0 { "-" } else { "" })
        }
        Type::Uuid => uuid::Uuid::from_u128(number.as_u128().rotate_left(64)).to_string(),
        Type::Ipv4 => Ipv4Addr::from_bits(number.as_u32()).to_string(),
        Type::Ipv6 => Ipv6Addr::from_bits(number.as_u128().swap_bytes()).to_string(),
        _ => return Scalar::Text(bytes),
    };
    Scalar::Text(text.as_bytes())
}

/// Appends a stored value as JSON. Decimals and wide integers are quoted, since a parser would read
/// a bare one as a float.
pub fn write_json(value_type: &Type, bytes: &[u8], out: &mut Vec<u8>) {
    json_text::write_scalar(stored(value_type, bytes, &mut String::new()), out);
}
