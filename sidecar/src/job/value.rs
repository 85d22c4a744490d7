//! YSON values into Rust's, through serde.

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

#[derive(Debug, thiserror::Error)]
#[error("{}{reason}", if path.is_empty() { String::new() } else { format!("column {path}: ") })]
pub struct Mismatch {
    path: String,
    reason: String,
}

type Result<T> = std::result::Result<T, Mismatch>;

impl Mismatch {
    pub fn of(reason: impl Display) -> Self {
        Self { path: String::new(), reason: reason.to_string() }
    }

    pub fn within(self, key: &[u8]) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{}", excerpt(key).escape_debug(), self.path), ..self }
    }
}

impl de::Error for Mismatch {
    fn custom<T: Display>(reason: T) -> Self {
        Self::of(reason)
    }
}

impl From<YsonError> for Mismatch {
    fn from(fault: YsonError) -> Self {
        Self::of(fault)
    }
}

impl From<Mismatch> for Error {
    fn from(mismatch: Mismatch) -> Self {
        Self::Mismatch(mismatch.to_string())
    }
}

/// The value that a cursor is at.
pub struct Value<'c, 'de> {
    cursor: &'c mut YsonCursor<'de>,
    /// It is what an `Option` holds. If it is optional too, a list of one item wraps it.
    in_option: bool,
}

impl<'c, 'de> Value<'c, 'de> {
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

    /// Hands `read` the members of the list or map that is next, all of which it must take.
    fn members<T>(self, read: impl FnOnce(&mut Members<'_, 'de>) -> Result<T>) -> Result<T> {
        let close = if self.cursor.shape() == Shape::Map { b'}' } else { b']' };
        self.cursor.enter()?;
        let mut members =
            Members { cursor: self.cursor, close, key: RawString::Plain(b""), ended: false };
        let value = read(&mut members)?;
        members.end().map(|()| value)
    }
}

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

impl<'de> Deserializer<'de> for Value<'_, 'de> {
    type Error = Mismatch;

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
            Shape::Null => self.cursor.skip().map(|()| visitor.visit_none())?,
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

    /// A dict is a list of pairs.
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

    /// A variant's index is signed, and serde takes only an unsigned one.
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

/// The inside of a list or a map.
struct Members<'c, 'de> {
    cursor: &'c mut YsonCursor<'de>,
    close: u8,
    /// The last one of a map, for messages.
    key: RawString<'de>,
    ended: bool,
}

impl<'de> Members<'_, 'de> {
    fn has_next(&mut self) -> Result<bool> {
        self.ended = self.ended || !self.cursor.next_member(self.close)?;
        Ok(!self.ended)
    }

    fn item(&mut self) -> Result<Value<'_, 'de>> {
        match self.has_next()? {
            true => Ok(Value::new(self.cursor)),
            false => Err(Mismatch::of("a list has fewer items than its type")),
        }
    }

    fn end(&mut self) -> Result<()> {
        match self.has_next()? {
            true => Err(Mismatch::of("a list has more items than its type")),
            false => Ok(()),
        }
    }

    /// The inside of the pair that a dict is in.
    fn pair(&mut self) -> Members<'_, 'de> {
        Members { cursor: self.cursor, close: b']', key: self.key, ended: false }
    }
}

impl<'de> SeqAccess<'de> for Members<'_, 'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next()?.then(|| seed.deserialize(Value::new(self.cursor))).transpose()
    }
}

impl<'de> MapAccess<'de> for Members<'_, 'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        if self.close == b'}' {
            let mut at_key = *self.cursor;
            self.key = self.cursor.key()?;
            return seed.deserialize(Value::new(&mut at_key)).map(Some);
        }
        if self.cursor.shape() != Shape::List {
            return Err(Mismatch::of("a dict needs [key;value] pairs"));
        }
        self.cursor.enter()?;
        seed.deserialize(self.pair().item()?).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        if self.close == b'}' {
            let value = seed.deserialize(Value::new(self.cursor));
            return value.map_err(|mismatch| mismatch.within(&self.key.decode()));
        }
        let mut pair = self.pair();
        let value = seed.deserialize(pair.item()?)?;
        pair.end().map(|()| value)
    }
}

impl<'de> EnumAccess<'de> for &mut Members<'_, 'de> {
    type Error = Mismatch;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(self.item()?)?, self))
    }
}

impl<'de> VariantAccess<'de> for &mut Members<'_, 'de> {
    type Error = Mismatch;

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
