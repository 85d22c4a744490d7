//! Offers a row's values to the columns.

use super::cursor::{DOUBLE, INT, STRING, UINT, short_len, unzigzag, varint};
use super::records::YsonRecords;
use super::{RawString, YsonToken, table_types};
use crate::reader::{KnownKey, Malformed, Scalar, Shape, ShortKey, Source, Want, json_text};
use crate::schema::varint::{put_text, put_text_within};

/// A place to come back to.
#[derive(Clone, Copy)]
pub struct YsonMark {
    at: usize,
    depth: u32,
}

impl<'a> YsonRecords<'a> {
    #[inline(always)]
    fn scalar_of(&mut self, token: YsonToken<'a>) -> Scalar<'_> {
        match token {
            YsonToken::Entity => Scalar::Null,
            YsonToken::Bool(flag) => Scalar::Bool(flag),
            YsonToken::Int(number) => Scalar::Int(number),
            YsonToken::UInt(number) => Scalar::UInt(number),
            YsonToken::Double(number) => Scalar::Float(number),
            YsonToken::String(string) => Scalar::Text(string.decode_in(&mut self.scratch)),
        }
    }

    /// The slow path of [`Source::plain_text`]: a quoted string without escapes, or a binary string
    /// that is long or has white space before it.
    #[inline(never)]
    fn plain_text_slow(&mut self) -> Option<&'a [u8]> {
        let mut past = self.cursor;
        if !matches!(past.peek(), STRING | b'"') {
            return None;
        }
        let Ok(YsonToken::String(RawString::Plain(text))) = past.token() else { return None };
        self.cursor = past;
        Some(text)
    }

    /// The first `len` bytes of a `key` from `peek_binary_key`, padded with zeros. `None` if the
    /// key is too long for a [`ShortKey`], or lies too near the end of the body for one load.
    #[inline(always)]
    fn key_bytes(key: &[u8], len: usize) -> Option<u128> {
        let [_, block @ ..] = key.first_chunk::<17>()?;
        Some(u128::from_le_bytes(*block) & ShortKey::mask(len)?)
    }
}

impl Source for YsonRecords<'_> {
    type Mark = YsonMark;

    #[inline(always)]
    fn shape(&mut self) -> Shape {
        self.cursor.shape()
    }

    #[inline(always)]
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        let token = self.cursor.token()?;
        Ok(self.scalar_of(token))
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        let mut text = std::mem::take(&mut self.written);
        text.clear();
        json_text::write_unquoted(self, &mut text)?;
        self.written = text;
        Ok(&self.written)
    }

    #[inline(always)]
    fn skip(&mut self) -> Result<(), Malformed> {
        Ok(self.cursor.skip()?)
    }

    #[inline(always)]
    fn enter(&mut self) -> Result<(), Malformed> {
        self.cursor.peek_value();
        Ok(self.cursor.enter()?)
    }

    #[inline(always)]
    fn next_item(&mut self) -> Result<bool, Malformed> {
        Ok(self.cursor.next_member(b']')?)
    }

    #[inline(always)]
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        Ok(self.cursor.next_key(b'}')?.map(|key| key.decode_in(&mut self.scratch)))
    }

    #[inline(always)]
    fn mark(&self) -> Self::Mark {
        YsonMark { at: self.cursor.at, depth: self.cursor.depth }
    }

    #[inline(always)]
    fn rewind(&mut self, mark: Self::Mark) {
        self.cursor.at = mark.at;
        self.cursor.depth = mark.depth;
        self.cursor.at_first_member = false;
    }

    #[inline(always)]
    fn shape_for(&mut self, want: Want) -> Shape {
        match self.shape() {
            Shape::List => match table_types::unwrap_scalar(self.cursor, want) {
                Some((YsonToken::Entity, _)) => Shape::Null,
                Some(_) => Shape::Scalar,
                None => Shape::List,
            },
            shape => shape,
        }
    }

    #[inline(always)]
    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        let token = if self.shape() == Shape::List
            && let Some((token, past)) = table_types::unwrap_scalar(self.cursor, want)
        {
            self.cursor = past;
            token
        } else {
            self.cursor.token()?
        };
        Ok(match (token, want) {
            (YsonToken::String(string), Want::Decimal { precision, scale }) => {
                let bytes = string.decode_in(&mut self.scratch);
                table_types::decimal(bytes, precision, scale, &mut self.written)
            }
            (YsonToken::String(string), Want::Uuid) => {
                table_types::uuid(string.decode_in(&mut self.scratch), &mut self.written)
            }
            (YsonToken::Int(count), Want::DateTime | Want::Clock) => Scalar::Unitless(count),
            (YsonToken::UInt(count), Want::DateTime | Want::Clock) => {
                count.try_into().map_or(Scalar::UInt(count), Scalar::Unitless)
            }
            _ => self.scalar_of(token),
        })
    }

    #[inline(always)]
    fn short_key(&mut self) -> Option<ShortKey> {
        let key = self.cursor.peek_binary_key()?;
        let len = short_len(*key.first()?)?;
        let bytes = Self::key_bytes(key, len)?;
        // A key that ends in a zero byte would look like a shorter key with its padding.
        let is_unambiguous = len == 0 || key[len] != 0;
        (is_unambiguous && self.cursor.take_binary_key(key, len)).then_some(ShortKey { bytes, len })
    }

    #[inline(always)]
    fn key_is(&mut self, known: &KnownKey) -> bool {
        let Some(ShortKey { bytes, len }) = known.short else { return false };
        let Some(key @ &[prefix, ..]) = self.cursor.peek_binary_key() else { return false };
        usize::from(prefix) == 2 * len
            && Self::key_bytes(key, len) == Some(bytes)
            && self.cursor.take_binary_key(key, len)
    }

    #[inline(always)]
    fn plain_text(&mut self) -> Option<&[u8]> {
        // These patterns match a binary string whose length takes one or two bytes.
        let (len, payload) = match self.cursor.rest() {
            [STRING, low @ ..0x80, payload @ ..] => (short_len(*low)?, payload),
            [STRING, low, high @ ..0x80, payload @ ..] => {
                (short_len(low & 0x7f)? | usize::from(*high) << 6, payload)
            }
            [INT..=UINT | b'#', ..] => return None,
            _ => return self.plain_text_slow(),
        };
        let (text, rest) = payload.split_at_checked(len)?;
        self.cursor.at = self.cursor.bytes.len() - rest.len();
        Some(text)
    }

    #[inline(always)]
    fn copy_plain_text(&mut self, out: &mut Vec<u8>) -> bool {
        if let [STRING, length_and_text @ ..] = self.cursor.rest()
            && let Some(len) = length_and_text.first().copied().and_then(short_len)
            && len < length_and_text.len()
        {
            put_text_within(out, length_and_text, len);
            self.cursor.at += 2 + len;
            return true;
        }
        self.plain_text().map(|text| put_text(out, text)).is_some()
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        let [tag @ (INT | UINT), payload @ ..] = self.cursor.rest() else { return None };
        let (bits, len) = varint(payload).ok()?;
        let number = if *tag == INT { unzigzag(bits) } else { bits.try_into().ok()? };
        self.cursor.at += 1 + len;
        Some(number)
    }

    #[inline(always)]
    fn float(&mut self) -> Option<f64> {
        let [DOUBLE, payload @ ..] = self.cursor.rest() else { return None };
        let number = f64::from_le_bytes(*payload.first_chunk()?);
        self.cursor.at += 9;
        Some(number)
    }
}
