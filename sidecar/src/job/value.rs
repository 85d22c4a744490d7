//! Deserializes YSON values into Rust values, through serde.

use std::borrow::Cow;
use std::fmt::Display;

use chsink_core::cause::excerpt;
use chsink_core::reader::Shape;
use chsink_core::reader::yson::{RawString, YsonCursor, YsonError, YsonToken};
use serde::de::value::{CowStrDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use serde::{Deserialize, forward_to_deserialize_any};

use super::Error;

/// Why a value does not fit the Rust type that it is read as.
#[derive(Debug, thiserror::Error)]
#[error("{}{reason}", if path.is_empty() { String::new() } else { format!("column {path}: ") })]
pub struct ValueMismatch {
    /// The keys that lead to the value, joined by dots. It is empty for the row itself.
    path: String,
    reason: String,
}

type Result<T> = std::result::Result<T, ValueMismatch>;

impl ValueMismatch {
    pub fn new(reason: impl Display) -> Self {
        Self { path: String::new(), reason: reason.to_string() }
    }

    /// Puts `key` at the start of the path.
    pub fn within(self, key: &[u8]) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{}", excerpt(key).escape_debug(), self.path), ..self }
    }
}

impl de::Error for ValueMismatch {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(reason)
    }
}

impl From<YsonError> for ValueMismatch {
    fn from(error: YsonError) -> Self {
        Self::new(error)
    }
}

impl From<ValueMismatch> for Error {
    fn from(mismatch: ValueMismatch) -> Self {
        Self::Mismatch(mismatch.to_string())
    }
}

/// Deserializes the value that a cursor is at.
pub struct YsonDeserializer<'c, 'de> {
    cursor: &'c mut YsonCursor<'de>,
    /// Whether the value is the content of an `Option`. If that content is optional too, it is
    /// wrapped in a list of one item.
    in_option: bool,
}

impl<'c, 'de> YsonDeserializer<'c, 'de> {
    pub fn new(cursor: &'c mut YsonCursor<'de>) -> Self {
        Self { cursor, in_option: false }
    }

    /// Takes the value if it is a string.
    fn string(&mut self) -> Option<Cow<'de, [u8]>> {
        let mut past = *self.cursor;
        let Ok(YsonToken::String(string)) = past.token() else { return None };
        *self.cursor = past;
        Some(string.decode())
    }

    /// Enters the next list or map and lets `read` take its members. It is an error if any are
    /// left.
    fn members<T>(self, read: impl FnOnce(&mut YsonMembers<'_, 'de>) -> Result<T>) -> Result<T> {
        let close = if self.cursor.shape() == Shape::Map { b'}' } else { b']' };
        self.cursor.enter()?;
        let mut members =
            YsonMembers { cursor: self.cursor, close, key: RawString::Plain(b""), ended: false };
        let value = read(&mut members)?;
        members.end()?;
        Ok(value)
    }
}

/// Offers a string as text if it is UTF-8, and otherwise as bytes.
fn visit_string<'de, V: Visitor<'de>>(string: Cow<'de, [u8]>, visitor: V) -> Result<V::Value> {
    match string {
        Cow::Borrowed(bytes) => match str::from_utf8(bytes) {
            Ok(text) => visitor.visit_borrowed_str(text),
            Err(_) => visitor.visit_borrowed_bytes(bytes),
        },
        Cow::Owned(bytes) => match String::from_utf8(bytes) {
            Ok(text) => visitor.visit_string(text),
            Err(error) => visitor.visit_byte_buf(error.into_bytes()),
        },
    }
}

