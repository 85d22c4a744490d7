//! Whether every change to a row meets that row: in its place in the order, partition and shard.

use super::{ChangeStrategy, ChangelogTable, is_computed};
use crate::schema::engine::names_in;
use crate::schema::{TableColumn, sql};

/// A column that takes values, and on which a key depends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyColumn<C> {
    pub column: C,
    /// The columns of its DEFAULT, which together decide it as well.
    pub default_sources: Vec<C>,
}

impl<C: Copy> KeyColumn<C> {
    pub fn is_among(&self, has: impl Fn(C) -> bool) -> bool {
        has(self.column)
            || !self.default_sources.is_empty()
                && self.default_sources.iter().all(|&column| has(column))
    }
}

impl<'a> ChangelogTable<'a> {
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
        let sorted: Vec<_> = keys.iter().map(|key| key.column).collect();
        let is_sorted = |key: &KeyColumn<&str>| key.is_among(|column| sorted.contains(&column));

        let partition = self.keys_of(&engine.partition_key, strategy, "partition key")?;
        match partition.iter().find(|key| !is_sorted(key)) {
            // A row and its cancellation meet in their partition, in any order.
            Some(_) if matches!(strategy, ChangeStrategy::Versioned { .. }) => {
                keys.extend(partition)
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
        if let ChangeStrategy::Summing { weight } = strategy
            && let Some(column) = self
                .row_columns()
                .find(|column| column.name != weight && !sorted.contains(&column.name.as_str()))
        {
            let column = sql::shown(&column.name);
            return Err(format!(
                "an update of {column}, which is no sorting column, would be lost"
            ));
        }
        Ok(keys)
    }

    /// The columns whose values come from the row.
    pub(super) fn row_columns(self) -> impl Iterator<Item = &'a TableColumn> {
        self.schema.insertable().filter(move |column| !self.is_stamped(&column.name))
    }

    /// What `expression` depends on, unless that is something that a retraction does not repeat.
    pub(super) fn keys_of(
        self,
        expression: &str,
        strategy: ChangeStrategy<&str>,
        what: &str,
    ) -> Result<Vec<KeyColumn<&'a str>>, String> {
        let key = |column: &'a TableColumn| {
            let name = column.name.as_str();
            let version =
                matches!(strategy, ChangeStrategy::Replacing { version, .. } if version == name);
            if version
                || strategy.marker() == Some(name)
                || self.is_stamped(name)
                || is_computed(column)
            {
                let name = sql::shown(name);
                return Err(format!(
                    "its {what} depends on {name}, which a deletion does not repeat"
                ));
            }
            let default = self.schema.engine.expression(name).map(|it| self.sources(&it.sql));
            let default_sources =
                default.iter().flatten().map(|column| column.name.as_str()).collect();
            Ok(KeyColumn { column: name, default_sources })
        };
        self.sources(expression).into_iter().map(key).collect()
    }

    /// The columns in `expression`, with each computed one replaced by those that it is made of, if any.
    fn sources(self, expression: &str) -> Vec<&'a TableColumn> {
        let columns_in = |sql: &str| -> Vec<_> {
            names_in(sql).iter().filter_map(|name| self.column(name)).collect()
        };
        let (mut pending, mut seen, mut found) = (columns_in(expression), Vec::new(), Vec::new());
        pending.reverse();
        while let Some(column) = pending.pop() {
            if seen.contains(&column) {
                continue;
            }
            seen.push(column);
            let computed =
                self.schema.engine.expression(&column.name).filter(|_| is_computed(column));
            match computed.map(|it| columns_in(&it.sql)).filter(|parts| !parts.is_empty()) {
                Some(parts) => pending.extend(parts),
                None => found.push(column),
            }
        }
        found
    }
}
