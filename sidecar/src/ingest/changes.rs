//! Accepting one body of Debezium's events, which may be for any of the sink's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use chsink_core::reader::changelog::debezium::{Routed, Routes};
use chsink_core::reader::{Chunk, Format};
use chsink_crds::spec;

use super::{Lanes, Receipt, Request, RoutedRefusal, accept_routed, recall};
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
) -> Result<AcceptedChanges, RoutedRefusal> {
    let mut keys = BTreeMap::new();
    let mut receipts = Vec::new();
    for table in config.spec.tables.iter().filter(|table| table.is_debezium()) {
        let key = key_for(table);
        keys.insert(table.name.clone(), key);
        let first = recall(lanes, &config.table_id(&table.name), key);
        receipts.extend(first.map_err(RoutedRefusal::BySpill)?);
    }
    let max_bytes = lanes.request_limit().0;
    let routes = compute(move || Routes::of(&body, &config.spec.tables, max_bytes)).await;
    let Routes { tables, unchanging, unlisted } = routes.map_err(RoutedRefusal::Unroutable)?;

    let is_new = |(table, _): &(String, _)| receipts.iter().all(|it| it.table.name != *table);
    let request = |(table, Routed { body, lines }): (String, _)| Request {
        key: keys.get(&table).copied().flatten(),
        routed_lines: Some(lines.into()),
        ..Request::new(&table, Chunk::new(body, Format::JSON))
    };
    let requests = Vec::from_iter(tables.into_iter().filter(is_new).map(request));
    receipts.extend(accept_routed(lanes, requests, body_memory).await?);
    let unrouted = unchanging + unlisted.events;
    if !Receipt::are_duplicates(&receipts) {
        lanes.resources().meters.unrouted(unchanging, unlisted);
    }
    Ok(AcceptedChanges { receipts, unrouted })
}
