//! Turns bytes into records, with one reader for each input format.
//!
//! A reader builds nothing. It is a cursor that offers one borrowed value at a time through
//! [`Source`], and the columns pull what they need. A new format implements [`Source`], [`Records`]
//! and [`Layout`], and gets a variant of [`Format`].

pub mod arrow;
pub mod binary;
pub mod changelog;
mod chunks;
pub mod csv;
mod format;
pub mod inference;
mod input_format;
pub mod integers;
pub mod json;
pub mod json_text;
mod key;
mod lines;
pub mod literal;
pub mod mislabelled;
pub mod named;
pub mod otlp;
mod source;
mod spelling;
mod time;
pub mod values;
pub mod yson;

pub use chunks::{Chunk, ChunkError, ChunkLimits, RecordTooLarge, utf8};
#[cfg(test)]
pub use format::CutRecord;
pub use format::{Consumer, Format, Layout};
pub use input_format::InputFormat;
pub use json::Framing;
pub use key::{KnownKey, ShortKey};
pub use lines::Lines;
pub use source::{Encoded, Malformed, Meta, Numbers, Records, Scalar, Shape, Source, Want};
pub use spelling::{Spelling, fold};
pub use time::{NANOS_PER_SECOND, SECONDS_PER_DAY, Ticks, offset_of};

/// The byte-order mark of UTF-8.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How deep lists and maps may nest.
pub const MAX_DEPTH: u32 = 128;

/// The numbers that may be a year as well as days since 1970.
pub const YEAR_LIKE: std::ops::RangeInclusive<i64> = 1900..=2200;
