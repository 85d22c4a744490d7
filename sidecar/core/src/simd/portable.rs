//! The block functions in safe Rust, for any processor.

/// A 1 in every byte.
const ONES: u128 = u128::MAX / 0xff;

/// Finds the first quote, backslash or control character: its index is that of the lowest bit set.
/// Zero means that there is none. Callers must not rely on the higher bits.
#[inline(always)]
pub fn stops(block: &[u8; 16]) -> u32 {
    // Sets the top bit of the lowest byte that is under `limit`; a borrow only disturbs higher
    // ones.
    let under = |word: u128, limit: u8| word.wrapping_sub(ONES * u128::from(limit)) & !word;
    let equal = |word: u128, byte: u8| under(word ^ (ONES * u128::from(byte)), 1);

    let word = u128::from_le_bytes(*block);
    let stops = (equal(word, b'"') | equal(word, b'\\') | under(word, 0x20)) & (ONES << 7);
    (1 << (stops.trailing_zeros() / 8)) & 0xffff
}

/// Sets bit `i` if byte `i` is not a decimal digit. The bits from 16 on are all set.
#[inline(always)]
pub fn non_digits(block: &[u8; 16]) -> u32 {
    !block.iter().rev().fold(0, |digits, byte| digits << 1 | u32::from(byte.is_ascii_digit()))
}

/// Decodes 32 hexadecimal digits. `None` if any byte is not such a digit.
#[inline(always)]
pub fn hexadecimal(digits: &[u8; 32]) -> Option<[u8; 16]> {
    let add = |sum: u128, &digit| Some(sum << 4 | u128::from(char::from(digit).to_digit(16)?));
    digits.iter().try_fold(0, add).map(u128::to_be_bytes)
}

/// Appends the first `keep` bytes of `block` to `out`, and returns the appended bytes. Does nothing
/// and returns `None` if `out` lacks capacity for the whole block, or if `keep` exceeds the block.
///
/// Copying a fixed size avoids a call to `memcpy`, and that function's branches on the length.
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
