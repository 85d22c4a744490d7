//! Finds where plain text ends inside a JSON string. The only `unsafe` in chsink is here.

/// The offset of the first quote, backslash or control character, or the length if there is none.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
pub fn plain_len(bytes: &[u8]) -> usize {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8,
    };

    let mut rest = bytes;
    while let Some((block, after)) = rest.split_first_chunk::<16>() {
        // SAFETY: every x86-64 processor has SSE2, and the load reads exactly the 16 bytes of
        // `block`, at any alignment.
        let stops = unsafe {
            let block = _mm_loadu_si128(block.as_ptr().cast());
            let quotes = _mm_cmpeq_epi8(block, _mm_set1_epi8(b'"' as i8));
            let backslashes = _mm_cmpeq_epi8(block, _mm_set1_epi8(b'\\' as i8));
            let controls = _mm_cmpeq_epi8(_mm_min_epu8(block, _mm_set1_epi8(0x1f)), block);
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), controls))
        };
        if stops != 0 {
            return bytes.len() - rest.len() + stops.trailing_zeros() as usize;
        }
        rest = after;
    }
    bytes.len() - rest.len() + portable_plain_len(rest)
}

#[cfg(not(target_arch = "x86_64"))]
pub use portable_plain_len as plain_len;

/// The same, eight bytes at a time in an ordinary register.
pub fn portable_plain_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the top bit of the lowest byte that is under `limit`; a borrow only disturbs higher ones.
    let under = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| under(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let stops = (equal(word, b'"') | equal(word, b'\\') | under(word, 0x20)) & (ONES << 7);
        if stops != 0 {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| is_plain(byte)).count()
}

fn is_plain(byte: u8) -> bool {
    byte >= 0x20 && byte != b'"' && byte != b'\\'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_scanners_agree_on_every_byte_at_every_place() {
        for filler in [b' ', b'!', b'#', b']', 0x7f, 0x80, 0xa2, 0xff] {
            for byte in 0..=255 {
                for place in 0..45 {
                    let mut bytes = [filler; 45];
                    bytes[place] = byte;
                    let expected = if is_plain(byte) { 45 } else { place };
                    assert_eq!(plain_len(&bytes), expected);
                    assert_eq!(portable_plain_len(&bytes), expected);
                }
            }
        }
    }

    #[test]
    fn both_scanners_find_the_first_of_several_stops() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..random.usize(..70)).map(|_| random.u8(0x18..)).collect();
            let expected = bytes.iter().take_while(|&&byte| is_plain(byte)).count();
            assert_eq!((plain_len(&bytes), portable_plain_len(&bytes)), (expected, expected));
        }
    }
}
