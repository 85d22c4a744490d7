//! ClickHouse's own binary formats: Native and the RowBinary family.
//!
//! There is one cursor, over RowBinary. A Native block is turned into that a row at a time.

mod cursor;
mod input;
mod leaf;
mod native;
mod nodes;
mod rows;
#[cfg(test)]
mod tests;
mod walk;

use input::Input;
use serde::{Deserialize, Serialize};

use super::{Chunk, ChunkError, Format, Layout, Records};
use crate::cause::excerpt;

/// A name and a type.
type Column = (String, String);

const MOST_COLUMNS: usize = 10_000;
/// For the names and types of one header.
const MOST_HEADER_BYTES: usize = 1 << 20;
/// In place of a JSON value's number of paths, it says that a string of JSON follows. That is our
/// addition to RowBinary, for rows that came as Native.
const JSON_TEXT: usize = u32::MAX as usize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The body is Native blocks, each of which names its columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    native: bool,
    /// Otherwise it is RowBinary rows of these columns, without a header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Column>,
    /// A byte before each value says whether it is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    defaults: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    json_as_string: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    one_record: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BinaryError {
    #[error("the data ends too soon, or a length in it is wrong")]
    Cut,
    #[error("a flag, index or offset is out of range")]
    Damaged,
    #[error("a type is unknown, or one that chsink cannot read")]
    Type,
    #[error("a column is in a serialization that chsink cannot read")]
    Serialization,
    #[error("the header has no columns, or more columns and types than chsink reads at once")]
    Header,
    #[error("repeated values make the rows far larger than the request; send fewer at once")]
    Expansion,
    #[error("a value nests too deep")]
    Depth,
    #[error("the number is not a member of the Enum")]
    Member,
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        rows::Rows::new(body, self)
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        false
    }
}

pub fn native(body: Vec<u8>) -> Chunk {
    Chunk::new(body, Format::Binary(Options { native: true, ..Options::default() }))
}

/// What a RowBinary body begins with, and the table's columns where that is not enough.
pub enum RowBinaryHeader {
    None(Vec<Column>),
    Names(Vec<Column>),
    NamesAndTypes,
}

/// Moves the header into the options, so that the rows read the same after any `ALTER`.
pub fn row_binary(
    mut body: Vec<u8>,
    header: RowBinaryHeader,
    defaults: bool,
    json_as_string: bool,
) -> Result<Chunk, ChunkError> {
    let unreadable = |fault| ChunkError::Unreadable(format!("cannot read the header: {fault}"));
    let mut input = Input(&body);
    let mut budget = MOST_HEADER_BYTES;
    let mut texts = |input: &mut Input, count| -> Result<Vec<String>, ChunkError> {
        (0..count).map(|_| input.header_text(&mut budget).map_err(unreadable)).collect()
    };
    let columns = match header {
        RowBinaryHeader::None(columns) => columns,
        RowBinaryHeader::Names(known) => {
            let count = input.column_count().map_err(unreadable)?;
            let typed = |name: String| {
                known.iter().find(|(known, _)| *known == name).cloned().ok_or_else(|| {
                    let name = excerpt(name.as_bytes());
                    ChunkError::Unreadable(format!(
                        "the header names {name:?}, which is not a column to fill"
                    ))
                })
            };
            texts(&mut input, count)?.into_iter().map(typed).collect::<Result<_, _>>()?
        }
        RowBinaryHeader::NamesAndTypes => {
            let count = input.column_count().map_err(unreadable)?;
            let names = texts(&mut input, count)?;
            names.into_iter().zip(texts(&mut input, count)?).collect()
        }
    };
    body.drain(..body.len() - input.0.len());
    let options = Options { columns, defaults, json_as_string, ..Options::default() };
    Ok(Chunk::new(body, Format::Binary(options)))
}
