//! Sorts one body's events by the tables that they are for.

use std::collections::{BTreeMap, BTreeSet};

use chsink_crds::report::UnlistedTables;
use chsink_crds::spec::Table;

use super::{DebeziumEvent, SourceName};
use crate::cause::excerpt;
use crate::reader::json::{Events, JsonReader};
use crate::reader::{Framing, Records};

/// How many names of unlisted tables are kept from one body. This is more than the status shows,
/// since the status may have some of them already.
const MAX_UNLISTED_NAMES: usize = 100;

/// One body's events, sorted by table.
#[derive(Default)]
pub struct Routes {
    /// The events of each table that the spec lists, by its name.
    pub tables: BTreeMap<String, Routed>,
    /// How many events change nothing. Most of those name no table.
    pub unchanging: u64,
    /// The events of the tables that the spec does not list.
    pub unlisted: UnlistedTables,
}

/// One table's events, in their order.
#[derive(Default)]
pub struct Routed {
    /// The events as they were sent, each followed by a newline.
    pub body: Vec<u8>,
    /// The line of the request on which each event began.
    pub lines: Vec<u64>,
}

impl Routes {
    /// Sorts the events of `body`. An event may go to several of `tables`, and all their bodies
    /// together may take `max_bytes`.
    ///
    /// Dead letters belong to a table, so an event that is broken or names no table cannot become
    /// one. The whole body is refused then.
    pub fn of(body: &[u8], tables: &[Table], max_bytes: usize) -> Result<Self, String> {
        let mut routes = Self::default();
        let mut unlisted_names = BTreeSet::new();
        let mut records = JsonReader::of_events(body, Events(Framing::Stream));
        let mut event = DebeziumEvent::without_rows();
        let mut last_source = SourceName::default();
        let mut destinations = Vec::new();
        let mut bytes = 0;
        while records.begin() {
            let (span, sound) = event.read(&mut records);
            let line = 1 + records.lines_before(&span);
            sound.map_err(|malformed| format!("line {line}: {malformed}"))?;
            if event.changes_nothing() {
                routes.unchanging += 1;
                continue;
            }
            let source = event.origin().map(|origin| &origin.name).filter(|it| it.table.is_some());
            let source = source.ok_or_else(|| {
                format!(
                    "line {line}: the event has no source.table; send whole events, without a \
                     transform that unwraps them, or post to /v1/tables/TABLE"
                )
            })?;
            if *source != last_source {
                destinations = source.destinations(tables);
                last_source = source.clone();
            }
            bytes += span.len() * destinations.len();
            if bytes > max_bytes {
                return Err(format!(
                    "line {line}: counted once for each of their tables, the events take over \
                     {max_bytes} bytes; send fewer at once"
                ));
            }
            for name in &destinations {
                let routed = routes.tables.entry((*name).into()).or_default();
                routed.body.extend_from_slice(&body[span.clone()]);
                routed.body.push(b'\n');
                routed.lines.push(line);
            }
            if destinations.is_empty() {
                routes.unlisted.events += 1;
                if unlisted_names.len() < MAX_UNLISTED_NAMES {
                    unlisted_names.insert(excerpt(source.shown_among(tables).as_bytes()));
                }
            }
        }
        routes.unlisted.names = unlisted_names.into_iter().collect();
        records.unfinished().map_or(Ok(routes), Err)
    }
}
