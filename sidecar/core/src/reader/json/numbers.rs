//! JSON's scalars that have no quotes. Each function gives the value that begins `bytes`, and its
//! length.

use std::hint::select_unpredictable;

use crate::reader::{Malformed, Scalar};
use crate::simd;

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
pub type Window = [u8; 34];

/// A whole number of up to 15 digits. Without `SIGNED` it takes none that has a sign.
#[inline(always)]
pub fn integer<const SIGNED: bool>(bytes: &Window) -> Option<(i64, usize)> {
    let negative = SIGNED && bytes[0] == b'-';
    let (magnitude, len) = whole(bytes, negative)?;
    // -0 keeps its sign for a float.
    if bytes[len] == b'.' || is_exponent(bytes[len]) || magnitude < u64::from(negative) {
        return None;
    }
    Some((select_unpredictable(negative, -(magnitude as i64), magnitude as i64), len))
}

/// A number of up to 15 digits that has no exponent. Its digits and its power of ten are then both
/// exact in an `f64`, so one division gives the nearest value.
#[inline(always)]
pub fn float(bytes: &Window) -> Option<(f64, usize)> {
    const TENS: [i64; 16] = {
        let (mut tens, mut power) = ([1; 16], 1);
        while power < 16 {
            (tens[power], power) = (10 * tens[power - 1], power + 1);
        }
        tens
    };
    let negative = bytes[0] == b'-';
    let (whole, mut len) = whole(bytes, negative)?;
    let mut magnitude = whole as i64 as f64;
    if bytes[len] == b'.' {
        let (fraction, places) = decimal(bytes[len + 1..].first_chunk()?)?;
        if len + places > 15 {
            return None;
        }
        magnitude = (whole as i64 * TENS[places] + fraction as i64) as f64 / TENS[places] as f64;
        len += 1 + places;
    }
    let number = f64::from_bits(magnitude.to_bits() | u64::from(negative) << 63);
    (!is_exponent(bytes[len])).then_some((number, len))
}

#[inline(always)]
fn is_exponent(byte: u8) -> bool {
    byte | 0x20 == b'e'
}

/// The digits after any sign, and where they end.
#[inline(always)]
fn whole(bytes: &Window, negative: bool) -> Option<(u64, usize)> {
    let digits = bytes[usize::from(negative)..].first_chunk()?;
    let (magnitude, count) = decimal(digits)?;
    (digits[0] != b'0' || count == 1).then_some((magnitude, usize::from(negative) + count))
}

/// The value and count of the one to 15 digits that begin `block`.
#[inline(always)]
fn decimal(block: &[u8; 16]) -> Option<(u64, usize)> {
    let word = |at: usize| block[at..].first_chunk().map(|eight| u64::from_le_bytes(*eight));
    let count = simd::non_digits(block).trailing_zeros() as usize;
    // Shifting digits to the top of a word drops what follows them, and leaves leading zeros.
    let value = match count {
        1..=8 => eight_digits(word(0)? << (64 - 8 * count)),
        9..=15 => {
            eight_digits(word(0)? << (128 - 8 * count)) * 100_000_000
                + eight_digits(word(count - 8)?)
        }
        _ => return None,
    };
    Some((value, count))
}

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
        let (mut random, mut taken) = (fastrand::Rng::with_seed(6), 0);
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
