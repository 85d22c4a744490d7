//! Parses YSON's grammar. Text and binary tokens may be mixed freely.

use std::borrow::Cow;

use super::{YsonError, text};
use crate::reader::{MAX_DEPTH, Shape};

// The tags that start binary tokens.
pub const STRING: u8 = 1;
pub const INT: u8 = 2;
pub const DOUBLE: u8 = 3;
pub const FALSE: u8 = 4;
pub const TRUE: u8 = 5;
pub const UINT: u8 = 6;

/// An offset past the end of any input, which is still small enough to add to.
const PAST_ANY_INPUT: usize = usize::MAX / 2;

/// A value that holds no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum YsonToken<'a> {
    /// `#`, which is YSON's null.
    Entity,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    String(RawString<'a>),
}

/// A string's content as the input holds it, with any escapes not decoded yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawString<'a> {
    Plain(&'a [u8]),
    Escaped(&'a [u8]),
}

impl<'a> RawString<'a> {
    pub fn decode(self) -> Cow<'a, [u8]> {
        match self {
            Self::Plain(bytes) => bytes.into(),
            Self::Escaped(escaped) => {
                let mut decoded = Vec::new();
                text::unescape(escaped, &mut decoded);
                decoded.into()
            }
        }
    }

    /// Like [`Self::decode`], but a string with escapes is decoded into `scratch`.
    #[inline(always)]
    pub fn decode_in(self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        match self {
            Self::Plain(bytes) => bytes,
            Self::Escaped(escaped) => {
                scratch.clear();
                text::unescape(escaped, scratch);
                scratch
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct YsonCursor<'a> {
    pub bytes: &'a [u8],
    /// The offset of the next byte. After a string that is cut short, it is where the string claims
    /// to end.
    pub at: usize,
    pub depth: u32,
    /// Whether a bracket was just opened, so that no separator comes before the next member.
    pub at_first_member: bool,
}

impl<'a> YsonCursor<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, depth: 0, at_first_member: false }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// Moves past white space, and returns the next byte, or zero at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.bytes.get(self.at) {
                Some(&byte) if text::is_space(byte) => self.at += 1,
                Some(&byte) => return byte,
                None => return 0,
            }
        }
    }

    /// Moves past the next value's attributes, and returns the value's first byte. Broken
    /// attributes are left in place, so that taking the value gives their error.
    #[inline(always)]
    pub fn peek_value(&mut self) -> u8 {
        match self.peek() {
            b'<' => self.peek_past_attributes(),
            byte => byte,
        }
    }

    #[inline(never)]
    fn peek_past_attributes(&mut self) -> u8 {
        let mut past = *self;
        if past.skip_attributes().is_ok() {
            *self = past;
        }
        self.peek()
    }

    #[inline(always)]
    pub fn shape(&mut self) -> Shape {
        match self.peek_value() {
            b'#' => Shape::Null,
            b'[' => Shape::List,
            b'{' => Shape::Map,
            _ => Shape::Scalar,
        }
    }

    fn skip_attributes(&mut self) -> Result<(), YsonError> {
        self.enter()?;
        while self.next_key(b'>')?.is_some() {
            self.skip()?;
        }
        if self.peek() == b'<' { Err(YsonError::Value) } else { Ok(()) }
    }

    /// Takes a value that is not a list or a map, and drops its attributes.
    #[inline(always)]
    pub fn token(&mut self) -> Result<YsonToken<'a>, YsonError> {
        if self.peek() == b'<' {
            self.skip_attributes()?;
        }
        self.bare_token()
    }

    /// Takes the token that starts exactly here, without white space or attributes before it.
    #[inline(always)]
    pub fn bare_token(&mut self) -> Result<YsonToken<'a>, YsonError> {
        let [tag, payload @ ..] = self.rest() else { return Err(YsonError::Cut) };
        let (token, len) = match *tag {
            STRING => {
                return self
                    .binary_string()
                    .map(|bytes| YsonToken::String(RawString::Plain(bytes)));
            }
            INT => varint(payload).map(|(bits, len)| (YsonToken::Int(unzigzag(bits)), len))?,
            UINT => varint(payload).map(|(number, len)| (YsonToken::UInt(number), len))?,
            DOUBLE => {
                let bytes = payload.first_chunk().ok_or(YsonError::Cut)?;
                (YsonToken::Double(f64::from_le_bytes(*bytes)), 8)
            }
            FALSE | TRUE => (YsonToken::Bool(*tag == TRUE), 0),
            b'#' => (YsonToken::Entity, 0),
            _ => return text::token(self),
        };
        self.at += 1 + len;
        Ok(token)
    }

    #[inline(always)]
    fn binary_string(&mut self) -> Result<&'a [u8], YsonError> {
        let length = varint(self.rest().get(1..).unwrap_or_default());
        // The length is zigzag-encoded, so an odd number is a negative length.
        let (len, prefix) = match length {
            Ok((bits, prefix)) if bits & 1 == 0 => {
                ((bits >> 1).min(PAST_ANY_INPUT as u64 / 2), prefix)
            }
            Err(YsonError::Cut) => return Err(YsonError::Cut),
            _ => {
                self.at = PAST_ANY_INPUT;
                return Err(YsonError::Length);
            }
        };
        let start = self.at + 1 + prefix;
        self.at = start + len as usize;
        self.bytes.get(start..self.at).ok_or(YsonError::Cut)
    }

    /// Steps into the list, map or attributes whose bracket is next.
    #[inline(always)]
    pub fn enter(&mut self) -> Result<(), YsonError> {
        self.at += 1;
        self.depth += 1;
        self.at_first_member = true;
        if self.depth > MAX_DEPTH { Err(YsonError::TooDeep) } else { Ok(()) }
    }

    /// Moves past the separator before the next member, and returns true. After the last member,
    /// moves past the bracket `close` and returns false.
    #[inline(always)]
    pub fn next_member(&mut self, close: u8) -> Result<bool, YsonError> {
        let mut byte = self.peek();
        let mut separated = std::mem::take(&mut self.at_first_member);
        if byte == b';' && !separated {
            self.at += 1;
            byte = self.peek();
            separated = true;
        }
        if byte == close {
            self.at += 1;
            self.depth = self.depth.saturating_sub(1);
            return Ok(false);
        }
        if separated { Ok(true) } else { Err(YsonError::Separator) }
    }

    /// If a binary key is next, without white space as writers lay it out, returns all bytes after
    /// its tag. They start with the key's length. Nothing is taken.
    #[inline(always)]
    pub fn peek_binary_key(&self) -> Option<&'a [u8]> {
        match (self.at_first_member, self.rest()) {
            (false, [b';', STRING, key @ ..]) | (true, [STRING, key @ ..]) => Some(key),
            _ => None,
        }
    }

    /// Takes the `key` that [`Self::peek_binary_key`] returned, if its `=` comes right after one
    /// byte of length and `len` bytes. Returns whether the key was taken.
    #[inline(always)]
    pub fn take_binary_key(&mut self, key: &[u8], len: usize) -> bool {
        let Some([b'=', value @ ..]) = key.get(1 + len..) else { return false };
        self.at = self.bytes.len() - value.len();
        self.at_first_member = false;
        true
    }

    /// Takes the next key and its `=`, or steps out of the map or attributes.
    #[inline(always)]
    pub fn next_key(&mut self, close: u8) -> Result<Option<RawString<'a>>, YsonError> {
        if let Some(key @ &[prefix, ..]) = self.peek_binary_key()
            && let Some(len) = short_len(prefix)
            && self.take_binary_key(key, len)
        {
            return Ok(Some(RawString::Plain(&key[1..=len])));
        }
        if self.next_member(close)? { self.key().map(Some) } else { Ok(None) }
    }

    /// Takes the key that starts exactly here, and its `=`.
    pub fn key(&mut self) -> Result<RawString<'a>, YsonError> {
        match self.bare_token() {
            Ok(YsonToken::String(key)) if self.peek() == b'=' => {
                self.at += 1;
                Ok(key)
            }
            Err(error @ (YsonError::Cut | YsonError::Length)) => Err(error),
            _ => Err(YsonError::Key),
        }
    }

    /// Takes any value and drops it.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<(), YsonError> {
        match self.peek() {
            b'[' | b'{' | b'<' => self.skip_nested(),
            _ => self.bare_token().map(drop),
        }
    }

    fn skip_nested(&mut self) -> Result<(), YsonError> {
        match self.peek() {
            b'[' => {
                self.enter()?;
                while self.next_member(b']')? {
                    self.skip()?;
                }
            }
            b'{' => {
                self.enter()?;
                while self.next_key(b'}')?.is_some() {
                    self.skip()?;
                }
            }
            _ => {
                self.skip_attributes()?;
                self.skip()?;
            }
        }
        Ok(())
    }
}

