//! Turns the rows of an INSERT into a request to the sink.

use std::collections::{BTreeMap, HashSet};

use axum::response::{IntoResponse, Response};
use chsink_core::cause::excerpt;
use chsink_core::encoder::{self, BlockInput, ReadLimits};
use chsink_core::reader::{
    BYTE_ORDER_MARK, Chunk, ChunkError, ChunkLimits, Format, InputFormat, binary, csv, json, named,
    values,
};
use chsink_core::schema::{TableId, Type, sql};

use super::error::{Exception, ExceptionCode};
use super::format::{ClickHouseFormat, FormatFamily, FormatHeader};
use super::question::{Freshness, table_snapshot};
use super::settings::{self, ClientSettings};
use super::statement::InsertStatement;
use super::{Call, CallBody, Failure};
use crate::catalog::TableSnapshot;
use crate::clickhouse::ColumnInfo;
use crate::ingest::{self, Receipt, Refusal, Request};
use crate::runtime::threads::{compute, compute_unless};
use crate::server::body;
use crate::spill::RequestKey;

/// Rows up to this size are quick to look through.
const MAX_INLINE_BYTES: usize = 8 << 10;

/// A column that the statement fills.
struct FilledColumn {
    name: String,
    /// Empty if the table has not been read.
    type_name: String,
}

/// What an insert knows about its table.
struct InsertTable {
    /// The columns that the statement fills, in the statement's order.
    columns: Vec<FilledColumn>,
    /// The server's time zone. `None` if the table has not been read.
    time_zone: Option<String>,
}

/// All that decides how the bytes of an insert are read as rows.
struct InsertLayout {
    format: ClickHouseFormat,
    settings: ClientSettings,
    columns: Vec<FilledColumn>,
    /// The statement's list of columns, if it has one.
    listed: Option<Vec<String>>,
    /// Whether the spec fills some column of the table `from` a field that it names.
    is_mapped: bool,
    /// The server's time zone. `None` if the table has not been read.
    time_zone: Option<String>,
}

/// `query` is the statement's part in the URL.
pub async fn run(
    call: &Call,
    table: &TableId,
    statement: InsertStatement,
    query: &str,
    key: Option<RequestKey>,
    mut body: CallBody,
) -> Result<Response, Failure> {
    let lanes = &call.sink.lanes;
    // The rows may start in the URL, or the statement may end in the body.
    let rows_in_url = query.as_bytes().get(statement.data_start..).unwrap_or_default();
    let statement_len_in_body = statement.data_start.saturating_sub(query.len());
    let rows_len = rows_in_url.len() + body.bytes.len() - statement_len_in_body;
    let reply = |receipt: Receipt| {
        Ok([("x-clickhouse-summary", summary(receipt.accepted, rows_len))].into_response())
    };
    if let Some(receipt) = ingest::recall(lanes, table, key)? {
        return reply(receipt);
    }
    let layout = match InsertLayout::of(call, table, statement).await {
        Ok(layout) => layout,
        Err(exception) => return Err(body.unserved(exception)),
    };
    let start = rows_in_url.iter().copied();
    let statement_in_body: Vec<_> = body.bytes.splice(..statement_len_in_body, start).collect();
    if layout.format.family == FormatFamily::Values {
        let bound;
        (bound, body.bytes) = bind_values(call, layout.time_zone.clone(), body.bytes).await;
        match bound {
            Ok(None) => {}
            Ok(Some(literals)) => {
                body.bytes = literals;
                body::make_room(0, body.bytes.len(), lanes, &mut body.memory).await?;
            }
            Err(exception) => {
                body.bytes.splice(..rows_in_url.len(), statement_in_body);
                return Err(body.unserved(exception));
            }
        }
    }
    let CallBody { bytes, mut memory } = body;
    body::make_room_for_arrow(&bytes, lanes, &mut memory).await?;
    let chunk_limits = lanes.chunk_limits();
    let chunk = compute(move || layout.chunk(bytes, &chunk_limits)).await.map_err(Refusal::from)?;

    let request = Request {
        memory: Some(memory),
        is_told_of_rejections: false,
        key,
        ..Request::new(&table.name, chunk)
    };
    let checked = ingest::check(lanes, request).await?;
    reply(ingest::commit(lanes, &checked).await?)
}

/// The rows of `VALUES` with literals for what is bound into them, if anything is. Returns `rows` as
/// they were.
async fn bind_values(
    call: &Call,
    server_zone: Option<String>,
    rows: Vec<u8>,
) -> (Result<Option<Vec<u8>>, Exception>, Vec<u8>) {
    let parameters: BTreeMap<_, _> =
        call.bound_parameters().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let max_bytes = call.sink.lanes.request_limit().0;
    let forwards = call.sink.config().spec.ingest.forwards();
    let is_quick = rows.len() <= MAX_INLINE_BYTES && parameters.is_empty();
    let bind = move || {
        let parameter = |name: &str| parameters.get(name).map(String::as_str);
        let bindings = values::Bindings {
            parameter: &parameter,
            server_zone: server_zone.as_deref(),
            max_bytes,
        };
        let bound = bindings.apply(&rows).map_err(Exception::from);
        // Checking the rows would find an expression too, but not give them back to be forwarded.
        let bound = bound.and_then(|bound| {
            if forwards {
                require_literals(bound.as_ref().unwrap_or(&rows))?;
            }
            Ok(bound)
        });
        (bound, rows)
    };
    compute_unless(is_quick, bind).await
}

