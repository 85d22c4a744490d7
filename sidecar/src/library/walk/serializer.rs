//! The library's only `Serializer`, which passes a value on to a [`Place`].

use std::fmt::Display;
use std::io::Write;

use chsink_core::reader::Scalar;
use serde::ser::{self, Serialize, Serializer};

use super::{Parts, Place, WalkError, Walked};

pub struct Walk<P>(pub P);

macro_rules! scalars {
    ($($method:ident($of:ty) => $scalar:ident,)+) => {$(
        #[inline(always)]
        fn $method(self, value: $of) -> Walked {
            self.0.scalar(Scalar::$scalar(value.into()))
        }
    )+};
}

impl<P: Place> Serializer for Walk<P> {
    type Ok = ();
    type Error = WalkError;
    type SerializeSeq = Walk<P::Parts>;
    type SerializeTuple = Walk<P::Parts>;
    type SerializeTupleStruct = Walk<P::Parts>;
    type SerializeTupleVariant = Walk<P::Parts>;
    type SerializeMap = Walk<P::Parts>;
    type SerializeStruct = Walk<P::Parts>;
    type SerializeStructVariant = Walk<P::Parts>;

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

    fn serialize_i128(self, number: i128) -> Walked {
        self.0.scalar(Scalar::Number(itoa::Buffer::new().format(number).as_bytes()))
    }

    fn serialize_u128(self, number: u128) -> Walked {
        self.0.scalar(Scalar::Number(itoa::Buffer::new().format(number).as_bytes()))
    }

    fn serialize_char(self, character: char) -> Walked {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Walked {
        self.0.scalar(Scalar::Text(text.as_bytes()))
    }

    /// Times are written this way, and serde's own version allocates.
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Walked {
        let mut buffer = [0; 96];
        let mut rest = buffer.as_mut_slice();
        match write!(rest, "{value}").map(|()| rest.len()) {
            Ok(unused) => self.0.scalar(Scalar::Text(&buffer[..buffer.len() - unused])),
            Err(_) => self.serialize_str(&value.to_string()),
        }
    }

    #[inline(always)]
    fn serialize_none(self) -> Walked {
        self.0.optional(None::<&()>)
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        self.0.optional(Some(value))
    }

    fn serialize_unit(self) -> Walked {
        self.0.scalar(Scalar::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Walked {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, name: &'static str) -> Walked {
        self.serialize_str(name)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Walked {
        self.0.take(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        value: &T,
    ) -> Walked {
        self.0.variant(name)?.take(value)
    }

    #[inline(always)]
    fn serialize_seq(self, len: Option<usize>) -> Walked<Walk<P::Parts>> {
        self.0.list(len).map(Walk)
    }

    #[inline(always)]
    fn serialize_tuple(self, len: usize) -> Walked<Walk<P::Parts>> {
        self.0.tuple(len).map(Walk)
    }

    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Walked<Walk<P::Parts>> {
        self.serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        len: usize,
    ) -> Walked<Walk<P::Parts>> {
        self.0.variant(name)?.list(Some(len)).map(Walk)
    }

    #[inline(always)]
    fn serialize_map(self, len: Option<usize>) -> Walked<Walk<P::Parts>> {
        self.0.map(len).map(Walk)
    }

    #[inline(always)]
    fn serialize_struct(self, name: &'static str, len: usize) -> Walked<Walk<P::Parts>> {
        self.0.record(name, len).map(Walk)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        len: usize,
    ) -> Walked<Walk<P::Parts>> {
        self.0.variant(name)?.map(Some(len)).map(Walk)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        self.0.wants_text()
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ident)?) => $part:ident),+ $(; $skip:ident)? })+) => {$(
        impl<P: Parts> ser::$compound for Walk<P> {
            type Ok = ();
            type Error = WalkError;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> Walked {
                self.0.$part($($name,)? value)
            })+

            $(fn $skip(&mut self, name: &'static str) -> Walked {
                self.0.skipped(name)
            })?

            #[inline(always)]
            fn end(self) -> Walked {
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
