//! The routes that producers use.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{self, Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use chsink_core::encoder::Unacceptable;
use chsink_core::reader::InputFormat;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::reply::Reply;
use super::{Failure, auth, body, changes, connections, or_list_routes, protocol};
use crate::ingest::{self, AcceptedChanges, Refusal, Request};
use crate::runtime::threads::join;
use crate::sink::Sink;

#[derive(Clone)]
struct Ingest {
    sink: Arc<Sink>,
    stop: CancellationToken,
}

/// Serves until `stop`, then returns once the requests in progress are answered.
pub async fn serve(listener: TcpListener, sink: Arc<Sink>, stop: CancellationToken) {
    let state = Ingest { sink: Arc::clone(&sink), stop: stop.clone() };
    let router = Router::new()
        .route("/v1/tables/{table}", post(ingest))
        .route("/v1/changes", post(changes))
        .route("/v1/flush", post(flush));
    let router = or_list_routes(
        router,
        "POST /v1/tables/TABLE, POST /v1/changes, POST /v1/flush and POST /?query=INSERT",
    )
    .layer(middleware::from_fn_with_state(Arc::clone(&sink), guard))
    .with_state(state)
    .merge(protocol::routes(Arc::clone(&sink)))
    .layer(middleware::map_response_with_state(Arc::clone(&sink), count));
    let tls = move || sink.config().guard.as_ref().ok()?.tls.clone();
    connections::serve(listener, router, tls, stop).await;
}

/// Checks the token before any of the body is read.
async fn guard(
    State(sink): State<Arc<Sink>>,
    request: extract::Request,
    next: Next,
) -> Result<Response, Failure> {
    auth::admit(&sink.config(), request.headers(), None, "`Authorization: Bearer TOKEN`")?;
    Ok(next.run(request).await)
}

async fn count(State(sink): State<Arc<Sink>>, response: Response) -> Response {
    sink.meters().request(response.status().as_str());
    response
}

#[derive(Deserialize)]
struct Options {
    format: Option<String>,
    wait: Option<Wait>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Wait {
    Stored,
}

async fn ingest(
    State(Ingest { sink, stop }): State<Ingest>,
    table: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Reply, Failure> {
    let Path(table) = table.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.body_text()))?;
    let Query(options) =
        options.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.body_text()))?;
    let config = sink.config();
    if config.table(&config.table_id(&table)).is_none() {
        return Err(Refusal::UnknownTable(table).into());
    }
    let kind = format(options.format.as_deref(), &headers)?;

    let (limit, name, accepting) =
        (config.spec.ingest.max_request_bytes.0, table.clone(), Arc::clone(&sink));
    // In a task of its own, so that a client who hangs up frees no memory that is still in use.
    let accept = tokio::spawn(async move {
        let mut memory = accepting.lanes.request_memory();
        let body = body::read(&headers, body, limit, kind.is_text(), &mut memory).await?;
        let chunk = ingest::chunk(&accepting.lanes, &name, kind, body).await?;
        let request = Request { memory: Some(memory), ..Request::new(&name, chunk) };
        let checked = ingest::check(&accepting.lanes, request).await?;
        Ok::<_, Failure>(ingest::commit(&accepting.lanes, &checked).await?)
    });
    let receipt = join(accept).await?;
    Ok(Reply::of(&sink, vec![receipt], 0, options.wait.map(|Wait::Stored| &stop)).await)
}

async fn changes(
    State(Ingest { sink, stop }): State<Ingest>,
    options: Result<Query<Options>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Reply, Failure> {
    let Query(options) =
        options.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.body_text()))?;
    if format(options.format.as_deref(), &headers)? != InputFormat::Json {
        return Err(Failure::new(StatusCode::BAD_REQUEST, "send Debezium's events as JSON"));
    }
    let accept = tokio::spawn(changes::accept(Arc::clone(&sink), headers, body));
    let AcceptedChanges { receipts, unrouted } = join(accept).await?;
    Ok(Reply::of(&sink, receipts, unrouted as usize, options.wait.map(|Wait::Stored| &stop)).await)
}

fn format(named: Option<&str>, headers: &HeaderMap) -> Result<InputFormat, Failure> {
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let kind = named.map_or_else(|| Ok(InputFormat::of_media_type(content_type)), str::parse);
    kind.map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))
}

async fn flush(State(Ingest { sink, stop }): State<Ingest>) -> Result<impl IntoResponse, Failure> {
    stop.run_until_cancelled(sink.lanes.flush()).await.ok_or(Refusal::Stopping)?;
    Ok(Json(serde_json::json!({"stored": true})))
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match &refusal {
            Refusal::UnknownTable(_) => StatusCode::NOT_FOUND,
            Refusal::Unacceptable(Unacceptable::Unfinished(_)) => StatusCode::BAD_REQUEST,
            Refusal::Unacceptable(_)
            | Refusal::TooManyRejected(_)
            | Refusal::LargerThanSpill
            | Refusal::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::BadRow(_) => StatusCode::UNPROCESSABLE_ENTITY,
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
