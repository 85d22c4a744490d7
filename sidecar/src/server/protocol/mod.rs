//! ClickHouse's own HTTP protocol: inserts, the fixed questions that clients ask first, and the way on
//! to ClickHouse for all else.

mod cursor;
mod error;
mod format;
mod forward;
pub mod frames;
mod insert;
mod key;
mod preview;
mod question;
mod result_set;
mod select;
mod settings;
pub mod statement;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use chsink_core::cause::excerpt;
use chsink_core::schema::TableId;
use error::{Exception, ExceptionCode};
use forward::{Forwarded, Forwarder};
use statement::{Statement, StatementError, TableName};

use super::peers::{PassedRequest, Peers};
use super::{ErrorReply, auth, body};
use crate::ingest::Refusal;
use crate::runtime::memory::Reservation;
use crate::runtime::threads::{compute, join};
use crate::sink::Sink;

const OK: &str = "Ok.\n";
const QUERY_ID: HeaderName = HeaderName::from_static("x-clickhouse-query-id");

pub(super) fn routes(sink: Arc<Sink>, peers: Arc<Peers>) -> Router {
    let forwarder = Arc::new(Forwarder::new(&sink));
    Router::new()
        .route("/", get(serve).post(serve))
        .route("/ping", get(async || OK))
        .with_state((sink, peers, forwarder))
}

/// A request in ClickHouse's protocol, without its body, and the sink that it is for.
struct Call {
    sink: Arc<Sink>,
    peers: Arc<Peers>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    parameters: Vec<(String, String)>,
}

/// A request's whole body, decoded.
struct CallBody {
    bytes: Vec<u8>,
    memory: Reservation,
}

/// Why chsink has no answer of its own. With a body, ClickHouse may have one.
struct Failure {
    exception: Exception,
    body: Option<Box<CallBody>>,
}

impl CallBody {
    fn unserved(self, exception: Exception) -> Failure {
        Failure { body: (!exception.code.may_pass()).then(|| self.into()), exception }
    }
}

impl From<Exception> for Failure {
    fn from(exception: Exception) -> Self {
        Self { exception, body: None }
    }
}

impl From<ErrorReply> for Failure {
    fn from(error: ErrorReply) -> Self {
        Exception::from(error).into()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Exception::from(refusal).into()
    }
}

async fn serve(
    State((sink, peers, forwarder)): State<(Arc<Sink>, Arc<Peers>, Arc<Forwarder>)>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    parameters: Result<Query<Vec<(String, String)>>, QueryRejection>,
    mut body: Body,
) -> Result<Response, Exception> {
    let Query(parameters) =
        parameters.map_err(|error| ExceptionCode::BAD_ARGUMENTS.because(error.body_text()))?;
    let call = Arc::new(Call { sink, peers, method, uri, headers, parameters });
    if call.method != Method::POST && call.parameter("query").is_none() {
        return Ok(OK.into_response());
    }
    let config = call.sink.config();
    auth::admit(&config, &call.headers, call.parameter("password"), "the password of any user")?;
    let forwards = config.spec.ingest.forwards();
    if forwards {
        let is_foreign;
        (is_foreign, body) = preview::is_foreign(&call, body).await?;
        if is_foreign {
            return forwarder.forward(&call, Forwarded::AsSent(body)).await;
        }
    }
    // This runs in its own task, so that a client who hangs up frees no memory that is still in use.
    let own_call = Arc::clone(&call);
    match join(tokio::spawn(async move { own_call.run(body).await })).await {
        Ok(mut response) => {
            let query_id = call.parameter_or_header("query_id", QUERY_ID.as_str());
            let query_id = query_id.filter(|id| !id.is_empty()).map(HeaderValue::from_str);
            response.headers_mut().extend(query_id.and_then(Result::ok).map(|id| (QUERY_ID, id)));
            Ok(response)
        }
        Err(Failure { body: Some(body), .. }) if forwards && call.may_bypass(&body.bytes) => {
            forwarder.forward(&call, Forwarded::Decoded(*body)).await
        }
        Err(failure) => Err(failure.exception),
    }
}