fn require_literals(rows: &[u8]) -> Result<(), Exception> {
    let format = &Format::Values(values::Options::new(Vec::new()));
    let counted = encoder::count(BlockInput::new(rows, format), ReadLimits::NONE);
    counted.map(drop).map_err(|why| ExceptionCode::INCORRECT_DATA.because(why))
}

impl InsertLayout {
    /// Checks the statement and the client's settings against the table.
    async fn of(
        call: &Call,
        table: &TableId,
        statement: InsertStatement,
    ) -> Result<Self, Exception> {
        let format = ClickHouseFormat::for_insert(&statement.format)?;
        let mut listed = statement.columns;
        if !statement.excepted.is_empty() {
            let snapshot = table_snapshot(call, table, Freshness::Recent).await?;
            let mut kept = names(&filled_columns(&snapshot, table, None, false)?);
            kept.retain(|name| !statement.excepted.contains(name));
            listed = Some(kept);
        }
        if let Some(name) = listed.as_deref().and_then(first_repeated) {
            let message = format!("the statement lists column {} twice", shown(name));
            return Err(ExceptionCode::DUPLICATE_COLUMN.because(message));
        }
        let InsertTable { columns, time_zone } =
            look_up_table(call, table, format, listed.as_deref()).await?;

        let given = call.parameters.iter().chain(&statement.settings);
        let given = given.map(|(name, value)| (name.as_str(), value.as_str()));
        let settings = settings::check(format, given, time_zone.as_deref())?;
        if format.family == FormatFamily::Csv
            && format.is_positional()
            && settings.csv_spreads_tuples
        {
            refuse_tuples(&columns)?;
        }

        if format.family == FormatFamily::JsonWhole && columns.len() != 1 {
            return Err(ExceptionCode::BAD_ARGUMENTS.because(format!(
                "{} fills one column, and the statement has {}; list it, as in INSERT INTO t (column)",
                statement.format,
                columns.len()
            )));
        }

        let config = call.sink.config();
        let is_mapped = config.table(table).is_some_and(|table| {
            table.columns.iter().any(|column| column.from.is_some() || column.value.is_some())
        });
        Ok(Self { format, settings, columns, listed, is_mapped, time_zone })
    }

    /// Makes a chunk whose values go to the columns that the client means.
    fn chunk(mut self, mut body: Vec<u8>, limits: &ChunkLimits) -> Result<Chunk, ChunkError> {
        if self.format.is_text() && body.starts_with(BYTE_ORDER_MARK) {
            body.drain(..BYTE_ORDER_MARK.len());
        }
        let needs_list = self.is_mapped || self.format.family == FormatFamily::JsonWhole;
        if self.listed.is_none() && needs_list && self.format.is_positional() {
            self.listed = Some(names(&self.columns));
        }
        let mut chunk = plain_chunk(self.format, body, self.columns, &self.settings, limits)?;
        chunk.format = match self.listed {
            Some(columns) => named::listed(columns, chunk.format),
            // JSON without a list holds documents, whose fields the spec maps as on `/v1/tables`.
            None if self.is_mapped && self.format.family != FormatFamily::Json => {
                named::by_header(&chunk.body, chunk.format)
            }
            None => chunk.format,
        };
        Ok(chunk)
    }
}

/// Finds the columns that the statement fills. If the rows can be understood without the table,
/// this succeeds even when the table has never been read.
async fn look_up_table(
    call: &Call,
    table: &TableId,
    format: ClickHouseFormat,
    listed: Option<&[String]>,
) -> Result<InsertTable, Exception> {
    // Rows that rely on the table's order or types would be misread under an old snapshot.
    let needs_order = format.is_positional() && listed.is_none();
    let needs_types =
        !format.is_text() && (format.is_positional() || format.header == FormatHeader::Names);
    let needs_table = needs_order || needs_types;
    let freshness = if needs_table { Freshness::Recent } else { Freshness::Any };
    let mut snapshot = table_snapshot(call, table, freshness).await;
    let filled = |snapshot: &TableSnapshot| filled_columns(snapshot, table, listed, needs_types);
    // The table may have gained a listed column since it was read.
    if snapshot.as_ref().is_ok_and(|snapshot| filled(snapshot).is_err()) {
        snapshot = table_snapshot(call, table, Freshness::Recent).await;
    }
    match snapshot {
        Ok(snapshot) => Ok(InsertTable {
            columns: filled(&snapshot)?,
            time_zone: Some(snapshot.description.time_zone().to_owned()),
        }),
        Err(error) if needs_table => Err(error),
        Err(_) => {
            let columns = listed.unwrap_or_default().iter().map(|name| untyped(name)).collect();
            Ok(InsertTable { columns, time_zone: None })
        }
    }
}

