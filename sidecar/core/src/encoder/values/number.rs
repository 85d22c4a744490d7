//! Integers and decimals.

use std::borrow::Cow;
use std::sync::LazyLock;

use ethnum::U256;

use super::digits::{Cut, Digits};
use super::{Unfit, write_int};
use crate::reader::{Scalar, Ticks};

/// The text of a number, or text that may be one. A float gives its shortest digits.
#[inline]
pub fn spelt(value: Scalar<'_>) -> Result<Cow<'_, [u8]>, Unfit> {
    match value {
        Scalar::Number(text) | Scalar::Text(text) => Ok(text.into()),
        Scalar::Int(_) | Scalar::UInt(_) | Scalar::Float(_) | Scalar::Float32(_) => {
            Ok(super::text(value))
        }
        _ => Err(Unfit::Kind),
    }
}

/// Whether a whole number is negative, and its magnitude.
fn exact(value: Scalar) -> Result<(bool, U256), Unfit> {
    match value {
        Scalar::Int(number) => Ok((number < 0, number.unsigned_abs().into())),
        Scalar::UInt(number) => Ok((false, number.into())),
        Scalar::Float32(number) => exact(Scalar::Float(number.into())),
        Scalar::Float(number) if !number.is_finite() => Err(Unfit::Kind),
        Scalar::Float(number) if number.fract() != 0.0 => Err(Unfit::Fraction),
        // Its shortest digits would be another integer than the one that it is.
        Scalar::Float(number) => exact(Scalar::Number(format!("{number:.0}").as_bytes())),
        Scalar::Number(text) | Scalar::Text(text) => {
            let digits = Digits::parse(text).ok_or(Unfit::Kind)?;
            match digits.scaled(0).ok_or(Unfit::Range)? {
                (magnitude, Cut::Nothing) => Ok((digits.negative, magnitude)),
                _ => Err(Unfit::Fraction),
            }
        }
        _ => Err(Unfit::Kind),
    }
}

/// A whole number that fits an `i64`.
pub fn whole(value: Scalar) -> Result<i64, Unfit> {
    let (negative, magnitude) = exact(value)?;
    let magnitude = i128::try_from(magnitude).map_err(|_| Unfit::Range)?;
    (if negative { -magnitude } else { magnitude }).try_into().map_err(|_| Unfit::Range)
}

fn write_wide(negative: bool, magnitude: U256, width: usize, out: &mut Vec<u8>) {
    let bits = if negative { magnitude.wrapping_neg() } else { magnitude };
    match width {
        ..=16 => write_int(bits.as_i128(), width, out),
        _ => out.extend_from_slice(&bits.to_le_bytes()),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Int {
    /// The part of the range that 64 bits can reach, which is all that the usual value needs.
    least: i64,
    most: i64,
    most_unsigned: u64,
    bits: u32,
    pub signed: bool,
}

impl Int {
    pub fn new(bits: u32, signed: bool) -> Self {
        let most = i64::MAX >> 63_u32.saturating_sub(bits - u32::from(signed));
        let most_unsigned = u64::MAX >> 64_u32.saturating_sub(bits - u32::from(signed));
        Self { least: if signed { !most } else { 0 }, most, most_unsigned, bits, signed }
    }

    #[inline]
    pub fn width(self) -> usize {
        self.bits as usize / 8
    }

    /// The width, if `number` fits.
    #[inline(always)]
    pub fn width_of(&self, number: i64) -> Option<usize> {
        (self.least <= number && number <= self.most).then_some(self.width())
    }

    #[inline(always)]
    pub fn write_i64(self, number: i64, out: &mut Vec<u8>) -> Result<(), Unfit> {
        write_int(number.into(), self.width_of(number).ok_or(Unfit::Range)?, out);
        Ok(())
    }

    #[inline(always)]
    pub fn write_u64(self, number: u64, out: &mut Vec<u8>) -> Result<(), Unfit> {
        if number > self.most_unsigned {
            return Err(Unfit::Range);
        }
        write_int(number.into(), self.width(), out);
        Ok(())
    }

    /// A date or time gives its count, in the unit that its source keeps it in.
    pub fn write(self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let (negative, magnitude) = match value {
            Scalar::Int(count)
            | Scalar::Date(count)
            | Scalar::Instant(Ticks { count, .. })
            | Scalar::Clock(Ticks { count, .. }) => return self.write_i64(count, out),
            Scalar::UInt(number) => return self.write_u64(number, out),
            Scalar::Bool(flag) => return self.write_i64(flag.into(), out),
            _ => exact(value)?,
        };
        let most = U256::MAX >> (256 - self.bits + u32::from(self.signed));
        let fits = match (negative, self.signed) {
            (false, _) => magnitude <= most,
            (true, true) => magnitude <= most + 1,
            (true, false) => magnitude == 0,
        };
        fits.then(|| write_wide(negative, magnitude, self.width(), out)).ok_or(Unfit::Range)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    pub precision: u32,
    pub scale: u32,
}

static TENS: LazyLock<[U256; 77]> =
    LazyLock::new(|| std::array::from_fn(|power| U256::new(10).pow(power as u32)));

impl Decimal {
    pub fn width(self) -> usize {
        match self.precision {
            ..=9 => 4,
            10..=18 => 8,
            19..=38 => 16,
            _ => 32,
        }
    }

    pub fn write(self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let (negative, magnitude) = match value {
            Scalar::Int(number) => {
                (number < 0, TENS[self.scale as usize].checked_mul(number.unsigned_abs().into()))
            }
            _ => {
                let text = spelt(value)?;
                let digits = Digits::parse(&text).ok_or(Unfit::Kind)?;
                let round =
                    |(whole, cut): (U256, _)| whole.checked_add((cut == Cut::HalfOrMore).into());
                (digits.negative, digits.scaled(self.scale.into()).and_then(round))
            }
        };
        let fits = |magnitude: &U256| *magnitude < TENS[self.precision as usize];
        write_wide(negative, magnitude.filter(fits).ok_or(Unfit::Range)?, self.width(), out);
        Ok(())
    }
}
