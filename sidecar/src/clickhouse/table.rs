//! A table as the server describes it. An INSERT-only user can read all of this.

use chsink_core::schema::engine::{Engine, Expression};
use chsink_core::schema::{ColumnKind, TableColumn, TableId, TableSchema, sql};
use serde::Deserialize;

use super::{ClickHouseError, Client};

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
    pub(super) sorting_key: String,
    pub(super) partition_key: String,
    pub(super) uuid: String,
    pub(super) target_database: String,
    pub(super) target_table: String,
    pub(super) dependencies_database: Vec<String>,
    pub(super) dependencies_table: Vec<String>,
    pub(super) zone: String,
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
}

impl ColumnInfo {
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

impl Description {
    /// `None` if there is no such table, or the user has no grant on it.
    pub async fn read(client: &Client, table: &TableId) -> Result<Option<Self>, ClickHouseError> {
        let database = sql::literal(&table.database);
        let name = sql::literal(&table.name);
        let select = format!(
            "SELECT COLUMNS('^(database|name|engine|engine_full|create_table_query|\
             (sorting|partition)_key|uuid|\
             (target|dependencies)_(database|table))$'), timezone() AS zone, \
             (SELECT groupArray([name, type, default_kind, default_expression]) FROM system.columns \
             WHERE database = {database} AND table = {name}) AS fields \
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
            now.definition() == self.definition() && now.views().eq(self.views())
        }))
    }

    /// Text that is the same for two addresses if they lead to one server: the server's UUID, or the
    /// table's if the server has none.
    pub async fn server_identity(&self, client: &Client) -> Result<String, ClickHouseError> {
        let select = format!(
            "SELECT if(empty(serverUUID()), {}, toString(serverUUID()))",
            sql::literal(&self.uuid)
        );
        Ok(String::from_utf8_lossy(&client.text(&select).await?).into())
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
                match client.text(&Client::insert_statement(table, columns(), "Native")).await {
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

    pub fn schema(&self) -> TableSchema {
        TableSchema {
            columns: self.columns.iter().map(ColumnInfo::table_column).collect(),
            time_zone: self.zone.clone(),
            engine: self.engine(),
        }
    }

    fn engine(&self) -> Engine {
        Engine {
            table: TableId::new(&self.database, &self.name),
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

    /// The text of everything that decides whether the table takes a row. `None` where a grant
    /// hides it.
    pub fn definition(&self) -> Option<String> {
        let Self { create_table_query, uuid, zone, .. } = self;
        (!create_table_query.is_empty()).then(|| format!("{uuid} {zone} {create_table_query}"))
    }

    /// Whether the table passes its rows on to others, each of which can fail by itself.
    pub fn forwards(&self) -> bool {
        matches!(self.engine.as_str(), "Distributed" | "Buffer" | "MaterializedView" | "Alias")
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

    /// Whether an insert is one part, written whole or not at all.
    pub fn is_atomic(&self) -> bool {
        self.engine.ends_with("MergeTree")
            && !self.create_table_query.is_empty()
            && matches!(self.partition_key.as_str(), "" | "tuple()")
            && self.dependencies_table.is_empty()
    }
}
