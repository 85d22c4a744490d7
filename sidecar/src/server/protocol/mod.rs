//! ClickHouse's own HTTP protocol: inserts, and the fixed questions that clients ask first.

mod answer;
mod cursor;
mod error;
mod format;
pub mod frames;
mod insert;
mod question;
mod settings;
pub mod statement;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use chsink_core::cause::excerpt;
use chsink_core::schema::TableId;
use error::{Code, Exception};
use format::Wire;
use statement::{Statement, TableName};

use super::{auth, body};
use crate::runtime::memory::Reservation;
use crate::runtime::threads::{compute, join};
use crate::sink::Sink;

const OK: &str = "Ok.\n";
const QUERY_ID: HeaderName = HeaderName::from_static("x-clickhouse-query-id");

pub fn routes(sink: Arc<Sink>) -> Router {
    Router::new()
        .route("/", get(serve).post(serve))
        .route("/ping", get(async || OK))
        .with_state(sink)
}

/// A request without its body.
struct Call {
    sink: Arc<Sink>,
    method: Method,
    headers: HeaderMap,
    parameters: Vec<(String, String)>,
}

async fn serve(
    State(sink): State<Arc<Sink>>,
    method: Method,
    headers: HeaderMap,
    parameters: Result<Query<Vec<(String, String)>>, QueryRejection>,
    body: Body,
) -> Result<Response, Exception> {
    let Query(parameters) =
        parameters.map_err(|error| Code::BAD_ARGUMENTS.because(error.body_text()))?;
    let call = Call { sink, method, headers, parameters };
    if call.method != Method::POST && call.parameter("query").is_none() {
        return Ok(OK.into_response());
    }
    let query_id = call.given("query_id", QUERY_ID.as_str()).filter(|id| !id.is_empty());
    let query_id = query_id.and_then(|id| HeaderValue::from_str(id).ok());
    // In a task of its own, so that a client who hangs up frees no memory that is still in use.
    let mut response = join(tokio::spawn(async move { call.run(body).await })).await?;
    response.headers_mut().extend(query_id.map(|id| (QUERY_ID, id)));
    Ok(response)
}

impl Call {
    async fn run(&self, body: Body) -> Result<Response, Exception> {
        let how = "the password of any user";
        auth::admit(&self.sink.config(), &self.headers, self.parameter("password"), how)?;
        let mut memory = self.sink.lanes.request_memory();
        let mut body = self.read_body(body, &mut memory).await?;

        // As in ClickHouse, the body goes on where the URL's part of the statement ends.
        let query = self.parameter("query").map(|query| format!("{query}\n")).unwrap_or_default();
        let start = [query.as_bytes(), &body[..body.len().min(2 * statement::MAX_BYTES)]].concat();
        let parsed = statement::parse(&start, &|name| self.parameter(&format!("param_{name}")))?;
        drop(start);
        match parsed {
            Statement::Insert(_) if self.method != Method::POST => {
                Err(Code::READONLY.because("an INSERT needs the method POST"))
            }
            Statement::Insert(statement) => {
                let in_query = query.as_bytes().get(statement.data_start..).unwrap_or_default();
                body.splice(
                    ..statement.data_start.saturating_sub(query.len()),
                    in_query.iter().copied(),
                );
                insert::run(self, statement, body, memory).await
            }
            Statement::Question(question, format) => {
                let default = self.given("default_format", "x-clickhouse-format");
                let wire = Wire::named(format.as_deref().or(default).unwrap_or("TabSeparated"))?;
                let revision = self.parameter("client_protocol_version");
                let revision = revision.and_then(|revision| revision.parse().ok()).unwrap_or(0);
                let bytes = question::answer(self, question).await?.write(wire, revision)?;
                Ok(if self.is_on("compress") { frames::encode(&bytes) } else { bytes }
                    .into_response())
            }
        }
    }

    async fn read_body(&self, body: Body, memory: &mut Reservation) -> Result<Vec<u8>, Exception> {
        if self.header(CONTENT_TYPE.as_str()).is_some_and(|of| of.starts_with("multipart/")) {
            let message = "multipart bodies are not supported; put parameters in the URL";
            return Err(Code::NOT_IMPLEMENTED.because(message));
        }
        let limit = self.sink.config().spec.ingest.max_request_bytes.0;
        let body = body::read_gradual(&self.headers, body, limit, memory).await?;
        if !self.is_on("decompress") {
            return Ok(body);
        }
        let damaged = |damage| Code::INCORRECT_DATA.because(damage);
        let (len, body) = compute(move || (frames::decoded_len(&body), body)).await;
        body::make_room(body.len(), len.map_err(damaged)?, limit, memory).await?;
        compute(move || frames::decode(&body)).await.map_err(damaged)
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    fn is_on(&self, name: &str) -> bool {
        self.parameter(name).map(settings::plain) == Some("1")
    }

    fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    fn given(&self, parameter: &str, header: &str) -> Option<&str> {
        self.parameter(parameter).or_else(|| self.header(header))
    }

    /// The database of a table that a statement names without one.
    fn database(&self) -> String {
        let given = self.given("database", "x-clickhouse-database").filter(|name| !name.is_empty());
        given.map_or_else(|| self.sink.config().spec.clickhouse.database.clone(), String::from)
    }

    /// The table that a statement means, if the sink has it.
    fn table(&self, table: &TableName) -> Result<TableId, Exception> {
        let database = table.database.clone().unwrap_or_else(|| self.database());
        let (id, config) = (TableId::new(&database, &table.name), self.sink.config());
        if config.table(&id).is_some() {
            return Ok(id);
        }
        let tables: Vec<_> = config.table_ids().iter().map(TableId::to_string).collect();
        Err(Code::UNKNOWN_TABLE.because(format!(
            "table {} is not in this sink's spec, which has {}",
            excerpt(id.to_string().as_bytes()),
            tables.join(", ")
        )))
    }
}
