//! The data sets: their rows, their tables, and the structs that a peer's user would write.

mod borrowed;
mod lines;
mod narrow;
mod nginx;
mod web;

use std::marker::PhantomData;

use anyhow::{Context, Result, ensure};
use chsink_harness::{Database, web_events};
pub use lines::LogLines;
pub use narrow::Narrow;
pub use nginx::Nginx;
use serde::{Deserialize, Serialize};
pub use web::Web;

pub type Columns = Vec<(&'static str, String)>;

pub trait Shape: 'static {
    const NAME: &str;
    const TITLE: &str;
    const ORDER_BY: &str;
    const ROWS_PER_REQUEST: usize;
    /// How often the rows are sent to make a run that is long enough to measure.
    const PASSES: usize;

    /// Reads the JSON, and serializes as spate-clickhouse wants it.
    type Row<'a>: Deserialize<'a> + Serialize;

    /// The same fields, as a user of chsink's encoder would declare them.
    type OwnRow<'a>: Deserialize<'a> + Serialize;

    fn columns() -> Columns;

    /// JSON lines that make about one batch, or `None` if their source is absent.
    fn text() -> Result<Option<Vec<u8>>>;
}

/// One pass of a shape's rows.
pub struct Data<S> {
    pub text: Vec<u8>,
    pub rows: usize,
    /// What ClickHouse's own parser stores.
    pub expected: Fingerprint,
    shape: PhantomData<fn() -> S>,
}

impl<S: Shape> Data<S> {
    pub fn load() -> Result<Option<Self>> {
        S::text()?.map(Self::of).transpose()
    }

    pub fn of(text: Vec<u8>) -> Result<Self> {
        let database = Database::create();
        create_table::<S>(&database, "t");
        database.send(&insert_json("t"), &text);
        let expected = Fingerprint::of(&database, "t")?;
        let rows = memchr::memchr_iter(b'\n', &text).count();
        ensure!(expected.rows == rows as u64, "ClickHouse did not store every line");
        Ok(Self { text, rows, expected, shape: PhantomData })
    }

    pub fn lines(&self) -> Vec<&[u8]> {
        self.text.split_inclusive(|&byte| byte == b'\n').collect()
    }

    pub fn requests(&self) -> Vec<Vec<u8>> {
        web_events::chunks(&self.text, S::ROWS_PER_REQUEST)
    }
}

/// A MergeTree that deduplicates retries, as the docs advise.
pub fn create_table<S: Shape>(database: &Database, name: &str) {
    database.query(&format!(
        "CREATE TABLE {name} ({}) ENGINE = MergeTree ORDER BY {} \
         SETTINGS non_replicated_deduplication_window = 1000",
        definitions(&S::columns()),
        S::ORDER_BY,
    ));
}

pub fn definitions(columns: &Columns) -> String {
    columns.iter().map(|(name, of)| format!("{name} {of}")).collect::<Vec<_>>().join(", ")
}

/// An INSERT that makes the server parse JSON into the same values as chsink, and keep repeated
/// rows.
pub fn insert_json(table: &str) -> String {
    format!(
        "INSERT INTO {table} SETTINGS date_time_input_format = 'best_effort', \
         precise_float_parsing = 1, deduplicate_insert = 'disable' FORMAT JSONEachRow"
    )
}

/// A count of rows and a hash of every value, whatever the order of the rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    rows: u64,
    hash: u64,
}

impl Fingerprint {
    pub fn of(database: &Database, table: &str) -> Result<Self> {
        let text = web_events::fingerprint(database, table);
        let (rows, hash) = text.split_once('\t').context("expected a count and a hash")?;
        Ok(Self { rows: rows.parse()?, hash: hash.parse()? })
    }

    /// The fingerprint of the same rows, stored `passes` times.
    pub fn times(self, passes: usize) -> Self {
        Self { rows: self.rows * passes as u64, hash: self.hash.wrapping_mul(passes as u64) }
    }

    /// Fails unless `table` holds exactly these rows.
    pub fn check(self, database: &Database, table: &str, side: &str) -> Result<()> {
        let stored = Self::of(database, table)?;
        ensure!(stored == self, "{side} stored {stored:?}, not {self:?}");
        Ok(())
    }
}

fn columns_of<const N: usize>(columns: [(&'static str, &str); N]) -> Columns {
    columns.map(|(name, of)| (name, of.into())).into()
}
