//! JSON: lines, concatenated or pretty-printed objects, or an array of objects.

mod chunks;
mod framing;
mod keys;
mod numbers;
mod scan;
mod strings;
#[cfg(test)]
mod tests;
mod usual;

pub use chunks::Chunks;
pub use framing::{Events, Framing};
pub use keys::QuotedKey;
pub use strings::unescape;
pub use usual::{JsonMembers, Rest};

use super::{KnownKey, MAX_DEPTH, Malformed, Scalar, Shape, ShortKey, Source};
use crate::simd;

pub struct JsonReader<'a> {
    body: &'a [u8],
    at: usize,
    depth: u32,
    /// A list or map was just entered, so no comma comes before what follows.
    first: bool,
    /// Holds text that cannot be borrowed from the body.
    scratch: Vec<u8>,
    frame: framing::State<'a>,
}

impl<'a> JsonReader<'a> {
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

    /// The place and first bytes of the next key, if there is one and it is laid out as writers
    /// usually do. A window of fixed size needs only one check of its bounds.
    #[inline(always)]
    fn key_window(&self) -> Option<(usize, &'a keys::Window)> {
        let window: &[u8; 2 + size_of::<keys::Window>()] =
            self.body.get(self.at..)?.first_chunk()?;
        let lead = match (self.first, window) {
            (false, _) if window.starts_with(b",\"") => 1,
            (false, [b',', b' ', ..]) => 2,
            (true, _) => 0,
            _ => return None,
        };
        Some((self.at + lead, window[lead..].first_chunk()?))
    }

    /// The body from `at` on, if a value there may nest once more.
    #[inline(always)]
    fn lend(&self, at: usize) -> Option<Rest<'a>> {
        self.body.get(at..).filter(|_| self.depth < MAX_DEPTH).map(Rest)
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

impl Source for JsonReader<'_> {
    type Mark = (usize, u32);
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
        let (start, [b'"', text @ ..]) = self.key_window()? else { return None };
        let block = text.first_chunk()?;
        let len = simd::stops(block).trailing_zeros() as usize;
        let bytes = u128::from_le_bytes(*block) & ShortKey::mask(len)?;
        text[len..].starts_with(b"\":").then(|| {
            (self.at, self.first) = (start + len + 3, false);
            ShortKey { bytes, len }
        })
    }

    #[inline(always)]
    fn key_is(&mut self, KnownKey { quoted, .. }: &KnownKey) -> bool {
        let Some((start, window)) = self.key_window() else { return false };
        let same = quoted.begins(window);
        if same {
            (self.at, self.first) = (start + quoted.len(), false);
        }
        same
    }

    #[inline(always)]
    fn leave_map(&mut self) -> bool {
        let ends = self.body.get(self.at) == Some(&b'}');
        if ends {
            (self.at, self.depth, self.first) = (self.at + 1, self.depth - 1, false);
        }
        ends
    }

    #[inline(always)]
    fn take_json(&mut self, take: impl FnOnce(Rest) -> Option<Rest>) -> bool {
        let taken = self.lend(self.at).and_then(|rest| take(rest.past_space()));
        taken.map(|Rest(rest)| self.at = self.body.len() - rest.len()).is_some()
    }

    #[inline(always)]
    fn take_members<T>(&mut self, take: impl FnOnce(&mut JsonMembers) -> T) -> Option<T> {
        let (at, separator) = if self.first { (self.at - 1, b'{') } else { (self.at, b',') };
        let mut members = JsonMembers { rest: self.lend(at)?, separator };
        let taken = take(&mut members);
        if members.separator == b',' {
            (self.at, self.first) = (self.body.len() - members.rest.0.len(), false);
        }
        Some(taken)
    }
}
