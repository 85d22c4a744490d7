//! Arrow IPC streams and files.
//!
//! Only the metadata is parsed by the Arrow crates. Their decoder trusts lengths and offsets enough
//! to panic or exhaust memory on damaged input, so the buffers are checked here, once per batch,
//! and then read where they lie.

mod array;
mod batches;
mod buffer;
mod chunks;
mod cursor;
mod decode;
mod flat;
mod limits;
mod messages;
mod scalar;
#[cfg(test)]
mod tests;
mod types;
mod write;

use std::io;

use batches::Batches;
pub use chunks::{chunks, whole};
use limits::Allowance;
use messages::Input;
use serde::{Deserialize, Serialize};
pub use types::{DEFAULTS_KEY, EXTENSION_KEY, JSON_EXTENSION, TYPE_KEY};

use super::{ChunkError, Layout, Records};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Options {
    /// A file, or any number of streams.
    Ipc,
    /// A stream of one row that was cut from another.
    Record,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArrowError {
    #[error("a map's key is null")]
    NullKey,
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        cursor::Cursor::new(Batches::new(Input::body(body), Allowance::MOST))
    }

    fn is_one_record(&self) -> bool {
        *self == Self::Record
    }

    fn is_text(&self) -> bool {
        false
    }
}

/// Why an input cannot be read on.
#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("the input is not an Arrow IPC stream or file{0}")]
    NotArrow(&'static str),
    #[error("the Arrow input is cut short; send all of it")]
    Cut,
    #[error("the Arrow input is damaged: {0}")]
    Damaged(String),
    #[error("the Arrow input is big-endian; write it as little-endian")]
    BigEndian,
    #[error(
        "the Arrow field {field:?} has the type {name}, which ClickHouse has no type for; \
         drop the field, or cast it to a duration or a struct"
    )]
    Type { field: String, name: String },
    #[error("the Arrow input {0}; send fewer rows at once, or write smaller record batches")]
    TooLarge(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn damaged(what: impl ToString) -> Unreadable {
    Unreadable::Damaged(what.to_string())
}

impl From<Unreadable> for ChunkError {
    fn from(why: Unreadable) -> Self {
        match why {
            Unreadable::Io(error) => Self::Io(error),
            Unreadable::TooLarge(_) => Self::InputTooLarge(why.to_string()),
            _ => Self::Unreadable(why.to_string()),
        }
    }
}
