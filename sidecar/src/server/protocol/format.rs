//! Parses ClickHouse's names for formats, such as `CSVWithNames`.

use chsink_core::cause::excerpt;

use super::error::{Exception, ExceptionCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClickHouseFormat {
    pub family: FormatFamily,
    pub header: FormatHeader,
    /// Whether a JSON format writes every value as a string.
    pub all_strings: bool,
}

/// Formats that write their rows alike, and differ only in their header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatFamily {
    Json,
    /// A JSON list for each row.
    JsonCompact,
    /// Each JSON object is the value of one column.
    JsonWhole,
    /// One JSON object, whose `data` has the rows as objects or as lists.
    JsonDocument {
        compact: bool,
    },
    Tskv,
    Csv,
    Tsv,
    Values,
    Native,
    RowBinary {
        defaults: bool,
    },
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
        let all_strings = stem.starts_with("json") && stem.contains("strings");
        let stem = if all_strings { &stem.replace("strings", "") } else { stem };
        let family = match (stem, header, defaults) {
            ("jsoncompacteachrow", _, false) => FormatFamily::JsonCompact,
            ("jsonasstring" | "jsonasobject", FormatHeader::None, false) => FormatFamily::JsonWhole,
            ("json", FormatHeader::None, false) => FormatFamily::JsonDocument { compact: false },
            ("jsoncompact", FormatHeader::None, false) => {
                FormatFamily::JsonDocument { compact: true }
            }
            ("tskv", FormatHeader::None, false) => FormatFamily::Tskv,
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
        Ok(Self { family, header, all_strings })
    }

    /// A format in which rows can be inserted.
    pub fn for_insert(name: &str) -> Result<Self, Exception> {
        let format = Self::named(name)?;
        let is_only_for_answers = format.all_strings
            || matches!(format.family, FormatFamily::JsonDocument { .. } | FormatFamily::Tskv);
        if is_only_for_answers { Err(unknown(name)) } else { Ok(format) }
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
        !matches!(
            self.family,
            FormatFamily::Native | FormatFamily::RowBinary { .. } | FormatFamily::Arrow
        )
    }
}

fn unknown(name: &str) -> Exception {
    ExceptionCode::UNKNOWN_FORMAT.because(format!(
        "the format {:?} is not supported; use JSONEachRow, JSONAsString, JSONAsObject, Values, Native, \
         ArrowStream, or CSV, TabSeparated, JSONCompactEachRow or RowBinary with or without names and \
         types",
        excerpt(name.as_bytes())
    ))
}
