//! Reads YSON, binary and text, as a YTsaurus job gets it: rows, with control records between them.
//!
//! There is one parser, [`YsonCursor`]. The columns read a body through it. `send` and the
//! library's job reader use it to find the records of a [`YsonStream`].

mod brackets;
mod chunks;
mod cursor;
mod frame;
mod records;
mod source;
mod stream;
mod table_types;
#[cfg(test)]
mod tests;
mod text;

pub use chunks::chunks;
pub use cursor::{RawString, YsonCursor, YsonToken};
pub use frame::{Indexes, StreamItem};
use serde::{Deserialize, Serialize};
pub use stream::{StreamPosition, YsonStream, YsonStreamError};

use super::{Chunk, Format, Layout, MAX_DEPTH, Records};

/// What a YSON body holds. The spill stores these names, so they must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// The indexes at the start of the body, from the control records that came before it.
    #[serde(skip_serializing_if = "is_default")]
    start: Indexes,
    /// Whether the body's rows are numbered by line, and not by record. Binary tokens are read
    /// either way.
    #[serde(skip_serializing_if = "is_default")]
    text: bool,
    /// Whether only the rows of the table in `start` count as records. Other tables' rows are
    /// skipped.
    #[serde(skip_serializing_if = "is_default")]
    one_table: bool,
    /// Whether the body is exactly one record, however broken.
    #[serde(skip_serializing_if = "is_default")]
    one_record: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why a record cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum YsonError {
    #[error("the record is not a YSON map; write rows as a list fragment, {{a=1}};{{a=2}}")]
    NotAMap,
    #[error("invalid YSON: the input ends inside a record; it may have been cut short")]
    Cut,
    #[error("invalid YSON: expected a value")]
    Value,
    #[error("invalid YSON: expected a string as a key, then '='")]
    Key,
    #[error("invalid YSON: expected ';' or a closing bracket")]
    Separator,
    #[error("invalid YSON: a number is misspelt")]
    Number,
    #[error("invalid YSON: an integer does not fit int64, or uint64 with the suffix 'u'")]
    Overflow,
    #[error("invalid YSON: expected %true, %false, %nan, %inf or %-inf")]
    Literal,
    #[error("invalid YSON: a string's length is corrupt")]
    Length,
    #[error("the record nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error(
        "invalid YSON control record: an index must be an integer from zero, \
         and key_switch %true or %false"
    )]
    Control,
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        records::YsonRecords::new(body, self)
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        self.text
    }
}

/// Makes one chunk of a whole input, for the table that its sender named.
pub fn whole(body: Vec<u8>) -> Chunk {
    let options = Options { text: frame::starts_as_text(&body), ..Options::default() };
    Chunk::new(body, Format::Yson(options))
}
