//! An INSERT's data as a request to the pipeline.

use std::collections::HashSet;

use axum::response::{IntoResponse, Response};
use chsink_core::cause::excerpt;
use chsink_core::reader::{
    Chunk, ChunkError, ChunkLimits, Format, InputFormat, binary, csv, named, values,
};
use chsink_core::schema::{TableId, Type, sql};

use super::Call;
use super::error::{Code, Exception};
use super::format::{Family, Header, Wire};
use super::question::last_read;
use super::settings::{self, Reading};
use super::statement::InsertStatement;
use crate::catalog::TableSnapshot;
use crate::clickhouse::ColumnInfo;
use crate::ingest::{self, Refusal, Request};
use crate::runtime::memory::Reservation;
use crate::runtime::threads::compute;

/// A name and a type.
type Column = (String, String);

pub async fn run(
    call: &Call,
    statement: InsertStatement,
    mut data: Vec<u8>,
    memory: Reservation,
) -> Result<Response, Exception> {
    let (table, wire) = (call.table(&statement.table)?, Wire::named(&statement.format)?);
    let listed = statement.columns;
    if let Some(twice) = listed.as_deref().and_then(repeated) {
        let message = format!("the statement lists column {} twice", shown(twice));
        return Err(Code::DUPLICATE_COLUMN.because(message));
    }

    // Rows that rely on the table's order or types would be misread under an old reading of it.
    let needs_table = wire.is_positional() && (listed.is_none() || !wire.is_text())
        || wire.header == Header::Names && !wire.is_text();
    let mut snapshot = last_read(call, &table, needs_table).await;
    if snapshot.as_ref().is_ok_and(|snapshot| columns(snapshot, &table, listed.as_deref()).is_err())
    {
        snapshot = last_read(call, &table, true).await;
    }
    let (columns, zone) = match snapshot {
        Ok(snapshot) => (
            columns(&snapshot, &table, listed.as_deref())?,
            Some(snapshot.description.schema().time_zone),
        ),
        Err(unknown) if needs_table => return Err(unknown),
        Err(_) => {
            (listed.iter().flatten().map(|name| (name.clone(), String::new())).collect(), None)
        }
    };
    let given = call.parameters.iter().chain(&statement.settings);
    let given = given.map(|(name, value)| (name.as_str(), value.as_str()));
    let reading = settings::reading(wire, given, zone.as_deref())?;
    if wire.family == Family::Csv && wire.is_positional() && reading.csv_spreads_tuples {
        refuse_tuples(&columns)?;
    }

    let config = call.sink.config();
    let chunk_limits = ChunkLimits::of(&config.spec);
    let is_mapped = config
        .table(&table)
        .is_some_and(|table| table.columns.iter().any(|column| column.from.is_some()));
    let (bytes, name) = (data.len(), &table.name);
    let chunk = compute(move || {
        if wire.is_text() && data.starts_with("\u{feff}".as_bytes()) {
            data.drain(.."\u{feff}".len());
        }
        let listed =
            listed.or_else(|| (is_mapped && wire.is_positional()).then(|| names(&columns)));
        let mut chunk = chunk(wire, data, columns, &reading, &chunk_limits)?;
        // JSON without a list is documents, whose fields the spec maps as on the other route.
        chunk.format = match listed {
            Some(columns) => named::listed(columns, chunk.format),
            None if is_mapped && wire.family != Family::Json => {
                named::by_header(&chunk.body, chunk.format)
            }
            None => chunk.format,
        };
        Ok::<_, ChunkError>(chunk)
    });
    let chunk = chunk.await.map_err(Refusal::from)?;

    let request =
        Request { memory: Some(memory), is_told_of_rejections: false, ..Request::new(name, chunk) };
    let checked = ingest::check(&call.sink.lanes, request).await?;
    let rows = ingest::commit(&call.sink.lanes, &checked).await?.accepted();
    Ok([("x-clickhouse-summary", summary(rows, bytes))].into_response())
}

