//! Describes ClickHouse's tables, types and SQL, and checks a table against the spec.

pub mod changes;
mod check;
pub mod engine;
pub mod escapes;
pub mod history;
pub mod lexer;
pub mod sql;
mod type_code;
mod type_name;
mod types;
pub mod varint;

use std::fmt;

pub use check::{Mismatch, check};
pub use engine::Engine;
use history::TableHistory;
use serde::{Deserialize, Serialize};
pub use types::{Element, Geo, INTERVAL_UNITS, JsonParameters, Type};

/// A table's columns and engine, as they were read from the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableSchema {
    pub columns: Vec<TableColumn>,
    /// The server's time zone, which applies to columns that name none.
    pub time_zone: String,
    /// Those of [`Type::NEWER`] that the server does not have.
    pub lacked_types: Vec<String>,
    pub calendar: Calendar,
    pub engine: Engine,
    pub history: TableHistory,
}

/// Which of the server's types hold every year up to 9999. The others hold 1900 to 2299.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calendar {
    pub wide_date32: bool,
    pub wide_datetime64: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableColumn {
    pub name: String,
    /// The type as ClickHouse spells it.
    pub type_name: String,
    pub kind: ColumnKind,
}

/// Where a column's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// The value comes from the row, or else is the type's default.
    Plain,
    /// The value comes from the row, or else from an expression: DEFAULT and EPHEMERAL.
    Defaulted,
    /// The value always comes from an expression: MATERIALIZED and ALIAS.
    Computed,
}

impl TableSchema {
    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that an INSERT may name.
    pub fn insertable(&self) -> impl Iterator<Item = &TableColumn> {
        self.columns.iter().filter(|column| column.kind != ColumnKind::Computed)
    }

    /// A table in UTC, made from each column's name and type. A type that ends in ` DEFAULT` makes
    /// its column [`ColumnKind::Defaulted`].
    pub fn of(columns: &[(&str, &str)]) -> Self {
        let column = |&(name, declared): &(&str, &str)| match declared.strip_suffix(" DEFAULT") {
            Some(type_name) => TableColumn {
                name: name.into(),
                type_name: type_name.into(),
                kind: ColumnKind::Defaulted,
            },
            None => TableColumn {
                name: name.into(),
                type_name: declared.into(),
                kind: ColumnKind::Plain,
            },
        };
        Self {
            columns: columns.iter().map(column).collect(),
            time_zone: "UTC".into(),
            lacked_types: Vec::new(),
            calendar: Calendar::default(),
            engine: Engine::default(),
            history: TableHistory::default(),
        }
    }
}

/// A table's full name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId {
    pub database: String,
    pub name: String,
}

impl TableId {
    pub fn new(database: &str, name: &str) -> Self {
        Self { database: database.into(), name: name.into() }
    }

    /// The name for a statement, with both parts quoted. `Display` quotes only where it must.
    pub fn sql(&self) -> String {
        format!("{}.{}", sql::identifier(&self.database), sql::identifier(&self.name))
    }

    /// Whether a person who typed `name` or `database.name` means this table.
    pub fn is_called(&self, text: &str) -> bool {
        text == self.name || text == format!("{}.{}", self.database, self.name)
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", sql::shown(&self.database), sql::shown(&self.name)))
    }
}
