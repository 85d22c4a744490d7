//! Work on blocks of bytes, without a branch on what they hold. The only `unsafe` in this crate is
//! here.
//!
//! Each function exists twice. `portable` documents it, and the tests check that `x86` agrees. SSE2
//! is part of every x86-64 processor, so nothing is chosen at run time. AVX2 would save at most 3%.

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

#[cfg(not(target_arch = "x86_64"))]
pub use portable::*;
#[cfg(target_arch = "x86_64")]
pub use x86::*;

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::{portable, x86};

    /// Blocks of random `fillers`, with every byte value put at every place. Later rounds also
    /// overwrite up to three other places with random bytes.
    fn blocks<const N: usize>(fillers: &[u8]) -> impl Iterator<Item = [u8; N]> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..4 * 256 * N).map(move |case| {
            let mut block = std::array::from_fn(|_| fillers[random.usize(..fillers.len())]);
            block[case / 256 % N] = case as u8;
            for _ in 0..case / 256 / N {
                block[random.usize(..N)] = random.u8(..);
            }
            block
        })
    }

    #[test]
    fn both_find_the_same_first_stop() {
        for block in blocks(b" !#]\x7f\x80\xa2\xff") {
            let [fast, safe] = [x86::stops, portable::stops].map(|stops| stops(&block));
            assert_eq!(fast.trailing_zeros(), safe.trailing_zeros(), "{block:?}");
        }
    }

    #[test]
    fn both_read_the_same_digits() {
        for block in blocks(b"0123456789") {
            assert_eq!(x86::non_digits(&block), portable::non_digits(&block), "{block:?}");
        }
        for block in blocks(b"0123456789abcdefABCDEF") {
            assert_eq!(x86::hexadecimal(&block), portable::hexadecimal(&block), "{block:?}");
        }
    }

    #[test]
    fn both_append_only_within_capacity() {
        for (len, keep) in (0..=12).flat_map(|len| (0..=9).map(move |keep| (len, keep))) {
            let [fast, safe] = [x86::append, portable::append].map(|append| {
                let mut out = Vec::with_capacity(12);
                out.resize(len, 7);
                (append(&mut out, b"abcdefgh", keep).map(|added| added.to_vec()), out)
            });
            assert_eq!(fast.0.is_some(), len <= 4 && keep <= 8);
            assert_eq!((fast.1.capacity(), fast), (12, safe));
        }
    }
}
