//! Streams a request that chsink does not serve to ClickHouse, and its reply back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use chsink_core::sync::lock;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Url;
use tokio::sync::Semaphore;

use super::error::{Exception, ExceptionCode};
use super::{Call, CallBody};
use crate::config::Config;
use crate::server::auth;
use crate::server::body::PacedBody;
use crate::server::peers::OWNER;
use crate::sink::Sink;

/// About the most that one request's buffers take.
const BYTES_PER_REQUEST: usize = 512 << 10;
/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(10);
/// These describe one connection, and not the request or its reply.
const HOP_BY_HOP: [HeaderName; 10] = [
    header::CONNECTION,
    header::EXPECT,
    header::HOST,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("keep-alive"),
    OWNER,
];

pub struct Forwarder {
    /// A permit for each request that may be under way. They take no memory from inserts.
    turns: Arc<Semaphore>,
}

pub enum Forwarded {
    AsSent(Body),
    Decoded(CallBody),
}

impl Forwarder {
    pub fn new(sink: &Sink) -> Self {
        let turns = sink.lanes.resources().budget.request_bytes / BYTES_PER_REQUEST;
        Self { turns: Arc::new(Semaphore::new(turns.clamp(1, 256))) }
    }

    pub async fn forward(&self, call: &Call, body: Forwarded) -> Result<Response, Exception> {
        let turn = tokio::time::timeout(PATIENCE, Arc::clone(&self.turns).acquire_owned()).await;
        let turn = turn.map_err(|_| {
            let message = "as many forwarded statements are running as the memory limit allows";
            ExceptionCode::TOO_MANY.because(message)
        })?;
        let config = call.sink.config();
        let client =
            config.client_for_callers().map_err(|it| ExceptionCode::NETWORK.because(it.message))?;
        let mut headers = request_headers(call, &config);
        let (parameters, body) = match body {
            Forwarded::AsSent(body) => (call.uri.query().unwrap_or_default().into(), body),
            Forwarded::Decoded(CallBody { bytes, mut memory }) => {
                headers.remove(header::CONTENT_ENCODING);
                headers.insert(header::CONTENT_LENGTH, bytes.len().into());
                memory.try_resize(bytes.len());
                let bytes = stream::iter([Ok::<_, axum::Error>(bytes)]).inspect(move |_| {
                    let _kept_until_sent = &memory;
                });
                (call.parameters_when_decoded(), Body::from_stream(bytes))
            }
        };

        // No body is read before a connection is made, so the next replica can have all of it.
        let unread = Arc::new(Mutex::new(Some(body)));
        let mut failure = String::new();
        for mut url in replicas_by_health(call, &config) {
            url.set_query(Some(parameters.as_str()).filter(|it| !it.is_empty()));
            let unread = Arc::clone(&unread);
            let take = async move {
                PacedBody::gradual(lock(&unread).take().unwrap_or_default()).into_stream()
            };
            let body = reqwest::Body::wrap_stream(stream::once(take).flatten());
            let request = client.request(call.method.clone(), url).headers(headers.clone());
            // The URL may hold a password.
            match request.body(body).send().await.map_err(reqwest::Error::without_url) {
                Ok(reply) => {
                    let head = (reply.status(), end_to_end(reply.headers()));
                    let body = reply.bytes_stream().map_err(move |error| {
                        let _kept_until_the_end = &turn;
                        error.without_url()
                    });
                    return Ok((head.0, head.1, Body::from_stream(body)).into_response());
                }
                Err(error) if error.is_connect() => failure = root_cause(error),
                Err(error) => {
                    let why = root_cause(error);
                    let message =
                        format!("ClickHouse did not answer, and may have run the statement: {why}");
                    return Err(ExceptionCode::NO_ANSWER.because(message));
                }
            }
        }
        Err(ExceptionCode::NETWORK.because(format!(
            "the statement is for ClickHouse, which cannot be reached: {failure}"
        )))
    }
}

fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error).root_cause().to_string()
}

/// The first shard's replicas, with those that some table has trouble with last. Otherwise their order
/// is the spec's, so that a session stays on one of them.
fn replicas_by_health(call: &Call, config: &Config) -> Vec<Url> {
    let tables = config.table_ids();
    let troubled =
        tables.iter().flat_map(|table| call.sink.lanes.table(table).replicas().in_trouble());
    let troubled: Vec<_> = troubled.map(|replica| replica.url).collect();
    let mut urls = config.shards[0].urls.clone();
    urls.sort_by_key(|url| troubled.contains(url));
    urls.iter().filter_map(|url| url.parse().ok()).collect()
}

fn request_headers(call: &Call, config: &Config) -> HeaderMap {
    let mut headers = end_to_end(&call.headers);
    if auth::bears_own_token(config, &call.headers) {
        headers.remove(header::AUTHORIZATION);
    }
    // A bare name must mean the table that it means in an insert.
    if call.database().is_none()
        && let Ok(database) = HeaderValue::from_bytes(config.spec.clickhouse.database.as_bytes())
    {
        headers.insert("x-clickhouse-database", database);
    }
    headers
}

fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !HOP_BY_HOP.contains(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
