//! Reads the bytes of a value that holds no others as a scalar.

use std::fmt::Display;
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use ethnum::U256;
use jiff::tz::TimeZone;

use super::BinaryError;
use crate::reader::integers::{decimal, signed, unsigned, wide, widened};
use crate::reader::{Scalar, Ticks, Want};
use crate::schema::Type;

/// Replaces the content of `scratch` with the text of `value`, and returns that.
fn write_text(scratch: &mut Vec<u8>, value: impl Display) -> &[u8] {
    scratch.clear();
    // Writing to a vector cannot fail.
    let _ = write!(scratch, "{value}");
    scratch
}

/// If the value goes to a column of another type, `want` picks the form that ClickHouse's cast
/// would use.
pub fn scalar<'a>(
    value_type: &'a Type,
    bytes: &'a [u8],
    want: Want,
    scratch: &'a mut Vec<u8>,
) -> Result<Scalar<'a>, BinaryError> {
    let ticks = |scale: u32| Ticks { count: signed(bytes), scale: scale as u8 };
    Ok(match (value_type, want) {
        (Type::String, _) => Scalar::Text(bytes),
        (Type::FixedString(_), _) => Scalar::Bytes(bytes),
        (Type::Int { bits: ..=64, signed: true } | Type::Interval(_), _)
        | (Type::Enum { .. } | Type::Date32 | Type::Time, Want::Integer) => {
            Scalar::Int(signed(bytes))
        }
        (Type::Int { bits: ..=64, signed: false }, _)
        | (Type::Date | Type::DateTime { .. } | Type::Ipv4, Want::Integer) => {
            Scalar::UInt(unsigned(bytes))
        }
        (Type::Int { signed: true, .. }, _) => Scalar::Number(write_text(scratch, wide(bytes))),
        (Type::Int { .. }, _) => {
            Scalar::Number(write_text(scratch, U256::from_le_bytes(widened(bytes, false))))
        }
        (Type::Decimal { scale, .. }, _) => {
            Scalar::Number(decimal(wide(bytes), *scale as i8, scratch))
        }
        (Type::BFloat16, _) => Scalar::Float32(f32::from_bits((unsigned(bytes) << 16) as u32)),
        (Type::Float32, _) => Scalar::Float32(f32::from_bits(unsigned(bytes) as u32)),
        (Type::Float64, _) => Scalar::Float(f64::from_bits(unsigned(bytes))),
        (Type::Bool, _) => Scalar::Bool(bytes != [0]),
        (Type::Enum { members, .. }, _) => {
            let found =
                members.binary_search_by_key(&signed(bytes), |(_, number)| (*number).into());
            let (name, _) = &members[found.map_err(|_| BinaryError::Member)?];
            Scalar::Text(name.as_bytes())
        }
        (Type::Date, _) => Scalar::Date(unsigned(bytes) as i64),
        (Type::Date32, _) => Scalar::Date(signed(bytes)),
        (Type::DateTime { zone: Some(zone) }, Want::Date) if let Ok(zone) = TimeZone::get(zone) => {
            Scalar::Date(Ticks { count: unsigned(bytes) as i64, scale: 0 }.day_in(&zone))
        }
        (Type::DateTime64 { scale, zone: Some(zone) }, Want::Date)
            if let Ok(zone) = TimeZone::get(zone) =>
        {
            Scalar::Date(ticks(*scale).day_in(&zone))
        }
        (Type::DateTime { .. }, _) => {
            Scalar::Instant(Ticks { count: unsigned(bytes) as i64, scale: 0 })
        }
        (Type::DateTime64 { scale, .. }, _) => Scalar::Instant(ticks(*scale)),
        (Type::Time, _) => Scalar::Clock(ticks(0)),
        (Type::Time64 { scale }, _) => Scalar::Clock(ticks(*scale)),
        (Type::Uuid, _) => {
            // ClickHouse sends the high half first, and each half is little-endian.
            let halves = u128::from_le_bytes(widened(bytes, false));
            Scalar::Text(write_text(scratch, uuid::Uuid::from_u128(halves.rotate_left(64))))
        }
        (Type::Ipv4, _) => {
            Scalar::Text(write_text(scratch, Ipv4Addr::from_bits(unsigned(bytes) as u32)))
        }
        (Type::Ipv6, _) => {
            Scalar::Text(write_text(scratch, Ipv6Addr::from(widened::<16>(bytes, false))))
        }
        _ => Scalar::Null,
    })
}
