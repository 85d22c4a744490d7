//! Whether a retried insert can store rows twice, in the table or in any table that it feeds, and
//! whether other servers get them.

use std::collections::BTreeSet;

use chsink_core::schema::engine::names_in;
use chsink_core::schema::{TableId, sql};
use chsink_crds::report::{Guarantee, GuaranteeLevel};
use serde::Deserialize;

use super::{ClickHouseError, Client, ColumnInfo, Description, InsertSettings};

const SUGGESTED_WINDOW: u32 = 1000;

/// What becomes of an insert's rows.
pub struct Storage {
    pub guarantee: Guarantee,
    /// Whether the table itself discards a repeated insert.
    pub deduplicates: bool,
    /// The table that would keep the rows on this server alone, if one would.
    pub unreplicated: Option<TableId>,
}

impl Storage {
    pub async fn read(
        client: &Client,
        table: &TableId,
        description: &Description,
        settings: &InsertSettings,
    ) -> Result<Self, ClickHouseError> {
        let (gaps, windows, next, spreads, unreplicated) = Default::default();
        let mut survey = Survey { client, settings, gaps, windows, next, spreads, unreplicated };
        for (name, pin) in &settings.forbidden {
            let user = client.user();
            survey
                .gaps
                .push(format!("the profile of user {user} forbids {name} = {pin}; allow it"));
        }
        survey.visit(table, description).await?;
        let deduplicates = survey.gaps.is_empty() && !description.forwards();

        let mut seen = BTreeSet::from([table.clone()]);
        while let Some(fed) = survey.next.pop() {
            if !seen.insert(fed.clone()) {
                continue;
            }
            match Description::read(client, &fed).await? {
                Some(description) => survey.visit(&fed, &description).await?,
                None => survey.gaps.push(format!(
                    "the rows also reach {fed}, which this server does not show to user {user}; \
                 if it is there, run GRANT SHOW TABLES, SHOW COLUMNS ON {fed} TO {user}",
                    user = client.user()
                )),
            }
        }
        let (level, reasons) = match (survey.gaps.is_empty(), survey.windows.is_empty()) {
            (true, true) => (GuaranteeLevel::Deduplicated, vec![format!("{table} stores no rows")]),
            (true, false) => (GuaranteeLevel::Deduplicated, survey.windows),
            (false, _) => (GuaranteeLevel::AtLeastOnce, survey.gaps),
        };
        let guarantee = Guarantee { level, reason: reasons.join(". ") };
        Ok(Self { guarantee, deduplicates, unreplicated: survey.unreplicated })
    }
}

struct Survey<'a> {
    client: &'a Client,
    settings: &'a InsertSettings,
    /// Each way in which a retry can duplicate, with its fix.
    gaps: Vec<String>,
    windows: Vec<String>,
    /// Tables that get the rows too.
    next: Vec<TableId>,
    /// A table on the way takes the rows to other servers.
    spreads: bool,
    unreplicated: Option<TableId>,
}

impl Survey<'_> {
    async fn visit(
        &mut self,
        table: &TableId,
        described: &Description,
    ) -> Result<(), ClickHouseError> {
        self.next.extend(described.views());
        let arguments = sql::parse_call(&described.engine_full).map(|call| call.arguments);
        let arguments = arguments.unwrap_or_default();
        self.spreads |= described.is_replicated() || described.engine == "Distributed";
        if !self.spreads && described.is_local() {
            self.unreplicated.get_or_insert_with(|| table.clone());
        }
        match described.engine.as_str() {
            "Null" => {}
            _ if described.create_table_query.is_empty() => self.gaps.push(format!(
                "the definition of {table} is hidden; run GRANT SHOW COLUMNS ON {table} TO {}",
                self.client.user()
            )),
            "MaterializedView" => self.next.push(view_target(table, described)),
            "Distributed" => {
                let local = named_table(table, arguments.get(1..).unwrap_or_default());
                let random = arguments.get(3).map_or(self.settings.picks_random_shard, |key| {
                    is_unsteady(key) || unsteady_defaults(described, key).next().is_some()
                });
                if random {
                    self.gaps.push(format!(
                        "{table} shards at random, so a retry can reach other shards; recreate it \
                         with a key made from the row, as in CREATE OR REPLACE TABLE {table} AS \
                         {local} ENGINE = Distributed({}, cityHash64(COLUMN))",
                        arguments[..3.min(arguments.len())].join(", ")
                    ));
                }
                self.next.push(local);
            }
            "Buffer" => self.gaps.push(format!(
                "{table} is a Buffer table, which ignores tokens and loses its rows in a crash; \
                 chsink batches already, so name {} in the spec instead",
                named_table(table, &arguments)
            )),
            engine if engine.ends_with("MergeTree") => self.merge_tree(table, described).await?,
            engine => self.gaps.push(format!(
                "{table} has the engine {engine}, which does not deduplicate; use a MergeTree"
            )),
        }
        Ok(())
    }

    async fn merge_tree(
        &mut self,
        table: &TableId,
        described: &Description,
    ) -> Result<(), ClickHouseError> {
        let replicated = described.is_replicated();
        let (setting, defaults) = match replicated {
            true => ("replicated_deduplication_window", "replicated_merge_tree_settings"),
            false => ("non_replicated_deduplication_window", "merge_tree_settings"),
        };
        let window = match own_setting(&described.engine_full, setting) {
            None => self.server_default(defaults, setting).await?,
            own => own,
        };
        match window {
            Some(0) | None if window.is_some() || !replicated => self.gaps.push(format!(
                "{table} does not deduplicate, so a retry can store rows twice; \
                 run ALTER TABLE {table} MODIFY SETTING {setting} = {SUGGESTED_WINDOW}"
            )),
            _ => {
                let parts = window
                    .map_or("the server's default number of".into(), |n| format!("its last {n}"));
                let time =
                    if replicated { ", for replicated_deduplication_window_seconds" } else { "" };
                self.windows.push(format!("{table} remembers {parts} parts{time}"));
            }
        }

        for info in unsteady_defaults(described, &described.partition_key) {
            let ColumnInfo {
                name: column, default_kind: kind, default_expression: expression, ..
            } = info;
            self.gaps.push(format!(
                "{table} is partitioned by {0}, and its default {expression} can put a retry in \
                 another partition; fill the column with `from: $received_at` or from the rows, \
                 and run ALTER TABLE {table} MODIFY COLUMN {0} REMOVE {kind}",
                sql::shown(column)
            ));
        }
        Ok(())
    }

    /// `None` where the user may not read it.
    async fn server_default(
        &self,
        defaults: &str,
        setting: &str,
    ) -> Result<Option<u64>, ClickHouseError> {
        #[derive(Deserialize)]
        struct Row {
            value: String,
        }
        let select = format!("SELECT value FROM system.{defaults} WHERE name = '{setting}'");
        match self.client.rows::<Row>(&select).await {
            Err(error) if error.is_denied() => Ok(None),
            rows => Ok(rows?.pop().and_then(|row| row.value.parse().ok())),
        }
    }
}

