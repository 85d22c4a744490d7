//! A field's name as JSON spells it, so that the next key is compared without being scanned.

use super::scan::plain_len;

pub const WIDTH: usize = 32;
pub type Window = [u8; WIDTH];

/// `"name":`, padded with zeros, as the numbers that its two halves make.
#[derive(Clone, Debug)]
pub struct QuotedKey {
    bytes: [u128; 2],
    mask: [u128; 2],
    /// Where its colon is.
    last: usize,
}

impl Default for QuotedKey {
    /// It matches nothing, since its bytes lie outside its mask.
    fn default() -> Self {
        Self { bytes: [1; 2], mask: [0; 2], last: 0 }
    }
}

impl QuotedKey {
    /// `None` if the name is too long, or would need an escape.
    pub fn new(name: &[u8]) -> Option<Self> {
        let (mut bytes, last) = ([0; WIDTH], name.len() + 2);
        bytes.get_mut(..=last)?.copy_from_slice(&[b"\"", name, b"\":"].concat());
        let mask = std::array::from_fn(|at| if at <= last { 0xff } else { 0 });
        (plain_len(name) == name.len()).then(|| Self {
            bytes: halves(&bytes),
            mask: halves(&mask),
            last,
        })
    }

    /// The remainder changes nothing, but tells the compiler that the key lies within a window.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.last % WIDTH + 1
    }

    #[inline(always)]
    pub(super) fn begins(&self, bytes: &[u8]) -> bool {
        let Some(window) = bytes.first_chunk() else { return false };
        let [first, second] = halves(window);
        first & self.mask[0] == self.bytes[0]
            && (self.last < WIDTH / 2 || second & self.mask[1] == self.bytes[1])
    }
}

#[inline(always)]
fn halves(window: &Window) -> [u128; 2] {
    let halves = window.as_chunks().0;
    [u128::from_le_bytes(halves[0]), u128::from_le_bytes(halves[1])]
}
