//! Reads ClickHouse's own binary formats: Native and the RowBinary family.
//!
//! There is only one cursor, and it reads RowBinary. A Native block is converted to RowBinary a row
//! at a time.

mod cursor;
mod input;
mod leaf;
mod native;
mod rows;
#[cfg(test)]
mod tests;
mod types;
mod walk;

use input::BinaryInput;
pub use leaf::scalar as leaf_scalar;
use serde::{Deserialize, Serialize};

use super::{Chunk, ChunkError, Format, Layout, Records};
use crate::cause::excerpt;

/// A column's name and the name of its type. The spill stores it as this pair.
type NameAndType = (String, String);

const MAX_COLUMNS: usize = 10_000;
/// The limit on all names and types of one header together.
const MAX_HEADER_BYTES: usize = 1 << 20;
/// In place of a JSON value's number of paths, this number says that a string of JSON follows. It
/// is chsink's own addition to RowBinary, for rows that came as Native.
const JSON_TEXT_MARKER: usize = u32::MAX as usize;

/// What a binary body holds. The spill stores these names, so they must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// Whether the body is Native blocks, each of which names its columns. Otherwise it is
    /// RowBinary rows without a header.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    native: bool,
    /// The columns of a RowBinary body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<NameAndType>,
    /// Whether each column's value has a byte before it that says if the value is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    defaults: bool,
    /// Whether a JSON value is sent as a string of JSON text, and not as its paths.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    json_as_string: bool,
    /// Whether the body is exactly one row, which was cut out of another body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    one_record: bool,
}

/// Why a row, or the rest of a body, cannot be read.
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
        rows::BinaryRecords::new(body, self)
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        false
    }
}

/// Makes one chunk of a body of Native blocks.
pub fn native(body: Vec<u8>) -> Chunk {
    Chunk::new(body, Format::Binary(Options { native: true, ..Options::default() }))
}

/// The header that a RowBinary body begins with. A header without types comes with the table's
/// columns.
pub enum RowBinaryHeader {
    None(Vec<NameAndType>),
    Names(Vec<NameAndType>),
    NamesAndTypes,
}

/// Makes one chunk of a RowBinary body. The header moves into the chunk's options, so that the rows
/// read the same after any `ALTER`.
pub fn row_binary(
    mut body: Vec<u8>,
    header: RowBinaryHeader,
    defaults: bool,
    json_as_string: bool,
) -> Result<Chunk, ChunkError> {
    let unreadable = |error| ChunkError::Unreadable(format!("cannot read the header: {error}"));
    let mut input = BinaryInput(&body);
    let mut budget = MAX_HEADER_BYTES;
    let mut take_texts = |input: &mut BinaryInput, count| -> Result<Vec<String>, ChunkError> {
        (0..count).map(|_| input.header_text(&mut budget).map_err(unreadable)).collect()
    };
    let columns = match header {
        RowBinaryHeader::None(columns) => columns,
        RowBinaryHeader::Names(known) => {
            let count = input.column_count().map_err(unreadable)?;
            let with_type = |name: String| find_column(&known, &name);
            take_texts(&mut input, count)?.into_iter().map(with_type).collect::<Result<_, _>>()?
        }
        RowBinaryHeader::NamesAndTypes => {
            let count = input.column_count().map_err(unreadable)?;
            let names = take_texts(&mut input, count)?;
            let types = take_texts(&mut input, count)?;
            names.into_iter().zip(types).collect()
        }
    };
    body.drain(..body.len() - input.0.len());
    let options = Options { columns, defaults, json_as_string, ..Options::default() };
    Ok(Chunk::new(body, Format::Binary(options)))
}

fn find_column(columns: &[NameAndType], name: &str) -> Result<NameAndType, ChunkError> {
    let found = columns.iter().find(|(known, _)| known == name);
    found.cloned().ok_or_else(|| {
        let name = excerpt(name.as_bytes());
        ChunkError::Unreadable(format!("the header names {name:?}, which is not a column to fill"))
    })
}
