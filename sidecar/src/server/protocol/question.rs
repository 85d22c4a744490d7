//! Answers the questions that clients ask before they insert, from the tables' snapshots.

use std::sync::Arc;

use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};
use chsink_core::schema::TableId;

use super::Call;
use super::error::{Exception, ExceptionCode};
use super::format::ClickHouseFormat;
use super::result_set::{AnswerStyle, ResultCell, ResultColumn, ResultSet};
use super::select::{Select, SelectItem};
use super::statement::{Question, StatementError, TableName};
use super::{frames, settings};
use crate::catalog::TableSnapshot;
use crate::clickhouse::ColumnInfo;
use crate::server::auth;

/// How old a snapshot may be.
#[derive(Clone, Copy)]
pub enum Freshness {
    Any,
    /// An old snapshot is renewed first, provided that ClickHouse answers at once.
    Recent,
}

/// Answers in `format`, which the statement names, or else in the request's default format.
pub async fn answer(
    call: &Call,
    question: Question,
    format: Option<&str>,
) -> Result<Response, Exception> {
    let default_format = call.parameter_or_header("default_format", "x-clickhouse-format");
    let format_name = format.or(default_format).unwrap_or("TabSeparated");
    let format = ClickHouseFormat::named(format_name)?;
    let result = match question {
        Question::Describe(table) => describe(call, &table).await?,
        Question::Select(select) => self::select(call, &select).await?,
    };
    let snapshot = known_snapshot(call);
    let revision = call.parameter("client_protocol_version").and_then(|it| it.parse().ok());
    let quoting = "output_format_json_quote_64bit_integers";
    let quotes_64_bits = match call.parameter(quoting) {
        Some(given) => settings::normalize_bool(given) == "1",
        None => snapshot.as_ref().is_some_and(|snapshot| snapshot.server.is_on(quoting)),
    };
    let mut bytes =
        result.write(&AnswerStyle { format, revision: revision.unwrap_or(0), quotes_64_bits })?;
    if call.is_on("compress") {
        bytes = frames::encode(&bytes);
    }
    let mut response = bytes.into_response();
    let zone = snapshot.as_ref().map(|snapshot| snapshot.description.time_zone());
    for (name, value) in
        [("x-clickhouse-format", Some(format_name)), ("x-clickhouse-timezone", zone)]
    {
        if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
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
fn known_snapshot(call: &Call) -> Option<Arc<TableSnapshot>> {
    let tables = call.sink.config().table_ids();
    tables.iter().find_map(|table| call.sink.lanes.table(table).replicas().leading.clone())
}

/// [`known_snapshot`], which waits a moment for the first one.
async fn any_snapshot(call: &Call) -> Result<Arc<TableSnapshot>, Exception> {
    if let Some(snapshot) = known_snapshot(call) {
        return Ok(snapshot);
    }
    let tables = call.sink.config().table_ids();
    table_snapshot(call, tables.first().ok_or(StatementError::NotAnswered)?, Freshness::Any).await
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
        Some(table) => read_table(call, table, select).await?,
    };
    let index_of = |name: &String| {
        columns.iter().position(|column| column.name == *name).ok_or(StatementError::NotAnswered)
    };
    for (column, values) in &select.conditions {
        let index = index_of(column)?;
        rows.retain(|row| values.contains(&row[index].text()));
    }
    if let Some(column) = &select.order {
        let index = index_of(column)?;
        rows.sort_by(|one, other| one[index].cmp(&other[index]));
    }
    rows.truncate(select.limit.unwrap_or(usize::MAX));

    if select.items.is_empty() {
        return Ok(ResultSet { columns, rows });
    }
    let mut answer = ResultSet { columns: Vec::new(), rows: vec![Vec::new(); rows.len()] };
    for (item, name) in &select.items {
        let constant = |(type_name, cell)| (type_name, vec![cell; rows.len()]);
        let (type_name, cells) = match item {
            SelectItem::Number(number) => constant(("UInt8", ResultCell::Number((*number).into()))),
            SelectItem::Text(text) => constant(("String", ResultCell::of(text))),
            SelectItem::Function(function) => constant(evaluate(call, function).await?),
            SelectItem::Setting { name, fallback, type_name } => {
                constant((*type_name, setting(call, name, fallback, type_name).await?))
            }
            SelectItem::Column(column) => {
                let index = index_of(column)?;
                (
                    columns[index].type_name.as_str(),
                    rows.iter().map(|row| row[index].clone()).collect(),
                )
            }
        };
        answer.columns.push(ResultColumn::new(name, type_name));
        for (row, cell) in answer.rows.iter_mut().zip(cells) {
            row.push(cell);
        }
    }
    Ok(answer)
}

/// The type and the value of a function without arguments.
async fn evaluate(call: &Call, function: &str) -> Result<(&'static str, ResultCell), Exception> {
    let text = match function.to_ascii_lowercase().as_str() {
        "revision" => {
            return Ok((
                "UInt32",
                ResultCell::Number(any_snapshot(call).await?.server.revision.into()),
            ));
        }
        "version" => any_snapshot(call).await?.server.version.clone(),
        "displayname" => any_snapshot(call).await?.server.display_name.clone(),
        "timezone" | "servertimezone" => {
            any_snapshot(call).await?.description.time_zone().to_owned()
        }
        "currentdatabase" => match call.database() {
            Some(named) => named.into(),
            None => call.sink.config().spec.clickhouse.database.clone(),
        },
        "currentuser" => {
            let named = call.parameter_or_header("user", "x-clickhouse-user").map(String::from);
            let user = named.or_else(|| auth::basic_user(&call.headers));
            user.filter(|user| !user.is_empty()).unwrap_or("default".into())
        }
        _ => return Err(StatementError::NotAnswered.into()),
    };
    Ok(("String", ResultCell::String(text)))
}

async fn setting(
    call: &Call,
    name: &str,
    fallback: &str,
    type_name: &str,
) -> Result<ResultCell, Exception> {
    let settings = any_snapshot(call).await?.server.settings();
    let value =
        settings.iter().find(|setting| setting.name == name).map_or(fallback, |it| &it.value);
    if type_name == "String" {
        return Ok(ResultCell::of(value));
    }
    Ok(ResultCell::Number(value.parse().map_err(|_| StatementError::NotAnswered)?))
}

async fn read_table(
    call: &Call,
    table: &TableName,
    select: &Select,
) -> Result<ResultSet, Exception> {
    match (table.database.as_deref(), table.name.as_str()) {
        // These have more columns than chsink knows.
        (Some("system"), _) if select.items.is_empty() => Err(StatementError::NotAnswered.into()),
        (Some("system"), "settings") => system_settings(call).await,
        (Some("system"), "columns") => system_columns(call, select).await,
        _ if select.limit == Some(0) => without_rows(call, table, select.items.is_empty()).await,
        _ => Err(StatementError::NotAnswered.into()),
    }
}

/// The columns of a table that can be selected, or only those that `*` stands for.
async fn without_rows(
    call: &Call,
    table: &TableName,
    is_star: bool,
) -> Result<ResultSet, Exception> {
    let snapshot = table_snapshot(call, &call.table(table)?, Freshness::Recent).await?;
    let is_selected = |column: &&ColumnInfo| {
        if is_star { column.is_ordinary() } else { column.default_kind != "EPHEMERAL" }
    };
    let columns = snapshot.description.columns().iter().filter(is_selected);
    let columns = columns.map(|column| ResultColumn::new(&column.name, &column.type_name));
    Ok(ResultSet { columns: columns.collect(), rows: Vec::new() })
}

async fn system_settings(call: &Call) -> Result<ResultSet, Exception> {
    let snapshot = any_snapshot(call).await?;
    let rows = snapshot.server.settings().into_iter().map(|setting| {
        let readonly = ResultCell::Number(setting.is_readonly().into());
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
        match condition.map(|(_, values)| values.as_slice()) {
            None => Ok(None),
            Some([value]) => Ok(Some(value.clone())),
            Some(_) => Err(StatementError::NotAnswered),
        }
    };
    let name = required_value("table")?.ok_or(StatementError::NotAnswered)?;
    let id = call.table(&TableName { database: required_value("database")?, name })?;
    let snapshot = table_snapshot(call, &id, Freshness::Recent).await?;
    let row = |(column, position): (&ColumnInfo, i128)| {
        let cells = [id.database.as_str(), &id.name].into_iter().chain(column.cells());
        cells.map(ResultCell::of).chain([ResultCell::Number(position)]).collect()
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
