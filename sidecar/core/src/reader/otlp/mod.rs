//! Reads OpenTelemetry's requests, as the rows that the Collector's ClickHouse exporter makes of them.
//!
//! `survey` checks all of a request once, against `messages`. `records` then finds its records, and
//! `cursor` offers each one's `fields` from where they lie. JSON is first made protobuf by `from_json`.

mod attributes;
mod cursor;
mod fields;
mod from_json;
mod messages;
mod records;
mod survey;
mod text;
mod value;
pub mod wire;

use chsink_crds::spec::Otlp;
pub use fields::field_names;
pub use from_json::to_protobuf;
pub use messages::Signal;
use serde::{Deserialize, Serialize};
pub use survey::{OtlpPart, split};

use super::{Layout, Records};

/// It is stored in spill files as a part of `Format`, so a change needs a look at `spill/format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// Only the request's records of this kind count.
    pub kind: Otlp,
    /// Whether the request is JSON, and not protobuf.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub json: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_record: bool,
}

/// Why one record cannot be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OtlpError {
    #[error("a trace's id is not 16 bytes, or a span's is not 8")]
    IdLength,
    #[error("a list or a map holds NaN or an infinity, which its JSON text cannot")]
    NotFinite,
    #[error("the record has over {} attributes", attributes::MAX_ENTRIES)]
    TooManyAttributes,
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        cursor::OtlpReader::new(body, *self)
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        false
    }
}
