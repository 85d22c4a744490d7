//! A table as the server describes it. An INSERT-only user can read all of this.

use chsink_core::schema::engine::{Engine, Expression, names_in};
use chsink_core::schema::lexer::{Lexeme, Lexer};
use chsink_core::schema::{Calendar, ColumnKind, TableColumn, TableId, TableSchema, Type, sql};
use serde::Deserialize;

use super::{ClickHouseError, Client, InsertStatement, SettingList};

/// There must be a limit, since servers behind one load balancer may never agree.
const MAX_CONFIRMATIONS: usize = 3;

/// Older servers lack some of the fields, and a grant on single columns hides others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Description {
    pub(super) database: String,
    pub(super) name: String,
    pub(super) engine: String,
    pub(super) engine_full: String,
    pub(super) create_table_query: String,
    /// A view's query.
    pub(super) as_select: String,
    pub(super) sorting_key: String,
    pub(super) partition_key: String,
    pub(super) uuid: String,
    pub(super) target_database: String,
    pub(super) target_table: String,
    pub(super) dependencies_database: Vec<String>,
    pub(super) dependencies_table: Vec<String>,
    pub(super) zone: String,
    /// Those of [`Type::NEWER`] that the server has.
    pub(super) newer_types: Vec<String>,
    /// The years that the server makes of the year 9999.
    pub(super) last_date32_year: u16,
    pub(super) last_datetime64_year: u16,
    #[serde(rename = "fields")]
    pub(super) columns: Vec<ColumnInfo>,
}

/// A column as `system.columns` has it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ColumnInfo {
    pub name: String,
    pub type_name: String,
    /// `DEFAULT`, `MATERIALIZED`, `ALIAS` or `EPHEMERAL`. Empty for a plain column.
    pub default_kind: String,
    pub default_expression: String,
    pub(super) comment: String,
}

impl ColumnInfo {
    /// Whether `*` stands for the column.
    pub fn is_ordinary(&self) -> bool {
        matches!(self.default_kind.as_str(), "" | "DEFAULT")
    }

    /// The cells that describe the column in `DESCRIBE` and in `system.columns`.
    pub fn cells(&self) -> [&str; 4] {
        [&self.name, &self.type_name, &self.default_kind, &self.default_expression]
    }

    fn table_column(&self) -> TableColumn {
        let kind = match self.default_kind.as_str() {
            "" => ColumnKind::Plain,
            "DEFAULT" | "EPHEMERAL" => ColumnKind::Defaulted,
            _ => ColumnKind::Computed,
        };
        TableColumn { name: self.name.clone(), type_name: self.type_name.clone(), kind }
    }

    fn expression(&self) -> Option<Expression> {
        (!self.default_kind.is_empty()).then(|| Expression {
            column: self.name.clone(),
            kind: self.default_kind.clone(),
            sql: self.default_expression.clone(),
        })
    }
}

pub(super) struct TableCheck<'a> {
    pub name: String,
    pub expression: &'a str,
}

impl Description {
    /// `None` if there is no such table, or the user has no grant on it.
    pub async fn read(client: &Client, table: &TableId) -> Result<Option<Self>, ClickHouseError> {
        let database = sql::literal(&table.database);
        let name = sql::literal(&table.name);
        let newer = Type::NEWER.map(sql::literal).join(", ");
        let select = format!(
            "SELECT COLUMNS('^(database|name|engine|engine_full|create_table_query|as_select|\
             (sorting|partition)_key|uuid|\
             (target|dependencies)_(database|table))$'), timezone() AS zone, \
             (SELECT groupArray(name) FROM system.data_type_families \
             WHERE name IN ({newer}) AND alias_to = '') AS newer_types, \
             toYear(toDate32OrZero('9999-06-01')) AS last_date32_year, \
             toYear(toDateTime64OrZero('9999-06-01 00:00:00', 0, 'UTC')) AS last_datetime64_year, \
             (SELECT groupArray([name, type, default_kind, default_expression, comment]) \
             FROM system.columns WHERE database = {database} AND table = {name}) AS fields \
             FROM system.tables WHERE database = {database} AND name = {name}"
        );
        Ok(client.rows(&select).await?.pop())
    }

