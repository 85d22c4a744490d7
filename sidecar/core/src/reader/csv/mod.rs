//! CSV and TSV. A body holds rows only; what its header said is in its [`Options`].

mod chunks;
mod header;
mod numbers;
mod rows;
mod split;
#[cfg(test)]
mod tests;

pub use chunks::{Chunks, whole};
pub use header::{ColumnNames, NeedsSchema, of_clickhouse};
use serde::{Deserialize, Serialize};

use super::{Layout, Records};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    dialect: Dialect,
    separator: char,
    names: Vec<String>,
    /// The input has shown a number with a decimal comma, so a point may group thousands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    decimal_comma: bool,
    /// The header has a space after each separator, so spaces that begin a cell are layout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    spaced: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    one_record: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dialect {
    /// RFC 4180, with any separator.
    Csv,
    /// Databases write it with backslash escapes and spreadsheets with quotes; each cell shows which.
    Tsv,
    /// TSV whose header is quoted, or whose lines end as a spreadsheet's do.
    SpreadsheetTsv,
    /// As the server reads them, with no allowance for what people do to files.
    ClickHouseCsv,
    ClickHouseTsv,
}

impl Dialect {
    fn is_exact(self) -> bool {
        matches!(self, Self::ClickHouseCsv | Self::ClickHouseTsv)
    }

    fn has_escapes(self) -> bool {
        matches!(self, Self::Tsv | Self::SpreadsheetTsv | Self::ClickHouseTsv)
    }
}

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
         give the format as csv to remove them, or write \\\" to keep them"
    )]
    MaybeQuoted,
    #[error("may have a decimal mark or a thousands separator; write it without the separator")]
    MaybeGrouped,
}

impl Options {
    fn new(dialect: Dialect, separator: u8, names: Vec<String>) -> Self {
        let later = names.get(1..).unwrap_or_default();
        let spaced = dialect == Dialect::Csv
            && !later.is_empty()
            && later.iter().all(|name| name.starts_with(' '));
        let separator = separator.into();
        Self { dialect, separator, names, decimal_comma: false, spaced, one_record: false }
    }

    fn syntax(&self) -> split::Syntax {
        let (separator, width) = (self.separator as u8, self.names.len());
        split::Syntax { dialect: self.dialect, separator, width }
    }
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        rows::Rows::new(body, self)
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        true
    }
}
