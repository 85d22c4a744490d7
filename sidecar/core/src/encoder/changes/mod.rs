//! A changelog's records into the rows that the table's engine needs.

mod flag;
mod reader;

use chsink_crds::spec::{self, Changelog};
pub(super) use flag::Flag;
pub(super) use reader::{ChangeReader, Place};

use super::plan::Planned;
use crate::schema::TableSchema;
use crate::schema::changes::{Key, Roles, Way, roles};

/// A changelog's part of a plan.
pub(super) struct Changes {
    pub changelog: Changelog,
    way: Way<usize>,
    keys: Vec<Key<usize>>,
    /// Every column in `keys`.
    key_columns: Vec<usize>,
}

impl Changes {
    /// `None` for a table that is no changelog.
    pub fn of(
        table: &spec::Table,
        schema: &TableSchema,
        columns: &[Planned],
    ) -> Result<Option<Self>, String> {
        let Some(changelog) = table.changelog else { return Ok(None) };
        let changes = Self::new(changelog, roles(table, schema)?, columns);
        Ok(Some(changes.ok_or("a changelog needs sorting columns of types that chsink supports")?))
    }

    /// The column that says what a change does. No field fills it.
    pub fn marker(&self) -> Option<usize> {
        self.way.marker()
    }

    fn new(changelog: Changelog, roles: Roles, columns: &[Planned]) -> Option<Self> {
        let place = |name: &str| columns.iter().position(|column| column.live.name == name);
        let key = |Key { column, or_all }| {
            let or_all: Option<_> = Vec::into_iter(or_all).map(place).collect();
            Some(Key { column: place(column)?, or_all: or_all.unwrap_or_default() })
        };
        let keys: Vec<_> = roles.keys.into_iter().map(key).collect::<Option<_>>()?;
        let key_columns = keys.iter().flat_map(|key| key.or_all.iter().chain([&key.column]));
        let key_columns = key_columns.copied().collect();
        Some(Self { changelog, way: roles.way.try_map(place)?, keys, key_columns })
    }
}
