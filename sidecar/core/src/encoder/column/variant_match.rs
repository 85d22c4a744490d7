//! Measures how far a value is from a type. A Variant tries its members from the nearest to the
//! farthest.

use super::Column;
use crate::reader::{Malformed, Scalar, Shape, Source};
use crate::schema::Type;

/// The distance of storing a scalar as its text. Any conversion to another kind is farther.
const AS_TEXT: u8 = 10;
const MAX_DISTANCE: u8 = u8::MAX;

/// Takes the next value, and gives its distance from the column's type: 0 for an exact match. A
/// list or object is as far as the farthest value in it.
pub fn distance<S: Source>(column: &Column, source: &mut S) -> Result<u8, Malformed> {
    let mut farthest = 0;
    match (column, source.shape()) {
        (_, Shape::Null) => source.skip()?,
        (Column::Nullable { values, .. }, _) => return distance(values, source),
        (Column::Fixed { value_type, .. }, Shape::Scalar) => {
            return Ok(scalar_distance(source.scalar()?, value_type));
        }
        (Column::Text { .. }, Shape::Scalar) => {
            return Ok(scalar_distance(source.scalar()?, &Type::String));
        }
        (Column::Array { items, .. } | Column::Vector { items, .. }, Shape::List) => {
            source.enter()?;
            while source.next_item()? {
                farthest = farthest.max(distance(items, source)?);
            }
        }
        (Column::Tuple(tuple), Shape::List) => {
            let mut elements = tuple.elements.iter();
            farthest = 1;
            source.enter()?;
            while source.next_item()? {
                farthest = farthest.max(element_distance(elements.next(), source)?);
            }
        }
        (Column::Tuple(tuple), Shape::Map) => {
            source.enter()?;
            while let Some(key) = source.next_key()? {
                let element = tuple.find(key).map(|index| &tuple.elements[index]);
                farthest = farthest.max(element_distance(element, source)?);
            }
        }
        (Column::Map { values, .. }, Shape::Map) => {
            farthest = 1;
            source.enter()?;
            while source.next_key()?.is_some() {
                farthest = farthest.max(distance(values, source)?);
            }
        }
        (column, shape) => {
            source.skip()?;
            farthest = match (column, shape) {
                (Column::Json(_), Shape::Map) | (Column::Variant(_), _) => AS_TEXT - 1,
                (Column::Text { .. }, _) => MAX_DISTANCE - 1,
                _ => MAX_DISTANCE,
            };
        }
    }
    Ok(farthest)
}

/// [`distance`] for a Tuple's element. `None` means that the Tuple has no element for the value.
fn element_distance(element: Option<&Column>, source: &mut impl Source) -> Result<u8, Malformed> {
    match element {
        Some(element) => distance(element, source),
        None => source.skip().map(|()| MAX_DISTANCE),
    }
}

fn scalar_distance(value: Scalar, value_type: &Type) -> u8 {
    use Scalar::*;
    let is_whole = |text: &[u8]| text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
    // Only the kind of number matters, not its value.
    let value = match value {
        Number(text) if is_whole(text) => Int(0),
        UInt(_) | Unitless(_) => Int(0),
        Number(_) => Float(0.0),
        _ => value,
    };
    match (value, value_type) {
        (Bool(_), Type::Bool)
        | (Int(_), Type::Int { .. })
        | (Float(_), Type::Float64)
        | (Float32(_), Type::Float32)
        | (Text(_) | Bytes(_), Type::String)
        | (Date(_), Type::Date | Type::Date32)
        | (Instant(_), Type::DateTime64 { .. })
        | (Clock(_), Type::Time64 { .. }) => 0,
        (Int(_), Type::Decimal { .. })
        | (Instant(_), Type::DateTime { .. })
        | (Clock(_), Type::Time | Type::Interval(_)) => 1,
        (Int(_) | Float(_) | Float32(_), _) => match value_type {
            Type::Float64 => 2,
            Type::Float32 => 3,
            Type::Decimal { .. } => 4,
            Type::BFloat16 => 5,
            Type::Int { .. } => 6,
            _ => conversion_distance(value_type),
        },
        _ => conversion_distance(value_type),
    }
}

/// The distance of converting a value of another kind. The types that lose least are nearest.
fn conversion_distance(value_type: &Type) -> u8 {
    AS_TEXT
        + match value_type {
            Type::String => 0,
            Type::Enum { .. } => 1,
            Type::Int { .. } => 2,
            Type::Float64 => 3,
            Type::Decimal { .. } => 4,
            Type::Float32 | Type::BFloat16 => 5,
            Type::DateTime64 { .. } | Type::Time64 { .. } => 6,
            Type::Date | Type::Date32 => 8,
            Type::FixedString(_) => 9,
            _ => 7,
        }
}
