//! Real NGINX Plus status snapshots: 5.6 kB a row, five levels deep, with every field stored.

use std::io::ErrorKind;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::borrowed::{Pairs, Text};
use super::{Columns, Shape, columns_of};

const FILE: &str = "../shared/data/nginx/nginxplus_status.jsonl";
/// The file has 200 rows.
const COPIES: usize = 40;

pub struct Nginx;

impl Shape for Nginx {
    const NAME: &str = "nginx";
    const TITLE: &str = "Wide NGINX rows";
    const ORDER_BY: &str = "(address, timestamp)";
    const ROWS_PER_REQUEST: usize = 100;
    const PASSES: usize = 2;

    type Row<'a> = Status<'a>;
    type OwnRow<'a> = Status<'a>;

    fn columns() -> Columns {
        let responses = "responses Tuple(`1xx` UInt64, `2xx` UInt64, `3xx` UInt64, `4xx` UInt64, \
                         `5xx` UInt64, total UInt64)";
        let peer = "id UInt32, server String, backup Bool, weight UInt32, state String, \
                    active UInt32, max_conns Nullable(UInt32)";
        let health = "sent UInt64, received UInt64, fails UInt64, unavail UInt64, \
                      health_checks Tuple(checks UInt64, fails UInt64, unhealthy UInt64, \
                      last_passed Nullable(Bool)), downtime UInt64, downstart UInt64, selected UInt64";
        let read = "Tuple(responses UInt64, bytes UInt64)";
        let fetched =
            "Tuple(responses UInt64, bytes UInt64, responses_written UInt64, bytes_written UInt64)";
        let zones = format!(
            "Map(String, Tuple(processing UInt32, requests UInt64, {responses}, discarded UInt64, \
             received UInt64, sent UInt64))"
        );
        let upstreams = format!(
            "Map(String, Tuple(peers Array(Tuple({peer}, requests UInt64, {responses}, {health})), \
             keepalive UInt32))"
        );
        let caches = format!(
            "Map(String, Tuple(size UInt64, max_size UInt64, cold Bool, hit {read}, stale {read}, \
             updating {read}, revalidated {read}, miss {fetched}, expired {fetched}, \
             bypass {fetched}))"
        );
        let stream = format!(
            "Tuple(server_zones Map(String, Tuple(processing UInt32, connections UInt64, \
             received UInt64, sent UInt64)), upstreams Map(String, Tuple(peers Array(Tuple({peer}, \
             connections UInt64, connect_time Nullable(UInt32), first_byte_time Nullable(UInt32), \
             response_time Nullable(UInt32), {health})))))"
        );
        columns_of([
            ("version", "UInt8"),
            ("nginx_version", "LowCardinality(String)"),
            ("address", "LowCardinality(String)"),
            ("generation", "UInt32"),
            ("load_timestamp", "UInt64"),
            ("timestamp", "UInt64"),
            ("pid", "UInt32"),
            ("processes", "Tuple(respawned UInt32)"),
            ("connections", "Tuple(accepted UInt64, dropped UInt64, active UInt32, idle UInt32)"),
            ("ssl", "Tuple(handshakes UInt64, handshakes_failed UInt64, session_reuses UInt64)"),
            ("requests", "Tuple(total UInt64, current UInt32)"),
            ("server_zones", &zones),
            ("upstreams", &upstreams),
            ("caches", &caches),
            ("stream", &stream),
        ])
    }

    fn text() -> Result<Option<Vec<u8>>> {
        match std::fs::read(chsink_harness::repository().join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Ok(Some(text?.repeat(COPIES))),
        }
    }
}

/// Keeps the structs short, since there are many and they only mirror the columns.
macro_rules! structs {
    ($($name:ident $(<$a:lifetime>)? { $($fields:tt)* })*) => {$(
        #[derive(Deserialize, Serialize)]
        pub struct $name $(<$a>)? { $($fields)* }
    )*};
}

structs! {
    Status<'a> {
        version: u8, #[serde(borrow)] nginx_version: Text<'a>, address: Text<'a>, generation: u32,
        load_timestamp: u64, timestamp: u64, pid: u32, processes: Processes,
        connections: Connections, ssl: Ssl, requests: Requests, server_zones: Pairs<'a, Zone>,
        upstreams: Pairs<'a, Upstream<'a>>, caches: Pairs<'a, Cache>, stream: Stream<'a>,
    }
    Processes { respawned: u32 }
    Connections { accepted: u64, dropped: u64, active: u32, idle: u32 }
    Ssl { handshakes: u64, handshakes_failed: u64, session_reuses: u64 }
    Requests { total: u64, current: u32 }
    Zone {
        processing: u32, requests: u64, responses: Responses, discarded: u64, received: u64,
        sent: u64,
    }
    Responses {
        #[serde(rename = "1xx")] informed: u64, #[serde(rename = "2xx")] served: u64,
        #[serde(rename = "3xx")] redirected: u64, #[serde(rename = "4xx")] refused: u64,
        #[serde(rename = "5xx")] failed: u64, total: u64,
    }
    Upstream<'a> { #[serde(borrow)] peers: Vec<Peer<'a>>, keepalive: u32 }
    Peer<'a> {
        id: u32, #[serde(borrow)] server: Text<'a>, backup: bool, weight: u32, state: Text<'a>,
        active: u32, max_conns: Option<u32>, requests: u64, responses: Responses, sent: u64,
        received: u64, fails: u64, unavail: u64, health_checks: HealthChecks, downtime: u64,
        downstart: u64, selected: u64,
    }
    HealthChecks { checks: u64, fails: u64, unhealthy: u64, last_passed: Option<bool> }
    Cache {
        size: u64, max_size: u64, cold: bool, hit: Read, stale: Read, updating: Read,
        revalidated: Read, miss: Fetched, expired: Fetched, bypass: Fetched,
    }
    Read { responses: u64, bytes: u64 }
    Fetched { responses: u64, bytes: u64, responses_written: u64, bytes_written: u64 }
    Stream<'a> {
        #[serde(borrow)] server_zones: Pairs<'a, StreamZone>,
        upstreams: Pairs<'a, StreamUpstream<'a>>,
    }
    StreamZone { processing: u32, connections: u64, received: u64, sent: u64 }
    StreamUpstream<'a> { #[serde(borrow)] peers: Vec<StreamPeer<'a>> }
    StreamPeer<'a> {
        id: u32, #[serde(borrow)] server: Text<'a>, backup: bool, weight: u32, state: Text<'a>,
        active: u32, max_conns: Option<u32>, connections: u64, connect_time: Option<u32>,
        first_byte_time: Option<u32>, response_time: Option<u32>, sent: u64, received: u64,
        fails: u64, unavail: u64, health_checks: HealthChecks, downtime: u64, downstart: u64,
        selected: u64,
    }
}
