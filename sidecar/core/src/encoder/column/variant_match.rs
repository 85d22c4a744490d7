//! How far a value is from a type, which decides the member of a Variant that takes it.

use super::Column;
use crate::reader::{Malformed, Scalar, Shape, Source};
use crate::schema::Type;

/// Any scalar can be kept as its text, which is nearer than a conversion to another kind.
const AS_TEXT: u8 = 10;
const FAR: u8 = u8::MAX;

/// Takes the next value. A list or object is as far as the farthest value in it.
pub fn distance<S: Source>(column: &Column, source: &mut S) -> Result<u8, Malformed> {
    let mut farthest = 0;
    match (column, source.shape()) {
        (_, Shape::Null) => source.skip()?,
        (Column::Nullable { values, .. }, _) => return distance(values, source),
        (Column::Fixed { of, .. }, Shape::Scalar) => return Ok(of_scalar(source.scalar()?, of)),
        (Column::Text { .. }, Shape::Scalar) => {
            return Ok(of_scalar(source.scalar()?, &Type::String));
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
                farthest = farthest.max(of_element(elements.next(), source)?);
            }
        }
        (Column::Tuple(tuple), Shape::Map) => {
            source.enter()?;
            while let Some(key) = source.next_key()? {
                let element = tuple.find(key).map(|at| &tuple.elements[at]);
                farthest = farthest.max(of_element(element, source)?);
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
                (Column::Text { .. }, _) => FAR - 1,
                _ => FAR,
            };
        }
    }
    Ok(farthest)
}

fn of_element(element: Option<&Column>, source: &mut impl Source) -> Result<u8, Malformed> {
    match element {
        Some(element) => distance(element, source),
        None => source.skip().map(|()| FAR),
    }
}

fn of_scalar(value: Scalar, of: &Type) -> u8 {
    use Scalar::*;
    let is_whole = |text: &[u8]| text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
    let value = match value {
        Number(text) if is_whole(text) => Int(0),
        UInt(_) | Unitless(_) => Int(0),
        Number(_) => Float(0.0),
        _ => value,
    };
    match (value, of) {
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
        (Int(_) | Float(_) | Float32(_), _) => match of {
            Type::Float64 => 2,
            Type::Float32 => 3,
            Type::Decimal { .. } => 4,
            Type::BFloat16 => 5,
            Type::Int { .. } => 6,
            _ => by_conversion(of),
        },
        _ => by_conversion(of),
    }
}

/// The types that lose least come first.
fn by_conversion(of: &Type) -> u8 {
    AS_TEXT
        + match of {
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
