//! Checks that every change to a row will meet that row when ClickHouse merges: at the same place
//! in the sort order, and in the same partition.

use super::{ChangeStrategy, ChangelogTable, is_computed};
use crate::schema::engine::names_in;
use crate::schema::{TableColumn, sql};

/// A column that takes values, and on which the sorting key or the partition key depends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyColumn<C> {
    pub column: C,
    /// The columns from which its DEFAULT is computed. Supplying all of them also fixes its value.
    pub default_sources: Vec<C>,
}

impl<C: Copy> KeyColumn<C> {
    /// Whether the columns for which `has` is true fix this column's value.
    pub fn is_among(&self, has: impl Fn(C) -> bool) -> bool {
        let sources = &self.default_sources;
        has(self.column) || (!sources.is_empty() && sources.iter().all(|&source| has(source)))
    }
}

impl<'a> ChangelogTable<'a> {
    /// The columns that a retraction must supply. The error says why a change could miss its row.
    pub(super) fn keys(
        self,
        strategy: ChangeStrategy<&'a str>,
    ) -> Result<Vec<KeyColumn<&'a str>>, String> {
        if strategy == ChangeStrategy::History {
            return Ok(Vec::new());
        }
        let engine = &self.schema.engine;
        let mut keys = self.keys_of(&engine.sorting_key, strategy, "sorting key")?;
        if keys.is_empty() {
            return Err("it has no sorting key to tell its rows apart".into());
        }
        let sorting_columns: Vec<_> = keys.iter().map(|key| key.column).collect();
        let is_sorting_column = |name: &str| sorting_columns.contains(&name);

        let partition_keys = self.keys_of(&engine.partition_key, strategy, "partition key")?;
        match partition_keys.iter().find(|key| !key.is_among(is_sorting_column)) {
            // With versions, a row and its cancellation meet in their partition in any order. So a
            // row may move, provided that its retraction names the old partition.
            Some(_) if matches!(strategy, ChangeStrategy::Versioned { .. }) => {
                keys.extend(partition_keys)
            }
            Some(KeyColumn { column, .. }) => {
                let column = sql::shown(column);
                return Err(format!(
                    "an update of {column} would move a row to another partition \
                     (partition only by sorting columns)"
                ));
            }
            None => {}
        }

        if let ChangeStrategy::Summing { weight } = strategy {
            let is_lost =
                |column: &&TableColumn| column.name != weight && !is_sorting_column(&column.name);
            if let Some(column) = self.row_columns().find(is_lost) {
                let column = sql::shown(&column.name);
                return Err(format!(
                    "an update of {column}, which is no sorting column, would be lost"
                ));
            }
        }
        Ok(keys)
    }

    /// The columns whose values come from the row.
    pub(super) fn row_columns(self) -> impl Iterator<Item = &'a TableColumn> {
        self.schema.insertable().filter(move |column| !self.is_metadata(&column.name))
    }

    /// The columns on which the key `expression` depends. It is an error if a retraction would not
    /// repeat the value of one of them; `key_name` names the key in that message.
    pub(super) fn keys_of(
        self,
        expression: &str,
        strategy: ChangeStrategy<&str>,
        key_name: &str,
    ) -> Result<Vec<KeyColumn<&'a str>>, String> {
        let mut keys = Vec::new();
        for column in self.sources(expression) {
            let name = column.name.as_str();
            let is_version =
                matches!(strategy, ChangeStrategy::Replacing { version, .. } if version == name);
            let is_marker = strategy.marker() == Some(name);
            if is_version || is_marker || self.is_metadata(name) || is_computed(column) {
                let name = sql::shown(name);
                return Err(format!(
                    "its {key_name} depends on {name}, which a deletion does not repeat"
                ));
            }
            let default = self.schema.engine.expression(name);
            let sources = default.map(|default| self.sources(&default.sql)).unwrap_or_default();
            let default_sources = sources.iter().map(|source| source.name.as_str()).collect();
            keys.push(KeyColumn { column: name, default_sources });
        }
        Ok(keys)
    }

    /// The columns in `expression`, with each computed column replaced by those from which it is
    /// computed. A computed column that uses no other, such as one that is `now()`, stays.
    fn sources(self, expression: &str) -> Vec<&'a TableColumn> {
        let mut pending = self.columns_in(expression);
        pending.reverse();
        let mut seen = Vec::new();
        let mut found = Vec::new();
        while let Some(column) = pending.pop() {
            if seen.contains(&column) {
                continue;
            }
            seen.push(column);
            let inputs = match self.schema.engine.expression(&column.name) {
                Some(expression) if is_computed(column) => self.columns_in(&expression.sql),
                _ => Vec::new(),
            };
            if inputs.is_empty() {
                found.push(column);
            } else {
                pending.extend(inputs);
            }
        }
        found
    }

    /// The columns that `expression` itself names.
    fn columns_in(self, expression: &str) -> Vec<&'a TableColumn> {
        names_in(expression).iter().filter_map(|name| self.column(name)).collect()
    }
}
