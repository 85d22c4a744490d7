//! Turns a request in OTLP's JSON into the same request in protobuf.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::messages::{FieldType, Message, Signal};
use super::wire::{put_delimited, put_message, put_tag};
use crate::cause::excerpt;
use crate::reader::json::JsonReader;
use crate::reader::{ChunkError, Framing, Malformed, Scalar, Shape, Source};
use crate::schema::varint::put_varint64;

enum Fault {
    Json(Malformed),
    /// The start of a value, and the name of the field that cannot have it.
    Value(String, &'static str),
    TooLarge,
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        Self::Json(malformed)
    }
}

pub fn to_protobuf(signal: Signal, json: &[u8], max_bytes: usize) -> Result<Vec<u8>, ChunkError> {
    let mut converter = Converter { json: JsonReader::new(json, Framing::OneByteLine), max_bytes };
    let mut out = Vec::new();
    let converted = match converter.json.shape() {
        _ if json.trim_ascii().is_empty() => return Ok(out),
        Shape::Map => converter.message(signal.request(), &mut out),
        _ => Err(Malformed::NotAnObject.into()),
    };
    let offset = converter.json.offset();
    let why = match converted {
        Ok(()) if json[offset..].trim_ascii().is_empty() => return Ok(out),
        Ok(()) => "it goes on after its object".into(),
        Err(Fault::Json(malformed)) => malformed.to_string(),
        Err(Fault::Value(value, name)) => format!("{value} is no value for {name}"),
        Err(Fault::TooLarge) => {
            let message =
                format!("as protobuf, the request takes over {max_bytes} bytes; send less at once");
            return Err(ChunkError::InputTooLarge(message));
        }
    };
    Err(ChunkError::Unreadable(format!(
        "the request is not OTLP's JSON, near byte {offset}: {why}"
    )))
}

struct Converter<'a> {
    json: JsonReader<'a>,
    max_bytes: usize,
}

/// The Collector also reads `trace_id` for `traceId`.
fn is_named(key: &[u8], name: &str) -> bool {
    let snake_case = || {
        let letters = name.bytes().flat_map(|letter| {
            [letter.is_ascii_uppercase().then_some(b'_'), Some(letter.to_ascii_lowercase())]
        });
        letters.flatten().eq(key.iter().copied())
    };
    key == name.as_bytes() || key.len() > name.len() && snake_case()
}

impl Converter<'_> {
    fn message(&mut self, Message(fields): &Message, out: &mut Vec<u8>) -> Result<(), Fault> {
        self.json.enter()?;
        while let Some(key) = self.json.next_key()? {
            let Some(&(number, name, field_type)) = fields.iter().find(|it| is_named(key, it.1))
            else {
                self.json.skip()?;
                continue;
            };
            let may_repeat = matches!(field_type, FieldType::Of(_) | FieldType::Packed(_));
            if self.json.shape() == Shape::List && may_repeat {
                self.json.enter()?;
                while self.json.next_item()? {
                    self.field(number, name, field_type, out)?;
                }
            } else {
                self.field(number, name, field_type, out)?;
            }
        }
        Ok(())
    }

    fn field(
        &mut self,
        number: u32,
        name: &'static str,
        field_type: FieldType,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if out.len() > self.max_bytes {
            return Err(Fault::TooLarge);
        }
        match (self.json.shape(), field_type) {
            (Shape::Null, _) => Ok(self.json.skip()?),
            (Shape::Map, FieldType::Of(message)) => {
                put_message(out, number, |out| self.message(message, out))
            }
            (shape, _) => {
                let text = self.json.text()?;
                let written =
                    (shape == Shape::Scalar).then(|| put_scalar(number, field_type, text, out));
                written.flatten().ok_or_else(|| Fault::Value(format!("{:?}", excerpt(text)), name))
            }
        }
    }
}

/// `None` if the type has no such value.
fn put_scalar(number: u32, field_type: FieldType, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let bits = match field_type {
        FieldType::Of(_) => return None,
        FieldType::Packed(item) => return put_scalar(number, *item, text, out),
        FieldType::Text | FieldType::Bytes | FieldType::Id => {
            match field_type {
                FieldType::Bytes => put_delimited(out, number, &base64(text)?),
                FieldType::Id => put_delimited(out, number, &id(text)?),
                _ => put_delimited(out, number, text),
            }
            return Some(());
        }
        FieldType::Bool => ["false", "true"].iter().position(|it| it.as_bytes() == text)? as u64,
        FieldType::Double => fast_float2::parse::<f64, _>(text).ok()?.to_bits(),
        FieldType::SignedInt => {
            let number = i64::from(i32::try_from(integer(text)?).ok()?);
            (number << 1 ^ number >> 63) as u64
        }
        FieldType::Enum(names) if text.first().is_some_and(u8::is_ascii_alphabetic) => {
            let last = text.rsplit(|byte| *byte == b'_').next()?;
            names.iter().position(|name| last.eq_ignore_ascii_case(name.as_bytes()))? as u64
        }
        FieldType::Fixed32 => u32::try_from(integer(text)?).ok()?.into(),
        FieldType::Enum(_) | FieldType::Int | FieldType::Fixed64 => integer(text)
            .filter(|it| (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(it))?
            as u64,
    };
    put_tag(out, number, field_type.wire_type());
    match field_type {
        FieldType::Fixed32 => out.extend((bits as u32).to_le_bytes()),
        FieldType::Fixed64 | FieldType::Double => out.extend(bits.to_le_bytes()),
        _ => put_varint64(out, bits),
    }
    Some(())
}

fn integer(text: &[u8]) -> Option<i128> {
    Scalar::Text(text).whole_number()
}

fn base64(text: &[u8]) -> Option<Vec<u8>> {
    let unpadded = str::from_utf8(text).ok()?.trim_end_matches('=');
    BASE64_STANDARD_NO_PAD
        .decode(unpadded)
        .or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(unpadded))
        .ok()
}

/// Text that is not hexadecimal stays as it is, and so costs only its own record, unless its length
/// would let it pass for an id.
fn id(text: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (pairs, odd) = text.as_chunks();
    let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8));
    let decoded = bytes.collect::<Option<Vec<_>>>().filter(|_| odd.is_empty());
    decoded.or_else(|| (!matches!(text.len(), 8 | 16)).then(|| text.into()))
}
