//! The formats as users name them, and how input of each becomes bodies.

use std::io::Read;

use super::csv::SentAs;
use super::{Chunk, ChunkError, ChunkLimits, arrow, csv, json, utf8, yson};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputFormat {
    Json,
    Csv,
    Tsv,
    /// TSV as databases write it.
    TabSeparated,
    Yson,
    Arrow,
    /// The caller decodes it to an Arrow stream, and gives that here.
    Parquet,
}

type Chunks<'a> = Box<dyn Iterator<Item = Result<Chunk, ChunkError>> + 'a>;

impl InputFormat {
    /// The format that a Content-Type names. An unknown type is taken for JSON, because most
    /// clients send JSON under whatever type is their default.
    pub fn of_media_type(media_type: &str) -> Self {
        let media_type = media_type.to_ascii_lowercase();
        let parts = [
            ("csv", Self::Csv),
            ("tab-separated", Self::Tsv),
            ("yson", Self::Yson),
            ("arrow", Self::Arrow),
            ("parquet", Self::Parquet),
        ];
        let named = parts.into_iter().find(|(part, _)| media_type.contains(part));
        named.map_or(Self::Json, |(_, format)| format)
    }

    /// The format that a file's extension names. An unknown extension is taken for JSON.
    pub fn of_extension(extension: &str) -> Self {
        match extension.to_ascii_lowercase().as_str() {
            "tab" => Self::Tsv,
            "arrows" | "feather" => Self::Arrow,
            "parq" | "pq" => Self::Parquet,
            name => name.parse().unwrap_or(Self::Json),
        }
    }

    /// Whether the input may be text, and so may be in any encoding that a byte-order mark names.
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Arrow | Self::Parquet)
    }

    /// Cuts a stream of any length into bodies of whole records.
    pub fn chunks<'a>(self, input: impl Read + 'a, chunk_limits: &'a ChunkLimits) -> Chunks<'a> {
        match self {
            Self::Json => Box::new(json::Chunks::new(utf8(input), chunk_limits)),
            Self::Yson => Box::new(yson::chunks(input, chunk_limits)),
            Self::Arrow | Self::Parquet => Box::new(arrow::chunks(input, chunk_limits)),
            Self::Csv => Box::new(csv::Chunks::new(SentAs::Csv, utf8(input), chunk_limits)),
            Self::Tsv => Box::new(csv::Chunks::new(SentAs::Tsv, utf8(input), chunk_limits)),
            Self::TabSeparated => {
                Box::new(csv::Chunks::new(SentAs::TabSeparated, utf8(input), chunk_limits))
            }
        }
    }

    /// Takes all of an input as one body. Text must already have been converted to UTF-8.
    pub fn whole(self, body: Vec<u8>, chunk_limits: &ChunkLimits) -> Result<Chunk, ChunkError> {
        match self {
            Self::Json => Ok(json::whole(body)),
            Self::Yson => Ok(yson::whole(body)),
            Self::Arrow | Self::Parquet => arrow::whole(body, chunk_limits),
            Self::Csv => csv::whole(SentAs::Csv, body, chunk_limits),
            Self::Tsv => csv::whole(SentAs::Tsv, body, chunk_limits),
            Self::TabSeparated => csv::whole(SentAs::TabSeparated, body, chunk_limits),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the format {0:?} is not supported; use json, csv, tsv, tabseparated, yson, arrow or parquet"
)]
pub struct UnknownFormat(String);

impl std::str::FromStr for InputFormat {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "json" | "jsonl" | "ndjson" => Self::Json,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "tabseparated" => Self::TabSeparated,
            "yson" => Self::Yson,
            "arrow" => Self::Arrow,
            "parquet" => Self::Parquet,
            _ => return Err(UnknownFormat(name.into())),
        })
    }
}