    /// [`Self::read`], for a caller that relies on the columns. The server reads the columns before
    /// the CREATE statement, so an ALTER can fall between the two. A reading that differs from `known`
    /// is therefore trusted only once the next reading finds the same columns.
    pub async fn read_confirmed(
        client: &Client,
        table: &TableId,
        known: Option<&Self>,
    ) -> Result<Option<Self>, ClickHouseError> {
        let mut reading = Self::read(client, table).await?;
        for _ in 0..MAX_CONFIRMATIONS {
            let Some(new) = reading.as_ref().filter(|reading| Some(*reading) != known) else {
                break;
            };
            match Self::read(client, table).await? {
                Some(next) if next.columns == new.columns => break,
                next => reading = next,
            }
        }
        Ok(reading)
    }

    /// Whether the table is certainly still as described. This costs the server half as much as
    /// [`Self::read`], since the CREATE statement stands for the columns and the engine.
    pub async fn still_holds(&self, client: &Client) -> Result<bool, ClickHouseError> {
        // A grant may hide the statement, and an Alias has the columns of another table.
        if self.create_table_query.is_empty() || self.forwards() {
            return Ok(false);
        }
        let select = format!(
            "SELECT create_table_query, uuid, dependencies_database, dependencies_table, \
             timezone() AS zone FROM system.tables WHERE database = {} AND name = {}",
            sql::literal(&self.database),
            sql::literal(&self.name)
        );
        let now = client.rows::<Self>(&select).await?.pop();
        Ok(now.is_some_and(|now| {
            (&now.create_table_query, &now.uuid, &now.zone)
                == (&self.create_table_query, &self.uuid, &self.zone)
                && now.views().eq(self.views())
        }))
    }

    /// Text that is the same for two addresses if they lead to one server: the server's UUID, or the
    /// table's if the server has none.
    pub async fn server_identity(&self, client: &Client) -> Result<String, ClickHouseError> {
        let select = format!(
            "SELECT if(empty(serverUUID()), {}, toString(serverUUID())) AS uuid",
            sql::literal(&self.uuid)
        );
        Ok(client.rows::<Self>(&select).await?.pop().unwrap_or_default().uuid)
    }

    /// Whether the user may insert into the table's columns.
    pub async fn may_insert(
        &self,
        client: &Client,
        table: &TableId,
    ) -> Result<bool, ClickHouseError> {
        let schema = self.schema();
        let columns = || schema.insertable().map(|column| column.name.as_str());
        let list = columns().map(sql::identifier).collect::<Vec<_>>().join(", ");
        match client.text(&format!("CHECK GRANT INSERT({list}) ON {}", table.sql())).await {
            // A server from before CHECK GRANT checks an insert of no rows instead.
            Err(error) if error.is_syntax() => {
                let empty =
                    InsertStatement::new(table, columns(), SettingList::default(), "Native");
                match client.text(&empty.text).await {
                    Err(error) if error.is_denied() => Ok(false),
                    other => other.map(|_| true),
                }
            }
            answer => answer.map(|answer| answer.trim_ascii() != b"0"),
        }
    }

    pub fn columns(&self) -> &[ColumnInfo] {
        &self.columns
    }

    /// The server's time zone.
    pub fn time_zone(&self) -> &str {
        &self.zone
    }

    pub fn schema(&self) -> TableSchema {
        let newer = Type::NEWER.into_iter().map(String::from);
        TableSchema {
            columns: self.columns.iter().map(ColumnInfo::table_column).collect(),
            time_zone: self.zone.clone(),
            lacked_types: newer.filter(|name| !self.newer_types.contains(name)).collect(),
            calendar: Calendar {
                wide_date32: self.last_date32_year == 9999,
                wide_datetime64: self.last_datetime64_year == 9999,
            },
            engine: self.engine(),
            history: Default::default(),
        }
    }

    fn engine(&self) -> Engine {
        Engine {
            table: self.id(),
            name: self.engine.clone(),
            columns: Engine::columns_in(&self.engine_full),
            sorting_key: self.sorting_key.clone(),
            partition_key: self.partition_key.clone(),
            expressions: self.columns.iter().filter_map(ColumnInfo::expression).collect(),
        }
    }

    /// The materialized views that read the table.
    pub(super) fn views(&self) -> impl Iterator<Item = TableId> {
        let names = self.dependencies_database.iter().zip(&self.dependencies_table);
        names.map(|(database, name)| TableId::new(database, name))
    }

