//! Decides whether a table can represent a changelog's changes, and which of its columns do that.

mod keys;
mod proposal;

use chsink_crds::spec;
pub use keys::KeyColumn;

use super::{ColumnKind, TableColumn, TableSchema, Type, sql};

/// How a table represents a change. `C` identifies a column, by its name or its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeStrategy<C> {
    /// A ReplacingMergeTree: the row with the highest version wins, and may be marked as deleted.
    Replacing {
        version: C,
        deleted: C,
        /// Whether the spec says that the events carry the version, so that chsink makes none up.
        own_version: bool,
    },
    /// A CollapsingMergeTree: a row with the sign -1 cancels one with the sign 1.
    Collapsing { sign: C },
    /// A VersionedCollapsingMergeTree: a row cancels one of the opposite sign and the same version.
    Versioned { sign: C, version: C },
    /// A SummingMergeTree: the weights of equal rows are added up.
    Summing { weight: C },
    /// A table that merges nothing: every change is a row, with a column for its operation.
    History,
}

impl<C> ChangeStrategy<C> {
    /// The same strategy with each column converted by `map`. `None` if `map` fails for any.
    pub fn try_map<D>(self, mut map: impl FnMut(C) -> Option<D>) -> Option<ChangeStrategy<D>> {
        Some(match self {
            Self::Replacing { version, deleted, own_version } => ChangeStrategy::Replacing {
                version: map(version)?,
                deleted: map(deleted)?,
                own_version,
            },
            Self::Collapsing { sign } => ChangeStrategy::Collapsing { sign: map(sign)? },
            Self::Versioned { sign, version } => {
                ChangeStrategy::Versioned { sign: map(sign)?, version: map(version)? }
            }
            Self::Summing { weight } => ChangeStrategy::Summing { weight: map(weight)? },
            Self::History => ChangeStrategy::History,
        })
    }

    /// The column that says what a change does, which no field of the row fills. `None` for a
    /// history.
    pub fn marker(self) -> Option<C> {
        match self {
            Self::Replacing { deleted: marker, .. }
            | Self::Collapsing { sign: marker }
            | Self::Versioned { sign: marker, .. }
            | Self::Summing { weight: marker } => Some(marker),
            Self::History => None,
        }
    }
}

/// The part that a table's columns play in representing changes.
pub struct Roles<'a> {
    pub strategy: ChangeStrategy<&'a str>,
    /// The columns that a retraction must supply to meet the row that it retracts.
    pub keys: Vec<KeyColumn<&'a str>>,
}

/// A live table, and what the spec says about it.
#[derive(Clone, Copy)]
struct ChangelogTable<'a> {
    spec: &'a spec::Table,
    schema: &'a TableSchema,
}

/// Finds how the table represents changes. The error says why it cannot, and what to do: in most
/// cases it ends with the definition of a table that can.
pub fn roles<'a>(spec: &'a spec::Table, schema: &'a TableSchema) -> Result<Roles<'a>, String> {
    if schema.engine.family() == "Distributed" {
        return Err(
            "a changelog needs the tables behind a Distributed one; list them in clickhouse.shards"
                .into(),
        );
    }
    if schema.engine.columns.is_none() {
        let id = &schema.engine.table;
        return Err(format!(
            "a changelog needs the engine's arguments, which are hidden; grant SHOW COLUMNS ON {id}"
        ));
    }
    let table = ChangelogTable { spec, schema };
    table.roles().map_err(|why| {
        format!("it cannot represent changes, since {why}; this table can: {}", table.proposal())
    })
}

impl<'a> ChangelogTable<'a> {
    fn roles(self) -> Result<Roles<'a>, String> {
        let strategy = self.strategy()?;
        Ok(Roles { strategy, keys: self.keys(strategy)? })
    }

    /// The strategy that the engine and its arguments allow. The error says why there is none.
    fn strategy(self) -> Result<ChangeStrategy<&'a str>, String> {
        let engine = &self.schema.engine;
        let columns: Vec<_> = engine.columns.iter().flatten().map(String::as_str).collect();
        let strategy = match (engine.family(), columns.as_slice()) {
            ("ReplacingMergeTree", &[version, deleted]) => {
                let own_version = self.events_supply(version);
                if !own_version && !self.column(version).is_some_and(holds_versions) {
                    return Err(format!(
                        "its version column {} is too narrow, or computed (if every event carries \
                         it, list it in `columns` with `required: true`)",
                        sql::shown(version)
                    ));
                }
                ChangeStrategy::Replacing { version, deleted, own_version }
            }
            ("ReplacingMergeTree", []) => return Err("it has no version or deletion column".into()),
            ("ReplacingMergeTree", _) => return Err("it has no deletion column".into()),
            ("CollapsingMergeTree", &[sign]) => ChangeStrategy::Collapsing { sign },
            ("VersionedCollapsingMergeTree", &[sign, version]) => {
                ChangeStrategy::Versioned { sign, version }
            }
            ("SummingMergeTree", &[weight]) if self.column(weight).is_some_and(holds_weights) => {
                ChangeStrategy::Summing { weight }
            }
            ("SummingMergeTree", _) => {
                return Err(
                    "its engine must sum one column, a signed integer for the weight".into()
                );
            }
            ("MergeTree" | "Null", _) if self.records_operations() => ChangeStrategy::History,
            ("MergeTree" | "Null", _) => {
                return Err("a deletion would look like any other row (to keep a history, fill a \
                            column with `from: $operation`)"
                    .into());
            }
            _ => return Err(format!("the engine {} does not apply them", engine.name)),
        };
        let takes_no_values = |name: &&str| self.column(name).is_none_or(is_computed);
        match columns.into_iter().find(takes_no_values) {
            Some(name) => Err(format!("its column {} takes no values", sql::shown(name))),
            None => Ok(strategy),
        }
    }

    fn column(self, name: &str) -> Option<&'a TableColumn> {
        self.schema.column(name)
    }

    /// Whether the spec says that each event supplies this column's value.
    fn events_supply(self, name: &str) -> bool {
        self.spec.column(name).is_some_and(|column| column.required || column.from.is_some())
    }

    /// Whether the column is filled with a fact about the change or the request, such as
    /// `$received_at`, and not from the row.
    fn is_metadata(self, name: &str) -> bool {
        let from = self.spec.column(name).and_then(|column| column.from.as_deref());
        from.is_some_and(|from| from.starts_with('$'))
    }

    /// Whether some column records what each change does.
    fn records_operations(self) -> bool {
        let records = |column: &spec::Column| {
            matches!(column.from.as_deref(), Some("$operation" | "$weight"))
        };
        self.spec.columns.iter().any(records)
    }
}

fn is_computed(column: &TableColumn) -> bool {
    column.kind == ColumnKind::Computed
}

/// Whether the column takes values, and is wide enough for the versions that chsink makes up.
fn holds_versions(column: &TableColumn) -> bool {
    let of = Type::parse(&column.type_name).plain();
    !is_computed(column)
        && matches!(of, Type::Int { bits: 64.., .. } | Type::DateTime64 { scale: 9, .. })
}

/// Whether the column takes values, and negative weights too.
fn holds_weights(column: &TableColumn) -> bool {
    let of = Type::parse(&column.type_name).plain();
    !is_computed(column) && matches!(of, Type::Int { signed: true, .. })
}
