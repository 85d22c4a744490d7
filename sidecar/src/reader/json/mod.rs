//! JSON: lines, concatenated or pretty-printed objects, or an array of objects.

mod chunks;
mod framing;
mod numbers;
mod scan;
mod strings;
#[cfg(test)]
mod tests;

use super::{MAX_DEPTH, Malformed, Scalar, Shape, ShortKey, Source};

pub use chunks::Chunks;
pub use framing::{Events, Framing};
pub use strings::unescape;

/// Room for a short key, its quote and its colon.
type KeyWindow = [u8; 17];

pub struct Reader<'a> {
    body: &'a [u8],
    at: usize,
    depth: u32,
    /// A list or map was just entered, so no comma comes before what follows.
    first: bool,
    /// Holds text that cannot be borrowed from the body.
    scratch: Vec<u8>,
    frame: framing::State<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(body: &'a [u8], framing: Framing) -> Self {
        let frame = framing::State::new(body, framing);
        Self { body, at: 0, depth: 0, first: false, scratch: Vec::new(), frame }
    }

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

    /// The next byte that is not white space, or zero at the end.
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
        self.at += strings::unescape(rest, &mut self.scratch)?;
        Ok(&self.scratch)
    }

    /// The place and first bytes of what follows the opening quote, if a key is next and is laid out
    /// as writers usually do. One window of a fixed size needs one check of its bounds.
    #[inline(always)]
    fn opened_key(&self) -> Option<(usize, &'a KeyWindow)> {
        let window: &[u8; 3 + size_of::<KeyWindow>()] = self.body.get(self.at..)?.first_chunk()?;
        let lead = match (self.first, window) {
            (false, _) if window.starts_with(b",\"") => 2,
            (true, [b'"', ..]) => 1,
            (false, [b',', b' ', b'"', ..]) => 3,
            _ => return None,
        };
        Some((self.at + lead, window[lead..].first_chunk()?))
    }

    /// Takes the key that was opened, if it and its colon end after `len` plain bytes.
    #[inline(always)]
    fn close_key(&mut self, (start, text): (usize, &KeyWindow), len: usize) -> bool {
        let closed = text.get(len..len + 2) == Some(b"\":");
        if closed {
            (self.at, self.first) = (start + len + 2, false);
        }
        closed
    }

    /// What follows the opening quote, if a string is next.
    #[inline(always)]
    fn opened_string(&mut self) -> Option<&'a [u8]> {
        if let [b'"', text @ ..] = self.rest() {
            return Some(text);
        }
        (self.peek() == b'"').then(|| self.body.get(self.at + 1..))?
    }

    /// Takes the string that was opened, if it ends after `len` plain bytes.
    #[inline(always)]
    fn close_string(&mut self, text: &[u8], len: usize) -> bool {
        let closed = text.get(len) == Some(&b'"');
        if closed {
            self.at += len + 2;
        }
        closed
    }

    /// Passes the comma before the next member, or the bracket after the last.
    #[inline(always)]
    fn next_member(&mut self, close: u8, otherwise: Malformed) -> Result<bool, Malformed> {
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
            _ => Err(otherwise),
        }
    }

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

impl Source for Reader<'_> {
    type Mark = (usize, u32);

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
        self.at += strings::unescape(rest, &mut self.scratch)?;
        if self.peek() != b':' {
            return Err(Malformed::Key);
        }
        self.at += 1;
        Ok(Some(&self.scratch))
    }

    #[inline(always)]
    fn mark(&self) -> Self::Mark {
        (self.at, self.depth)
    }

    #[inline(always)]
    fn rewind(&mut self, mark: Self::Mark) {
        (self.at, self.depth) = mark;
        self.first = false;
    }

    #[inline(always)]
    fn short_key(&mut self) -> Option<ShortKey> {
        let opened = self.opened_key()?;
        let block = opened.1.first_chunk()?;
        let len = scan::stops(block).trailing_zeros() as usize;
        let bytes = u128::from_le_bytes(*block) & ShortKey::mask(len)?;
        self.close_key(opened, len).then_some(ShortKey { bytes, len })
    }

    #[inline(always)]
    fn key_is(&mut self, key: ShortKey) -> bool {
        let Some(opened) = self.opened_key() else { return false };
        let found = opened.1.first_chunk().zip(ShortKey::mask(key.len));
        found.is_some_and(|(block, mask)| u128::from_le_bytes(*block) & mask == key.bytes)
            && self.close_key(opened, key.len)
    }

    #[inline(always)]
    fn plain_text(&mut self) -> Option<&[u8]> {
        let text = self.opened_string()?;
        let len = scan::plain_len(text);
        self.close_string(text, len).then(|| &text[..len])
    }

    #[inline(always)]
    fn copy_plain_text(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(text) = self.opened_string() else { return false };
        let len = scan::copy_plain(text, out);
        self.close_string(text, len) || {
            out.truncate(out.len() - len);
            false
        }
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        self.peek();
        let (number, len) = numbers::integer(self.rest())?;
        self.at += len;
        Some(number)
    }

    #[inline(always)]
    fn float(&mut self) -> Option<f64> {
        self.peek();
        let (number, len) = numbers::float(self.rest())?;
        self.at += len;
        Some(number)
    }
}
