//! ClickHouse's names for formats.

use chsink_core::cause::excerpt;

use super::error::{Code, Exception};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wire {
    pub family: Family,
    pub header: Header,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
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
pub enum Header {
    None,
    Names,
    NamesAndTypes,
}

impl Wire {
    pub fn named(name: &str) -> Result<Self, Exception> {
        let lower = name.to_ascii_lowercase();
        let (stem, suffix) = lower.split_once("with").unwrap_or((&lower, "out"));
        let (header, defaults) = match suffix {
            "out" if stem == lower => (Header::None, false),
            "names" => (Header::Names, false),
            "namesandtypes" => (Header::NamesAndTypes, false),
            "defaults" => (Header::None, true),
            "namesandtypesanddefaults" => (Header::NamesAndTypes, true),
            _ => return Err(unknown(name)),
        };
        let family = match (stem, header, defaults) {
            ("rowbinary", ..) => Family::RowBinary { defaults },
            ("csv", _, false) => Family::Csv,
            ("tsv" | "tabseparated", _, false) => Family::Tsv,
            ("jsoneachrow" | "jsonlines" | "jsonl" | "ndjson", Header::None, false) => Family::Json,
            ("values", Header::None, false) => Family::Values,
            ("native", Header::None, false) => Family::Native,
            ("arrowstream" | "arrow", Header::None, false) => Family::Arrow,
            _ => return Err(unknown(name)),
        };
        Ok(Self { family, header })
    }

    /// Whether only their order says which columns its values are for.
    pub fn is_positional(self) -> bool {
        self.header == Header::None
            && !matches!(self.family, Family::Json | Family::Native | Family::Arrow)
    }

    pub fn is_text(self) -> bool {
        matches!(self.family, Family::Json | Family::Csv | Family::Tsv | Family::Values)
    }
}

fn unknown(name: &str) -> Exception {
    Code::UNKNOWN_FORMAT.because(format!(
        "the format {:?} is not supported; use JSONEachRow, Values, Native, ArrowStream, or CSV, \
         TabSeparated or RowBinary with or without names and types",
        excerpt(name.as_bytes())
    ))
}
