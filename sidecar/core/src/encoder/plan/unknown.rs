//! What becomes of a field that matches no column.

use std::collections::BTreeSet;

use chsink_crds::spec;

use super::Planned;
use super::fields::ColumnPath;
use crate::reader::fold;
use crate::reader::named::Names;
use crate::schema::TableSchema;
use crate::schema::history::{Rename, RenamedField};

/// A column's name becomes part of the names of files on the server.
const MAX_NAME_BYTES: usize = 128;
/// Rows from before a column `a.null` was added would read the null map of `a` in its place.
const SUBCOLUMNS: [&str; 6] = ["null", "size", "size0", "size1", "keys", "values"];

#[derive(Default)]
pub enum UnknownPolicy {
    /// The field is counted, and collected if the plan has a column for that.
    #[default]
    Count,
    Reject,
    AddColumn(AddableColumns),
}

/// Which columns the table may still get.
pub struct AddableColumns {
    /// How many.
    pub room: usize,
    max_columns: usize,
    /// The names of the columns that it has.
    taken: Vec<String>,
    refused: BTreeSet<String>,
    /// The columns that the body's statement lists.
    names: Option<Names>,
}

/// A field whose column seems to have been renamed.
pub struct Renamed {
    pub field: RenamedField,
    /// The column that has taken its place. `None` if that cannot be encoded.
    pub successor: Option<usize>,
}

impl UnknownPolicy {
    pub fn new(table: &spec::Table, schema: &TableSchema, names: Option<&Names>) -> Self {
        match table.unknown_fields {
            spec::UnknownFields::Ignore => Self::Count,
            spec::UnknownFields::Reject => Self::Reject,
            spec::UnknownFields::AddColumn => Self::AddColumn(AddableColumns {
                room: table.max_columns().saturating_sub(schema.columns.len()),
                max_columns: table.max_columns(),
                taken: schema.columns.iter().map(|column| column.name.clone()).collect(),
                refused: schema.history.refused_fields.clone(),
                names: names.cloned(),
            }),
        }
    }
}

impl AddableColumns {
    /// Whether the producer's own statement says that the field is not to be stored.
    pub fn is_left_out(&self, path: &[u8]) -> bool {
        self.names.as_ref().is_some_and(|names| names.leaves_out(&String::from_utf8_lossy(path)))
    }

    /// The name of the column for the field at `path`, or why it can have none.
    pub fn name_for(&self, path: Vec<u8>) -> Result<String, String> {
        let name = String::from_utf8(path).map_err(|_| "its name is not UTF-8")?;
        let is_inner =
            |column: &String| column.strip_prefix(&name).is_some_and(|rest| rest.starts_with('.'));
        let is_subcolumn = |(column, part): (&str, &str)| {
            SUBCOLUMNS.contains(&part) && self.taken.iter().any(|taken| taken == column)
        };
        Err(if name.len() > MAX_NAME_BYTES {
            format!("its name is longer than {MAX_NAME_BYTES} bytes")
        } else if name.trim().is_empty() || name.contains(char::is_control) {
            "its name is blank, or has a control character".into()
        } else if self.taken.contains(&name) {
            "the column of that name is filled in another way".into()
        } else if self.taken.iter().any(is_inner) {
            "columns expect it to be an object".into()
        } else if name.rsplit_once('.').is_some_and(is_subcolumn) {
            "ClickHouse gives that name to a part of another column".into()
        } else if self.refused.contains(&name) {
            "ClickHouse refuses its name".into()
        } else {
            return Ok(name);
        })
    }

    /// Why a record with more new fields than there is `room` for is rejected.
    pub fn beyond_limit(&self) -> String {
        format!("the table would pass its maxColumns of {}", self.max_columns)
    }
}

impl Renamed {
    /// The fields of `renames` that none of the `paths` takes now. A body that `names` an old column
    /// filled it directly, whatever its `from` said.
    pub fn all(
        renames: &[Rename],
        columns: &[Planned],
        paths: &[ColumnPath],
        names: Option<&Names>,
    ) -> Vec<Self> {
        let mut all = Vec::new();
        for Rename { from, fields, to } in renames {
            let successor = Planned::index_of(columns, to);
            let is_unused = |field: &&String| paths.iter().all(|it| fold(it.path) != fold(field));
            let named = names.filter(|names| names.has(from)).map(|_| from);
            all.extend(fields.iter().chain(named).filter(is_unused).map(|field| Self {
                field: RenamedField { field: field.clone(), from: from.clone(), to: to.clone() },
                successor,
            }));
        }
        all
    }
}
