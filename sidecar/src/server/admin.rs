//! The admin port's routes: probes, metrics and status.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use super::{ErrorReply, Shutdown, connections, or_list_routes};
use crate::sink::{Sink, metrics_page};

/// Serves until the process ends, so that metrics and status stay available during the last flush.
pub async fn serve(listener: TcpListener, sink: Arc<Sink>) {
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/status", get(status));
    let router = or_list_routes(router, "GET /healthz, /readyz, /metrics and /status");
    let no_tls = || None;
    connections::serve(listener, router.with_state(sink), no_tls, Shutdown::default()).await;
}

async fn ready(State(sink): State<Arc<Sink>>) -> Result<&'static str, ErrorReply> {
    match sink.unready() {
        None => Ok("ok\n"),
        Some(why) => Err(ErrorReply::unavailable(why)),
    }
}

async fn status(State(sink): State<Arc<Sink>>) -> impl IntoResponse {
    Json(sink.report())
}

async fn metrics(State(sink): State<Arc<Sink>>) -> Result<impl IntoResponse, ErrorReply> {
    let page = metrics_page(&sink)
        .map_err(|error| ErrorReply::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
}
