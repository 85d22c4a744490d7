//! `POST /v1/changes`: Debezium's events for any of the sink's tables.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};

use super::keys::{self, RequestName};
use super::{ErrorReply, body};
use crate::ingest::{AcceptedChanges, RoutedRefusal, accept_changes};
use crate::sink::Sink;

pub(super) async fn accept(
    sink: Arc<Sink>,
    headers: HeaderMap,
    body: Body,
) -> Result<AcceptedChanges, ErrorReply> {
    let config = sink.config();
    if !config.spec.tables.iter().any(|table| table.is_debezium()) {
        let message = "no table of this sink has `changelog: {format: Debezium}`";
        return Err(ErrorReply::new(StatusCode::NOT_FOUND, message));
    }
    let given_key = keys::given(&headers)?;
    let mut memory = sink.lanes.request_memory();
    let is_text = true;
    let body = body::read(&headers, body, &sink.lanes, is_text, &mut memory).await?;
    // A sink with a changelog has one replica, which owns every key.
    let (name, body) = RequestName::of(given_key, &config.spec.tables, "", body).await;
    Ok(accept_changes(&sink.lanes, config, body, &memory, |table| name.key_for(table)).await?)
}

impl From<RoutedRefusal> for ErrorReply {
    fn from(refusal: RoutedRefusal) -> Self {
        match refusal {
            RoutedRefusal::Unroutable(why) => Self::bad_request(why),
            RoutedRefusal::ByTable { table, refusal } => {
                let Self { status, message } = refusal.into();
                Self::new(status, format!("table {table:?}: {message}"))
            }
            RoutedRefusal::BySpill(refusal) => refusal.into(),
            RoutedRefusal::Partial { table, refusal } => Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("table {table:?}: {refusal}; some of the records may have been accepted"),
            ),
        }
    }
}
