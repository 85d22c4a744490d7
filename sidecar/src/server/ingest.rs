//! The ingest port's routes, which producers use.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{self, Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use chsink_core::encoder::Unacceptable;
use chsink_core::reader::{InputFormat, mislabelled};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::connections::Routes;
use super::keys::{self, RequestName};
use super::peers::{OWNER, PassedRequest, Peers};
use super::reply::AcceptedReply;
use super::{
    ErrorReply, Shutdown, auth, body, changes, connections, or_list_routes, otlp, parquet, protocol,
};
use crate::ingest::{self, AcceptedChanges, Receipt, Refusal, Request};
use crate::runtime::threads::join;
use crate::sink::Sink;

struct IngestState {
    sink: Arc<Sink>,
    peers: Arc<Peers>,
    stop: CancellationToken,
}

/// Serves until `shutdown`, and returns once the last connection has ended.
pub async fn serve(listener: TcpListener, sink: Arc<Sink>, shutdown: Shutdown) {
    let peers = Peers::new(Arc::clone(&sink));
    let state = Arc::new(IngestState {
        sink: Arc::clone(&sink),
        peers: Arc::clone(&peers),
        stop: shutdown.stop.clone(),
    });
    let router = Router::new()
        .route("/v1/tables/{table}", post(ingest))
        .route("/v1/changes", post(changes))
        .route("/v1/flush", post(flush));
    let router = or_list_routes(
        router,
        "POST /v1/tables/TABLE, POST /v1/changes, POST /v1/flush, POST /?query=INSERT, and OTLP at /v1/logs, /v1/traces and /v1/metrics",
    )
    .layer(middleware::from_fn_with_state(Arc::clone(&sink), require_token))
    .with_state(Arc::clone(&state))
    .merge(otlp::routes(Arc::clone(&sink), Arc::clone(&peers)))
    .merge(protocol::routes(Arc::clone(&sink), peers));
    let tls = move || sink.config().guard.as_ref().ok()?.tls.clone();
    connections::serve(listener, IngestRoutes { router, state }, tls, shutdown).await;
}

/// Checks the token before any of the body is read.
async fn require_token(
    State(sink): State<Arc<Sink>>,
    request: extract::Request,
    next: Next,
) -> Result<Response, ErrorReply> {
    auth::admit(&sink.config(), request.headers(), None, "`Authorization: Bearer TOKEN`")?;
    Ok(next.run(request).await)
}

struct IngestRoutes {
    router: Router,
    state: Arc<IngestState>,
}

impl Routes for IngestRoutes {
    /// Counts every reply. A request that another replica has passed on is served only if it was meant for
    /// this one.
    async fn answer(&self, request: extract::Request) -> Response {
        let IngestState { sink, peers, .. } = &*self.state;
        let response = match request.headers().get(OWNER).cloned() {
            None => self.router.answer(request).await,
            Some(owner) if peers.is_named_by(&owner) => {
                ([(OWNER, owner)], self.router.answer(request).await).into_response()
            }
            Some(_) => ErrorReply::new(StatusCode::MISDIRECTED_REQUEST, "this is another pod")
                .into_response(),
        };
        // An error of gRPC has the status 200, so it names another to be counted under.
        let status = response.extensions().get().copied().unwrap_or(response.status());
        sink.meters().request(status.as_str());
        response
    }
}

