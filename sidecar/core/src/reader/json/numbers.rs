//! Parses JSON's scalars that have no quotes. Each function returns the value at the start of
//! `bytes`, and the length of its text.

use std::hint::select_unpredictable;

use crate::reader::{Malformed, Scalar};
use crate::simd;

/// Parses any number or word. This is the full parser, behind the shortcuts below.
pub fn unquoted(bytes: &[u8]) -> Result<(Scalar<'_>, usize), Malformed> {
    let sign_len = usize::from(bytes.first() == Some(&b'-'));
    let digits_end = |from: usize| {
        let digits = bytes.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
        if digits == 0 { Err(Malformed::Number) } else { Ok(from + digits) }
    };
    let Ok(whole_end) = digits_end(sign_len) else { return word(bytes) };
    let whole = &bytes[sign_len..whole_end];
    let mut end = whole_end;
    if let [b'0', _, ..] = whole {
        return Err(Malformed::Number);
    }
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        let has_sign = matches!(bytes.get(end + 1), Some(b'+' | b'-'));
        end = digits_end(end + 1 + usize::from(has_sign))?;
    }
    // Only a plain integer of up to 18 digits, which cannot overflow, is converted here. -0 stays
    // text too, so that a float column keeps its sign.
    if end > whole_end || whole.len() > 18 || bytes.starts_with(b"-0") {
        return Ok((Scalar::Number(&bytes[..end]), end));
    }
    let magnitude = whole.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    Ok((Scalar::Int(if sign_len == 1 { -magnitude } else { magnitude }), end))
}

/// Parses `null`, `true` and `false`, and the three words that Python writes for floats.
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

/// All the bytes that a shortcut may look at. The fixed size means that bounds are checked once.
pub type NumberWindow = [u8; 34];

/// The shortcut for a whole number of up to 15 digits, which may be negative only if `SIGNED`.
#[inline(always)]
pub fn integer<const SIGNED: bool>(bytes: &NumberWindow) -> Option<(i64, usize)> {
    // Counters and flags are often one digit.
    if let [digit @ b'0'..=b'9', b',' | b'}', ..] = *bytes {
        return Some((i64::from(digit - b'0'), 1));
    }
    let negative = SIGNED && bytes[0] == b'-';
    let len = first_end(ends(bytes, negative)?)?;
    let magnitude = whole(bytes, negative, len)?;
    // The last test declines -0, so that a float column keeps its sign.
    if bytes[len] == b'.' || is_exponent(bytes[len]) || magnitude < u64::from(negative) {
        return None;
    }
    Some((select_unpredictable(negative, -(magnitude as i64), magnitude as i64), len))
}

/// The shortcut for a number of up to 15 digits that has no exponent. Its digits and its power of
/// ten are then both exact in an `f64`, so one division gives the nearest value.
#[inline(always)]
pub fn float(bytes: &NumberWindow) -> Option<(f64, usize)> {
    const POWERS_OF_TEN: [i64; 16] = {
        let mut tens = [1; 16];
        let mut power = 1;
        while power < 16 {
            tens[power] = 10 * tens[power - 1];
            power += 1;
        }
        tens
    };
    let negative = bytes[0] == b'-';
    let ends = ends(bytes, negative)?;
    let mut len = first_end(ends)?;
    let whole = whole(bytes, negative, len)?;
    let mut magnitude = whole as i64 as f64;
    if bytes[len] == b'.' {
        let point = len;
        len = first_end(ends & (ends - 1))?;
        let places = len - point - 1;
        let fraction = value_of(bytes[point + 1..].first_chunk()?, places)?;
        let digits = whole as i64 * POWERS_OF_TEN[places] + fraction as i64;
        magnitude = digits as f64 / POWERS_OF_TEN[places] as f64;
    }
    let number = f64::from_bits(magnitude.to_bits() | u64::from(negative) << 63);
    (!is_exponent(bytes[len])).then_some((number, len))
}

#[inline(always)]
fn is_exponent(byte: u8) -> bool {
    byte | 0x20 == b'e'
}

/// Sets bit `i` if byte `i + 1` is no digit. `None` unless the first byte is a digit or the sign.
///
/// One look thus finds where both parts of a number end, and it need not wait for the sign.
#[inline(always)]
fn ends(bytes: &NumberWindow, negative: bool) -> Option<u32> {
    let ends = simd::non_digits(bytes[1..].first_chunk()?);
    (negative | bytes[0].is_ascii_digit()).then_some(ends)
}

/// The offset of the first of some [`ends`], if that was seen.
#[inline(always)]
fn first_end(ends: u32) -> Option<usize> {
    Some(1 + ends.trailing_zeros() as usize).filter(|end| *end <= 16)
}

/// The value of the digits between any sign and `end`. Declines a leading zero before other digits,
/// which JSON forbids.
#[inline(always)]
fn whole(bytes: &NumberWindow, negative: bool, end: usize) -> Option<u64> {
    let digits = bytes[usize::from(negative)..].first_chunk()?;
    let count = end - usize::from(negative);
    value_of(digits, count).filter(|_| digits[0] != b'0' || count == 1)
}

/// The value of the `count` digits that begin `block`, if they are one to 15.
#[inline(always)]
fn value_of(block: &[u8; 16], count: usize) -> Option<u64> {
    let word = |at: usize| block[at..].first_chunk().map(|eight| u64::from_le_bytes(*eight));
    // Shifting digits to the top of a word drops what follows them, and leaves leading zeros.
    Some(match count {
        1..=8 => eight_digits(word(0)? << (64 - 8 * count)),
        9..=15 => {
            eight_digits(word(0)? << (128 - 8 * count)) * 100_000_000
                + eight_digits(word(count - 8)?)
        }
        _ => return None,
    })
}

/// The value of eight ASCII digits, the first in the lowest byte. Each step joins neighbours:
/// digits into pairs, pairs into fours, and fours into the result.
#[inline(always)]
fn eight_digits(word: u64) -> u64 {
    let pairs = (word & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8;
    let fours = (pairs & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
    (fours & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_agree_with_the_full_reader_and_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut taken = 0;
        for _ in 0..200_000 {
            let mut text: Vec<u8> =
                (0..random.usize(1..22)).map(|_| random.u8(b'0'..=b'9')).collect();
            for _ in 0..random.u8(..3) {
                text.insert(random.usize(..text.len()), *random.choice(b"..--e/:\xff").unwrap());
            }
            text.extend(b",123456789012345678901234567890123");
            let window = text.first_chunk().unwrap();
            for (number, len) in integer::<true>(window).into_iter().chain(integer::<false>(window))
            {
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
