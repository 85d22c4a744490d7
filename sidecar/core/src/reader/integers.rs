//! Little-endian integers, and the decimals that binary formats keep in them.

use std::io::Write;

use ethnum::I256;

/// Reads an unsigned integer of one, two, four or eight bytes.
#[inline(always)]
pub fn unsigned(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word)),
    }
}

/// Reads a signed integer of one, two, four or eight bytes.
#[inline(always)]
pub fn signed(bytes: &[u8]) -> i64 {
    let spare_bits = 64 - 8 * bytes.len().clamp(1, 8);
    (unsigned(bytes) << spare_bits) as i64 >> spare_bits
}

/// Extends the integer in `bytes` to `N` bytes: with its sign if it is `signed`, or else with
/// zeros.
#[inline(always)]
pub fn widened<const N: usize>(bytes: &[u8], signed: bool) -> [u8; N] {
    let negative = signed && bytes.last().is_some_and(|byte| *byte >= 0x80);
    let mut wide = [if negative { 0xff } else { 0 }; N];
    let len = bytes.len().min(N);
    wide[..len].copy_from_slice(&bytes[..len]);
    wide
}

/// Reads a signed integer of up to 32 bytes.
pub fn wide(bytes: &[u8]) -> I256 {
    I256::from_le_bytes(widened(bytes, true))
}

/// Replaces the contents of `out` with the text of `number` / 10^`scale`, and returns that text.
pub fn decimal(number: I256, scale: i8, out: &mut Vec<u8>) -> &[u8] {
    out.clear();
    match i128::try_from(number) {
        Ok(number) => out.extend(itoa::Buffer::new().format(number).bytes()),
        // Writing to a vector cannot fail.
        Err(_) => drop(write!(out, "{number}")),
    }
    let sign_len = usize::from(number < 0);
    let places = usize::from(scale.unsigned_abs());
    if scale > 0 {
        let zeros = (sign_len + places + 1).saturating_sub(out.len());
        out.splice(sign_len..sign_len, std::iter::repeat_n(b'0', zeros));
        out.insert(out.len() - places, b'.');
    } else if number != 0 {
        out.resize(out.len() + places, b'0');
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_places_the_point() {
        let text = |number, scale| String::from_utf8(decimal(number, scale, &mut vec![1]).into());
        for (number, scale, expected) in
            [(-5, 2, "-0.05"), (0, 2, "0.00"), (1234, 2, "12.34"), (7, 0, "7"), (-7, -2, "-700")]
        {
            assert_eq!(text(I256::new(number), scale).unwrap(), expected);
        }
        assert_eq!(text(-I256::new(10).pow(75), 76).unwrap(), format!("-0.1{}", "0".repeat(75)));
    }
}
