//! A serde parser into a struct, then spate-clickhouse to RowBinary. The struct borrows its text and
//! keeps its lists inline, so only a string with an escape allocates.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::net::Ipv4Addr;

use anyhow::Result;
use bytes::BytesMut;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;
use spate_clickhouse::serde as column;
use time::OffsetDateTime;
use uuid::Uuid;

use crate::Contender;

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
    tags: SmallVec<[Text<'a>; 4]>,
    #[serde(deserialize_with = "pairs")]
    props: Pairs<'a>,
}

/// A bare `Cow` inside a list would always be copied.
#[derive(Deserialize, Serialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A map without hashing or sorting. RowBinary writes both alike.
type Pairs<'a> = SmallVec<[(Text<'a>, Text<'a>); 2]>;

fn pairs<'de: 'a, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Pairs<'a>, D::Error> {
    struct Entries<'a>(Pairs<'a>);

    impl<'de: 'a, 'a> Visitor<'de> for Entries<'a> {
        type Value = Pairs<'a>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object of strings")
        }

        fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Pairs<'a>, M::Error> {
            while let Some(pair) = map.next_entry()? {
                self.0.push(pair);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_map(Entries(Pairs::new()))
}

pub trait Parser {
    const NAME: &str;

    fn parse(line: &str) -> Result<Event<'_>>;
}

#[derive(Default)]
pub struct SerdeJson;

impl Parser for SerdeJson {
    const NAME: &str = "serde_json and spate-clickhouse, to RowBinary";

    fn parse(line: &str) -> Result<Event<'_>> {
        Ok(serde_json::from_str(line)?)
    }
}

#[derive(Default)]
pub struct Sonic;

impl Parser for Sonic {
    const NAME: &str = "sonic-rs and spate-clickhouse, to RowBinary";

    fn parse(line: &str) -> Result<Event<'_>> {
        Ok(sonic_rs::from_str(line)?)
    }
}

#[derive(Default)]
pub struct Structs<P> {
    body: BytesMut,
    parser: PhantomData<P>,
}

impl<P: Parser> Contender for Structs<P> {
    fn name(&self) -> &'static str {
        P::NAME
    }

    fn insert(&self) -> &'static str {
        "INSERT INTO events FORMAT RowBinary"
    }

    fn encode(&mut self, chunks: &[Vec<u8>]) -> Result<&[u8]> {
        self.body.clear();
        for chunk in chunks {
            // One vectorised check spares the parser a check of each string.
            let text = simdutf8::basic::from_utf8(chunk)?;
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', chunk) {
                spate_clickhouse::serialize_row(&P::parse(&text[start..end])?, &mut self.body)?;
                start = end + 1;
            }
        }
        Ok(&self.body)
    }
}
