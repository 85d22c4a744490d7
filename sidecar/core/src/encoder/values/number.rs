//! The rules for integers and decimals.

use std::borrow::Cow;
use std::sync::LazyLock;

use ethnum::U256;

use super::digits::{Digits, Remainder};
use super::{Unfit, write_int};
use crate::reader::{Scalar, Ticks};
use crate::simd;

/// The text to parse as a number. A float gives its shortest digits, and text is passed on as it
/// is.
#[inline]
pub fn numeric_text(value: Scalar<'_>) -> Result<Cow<'_, [u8]>, Unfit> {
    match value {
        Scalar::Number(text) | Scalar::Text(text) => Ok(text.into()),
        Scalar::Int(_) | Scalar::UInt(_) | Scalar::Float(_) | Scalar::Float32(_) => {
            Ok(super::text(value))
        }
        _ => Err(Unfit::Kind),
    }
}

/// Whether a whole number is negative, and its magnitude.
fn sign_and_magnitude(value: Scalar) -> Result<(bool, U256), Unfit> {
    match value {
        Scalar::Int(number) => Ok((number < 0, number.unsigned_abs().into())),
        Scalar::UInt(number) => Ok((false, number.into())),
        Scalar::Float32(number) => sign_and_magnitude(Scalar::Float(number.into())),
        Scalar::Float(number) if !number.is_finite() => Err(Unfit::Kind),
        Scalar::Float(number) if number.fract() != 0.0 => Err(Unfit::Fraction),
        // A large float's shortest digits spell a different integer, so all its digits are printed.
        Scalar::Float(number) => {
            sign_and_magnitude(Scalar::Number(format!("{number:.0}").as_bytes()))
        }
        Scalar::Number(text) | Scalar::Text(text) => {
            let digits = Digits::parse(text).ok_or(Unfit::Kind)?;
            match digits.scaled(0).ok_or(Unfit::Range)? {
                (magnitude, Remainder::Zero) => Ok((digits.negative, magnitude)),
                _ => Err(Unfit::Fraction),
            }
        }
        _ => Err(Unfit::Kind),
    }
}

/// Reads `value` as a whole number that fits an `i64`.
pub fn whole(value: Scalar) -> Result<i64, Unfit> {
    let (negative, magnitude) = sign_and_magnitude(value)?;
    let magnitude = i128::try_from(magnitude).map_err(|_| Unfit::Range)?;
    let number = if negative { -magnitude } else { magnitude };
    number.try_into().map_err(|_| Unfit::Range)
}

fn write_wide(negative: bool, magnitude: U256, width: usize, out: &mut Vec<u8>) {
    let bits = if negative { magnitude.wrapping_neg() } else { magnitude };
    match width {
        ..=16 => write_int(bits.as_i128(), width, out),
        _ => out.extend_from_slice(&bits.to_le_bytes()),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct IntRule {
    /// The type's range, clamped to 64 bits. The fast path needs no more.
    min: i64,
    max: i64,
    max_unsigned: u64,
    bits: u32,
    pub signed: bool,
}

impl IntRule {
    pub fn new(bits: u32, signed: bool) -> Self {
        let max = i64::MAX >> 63_u32.saturating_sub(bits - u32::from(signed));
        let max_unsigned = u64::MAX >> 64_u32.saturating_sub(bits - u32::from(signed));
        Self { min: if signed { !max } else { 0 }, max, max_unsigned, bits, signed }
    }

    #[inline]
    pub fn width(self) -> usize {
        self.bits as usize / 8
    }

    /// The type's width in bytes, or `None` if `number` does not fit.
    #[inline(always)]
    fn width_of(&self, number: i64) -> Option<usize> {
        (self.min <= number && number <= self.max).then_some(self.width())
    }

    #[inline(always)]
    fn width_of_unsigned(&self, number: u64) -> Option<usize> {
        (number <= self.max_unsigned).then_some(self.width())
    }

    /// The fast path, which calls no function. `None` leaves the number to [`Self::write`], also if `out`
    /// would have to grow.
    #[inline(always)]
    pub fn put_i64(&self, number: i64, out: &mut Vec<u8>) -> Option<()> {
        simd::append(out, &number.to_le_bytes(), self.width_of(number)?).map(drop)
    }

    /// As [`Self::put_i64`].
    #[inline(always)]
    pub fn put_u64(&self, number: u64, out: &mut Vec<u8>) -> Option<()> {
        simd::append(out, &number.to_le_bytes(), self.width_of_unsigned(number)?).map(drop)
    }

    #[inline(always)]
    pub fn write_i64(self, number: i64, out: &mut Vec<u8>) -> Result<(), Unfit> {
        write_int(number.into(), self.width_of(number).ok_or(Unfit::Range)?, out);
        Ok(())
    }

    #[inline(always)]
    fn write_u64(self, number: u64, out: &mut Vec<u8>) -> Result<(), Unfit> {
        write_int(number.into(), self.width_of_unsigned(number).ok_or(Unfit::Range)?, out);
        Ok(())
    }

    /// Appends `value`. A date or time is stored as its count, in the unit of its source.
    pub fn write(self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let (negative, magnitude) = match value {
            Scalar::Int(count)
            | Scalar::Date(count)
            | Scalar::Instant(Ticks { count, .. })
            | Scalar::Clock(Ticks { count, .. }) => return self.write_i64(count, out),
            Scalar::UInt(number) => return self.write_u64(number, out),
            Scalar::Bool(flag) => return self.write_i64(flag.into(), out),
            _ => sign_and_magnitude(value)?,
        };
        let max = U256::MAX >> (256 - self.bits + u32::from(self.signed));
        let fits = match (negative, self.signed) {
            (false, _) => magnitude <= max,
            (true, true) => magnitude <= max + 1,
            (true, false) => magnitude == 0,
        };
        if !fits {
            return Err(Unfit::Range);
        }
        write_wide(negative, magnitude, self.width(), out);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DecimalRule {
    pub precision: u32,
    pub scale: u32,
}

static POWERS_OF_TEN: LazyLock<[U256; 77]> =
    LazyLock::new(|| std::array::from_fn(|power| U256::new(10).pow(power as u32)));

impl DecimalRule {
    pub fn width(self) -> usize {
        match self.precision {
            ..=9 => 4,
            10..=18 => 8,
            19..=38 => 16,
            _ => 32,
        }
    }

    /// Appends `value`, rounded half away from zero to the column's scale.
    pub fn write(self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let (negative, magnitude) = match value {
            Scalar::Int(number) => (
                number < 0,
                POWERS_OF_TEN[self.scale as usize].checked_mul(number.unsigned_abs().into()),
            ),
            _ => {
                let text = numeric_text(value)?;
                let digits = Digits::parse(&text).ok_or(Unfit::Kind)?;
                let round = |(whole, remainder): (U256, _)| {
                    whole.checked_add((remainder == Remainder::HalfOrMore).into())
                };
                (digits.negative, digits.scaled(self.scale.into()).and_then(round))
            }
        };
        let fits = |magnitude: &U256| *magnitude < POWERS_OF_TEN[self.precision as usize];
        write_wide(negative, magnitude.filter(fits).ok_or(Unfit::Range)?, self.width(), out);
        Ok(())
    }
}
