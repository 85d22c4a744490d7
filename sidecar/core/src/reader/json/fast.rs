//! The fast path, for JSON as programs write it: no white space but one space after a comma or
//! colon.
//!
//! These cursors are values small enough for registers, so a step that fails has nothing to undo.
//! A step may decline any input, and does so near the end of a body, where the window of fixed size
//! that it looks through would not fit. [`JsonReader`](super::JsonReader) then reads the same
//! bytes.

use super::{keys, numbers, scan, strings};
use crate::reader::KnownKey;
use crate::schema::varint::put_varint;
use crate::simd;

/// The unread part of a body. A method that takes something returns the part after it, or `None` if
/// it declines.
#[derive(Clone, Copy)]
pub struct Rest<'a>(pub(super) &'a [u8]);

impl<'a> Rest<'a> {
    /// Skips one space, if there is one.
    #[inline(always)]
    pub(super) fn past_space(self) -> Self {
        if let [b' ', rest @ ..] = self.0 {
            std::hint::cold_path();
            return Self(rest);
        }
        self
    }

    /// Takes exactly these bytes.
    #[inline(always)]
    pub fn word<const N: usize>(self, word: &[u8; N]) -> Option<Self> {
        self.0.split_first_chunk().filter(|(found, _)| *found == word).map(|(_, rest)| Self(rest))
    }

    /// Takes `separator`, which is a comma or a colon, and one space after it if there is one.
    #[inline(always)]
    pub fn separator(self, separator: u8) -> Option<Self> {
        self.word(&[separator]).map(Self::past_space)
    }

    /// Takes a whole number of up to 15 digits. It may be negative only if `SIGNED`.
    #[inline(always)]
    pub fn integer<const SIGNED: bool>(self) -> Option<(i64, Self)> {
        let (number, len) = numbers::integer::<SIGNED>(self.0.first_chunk()?)?;
        Some((number, Self(self.0.get(len..)?)))
    }

    /// Takes a number of up to 15 digits that has no exponent.
    #[inline(always)]
    pub fn float(self) -> Option<(f64, Self)> {
        let (number, len) = numbers::float(self.0.first_chunk()?)?;
        Some((number, Self(self.0.get(len..)?)))
    }

    /// Takes a string by parsing it in place. `parse` gets the `N` bytes after the opening quote,
    /// and returns the value and the length of its text. `parse` must refuse any quote, backslash
    /// or control character within that length.
    #[inline(always)]
    pub fn quoted<const N: usize, T>(
        self,
        parse: impl FnOnce(&[u8; N]) -> Option<(T, usize)>,
    ) -> Option<(T, Self)> {
        let text = self.word(b"\"")?.0;
        let (value, len) = parse(text.first_chunk()?)?;
        Some((value, Self(text.get(len..)?).word(b"\"")?))
    }

    /// Takes a string of up to 31 bytes that has no escapes.
    #[inline(always)]
    pub fn short_text(self) -> Option<(&'a [u8], Self)> {
        let text = self.word(b"\"")?.0;
        let block: &[u8; 32] = text.first_chunk()?;
        let len = scan::first_stop(block)?;
        (block[len] == b'"').then(|| (&block[..len], Self(&text[len + 1..])))
    }

    /// Takes a string of up to 127 bytes that has no escapes, and appends its length and its bytes
    /// to `out`. Declines if `out` would have to grow.
    #[inline(always)]
    pub fn copy_text(self, out: &mut Vec<u8>) -> Option<Self> {
        let [b'"', text @ ..] = self.0.first_chunk::<33>()? else { return None };
        match scan::first_stop(text) {
            Some(len) => self.copy_block::<32>(len, out),
            None => self.copy_long_text(out),
        }
    }

    /// Takes a string of any length, with any escapes, and appends its length and its bytes to `out`.
    pub fn decode_text(self, out: &mut Vec<u8>) -> Option<Self> {
        let text = self.word(b"\"")?.0;
        let start = out.len();
        // The length of most such strings takes two bytes.
        out.extend([0; 2]);
        // A raw control character changes where a record may end, which only the general path follows.
        let Ok((taken, false)) = strings::append_decoded(text, out) else {
            out.truncate(start);
            return None;
        };
        match out.len() - start - 2 {
            len @ ..0x80 => {
                out.remove(start);
                out[start] = len as u8;
            }
            len @ ..0x4000 => {
                out[start..start + 2].copy_from_slice(&[len as u8 | 0x80, (len >> 7) as u8])
            }
            len => {
                let mut varint = Vec::new();
                put_varint(&mut varint, len);
                out.splice(start..start + 2, varint);
            }
        }
        Some(Self(&text[taken..]))
    }

    /// [`Self::copy_text`], for a string that does not end within 32 bytes.
    #[inline(always)]
    fn copy_long_text(self, out: &mut Vec<u8>) -> Option<Self> {
        let more = self.0.first_chunk::<129>()?.last_chunk::<96>()?;
        self.copy_block::<128>(32 + scan::first_stop(more)?, out)
    }

    /// Copies a string of `len` bytes as one block of `N`. The block starts at the opening quote,
    /// and the copy of that quote is then overwritten with the length.
    #[inline(always)]
    fn copy_block<const N: usize>(self, len: usize, out: &mut Vec<u8>) -> Option<Self> {
        let rest = Self(self.0.get(1 + len..)?).word(b"\"")?;
        simd::append(out, self.0.first_chunk::<N>()?, 1 + len)?[0] = len as u8;
        Some(rest)
    }
}

/// The unread members of an object, starting at the brace or comma before the next member.
pub struct JsonMembers<'a> {
    pub(super) rest: Rest<'a>,
    /// The byte that must come before the next key: `{` for the first key, and then `,`.
    pub(super) separator: u8,
}

impl<'a> JsonMembers<'a> {
    /// The members of the object that `rest` starts with. If it starts with none, no key matches.
    #[inline(always)]
    pub fn of_object(rest: Rest<'a>) -> Self {
        Self { rest, separator: b'{' }
    }

    /// Takes the closing brace of an object from which some member was taken.
    #[inline(always)]
    pub fn end(self) -> Option<Rest<'a>> {
        self.rest.word(b"}").filter(|_| self.separator == b',')
    }

    /// Takes the next key and its colon, if the key equals the given one.
    #[inline(always)]
    pub fn key_is(&mut self, KnownKey { quoted, .. }: &KnownKey) -> bool {
        let Some(window) = self.rest.0.first_chunk::<{ 3 + keys::KEY_WINDOW_BYTES }>() else {
            return false;
        };
        if window[0] != self.separator {
            return false;
        }
        let mut start = 1;
        if window[1] == b' ' {
            std::hint::cold_path();
            start = 2;
        }
        if !quoted.is_prefix_of(&window[start..]) {
            return false;
        }
        self.rest = Rest(&self.rest.0[start + quoted.len()..]).past_space();
        self.separator = b',';
        true
    }

    /// Lets `take` read the value of the key that was just taken. Returns false if `take` declines.
    #[inline(always)]
    pub fn value(&mut self, take: impl FnOnce(Rest) -> Option<Rest>) -> bool {
        take(self.rest).map(|rest| self.rest = rest).is_some()
    }
}
