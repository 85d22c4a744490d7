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

/// What was cut from a number to make it whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Nothing,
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
                // Far beyond any type's range, and far from overflow.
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

    /// The magnitude times ten to the `scale`, cut to a whole number. `None` if that overflows.
    pub fn scaled(&self, scale: i64) -> Option<(U256, Cut)> {
        let wide = |sum: U256, digit: u8| sum.checked_mul(U256::new(10))?.checked_add(digit.into());
        let narrow = self.scaled_narrow(scale).map(|(magnitude, cut)| (magnitude.into(), cut));
        narrow.or_else(|| self.fold(scale, wide))
    }

    fn scaled_narrow(&self, scale: i64) -> Option<(u128, Cut)> {
        self.fold(scale, |sum: u128, digit| sum.checked_mul(10)?.checked_add(digit.into()))
    }

    #[inline(always)]
    fn fold<N: Copy + Default + PartialEq>(
        &self,
        scale: i64,
        append: impl Fn(N, u8) -> Option<N>,
    ) -> Option<(N, Cut)> {
        let point = self.whole.len() as i64 + self.exponent + scale;
        let (mut magnitude, mut cut) = (N::default(), Cut::Nothing);
        for (place, digit) in (0..).zip(self.digits()) {
            if place < point {
                magnitude = append(magnitude, digit)?;
            } else if digit > 0 {
                cut = if place == point && digit >= 5 { Cut::HalfOrMore } else { Cut::UnderHalf };
                break;
            }
        }
        // Anything but zero soon overflows, which bounds this.
        if magnitude != N::default() {
            for _ in (self.whole.len() + self.fraction.len()) as i64..point {
                magnitude = append(magnitude, 0)?;
            }
        }
        Some((magnitude, cut))
    }

    /// The number times ten to the `scale`, rounded down.
    pub fn floor(&self, scale: i64) -> Option<i128> {
        let (magnitude, cut) = self.scaled_narrow(scale)?;
        let magnitude = i128::try_from(magnitude).ok()?;
        Some(if self.negative { -magnitude - i128::from(cut != Cut::Nothing) } else { magnitude })
    }

    /// Compares the magnitudes of two numbers that are not zero.
    pub fn compare(&self, other: &Digits) -> Ordering {
        let normal = |number: &Digits| {
            let zeros = number.digits().take_while(|digit| *digit == 0).count();
            let mut digits: Vec<_> = number.digits().skip(zeros).collect();
            while digits.pop_if(|digit| *digit == 0).is_some() {}
            (number.whole.len() as i64 + number.exponent - zeros as i64, digits)
        };
        normal(self).cmp(&normal(other))
    }
}

fn take_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

pub fn take_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
