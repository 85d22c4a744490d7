//! `POST /v1/changes`: Debezium's events for any of the sink's tables.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use chsink_core::reader::changelog::debezium::{Routed, Routes};
use chsink_core::reader::{Chunk, Format};
use futures_util::future::join_all;

use super::reply::Part;
use super::{Failure, body};
use crate::pipeline::{CheckedRequest, Refusal, Request, Sink};
use crate::runtime::threads::compute;

/// Returns the parts, and how many events were for no table.
pub(super) async fn accept(
    sink: Arc<Sink>,
    headers: HeaderMap,
    body: Body,
) -> Result<(Vec<Part>, u64), Failure> {
    let (config, mut memory) = (sink.config(), sink.request_memory());
    if !config.spec.tables.iter().any(|table| table.is_debezium()) {
        let message = "no table of this sink has `changelog: {format: Debezium}`";
        return Err(Failure::new(StatusCode::NOT_FOUND, message));
    }
    let limit = config.spec.ingest.max_request_bytes.0;
    let body = body::read(&headers, body, limit, true, &mut memory).await?;
    let routes = compute(move || {
        Routes::of(&body, |name| {
            config.spec.tables.iter().any(|it| it.name == name && it.is_debezium())
        })
    });
    let Routes { tables, unchanging, unlisted } =
        routes.await.map_err(|why| Failure(StatusCode::BAD_REQUEST, why))?;

    let (mut requests, mut places) = (Vec::<Arc<CheckedRequest>>::new(), Vec::new());
    for (table, Routed { body, lines }) in tables {
        // Only one holder may overdraw, so a request that does would be waiting for itself.
        let overdrawn = memory.is_overdrawn() || requests.iter().any(|part| part.is_overdrawn());
        let (chunk, memory) =
            (Chunk::new(body, Format::JSON), (!overdrawn).then(|| sink.request_memory()));
        let checked = sink.check(&table, Request { chunk, source: None, memory }).await;
        requests.push(checked.map_err(|refusal| about(&table, &lines, refusal))?);
        places.push((table, lines));
    }
    // Each table has its own files, so a full one must be found before any is written.
    if requests.len() > 1 {
        sink.require_room(&requests)?;
    }
    let commits = join_all(requests.iter().map(|request| sink.commit(request))).await;

    let certain = |refusal: &Refusal| !matches!(refusal, Refusal::Write(failed) if !failed.undone);
    let none_kept = commits.iter().all(|commit| commit.as_ref().is_err_and(certain));
    let part = |((table, lines), commit): ((String, _), Result<_, Refusal>)| match commit {
        Ok(receipt) => Ok(Part { table, receipt, lines: Some(lines) }),
        Err(refusal) if none_kept => Err(refusal.into()),
        Err(refusal) => Err(Failure(
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("table {table:?}: {refusal}; some of the events may have been accepted"),
        )),
    };
    let parts = places.into_iter().zip(commits).map(part).collect::<Result<_, _>>()?;
    let unrouted = unchanging + unlisted.events;
    sink.meters().unrouted(unchanging, unlisted);
    Ok((parts, unrouted))
}

/// Says which table refused, with the line that the producer knows.
fn about(table: &str, lines: &[u64], mut refusal: Refusal) -> Failure {
    if let Refusal::BadRow(row) | Refusal::TooManyRejected(row) = &mut refusal {
        row.line = lines[row.record as usize];
    }
    let Failure(status, message) = refusal.into();
    Failure(status, format!("table {table:?}: {message}"))
}
