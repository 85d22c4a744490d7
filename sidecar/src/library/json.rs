//! A Rust value as one line of JSON that loses nothing.
//!
//! serde_json would turn NaN into null and bytes into a list. Here NaN and the infinities are bare
//! words and a string may hold any bytes, as [`Framing::ByteLines`](chsink_core::reader::Framing) reads
//! them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use chsink_core::reader::{MAX_DEPTH, Malformed, Scalar, json_text};
use serde::Serialize;

use super::walk::{Key, Parts, Place, WalkError, Walked};

/// Appends `value`. After a failure, `out` may hold a part of it.
pub fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Walked {
    Json { out, depth: 0, variants: 0 }.take(value)
}

/// A type that serde presents as a struct, although it is one value.
#[derive(Clone, Copy)]
pub enum Disguise {
    Time,
    /// serde_json's `RawValue`, and its `Number` under `arbitrary_precision`.
    JsonText,
}

impl Disguise {
    pub fn of(type_name: &str) -> Option<Self> {
        match type_name {
            "SystemTime" => Some(Self::Time),
            _ => type_name.starts_with("$serde_json::private::").then_some(Self::JsonText),
        }
    }

    /// The value's own JSON, given the struct's. `None` for another type of the same name.
    fn remove(self, object: &[u8]) -> Option<String> {
        match self {
            Self::Time => {
                let time: SystemTime = serde_json::from_slice(object).ok()?;
                Some(format!("\"{}\"", jiff::Timestamp::try_from(time).ok()?))
            }
            Self::JsonText => {
                let mut fields: BTreeMap<String, String> = serde_json::from_slice(object).ok()?;
                Some(fields.pop_first()?.1.replace('\n', " "))
            }
        }
    }
}

struct Json<'a> {
    out: &'a mut Vec<u8>,
    depth: u32,
    /// The enum variants that are open around this value.
    variants: usize,
}

impl<'a> Json<'a> {
    /// The reader's limit, which also keeps a cycle of `Rc`s from overflowing the stack.
    fn open(&mut self, bracket: u8) -> Walked {
        self.depth += 1;
        self.out.push(bracket);
        if self.depth > MAX_DEPTH { Err(WalkError::bad(Malformed::TooDeep)) } else { Ok(()) }
    }

    fn parts(mut self, open: u8, close: u8) -> Walked<Members<'a>> {
        let start = self.out.len();
        self.open(open)?;
        Ok(Members { json: self, start, close, disguise: None })
    }

    fn finish(self) -> Walked {
        self.out.extend(std::iter::repeat_n(b'}', self.variants));
        Ok(())
    }
}

impl<'a> Place for Json<'a> {
    type Parts = Members<'a>;

    fn scalar(self, value: Scalar) -> Walked {
        write_scalar(value, self.out)?;
        self.finish()
    }

    fn list(self, _: Option<usize>) -> Walked<Members<'a>> {
        self.parts(b'[', b']')
    }

    fn map(self, _: Option<usize>) -> Walked<Members<'a>> {
        self.parts(b'{', b'}')
    }

    fn record(self, type_name: &'static str, _: usize) -> Walked<Members<'a>> {
        Ok(Members { disguise: Disguise::of(type_name), ..self.map(None)? })
    }

    fn variant(mut self, name: &'static str) -> Walked<Self> {
        self.open(b'{')?;
        write_key(Scalar::Text(name.as_bytes()), self.out)?;
        Ok(Self { variants: self.variants + 1, ..self })
    }
}

struct Members<'a> {
    json: Json<'a>,
    start: usize,
    close: u8,
    disguise: Option<Disguise>,
}

impl Members<'_> {
    fn separate(&mut self) {
        if self.json.out.len() > self.start + 1 {
            self.json.out.push(b',');
        }
    }
}

impl Parts for Members<'_> {
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walked {
        self.separate();
        Key(|key: Scalar| write_key(key, self.json.out)).take(key)
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        if self.close == b']' {
            self.separate();
        }
        Json { out: self.json.out, depth: self.json.depth, variants: 0 }.take(value)
    }

    fn end(self) -> Walked {
        let out = &mut *self.json.out;
        out.push(self.close);
        if let Some(plain) = self.disguise.and_then(|disguise| disguise.remove(&out[self.start..]))
        {
            out.splice(self.start.., plain.into_bytes());
        }
        self.json.finish()
    }
}

fn write_key(key: Scalar, out: &mut Vec<u8>) -> Walked {
    let quotes = (!matches!(key, Scalar::Text(_) | Scalar::Bytes(_))).then_some(b'"');
    out.extend(quotes);
    write_scalar(key, out)?;
    out.extend(quotes);
    out.push(b':');
    Ok(())
}

fn write_scalar(value: Scalar, out: &mut Vec<u8>) -> Walked {
    let not_finite = |number: f64| match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    };
    match value {
        Scalar::Int(number) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
        Scalar::UInt(number) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
        // Their shortest digits would be another number to an integer column, of up to 256 bits.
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
        Scalar::Text(text) | Scalar::Bytes(text) if is_plain(text) => {
            out.push(b'"');
            out.extend_from_slice(text);
            out.push(b'"');
        }
        _ => json_text::write_scalar(value, out),
    }
    Ok(())
}

/// It never stops early, so that it compiles to vector instructions.
fn is_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |plain, &byte| plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\'))
}