fn chunk(
    wire: Wire,
    data: Vec<u8>,
    columns: Vec<Column>,
    reading: &Reading,
    chunk_limits: &ChunkLimits,
) -> Result<Chunk, ChunkError> {
    match wire.family {
        // No rows need no header.
        _ if data.is_empty() => Ok(Chunk::new(data, Format::JSON)),
        Family::Json => InputFormat::Json.whole(data, chunk_limits),
        Family::Arrow => InputFormat::Arrow.whole(data, chunk_limits),
        Family::Values => {
            Ok(Chunk::new(data, Format::Values(values::Options::new(names(&columns)))))
        }
        Family::Native => Ok(binary::native(data)),
        Family::RowBinary { defaults } => {
            let header = match wire.header {
                Header::None => binary::RowBinaryHeader::None(columns),
                Header::Names => binary::RowBinaryHeader::Names(columns),
                Header::NamesAndTypes => binary::RowBinaryHeader::NamesAndTypes,
            };
            binary::row_binary(data, header, defaults, reading.json_as_string)
        }
        Family::Csv | Family::Tsv => {
            let columns = match wire.header {
                Header::None => csv::ColumnNames::Given(names(&columns)),
                Header::Names => csv::ColumnNames::Names,
                Header::NamesAndTypes => csv::ColumnNames::NamesAndTypes,
            };
            let delimiter = (wire.family == Family::Csv).then_some(reading.csv_delimiter);
            csv::of_clickhouse(delimiter, data, columns)
        }
    }
}

fn names(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|(name, _)| name.clone()).collect()
}

/// ClickHouse's CSV gives each element of a Tuple a cell of its own, unless it is told not to.
fn refuse_tuples(columns: &[Column]) -> Result<(), Exception> {
    let is_tuple = |(_, of): &&Column| matches!(Type::parse(of).plain(), Type::Tuple(_));
    let Some((name, _)) = columns.iter().find(is_tuple) else { return Ok(()) };
    Err(Code::NOT_IMPLEMENTED.because(format!(
        "column {} is a Tuple, which CSV spreads over several cells; send TabSeparated, or quote \
         each tuple and set input_format_csv_deserialize_separate_columns_into_tuple = 0",
        shown(name)
    )))
}

/// The columns that the statement fills, in its order.
fn columns(
    snapshot: &TableSnapshot,
    table: &TableId,
    listed: Option<&[String]>,
) -> Result<Vec<Column>, Exception> {
    let fields = snapshot.description.columns();
    let column = |info: &ColumnInfo| (info.name.clone(), info.type_name.clone());
    let Some(listed) = listed else {
        let ordinary =
            fields.iter().filter(|info| matches!(info.default_kind.as_str(), "" | "DEFAULT"));
        return Ok(ordinary.map(column).collect());
    };
    let find =
        |name: &String| match fields.iter().find(|info| info.name == *name) {
            None => Err(Code::NO_SUCH_COLUMN
                .because(format!("table {table} has no column {}", shown(name)))),
            Some(ColumnInfo { default_kind: kind, .. })
                if matches!(kind.as_str(), "MATERIALIZED" | "ALIAS") =>
            {
                Err(Code::ILLEGAL_COLUMN
                    .because(format!("column {} is {kind}, so it takes no values", shown(name))))
            }
            Some(field) => Ok(column(field)),
        };
    listed.iter().map(find).collect()
}

fn repeated(names: &[String]) -> Option<&String> {
    let mut seen = HashSet::new();
    names.iter().find(|name| !seen.insert(*name))
}

fn shown(name: &str) -> String {
    excerpt(sql::shown(name).as_bytes())
}

/// ClickHouse gives its counts as strings.
fn summary(rows: usize, bytes: usize) -> String {
    let (rows, bytes) = (rows.to_string(), bytes.to_string());
    let summary = serde_json::json!({
        "read_rows": rows, "read_bytes": bytes,
        "written_rows": rows, "written_bytes": bytes,
        "result_rows": rows, "result_bytes": bytes,
    });
    summary.to_string()
}
