//! Exact arithmetic on a number's text, so that nothing passes through a float.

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

    /// The magnitude times ten to the `scale`, cut to a whole number. `None` if that overflows.
    pub fn scaled(&self, scale: i64) -> Option<(u128, Cut)> {
        let digits = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let point = self.whole.len() as i64 + self.exponent + scale;
        let (mut magnitude, mut cut) = (0_u128, Cut::Nothing);
        for (place, digit) in (0..).zip(digits) {
            if place < point {
                magnitude = magnitude.checked_mul(10)?.checked_add(digit.into())?;
            } else if digit > 0 {
                cut = if place == point && digit >= 5 { Cut::HalfOrMore } else { Cut::UnderHalf };
                break;
            }
        }
        let zeros = point - (self.whole.len() + self.fraction.len()) as i64;
        if magnitude > 0 && zeros > 0 {
            magnitude = magnitude.checked_mul(10_u128.checked_pow(zeros.try_into().ok()?)?)?;
        }
        Some((magnitude, cut))
    }

    /// The number times ten to the `scale`, rounded down.
    pub fn floor(&self, scale: i64) -> Option<i128> {
        let (magnitude, cut) = self.scaled(scale)?;
        let magnitude = i128::try_from(magnitude).ok()?;
        Some(if self.negative { -magnitude - i128::from(cut != Cut::Nothing) } else { magnitude })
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
