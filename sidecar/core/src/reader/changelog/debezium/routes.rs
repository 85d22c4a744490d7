//! Sorts one body's events by the tables that they are for.

use std::collections::{BTreeMap, BTreeSet};

use chsink_crds::report::UnlistedTables;

use super::DebeziumEvent;
use crate::cause::excerpt;
use crate::reader::json::{Events, JsonReader};
use crate::reader::{Framing, Records};

/// More than status shows, since it may know some of them already.
const MOST_NAMED: usize = 100;

#[derive(Default)]
pub struct Routes {
    pub tables: BTreeMap<String, Routed>,
    /// Events that change nothing, most of which name no table.
    pub unchanging: u64,
    pub unlisted: UnlistedTables,
}

/// One table's events, in their order.
#[derive(Default)]
pub struct Routed {
    pub body: Vec<u8>,
    /// The line of the request on which each began.
    pub lines: Vec<u64>,
}

impl Routes {
    /// An event that names no table has no dead letters to join, so all of the body is refused.
    pub fn of(body: &[u8], listed: impl Fn(&str) -> bool) -> Result<Self, String> {
        let (mut routes, mut names) = (Self::default(), BTreeSet::new());
        let (mut records, mut event) =
            (JsonReader::of_events(body, Events(Framing::Stream)), DebeziumEvent::without_rows());
        while records.begin() {
            let (span, sound) = event.read(&mut records);
            let line = 1 + records.lines_before(&span);
            sound.map_err(|malformed| format!("line {line}: {malformed}"))?;
            if event.changes_nothing() {
                routes.unchanging += 1;
                continue;
            }
            let table = event.table().ok_or_else(|| {
                format!(
                    "line {line}: the event has no source.table; send whole events, without a \
                     transform that unwraps them, or post to /v1/tables/TABLE"
                )
            })?;
            match str::from_utf8(table).ok().filter(|name| listed(name)) {
                Some(name) => {
                    let routed = routes.tables.entry(name.into()).or_default();
                    routed.body.extend_from_slice(&body[span]);
                    routed.body.push(b'\n');
                    routed.lines.push(line);
                }
                None => {
                    routes.unlisted.events += 1;
                    names.extend((names.len() < MOST_NAMED).then(|| excerpt(table)));
                }
            }
        }
        routes.unlisted.names = names.into_iter().collect();
        records.unfinished().map_or(Ok(routes), Err)
    }
}
