//! What a producer is told about a request that was accepted.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chsink_core::encoder::Rejected;
use futures_util::future::join_all;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::ingest::Receipt;
use crate::sink::Sink;

/// How long `?wait=stored` waits.
const STORED_WITHIN: Duration = Duration::from_secs(10);
/// `rejected` counts them all, and the dead letters have the rest.
const MOST_ERRORS_LISTED: usize = 100;

#[derive(Serialize)]
pub struct Reply {
    accepted: usize,
    rejected: usize,
    errors: Vec<RowError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<bool>,
}

#[derive(Serialize)]
struct RowError {
    line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<String>,
    reason: String,
}

impl Reply {
    /// `unrouted` records have no receipt. With `wait`, the rows are first given time to be stored,
    /// until that token is cancelled.
    pub async fn of(
        sink: &Sink,
        mut receipts: Vec<Receipt>,
        unrouted: usize,
        wait: Option<&CancellationToken>,
    ) -> Self {
        let mut stored = None;
        if let Some(stop) = wait {
            let settled = join_all(receipts.iter_mut().map(async |receipt| {
                sink.lanes.of(&receipt.table).hurry().await;
                receipt.settled().await
            }));
            let settled = stop.run_until_cancelled(tokio::time::timeout(STORED_WITHIN, settled));
            stored = Some(matches!(settled.await, Some(Ok(_))));
        }
        let mut errors: Vec<_> = receipts.iter().flat_map(errors_of).collect();
        errors.sort_by_key(|error| error.line);
        errors.truncate(MOST_ERRORS_LISTED);
        let sum = |count: fn(&Receipt) -> usize| receipts.iter().map(count).sum::<usize>();
        Self {
            accepted: sum(|receipt| receipt.accepted() - receipt.unchanging),
            rejected: sum(|receipt| receipt.rejected.len()),
            errors,
            skipped: Some(unrouted + sum(|receipt| receipt.unchanging)).filter(|count| *count > 0),
            checked: receipts.iter().any(|receipt| !receipt.checked).then_some(false),
            stored,
        }
    }
}

fn errors_of(receipt: &Receipt) -> impl Iterator<Item = RowError> {
    let error = |Rejected { record, line, cause }: &Rejected| RowError {
        line: receipt.routed_lines.as_ref().map_or(*line, |lines| lines[*record as usize]),
        table: receipt.routed_lines.is_some().then(|| receipt.table.name.clone()),
        column: cause.column.clone(),
        reason: cause.reason(),
    };
    receipt.rejected.iter().take(MOST_ERRORS_LISTED).map(error)
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = if self.stored == Some(false) { StatusCode::ACCEPTED } else { StatusCode::OK };
        (status, Json(self)).into_response()
    }
}
