//! Whether a table can represent changes, and which of its columns do that.

mod keys;
mod proposal;

use chsink_crds::spec;
pub use keys::KeyColumn;

use super::{ColumnKind, TableColumn, TableSchema, Type, sql};

/// How a table takes a change. `C` names a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeStrategy<C> {
    Replacing {
        version: C,
        deleted: C,
        /// The spec says that the events carry the version, so none is made up.
        own_version: bool,
    },
    Collapsing {
        sign: C,
    },
    Versioned {
        sign: C,
        version: C,
    },
    Summing {
        weight: C,
    },
    History,
}

impl<C> ChangeStrategy<C> {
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

    /// The column that says what the change does, which no field fills.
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

pub struct Roles<'a> {
    pub strategy: ChangeStrategy<&'a str>,
    /// What a retraction must supply to meet the row that it retracts.
    pub keys: Vec<KeyColumn<&'a str>>,
}

/// A live table, with the spec's word on it.
#[derive(Clone, Copy)]
struct ChangelogTable<'a> {
    spec: &'a spec::Table,
    schema: &'a TableSchema,
}

/// The error says why the table cannot represent changes, and ends in a table that can.
pub fn roles<'a>(spec: &'a spec::Table, schema: &'a TableSchema) -> Result<Roles<'a>, String> {
    let (table, id) = (ChangelogTable { spec, schema }, &schema.engine.table);
    match schema.engine.family() {
        "Distributed" => Err(
            "a changelog needs the tables behind a Distributed one; list them in clickhouse.shards"
                .into(),
        ),
        _ if schema.engine.columns.is_none() => Err(format!(
            "a changelog needs the engine's arguments, which are hidden; grant SHOW COLUMNS ON {id}"
        )),
        _ => table
            .strategy()
            .and_then(|strategy| Ok(Roles { strategy, keys: table.keys(strategy)? }))
            .map_err(|why| {
                format!(
                    "it cannot represent changes, since {why}; this table can: {}",
                    table.proposal()
                )
            }),
    }
}

impl<'a> ChangelogTable<'a> {
    fn strategy(self) -> Result<ChangeStrategy<&'a str>, String> {
        let engine = &self.schema.engine;
        let columns: Vec<_> = engine.columns.iter().flatten().map(String::as_str).collect();
        let strategy = match (engine.family(), columns.as_slice()) {
            ("ReplacingMergeTree", &[version, deleted]) => {
                let own_version = self.has_own(version);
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
            ("MergeTree" | "Null", _) if self.tells_operations() => ChangeStrategy::History,
            ("MergeTree" | "Null", _) => {
                return Err("a deletion would look like any other row (to keep a history, fill a \
                            column with `from: $operation`)"
                    .into());
            }
            _ => return Err(format!("the engine {} does not apply them", engine.name)),
        };
        let computed = |name: &&str| self.column(name).is_none_or(is_computed);
        match columns.into_iter().find(computed) {
            Some(name) => Err(format!("its column {} takes no values", sql::shown(name))),
            None => Ok(strategy),
        }
    }

    fn column(self, name: &str) -> Option<&'a TableColumn> {
        self.schema.columns.iter().find(|column| column.name == name)
    }

    fn listed(self, name: &str) -> Option<&'a spec::Column> {
        self.spec.columns.iter().find(|column| column.name == name)
    }

    /// Whether the spec says where each event has this column's value.
    fn has_own(self, name: &str) -> bool {
        self.listed(name).is_some_and(|column| column.required || column.from.is_some())
    }

    /// Whether the column takes something about the change or the request, and not of the row.
    fn is_stamped(self, name: &str) -> bool {
        let from = self.listed(name).and_then(|column| column.from.as_deref());
        from.is_some_and(|from| from.starts_with('$'))
    }

    fn tells_operations(self) -> bool {
        let tells = |column: &spec::Column| {
            matches!(column.from.as_deref(), Some("$operation" | "$weight"))
        };
        self.spec.columns.iter().any(tells)
    }
}

fn is_computed(column: &TableColumn) -> bool {
    column.kind == ColumnKind::Computed
}

fn holds_versions(column: &TableColumn) -> bool {
    let of = Type::parse(&column.type_name).plain();
    !is_computed(column)
        && matches!(of, Type::Int { bits: 64.., .. } | Type::DateTime64 { scale: 9, .. })
}

fn holds_weights(column: &TableColumn) -> bool {
    let of = Type::parse(&column.type_name).plain();
    !is_computed(column) && matches!(of, Type::Int { signed: true, .. })
}
