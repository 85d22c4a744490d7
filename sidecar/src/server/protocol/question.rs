//! Answers the questions that clients ask before they insert, from the tables' snapshots.

use std::sync::Arc;

use chsink_core::schema::TableId;

use super::Call;
use super::error::{Exception, ExceptionCode};
use super::result_set::{ResultCell, ResultColumn, ResultSet};
use super::statement::{Question, Select, SelectItem, StatementError, TableName};
use crate::catalog::TableSnapshot;
use crate::clickhouse::ColumnInfo;

/// How old a snapshot may be.
#[derive(Clone, Copy)]
pub enum Freshness {
    Any,
    /// An old snapshot is renewed first, provided that ClickHouse answers at once.
    Recent,
}

pub async fn answer(call: &Call, question: Question) -> Result<ResultSet, Exception> {
    match question {
        Question::Describe(table) => describe(call, &table).await,
        Question::Select(select) => self::select(call, &select).await,
    }
}

/// The table as it was last read. Fails if there is no snapshot of it.
pub async fn table_snapshot(
    call: &Call,
    table: &TableId,
    freshness: Freshness,
) -> Result<Arc<TableSnapshot>, Exception> {
    let watch = call.sink.lanes.table(table);
    match freshness {
        Freshness::Any => watch.plan_or_ask().await,
        Freshness::Recent => watch.fresh_plan().await,
    };
    let snapshot = watch.replicas().leading.clone();
    snapshot.ok_or_else(|| {
        let problem = call.sink.lanes.problem(table);
        let why = problem.as_ref().map_or("it has not been read yet", |problem| &problem.message);
        ExceptionCode::NETWORK
            .because(format!("the request needs what ClickHouse says of {table}: {why}"))
    })
}

/// A snapshot of any table, for what it says about the server.
async fn any_snapshot(call: &Call) -> Result<Arc<TableSnapshot>, Exception> {
    let tables = call.sink.config().table_ids();
    let known = tables.iter().find(|table| call.sink.lanes.table(table).plan().is_some());
    let table = known.or(tables.first()).ok_or(StatementError::NotAnswered)?;
    table_snapshot(call, table, Freshness::Any).await
}

fn string_columns(names: &[&str]) -> Vec<ResultColumn> {
    names.iter().map(|name| ResultColumn::new(name, "String")).collect()
}

async fn describe(call: &Call, table: &TableName) -> Result<ResultSet, Exception> {
    let snapshot = table_snapshot(call, &call.table(table)?, Freshness::Recent).await?;
    let columns = string_columns(&[
        "name",
        "type",
        "default_type",
        "default_expression",
        "comment",
        "codec_expression",
        "ttl_expression",
    ]);
    // The comment, codec and TTL are left empty.
    let row = |column: &ColumnInfo| {
        column.cells().into_iter().chain([""; 3]).map(ResultCell::of).collect()
    };
    Ok(ResultSet { columns, rows: snapshot.description.columns().iter().map(row).collect() })
}

async fn select(call: &Call, select: &Select) -> Result<ResultSet, Exception> {
    let ResultSet { columns, mut rows } = match &select.from {
        None => ResultSet { columns: Vec::new(), rows: vec![Vec::new()] },
        Some(table) => system_table(call, table, select).await?,
    };
    let index_of = |name: &String| {
        columns.iter().position(|column| column.name == *name).ok_or(StatementError::NotAnswered)
    };
    for (column, value) in &select.conditions {
        let index = index_of(column)?;
        rows.retain(|row| row[index].text() == *value);
    }
    if let Some(column) = &select.order {
        let index = index_of(column)?;
        rows.sort_by(|one, other| one[index].cmp(&other[index]));
    }
    rows.truncate(select.limit.unwrap_or(usize::MAX));

    let mut answer = ResultSet { columns: Vec::new(), rows: vec![Vec::new(); rows.len()] };
    for (item, name) in &select.items {
        let constant = |cell: ResultCell| (cell.type_name(), vec![cell; rows.len()]);
        let (type_name, cells) = match item {
            SelectItem::Number(number) => constant(ResultCell::UInt8(*number)),
            SelectItem::Function(function) => {
                constant(ResultCell::String(evaluate(call, function).await?))
            }
            SelectItem::Column(column) => {
                let index = index_of(column)?;
                (columns[index].type_name, rows.iter().map(|row| row[index].clone()).collect())
            }
        };
        answer.columns.push(ResultColumn::new(name, type_name));
        for (row, cell) in answer.rows.iter_mut().zip(cells) {
            row.push(cell);
        }
    }
    Ok(answer)
}

async fn evaluate(call: &Call, function: &str) -> Result<String, Exception> {
    Ok(match function.to_ascii_lowercase().as_str() {
        "version" => any_snapshot(call).await?.server.version.clone(),
        "timezone" | "servertimezone" => any_snapshot(call).await?.description.schema().time_zone,
        "currentdatabase" => call.sink.config().spec.clickhouse.database.clone(),
        _ => return Err(StatementError::NotAnswered.into()),
    })
}

async fn system_table(
    call: &Call,
    table: &TableName,
    select: &Select,
) -> Result<ResultSet, Exception> {
    match (table.database.as_deref(), table.name.as_str()) {
        (Some("system"), "settings") => system_settings(call).await,
        (Some("system"), "columns") => system_columns(call, select).await,
        _ => Err(StatementError::NotAnswered.into()),
    }
}

async fn system_settings(call: &Call) -> Result<ResultSet, Exception> {
    let snapshot = any_snapshot(call).await?;
    let rows = snapshot.server.settings().into_iter().map(|setting| {
        let readonly = ResultCell::UInt8(setting.is_readonly().into());
        vec![ResultCell::String(setting.name), ResultCell::String(setting.value), readonly]
    });
    let mut columns = string_columns(&["name", "value"]);
    columns.push(ResultColumn::new("readonly", "UInt8"));
    Ok(ResultSet { columns, rows: rows.collect() })
}

/// The rows of `system.columns` for the one table that the conditions of `select` name.
async fn system_columns(call: &Call, select: &Select) -> Result<ResultSet, Exception> {
    let required_value = |name: &str| {
        let condition = select.conditions.iter().find(|(column, _)| column == name);
        condition.map(|(_, value)| value.clone())
    };
    let name = required_value("table").ok_or(StatementError::NotAnswered)?;
    let id = call.table(&TableName { database: required_value("database"), name })?;
    let snapshot = table_snapshot(call, &id, Freshness::Recent).await?;
    let row = |(column, position): (&ColumnInfo, u64)| {
        let cells = [id.database.as_str(), &id.name].into_iter().chain(column.cells());
        cells.map(ResultCell::of).chain([ResultCell::UInt64(position)]).collect()
    };
    let mut columns = string_columns(&[
        "database",
        "table",
        "name",
        "type",
        "default_kind",
        "default_expression",
    ]);
    columns.push(ResultColumn::new("position", "UInt64"));
    Ok(ResultSet {
        columns,
        rows: snapshot.description.columns().iter().zip(1..).map(row).collect(),
    })
}
