//! Finds where plain text ends inside a JSON string.

use crate::simd::stops;

/// The offset of the first quote, backslash or control character, or the length if there is none.
#[inline(always)]
pub fn plain_len(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    while let Some((block, after)) = rest.split_first_chunk::<32>() {
        if let Some(stop) = first_stop(block) {
            return bytes.len() - rest.len() + stop;
        }
        rest = after;
    }
    bytes.len() - rest.len() + rest.iter().take_while(|&&byte| is_plain(byte)).count()
}

/// The offset of the first quote, backslash or control character in a block of up to 128 bytes,
/// found without a branch on where it lies. `N` must be a multiple of 16.
#[inline(always)]
pub fn first_stop<const N: usize>(block: &[u8; N]) -> Option<usize> {
    let parts = block.as_chunks().0.iter().rev();
    let all = parts.fold(0, |all, part| all << 16 | u128::from(stops(part)));
    (all != 0).then(|| all.trailing_zeros() as usize)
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
        if let Some(block) = bytes.first_chunk::<96>() {
            assert_eq!(first_stop(block), Some(expected).filter(|&stop| stop < 96));
        }
    }

    #[test]
    fn every_byte_is_judged_alike_at_every_place() {
        for filler in [b' ', b'!', b'#', b']', 0x7f, 0x80, 0xa2, 0xff] {
            for (byte, place) in (0..=255).flat_map(|byte| (0..99).map(move |place| (byte, place)))
            {
                let mut bytes = [filler; 99];
                bytes[place] = byte;
                check(&bytes);
            }
        }
    }

    #[test]
    fn the_first_of_several_stops_is_found() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            check(&(0..random.usize(..99)).map(|_| random.u8(0x18..)).collect::<Vec<_>>());
        }
    }
}
