//! The grammar. Text and binary tokens may be mixed freely.

use std::borrow::Cow;

use super::{YsonError, text};
use crate::reader::{MAX_DEPTH, Shape};

pub const STRING: u8 = 1;
pub const INT: u8 = 2;
pub const DOUBLE: u8 = 3;
pub const FALSE: u8 = 4;
pub const TRUE: u8 = 5;
pub const UINT: u8 = 6;

/// Past the end of any input, with room to add to it.
const FAR: usize = usize::MAX / 2;

/// A value that holds no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum YsonToken<'a> {
    Entity,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    String(RawString<'a>),
}

/// A string as the input holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawString<'a> {
    Plain(&'a [u8]),
    Escaped(&'a [u8]),
}

impl<'a> RawString<'a> {
    pub fn decode(self) -> Cow<'a, [u8]> {
        let mut decoded = Vec::new();
        match self {
            Self::Plain(bytes) => return bytes.into(),
            Self::Escaped(escaped) => text::unescape(escaped, &mut decoded),
        }
        decoded.into()
    }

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
    /// After a string that is cut short, it is where the string claims to end.
    pub at: usize,
    pub depth: u32,
    /// A bracket was just opened, so no separator comes before what follows.
    pub first: bool,
}

impl<'a> YsonCursor<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, depth: 0, first: false }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not white space, or zero at the end.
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

    /// The first byte of the next value, past its attributes. Broken ones are left in place.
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

    /// Takes a value that is no list or map.
    #[inline(always)]
    pub fn token(&mut self) -> Result<YsonToken<'a>, YsonError> {
        if self.peek() == b'<' {
            self.skip_attributes()?;
        }
        self.bare_token()
    }

    /// Takes the token that starts exactly here.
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
            DOUBLE => (
                YsonToken::Double(f64::from_le_bytes(
                    *payload.first_chunk().ok_or(YsonError::Cut)?,
                )),
                8,
            ),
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
        let (len, prefix) = match length {
            Ok((bits, prefix)) if bits & 1 == 0 => ((bits >> 1).min(FAR as u64 / 2), prefix),
            Err(YsonError::Cut) => return Err(YsonError::Cut),
            _ => {
                self.at = FAR;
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
        (self.at, self.depth, self.first) = (self.at + 1, self.depth + 1, true);
        if self.depth > MAX_DEPTH { Err(YsonError::TooDeep) } else { Ok(()) }
    }

    /// Passes the separator before the next member, or the bracket after the last.
    #[inline(always)]
    pub fn next_member(&mut self, close: u8) -> Result<bool, YsonError> {
        let (mut byte, mut separated) = (self.peek(), std::mem::take(&mut self.first));
        if byte == b';' && !separated {
            self.at += 1;
            (byte, separated) = (self.peek(), true);
        }
        if byte == close {
            (self.at, self.depth) = (self.at + 1, self.depth.saturating_sub(1));
            return Ok(false);
        }
        if separated { Ok(true) } else { Err(YsonError::Separator) }
    }

    /// What follows the tag, if a binary key is next and is laid out as writers do.
    #[inline(always)]
    pub fn opened_key(&self) -> Option<&'a [u8]> {
        match (self.first, self.rest()) {
            (false, [b';', STRING, key @ ..]) | (true, [STRING, key @ ..]) => Some(key),
            _ => None,
        }
    }

    /// Takes the key that was opened, if it is `len` bytes long and its `=` follows at once.
    #[inline(always)]
    pub fn close_key(&mut self, key: &[u8], len: usize) -> bool {
        let Some([b'=', value @ ..]) = key.get(1 + len..) else { return false };
        (self.at, self.first) = (self.bytes.len() - value.len(), false);
        true
    }

    /// Takes the next key and its `=`, or steps out of the map or attributes.
    #[inline(always)]
    pub fn next_key(&mut self, close: u8) -> Result<Option<RawString<'a>>, YsonError> {
        if let Some(key @ &[prefix, ..]) = self.opened_key()
            && let Some(len) = short_len(prefix)
            && self.close_key(key, len)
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
            Err(fault @ (YsonError::Cut | YsonError::Length)) => Err(fault),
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

/// A string's length, if this one byte is all of it.
#[inline(always)]
pub fn short_len(prefix: u8) -> Option<usize> {
    (prefix & 0x81 == 0).then_some(usize::from(prefix >> 1))
}

#[inline(always)]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

/// A varint's value and length. Lengths cannot be predicted, so up to eight bytes take no branch.
#[inline(always)]
pub fn varint(bytes: &[u8]) -> Result<(u64, usize), YsonError> {
    let word = bytes.first_chunk().map_or(u64::MAX, |word| u64::from_le_bytes(*word));
    let ends = !word & 0x8080_8080_8080_8080;
    if ends == 0 {
        return long_varint(bytes);
    }
    let bits = word & (ends ^ (ends - 1));
    let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
    let bits = (bits & 0x0fff_ffff) | (bits & 0x0fff_ffff_0000_0000) >> 4;
    Ok((bits, ends.trailing_zeros() as usize / 8 + 1))
}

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
