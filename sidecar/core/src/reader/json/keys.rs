//! A field's name as JSON spells it, so that the next key is compared without being scanned.

use super::scan::plain_len;

pub const KEY_WINDOW_BYTES: usize = 32;
/// The bytes of a body that are compared with a key at once.
pub type KeyWindow = [u8; KEY_WINDOW_BYTES];

/// The text `"name":`, in a form that is compared with a [`KeyWindow`] in one or two steps.
#[derive(Clone, Debug)]
pub struct QuotedKey {
    /// The text, padded with zeros, as two little-endian halves.
    bytes: [u128; 2],
    /// All ones over the text, and zeros over the padding.
    mask: [u128; 2],
    /// The offset of the colon, which is the text's last byte.
    colon: usize,
}

impl Default for QuotedKey {
    /// A key that matches nothing, since its bytes lie outside its mask.
    fn default() -> Self {
        Self { bytes: [1; 2], mask: [0; 2], colon: 0 }
    }
}

impl QuotedKey {
    /// `None` if the name is too long, or would need an escape.
    pub fn new(name: &[u8]) -> Option<Self> {
        let mut bytes = [0; KEY_WINDOW_BYTES];
        let colon = name.len() + 2;
        bytes.get_mut(..=colon)?.copy_from_slice(&[b"\"", name, b"\":"].concat());
        let mask = std::array::from_fn(|at| if at <= colon { 0xff } else { 0 });
        (plain_len(name) == name.len()).then(|| Self {
            bytes: halves(&bytes),
            mask: halves(&mask),
            colon,
        })
    }

    /// The text's length. The `%` changes nothing, but tells the compiler that the key lies within
    /// a window, which saves a check of bounds.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.colon % KEY_WINDOW_BYTES + 1
    }

    /// What [`Self::is`] takes, for a name that is known when this is compiled and needs no escape.
    pub const fn spelling_of(name: &str) -> [u128; 2] {
        let mut halves = [0; 2];
        let mut at = 0;
        while at < name.len() + 3 {
            let byte = match at {
                _ if at == 0 || at == name.len() + 1 => b'"',
                _ if at > name.len() => b':',
                _ => name.as_bytes()[at - 1],
            };
            halves[at / 16] |= (byte as u128) << (at % 16 * 8);
            at += 1;
        }
        halves
    }

    #[inline(always)]
    pub fn is(&self, [first, second]: [u128; 2]) -> bool {
        self.bytes[0] == first && self.bytes[1] == second
    }

    /// Whether `bytes` starts with this key. Always false if `bytes` is shorter than a window.
    #[inline(always)]
    pub(super) fn is_prefix_of(&self, bytes: &[u8]) -> bool {
        let Some(window) = bytes.first_chunk() else { return false };
        let [first, second] = halves(window);
        first & self.mask[0] == self.bytes[0]
            && (self.colon < KEY_WINDOW_BYTES / 2 || second & self.mask[1] == self.bytes[1])
    }
}

#[inline(always)]
fn halves(window: &KeyWindow) -> [u128; 2] {
    let halves = window.as_chunks().0;
    [u128::from_le_bytes(halves[0]), u128::from_le_bytes(halves[1])]
}
