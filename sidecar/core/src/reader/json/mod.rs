//! Reads JSON: lines, concatenated or pretty-printed objects, or an array of objects.

mod chunks;
mod envelopes;
mod fast;
mod framing;
mod keys;
mod numbers;
mod scan;
mod strings;
#[cfg(test)]
mod tests;
mod whole_records;
mod zeros;

pub use chunks::{Chunks, whole};
pub use envelopes::Envelopes;
pub use fast::{JsonMembers, Rest};
pub use framing::{Events, Framing};
pub use keys::QuotedKey;
pub use strings::unescape;
pub use whole_records::into_column;

use self::framing::Oddity;
use super::{KnownKey, MAX_DEPTH, Malformed, Scalar, Shape, ShortKey, Source};
use crate::simd;

/// A cursor over a body of JSON. It is a [`Source`] here, and finds its records in `framing`.
pub struct JsonReader<'a> {
    body: &'a [u8],
    /// The offset of the next byte to read.
    at: usize,
    /// How many lists and maps are open.
    depth: u32,
    /// Whether a list or map was just entered, so that no comma comes before its next member.
    first: bool,
    /// Holds text that cannot be borrowed from the body.
    scratch: Vec<u8>,
    frame: framing::FramingState<'a>,
}

/// A position that a [`JsonReader`] can come back to.
#[derive(Clone, Copy)]
pub struct JsonMark {
    at: usize,
    depth: u32,
}

impl<'a> JsonReader<'a> {
    pub fn new(body: &'a [u8], framing: Framing) -> Self {
        let frame = framing::FramingState::new(body, framing);
        Self { body, at: 0, depth: 0, first: false, scratch: Vec::new(), frame }
    }

    /// A reader for which `null` is a record. See [`Events`].
    pub fn of_events(body: &'a [u8], Events(framing): Events) -> Self {
        let mut reader = Self::new(body, framing);
        reader.frame.tombstones = true;
        reader
    }

    /// How much of the body has been taken.
    pub fn offset(&self) -> usize {
        self.at
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.body.get(self.at..).unwrap_or_default()
    }

    /// Skips white space and returns the next byte, without taking it. Returns zero at the end of
    /// the body or at a control character.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            match self.body.get(self.at) {
                Some(&byte) if byte > b' ' => return byte,
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                _ => return 0,
            }
        }
    }

    /// Takes the string whose opening quote is next.
    #[inline(always)]
    fn string(&mut self) -> Result<&[u8], Malformed> {
        self.at += 1;
        let rest = self.rest();
        let len = scan::plain_len(rest);
        if rest.get(len) == Some(&b'"') {
            self.at += len + 1;
            return Ok(&rest[..len]);
        }
        self.unescape()?;
        Ok(&self.scratch)
    }

    /// Decodes the string whose opening quote was just taken into `scratch`.
    fn unescape(&mut self) -> Result<(), Malformed> {
        let (len, has_control) = strings::decode(self.rest(), &mut self.scratch)?;
        self.at += len;
        if has_control {
            self.frame.note(Oddity::ControlCharacter);
        }
        Ok(())
    }

    /// The offset and first bytes of what should be the next key. `None` unless it follows the
    /// brace, a comma, or a comma and one space. A window of fixed size needs only one check of its
    /// bounds.
    #[inline(always)]
    fn key_window(&self) -> Option<(usize, &'a keys::KeyWindow)> {
        let window: &[u8; 2 + size_of::<keys::KeyWindow>()] =
            self.body.get(self.at..)?.first_chunk()?;
        let separator_len = match (self.first, window) {
            (false, _) if window.starts_with(b",\"") => 1,
            (false, [b',', b' ', ..]) => 2,
            (true, _) => 0,
            _ => return None,
        };
        Some((self.at + separator_len, window[separator_len..].first_chunk()?))
    }

    /// The body from `at` on, for the fast path. That path may enter one list or map without
    /// counting it, so this is `None` at the greatest depth.
    #[inline(always)]
    fn rest_from(&self, at: usize) -> Option<Rest<'a>> {
        self.body.get(at..).filter(|_| self.depth < MAX_DEPTH).map(Rest)
    }

    /// Passes the comma before the next member and returns true, or passes the bracket `close`
    /// after the last member and returns false. Anything else is `error`.
    #[inline(always)]
    fn next_member(&mut self, close: u8, error: Malformed) -> Result<bool, Malformed> {
        let first = std::mem::take(&mut self.first);
        match self.peek() {
            byte if byte == close => {
                self.at += 1;
                self.depth -= 1;
                Ok(false)
            }
            _ if first => Ok(true),
            b',' => {
                self.at += 1;
                Ok(true)
            }
            _ => Err(error),
        }
    }

    /// Takes any value, and returns its JSON text without white space between the tokens.
    fn json_text(&mut self) -> Result<&[u8], Malformed> {
        let start = self.at;
        self.skip()?;
        let json = &self.body[start..self.at];
        if json.iter().all(|&byte| byte > b' ') {
            return Ok(json);
        }
        strings::compact(json, &mut self.scratch);
        Ok(&self.scratch)
    }
}

