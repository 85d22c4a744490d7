//! A body whose producer names the table's columns, as an INSERT statement does.

use serde::{Deserialize, Serialize};

use super::{Consumer, Format, Records, Shape};

/// The columns take the fields of their own names, whatever the spec's `from` says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Names {
    pub columns: Vec<String>,
    /// Other fields are unknown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only: bool,
}

impl Names {
    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|named| named == column)
    }

    /// Whether the field at `path` is to be taken for unknown.
    pub fn leaves_out(&self, path: &str) -> bool {
        let mut within = path.match_indices('.').map(|(dot, _)| &path[..dot]).chain([path]);
        self.only && !within.any(|field| self.has(field))
    }
}

/// With a statement's list of columns.
pub fn listed(columns: Vec<String>, format: Format) -> Format {
    Format::Named { names: Names { columns, only: true }, format: format.into() }
}

/// With the names that the body's header gives.
pub fn by_header(body: &[u8], format: Format) -> Format {
    let columns = format.read(body, FirstKeys).unwrap_or_default();
    Format::Named { names: Names { columns, only: false }, format: format.into() }
}

struct FirstKeys;

impl Consumer for FirstKeys {
    type Output = Option<Vec<String>>;

    fn consume(self, mut records: impl Records) -> Self::Output {
        let mut keys = Vec::new();
        while records.begin() {
            if records.shape() == Shape::Map && records.enter().is_ok() {
                while let Some(key) = records.next_key().ok()? {
                    keys.push(String::from_utf8_lossy(key).into());
                    records.skip().ok()?;
                }
                return Some(keys);
            }
            records.skip_record();
        }
        None
    }
}
