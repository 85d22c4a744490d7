//! Finds out whether a retried insert can store rows twice, in the table or in any table that it
//! feeds, and whether the rows reach other servers.

use std::collections::BTreeSet;

use chsink_core::schema::engine::names_in;
use chsink_core::schema::lexer::{Lexeme, Lexer};
use chsink_core::schema::{TableId, sql};
use chsink_crds::report::{Guarantee, GuaranteeLevel};
use serde::Deserialize;

use super::{ClickHouseError, Client, ColumnInfo, Description, InsertSettings};

/// The deduplication window that messages suggest for a table that has none.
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
    /// Examines `table`, and every table that its rows reach through views and Distributed tables.
    pub async fn read(
        client: &Client,
        table: &TableId,
        description: &Description,
        settings: &InsertSettings,
    ) -> Result<Self, ClickHouseError> {
        let mut survey = StorageSurvey::new(client, settings);
        survey.note_forbidden_settings();
        survey.visit(table, description).await?;
        let deduplicates = survey.gaps.is_empty() && !description.forwards();
        survey.visit_fed_tables(table).await?;

        let guarantee = survey.guarantee(table);
        Ok(Self { guarantee, deduplicates, unreplicated: survey.unreplicated })
    }
}

/// A walk over the tables that an insert's rows reach, and what it has found so far.
struct StorageSurvey<'a> {
    client: &'a Client,
    settings: &'a InsertSettings,
    /// Each way in which a retry can store rows twice, with its fix.
    gaps: Vec<String>,
    /// For each table that deduplicates, a sentence on how long it remembers an insert.
    windows: Vec<String>,
    /// The tables that also get the rows, and are still to be visited.
    pending: Vec<TableId>,
    /// Whether a table visited so far takes the rows to other servers.
    reaches_other_servers: bool,
    /// The first table found that keeps the rows on this server alone.
    unreplicated: Option<TableId>,
}

impl<'a> StorageSurvey<'a> {
    fn new(client: &'a Client, settings: &'a InsertSettings) -> Self {
        Self {
            client,
            settings,
            gaps: Vec::new(),
            windows: Vec::new(),
            pending: Vec::new(),
            reaches_other_servers: false,
            unreplicated: None,
        }
    }

    /// Notes a gap for each setting that deduplication needs and the user's profile forbids.
    fn note_forbidden_settings(&mut self) {
        let user = self.client.user();
        for (name, value) in &self.settings.forbidden {
            self.gaps
                .push(format!("the profile of user {user} forbids {name} = {value}; allow it"));
        }
    }

    /// Visits each table that gets rows from `first`, directly or not, once.
    async fn visit_fed_tables(&mut self, first: &TableId) -> Result<(), ClickHouseError> {
        let mut seen = BTreeSet::from([first.clone()]);
        while let Some(fed) = self.pending.pop() {
            if !seen.insert(fed.clone()) {
                continue;
            }
            match Description::read(self.client, &fed).await? {
                Some(description) => self.visit(&fed, &description).await?,
                None => self.gaps.push(format!(
                    "the rows also reach {fed}, which this server does not show to user {user}; \
                     if it is there, run GRANT SHOW TABLES, SHOW COLUMNS ON {fed} TO {user}",
                    user = self.client.user()
                )),
            }
        }
        Ok(())
    }

    /// The guarantee for inserts into `table`, once every table has been visited.
    fn guarantee(&self, table: &TableId) -> Guarantee {
        if !self.gaps.is_empty() {
            return Guarantee { level: GuaranteeLevel::AtLeastOnce, reason: self.gaps.join(". ") };
        }
        let reason = if self.windows.is_empty() {
            format!("{table} stores no rows")
        } else {
            self.windows.join(". ")
        };
        Guarantee { level: GuaranteeLevel::Deduplicated, reason }
    }

    /// Notes what one table does with a repeated insert, and which tables it feeds.
    async fn visit(
        &mut self,
        table: &TableId,
        description: &Description,
    ) -> Result<(), ClickHouseError> {
        self.pending.extend(description.views());
        self.reaches_other_servers |=
            description.is_replicated() || description.engine == "Distributed";
        if !self.reaches_other_servers && description.is_local() {
            self.unreplicated.get_or_insert_with(|| table.clone());
        }
        match description.engine.as_str() {
            "Null" => {}
            _ if description.create_table_query.is_empty() => self.gaps.push(format!(
                "the definition of {table} is hidden; run GRANT SHOW COLUMNS ON {table} TO {}",
                self.client.user()
            )),
            "MaterializedView" => self.pending.push(view_target(table, description)),
            "Distributed" => self.visit_distributed(table, description),
            "Buffer" => self.gaps.push(format!(
                "{table} is a Buffer table, which ignores tokens and loses its rows in a crash; \
                 chsink batches already, so name {} in the spec instead",
                named_table(table, &engine_arguments(description))
            )),
            engine if engine.ends_with("MergeTree") => {
                self.check_window(table, description).await?;
                self.check_partition_key(table, description);
            }
            engine => self.gaps.push(format!(
                "{table} has the engine {engine}, which does not deduplicate; use a MergeTree"
            )),
        }
        Ok(())
    }

