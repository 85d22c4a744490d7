//! Protobuf's wire format, read in place.

use std::ops::Range;

use crate::schema::varint::{put_text, put_varint, put_varint64};

pub const VARINT: u8 = 0;
pub const FIXED64: u8 = 1;
pub const DELIMITED: u8 = 2;
pub const FIXED32: u8 = 5;

/// Where some bytes lie in a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub start: u32,
    pub end: u32,
}

impl Extent {
    pub fn of(body: &[u8]) -> Self {
        Self { start: 0, end: body.len().try_into().unwrap_or(u32::MAX) }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline(always)]
    pub fn take_varint(&mut self, body: &[u8]) -> Option<u64> {
        let mut value = 0;
        for (index, &byte) in body.get(self.range())?.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.start += index as u32 + 1;
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    pub fn take_fixed<const N: usize>(&mut self, body: &[u8]) -> Option<[u8; N]> {
        let bytes = *body.get(self.range())?.first_chunk()?;
        self.start += N as u32;
        Some(bytes)
    }

    /// Takes a message's next field. `None` at its end, and at a field that is broken.
    #[inline(always)]
    pub fn take_field(&mut self, body: &[u8]) -> Option<WireField> {
        // Most fields are short texts or messages, whose tag and length are a byte each.
        let [tag, len, ..] = *body.get(self.range())? else { return None };
        let (start, end) = (self.start, self.start + 2 + u32::from(len));
        if tag & 0x87 == DELIMITED && len < 0x80 && end <= self.end {
            self.start = end;
            let found = Found {
                value: u64::from(start + 2) << 32 | u64::from(end),
                whole: Self { start, end },
            };
            return Some(WireField { number: u32::from(tag >> 3), wire_type: DELIMITED, found });
        }
        let mut rest = *self;
        let tag = u32::try_from(rest.take_varint(body)?).ok()?;
        let wire_type = tag as u8 & 7;
        let value = match wire_type {
            VARINT => rest.take_varint(body)?,
            FIXED64 => u64::from_le_bytes(rest.take_fixed(body)?),
            FIXED32 => u32::from_le_bytes(rest.take_fixed(body)?).into(),
            DELIMITED => {
                let len = rest.take_varint(body).filter(|len| *len <= rest.len() as u64)?;
                let start = rest.start;
                rest.start += len as u32;
                u64::from(start) << 32 | u64::from(rest.start)
            }
            _ => return None,
        };
        let whole = Self { start: self.start, end: rest.start };
        *self = rest;
        Some(WireField { number: tag >> 3, wire_type, found: Found { value, whole } })
    }

    /// Takes fields up to the next one that has this number.
    #[inline(always)]
    pub fn take_next(&mut self, body: &[u8], number: u32) -> Option<WireField> {
        loop {
            let field = self.take_field(body)?;
            if field.number == number {
                return Some(field);
            }
        }
    }

    /// What the message has under one number.
    #[inline]
    pub fn find(mut self, body: &[u8], number: u32) -> Found {
        let mut found = Found::default();
        while let Some(field) = self.take_next(body, number) {
            found.add(field.found);
        }
        found
    }
}

#[derive(Clone, Copy)]
pub struct WireField {
    pub number: u32,
    pub wire_type: u8,
    pub found: Found,
}

/// What a message has under one number. All is zero if it has nothing.
#[derive(Clone, Copy, Default)]
pub struct Found {
    /// The last value. For a delimited one, its start and its end.
    pub value: u64,
    /// From the first field's tag to the last one's end. Other fields may lie between.
    pub whole: Extent,
}

impl Found {
    #[inline(always)]
    pub fn content(self) -> Extent {
        Extent { start: (self.value >> 32) as u32, end: self.value as u32 }
    }

    #[inline(always)]
    fn add(&mut self, later: Self) {
        let start = if self.whole.end == 0 { later.whole.start } else { self.whole.start };
        *self = Self { value: later.value, whole: Extent { start, end: later.whole.end } };
    }
}

/// What a message has under each of the numbers that chsink reads.
#[derive(Clone, Copy, Default)]
pub struct MessageIndex(pub [Found; 16]);

impl MessageIndex {
    #[inline]
    pub fn fill(&mut self, body: &[u8], mut message: Extent) {
        *self = Self::default();
        while let Some(field) = message.take_field(body) {
            if let Some(found) = self.0.get_mut(field.number as usize) {
                found.add(field.found);
            }
        }
    }
}

pub fn put_tag(out: &mut Vec<u8>, number: u32, wire_type: u8) {
    put_varint64(out, u64::from(number) << 3 | u64::from(wire_type));
}

pub fn put_delimited(out: &mut Vec<u8>, number: u32, content: &[u8]) {
    put_tag(out, number, DELIMITED);
    put_text(out, content);
}

/// Appends a field whose content `write` appends.
pub fn put_message<T>(out: &mut Vec<u8>, number: u32, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put_tag(out, number, DELIMITED);
    out.push(0);
    let start = out.len();
    let written = write(out);
    match out.len() - start {
        len @ ..0x80 => out[start - 1] = len as u8,
        len => {
            let mut varint = Vec::new();
            put_varint(&mut varint, len);
            out.splice(start - 1..start, varint);
        }
    }
    written
}
