//! The rules for floats. Each width is rounded straight from the source, because going through a
//! wider float would round twice.

use std::cmp::Ordering;

use super::Unfit;
use super::digits::Digits;
use crate::reader::Scalar;

#[inline(always)]
pub fn float64(value: Scalar) -> Result<f64, Unfit> {
    match value {
        Scalar::Float(number) => Ok(number),
        Scalar::Float32(number) => Ok(number.into()),
        Scalar::Int(number) => Ok(number as f64),
        Scalar::UInt(number) => Ok(number as f64),
        _ => parse(value, f64::is_infinite),
    }
}

#[inline(always)]
pub fn float32(value: Scalar) -> Result<f32, Unfit> {
    match value {
        Scalar::Float(number) if (number as f32).is_infinite() && number.is_finite() => {
            Err(Unfit::Range)
        }
        Scalar::Float(number) => Ok(number as f32),
        Scalar::Float32(number) => Ok(number),
        Scalar::Int(number) => Ok(number as f32),
        Scalar::UInt(number) => Ok(number as f32),
        _ => parse(value, f32::is_infinite),
    }
}

#[inline(always)]
fn parse<F: fast_float2::FastFloat>(
    value: Scalar,
    is_infinite: impl Fn(F) -> bool,
) -> Result<F, Unfit> {
    let text = match value {
        Scalar::Number(text) => text,
        Scalar::Text(text) => text.trim_ascii(),
        Scalar::Bool(true) => b"1",
        Scalar::Bool(false) => b"0",
        _ => return Err(Unfit::Kind),
    };
    let number = fast_float2::parse(text).map_err(|_| Unfit::Kind)?;
    // Digits that parse as infinity have overflowed. The word "inf" is a valid value.
    if is_infinite(number) && text.iter().any(u8::is_ascii_digit) {
        return Err(Unfit::Range);
    }
    Ok(number)
}

/// The upper half of an `f32`, rounded to the nearest, and to even on a tie.
pub fn bfloat16(value: Scalar) -> Result<u16, Unfit> {
    let number = float32(value)?;
    let upper = (number.to_bits() >> 16) as u16;
    let lower = number.to_bits() as u16;
    if !number.is_finite() {
        return Ok(if number.is_nan() { upper | 0x40 } else { upper });
    }
    let round_up = match lower.cmp(&0x8000).then_with(|| compare_with_rounded(value, number)) {
        Ordering::Equal => upper % 2 == 1,
        side => side == Ordering::Greater,
    };
    let rounded = upper + u16::from(round_up);
    // Rounding up the largest finite value gives infinity.
    if rounded & 0x7fff == 0x7f80 { Err(Unfit::Range) } else { Ok(rounded) }
}

/// How the magnitude of `value` compares with that of the `f32` that it was rounded to.
#[cold]
fn compare_with_rounded(value: Scalar, rounded: f32) -> Ordering {
    match value {
        Scalar::Float32(_) => Ordering::Equal,
        Scalar::Float(number) => number.abs().total_cmp(&rounded.abs().into()),
        _ => {
            // No f32 has more than 149 decimal places, so these digits are exact.
            let text = super::text(value);
            let rounded = format!("{rounded:.149}");
            let both = Digits::parse(&text).zip(Digits::parse(rounded.as_bytes()));
            both.map_or(Ordering::Equal, |(value, rounded)| value.compare(&rounded))
        }
    }
}
