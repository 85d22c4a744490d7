//! Integers, floats and decimals.

use super::digits::{Cut, Digits};
use super::{Unfit, write_int};
use crate::reader::Scalar;

#[derive(Clone, Copy, Debug)]
pub struct Int {
    /// The part of the range that an `i64` can reach, which is all that the usual value needs.
    least: i64,
    most: i64,
    bits: u32,
    signed: bool,
}

impl Int {
    pub fn new(bits: u32, signed: bool) -> Self {
        let most = i64::MAX >> 63_u32.saturating_sub(bits - u32::from(signed));
        Self { least: if signed { !most } else { 0 }, most, bits, signed }
    }

    pub fn width(self) -> usize {
        self.bits as usize / 8
    }

    #[inline(always)]
    pub fn write_i64(self, number: i64, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let fits = (self.least..=self.most).contains(&number);
        fits.then(|| write_int(number.into(), self.width(), out)).ok_or(Unfit::Range)
    }

    pub fn write(self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let number = match value {
            Scalar::Int(number) => return self.write_i64(number, out),
            Scalar::Bool(flag) => flag.into(),
            Scalar::Number(text) | Scalar::Text(text) => self.parse(text)?,
            _ => return Err(Unfit::Kind),
        };
        write_int(number, self.width(), out);
        Ok(())
    }

    /// Gives the value's bits: the upper half of `UInt128` comes back negative.
    pub fn parse(self, text: &[u8]) -> Result<i128, Unfit> {
        let digits = Digits::parse(text).ok_or(Unfit::Kind)?;
        let (magnitude, Cut::Nothing) = digits.scaled(0).ok_or(Unfit::Range)? else {
            return Err(Unfit::Fraction);
        };
        let most = u128::MAX >> (128 - self.bits + u32::from(self.signed));
        match (digits.negative, self.signed) {
            (false, _) if magnitude <= most => Ok(magnitude as i128),
            (true, true) if magnitude <= most + 1 => Ok((magnitude as i128).wrapping_neg()),
            (true, false) if magnitude == 0 => Ok(0),
            _ => Err(Unfit::Range),
        }
    }
}

#[inline(always)]
pub fn float64(value: Scalar) -> Result<f64, Unfit> {
    float(value, |number| number as f64, f64::is_infinite)
}

#[inline(always)]
pub fn float32(value: Scalar) -> Result<f32, Unfit> {
    float(value, |number| number as f32, f32::is_infinite)
}

/// Each width is rounded from the source once; going through the wider would round twice.
#[inline(always)]
fn float<F: fast_float2::FastFloat>(
    value: Scalar,
    from_int: impl Fn(i64) -> F,
    is_infinite: impl Fn(F) -> bool,
) -> Result<F, Unfit> {
    let text = match value {
        Scalar::Number(text) => text,
        Scalar::Text(text) => text.trim_ascii(),
        Scalar::Int(number) => return Ok(from_int(number)),
        Scalar::Bool(flag) => return Ok(from_int(flag.into())),
        _ => return Err(Unfit::Kind),
    };
    let number = fast_float2::parse(text).map_err(|_| Unfit::Kind)?;
    if is_infinite(number) && text.iter().any(u8::is_ascii_digit) {
        return Err(Unfit::Range);
    }
    Ok(number)
}

#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    pub precision: u32,
    pub scale: u32,
}

impl Decimal {
    pub fn width(self) -> usize {
        match self.precision {
            ..=9 => 4,
            10..=18 => 8,
            _ => 16,
        }
    }

    pub fn write(self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let (negative, magnitude) = match value {
            Scalar::Int(number) => {
                (number < 0, u128::from(number.unsigned_abs()).checked_mul(10_u128.pow(self.scale)))
            }
            Scalar::Number(text) | Scalar::Text(text) => {
                let digits = Digits::parse(text).ok_or(Unfit::Kind)?;
                let round =
                    |(whole, cut): (u128, _)| whole.checked_add((cut == Cut::HalfOrMore).into());
                (digits.negative, digits.scaled(self.scale.into()).and_then(round))
            }
            _ => return Err(Unfit::Kind),
        };
        let fits = |magnitude: &u128| *magnitude < 10_u128.pow(self.precision);
        let magnitude = magnitude.filter(fits).ok_or(Unfit::Range)? as i128;
        write_int(if negative { -magnitude } else { magnitude }, self.width(), out);
        Ok(())
    }
}
