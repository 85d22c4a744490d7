//! Exact arithmetic on a number's text, so that nothing passes through a float.

use std::cmp::Ordering;

use ethnum::U256;

/// A decimal number: `whole.fraction` times ten to the `exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Digits<'a> {
    pub negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

/// The size of the fraction that was dropped from a number to make it whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remainder {
    Zero,
    UnderHalf,
    HalfOrMore,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = take_sign(text.trim_ascii());
        let (whole, rest) = take_digits(text);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), take_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = take_sign(rest);
                let (digits @ [_, ..], []) = take_digits(rest) else { return None };
                // The cap is far beyond any type's range, and far too small to overflow.
                let add = |sum: i64, digit: &u8| (sum * 10 + i64::from(digit - b'0')).min(1 << 40);
                digits.iter().fold(0, add) * if negative { -1 } else { 1 }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    /// The magnitude times ten to the `scale`, truncated to a whole number. `None` if that
    /// overflows.
    pub fn scaled(&self, scale: i64) -> Option<(U256, Remainder)> {
        let wide = |sum: U256, digit: u8| sum.checked_mul(U256::new(10))?.checked_add(digit.into());
        let narrow =
            self.scaled_narrow(scale).map(|(magnitude, remainder)| (magnitude.into(), remainder));
        narrow.or_else(|| self.fold(scale, wide))
    }

    /// [`Self::scaled`] in 128 bits, which is faster and holds most numbers.
    fn scaled_narrow(&self, scale: i64) -> Option<(u128, Remainder)> {
        self.fold(scale, |sum: u128, digit| sum.checked_mul(10)?.checked_add(digit.into()))
    }

    /// Builds the scaled magnitude. `append` adds one digit to a number, or gives `None` on
    /// overflow.
    #[inline(always)]
    fn fold<N: Copy + Default + PartialEq>(
        &self,
        scale: i64,
        append: impl Fn(N, u8) -> Option<N>,
    ) -> Option<(N, Remainder)> {
        let point = self.whole.len() as i64 + self.exponent + scale;
        let mut magnitude = N::default();
        let mut remainder = Remainder::Zero;
        for (place, digit) in (0..).zip(self.digits()) {
            if place < point {
                magnitude = append(magnitude, digit)?;
            } else if digit > 0 {
                remainder = if place == point && digit >= 5 {
                    Remainder::HalfOrMore
                } else {
                    Remainder::UnderHalf
                };
                break;
            }
        }
        // Adds the trailing zeros. Any magnitude but zero soon overflows, which bounds the loop.
        if magnitude != N::default() {
            for _ in (self.whole.len() + self.fraction.len()) as i64..point {
                magnitude = append(magnitude, 0)?;
            }
        }
        Some((magnitude, remainder))
    }

    /// The number times ten to the `scale`, rounded down.
    pub fn floor(&self, scale: i64) -> Option<i128> {
        let (magnitude, remainder) = self.scaled_narrow(scale)?;
        let magnitude = i128::try_from(magnitude).ok()?;
        Some(if self.negative {
            -magnitude - i128::from(remainder != Remainder::Zero)
        } else {
            magnitude
        })
    }

    /// Compares the magnitudes of two numbers that are not zero.
    pub fn compare(&self, other: &Digits) -> Ordering {
        // The place of the first significant digit, and then the significant digits.
        let normal = |number: &Digits| {
            let zeros = number.digits().take_while(|digit| *digit == 0).count();
            let mut digits: Vec<_> = number.digits().skip(zeros).collect();
            while digits.pop_if(|digit| *digit == 0).is_some() {}
            (number.whole.len() as i64 + number.exponent - zeros as i64, digits)
        };
        normal(self).cmp(&normal(other))
    }
}

/// Splits off a sign, and says whether it is a minus.
fn take_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

/// Splits `text` after its leading digits.
pub fn take_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
