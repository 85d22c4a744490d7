//! A body whose producer names the table's columns, as an INSERT statement does.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Consumer, Format, Malformed, Records, Shape};

/// How much memory the names collected from one body may take. It is far more than the names of any
/// table's columns need.
const MAX_NAME_BYTES: usize = 1 << 20;

/// Where the names of a body in one of ClickHouse's formats come from.
pub enum ColumnNames {
    /// The format has no header, so the statement or the table gives the names.
    Given(Vec<String>),
    /// The first line holds the names.
    Names,
    /// The first line holds the names. The second holds types, and is dropped.
    NamesAndTypes,
}

/// The columns that a producer named. Each takes the field of its own name, whatever the spec's
/// `from` says.
///
/// It is stored in spill files as a part of [`Format`], so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Names {
    pub columns: Vec<String>,
    /// Whether every other field counts as unknown, even if the table has a column for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only: bool,
}

impl Names {
    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|named| named == column)
    }

    /// Whether the field at `path` counts as unknown, because the list is exclusive and names
    /// neither that field nor a field around it.
    pub fn leaves_out(&self, path: &str) -> bool {
        let mut prefixes = path.match_indices('.').map(|(dot, _)| &path[..dot]).chain([path]);
        self.only && !prefixes.any(|field| self.has(field))
    }
}

/// Adds a statement's list of columns to `format`.
pub fn listed(columns: Vec<String>, format: Format) -> Format {
    Format::Named { names: Names { columns, only: true }, format: format.into() }
}

/// Adds the names that the body's own headers give to `format`.
pub fn by_header(body: &[u8], format: Format) -> Format {
    let columns = format.read(body, CollectKeys).into_iter().collect();
    Format::Named { names: Names { columns, only: false }, format: format.into() }
}

/// Collects the keys of a body's records. It looks at every record, since a record may leave a
/// column out, and the blocks of a Native body may differ.
struct CollectKeys;

impl Consumer for CollectKeys {
    type Output = BTreeSet<String>;

    fn consume(self, mut records: impl Records) -> Self::Output {
        let mut keys = BTreeSet::new();
        let mut bytes = 0;
        while bytes < MAX_NAME_BYTES && records.begin() {
            let mut read_keys = || {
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
            let read = read_keys();
            // A broken record is rejected when it is checked.
            let _ = records.end(read);
        }
        keys
    }
}
