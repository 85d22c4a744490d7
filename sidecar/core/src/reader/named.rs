//! A body whose producer names the table's columns, as an INSERT statement does.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Consumer, Format, Malformed, Records, Shape};

/// Far more than the names of any table's columns.
const MOST_BYTES: usize = 1 << 20;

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

/// With the names that the body's own headers give.
pub fn by_header(body: &[u8], format: Format) -> Format {
    let columns = format.read(body, Keys).into_iter().collect();
    Format::Named { names: Names { columns, only: false }, format: format.into() }
}

/// Looks at every record, since one may leave a column out and Native's blocks may differ.
struct Keys;

impl Consumer for Keys {
    type Output = BTreeSet<String>;

    fn consume(self, mut records: impl Records) -> Self::Output {
        let (mut keys, mut bytes) = (BTreeSet::new(), 0);
        while bytes < MOST_BYTES && records.begin() {
            let mut read = || {
                if records.shape() != Shape::Map {
                    return Err(Malformed::NotAnObject);
                }
                records.enter()?;
                while let Some(key) = records.next_key()? {
                    let key = String::from_utf8_lossy(key);
                    if !keys.contains(&*key) {
                        bytes += size_of::<String>() + key.len();
                        keys.insert(key.into_owned());
                    }
                    records.skip()?;
                }
                Ok(())
            };
            let read = read();
            // A broken record is rejected when it is checked.
            let _ = records.end(read);
        }
        keys
    }
}
