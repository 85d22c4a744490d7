//! What earlier readings of a table say about it now: which of its columns seem to have been renamed.
//!
//! ClickHouse keeps no trace of a rename. So a column that is gone is taken for renamed if a new one
//! has its place or its type.

use std::collections::BTreeSet;

use chsink_crds::spec;
use serde::{Deserialize, Serialize};

use super::{TableSchema, sql};

/// The oldest renames are forgotten beyond this many.
const MAX_RENAMES: usize = 200;

/// What a table's own description does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableHistory {
    pub renames: Vec<Rename>,
    /// The fields for which the server would not add a column, because of their names.
    pub refused_fields: BTreeSet<String>,
    /// Under `order: Arrival`, what puts a time in nanoseconds above the versions that the table had.
    pub version_lift: i128,
}

/// A column that is gone, and the one that seems to have taken its place. It is stored in the spill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    pub from: String,
    /// The paths of the fields that filled the old column.
    pub fields: Vec<String>,
    pub to: String,
}

/// A table's columns as they were last read, and the renames so far. It is stored in the spill.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenColumns {
    columns: Vec<SeenColumn>,
    pub renames: Vec<Rename>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SeenColumn {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    fields: Vec<String>,
}

/// A column that only one of two readings has.
struct Unshared<'a> {
    column: &'a SeenColumn,
    /// The last column before it that both readings have.
    after: Option<&'a str>,
}

impl SeenColumns {
    /// What is known once the table has been read as `schema`. `is_added` says whether chsink added
    /// a column under that very name; such a column is nobody's successor.
    pub fn after(
        &self,
        table: &spec::Table,
        schema: &TableSchema,
        is_added: impl Fn(&str) -> bool,
    ) -> Self {
        let columns = schema.insertable().map(|column| SeenColumn {
            name: column.name.clone(),
            type_name: column.type_name.clone(),
            fields: fields_of(table, &column.name),
        });
        let columns: Vec<_> = columns.collect();
        let mut new = unshared(&columns, &self.columns);
        new.retain(|new| !is_added(&new.column.name));

        let mut renames = self.renames.clone();
        for (old, new) in pair_up(unshared(&self.columns, &columns), new) {
            for earlier in renames.iter_mut().filter(|earlier| earlier.to == old.name) {
                earlier.to.clone_from(&new.name);
            }
            let SeenColumn { name: from, fields, .. } = old.clone();
            renames.push(Rename { from, fields, to: new.name.clone() });
        }
        renames.retain(|rename| has(&columns, &rename.to) && !has(&columns, &rename.from));
        renames.drain(..renames.len().saturating_sub(MAX_RENAMES));
        Self { columns, renames }
    }
}

fn has(columns: &[SeenColumn], name: &str) -> bool {
    columns.iter().any(|column| column.name == name)
}

/// The paths of the fields that fill the column `name`.
fn fields_of(table: &spec::Table, name: &str) -> Vec<String> {
    match table.column(name) {
        None => vec![name.into()],
        Some(listed) if listed.value.is_some() => Vec::new(),
        Some(listed) => {
            let own = listed.from.as_ref().unwrap_or(&listed.name);
            [own].into_iter().chain(&listed.aliases).cloned().collect()
        }
    }
}

/// Those of `columns` that `others` lacks.
fn unshared<'a>(columns: &'a [SeenColumn], others: &[SeenColumn]) -> Vec<Unshared<'a>> {
    let mut found = Vec::new();
    let mut after = None;
    for column in columns {
        if has(others, &column.name) {
            after = Some(column.name.as_str());
        } else {
            found.push(Unshared { column, after });
        }
    }
    found
}

/// Gives each column that is `gone` the likeliest successor among the `new` ones, if any is likely.
fn pair_up<'a>(
    mut gone: Vec<Unshared<'a>>,
    mut new: Vec<Unshared<'a>>,
) -> Vec<(&'a SeenColumn, &'a SeenColumn)> {
    let mut pairs = Vec::new();
    for (needs_place, needs_type) in [(true, true), (true, false), (false, true)] {
        gone.retain(|old| {
            let fits = |new: &Unshared| {
                (!needs_place || new.after == old.after)
                    && (!needs_type || new.column.type_name == old.column.type_name)
            };
            let Some(index) = new.iter().position(fits) else { return true };
            pairs.push((old.column, new.remove(index).column));
            false
        });
    }
    pairs
}

/// A record has a value for a column that is gone, and none for its successor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "rows have the field {field:?}, whose column {} seems to have been renamed to {}; to store the \
     field there, add {{name: {to:?}, aliases: [{field:?}]}} to the table's `columns`, or if its \
     column really was dropped, add {field:?} to the table's `ignoreFields`",
    sql::shown(from),
    sql::shown(to)
)]
pub struct RenamedField {
    pub field: String,
    pub from: String,
    pub to: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The renames after each of these readings in turn. A column is written as `name:type`.
    fn renames(readings: &[&str]) -> String {
        let mut seen = SeenColumns::default();
        for reading in readings {
            let columns = reading.split(' ').map(|column| column.split_once(':').unwrap());
            let schema = TableSchema::of(&Vec::from_iter(columns));
            seen = seen.after(&spec::Table::default(), &schema, |name| name == "added");
        }
        let renames = seen.renames.iter().map(|rename| format!("{}>{}", rename.from, rename.to));
        renames.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_column_is_taken_for_renamed_only_if_another_has_its_place_or_its_type() {
        for (readings, expected) in [
            (&["id:I a:S"][..], ""),
            (&["id:I a:S", "id:I b:S"], "a>b"),
            (&["id:I a:S z:I", "id:I b:F z:I"], "a>b"),
            (&["id:I a:S z:I", "id:I z:I b:S"], "a>b"),
            (&["a:S b:I", "c:S d:I"], "a>c b>d"),
            (&["id:I a:S", "id:I x:F b:S"], "a>b"),
            (&["id:I a:S", "id:I"], ""),
            (&["id:I a:S z:I", "id:I z:I b:F"], ""),
            (&["id:I a:S", "id:I", "id:I b:S"], ""),
            (&["id:I a:S", "id:I added:S"], ""),
            (&["id:I a:S", "id:I b:S", "id:I b:S c:S"], "a>b"),
            (&["id:I a:S", "id:I b:S", "id:I c:S"], "a>c b>c"),
            (&["id:I a:S", "id:I b:S", "id:I a:S"], "b>a"),
            (&["id:I a:S", "id:I b:S", "id:I b:S a:S"], ""),
            (&["id:I a:S", "id:I b:S", "id:I"], ""),
        ] {
            assert_eq!(renames(readings), expected, "{readings:?}");
        }
    }
}
