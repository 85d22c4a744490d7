//! JSON: lines, concatenated or pretty-printed objects, or an array of objects.

mod framing;
mod scan;
mod strings;
#[cfg(test)]
mod tests;

use super::{MAX_DEPTH, Malformed, Scalar, Shape, Source};

pub use framing::{Framing, last_boundary};

pub struct Reader<'a> {
    body: &'a [u8],
    at: usize,
    depth: u32,
    /// A list or map was just entered, so no comma comes before what follows.
    first: bool,
    /// Holds text that cannot be borrowed from the body.
    scratch: Vec<u8>,
    frame: framing::State,
}

impl<'a> Reader<'a> {
    pub fn new(body: &'a [u8], framing: Framing) -> Self {
        let frame = framing::State::new(body, framing);
        Self { body, at: 0, depth: 0, first: false, scratch: Vec::new(), frame }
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

    #[inline(always)]
    fn number(&mut self) -> Result<Scalar<'a>, Malformed> {
        let rest = self.rest();
        let sign = usize::from(rest.first() == Some(&b'-'));
        let (mut end, mut value) = (sign, 0_i64);
        while let Some(digit @ b'0'..=b'9') = rest.get(end) {
            value = value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            end += 1;
        }
        let (whole_end, digits) = (end, end - sign);
        if digits == 0 {
            return self.word();
        }
        if digits > 1 && rest[sign] == b'0' {
            return Err(Malformed::Number);
        }
        let digits_from = |from: usize| {
            let digits = rest.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
            if digits == 0 { Err(Malformed::Number) } else { Ok(from + digits) }
        };
        if rest.get(end) == Some(&b'.') {
            end = digits_from(end + 1)?;
        }
        if let Some(b'e' | b'E') = rest.get(end) {
            let signed = matches!(rest.get(end + 1), Some(b'+' | b'-'));
            end = digits_from(end + 1 + usize::from(signed))?;
        }
        self.at += end;
        // Eighteen digits cannot overflow, and -0 keeps its sign for a float.
        Ok(match (end == whole_end && digits <= 18, sign, value) {
            (true, 0, _) => Scalar::Int(value),
            (true, _, 1..) => Scalar::Int(-value),
            _ => Scalar::Number(&rest[..end]),
        })
    }

    /// Besides JSON's three words, the three that Python writes for floats.
    fn word(&mut self) -> Result<Scalar<'a>, Malformed> {
        let (len, word) = match self.rest() {
            [b'n', b'u', b'l', b'l', ..] => (4, Scalar::Null),
            [b't', b'r', b'u', b'e', ..] => (4, Scalar::Bool(true)),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Scalar::Bool(false)),
            rest => [&b"NaN"[..], b"Infinity", b"-Infinity"]
                .into_iter()
                .find(|word| rest.starts_with(word))
                .map(|word| (word.len(), Scalar::Number(word)))
                .ok_or(Malformed::Value)?,
        };
        self.at += len;
        Ok(word)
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
        if self.peek() == b'"' { self.string().map(Scalar::Text) } else { self.number() }
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&[u8], Malformed> {
        if self.peek() == b'"' { self.string() } else { self.json_text() }
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        match self.shape() {
            Shape::Null | Shape::Scalar => drop(self.scalar()?),
            Shape::List => {
                self.enter()?;
                while self.next_item()? {
                    self.skip()?;
                }
            }
            Shape::Map => {
                self.enter()?;
                while self.next_key()?.is_some() {
                    self.skip()?;
                }
            }
        }
        Ok(())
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
    fn next_key_is(&mut self, name: &[u8]) -> bool {
        let key = match (self.first, self.rest()) {
            (false, [b',', b'"', key @ ..] | [b',', b' ', b'"', key @ ..])
            | (true, [b'"', key @ ..]) => key,
            _ => return false,
        };
        match key.split_at_checked(name.len()) {
            Some((found, [b'"', b':', value @ ..])) if same(found, name) => {
                self.at = self.body.len() - value.len();
                self.first = false;
                true
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn mark(&self) -> Self::Mark {
        (self.at, self.depth)
    }

    fn rewind(&mut self, mark: Self::Mark) {
        (self.at, self.depth) = mark;
        self.first = false;
    }
}

/// Compares slices of one length. Keys are short, and two overlapping words beat a call to `memcmp`.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    match b.len() {
        2..4 => ends::<2>(a, b),
        4..8 => ends::<4>(a, b),
        8..=16 => ends::<8>(a, b),
        _ => a == b,
    }
}
