//! A field's name as JSON spells it, so that the next key is compared without being scanned.

use super::scan::plain_len;

const WIDTH: usize = 32;
pub type Window = [u8; WIDTH];

/// `"name":`, padded with zeros.
#[derive(Clone, Debug)]
pub struct QuotedKey {
    bytes: Window,
    mask: Window,
    pub(super) len: usize,
}

impl Default for QuotedKey {
    /// It matches nothing, since its bytes lie outside its mask.
    fn default() -> Self {
        Self { bytes: [1; WIDTH], mask: [0; WIDTH], len: 0 }
    }
}

impl QuotedKey {
    /// `None` if the name is too long, or would need an escape.
    pub fn new(name: &[u8]) -> Option<Self> {
        let (mut bytes, len) = ([0; WIDTH], name.len() + 3);
        bytes.get_mut(..len)?.copy_from_slice(&[b"\"", name, b"\":"].concat());
        let mask = std::array::from_fn(|at| if at < len { 0xff } else { 0 });
        (plain_len(name) == name.len()).then_some(Self { bytes, mask, len })
    }

    /// It looks at every byte, which lets the compiler compare many at once.
    #[inline(always)]
    pub(super) fn begins(&self, window: &Window) -> bool {
        let mut same = true;
        for (at, byte) in window.iter().enumerate() {
            same &= byte & self.mask[at] == self.bytes[at];
        }
        same
    }
}