impl<'de> Deserializer<'de> for YsonDeserializer<'_, 'de> {
    type Error = ValueMismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.cursor.shape() {
            Shape::List => self.members(|items| visitor.visit_seq(items)),
            Shape::Map => self.members(|fields| visitor.visit_map(fields)),
            Shape::Null | Shape::Scalar => match self.cursor.token()? {
                YsonToken::Entity => visitor.visit_unit(),
                YsonToken::Bool(flag) => visitor.visit_bool(flag),
                YsonToken::Int(number) => visitor.visit_i64(number),
                YsonToken::UInt(number) => visitor.visit_u64(number),
                YsonToken::Double(number) => visitor.visit_f64(number),
                YsonToken::String(string) => visit_string(string.decode(), visitor),
            },
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.cursor.shape() {
            Shape::Null => {
                self.cursor.skip()?;
                visitor.visit_none()
            }
            Shape::List if self.in_option => {
                self.members(|items| items.item()?.deserialize_option(visitor))
            }
            _ => visitor.visit_some(Self { in_option: true, ..self }),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.string() {
            Some(Cow::Borrowed(bytes)) => visitor.visit_borrowed_bytes(bytes),
            Some(Cow::Owned(bytes)) => visitor.visit_byte_buf(bytes),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    /// `Vec<u8>` and `[u8; N]` ask for a sequence, and take a string's bytes.
    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.string() {
            Some(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    /// YTsaurus sends a dict as a list of `[key;value]` pairs.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.cursor.shape() {
            Shape::List => self.members(|pairs| visitor.visit_map(pairs)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(Self::new(self.cursor))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match (self.string(), self.cursor.shape()) {
            (Some(name), _) => {
                visitor.visit_enum(CowStrDeserializer::new(String::from_utf8_lossy(&name)))
            }
            (None, Shape::List) => self.members(|variant| visitor.visit_enum(variant)),
            (None, _) => self.deserialize_any(visitor),
        }
    }

    /// YSON gives a variant's index as a signed integer, and serde takes only an unsigned one.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let mut past = *self.cursor;
        let Ok(YsonToken::Int(index @ 0..)) = past.token() else {
            return self.deserialize_any(visitor);
        };
        *self.cursor = past;
        visitor.visit_u64(index as u64)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.cursor.skip()?;
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string unit unit_struct
        tuple_struct struct
    }
}

/// The members of a list or a map that has been entered.
struct YsonMembers<'c, 'de> {
    cursor: &'c mut YsonCursor<'de>,
    /// The bracket that ends the list or map.
    close: u8,
    /// The last key that was taken from a map, for error messages.
    key: RawString<'de>,
    ended: bool,
}

impl<'de> YsonMembers<'_, 'de> {
    fn has_next(&mut self) -> Result<bool> {
        self.ended = self.ended || !self.cursor.next_member(self.close)?;
        Ok(!self.ended)
    }

    fn item(&mut self) -> Result<YsonDeserializer<'_, 'de>> {
        if !self.has_next()? {
            return Err(ValueMismatch::new("a list has fewer items than its type"));
        }
        Ok(YsonDeserializer::new(self.cursor))
    }

    fn end(&mut self) -> Result<()> {
        if self.has_next()? {
            return Err(ValueMismatch::new("a list has more items than its type"));
        }
        Ok(())
    }

    /// The members of the dict's pair that the cursor has entered.
    fn pair(&mut self) -> YsonMembers<'_, 'de> {
        YsonMembers { cursor: self.cursor, close: b']', key: self.key, ended: false }
    }
}

impl<'de> SeqAccess<'de> for YsonMembers<'_, 'de> {
    type Error = ValueMismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        seed.deserialize(YsonDeserializer::new(self.cursor)).map(Some)
    }
}

impl<'de> MapAccess<'de> for YsonMembers<'_, 'de> {
    type Error = ValueMismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        if self.close == b'}' {
            let mut at_key = *self.cursor;
            self.key = self.cursor.key()?;
            return seed.deserialize(YsonDeserializer::new(&mut at_key)).map(Some);
        }
        if self.cursor.shape() != Shape::List {
            return Err(ValueMismatch::new("a dict needs [key;value] pairs"));
        }
        self.cursor.enter()?;
        seed.deserialize(self.pair().item()?).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        if self.close == b'}' {
            let value = seed.deserialize(YsonDeserializer::new(self.cursor));
            return value.map_err(|mismatch| mismatch.within(&self.key.decode()));
        }
        let mut pair = self.pair();
        let value = seed.deserialize(pair.item()?)?;
        pair.end()?;
        Ok(value)
    }
}

impl<'de> EnumAccess<'de> for &mut YsonMembers<'_, 'de> {
    type Error = ValueMismatch;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(self.item()?)?, self))
    }
}

impl<'de> VariantAccess<'de> for &mut YsonMembers<'_, 'de> {
    type Error = ValueMismatch;

    fn unit_variant(self) -> Result<()> {
        IgnoredAny::deserialize(self.item()?).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.item()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.item()?.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value> {
        self.item()?.deserialize_any(visitor)
    }
}
