//! The block functions in SSE2. See `portable` for what each does.

use std::arch::x86_64::*;

#[inline(always)]
fn load(block: &[u8; 16]) -> __m128i {
    // SAFETY: the load reads exactly the 16 bytes of `block`, at any alignment.
    unsafe { _mm_loadu_si128(block.as_ptr().cast()) }
}

#[inline(always)]
fn bytes(vector: __m128i) -> [u8; 16] {
    // SAFETY: both types are 16 bytes long, and any bits are valid in both.
    unsafe { std::mem::transmute(vector) }
}

/// Returns each byte minus `first`, and a mask of the bytes that lie in `first..first + count`.
#[inline(always)]
fn in_range(block: __m128i, first: u8, count: i8) -> (__m128i, __m128i) {
    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        let offsets = _mm_sub_epi8(block, _mm_set1_epi8(first as i8));
        (offsets, _mm_cmpeq_epi8(_mm_min_epu8(offsets, _mm_set1_epi8(count - 1)), offsets))
    }
}

#[inline(always)]
pub fn stops(block: &[u8; 16]) -> u32 {
    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        let backslashes = _mm_cmpeq_epi8(load(block), _mm_set1_epi8(b'\\' as i8));
        // This turns the quote and the control characters into the 33 highest signed bytes.
        let flipped = _mm_xor_si128(load(block), _mm_set1_epi8(0x7d));
        let others = _mm_cmpgt_epi8(flipped, _mm_set1_epi8(i8::MAX - 33));
        _mm_movemask_epi8(_mm_or_si128(others, backslashes)) as u32
    }
}

#[inline(always)]
pub fn non_digits(block: &[u8; 16]) -> u32 {
    // SAFETY: every x86-64 processor has SSE2.
    !unsafe { _mm_movemask_epi8(in_range(load(block), b'0', 10).1) as u32 }
}

#[inline(always)]
pub fn hexadecimal(digits: &[u8; 32]) -> Option<[u8; 16]> {
    let halves = digits.as_chunks().0;
    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        let [(high, high_fits), (low, low_fits)] = [&halves[0], &halves[1]].map(|half| {
            let (decimal, is_decimal) = in_range(load(half), b'0', 10);
            let (letter, is_letter) =
                in_range(_mm_or_si128(load(half), _mm_set1_epi8(0x20)), b'a', 6);
            let nibbles = _mm_min_epu8(decimal, _mm_add_epi8(letter, _mm_set1_epi8(10)));
            let pairs = _mm_srli_epi16::<8>(_mm_mullo_epi16(nibbles, _mm_set1_epi16(16 << 8 | 1)));
            (pairs, _mm_or_si128(is_decimal, is_letter))
        });
        let fits = _mm_movemask_epi8(_mm_and_si128(high_fits, low_fits)) == 0xffff;
        fits.then_some(bytes(_mm_packus_epi16(high, low)))
    }
}

/// This needs no SSE2. It exists because the compiler often fails to inline the portable version's
/// `extend_from_slice`.
#[inline(always)]
pub fn append<'a, const N: usize>(
    out: &'a mut Vec<u8>,
    block: &[u8; N],
    keep: usize,
) -> Option<&'a mut [u8]> {
    let start = out.len();
    if keep > N {
        return None;
    }
    out.spare_capacity_mut().get_mut(..N)?.write_copy_of_slice(block);
    // SAFETY: the `N` bytes from `start` lie within the capacity and were just written.
    unsafe {
        out.set_len(start + keep);
        Some(out.get_unchecked_mut(start..))
    }
}
