//! How far `send` has come in a file. It is stored in a request's entry, and then in the file `sent`.

use chsink_core::schema::TableId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SentPart {
    /// The first table of the load.
    pub table: TableId,
    /// The file's real path.
    pub path: String,
    /// How often the file was sent from its start again.
    pub round: u32,
    /// What was sent: bytes of its requests' bodies, or for Arrow and Parquet, rows.
    pub end: u64,
    /// The XXH64 of those bytes, or for Arrow and Parquet, of the first `file_bytes` of the file.
    pub checksum: u64,
    pub file_bytes: u64,
    /// If this part is all of the file: its length, and when it last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<(u64, i64, i64)>,
}
