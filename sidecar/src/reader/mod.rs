//! Bytes to records.
//!
//! A reader builds nothing. It is a cursor that offers one borrowed value at a time through
//! [`Source`], and the columns pull what they need. A new format implements [`Source`] and
//! [`Records`], and gets a variant of [`Format`].

mod chunks;
mod json;
mod lines;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use chunks::{Chunk, Chunks, utf8};
pub use json::Framing;
pub use lines::Lines;

/// How deep lists and maps may nest.
const MAX_DEPTH: u32 = 128;

/// A body's format, with the options that decide where its records begin. It is kept in the spill,
/// where rows are named by number, so a variant must count its records the same way for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Format {
    Json(Framing),
}

impl Format {
    pub const JSON: Self = Self::Json(Framing::Stream);

    /// The name of the format that a Content-Type stands for. Most clients send JSON under
    /// whatever type is their default.
    pub fn name_for_media_type(media_type: &str) -> &'static str {
        let media_type = media_type.to_ascii_lowercase();
        [("csv", "csv"), ("tab-separated", "tsv"), ("yson", "yson"), ("arrow", "arrow")]
            .into_iter()
            .find_map(|(part, name)| media_type.contains(part).then_some(name))
            .unwrap_or("json")
    }

    /// The name of the format that a file's extension stands for.
    pub fn name_for_extension(extension: &str) -> &'static str {
        match extension.to_ascii_lowercase().as_str() {
            "csv" => "csv",
            "tsv" => "tsv",
            "yson" => "yson",
            "arrow" | "arrows" => "arrow",
            "gz" => "gzip",
            "zst" => "zstd",
            _ => "json",
        }
    }

    /// Opens `body` with this format's reader and hands that to `consumer`.
    pub fn read<C: Consumer>(self, body: &[u8], consumer: C) -> C::Output {
        match self {
            Self::Json(framing) => consumer.consume(json::Reader::new(body, framing)),
        }
    }

    /// Where each record of `body` lies, readable or not.
    pub fn spans(self, body: &[u8], each: impl FnMut(Range<usize>)) {
        struct Spans<F>(F);
        impl<F: FnMut(Range<usize>)> Consumer for Spans<F> {
            type Output = ();
            fn consume(mut self, mut records: impl Records) {
                while records.begin() {
                    self.0(records.skip_record());
                }
            }
        }
        self.read(body, Spans(each));
    }

    /// The format of a body that is exactly one record cut from a body of this format.
    pub fn of_one_record(self) -> Self {
        match self {
            Self::Json(_) => Self::Json(Framing::OneRecord),
        }
    }
}

/// Something that works on any reader, compiled once for each.
pub trait Consumer {
    type Output;
    fn consume(self, records: impl Records) -> Self::Output;
}

/// What kind of value comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Null,
    Scalar,
    List,
    Map,
}

/// A value that holds no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// A number as it was written, so that no digit is lost before the column's type is known.
    Number(&'a [u8]),
    Text(&'a [u8]),
    /// Nanoseconds since 1970.
    Instant(i64),
}

/// A key of under 16 bytes, held as a number so that it is compared in one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShortKey {
    /// Little-endian, and padded with zeros.
    pub bytes: u128,
    pub len: usize,
}

/// Why a record cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the record is not a JSON object")]
    NotAnObject,
    #[error("invalid JSON: expected a value")]
    Value,
    #[error("invalid JSON: expected a field name in double quotes, then ':'")]
    Key,
    #[error("invalid JSON: expected ',' or '}}'")]
    ObjectEnd,
    #[error("invalid JSON: expected ',' or ']'")]
    ListEnd,
    #[error("invalid JSON: a string is not closed, or holds a control character")]
    String,
    #[error("invalid JSON: a string holds an unknown escape")]
    Escape,
    #[error("invalid JSON: a number is misspelt")]
    Number,
    #[error("the record nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the record is not UTF-8; save the file as UTF-8")]
    NotUtf8,
}

/// A cursor over the values of one record.
pub trait Source {
    /// A place to come back to.
    type Mark: Copy;

    /// Looks at the next value without taking it.
    fn shape(&mut self) -> Shape;
    /// Takes a null or a scalar.
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed>;
    /// Takes any value: text as it is, anything else as its JSON text.
    fn text(&mut self) -> Result<&[u8], Malformed>;
    /// Takes any value and drops it.
    fn skip(&mut self) -> Result<(), Malformed>;
    /// Steps into a list or a map.
    fn enter(&mut self) -> Result<(), Malformed>;
    /// Moves to a list's next item, or out of the list.
    fn next_item(&mut self) -> Result<bool, Malformed>;
    /// Takes a map's next key, or steps out of the map.
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed>;
    /// Marks the start of the next value.
    fn mark(&self) -> Self::Mark;
    fn rewind(&mut self, mark: Self::Mark);

    // Shortcuts for the commonest cases. Each may say no to anything, and then takes nothing.

    /// Takes a map's next key if it is short.
    fn short_key(&mut self) -> Option<ShortKey>;
    /// Takes a map's next key if it is this one, which [`Self::short_key`] gave earlier.
    fn key_is(&mut self, key: ShortKey) -> bool;
    /// Takes text that needs no decoding.
    fn plain_text(&mut self) -> Option<&[u8]>;
    /// The same, appended to `out`.
    fn copy_plain_text(&mut self, out: &mut Vec<u8>) -> bool;
    /// Takes a whole number.
    fn integer(&mut self) -> Option<i64>;
    /// Takes a number, as the nearest `f64`.
    fn float(&mut self) -> Option<f64>;
}

/// A cursor over the records of one body. A broken record costs only itself.
pub trait Records: Source {
    /// Moves to the start of the next record, which must then be read whole as a map.
    fn begin(&mut self) -> bool;
    /// Ends the record, given how reading it went. Returns where it lies and whether it is sound.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>);
    /// After the last record: what shows that the body was cut short.
    fn unfinished(&self) -> Option<&'static str>;

    /// Ends the record unread.
    fn skip_record(&mut self) -> Range<usize> {
        let read =
            if self.shape() == Shape::Map { self.skip() } else { Err(Malformed::NotAnObject) };
        self.end(read).0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the format {0:?} is not supported; this release reads json")]
pub struct UnknownFormat(String);

impl std::str::FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        match name.to_ascii_lowercase().as_str() {
            "json" | "jsonl" | "ndjson" => Ok(Self::JSON),
            _ => Err(UnknownFormat(name.into())),
        }
    }
}