/// Makes a chunk in the client's format, without regard to the spec's mapping of fields to columns.
fn plain_chunk(
    format: ClickHouseFormat,
    body: Vec<u8>,
    columns: Vec<FilledColumn>,
    settings: &ClientSettings,
    limits: &ChunkLimits,
) -> Result<Chunk, ChunkError> {
    let column_names = || match format.header {
        FormatHeader::None => named::ColumnNames::Given(names(&columns)),
        FormatHeader::Names => named::ColumnNames::Names,
        FormatHeader::NamesAndTypes => named::ColumnNames::NamesAndTypes,
    };
    match format.family {
        // An insert without rows need not have its format's header.
        _ if body.is_empty() => Ok(Chunk::new(body, Format::JSON)),
        FormatFamily::Json => InputFormat::Json.whole(body, limits),
        FormatFamily::JsonCompact => values::of_json_lists(body, column_names()),
        FormatFamily::JsonWhole => json::into_column(&body, &columns[0].name, limits.request_bytes),
        FormatFamily::JsonDocument { .. } | FormatFamily::Tskv => {
            unreachable!("these are only for answers")
        }
        FormatFamily::Arrow => InputFormat::Arrow.whole(body, limits),
        FormatFamily::Values => {
            Ok(Chunk::new(body, Format::Values(values::Options::new(names(&columns)))))
        }
        FormatFamily::Native => Ok(binary::native(body)),
        FormatFamily::RowBinary { defaults } => {
            let columns =
                columns.into_iter().map(|column| (column.name, column.type_name)).collect();
            let header = match format.header {
                FormatHeader::None => binary::RowBinaryHeader::None(columns),
                FormatHeader::Names => binary::RowBinaryHeader::Names(columns),
                FormatHeader::NamesAndTypes => binary::RowBinaryHeader::NamesAndTypes,
            };
            binary::row_binary(body, header, defaults, settings.json_as_string)
        }
        FormatFamily::Csv | FormatFamily::Tsv => {
            let delimiter = (format.family == FormatFamily::Csv).then_some(settings.csv_delimiter);
            csv::of_clickhouse(delimiter, body, column_names())
        }
    }
}

fn names(columns: &[FilledColumn]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

/// By default, ClickHouse's CSV gives each element of a Tuple a cell, which chsink cannot read.
fn refuse_tuples(columns: &[FilledColumn]) -> Result<(), Exception> {
    let is_tuple =
        |column: &&FilledColumn| matches!(Type::parse(&column.type_name).plain(), Type::Tuple(_));
    let Some(column) = columns.iter().find(is_tuple) else { return Ok(()) };
    Err(ExceptionCode::NOT_IMPLEMENTED.because(format!(
        "column {} is a Tuple, which CSV spreads over several cells; send TabSeparated, or quote \
         each tuple and set input_format_csv_deserialize_separate_columns_into_tuple = 0",
        shown(&column.name)
    )))
}

/// The columns that the statement lists, in its order, or else the table's ordinary columns.
fn filled_columns(
    snapshot: &TableSnapshot,
    table: &TableId,
    listed: Option<&[String]>,
    needs_types: bool,
) -> Result<Vec<FilledColumn>, Exception> {
    let in_table = snapshot.description.columns();
    let column = |info: &ColumnInfo| FilledColumn {
        name: info.name.clone(),
        type_name: info.type_name.clone(),
    };
    let Some(listed) = listed else {
        return Ok(in_table.iter().filter(|info| info.is_ordinary()).map(column).collect());
    };
    let mut columns = Vec::new();
    for name in listed {
        let Some(info) = in_table.iter().find(|info| info.name == *name) else {
            if !needs_types && snapshot.plan.expects_field(name) {
                columns.push(untyped(name));
                continue;
            }
            let message = format!("table {table} has no column {}", shown(name));
            return Err(ExceptionCode::NO_SUCH_COLUMN.because(message));
        };
        if let kind @ ("MATERIALIZED" | "ALIAS") = info.default_kind.as_str() {
            let message = format!("column {} is {kind}, so it takes no values", shown(name));
            return Err(ExceptionCode::ILLEGAL_COLUMN.because(message));
        }
        columns.push(column(info));
    }
    Ok(columns)
}

fn untyped(name: &str) -> FilledColumn {
    FilledColumn { name: name.into(), type_name: String::new() }
}

fn first_repeated(names: &[String]) -> Option<&String> {
    let mut seen = HashSet::new();
    names.iter().find(|name| !seen.insert(*name))
}

/// A column's name as an error message shows it.
fn shown(name: &str) -> String {
    excerpt(sql::shown(name).as_bytes())
}

/// The value of the summary header, in which ClickHouse gives its counts as strings.
fn summary(rows: usize, bytes: usize) -> String {
    let rows = rows.to_string();
    let bytes = bytes.to_string();
    let summary = serde_json::json!({
        "read_rows": rows, "read_bytes": bytes,
        "written_rows": rows, "written_bytes": bytes,
        "result_rows": rows, "result_bytes": bytes,
    });
    summary.to_string()
}