    /// The text of everything that decides whether the table takes a row. It leaves out what may
    /// differ between replicas: the UUID, the engine's path and the table's settings. `None` where a
    /// grant hides it.
    pub(super) fn definition(&self) -> Option<String> {
        let keys = sql::parse_call(&self.engine_full)?.rest;
        let keys = keys.rsplit_once(" SETTINGS ").map_or(keys, |(keys, _)| keys);
        let engine = (&self.engine, Engine::columns_in(&self.engine_full));
        Some(format!("{:?}", (&self.zone, self.elements()?, engine, keys)))
    }

    /// The text of each column, index, projection and constraint in the CREATE statement.
    fn elements(&self) -> Option<Vec<&str>> {
        let mut lexer = Lexer::new(&self.create_table_query);
        // The list is the first pair of brackets. It is parsed as the arguments of the name before it.
        let mut name_start = 0;
        loop {
            let start = lexer.offset();
            if lexer.next()? == Lexeme::Symbol('(') {
                return Some(sql::parse_call(&self.create_table_query[name_start..])?.arguments);
            }
            name_start = start;
        }
    }

    /// The table's CHECK constraints.
    pub(super) fn checks(&self) -> Vec<TableCheck<'_>> {
        let check = |element| {
            let (name, rest) = sql::take_name(str::strip_prefix(element, "CONSTRAINT ")?)?;
            Some(TableCheck { name, expression: rest.strip_prefix(" CHECK ")? })
        };
        self.elements().into_iter().flatten().filter_map(check).collect()
    }

    /// The number that the table's own SETTINGS clause gives the setting `name`, if it gives one.
    pub(super) fn setting(&self, name: &str) -> Option<u64> {
        let lexemes: Vec<_> = Lexer::new(&self.engine_full).collect();
        let clause = lexemes.iter().rposition(|lexeme| *lexeme == Lexeme::Word("SETTINGS"))?;
        let value = lexemes[clause..].windows(3).find_map(|window| match window {
            [Lexeme::Word(setting), Lexeme::Symbol('='), value] if *setting == name => Some(value),
            _ => None,
        })?;
        let value = value.clone().into_text()?;
        value.parse().ok().or(value.parse::<bool>().ok().map(u64::from))
    }

    pub(super) fn id(&self) -> TableId {
        TableId::new(&self.database, &self.name)
    }

    /// The columns that a view's query is known to give. A view may declare more than those.
    pub(super) fn selected_columns(&self) -> Vec<String> {
        let names = names_in(&self.as_select);
        let has_star = self.as_select.contains("SELECT *");
        let is_named = |column: &String| {
            names.iter().any(|name| name == column || name.ends_with(&format!(".{column}")))
        };
        let declared = self.columns.iter().map(|column| column.name.clone());
        declared.filter(|column| has_star || is_named(column)).collect()
    }

    /// The table in which a materialized view stores its rows.
    pub(super) fn view_target(&self) -> TableId {
        if !self.target_table.is_empty() {
            return TableId::new(&self.target_database, &self.target_table);
        }
        // Older servers name the target only in the statement. A view without TO has an inner table.
        target_in_statement(&self.create_table_query)
            .unwrap_or_else(|| TableId::new(&self.database, &format!(".inner_id.{}", self.uuid)))
    }

    /// Whether the table passes its rows on to others, each of which can fail by itself.
    pub fn forwards(&self) -> bool {
        Engine::forwards(&self.engine)
    }

    pub(super) fn is_replicated(&self) -> bool {
        ["Replicated", "Shared"].iter().any(|kind| self.engine.starts_with(kind))
    }

    /// Whether the engine keeps rows on the server itself, unless it is replicated.
    pub(super) fn is_local(&self) -> bool {
        ["MergeTree", "Log", "Memory", "Set", "Join", "File", "EmbeddedRocksDB"]
            .iter()
            .any(|family| self.engine.ends_with(family))
    }

    pub fn has_views(&self) -> bool {
        !self.dependencies_table.is_empty()
    }

    /// Whether the table itself refuses a row only before it has written any part of the insert.
    /// That holds if an insert is one part, or if writing a part computes and checks nothing.
    pub fn refuses_first(&self) -> bool {
        let is_one_part =
            matches!(self.partition_key.as_str(), "" | "tuple()") && !self.has_views();
        let is_name_or_comma = |lexeme: Lexeme| {
            matches!(lexeme, Lexeme::Word(_) | Lexeme::QuotedName(_) | Lexeme::Symbol(',' | '.'))
        };
        let is_computed_for_parts =
            |lexeme| matches!(lexeme, Lexeme::Word("INDEX" | "PROJECTION" | "TTL" | "STATISTICS"));
        let computes_nothing = Lexer::new(&self.sorting_key).all(is_name_or_comma)
            && !Lexer::new(&self.create_table_query).any(is_computed_for_parts)
            && self.flag().is_none()
            // These merge the rows of each part as they write it.
            && !["Aggregating", "Summing"].iter().any(|kind| self.engine.contains(kind));
        let is_merge_tree =
            self.engine.ends_with("MergeTree") && !self.create_table_query.is_empty();
        self.engine == "Null" || (is_merge_tree && (is_one_part || computes_nothing))
    }

    /// The engine's column of signs or deletion flags, and the values that it takes.
    pub(super) fn flag(&self) -> Option<(String, &'static str)> {
        let engine = self.engine();
        let (column, is_sign) = engine.flag_column()?;
        Some((column.into(), if is_sign { "(1, -1)" } else { "(0, 1)" }))
    }

    /// The expression of each skipping index.
    pub(super) fn index_expressions(&self) -> Vec<&str> {
        let expression = |element| {
            let (_name, rest) = sql::take_name(str::strip_prefix(element, "INDEX ")?)?;
            Some(rest.rsplit_once(" TYPE ")?.0)
        };
        self.elements().into_iter().flatten().filter_map(expression).collect()
    }
}

