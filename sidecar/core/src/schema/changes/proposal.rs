//! The definition of a table that is like this one, and can represent changes.

use super::{ChangeStrategy, ChangelogTable, holds_versions, holds_weights, is_computed};
use crate::schema::{TableColumn, sql};

impl ChangelogTable<'_> {
    /// A Summing table stays one, since nothing else keeps weights. Any other becomes Replacing.
    pub(super) fn proposal(self) -> String {
        let engine = &self.schema.engine;
        let summing = engine.family() == "SummingMergeTree";
        let replacing = engine.family() == "ReplacingMergeTree";
        let roles = if summing {
            vec![self.role(engine.column(0), "_weight", "Int64", holds_weights)]
        } else {
            let argument = |place| engine.column(place).filter(|_| replacing);
            let fits =
                |it: &TableColumn| holds_versions(it) || self.has_own(&it.name) && !is_computed(it);
            vec![
                self.role(argument(0), "_version", "UInt64", fits),
                self.role(argument(1), "_deleted", "UInt8", |column| !is_computed(column)),
            ]
        };
        let has_role = |name: &str| roles.iter().any(|(role, _)| role == name);

        let kept = self.schema.columns.iter().filter(|column| {
            !roles.iter().any(|(name, new)| *name == column.name && new.is_some())
        });
        let added = roles
            .iter()
            .filter_map(|(name, new)| Some(format!("{} {}", sql::shown(name), (*new)?)));
        let columns: Vec<_> = kept.map(|column| self.declaration(column)).chain(added).collect();

        // The engine's own columns, such as a sign, are no part of a row.
        let is_data = |name: &str| {
            !has_role(name) && (summing || engine.columns.iter().flatten().all(|it| it != name))
        };
        let is_sound = |part: &&str| {
            let keys = self.keys_of(part, ChangeStrategy::History, "");
            keys.is_ok_and(|keys| !keys.is_empty() && keys.iter().all(|key| is_data(key.column)))
        };
        let tuple = format!("tuple({})", engine.sorting_key);
        let parts = sql::parse_call(&tuple).map(|call| call.arguments).unwrap_or_default();
        let mut order: Vec<_> = parts.into_iter().filter(is_sound).map(String::from).collect();
        let data = self.row_columns().filter(|column| is_data(&column.name));
        for column in data.take(if summing { usize::MAX } else { order.is_empty().into() }) {
            let name = sql::shown(&column.name);
            order.extend((!order.contains(&name)).then_some(name));
        }

        let replicated = engine.name.starts_with("Replicated");
        let mut settings = Vec::new();
        settings.extend(
            (engine.name == engine.family())
                .then_some("non_replicated_deduplication_window = 1000"),
        );
        let nullable = |column: &TableColumn| {
            column.type_name.contains("Nullable")
                && order.iter().any(|part| part.contains(&column.name))
        };
        settings
            .extend(self.schema.columns.iter().any(nullable).then_some("allow_nullable_key = 1"));
        format!(
            "CREATE TABLE {} ({}) ENGINE = {}{}MergeTree({}) ORDER BY ({}){}{}",
            engine.table,
            columns.join(", "),
            if replicated { "Replicated" } else { "" },
            if summing { "Summing" } else { "Replacing" },
            roles.iter().map(|(name, _)| sql::shown(name)).collect::<Vec<_>>().join(", "),
            order.join(", "),
            if settings.is_empty() { "" } else { " SETTINGS " },
            settings.join(", "),
        )
    }

    /// The column for a role, with its type unless it can stay as it is.
    fn role(
        self,
        now: Option<&str>,
        fresh: &str,
        type_name: &'static str,
        fits: impl Fn(&TableColumn) -> bool,
    ) -> (String, Option<&'static str>) {
        match now.and_then(|name| self.column(name)) {
            Some(column) if fits(column) => (column.name.clone(), None),
            Some(column) if self.listed(&column.name).is_none() => {
                (column.name.clone(), Some(type_name))
            }
            _ => {
                let mut name = String::from(fresh);
                while self.column(&name).is_some() {
                    name.push('_');
                }
                (name, Some(type_name))
            }
        }
    }

    fn declaration(self, column: &TableColumn) -> String {
        let expression = self.schema.engine.expression(&column.name);
        let default = expression.map(|it| format!(" {} {}", it.kind, it.sql)).unwrap_or_default();
        format!("{} {}{default}", sql::shown(&column.name), column.type_name)
    }
}
