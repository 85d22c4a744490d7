//! Accepting one body of Debezium's events, which may be for any of the sink's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use chsink_core::reader::changelog::debezium::{Routed, Routes};
use chsink_core::reader::{Chunk, Format};
use chsink_crds::spec;
use futures_util::future::join_all;

use super::commit::require_room;
use super::{CheckedRequest, Lanes, Receipt, Refusal, Request, check, commit, recall};
use crate::config::Config;
use crate::runtime::memory::Reservation;
use crate::runtime::threads::compute;
use crate::spill::RequestKey;

pub struct AcceptedChanges {
    /// One for each table that got events.
    pub receipts: Vec<Receipt>,
    /// How many events were for no table.
    pub unrouted: u64,
}

pub enum ChangesRefusal {
    /// The body cannot be divided among the tables, for this reason.
    Unroutable(String),
    /// One table refused its events, so none of the body was accepted.
    ByTable { table: String, refusal: Refusal },
    /// The spill took none of the body.
    BySpill(Refusal),
    /// One table's events could not be written, but some of the body may have been accepted.
    Partial { table: String, refusal: Refusal },
}

/// Routes the events in `body` to the tables of `config`, then checks and commits them. `body_memory`
/// is the reservation for `body`.
///
/// Each table's events have a key of their own, so a resend writes those that the first try did not.
pub async fn accept_changes(
    lanes: &Lanes,
    config: Arc<Config>,
    body: Vec<u8>,
    body_memory: &Reservation,
    key_for: impl Fn(&spec::Table) -> Option<RequestKey>,
) -> Result<AcceptedChanges, ChangesRefusal> {
    let mut keys = BTreeMap::new();
    let mut receipts = Vec::new();
    for table in config.spec.tables.iter().filter(|table| table.is_debezium()) {
        let key = key_for(table);
        keys.insert(table.name.clone(), key);
        let first = recall(lanes, &config.table_id(&table.name), key);
        receipts.extend(first.map_err(ChangesRefusal::BySpill)?);
    }
    let max_bytes = lanes.request_limit().0;
    let routes = compute(move || Routes::of(&body, &config.spec.tables, max_bytes)).await;
    let Routes { tables, unchanging, unlisted } = routes.map_err(ChangesRefusal::Unroutable)?;

    let mut requests: Vec<Arc<CheckedRequest>> = Vec::new();
    for (table, routed) in tables {
        if receipts.iter().any(|receipt| receipt.table.name == table) {
            continue;
        }
        let key = keys.get(&table).copied().flatten();
        // Only one reservation may overdraw. If one of ours does, a new one would wait for it for ever.
        let is_overdrawn =
            body_memory.is_overdrawn() || requests.iter().any(|request| request.is_overdrawn());
        let memory = (!is_overdrawn).then(|| lanes.request_memory());
        requests.push(check_routed(lanes, table, routed, memory, key).await?);
    }
    receipts.extend(commit_all(lanes, &requests).await?);
    let unrouted = unchanging + unlisted.events;
    if !Receipt::are_duplicates(&receipts) {
        lanes.resources().meters.unrouted(unchanging, unlisted);
    }
    Ok(AcceptedChanges { receipts, unrouted })
}

async fn check_routed(
    lanes: &Lanes,
    table: String,
    Routed { body, lines }: Routed,
    mut memory: Option<Reservation>,
    key: Option<RequestKey>,
) -> Result<Arc<CheckedRequest>, ChangesRefusal> {
    if let Some(memory) = &mut memory {
        let granted = memory.resize_soon(body.len()).await;
        granted.map_err(|busy| ChangesRefusal::BySpill(busy.into()))?;
    }
    let lines: Arc<[u64]> = lines.into();
    let request = Request::new(&table, Chunk::new(body, Format::JSON));
    let request = Request { memory, key, routed_lines: Some(Arc::clone(&lines)), ..request };
    check(lanes, request).await.map_err(|mut refusal| {
        // The producer knows only the lines of the whole body.
        if let Refusal::BadRow(row) | Refusal::TooManyRejected(row) = &mut refusal {
            row.line = lines[row.record as usize];
        }
        ChangesRefusal::ByTable { table, refusal }
    })
}

async fn commit_all(
    lanes: &Lanes,
    requests: &[Arc<CheckedRequest>],
) -> Result<Vec<Receipt>, ChangesRefusal> {
    // Each table has its own files, so a table without room must be found before any is written.
    if requests.len() > 1 {
        require_room(lanes, requests).map_err(ChangesRefusal::BySpill)?;
    }
    let commits = join_all(requests.iter().map(|request| commit(lanes, request))).await;
    let may_have_kept_some =
        commits.iter().any(|commit| commit.as_ref().err().is_none_or(Refusal::may_have_kept_rows));

    let mut receipts = Vec::new();
    for (request, commit) in requests.iter().zip(commits) {
        match commit {
            Ok(receipt) => receipts.push(receipt),
            Err(refusal) if may_have_kept_some => {
                return Err(ChangesRefusal::Partial { table: request.table.name.clone(), refusal });
            }
            Err(refusal) => return Err(ChangesRefusal::BySpill(refusal)),
        }
    }
    Ok(receipts)
}