    /// Notes a gap if a retry can reach other shards, and queues the table that the shards hold.
    fn visit_distributed(&mut self, table: &TableId, description: &Description) {
        // The arguments are the cluster, the database, the table and, optionally, the sharding key.
        let arguments = engine_arguments(description);
        let local = named_table(table, arguments.get(1..).unwrap_or_default());
        let shards_at_random = match arguments.get(3) {
            Some(key) => is_volatile(key) || volatile_defaults(description, key).next().is_some(),
            None => self.settings.picks_random_shard,
        };
        if shards_at_random {
            self.gaps.push(format!(
                "{table} shards at random, so a retry can reach other shards; recreate it \
                 with a key made from the row, as in CREATE OR REPLACE TABLE {table} AS \
                 {local} ENGINE = Distributed({}, cityHash64(COLUMN))",
                arguments[..3.min(arguments.len())].join(", ")
            ));
        }
        self.pending.push(local);
    }

    /// Notes how many parts a MergeTree remembers, or a gap if it remembers none.
    async fn check_window(
        &mut self,
        table: &TableId,
        description: &Description,
    ) -> Result<(), ClickHouseError> {
        let replicated = description.is_replicated();
        let setting = if replicated {
            "replicated_deduplication_window"
        } else {
            "non_replicated_deduplication_window"
        };
        let defaults_table =
            if replicated { "replicated_merge_tree_settings" } else { "merge_tree_settings" };
        let window = match table_setting(&description.engine_full, setting) {
            Some(window) => Some(window),
            None => self.server_default(defaults_table, setting).await?,
        };

        // If the window is unknown, assume ClickHouse's default: only replicated tables have one.
        let deduplicates = window.map_or(replicated, |parts| parts > 0);
        if !deduplicates {
            self.gaps.push(format!(
                "{table} does not deduplicate, so a retry can store rows twice; \
                 run ALTER TABLE {table} MODIFY SETTING {setting} = {SUGGESTED_WINDOW}"
            ));
            return Ok(());
        }
        let how_many = match window {
            Some(parts) => format!("its last {parts}"),
            None => "the server's default number of".into(),
        };
        let how_long =
            if replicated { ", for replicated_deduplication_window_seconds" } else { "" };
        self.windows.push(format!("{table} remembers {how_many} parts{how_long}"));
        Ok(())
    }

    /// Notes a gap for each default that can put a retry in another partition, where the table
    /// would not know it for a repeat.
    fn check_partition_key(&mut self, table: &TableId, description: &Description) {
        for column in volatile_defaults(description, &description.partition_key) {
            let name = sql::shown(&column.name);
            let kind = &column.default_kind;
            let expression = &column.default_expression;
            self.gaps.push(format!(
                "{table} is partitioned by {name}, and its default {expression} can put a retry in \
                 another partition; fill the column with `from: $received_at` or from the rows, \
                 and run ALTER TABLE {table} MODIFY COLUMN {name} REMOVE {kind}"
            ));
        }
    }

    /// The value of `setting` in the system table `defaults_table`. `None` if the user may not read
    /// that table, or if it has no number for the setting.
    async fn server_default(
        &self,
        defaults_table: &str,
        setting: &str,
    ) -> Result<Option<u64>, ClickHouseError> {
        #[derive(Deserialize)]
        struct SettingRow {
            value: String,
        }
        let select = format!("SELECT value FROM system.{defaults_table} WHERE name = '{setting}'");
        match self.client.rows::<SettingRow>(&select).await {
            Err(error) if error.is_denied() => Ok(None),
            rows => Ok(rows?.pop().and_then(|row| row.value.parse().ok())),
        }
    }
}

/// The text of each of the engine's arguments.
fn engine_arguments(description: &Description) -> Vec<&str> {
    sql::parse_call(&description.engine_full).map(|call| call.arguments).unwrap_or_default()
}

/// The number that the table's own SETTINGS clause gives the setting `name`, if it gives one.
fn table_setting(engine_full: &str, name: &str) -> Option<u64> {
    let lexemes: Vec<_> = Lexer::new(engine_full).collect();
    let clause_start = lexemes.iter().rposition(|lexeme| *lexeme == Lexeme::Word("SETTINGS"))?;
    let value = lexemes[clause_start..].windows(3).find_map(|window| match window {
        [Lexeme::Word(setting), Lexeme::Symbol('='), value] if *setting == name => Some(value),
        _ => None,
    })?;
    value.clone().into_text()?.parse().ok()
}

/// The columns in the expression `key` whose default can have another value on a retry.
fn volatile_defaults<'a>(
    description: &'a Description,
    key: &str,
) -> impl Iterator<Item = &'a ColumnInfo> {
    let names = names_in(key);
    let columns = description.columns.iter();
    columns.filter(move |column| {
        is_volatile(&column.default_expression) && names.contains(&column.name)
    })
}