/// The table after TO in `CREATE MATERIALIZED VIEW database.view TO database.table`.
fn target_in_statement(statement: &str) -> Option<TableId> {
    let mut lexer = Lexer::new(statement.strip_prefix("CREATE MATERIALIZED VIEW ")?);
    let _view = take_table_id(&mut lexer)?;
    if lexer.take_keyword("TO") { take_table_id(&mut lexer) } else { None }
}

/// Takes `database.table`.
pub(super) fn take_table_id(lexer: &mut Lexer) -> Option<TableId> {
    let database = lexer.next()?.into_text()?;
    if !lexer.take_symbol(b'.') {
        return None;
    }
    Some(TableId { database, name: lexer.next()?.into_text()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_engine(engine_full: &str) -> Description {
        Description { engine_full: engine_full.into(), ..Description::default() }
    }

    #[test]
    fn a_replicated_window_is_not_read_from_a_setting_with_a_longer_name() {
        let table = with_engine(
            "ReplicatedMergeTree ORDER BY a SETTINGS non_replicated_deduplication_window = 5, \
             replicated_deduplication_window_seconds = 60",
        );
        assert_eq!(table.setting("replicated_deduplication_window"), None);
        assert_eq!(table.setting("non_replicated_deduplication_window"), Some(5));
    }

    #[test]
    fn a_setting_may_be_quoted_and_is_not_read_from_within_a_string() {
        let table =
            with_engine("MergeTree ORDER BY a SETTINGS w = '7', b = true, d = 'x SETTINGS v = 2'");
        assert_eq!(["w", "b", "v"].map(|name| table.setting(name)), [Some(7), Some(1), None]);
        assert_eq!(with_engine("MergeTree ORDER BY a TTL t WHERE w = 1").setting("w"), None);
    }

    #[test]
    fn replicas_that_were_created_one_by_one_have_one_definition() {
        let definition = |replica: &str, check: &str| {
            let engine =
                format!("ReplicatedMergeTree('/t', '{replica}') ORDER BY a SETTINGS x = 1");
            let create_table_query = format!(
                "CREATE TABLE d.`t(` (`a` Int8, CONSTRAINT c CHECK {check}) ENGINE = {engine}"
            );
            let table =
                Description { create_table_query, uuid: replica.into(), ..with_engine(&engine) };
            assert_eq!(table.checks()[0].expression, check);
            table.definition().unwrap()
        };
        assert_eq!(definition("r1", "a > 0"), definition("r2", "a > 0"));
        assert_ne!(definition("r1", "a > 0"), definition("r1", "a IN (1, 2)"));
    }

    #[test]
    fn an_older_server_names_a_view_s_target_in_its_statement() {
        let target = |statement: &str| {
            let view = Description {
                database: "d".into(),
                create_table_query: statement.into(),
                uuid: "u".into(),
                ..Description::default()
            };
            view.view_target()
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