/// The parameters in the URL of a request with rows.
#[derive(Deserialize)]
struct IngestParameters {
    format: Option<String>,
    wait: Option<WaitUntil>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum WaitUntil {
    Stored,
}

/// What became of a request for one table.
enum Taken {
    Here(Receipt),
    /// The reply of the replica that owns its key.
    ByOwner(Response),
}

/// `POST /v1/tables/TABLE`
async fn ingest(
    State(state): State<Arc<IngestState>>,
    table: Result<Path<String>, PathRejection>,
    parameters: Result<Query<IngestParameters>, QueryRejection>,
    request: extract::Request,
) -> Result<Response, ErrorReply> {
    let Path(table) = table.map_err(|error| ErrorReply::bad_request(error.body_text()))?;
    let Query(parameters) =
        parameters.map_err(|error| ErrorReply::bad_request(error.body_text()))?;
    let IngestState { sink, peers, stop } = &*state;
    // This runs in its own task, so that a client who hangs up frees no memory that is still in use.
    let take =
        tokio::spawn(take(Arc::clone(sink), Arc::clone(peers), table, parameters.format, request));
    match join(take).await? {
        Taken::ByOwner(reply) => Ok(reply),
        Taken::Here(receipt) => {
            let wait = parameters.wait.map(|WaitUntil::Stored| stop);
            Ok(AcceptedReply::of(sink, vec![receipt], 0, wait).await.into_response())
        }
    }
}

async fn take(
    sink: Arc<Sink>,
    peers: Arc<Peers>,
    table: String,
    format_name: Option<String>,
    request: extract::Request,
) -> Result<Taken, ErrorReply> {
    let (Parts { headers, uri, .. }, body) = request.into_parts();
    let config = sink.config();
    let id = config.table_id(&table);
    let Some(spec) = config.table(&id) else { return Err(Refusal::UnknownTable(table).into()) };
    let format = input_format(format_name.as_deref(), &headers)?;
    let given_key = keys::given(&headers)?;

    let lanes = &sink.lanes;
    let mut memory = lanes.request_memory();
    let body = body::read(&headers, body, lanes, format.is_text(), &mut memory).await?;
    let (name, mut body) = RequestName::of(given_key, [spec], "", body).await;
    let key = name.key_for(spec);
    if let Some(owner) = peers.other_owner(key, &headers) {
        let path_and_query = uri.path_and_query().map_or("", |it| it.as_str());
        let request = PassedRequest { path_and_query, headers: &headers, body, memory };
        return peers.pass(owner, request).await.map(Taken::ByOwner);
    }
    if let Some(receipt) = ingest::recall(lanes, &id, key)? {
        return Ok(Taken::Here(receipt));
    }
    mislabelled::check_signature(format, &body).map_err(ErrorReply::bad_request)?;
    match format {
        InputFormat::Arrow => body::make_room_for_arrow(&body, lanes, &mut memory).await?,
        InputFormat::Parquet => body = parquet::to_arrow(body, lanes, &mut memory).await?,
        _ => {}
    }
    let chunk = ingest::chunk(lanes, &table, format, body).await?;
    let request = Request { memory: Some(memory), key, ..Request::new(&table, chunk) };
    let checked = ingest::check(lanes, request).await?;
    Ok(Taken::Here(ingest::commit(lanes, &checked).await?))
}

/// `POST /v1/changes`
async fn changes(
    State(state): State<Arc<IngestState>>,
    parameters: Result<Query<IngestParameters>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<AcceptedReply, ErrorReply> {
    let Query(parameters) =
        parameters.map_err(|error| ErrorReply::bad_request(error.body_text()))?;
    if input_format(parameters.format.as_deref(), &headers)? != InputFormat::Json {
        return Err(ErrorReply::bad_request("send Debezium's events as JSON"));
    }
    let IngestState { sink, stop, .. } = &*state;
    let accept = tokio::spawn(changes::accept(Arc::clone(sink), headers, body));
    let AcceptedChanges { receipts, unrouted } = join(accept).await?;
    let wait = parameters.wait.map(|WaitUntil::Stored| stop);
    Ok(AcceptedReply::of(sink, receipts, unrouted as usize, wait).await)
}

/// The format that the URL names, or else the one that the Content-Type stands for.
fn input_format(name_in_url: Option<&str>, headers: &HeaderMap) -> Result<InputFormat, ErrorReply> {
    if let Some(name) = name_in_url {
        return name.parse::<InputFormat>().map_err(ErrorReply::bad_request);
    }
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    Ok(InputFormat::of_media_type(content_type.unwrap_or_default()))
}

/// `POST /v1/flush`
async fn flush(
    State(state): State<Arc<IngestState>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ErrorReply> {
    let IngestState { sink, peers, stop } = &*state;
    let flushes = async { tokio::join!(sink.lanes.flush(), peers.flush(&headers)) };
    let ((), of_peers) = stop.run_until_cancelled(flushes).await.ok_or(Refusal::Stopping)?;
    of_peers?;
    Ok(Json(serde_json::json!({"stored": true})))
}

impl From<Refusal> for ErrorReply {
    fn from(refusal: Refusal) -> Self {
        let status = match &refusal {
            Refusal::UnknownTable(_) => StatusCode::NOT_FOUND,
            Refusal::Unacceptable(Unacceptable::Unfinished(_)) => StatusCode::BAD_REQUEST,
            Refusal::Unacceptable(_)
            | Refusal::TooManyRejected(_)
            | Refusal::LargerThanSpill
            | Refusal::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::BadRow(_) | Refusal::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Refusal::Write(_) if refusal.may_have_kept_rows() => StatusCode::INTERNAL_SERVER_ERROR,
            Refusal::Unchecked(_)
            | Refusal::TooManyUnchecked
            | Refusal::NeedsSchema(_)
            | Refusal::Busy(_)
            | Refusal::Full(_)
            | Refusal::Stopping
            | Refusal::Write(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, refusal)
    }
}
