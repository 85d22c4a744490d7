//! Writes a Rust value as one line of JSON that loses nothing.
//!
//! serde_json would turn NaN into null and bytes into a list. Here NaN and the infinities are bare
//! words, and a string may hold any bytes. That is the dialect which
//! [`Framing::ByteLines`](chsink_core::reader::Framing) reads.

use std::collections::BTreeMap;
use std::time::SystemTime;

use chsink_core::reader::{MAX_DEPTH, Malformed, Scalar, json_text};
use serde::Serialize;

use super::walk::{KeyVisitor, PartsVisitor, ValueVisitor, WalkError, WalkResult};

/// Appends the JSON of `value` to `out`. After a failure, `out` may hold a part of that JSON.
pub fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> WalkResult {
    JsonWriter { out, depth: 0, open_variants: 0 }.visit(value)
}

/// A type that serde presents as a struct, although it is one value.
#[derive(Clone, Copy)]
pub enum Disguise {
    /// `std::time::SystemTime`.
    Time,
    /// serde_json's `RawValue`, and its `Number` under `arbitrary_precision`.
    JsonText,
}

impl Disguise {
    /// Recognizes such a type by the name of its struct.
    pub fn of(type_name: &str) -> Option<Self> {
        match type_name {
            "SystemTime" => Some(Self::Time),
            _ => type_name.starts_with("$serde_json::private::").then_some(Self::JsonText),
        }
    }

    /// Turns the JSON of the struct into the JSON of the one value. Returns `None` if the struct is
    /// of another type that has the same name.
    fn plain_json(self, object: &[u8]) -> Option<String> {
        match self {
            Self::Time => {
                let time: SystemTime = serde_json::from_slice(object).ok()?;
                let timestamp = jiff::Timestamp::try_from(time).ok()?;
                Some(format!("\"{timestamp}\""))
            }
            Self::JsonText => {
                let mut fields: BTreeMap<String, String> = serde_json::from_slice(object).ok()?;
                let (_, json) = fields.pop_first()?;
                Some(json.replace('\n', " "))
            }
        }
    }
}

/// Writes one value.
struct JsonWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The number of brackets that are open.
    depth: u32,
    /// The number of enum variants that directly wrap this value. Each needs a `}` after the value.
    open_variants: usize,
}

impl<'a> JsonWriter<'a> {
    /// Writes an opening bracket. The depth is held to the reader's limit, which also keeps a cycle
    /// of `Rc`s from overflowing the stack.
    fn open(&mut self, bracket: u8) -> WalkResult {
        self.depth += 1;
        self.out.push(bracket);
        if self.depth > MAX_DEPTH { Err(WalkError::bad(Malformed::TooDeep)) } else { Ok(()) }
    }

    fn open_container(mut self, open: u8, close: u8) -> WalkResult<JsonContainer<'a>> {
        let start = self.out.len();
        self.open(open)?;
        Ok(JsonContainer { json: self, start, close, disguise: None })
    }

    fn close_variants(self) -> WalkResult {
        self.out.extend(std::iter::repeat_n(b'}', self.open_variants));
        Ok(())
    }
}

impl<'a> ValueVisitor for JsonWriter<'a> {
    type Parts = JsonContainer<'a>;

    fn scalar(self, value: Scalar) -> WalkResult {
        write_scalar(value, self.out)?;
        self.close_variants()
    }

    fn list(self, _: Option<usize>) -> WalkResult<JsonContainer<'a>> {
        self.open_container(b'[', b']')
    }

    fn map(self, _: Option<usize>) -> WalkResult<JsonContainer<'a>> {
        self.open_container(b'{', b'}')
    }

    fn record(self, type_name: &'static str, _: usize) -> WalkResult<JsonContainer<'a>> {
        Ok(JsonContainer { disguise: Disguise::of(type_name), ..self.map(None)? })
    }

    fn variant(mut self, name: &'static str) -> WalkResult<Self> {
        self.open(b'{')?;
        write_key(Scalar::Text(name.as_bytes()), self.out)?;
        Ok(Self { open_variants: self.open_variants + 1, ..self })
    }
}

/// Writes the contents of an array or an object.
struct JsonContainer<'a> {
    json: JsonWriter<'a>,
    /// The offset of the opening bracket in the output.
    start: usize,
    /// The closing bracket.
    close: u8,
    disguise: Option<Disguise>,
}

impl JsonContainer<'_> {
    /// Writes a comma, unless the container is still empty.
    fn separate(&mut self) {
        if self.json.out.len() > self.start + 1 {
            self.json.out.push(b',');
        }
    }
}

impl PartsVisitor for JsonContainer<'_> {
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> WalkResult {
        self.separate();
        KeyVisitor(|key: Scalar| write_key(key, self.json.out)).visit(key)
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> WalkResult {
        if self.close == b']' {
            self.separate();
        }
        JsonWriter { out: self.json.out, depth: self.json.depth, open_variants: 0 }.visit(value)
    }

    fn end(self) -> WalkResult {
        let out = &mut *self.json.out;
        out.push(self.close);
        if let Some(disguise) = self.disguise
            && let Some(plain) = disguise.plain_json(&out[self.start..])
        {
            out.splice(self.start.., plain.into_bytes());
        }
        self.json.close_variants()
    }
}

fn write_key(key: Scalar, out: &mut Vec<u8>) -> WalkResult {
    let needs_quotes = !matches!(key, Scalar::Text(_) | Scalar::Bytes(_));
    let quote = needs_quotes.then_some(b'"');
    out.extend(quote);
    write_scalar(key, out)?;
    out.extend(quote);
    out.push(b':');
    Ok(())
}

fn write_scalar(value: Scalar, out: &mut Vec<u8>) -> WalkResult {
    let not_finite = |number: f64| match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    };
    match value {
        Scalar::Int(number) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
        Scalar::UInt(number) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
        // A large float is written with all of its digits. An integer column, which holds up to 256
        // bits, would read the shortest form as another number.
        Scalar::Float(number) if (9e15..2e77).contains(&number.abs()) => {
            out.extend(format!("{number:.1}").as_bytes());
        }
        Scalar::Float32(number) if (16e6..=f32::MAX).contains(&number.abs()) => {
            out.extend(format!("{number:.1}").as_bytes());
        }
        Scalar::Float(number) if number.is_finite() => {
            serde_json::to_writer(out, &number).map_err(WalkError::bad)?;
        }
        Scalar::Float32(number) if number.is_finite() => {
            serde_json::to_writer(out, &number).map_err(WalkError::bad)?;
        }
        Scalar::Float(number) => out.extend(not_finite(number).as_bytes()),
        Scalar::Float32(number) => out.extend(not_finite(number.into()).as_bytes()),
        Scalar::Text(text) | Scalar::Bytes(text) if needs_no_escapes(text) => {
            out.push(b'"');
            out.extend_from_slice(text);
            out.push(b'"');
        }
        _ => json_text::write_scalar(value, out),
    }
    Ok(())
}

/// The loop never stops early, so that it compiles to vector instructions.
fn needs_no_escapes(text: &[u8]) -> bool {
    text.iter().fold(true, |plain, &byte| plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\'))
}
