//! Probes, metrics and status.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{Failure, connections, or_list_routes};
use crate::sink::{Sink, metrics_page};

type Shared = State<Arc<Sink>>;

/// Serves until the process ends, so that the last flush can be watched.
pub async fn serve(listener: TcpListener, sink: Arc<Sink>) {
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/status", get(async |State(sink): Shared| Json(sink.report())));
    let router = or_list_routes(router, "GET /healthz, /readyz, /metrics and /status");
    connections::serve(listener, router.with_state(sink), || None, CancellationToken::new()).await;
}

async fn ready(State(sink): Shared) -> Result<&'static str, Failure> {
    sink.unready().map_or(Ok("ok\n"), |why| Err(Failure(StatusCode::SERVICE_UNAVAILABLE, why)))
}

async fn metrics(State(sink): Shared) -> Result<impl IntoResponse, Failure> {
    let page = metrics_page(&sink)
        .map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
}
