//! Reads Arrow IPC streams and files.
//!
//! Only the metadata is parsed by the Arrow crates. Their decoder trusts lengths and offsets enough
//! to panic or exhaust memory on damaged input, so the buffers are checked here, once per batch,
//! and then read where they lie.
//!
//! `messages` splits the input into messages, `decode` turns a message into checked arrays,
//! `batches` keeps the schema and dictionaries between messages, and `cursor` offers the rows.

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

use batches::DecodedBatches;
pub use chunks::{chunks, whole};
use limits::ExpansionBudget;
use messages::{IpcInput, IpcMessage, IpcMessages};
use serde::{Deserialize, Serialize};
pub use types::{DEFAULTS_KEY, EXTENSION_KEY, JSON_EXTENSION, TYPE_KEY};

use super::{ChunkError, Layout, Records};

/// What an Arrow body holds. The spill stores these names, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Options {
    /// A file, or any number of streams.
    Ipc,
    /// A stream of exactly one row, which was cut out of another body.
    Record,
}

/// Why one row cannot be read. The other rows are not affected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArrowError {
    #[error("a map's key is null")]
    NullKey,
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        cursor::ArrowCursor::new(DecodedBatches::new(IpcInput::body(body), ExpansionBudget::MAX))
    }

    fn is_one_record(&self) -> bool {
        *self == Self::Record
    }

    fn is_text(&self) -> bool {
        false
    }
}

/// The memory that decompressing a body's buffers takes at once, by their stated lengths. It is zero
/// for a body that is not compressed Arrow.
pub fn decompressed_bytes(body: &[u8]) -> usize {
    let mut messages = IpcMessages::new(IpcInput::body(body));
    let mut dictionaries = 0_usize;
    let mut largest_batch = 0;
    while let Ok(Some(message)) = messages.next() {
        match message {
            IpcMessage::Rows(batch) => {
                largest_batch = batch.decompressed_bytes().max(largest_batch)
            }
            IpcMessage::Dictionary { values, .. } => {
                dictionaries = dictionaries.saturating_add(values.decompressed_bytes());
            }
            _ => {}
        }
    }
    dictionaries.saturating_add(largest_batch)
}

/// Why the rest of an input cannot be read.
#[derive(Debug, thiserror::Error)]
enum IpcError {
    /// Holds the advice that ends the message.
    #[error("the input is not an Arrow IPC stream or file{0}")]
    NotArrow(&'static str),
    #[error(
        "the Arrow input has the framing of Arrow before 0.15; write it with a newer Arrow, \
         without use_legacy_format or ARROW_PRE_0_15_IPC_FORMAT"
    )]
    OldFraming,
    #[error("the Arrow input is cut short; send all of it")]
    CutShort,
    #[error("the Arrow input is damaged: {0}")]
    Damaged(String),
    #[error("the Arrow input is big-endian; write it as little-endian")]
    BigEndian,
    #[error(
        "the Arrow field {field:?} has the type {type_name}, which ClickHouse has no type for; \
         drop the field, or cast it to a duration or a struct"
    )]
    UnsupportedType { field: String, type_name: String },
    #[error("the Arrow input {0}; send fewer rows at once, or write smaller record batches")]
    TooLarge(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn damaged(what: impl ToString) -> IpcError {
    IpcError::Damaged(what.to_string())
}

impl From<IpcError> for ChunkError {
    fn from(error: IpcError) -> Self {
        match error {
            IpcError::Io(error) => Self::Io(error),
            IpcError::TooLarge(_) => Self::InputTooLarge(error.to_string()),
            _ => Self::Unreadable(error.to_string()),
        }
    }
}
