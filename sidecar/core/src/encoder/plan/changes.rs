//! The columns that a changelog's changes write, which depend on the table's engine.

use chsink_crds::spec::{self, Changelog};

use super::Planned;
use crate::schema::TableSchema;
use crate::schema::changes::{ChangeStrategy, KeyColumn, Roles, roles};

/// A changelog's part of a plan.
pub struct ChangelogPlan {
    pub changelog: Changelog,
    /// How the engine records a change, and in which columns.
    pub strategy: ChangeStrategy<usize>,
    /// The sorting columns, which a deletion must supply to find its row.
    pub keys: Vec<KeyColumn<usize>>,
    /// Every column in `keys`.
    pub key_columns: Vec<usize>,
    /// What is added to the versions of changes that are ordered by their arrival.
    pub version_lift: i128,
}

impl ChangelogPlan {
    /// `None` for a table that is not a changelog.
    pub fn new(
        table: &spec::Table,
        schema: &TableSchema,
        columns: &[Planned],
    ) -> Result<Option<Self>, String> {
        let Some(changelog) = table.changelog.clone() else { return Ok(None) };
        let changes = Self::from_roles(changelog, roles(table, schema)?, columns);
        let changes =
            changes.ok_or("a changelog needs sorting columns of types that chsink supports")?;
        Ok(Some(Self { version_lift: schema.history.version_lift, ..changes }))
    }

    /// The column that says what a change does. No field fills it.
    pub fn marker(&self) -> Option<usize> {
        self.strategy.marker()
    }

    /// Turns the roles' column names into indexes. `None` if the plan lacks a column that is
    /// needed.
    fn from_roles(changelog: Changelog, roles: Roles, columns: &[Planned]) -> Option<Self> {
        let index_of = |name: &str| Planned::index_of(columns, name);
        let key = |KeyColumn { column, default_sources }| {
            let default_sources: Option<_> =
                Vec::into_iter(default_sources).map(index_of).collect();
            Some(KeyColumn {
                column: index_of(column)?,
                default_sources: default_sources.unwrap_or_default(),
            })
        };
        let keys: Vec<_> = roles.keys.into_iter().map(key).collect::<Option<_>>()?;
        let key_columns =
            keys.iter().flat_map(|key| key.default_sources.iter().chain([&key.column]));
        let key_columns = key_columns.copied().collect();
        Some(Self {
            changelog,
            strategy: roles.strategy.try_map(index_of)?,
            keys,
            key_columns,
            version_lift: 0,
        })
    }
}
