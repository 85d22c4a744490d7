//! Parses ClickHouse's names for formats, such as `CSVWithNames`.

use chsink_core::cause::excerpt;

use super::error::{Exception, ExceptionCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClickHouseFormat {
    pub family: FormatFamily,
    pub header: FormatHeader,
}

/// Formats that write their rows alike, and differ only in their header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatFamily {
    Json,
    Csv,
    Tsv,
    Values,
    Native,
    RowBinary { defaults: bool },
    Arrow,
}

/// What comes before the rows, in the families where the format's name decides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatHeader {
    None,
    Names,
    NamesAndTypes,
}

impl ClickHouseFormat {
    pub fn named(name: &str) -> Result<Self, Exception> {
        let lower = name.to_ascii_lowercase();
        let (stem, header, defaults) = match lower.split_once("with") {
            None => (lower.as_str(), FormatHeader::None, false),
            Some((stem, "names")) => (stem, FormatHeader::Names, false),
            Some((stem, "namesandtypes")) => (stem, FormatHeader::NamesAndTypes, false),
            Some((stem, "defaults")) => (stem, FormatHeader::None, true),
            Some((stem, "namesandtypesanddefaults")) => (stem, FormatHeader::NamesAndTypes, true),
            Some(_) => return Err(unknown(name)),
        };
        let family = match (stem, header, defaults) {
            ("rowbinary", ..) => FormatFamily::RowBinary { defaults },
            ("csv", _, false) => FormatFamily::Csv,
            ("tsv" | "tabseparated", _, false) => FormatFamily::Tsv,
            ("jsoneachrow" | "jsonlines" | "jsonl" | "ndjson", FormatHeader::None, false) => {
                FormatFamily::Json
            }
            ("values", FormatHeader::None, false) => FormatFamily::Values,
            ("native", FormatHeader::None, false) => FormatFamily::Native,
            ("arrowstream" | "arrow", FormatHeader::None, false) => FormatFamily::Arrow,
            _ => return Err(unknown(name)),
        };
        Ok(Self { family, header })
    }

    /// Whether only the order of a row's values says which columns they are for.
    pub fn is_positional(self) -> bool {
        self.header == FormatHeader::None
            && !matches!(
                self.family,
                FormatFamily::Json | FormatFamily::Native | FormatFamily::Arrow
            )
    }

    pub fn is_text(self) -> bool {
        matches!(
            self.family,
            FormatFamily::Json | FormatFamily::Csv | FormatFamily::Tsv | FormatFamily::Values
        )
    }
}

fn unknown(name: &str) -> Exception {
    ExceptionCode::UNKNOWN_FORMAT.because(format!(
        "the format {:?} is not supported; use JSONEachRow, Values, Native, ArrowStream, or CSV, \
         TabSeparated or RowBinary with or without names and types",
        excerpt(name.as_bytes())
    ))
}
