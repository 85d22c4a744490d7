//! JSON's scalars that have no quotes. Each function gives the value that begins `bytes`, and its
//! length.

use crate::reader::{Malformed, Scalar};

const TENS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

pub fn unquoted(bytes: &[u8]) -> Result<(Scalar<'_>, usize), Malformed> {
    let sign = usize::from(bytes.first() == Some(&b'-'));
    let digits_end = |from: usize| {
        let digits = bytes.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
        if digits == 0 { Err(Malformed::Number) } else { Ok(from + digits) }
    };
    let Ok(whole_end) = digits_end(sign) else { return word(bytes) };
    let (whole, mut end) = (&bytes[sign..whole_end], whole_end);
    if let [b'0', _, ..] = whole {
        return Err(Malformed::Number);
    }
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        end = digits_end(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    // Eighteen digits cannot overflow, and -0 keeps its sign for a float.
    if end > whole_end || whole.len() > 18 || bytes.starts_with(b"-0") {
        return Ok((Scalar::Number(&bytes[..end]), end));
    }
    let magnitude = whole.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    Ok((Scalar::Int(if sign == 1 { -magnitude } else { magnitude }), end))
}

/// Besides JSON's three words, the three that Python writes for floats.
fn word(bytes: &[u8]) -> Result<(Scalar<'_>, usize), Malformed> {
    match bytes {
        [b'n', b'u', b'l', b'l', ..] => Ok((Scalar::Null, 4)),
        [b't', b'r', b'u', b'e', ..] => Ok((Scalar::Bool(true), 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok((Scalar::Bool(false), 5)),
        _ => [&b"NaN"[..], b"Infinity", b"-Infinity"]
            .into_iter()
            .find(|word| bytes.starts_with(word))
            .map(|word| (Scalar::Number(word), word.len()))
            .ok_or(Malformed::Value),
    }
}

/// Room for all that the shortcuts look at, so that its bounds are checked once.
pub type Window = [u8; 25];

/// A whole number of up to 15 digits.
#[inline(always)]
pub fn integer(bytes: &Window) -> Option<(i64, usize)> {
    let (negative, magnitude, len) = whole(bytes)?;
    let is_float = matches!(bytes.get(len)?, b'.' | b'e' | b'E') || negative && magnitude == 0;
    (!is_float).then_some((if negative { -(magnitude as i64) } else { magnitude as i64 }, len))
}

/// A number of up to 15 digits, with at most 7 after its point and no exponent. Its digits and its
/// power of ten are then both exact in an `f64`, so one division gives the nearest value.
#[inline(always)]
pub fn float(bytes: &Window) -> Option<(f64, usize)> {
    let (negative, mut digits, mut len) = whole(bytes)?;
    let mut places = 0;
    if bytes.get(len) == Some(&b'.') {
        let (fraction, count @ 1..8) = eight_digits(bytes.get(len + 1..)?)? else { return None };
        if len + count > 15 {
            return None;
        }
        (digits, places, len) = (digits * TENS[count] + fraction, count, len + 1 + count);
    }
    let magnitude = digits as i64 as f64 / TENS[places] as i64 as f64;
    (!matches!(bytes.get(len)?, b'e' | b'E'))
        .then_some((if negative { -magnitude } else { magnitude }, len))
}

#[inline(always)]
fn whole(bytes: &Window) -> Option<(bool, u64, usize)> {
    let negative = bytes.first() == Some(&b'-');
    let digits = bytes.get(usize::from(negative)..)?;
    let (mut magnitude, mut count) = eight_digits(digits)?;
    if count == 8 {
        let (low, more @ ..8) = eight_digits(digits.get(8..)?)? else { return None };
        (magnitude, count) = (magnitude * TENS[more] + low, 8 + more);
    }
    let valid = count == 1 || count > 1 && digits[0] != b'0';
    valid.then_some((negative, magnitude, usize::from(negative) + count))
}

/// The value and count of the digits that begin the next eight bytes, without a branch on either.
#[inline(always)]
fn eight_digits(bytes: &[u8]) -> Option<(u64, usize)> {
    const ONES: u64 = u64::MAX / 0xff;
    let word = u64::from_le_bytes(*bytes.first_chunk()?) ^ (ONES * u64::from(b'0'));
    let others = (word.wrapping_add(ONES * 0x76) | word) & (ONES << 7);
    let count = others.trailing_zeros() / 8;
    // Shifting the digits to the top drops what follows them and leaves leading zeros.
    let digits = word.unbounded_shl(64 - 8 * count);
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_agree_with_the_full_reader_and_the_standard_library() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(6), 0);
        for _ in 0..200_000 {
            let mut text: Vec<u8> =
                (0..random.usize(1..22)).map(|_| random.u8(b'0'..=b'9')).collect();
            for _ in 0..random.u8(..3) {
                text.insert(random.usize(..text.len()), *random.choice(b"..--e/:\xff").unwrap());
            }
            text.extend(b",123456789012345678901234");
            let window = text.first_chunk().unwrap();
            if let Some((number, len)) = integer(window) {
                assert_eq!(unquoted(&text), Ok((Scalar::Int(number), len)));
            }
            if let Some((number, len)) = float(window) {
                assert_eq!(unquoted(&text).map(|(_, len)| len), Ok(len));
                let nearest: f64 = str::from_utf8(&text[..len]).unwrap().parse().unwrap();
                assert_eq!(number.to_bits(), nearest.to_bits());
                taken += 1;
            }
        }
        assert!(taken > 50_000);
    }
}
