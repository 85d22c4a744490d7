//! The routes that producers use.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{self, Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{Failure, auth, body, connections, or_list_routes, protocol};
use crate::encoder::Unacceptable;
use crate::pipeline::{Pipeline, Receipt, Refusal, Request};
use crate::reader::Kind;
use crate::threads::join;

/// How long `?wait=stored` waits.
const STORED_WITHIN: Duration = Duration::from_secs(10);
/// `rejected` counts them all, and the dead letters have the rest.
const MOST_ERRORS_LISTED: usize = 100;

#[derive(Clone)]
struct Ingest {
    pipeline: Arc<Pipeline>,
    stop: CancellationToken,
}

/// Serves until `stop`, then returns once the requests in progress are answered.
pub async fn serve(listener: TcpListener, pipeline: Arc<Pipeline>, stop: CancellationToken) {
    let state = Ingest { pipeline: Arc::clone(&pipeline), stop: stop.clone() };
    let router =
        Router::new().route("/v1/tables/{table}", post(ingest)).route("/v1/flush", post(flush));
    let router =
        or_list_routes(router, "POST /v1/tables/TABLE, POST /v1/flush and POST /?query=INSERT")
            .layer(middleware::from_fn_with_state(Arc::clone(&pipeline), guard))
            .with_state(state)
            .merge(protocol::routes(Arc::clone(&pipeline)))
            .layer(middleware::map_response_with_state(Arc::clone(&pipeline), count));
    let tls = move || pipeline.config().guard.as_ref().ok()?.tls.clone();
    connections::serve(listener, router, tls, stop).await;
}

/// Checks the token before any of the body is read.
async fn guard(
    State(pipeline): State<Arc<Pipeline>>,
    request: extract::Request,
    next: Next,
) -> Result<Response, Failure> {
    auth::admit(&pipeline.config(), request.headers(), None, "`Authorization: Bearer TOKEN`")?;
    Ok(next.run(request).await)
}

async fn count(State(pipeline): State<Arc<Pipeline>>, response: Response) -> Response {
    pipeline.meters().request(response.status().as_str());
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

#[derive(Serialize)]
struct Reply {
    accepted: usize,
    rejected: usize,
    errors: Vec<RowError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<bool>,
}

#[derive(Serialize)]
struct RowError {
    line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<String>,
    reason: String,
}

async fn ingest(
    State(Ingest { pipeline, stop }): State<Ingest>,
    table: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Reply>), Failure> {
    let Path(table) = table.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.body_text()))?;
    let Query(options) =
        options.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.body_text()))?;
    let config = pipeline.config();
    if config.table(&config.table_id(&table)).is_none() {
        return Err(Refusal::UnknownTable(table).into());
    }
    let kind = format(options.format.as_deref(), &headers)?;

    let (limit, name, accepting) =
        (config.spec.ingest.max_request_bytes.0, table.clone(), Arc::clone(&pipeline));
    // In a task of its own, so that a client who hangs up frees no memory that is still in use.
    let accept = tokio::spawn(async move {
        let mut memory = accepting.request_memory();
        let body = body::read(&headers, body, limit, kind.is_text(), &mut memory).await?;
        let chunk = accepting.chunk(&name, kind, body).await?;
        let request = Request { chunk, source: None, memory: Some(memory) };
        let prepared = accepting.check(&name, request).await?;
        Ok::<_, Failure>(accepting.commit(&prepared).await?)
    });
    let mut receipt = join(accept).await?;

    let mut stored = None;
    if let Some(Wait::Stored) = options.wait {
        pipeline.hurry_table(&table).await;
        let settled =
            stop.run_until_cancelled(tokio::time::timeout(STORED_WITHIN, receipt.settled()));
        stored = Some(matches!(settled.await, Some(Ok(_))));
    }
    let status = if stored == Some(false) { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(reply(receipt, stored))))
}

fn format(named: Option<&str>, headers: &HeaderMap) -> Result<Kind, Failure> {
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let kind = named.map_or_else(|| Ok(Kind::of_media_type(content_type)), str::parse);
    kind.map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))
}

fn reply(receipt: Receipt, stored: Option<bool>) -> Reply {
    let errors = receipt.rejected.iter().take(MOST_ERRORS_LISTED).map(|row| RowError {
        line: row.line,
        column: row.cause.column.clone(),
        reason: row.cause.reason(),
    });
    Reply {
        accepted: receipt.accepted(),
        rejected: receipt.rejected.len(),
        errors: errors.collect(),
        checked: (!receipt.checked).then_some(false),
        stored,
    }
}

async fn flush(
    State(Ingest { pipeline, stop }): State<Ingest>,
) -> Result<impl IntoResponse, Failure> {
    stop.run_until_cancelled(pipeline.flush()).await.ok_or(Refusal::Stopping)?;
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
            Refusal::Write(failed) if !failed.undone => StatusCode::INTERNAL_SERVER_ERROR,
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
