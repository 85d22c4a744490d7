//! In ordinary registers, and safe.

const ONES: u128 = u128::MAX / 0xff;

/// The lowest bit set is that of the first quote, backslash or control character.
#[inline(always)]
pub fn stops(block: &[u8; 16]) -> u32 {
    // Sets the top bit of the lowest byte that is under `limit`; a borrow only disturbs higher ones.
    let under = |word: u128, limit: u8| word.wrapping_sub(ONES * u128::from(limit)) & !word;
    let equal = |word: u128, byte: u8| under(word ^ (ONES * u128::from(byte)), 1);

    let word = u128::from_le_bytes(*block);
    let stops = (equal(word, b'"') | equal(word, b'\\') | under(word, 0x20)) & (ONES << 7);
    (1 << (stops.trailing_zeros() / 8)) & 0xffff
}

/// A bit for each byte that is no decimal digit, and every bit beyond the block.
#[inline(always)]
pub fn non_digits(block: &[u8; 16]) -> u32 {
    !block.iter().rev().fold(0, |digits, byte| digits << 1 | u32::from(byte.is_ascii_digit()))
}

/// The bytes that pairs of hexadecimal digits spell.
#[inline(always)]
pub fn hexadecimal(digits: &[u8; 32]) -> Option<[u8; 16]> {
    let add = |sum: u128, &digit| Some(sum << 4 | u128::from(char::from(digit).to_digit(16)?));
    digits.iter().try_fold(0, add).map(u128::to_be_bytes)
}

/// Appends the first `keep` bytes of `block` and gives them, if `out` has room for all of it.
/// Copying a fixed size spares a call to `memcpy`, and its guess at the length.
#[inline(always)]
pub fn append<'a, const N: usize>(
    out: &'a mut Vec<u8>,
    block: &[u8; N],
    keep: usize,
) -> Option<&'a mut [u8]> {
    let start = out.len();
    (out.capacity() - start >= N && keep <= N).then(|| {
        out.extend_from_slice(block);
        out.truncate(start + keep);
        &mut out[start..]
    })
}
