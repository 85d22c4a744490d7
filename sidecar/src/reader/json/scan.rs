//! Finds where plain text ends inside a JSON string. The only `unsafe` in chsink is here.

/// The offset of the first quote, backslash or control character, or the length if there is none.
#[inline(always)]
pub fn plain_len(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    while let Some((block, after)) = rest.split_first_chunk::<32>() {
        let halves = block.as_chunks().0;
        let stops = stops(&halves[0]) | stops(&halves[1]) << 16;
        if stops != 0 {
            return bytes.len() - rest.len() + stops.trailing_zeros() as usize;
        }
        rest = after;
    }
    bytes.len() - rest.len() + rest.iter().take_while(|&&byte| is_plain(byte)).count()
}

/// The lowest bit set is that of the first byte that is not plain.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
pub fn stops(block: &[u8; 16]) -> u32 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_cmpgt_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8, _mm_xor_si128,
    };

    // SAFETY: every x86-64 processor has SSE2, and the load reads exactly the 16 bytes of `block`,
    // at any alignment.
    unsafe {
        let block = _mm_loadu_si128(block.as_ptr().cast());
        let backslashes = _mm_cmpeq_epi8(block, _mm_set1_epi8(b'\\' as i8));
        // This turns the quote and the control characters into the 33 highest signed bytes.
        let turned = _mm_xor_si128(block, _mm_set1_epi8(0x7d));
        let others = _mm_cmpgt_epi8(turned, _mm_set1_epi8(i8::MAX - 33));
        _mm_movemask_epi8(_mm_or_si128(others, backslashes)) as u32
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub use portable_stops as stops;

/// The same, in ordinary registers.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
pub fn portable_stops(block: &[u8; 16]) -> u32 {
    const ONES: u128 = u128::MAX / 0xff;
    // Sets the top bit of the lowest byte that is under `limit`; a borrow only disturbs higher ones.
    let under = |word: u128, limit: u8| word.wrapping_sub(ONES * u128::from(limit)) & !word;
    let equal = |word: u128, byte: u8| under(word ^ (ONES * u128::from(byte)), 1);

    let word = u128::from_le_bytes(*block);
    let stops = (equal(word, b'"') | equal(word, b'\\') | under(word, 0x20)) & (ONES << 7);
    (1 << (stops.trailing_zeros() / 8)) & 0xffff
}

fn is_plain(byte: u8) -> bool {
    byte >= 0x20 && byte != b'"' && byte != b'\\'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(bytes: &[u8]) {
        let expected = bytes.iter().take_while(|&&byte| is_plain(byte)).count();
        assert_eq!(plain_len(bytes), expected);
        if let Some(block) = bytes.first_chunk() {
            assert_eq!(portable_stops(block).trailing_zeros(), stops(block).trailing_zeros());
        }
    }

    #[test]
    fn both_scanners_agree_on_every_byte_at_every_place() {
        for filler in [b' ', b'!', b'#', b']', 0x7f, 0x80, 0xa2, 0xff] {
            for (byte, place) in (0..=255).flat_map(|byte| (0..45).map(move |place| (byte, place)))
            {
                let mut bytes = [filler; 45];
                bytes[place] = byte;
                check(&bytes);
            }
        }
    }

    #[test]
    fn both_scanners_find_the_first_of_several_stops() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            check(&(0..random.usize(..99)).map(|_| random.u8(0x18..)).collect::<Vec<_>>());
        }
    }
}
