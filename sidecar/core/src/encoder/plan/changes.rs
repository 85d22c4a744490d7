//! A changelog's records into the rows that the table's engine needs.

use chsink_crds::spec::{self, Changelog};

use super::Planned;
use crate::schema::TableSchema;
use crate::schema::changes::{ChangeStrategy, KeyColumn, Roles, roles};

/// A changelog's part of a plan.
pub struct Changes {
    pub changelog: Changelog,
    pub way: ChangeStrategy<usize>,
    pub keys: Vec<KeyColumn<usize>>,
    /// Every column in `keys`.
    pub key_columns: Vec<usize>,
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
        let key = |KeyColumn { column, default_sources }| {
            let default_sources: Option<_> = Vec::into_iter(default_sources).map(place).collect();
            Some(KeyColumn {
                column: place(column)?,
                default_sources: default_sources.unwrap_or_default(),
            })
        };
        let keys: Vec<_> = roles.keys.into_iter().map(key).collect::<Option<_>>()?;
        let key_columns =
            keys.iter().flat_map(|key| key.default_sources.iter().chain([&key.column]));
        let key_columns = key_columns.copied().collect();
        Some(Self { changelog, way: roles.strategy.try_map(place)?, keys, key_columns })
    }
}