fn own_setting(engine_full: &str, name: &str) -> Option<u64> {
    let (_, settings) = engine_full.rsplit_once(" SETTINGS ")?;
    let value =
        settings.split(", ").find_map(|setting| setting.strip_prefix(name)?.strip_prefix(" = "))?;
    sql::take_name(value)?.0.parse().ok()
}

/// The columns of `key` whose default can be another value the second time.
fn unsteady_defaults<'a>(
    described: &'a Description,
    key: &str,
) -> impl Iterator<Item = &'a ColumnInfo> {
    let names = names_in(key);
    let columns = described.columns.iter();
    columns.filter(move |it| is_unsteady(&it.default_expression) && names.contains(&it.name))
}

/// Whether an expression can give another value the second time.
fn is_unsteady(expression: &str) -> bool {
    let called = expression.split('(').rev().skip(1);
    let mut functions =
        called.filter_map(|text| text.rsplit(|c: char| !c.is_alphanumeric()).next());
    functions.any(|name| {
        let name = name.to_lowercase();
        name == "today"
            || ["rand", "now", "generate", "rownumber"].iter().any(|start| name.starts_with(start))
    })
}

/// The table that an engine's arguments `database, table` name.
fn named_table(beside: &TableId, arguments: &[&str]) -> TableId {
    let name = |index: usize| {
        arguments.get(index).and_then(|text| sql::take_name(text)).map(|(name, _)| name)
    };
    let database = name(0).filter(|database| !database.is_empty() && database != "currentDatabase");
    TableId {
        database: database.unwrap_or_else(|| beside.database.clone()),
        name: name(1).unwrap_or_default(),
    }
}

fn view_target(view: &TableId, described: &Description) -> TableId {
    if !described.target_table.is_empty() {
        return TableId::new(&described.target_database, &described.target_table);
    }
    // Older servers say it only in the statement.
    let qualified = |text| {
        let (database, rest) = sql::take_name(text)?;
        let (name, rest) = sql::take_name(rest.strip_prefix('.')?)?;
        Some((TableId { database, name }, rest))
    };
    let statement = described.create_table_query.strip_prefix("CREATE MATERIALIZED VIEW ");
    let named =
        statement.and_then(qualified).and_then(|(_, rest)| qualified(rest.strip_prefix(" TO ")?));
    named.map_or_else(
        || TableId::new(&view.database, &format!(".inner_id.{}", described.uuid)),
        |(to, _)| to,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replicated_window_is_not_read_from_a_setting_with_a_longer_name() {
        let engine = "ReplicatedMergeTree ORDER BY a SETTINGS non_replicated_deduplication_window = 5, \
                      replicated_deduplication_window_seconds = 60";
        assert_eq!(own_setting(engine, "replicated_deduplication_window"), None);
        assert_eq!(own_setting(engine, "non_replicated_deduplication_window"), Some(5));
    }

    #[test]
    fn only_functions_make_an_expression_unsteady() {
        assert!(is_unsteady("toDate(now64(3))") && is_unsteady("a + rand()"));
        assert!(!is_unsteady("cityHash64(random_id, now)"));
    }

    #[test]
    fn an_older_server_names_a_view_s_target_in_its_statement() {
        let target = |statement: &str| {
            let described = Description {
                create_table_query: statement.into(),
                uuid: "u".into(),
                ..Default::default()
            };
            view_target(&TableId::new("d", "v"), &described)
        };
        assert_eq!(
            target("CREATE MATERIALIZED VIEW d.`v TO x` TO e.`t 1` (a Int8) AS"),
            TableId::new("e", "t 1")
        );
        assert_eq!(
            target("CREATE MATERIALIZED VIEW d.v (a Int8) ENGINE = Log"),
            TableId::new("d", ".inner_id.u")
        );
    }
}
