//! Proposes the definition of a table that is like the live one, but can represent changes.

use super::{ChangeStrategy, ChangelogTable, holds_versions, holds_weights, is_computed};
use crate::schema::{TableColumn, sql};

/// A column that the proposed engine takes as an argument.
struct EngineColumn {
    name: String,
    /// The type with which to declare the column. `None` if the live column can stay as it is.
    new_type: Option<&'static str>,
}

impl ChangelogTable<'_> {
    /// The CREATE TABLE statement. A SummingMergeTree stays one, since no other engine keeps
    /// weights. Any other table becomes a ReplacingMergeTree.
    pub(super) fn proposal(self) -> String {
        let engine = &self.schema.engine;
        let engine_columns = self.engine_columns();
        let arguments: Vec<_> =
            engine_columns.iter().map(|column| sql::shown(&column.name)).collect();
        let sorting_key = self.proposed_sorting_key(&engine_columns);
        format!(
            "CREATE TABLE {} ({}) ENGINE = {}{}MergeTree({}) ORDER BY ({}){}",
            engine.table,
            self.declarations(&engine_columns).join(", "),
            if engine.name.starts_with("Replicated") { "Replicated" } else { "" },
            if self.is_summing() { "Summing" } else { "Replacing" },
            arguments.join(", "),
            sorting_key.join(", "),
            self.settings_clause(&sorting_key),
        )
    }

    fn is_summing(self) -> bool {
        self.schema.engine.family() == "SummingMergeTree"
    }

    /// The arguments of the proposed engine: a weight, or else a version and a deletion flag.
    fn engine_columns(self) -> Vec<EngineColumn> {
        let engine = &self.schema.engine;
        if self.is_summing() {
            return vec![self.engine_column(engine.column(0), "_weight", "Int64", holds_weights)];
        }
        let is_replacing = engine.family() == "ReplacingMergeTree";
        let argument = |index| engine.column(index).filter(|_| is_replacing);
        let fits_version = |column: &TableColumn| {
            holds_versions(column) || (self.events_supply(&column.name) && !is_computed(column))
        };
        vec![
            self.engine_column(argument(0), "_version", "UInt64", fits_version),
            self.engine_column(argument(1), "_deleted", "UInt8", |column| !is_computed(column)),
        ]
    }

    /// Chooses the column for one argument of the engine. The `current` column stays if it `fits`,
    /// and is declared anew if the spec does not list it. Otherwise a column is added, with a name
    /// made from `new_name` that the table does not have yet.
    fn engine_column(
        self,
        current: Option<&str>,
        new_name: &str,
        new_type: &'static str,
        fits: impl Fn(&TableColumn) -> bool,
    ) -> EngineColumn {
        match current.and_then(|name| self.column(name)) {
            Some(column) if fits(column) => {
                EngineColumn { name: column.name.clone(), new_type: None }
            }
            Some(column) if self.spec.column(&column.name).is_none() => {
                EngineColumn { name: column.name.clone(), new_type: Some(new_type) }
            }
            _ => {
                let mut name = String::from(new_name);
                while self.column(&name).is_some() {
                    name.push('_');
                }
                EngineColumn { name, new_type: Some(new_type) }
            }
        }
    }

    /// The declarations of the live columns that stay, and then of the engine's new columns.
    fn declarations(self, engine_columns: &[EngineColumn]) -> Vec<String> {
        let is_declared_anew = |name: &str| {
            engine_columns.iter().any(|column| column.name == name && column.new_type.is_some())
        };
        let kept = self.schema.columns.iter().filter(|column| !is_declared_anew(&column.name));
        let mut declarations: Vec<_> = kept.map(|column| self.declaration(column)).collect();
        for EngineColumn { name, new_type } in engine_columns {
            if let Some(new_type) = new_type {
                declarations.push(format!("{} {new_type}", sql::shown(name)));
            }
        }
        declarations
    }

    fn declaration(self, column: &TableColumn) -> String {
        let default = match self.schema.engine.expression(&column.name) {
            Some(expression) => format!(" {} {}", expression.kind, expression.sql),
            None => String::new(),
        };
        format!("{} {}{default}", sql::shown(&column.name), column.type_name)
    }

    /// The parts of the live sorting key that depend only on the row's data. A SummingMergeTree
    /// adds all other data columns. Any other table adds the first one if no part is left.
    fn proposed_sorting_key(self, engine_columns: &[EngineColumn]) -> Vec<String> {
        let engine = &self.schema.engine;
        // An engine's own columns, such as a sign, are not data. A SummingMergeTree's other summed
        // columns are.
        let is_data = |name: &str| {
            let is_proposed_argument = engine_columns.iter().any(|column| column.name == name);
            let is_live_argument = engine.columns.iter().flatten().any(|column| column == name);
            !is_proposed_argument && (self.is_summing() || !is_live_argument)
        };
        let depends_only_on_data = |part: &&str| {
            let keys = self.keys_of(part, ChangeStrategy::History, "sorting key");
            keys.is_ok_and(|keys| !keys.is_empty() && keys.iter().all(|key| is_data(key.column)))
        };

        let as_call = format!("tuple({})", engine.sorting_key);
        let live_parts = sql::parse_call(&as_call).map(|call| call.arguments).unwrap_or_default();
        let mut parts: Vec<_> =
            live_parts.into_iter().filter(depends_only_on_data).map(String::from).collect();

        let data_columns = self.row_columns().filter(|column| is_data(&column.name));
        let mut data_names = data_columns.map(|column| sql::shown(&column.name));
        if self.is_summing() {
            for name in data_names {
                if !parts.contains(&name) {
                    parts.push(name);
                }
            }
        } else if parts.is_empty() {
            parts.extend(data_names.next());
        }
        parts
    }

    /// The SETTINGS clause with a space before it, or nothing if the table needs no settings.
    fn settings_clause(self, sorting_key: &[String]) -> String {
        let engine = &self.schema.engine;
        let mut settings = Vec::new();
        let is_unreplicated = engine.name == engine.family();
        if is_unreplicated {
            settings.push("non_replicated_deduplication_window = 1000");
        }
        let is_nullable_key = |column: &TableColumn| {
            column.type_name.contains("Nullable")
                && sorting_key.iter().any(|part| part.contains(&column.name))
        };
        if self.schema.columns.iter().any(is_nullable_key) {
            settings.push("allow_nullable_key = 1");
        }
        if settings.is_empty() {
            String::new()
        } else {
            format!(" SETTINGS {}", settings.join(", "))
        }
    }
}
