//! chsink's reader and encoder, with every check on.

use anyhow::Result;
use chsink::bench::JsonToNative;

use crate::Contender;

const COLUMNS: &[(&str, &str)] = &[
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
];

pub struct Chsink {
    encoder: JsonToNative,
    body: Vec<u8>,
}

impl Chsink {
    pub fn new() -> Result<Self> {
        Ok(Self { encoder: JsonToNative::new(COLUMNS)?, body: Vec::new() })
    }
}

impl Contender for Chsink {
    fn name(&self) -> &'static str {
        "chsink, to Native"
    }

    fn insert(&self) -> &'static str {
        "INSERT INTO events FORMAT Native"
    }

    fn encode(&mut self, chunks: &[Vec<u8>]) -> Result<&[u8]> {
        self.body.clear();
        for chunk in chunks {
            self.encoder.encode(chunk, &mut self.body)?;
        }
        Ok(&self.body)
    }
}
