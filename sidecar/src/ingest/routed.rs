//! Accepting one body whose records are for several tables: all of them, or none.

use std::sync::Arc;

use futures_util::future::join_all;

use super::commit::require_room;
use super::{CheckedRequest, Lanes, Receipt, Refusal, Request, check, commit};
use crate::runtime::memory::Reservation;

pub enum RoutedRefusal {
    /// The body cannot be divided among the tables, for this reason.
    Unroutable(String),
    /// One table refused its records, so none of the body was accepted.
    ByTable { table: String, refusal: Refusal },
    /// The spill took none of the body.
    BySpill(Refusal),
    /// One table's records could not be written, but some of the body may have been accepted.
    Partial { table: String, refusal: Refusal },
}

/// Checks and commits requests that were made of one body. `body_memory` is the reservation for that.
pub async fn accept_routed(
    lanes: &Lanes,
    requests: impl IntoIterator<Item = Request>,
    body_memory: &Reservation,
) -> Result<Vec<Receipt>, RoutedRefusal> {
    let mut checked: Vec<Arc<CheckedRequest>> = Vec::new();
    for mut request in requests {
        // Only one reservation may overdraw. If one of ours does, a new one would wait for it for ever.
        if !body_memory.is_overdrawn() && !checked.iter().any(|request| request.is_overdrawn()) {
            let memory = request.memory.insert(lanes.request_memory());
            let granted = memory.resize_soon(request.chunk.body.len()).await;
            granted.map_err(|busy| RoutedRefusal::BySpill(busy.into()))?;
        }
        checked.push(check_routed(lanes, request).await?);
    }
    commit_all(lanes, &checked).await
}

async fn check_routed(
    lanes: &Lanes,
    request: Request,
) -> Result<Arc<CheckedRequest>, RoutedRefusal> {
    let (table, lines) = (request.table.clone(), request.routed_lines.clone());
    check(lanes, request).await.map_err(|mut refusal| {
        // The producer knows only the lines of the whole body.
        if let (Refusal::BadRow(row) | Refusal::TooManyRejected(row), Some(lines)) =
            (&mut refusal, lines)
        {
            row.line = lines[row.record as usize];
        }
        RoutedRefusal::ByTable { table, refusal }
    })
}

async fn commit_all(
    lanes: &Lanes,
    requests: &[Arc<CheckedRequest>],
) -> Result<Vec<Receipt>, RoutedRefusal> {
    // Each table has its own files, so a table without room must be found before any is written.
    if requests.len() > 1 {
        require_room(lanes, requests).map_err(RoutedRefusal::BySpill)?;
    }
    let commits = join_all(requests.iter().map(|request| commit(lanes, request))).await;
    let may_have_kept_some =
        commits.iter().any(|commit| commit.as_ref().err().is_none_or(Refusal::may_have_kept_rows));

    let mut receipts = Vec::new();
    for (request, commit) in requests.iter().zip(commits) {
        match commit {
            Ok(receipt) => receipts.push(receipt),
            Err(refusal) if may_have_kept_some => {
                return Err(RoutedRefusal::Partial { table: request.table.name.clone(), refusal });
            }
            Err(refusal) => return Err(RoutedRefusal::BySpill(refusal)),
        }
    }
    Ok(receipts)
}
