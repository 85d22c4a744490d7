//! Reads CSV and TSV. A body holds rows only; what its header said is in its [`Options`].

mod chunks;
mod header;
mod numbers;
mod rows;
mod split;
#[cfg(test)]
mod tests;

pub use chunks::{Chunks, whole};
pub use header::{NeedsSchema, of_clickhouse};
use serde::{Deserialize, Serialize};

use super::{Layout, Records};

/// The format that the user gave for an input. It only decides how tabs are read, since the header
/// shows the separator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SentAs {
    Csv,
    Tsv,
    TabSeparated,
}

/// All that is needed to read a body of rows without their header.
///
/// It is stored in spill files as a part of `Format`, so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    dialect: Dialect,
    separator: char,
    /// The header's cells, which name the fields of each row.
    names: Vec<String>,
    /// Whether the input has shown a number with a decimal comma, so that a point may group
    /// thousands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    decimal_comma: bool,
    /// Whether the header has a space after each separator. Spaces that begin a cell are then
    /// dropped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    spaced: bool,
    /// Whether a carriage return that is not at the end of its line belongs to its cell.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_returns: bool,
    /// Whether the writer has shown that its NULL is `\N`, so that an empty cell is text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    marks_nulls: bool,
    /// Whether the body is exactly one record, however broken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    one_record: bool,
}

/// The rules for quotes and escapes.
///
/// It is stored in spill files as a part of `Format`, so a change needs a look at `spill/format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dialect {
    /// RFC 4180, with any separator.
    Csv,
    /// TSV from an unknown writer. Databases use backslash escapes and spreadsheets use quotes, so
    /// each cell is judged by what it holds.
    Tsv,
    /// TSV whose header is quoted, or whose lines end as a spreadsheet's do.
    SpreadsheetTsv,
    /// TSV that is known to be from a database: it has escapes, and its quotes are text.
    DatabaseTsv,
    /// CSV as the server reads it, with no allowance for files that people have edited or joined.
    ClickHouseCsv,
    /// TabSeparated as the server reads it, with no such allowance either.
    ClickHouseTsv,
}

impl Dialect {
    /// Whether the dialect follows ClickHouse to the letter, and guesses nothing.
    fn is_exact(self) -> bool {
        matches!(self, Self::ClickHouseCsv | Self::ClickHouseTsv)
    }

    /// Whether a backslash may start an escape.
    fn has_escapes(self) -> bool {
        matches!(self, Self::Tsv | Self::SpreadsheetTsv) || self.has_only_escapes()
    }

    /// Whether every backslash starts an escape, and no cell is quoted.
    fn has_only_escapes(self) -> bool {
        matches!(self, Self::DatabaseTsv | Self::ClickHouseTsv)
    }
}

/// Why a row cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CsvError {
    #[error(
        "a quoted cell is not closed, or text follows its closing quote; write a quote as \"\""
    )]
    Quote,
    #[error("the row does not have the header's number of cells")]
    Cells,
    #[error(
        "may hold its quotes or be quoted by them; \
         give the format as csv to remove them, or as tabseparated to keep them"
    )]
    MaybeQuoted,
    #[error("may have a decimal mark or a thousands separator; write it without the separator")]
    MaybeGrouped,
    #[error("looks like a long number that a spreadsheet has cut short; save the column as text")]
    MaybeCut,
    #[error(
        "differs from an earlier cell under the same name; rename one of the two in the header"
    )]
    NamedTwice,
}

impl Options {
    fn new(dialect: Dialect, separator: u8, names: Vec<String>) -> Self {
        let later = names.get(1..).unwrap_or_default();
        let spaced = dialect == Dialect::Csv
            && !later.is_empty()
            && later.iter().all(|name| name.starts_with(' '));
        let separator = separator.into();
        Self {
            dialect,
            separator,
            names,
            decimal_comma: false,
            spaced,
            keeps_returns: false,
            marks_nulls: false,
            one_record: false,
        }
    }

    /// Whether the rows are split as the first release that read CSV would split them.
    pub fn has_first_syntax(&self) -> bool {
        self.dialect != Dialect::DatabaseTsv && !self.keeps_returns
    }

    fn syntax(&self) -> split::CsvSyntax {
        split::CsvSyntax {
            dialect: self.dialect,
            separator: self.separator as u8,
            width: self.names.len(),
            keeps_returns: self.keeps_returns,
        }
    }
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        rows::CsvReader::new(body, self)
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        true
    }
}
