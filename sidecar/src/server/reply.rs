//! What a producer is told about a request that was accepted.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chsink_core::encoder::Rejected;
use futures_util::future::join_all;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::ingest::{MAX_LISTED, Receipt};
use crate::sink::Sink;

/// How long `?wait=stored` waits.
const STORED_WITHIN: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct AcceptedReply {
    accepted: usize,
    rejected: usize,
    errors: Vec<RowError>,
    /// How many records changed nothing or were for no table. `None` if there were no such records.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<usize>,
    /// `Some(false)` if rows were accepted before their table was known, and otherwise `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    checked: Option<bool>,
    /// Whether the rows were stored in time. `None` if the producer did not ask to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<bool>,
    /// The request was a resend, and stored nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    duplicate: bool,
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

impl AcceptedReply {
    /// Sums up a request's receipts. `unrouted` counts the records that were for no table, and so
    /// have no receipt.
    ///
    /// With `wait`, the rows are first given time to be stored. Cancelling that token ends the wait.
    pub async fn of(
        sink: &Sink,
        mut receipts: Vec<Receipt>,
        unrouted: usize,
        wait: Option<&CancellationToken>,
    ) -> Self {
        let stored = match wait {
            Some(stop) => Some(await_stored(sink, &mut receipts, stop).await),
            None => None,
        };
        let mut errors: Vec<_> = receipts.iter().flat_map(errors_of).collect();
        errors.sort_by_key(|error| error.line);
        errors.truncate(MAX_LISTED);
        let sum = |count: fn(&Receipt) -> usize| receipts.iter().map(count).sum::<usize>();
        Self {
            accepted: sum(|receipt| receipt.accepted - receipt.unchanging),
            rejected: sum(|receipt| receipt.rejected),
            errors,
            skipped: Some(unrouted + sum(|receipt| receipt.unchanging + receipt.empty_rows))
                .filter(|count| *count > 0),
            checked: receipts.iter().any(|receipt| !receipt.checked).then_some(false),
            stored,
            duplicate: Receipt::are_duplicates(&receipts),
        }
    }
}

/// Has the receipts' batches sent at once. Returns whether every row was stored or rejected before
/// the time ran out or `stop` was cancelled.
async fn await_stored(sink: &Sink, receipts: &mut [Receipt], stop: &CancellationToken) -> bool {
    let settled = join_all(receipts.iter_mut().map(async |receipt| {
        let lane = sink.lanes.of(&receipt.table);
        if receipt.is_duplicate {
            // The first request's rows may be in any earlier batch.
            return lane.flush().await;
        }
        lane.hurry().await;
        receipt.settle().await
    }));
    let settled = stop.run_until_cancelled(tokio::time::timeout(STORED_WITHIN, settled));
    matches!(settled.await, Some(Ok(_)))
}

/// The first rejected rows of a receipt, with their lines in the body that the producer sent.
fn errors_of(receipt: &Receipt) -> impl Iterator<Item = RowError> {
    let error = |Rejected { record, line, cause }: &Rejected| RowError {
        line: receipt.routed_lines.as_ref().map_or(*line, |lines| lines[*record as usize]),
        table: receipt.routed_lines.is_some().then(|| receipt.table.name.clone()),
        column: cause.column.clone(),
        reason: cause.reason(),
    };
    receipt.first_rejected.iter().map(error)
}

impl IntoResponse for AcceptedReply {
    fn into_response(self) -> Response {
        let status = if self.stored == Some(false) { StatusCode::ACCEPTED } else { StatusCode::OK };
        (status, Json(self)).into_response()
    }
}