/// Whether an expression calls a function that can have another value on a retry.
fn is_volatile(expression: &str) -> bool {
    let lexemes: Vec<_> = Lexer::new(expression).collect();
    let has_call = lexemes.windows(2).any(|pair| match pair {
        [Lexeme::Word(function), Lexeme::Symbol('(')] => is_volatile_function(function),
        _ => false,
    });
    has_call || lexemes.iter().any(is_clock_keyword)
}

/// SQL's words for the present time, which need no brackets.
fn is_clock_keyword(lexeme: &Lexeme) -> bool {
    const KEYWORDS: [&str; 4] =
        ["CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"];
    let Lexeme::Word(word) = lexeme else { return false };
    KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

/// Judges a function by the part of its name after the last `_`, so that a user's own function
/// such as `shard_rand` counts too.
fn is_volatile_function(name: &str) -> bool {
    const PREFIXES: [&str; 4] = ["rand", "now", "generate", "rownumber"];
    const NAMES: [&str; 3] = ["today", "yesterday", "utctimestamp"];
    let last_part = name.rsplit('_').next().unwrap_or(name).to_lowercase();
    NAMES.contains(&last_part.as_str())
        || PREFIXES.iter().any(|prefix| last_part.starts_with(prefix))
}

/// The table that the arguments `database, table` of `owner`'s engine name. An empty database and
/// `currentDatabase()` both mean the database of `owner`.
fn named_table(owner: &TableId, arguments: &[&str]) -> TableId {
    let name = |index: usize| Some(sql::take_name(arguments.get(index)?)?.0);
    let database = name(0).filter(|database| !database.is_empty() && database != "currentDatabase");
    TableId {
        database: database.unwrap_or_else(|| owner.database.clone()),
        name: name(1).unwrap_or_default(),
    }
}

/// The table in which a materialized view stores its rows.
fn view_target(view: &TableId, description: &Description) -> TableId {
    if !description.target_table.is_empty() {
        return TableId::new(&description.target_database, &description.target_table);
    }
    // Older servers name the target only in the statement. A view without TO has an inner table.
    target_in_statement(&description.create_table_query)
        .unwrap_or_else(|| TableId::new(&view.database, &format!(".inner_id.{}", description.uuid)))
}

/// The table after TO in `CREATE MATERIALIZED VIEW database.view TO database.table`.
fn target_in_statement(statement: &str) -> Option<TableId> {
    let mut lexer = Lexer::new(statement.strip_prefix("CREATE MATERIALIZED VIEW ")?);
    let _view = take_table_id(&mut lexer)?;
    if lexer.take_keyword("TO") { take_table_id(&mut lexer) } else { None }
}

/// Takes `database.table`.
fn take_table_id(lexer: &mut Lexer) -> Option<TableId> {
    let database = lexer.next()?.into_text()?;
    if !lexer.take_symbol(b'.') {
        return None;
    }
    Some(TableId { database, name: lexer.next()?.into_text()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replicated_window_is_not_read_from_a_setting_with_a_longer_name() {
        let engine = "ReplicatedMergeTree ORDER BY a SETTINGS non_replicated_deduplication_window = 5, \
                      replicated_deduplication_window_seconds = 60";
        assert_eq!(table_setting(engine, "replicated_deduplication_window"), None);
        assert_eq!(table_setting(engine, "non_replicated_deduplication_window"), Some(5));
    }

    #[test]
    fn a_setting_may_be_quoted_and_is_not_read_from_within_a_string() {
        let engine = "MergeTree ORDER BY a SETTINGS w = '7', disk = 'x SETTINGS w = 1, v = 2'";
        assert_eq!(table_setting(engine, "w"), Some(7));
        assert_eq!(table_setting(engine, "v"), None);
        assert_eq!(table_setting("MergeTree ORDER BY a TTL t WHERE w = 1", "w"), None);
    }

    #[test]
    fn only_functions_and_keywords_make_an_expression_volatile() {
        for expression in [
            "toDate(now64(3))",
            "a + rand()",
            "shard_rand(4)",
            "yesterday()",
            "UTCTimestamp()",
            "localtime()",
            "CURRENT_TIMESTAMP",
            "toDateTime(current_date)",
            "LOCALTIMESTAMP",
        ] {
            assert!(is_volatile(expression), "{expression}");
        }
        for expression in [
            "cityHash64(random_id, now)",
            "concat(a, 'now()')",
            "toUTCTimestamp(a, 'CURRENT_DATE')",
        ] {
            assert!(!is_volatile(expression), "{expression}");
        }
    }

    #[test]
    fn an_older_server_names_a_view_s_target_in_its_statement() {
        let target = |statement: &str| {
            let description = Description {
                create_table_query: statement.into(),
                uuid: "u".into(),
                ..Default::default()
            };
            view_target(&TableId::new("d", "v"), &description)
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
