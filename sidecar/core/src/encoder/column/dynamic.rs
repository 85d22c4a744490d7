//! Chooses the type in which a Dynamic column stores a value.

use ethnum::{I256, U256};
use jiff::tz::TimeZone;

use super::fill::FillError;
use crate::cause::Cause;
use crate::reader::{Malformed, Scalar, Shape, Source};
use crate::schema::Type;

const INT64: Type = Type::Int { bits: 64, signed: true };

/// How deep a value may nest. Each level is a column of its own, here and in the server, and takes
/// much of a thread's stack.
const MAX_DEPTH: u32 = 32;

/// Takes the next value, and fails if it nests too deep. `depth` is the number of lists and objects
/// around it within the Dynamic's value.
pub fn check_depth<S: Source>(source: &mut S, depth: u32) -> Result<(), FillError> {
    let shape = source.shape();
    if matches!(shape, Shape::Null | Shape::Scalar) {
        return Ok(source.skip()?);
    }
    if depth == MAX_DEPTH {
        let cause = format!("a Dynamic's value nests at most {MAX_DEPTH} deep; use JSON or String");
        return Err(Cause::new(cause).into());
    }
    source.enter()?;
    while if shape == Shape::List { source.next_item()? } else { source.next_key()?.is_some() } {
        check_depth(source, depth + 1)?;
    }
    Ok(())
}

/// Takes the next value, and gives a type that holds it unchanged. It is none of `lacked_types`.
pub fn infer<S: Source>(source: &mut S, lacked_types: &[String]) -> Result<Type, Malformed> {
    Ok(match source.shape() {
        Shape::Null | Shape::Scalar => match scalar_type(source.scalar()?) {
            clock @ Type::Time64 { .. } if clock.holds_any(lacked_types) => Type::String,
            other => other,
        },
        Shape::Map => {
            source.skip()?;
            Type::Map(Box::new(Type::String), Box::new(Type::DYNAMIC))
        }
        Shape::List => {
            let mut common = None;
            let mut has_nulls = false;
            source.enter()?;
            while source.next_item()? {
                match (infer(source, lacked_types)?, &common) {
                    (Type::Nothing, _) => has_nulls = true,
                    (item, None) => common = Some(item),
                    (item, Some(earlier)) if item == *earlier => {}
                    _ => common = Some(Type::DYNAMIC),
                }
            }
            Type::Array(Box::new(match common {
                Some(value_type) if !has_nulls => value_type,
                Some(value_type) if is_scalar(&value_type) => Type::Nullable(Box::new(value_type)),
                _ => Type::DYNAMIC,
            }))
        }
    })
}

fn scalar_type(value: Scalar) -> Type {
    match value {
        Scalar::Null => Type::Nothing,
        Scalar::Bool(_) => Type::Bool,
        Scalar::Int(_) | Scalar::Unitless(_) => INT64,
        Scalar::UInt(_) => Type::Int { bits: 64, signed: false },
        Scalar::Float(_) => Type::Float64,
        Scalar::Float32(_) => Type::Float32,
        Scalar::Number(text) => {
            str::from_utf8(text).ok().and_then(integer_type).unwrap_or(Type::Float64)
        }
        Scalar::Text(_) | Scalar::Bytes(_) => Type::String,
        Scalar::Date(_) => Type::Date32,
        Scalar::Instant(ticks) => Type::DateTime64 { scale: ticks.scale.min(9).into(), zone: None },
        Scalar::Clock(ticks) => Type::Time64 { scale: ticks.scale.min(9).into() },
    }
}

/// The first of Int64, UInt64, Int128 and so on that holds the integer. `None` if none does, or if
/// `text` is not an integer.
fn integer_type(text: &str) -> Option<Type> {
    let negative = text.starts_with('-');
    // The bits that the number needs in a signed type.
    let needed = if negative {
        257 - (!text.parse::<I256>().ok()?.min(I256::MINUS_ONE)).leading_zeros()
    } else {
        257 - text.parse::<U256>().ok()?.leading_zeros()
    };
    // An unsigned type has no sign, so it holds one bit more.
    let spare = u32::from(!negative);
    let bits = [64, 128, 256].into_iter().find(|bits| needed <= bits + spare)?;
    Some(Type::Int { bits, signed: needed <= bits })
}

fn is_scalar(value_type: &Type) -> bool {
    use Type::*;
    !matches!(value_type, Array(_) | Map(..) | Tuple(_) | Nullable(_) | Dynamic { .. })
}

/// Whether a Dynamic may store a value in the plain type that its source declared. A type that the
/// server refuses must never be sent, since it would hold up the whole batch.
pub fn can_hold(value_type: &Type) -> bool {
    let distinct = |mut names: Vec<&String>| {
        names.sort();
        names.windows(2).all(|pair| pair[0] != pair[1])
    };
    let refused = |value_type: &Type| match value_type {
        Type::Nothing | Type::Other(_) | Type::Json(_) | Type::Variant(_) | Type::Geo(_) => true,
        Type::QBit { .. } | Type::FixedString(1025..) | Type::Dynamic { max_types: 255 } => true,
        // A null is one byte of input but is stored at its type's full width, so that is bounded.
        Type::Nullable(value_type) => {
            !is_scalar(value_type) || matches!(**value_type, Type::FixedString(33..))
        }
        Type::Map(key, _) => !is_scalar(key),
        Type::DateTime { zone: Some(zone) } | Type::DateTime64 { zone: Some(zone), .. } => {
            !TimeZone::get(zone).is_ok_and(|known| known.iana_name() == Some(zone))
        }
        Type::Enum { bits, members } => {
            !distinct(members.iter().map(|(name, _)| name).collect())
                || members.windows(2).any(|pair| pair[0].1 == pair[1].1)
                || members.iter().any(|(_, number)| *bits == 8 && i8::try_from(*number).is_err())
        }
        Type::Tuple(elements) => {
            let names: Vec<_> = elements.iter().flat_map(|element| &element.name).collect();
            !(1..=100).contains(&elements.len())
                || names.iter().any(|name| matches!(name.as_str(), "" | "null"))
                || !distinct(names)
        }
        _ => false,
    };
    !matches!(value_type, Type::Dynamic { .. } | Type::Nullable(_)) && !value_type.holds(&refused)
}
