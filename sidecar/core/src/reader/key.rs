//! Field names, in forms that a reader compares in a step or two.

use std::hash::{Hash, Hasher};

use super::json::QuotedKey;

/// A name that is likely to come next, for [`Source::key_is`](super::Source::key_is). The default
/// value matches no key.
#[derive(Clone, Debug, Default)]
pub struct KnownKey {
    /// `None` if the name has 16 bytes or more.
    pub short: Option<ShortKey>,
    pub(super) quoted: QuotedKey,
}

impl KnownKey {
    pub fn new(name: &[u8]) -> Self {
        Self { short: ShortKey::new(name), quoted: QuotedKey::new(name).unwrap_or_default() }
    }
}

/// A key of under 16 bytes, held as a number so that it is compared in one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShortKey {
    /// Little-endian, and padded with zeros.
    pub bytes: u128,
    pub len: usize,
}

impl Hash for ShortKey {
    /// The length goes into the byte that is always padding, so that one step hashes all.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.bytes | (self.len as u128) << 120);
    }
}

impl ShortKey {
    /// `None` if `key` has 16 bytes or more.
    pub fn new(key: &[u8]) -> Option<Self> {
        let mut padded = [0; 16];
        padded[..15].get_mut(..key.len())?.copy_from_slice(key);
        Some(Self { bytes: u128::from_le_bytes(padded), len: key.len() })
    }

    /// The mask that keeps the lowest `len` bytes, or `None` if `len` is too long for a short key.
    #[inline(always)]
    pub fn mask(len: usize) -> Option<u128> {
        const MASKS: [u128; 16] = {
            let mut masks = [0; 16];
            let mut len = 0;
            while len < 16 {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        MASKS.get(len).copied()
    }
}
