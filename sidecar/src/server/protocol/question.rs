//! Answers to the questions that clients ask before they insert, from what was last read.

use std::sync::Arc;

use chsink_core::schema::TableId;

use super::Call;
use super::answer::{Answer, Cell};
use super::error::{Code, Exception};
use super::statement::{Question, Select, SelectItem, StatementError, TableName};
use crate::catalog::TableSnapshot;
use crate::clickhouse::ColumnInfo;

const TEXT: &str = "String";

pub async fn answer(call: &Call, question: Question) -> Result<Answer, Exception> {
    match question {
        Question::Describe(table) => describe(call, &table).await,
        Question::Select(select) => self::select(call, &select).await,
    }
}

/// The table as it was last read. If `fresh`, an old reading is renewed first, provided that
/// ClickHouse answers at once.
pub async fn last_read(
    call: &Call,
    table: &TableId,
    fresh: bool,
) -> Result<Arc<TableSnapshot>, Exception> {
    let target = call.sink.lanes.table(table);
    if fresh {
        target.fresh_plan().await;
    } else {
        target.plan_or_ask().await;
    }
    let snapshot = target.replicas().leading.clone();
    snapshot.ok_or_else(|| {
        let problem = call.sink.lanes.problem(table);
        let why = problem.as_ref().map_or("it has not been read yet", |problem| &problem.message);
        Code::NETWORK.because(format!("the request needs what ClickHouse says of {table}: {why}"))
    })
}

/// A reading of any table, for what it says of the server.
async fn any_read(call: &Call) -> Result<Arc<TableSnapshot>, Exception> {
    let tables = call.sink.config().table_ids();
    let known = tables.iter().find(|table| call.sink.lanes.table(table).plan().is_some());
    last_read(call, known.or(tables.first()).ok_or(StatementError::NotAnswered)?, false).await
}

fn texts(names: &[&str]) -> Vec<(String, &'static str)> {
    names.iter().map(|name| (name.to_string(), TEXT)).collect()
}

async fn describe(call: &Call, table: &TableName) -> Result<Answer, Exception> {
    let snapshot = last_read(call, &call.table(table)?, true).await?;
    let columns = texts(&[
        "name",
        "type",
        "default_type",
        "default_expression",
        "comment",
        "codec_expression",
        "ttl_expression",
    ]);
    let row =
        |column: &ColumnInfo| column.cells().into_iter().chain([""; 3]).map(Cell::of).collect();
    Ok(Answer { columns, rows: snapshot.description.columns().iter().map(row).collect() })
}

async fn select(call: &Call, select: &Select) -> Result<Answer, Exception> {
    let Answer { columns, mut rows } = match &select.from {
        None => Answer { columns: Vec::new(), rows: vec![Vec::new()] },
        Some(table) => system_table(call, table, select).await?,
    };
    let place = |name: &String| {
        columns.iter().position(|(column, _)| column == name).ok_or(StatementError::NotAnswered)
    };
    for (column, value) in &select.conditions {
        let place = place(column)?;
        rows.retain(|row| row[place].text() == *value);
    }
    if let Some(place) = select.order.as_ref().map(place).transpose()? {
        rows.sort_by(|one, other| one[place].cmp(&other[place]));
    }
    rows.truncate(select.limit.unwrap_or(usize::MAX));

    let mut answer = Answer { columns: Vec::new(), rows: vec![Vec::new(); rows.len()] };
    for (item, name) in &select.items {
        let constant = |cell: Cell| (cell.type_name(), vec![cell; rows.len()]);
        let (type_name, cells) = match item {
            SelectItem::Number(number) => constant(Cell::UInt8(*number)),
            SelectItem::Function(function) => {
                constant(Cell::String(evaluate(call, function).await?))
            }
            SelectItem::Column(column) => {
                let place = place(column)?;
                (columns[place].1, rows.iter().map(|row| row[place].clone()).collect())
            }
        };
        answer.columns.push((name.clone(), type_name));
        answer.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
    }
    Ok(answer)
}

async fn evaluate(call: &Call, function: &str) -> Result<String, Exception> {
    Ok(match function.to_ascii_lowercase().as_str() {
        "version" => any_read(call).await?.server.version.clone(),
        "timezone" | "servertimezone" => any_read(call).await?.description.schema().time_zone,
        "currentdatabase" => call.sink.config().spec.clickhouse.database.clone(),
        _ => return Err(StatementError::NotAnswered.into()),
    })
}

async fn system_table(
    call: &Call,
    table: &TableName,
    select: &Select,
) -> Result<Answer, Exception> {
    match (table.database.as_deref(), table.name.as_str()) {
        (Some("system"), "settings") => {
            let snapshot = any_read(call).await?;
            let rows = snapshot.server.settings().into_iter().map(|setting| {
                let readonly = Cell::UInt8(setting.is_readonly().into());
                vec![Cell::String(setting.name), Cell::String(setting.value), readonly]
            });
            let columns = [texts(&["name", "value"]), vec![("readonly".into(), "UInt8")]].concat();
            Ok(Answer { columns, rows: rows.collect() })
        }
        (Some("system"), "columns") => {
            let wanted = |name: &str| {
                let condition = select.conditions.iter().find(|(column, _)| column == name);
                condition.map(|(_, value)| value.clone())
            };
            let name = wanted("table").ok_or(StatementError::NotAnswered)?;
            let id = call.table(&TableName { database: wanted("database"), name })?;
            let snapshot = last_read(call, &id, true).await?;
            let row = |(column, position): (&ColumnInfo, u64)| {
                let cells = [id.database.as_str(), &id.name].into_iter().chain(column.cells());
                cells.map(Cell::of).chain([Cell::UInt64(position)]).collect()
            };
            let names = ["database", "table", "name", "type", "default_kind", "default_expression"];
            Ok(Answer {
                columns: [texts(&names), vec![("position".into(), "UInt64")]].concat(),
                rows: snapshot.description.columns().iter().zip(1..).map(row).collect(),
            })
        }
        _ => Err(StatementError::NotAnswered.into()),
    }
}
