//! The web events of `tools/web-events.py`: twelve columns, mostly text.

use std::net::Ipv4Addr;

use anyhow::Result;
use chsink_harness::web_events::{self, Keys};
use serde::{Deserialize, Serialize};
use spate_clickhouse::serde as column;
use time::OffsetDateTime;
use uuid::Uuid;

use super::borrowed::{List, Pairs, Text};
use super::{Columns, Shape, columns_of};

pub struct Web;

impl Shape for Web {
    const NAME: &str = "web";
    const TITLE: &str = "Web events";
    const ORDER_BY: &str = "(event, ts)";
    const ROWS_PER_REQUEST: usize = 1_000;
    const PASSES: usize = 3;

    type Row<'a> = Event<'a>;
    type OwnRow<'a> = OwnEvent<'a>;

    fn columns() -> Columns {
        columns_of([
            ("ts", "DateTime64(3, 'UTC')"),
            ("user_id", "UInt64"),
            ("session_id", "UUID"),
            ("ip", "IPv4"),
            ("event", "LowCardinality(String)"),
            ("country", "LowCardinality(String)"),
            ("url", "String"),
            ("user_agent", "String"),
            ("value", "Float64"),
            ("status", "Nullable(UInt16)"),
            ("tags", "Array(String)"),
            ("props", "Map(String, String)"),
        ])
    }

    fn text() -> Result<Option<Vec<u8>>> {
        Ok(Some(std::fs::read(web_events::file(100_000, Keys::Ordered))?))
    }
}

#[derive(Deserialize, Serialize)]
pub struct Event<'a> {
    #[serde(deserialize_with = "time::serde::rfc3339::deserialize")]
    #[serde(serialize_with = "column::time::datetime64::millis::serialize")]
    ts: OffsetDateTime,
    user_id: u64,
    #[serde(serialize_with = "column::uuid::serialize")]
    session_id: Uuid,
    #[serde(serialize_with = "column::ipv4::serialize")]
    ip: Ipv4Addr,
    #[serde(borrow)]
    event: Text<'a>,
    country: Text<'a>,
    url: Text<'a>,
    user_agent: Text<'a>,
    value: f64,
    status: Option<u16>,
    tags: List<Text<'a>>,
    props: Pairs<'a, Text<'a>>,
}

#[derive(Deserialize, Serialize)]
pub struct OwnEvent<'a> {
    #[serde(deserialize_with = "time::serde::rfc3339::deserialize")]
    #[serde(serialize_with = "time::serde::timestamp::milliseconds_i64::serialize")]
    ts: OffsetDateTime,
    user_id: u64,
    session_id: Uuid,
    ip: Ipv4Addr,
    #[serde(borrow)]
    event: Text<'a>,
    country: Text<'a>,
    url: Text<'a>,
    user_agent: Text<'a>,
    value: f64,
    status: Option<u16>,
    tags: List<Text<'a>>,
    props: Pairs<'a, Text<'a>>,
}