/// A binary string's length, if `prefix` is the whole varint and the length is not negative.
#[inline(always)]
pub fn short_len(prefix: u8) -> Option<usize> {
    (prefix & 0x81 == 0).then_some(usize::from(prefix >> 1))
}

#[inline(always)]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

/// Returns a varint's value and its length in bytes. The processor cannot predict that length, so a
/// varint of up to eight bytes is read without a branch on it.
#[inline(always)]
pub fn varint(bytes: &[u8]) -> Result<(u64, usize), YsonError> {
    let word = bytes.first_chunk().map_or(u64::MAX, |word| u64::from_le_bytes(*word));
    // A byte whose top bit is unset ends the varint.
    let ends = !word & 0x8080_8080_8080_8080;
    if ends == 0 {
        return long_varint(bytes);
    }
    // Keep the bytes up to the first end, and close the gaps between their groups of seven bits.
    let bits = word & (ends ^ (ends - 1));
    let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
    let bits = (bits & 0x0fff_ffff) | (bits & 0x0fff_ffff_0000_0000) >> 4;
    Ok((bits, ends.trailing_zeros() as usize / 8 + 1))
}

/// Reads a varint byte by byte, when it is longer than eight bytes or near the end of the input.
fn long_varint(bytes: &[u8]) -> Result<(u64, usize), YsonError> {
    let mut bits = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(YsonError::Overflow);
        }
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((bits, index + 1));
        }
    }
    Err(YsonError::Cut)
}