impl Call {
    async fn run(&self, body: Body) -> Result<Response, Failure> {
        let mut memory = self.sink.lanes.request_memory();
        let bytes = self.read_body(body, &mut memory).await?;
        let mut body = CallBody { bytes, memory };
        let statement = match self.parse(&body.bytes) {
            Ok(Statement::Insert(statement)) => statement,
            Ok(Statement::Question(question, format)) => {
                let answer = question::answer(self, question, format.as_deref()).await;
                return answer.map_err(|exception| body.unserved(exception));
            }
            Err(error) => return Err(body.unserved(error.into())),
        };
        if self.method != Method::POST {
            return Err(ExceptionCode::READONLY.because("an INSERT needs the method POST").into());
        }
        let table = match self.table(&statement.table) {
            Ok(table) => table,
            Err(exception) => return Err(body.unserved(exception)),
        };
        let query = self.query();
        let key;
        (key, body.bytes) = key::of_insert(self, &table, &statement, &query, body.bytes).await?;
        if let Some(owner) = self.peers.other_owner(key, &self.headers) {
            let path_and_query = &format!("/?{}", self.parameters_when_decoded());
            let CallBody { bytes: body, memory } = body;
            let request = PassedRequest { path_and_query, headers: &self.headers, body, memory };
            return Ok(self.peers.pass(owner, request).await?);
        }
        insert::run(self, &table, statement, &query, key, body).await
    }

    /// The part of the statement that is in the URL. As in ClickHouse, the body continues it.
    fn query(&self) -> String {
        self.parameter("query").map(|query| format!("{query}\n")).unwrap_or_default()
    }

    fn parse(&self, body: &[u8]) -> Result<Statement, StatementError> {
        let text =
            [self.query().as_bytes(), &body[..body.len().min(2 * statement::MAX_BYTES)]].concat();
        statement::parse(&text, &|name| self.parameter(&format!("param_{name}")))
    }

    /// Whether ClickHouse may run the statement that chsink does not serve. Rows for one of the sink's
    /// tables must not get round its pause, or its choice of their shard.
    fn may_bypass(&self, body: &[u8]) -> bool {
        let config = self.sink.config();
        let is_for_own_table =
            matches!(self.parse(body), Ok(Statement::Insert(it)) if self.table(&it.table).is_ok());
        !(is_for_own_table && (config.shards.len() > 1 || config.spec.paused))
    }

    /// The URL's parameters as they were sent, for a body that is no longer in frames.
    fn parameters_when_decoded(&self) -> String {
        let pairs = self.uri.query().unwrap_or_default().split('&');
        Vec::from_iter(pairs.filter(|pair| !pair.starts_with("decompress="))).join("&")
    }

    /// The name and value of each `{name:Type}` that the URL gives.
    fn bound_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let parameters = self.parameters.iter();
        parameters.filter_map(|(name, value)| Some((name.strip_prefix("param_")?, value.as_str())))
    }

    fn database(&self) -> Option<&str> {
        self.parameter_or_header("database", "x-clickhouse-database")
            .filter(|name| !name.is_empty())
    }

    fn is_multipart(&self) -> bool {
        self.header(CONTENT_TYPE.as_str()).is_some_and(|it| it.starts_with("multipart/"))
    }

    /// Reads the body, and undoes both its Content-Encoding and ClickHouse's own compression.
    async fn read_body(&self, body: Body, memory: &mut Reservation) -> Result<Vec<u8>, Exception> {
        if self.is_multipart() {
            let message = "multipart bodies are not supported; put parameters in the URL";
            return Err(ExceptionCode::NOT_IMPLEMENTED.because(message));
        }
        let lanes = &self.sink.lanes;
        let body = body::read_gradual(&self.headers, body, lanes, memory).await?;
        if !self.is_on("decompress") {
            return Ok(body);
        }
        let damaged = |damage| ExceptionCode::INCORRECT_DATA.because(damage);
        let (len, body) = compute(move || (frames::decoded_len(&body), body)).await;
        body::make_room(body.len(), len.map_err(damaged)?, lanes, memory).await?;
        compute(move || frames::decode(&body)).await.map_err(damaged)
    }

    /// The last value that the URL gives for `name`.
    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    fn is_on(&self, name: &str) -> bool {
        self.parameter(name).map(settings::normalize_bool) == Some("1")
    }

    fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    fn parameter_or_header(&self, parameter: &str, header: &str) -> Option<&str> {
        self.parameter(parameter).or_else(|| self.header(header))
    }

    /// The table that a statement means, if the sink has it. If neither the statement nor the request
    /// names a database, it is the one that the spec gives for that name.
    fn table(&self, table: &TableName) -> Result<TableId, Exception> {
        let config = self.sink.config();
        let id = match table.database.as_deref().or(self.database()) {
            Some(database) => TableId::new(database, &table.name),
            None => config.table_id(&table.name),
        };
        if config.table(&id).is_some() {
            return Ok(id);
        }
        let tables: Vec<_> = config.table_ids().iter().map(TableId::to_string).collect();
        Err(ExceptionCode::UNKNOWN_TABLE.because(format!(
            "table {} is not in this sink's spec, which has {}",
            excerpt(id.to_string().as_bytes()),
            tables.join(", ")
        )))
    }
}
