//! OpenTelemetry's routes, over HTTP and gRPC.

mod export;
mod grpc;
mod reply;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::post;
use chsink_core::reader::otlp::Signal;
use export::Export;
use reply::{Encoding, ExportReply};

use super::peers::Peers;
use super::{ErrorReply, auth, body};
use crate::runtime::threads::join;
use crate::sink::Sink;

/// Each signal, its route, and its gRPC service.
const SIGNALS: [(Signal, &str, &str); 3] = [
    (Signal::Logs, "/v1/logs", "logs.v1.LogsService"),
    (Signal::Traces, "/v1/traces", "trace.v1.TraceService"),
    (Signal::Metrics, "/v1/metrics", "metrics.v1.MetricsService"),
];

type Shared = (Arc<Sink>, Arc<Peers>);

pub(super) fn routes(sink: Arc<Sink>, peers: Arc<Peers>) -> Router {
    let mut router = Router::new();
    for (signal, path, service) in SIGNALS {
        let over_http =
            async move |State(shared): State<Shared>, headers: HeaderMap, body: Body| {
                let encoding = encoding_of(&headers);
                let reply_encoding = *encoding.as_ref().unwrap_or(&Encoding::Protobuf);
                let outcome = match encoding {
                    Ok(encoding) => take(shared, signal, path, encoding, headers, body).await,
                    Err(error) => Err(error),
                };
                reply::over_http(outcome, signal, reply_encoding)
            };
        let over_grpc =
            async move |State(shared): State<Shared>, headers: HeaderMap, body: Body| -> Response {
                grpc::reply(take(shared, signal, path, Encoding::Grpc, headers, body).await)
            };
        router = router.route(path, post(over_http));
        router = router
            .route(&format!("/opentelemetry.proto.collector.{service}/Export"), post(over_grpc));
    }
    router.with_state((sink, peers))
}

fn encoding_of(headers: &HeaderMap) -> Result<Encoding, ErrorReply> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.unwrap_or_default().split(';').next().unwrap_or_default();
    match media_type.trim().to_ascii_lowercase().as_str() {
        "application/x-protobuf" | "application/protobuf" => Ok(Encoding::Protobuf),
        "application/json" => Ok(Encoding::Json),
        _ => Err(ErrorReply::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send OTLP with the Content-Type application/x-protobuf or application/json",
        )),
    }
}

/// `path` is the signal's route over HTTP.
async fn take(
    (sink, peers): Shared,
    signal: Signal,
    path: &'static str,
    encoding: Encoding,
    headers: HeaderMap,
    body: Body,
) -> Result<ExportReply, ErrorReply> {
    let config = sink.config();
    auth::admit(&config, &headers, None, "`Authorization: Bearer TOKEN`")?;
    if config.spec.tables.iter().all(|table| table.otlp.is_none()) {
        return Err(ErrorReply::new(StatusCode::NOT_FOUND, "no table of this sink has `otlp`"));
    }
    // This runs in its own task, so that a client who hangs up frees no memory that is still in use.
    join(tokio::spawn(async move {
        let mut memory = sink.lanes.request_memory();
        let body = match encoding {
            Encoding::Grpc => grpc::read_message(&headers, body, &sink.lanes, &mut memory).await?,
            _ => {
                body::read(&headers, body, &sink.lanes, encoding == Encoding::Json, &mut memory)
                    .await?
            }
        };
        let export =
            Export { signal, path, is_json: encoding == Encoding::Json, headers, body, memory };
        export.accept(&sink, &peers).await
    }))
    .await
}
