//! The library's only `Serializer`, which passes a value on to a [`ValueVisitor`].

use std::fmt::Display;
use std::io::Write;

use chsink_core::reader::Scalar;
use serde::ser::{self, Serialize, Serializer};

use super::{PartsVisitor, ValueVisitor, WalkError, WalkResult};

/// Gives serde's traits to a [`ValueVisitor`] or a [`PartsVisitor`].
pub struct Walker<P>(pub P);

/// Defines the methods that pass their value on as one variant of [`Scalar`].
macro_rules! scalars {
    ($($method:ident($type:ty) => $scalar:ident,)+) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> WalkResult {
            self.0.scalar(Scalar::$scalar(value.into()))
        }
    )+};
}

impl<P: ValueVisitor> Serializer for Walker<P> {
    type Ok = ();
    type Error = WalkError;
    type SerializeSeq = Walker<P::Parts>;
    type SerializeTuple = Walker<P::Parts>;
    type SerializeTupleStruct = Walker<P::Parts>;
    type SerializeTupleVariant = Walker<P::Parts>;
    type SerializeMap = Walker<P::Parts>;
    type SerializeStruct = Walker<P::Parts>;
    type SerializeStructVariant = Walker<P::Parts>;

    scalars! {
        serialize_bool(bool) => Bool,
        serialize_i8(i8) => Int,
        serialize_i16(i16) => Int,
        serialize_i32(i32) => Int,
        serialize_i64(i64) => Int,
        serialize_u8(u8) => Int,
        serialize_u16(u16) => Int,
        serialize_u32(u32) => Int,
        serialize_u64(u64) => UInt,
        serialize_f32(f32) => Float32,
        serialize_f64(f64) => Float,
        serialize_bytes(&[u8]) => Bytes,
    }

    fn serialize_i128(self, number: i128) -> WalkResult {
        self.0.scalar(Scalar::Number(itoa::Buffer::new().format(number).as_bytes()))
    }

    fn serialize_u128(self, number: u128) -> WalkResult {
        self.0.scalar(Scalar::Number(itoa::Buffer::new().format(number).as_bytes()))
    }

    fn serialize_char(self, character: char) -> WalkResult {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> WalkResult {
        self.0.scalar(Scalar::Text(text.as_bytes()))
    }

    /// Formats short text on the stack. Times serialize through this method, and serde's default
    /// for it allocates.
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> WalkResult {
        let mut buffer = [0; 96];
        let mut rest = buffer.as_mut_slice();
        match write!(rest, "{value}").map(|()| rest.len()) {
            Ok(unused) => self.0.scalar(Scalar::Text(&buffer[..buffer.len() - unused])),
            Err(_) => self.serialize_str(&value.to_string()),
        }
    }

    #[inline(always)]
    fn serialize_none(self) -> WalkResult {
        self.0.optional(None::<&()>)
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> WalkResult {
        self.0.optional(Some(value))
    }

    fn serialize_unit(self) -> WalkResult {
        self.0.scalar(Scalar::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> WalkResult {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, name: &'static str) -> WalkResult {
        self.serialize_str(name)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> WalkResult {
        self.0.visit(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        value: &T,
    ) -> WalkResult {
        self.0.variant(name)?.visit(value)
    }

    #[inline(always)]
    fn serialize_seq(self, len: Option<usize>) -> WalkResult<Walker<P::Parts>> {
        self.0.list(len).map(Walker)
    }

    #[inline(always)]
    fn serialize_tuple(self, len: usize) -> WalkResult<Walker<P::Parts>> {
        self.0.tuple(len).map(Walker)
    }

    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> WalkResult<Walker<P::Parts>> {
        self.serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        len: usize,
    ) -> WalkResult<Walker<P::Parts>> {
        self.0.variant(name)?.list(Some(len)).map(Walker)
    }

    #[inline(always)]
    fn serialize_map(self, len: Option<usize>) -> WalkResult<Walker<P::Parts>> {
        self.0.map(len).map(Walker)
    }

    #[inline(always)]
    fn serialize_struct(self, name: &'static str, len: usize) -> WalkResult<Walker<P::Parts>> {
        self.0.record(name, len).map(Walker)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        len: usize,
    ) -> WalkResult<Walker<P::Parts>> {
        self.0.variant(name)?.map(Some(len)).map(Walker)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        self.0.wants_text()
    }
}

/// Implements serde's traits for compound values. Each `serde_method() => method` forwards to a
/// method of [`PartsVisitor`], with the field's name if `name` is in the parentheses.
macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ident)?) => $part:ident),+ $(; $skip:ident)? })+) => {$(
        impl<P: PartsVisitor> ser::$compound for Walker<P> {
            type Ok = ();
            type Error = WalkError;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> WalkResult {
                self.0.$part($($name,)? value)
            })+

            $(fn $skip(&mut self, name: &'static str) -> WalkResult {
                self.0.skipped(name)
            })?

            #[inline(always)]
            fn end(self) -> WalkResult {
                self.0.end()
            }
        }
    )+};
}

compounds! {
    SerializeSeq { serialize_element() => value }
    SerializeTuple { serialize_element() => value }
    SerializeTupleStruct { serialize_field() => value }
    SerializeTupleVariant { serialize_field() => value }
    SerializeMap { serialize_key() => key, serialize_value() => value }
    SerializeStruct { serialize_field(name) => field; skip_field }
    SerializeStructVariant { serialize_field(name) => field; skip_field }
}