impl Source for JsonReader<'_> {
    type Mark = JsonMark;
    const IS_JSON: bool = true;

    #[inline(always)]
    fn shape(&mut self) -> Shape {
        match self.peek() {
            b'n' => Shape::Null,
            b'[' => Shape::List,
            b'{' => Shape::Map,
            _ => Shape::Scalar,
        }
    }

    #[inline(always)]
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        if self.peek() == b'"' {
            return self.string().map(Scalar::Text);
        }
        let (scalar, len) = numbers::unquoted(self.rest())?;
        self.at += len;
        Ok(scalar)
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&[u8], Malformed> {
        if self.peek() == b'"' { self.string() } else { self.json_text() }
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        self.skip_by_walking()
    }

    #[inline(always)]
    fn enter(&mut self) -> Result<(), Malformed> {
        self.at += 1;
        self.depth += 1;
        self.first = true;
        if self.depth > MAX_DEPTH { Err(Malformed::TooDeep) } else { Ok(()) }
    }

    #[inline(always)]
    fn next_item(&mut self) -> Result<bool, Malformed> {
        self.next_member(b']', Malformed::ListEnd)
    }

    #[inline(always)]
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if !self.next_member(b'}', Malformed::ObjectEnd)? {
            return Ok(None);
        }
        if self.peek() != b'"' {
            return Err(Malformed::Key);
        }
        self.at += 1;
        let rest = self.rest();
        let len = scan::plain_len(rest);
        if let Some([b'"', b':', ..]) = rest.get(len..) {
            self.at += len + 2;
            return Ok(Some(&rest[..len]));
        }
        self.unescape()?;
        if self.peek() != b':' {
            return Err(Malformed::Key);
        }
        self.at += 1;
        Ok(Some(&self.scratch))
    }

    #[inline(always)]
    fn mark(&self) -> Self::Mark {
        JsonMark { at: self.at, depth: self.depth }
    }

    #[inline(always)]
    fn rewind(&mut self, mark: Self::Mark) {
        self.at = mark.at;
        self.depth = mark.depth;
        self.first = false;
    }

    #[inline(always)]
    fn short_key(&mut self) -> Option<ShortKey> {
        let (start, [b'"', text @ ..]) = self.key_window()? else { return None };
        let block = text.first_chunk()?;
        let len = simd::stops(block).trailing_zeros() as usize;
        let bytes = u128::from_le_bytes(*block) & ShortKey::mask(len)?;
        text[len..].starts_with(b"\":").then(|| {
            // The key is followed by a colon, and has two quotes.
            self.at = start + len + 3;
            self.first = false;
            ShortKey { bytes, len }
        })
    }

    #[inline(always)]
    fn key_is(&mut self, KnownKey { quoted, .. }: &KnownKey) -> bool {
        let Some((start, window)) = self.key_window() else { return false };
        let same = quoted.is_prefix_of(window);
        if same {
            self.at = start + quoted.len();
            self.first = false;
        }
        same
    }

    #[inline(always)]
    fn leave_map(&mut self) -> bool {
        let ends = self.body.get(self.at) == Some(&b'}');
        if ends {
            self.at += 1;
            self.depth -= 1;
            self.first = false;
        }
        ends
    }

    #[inline(always)]
    fn take_json(&mut self, take: impl FnOnce(Rest) -> Option<Rest>) -> bool {
        let taken = self.rest_from(self.at).and_then(|rest| take(rest.past_space()));
        taken.map(|Rest(rest)| self.at = self.body.len() - rest.len()).is_some()
    }

    #[inline(always)]
    fn take_members<T>(&mut self, take: impl FnOnce(&mut JsonMembers) -> T) -> Option<T> {
        // Before the first member, step back onto the brace, so that every key follows a separator.
        let (at, separator) = if self.first { (self.at - 1, b'{') } else { (self.at, b',') };
        let mut members = JsonMembers { rest: self.rest_from(at)?, separator };
        let taken = take(&mut members);
        // If the separator is still the brace, nothing was taken.
        if members.separator == b',' {
            self.at = self.body.len() - members.rest.0.len();
            self.first = false;
        }
        Some(taken)
    }
}
