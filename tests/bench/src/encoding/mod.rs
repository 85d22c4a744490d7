//! Rows to the body of an insert, on one core and in this process.

pub mod arrow;
mod arrow_json;
pub mod json;
pub mod serialize;
mod to_native;
pub mod yson;

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::BytesMut;
use chsink_harness::Database;
use rustix::time::{ClockId, clock_gettime};

use self::to_native::ToNative;
use crate::report::{Bar, Figure, Target, Unit};
use crate::shapes::{Columns, Fingerprint, definitions};

/// One way to make the body of an insert.
trait Side {
    fn name(&self) -> &'static str;

    /// The format of the body.
    fn format(&self) -> &'static str;

    /// Encodes all of its input into one body or several.
    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()>;
}

/// chsink's reader and encoder, with every check on.
struct Chsink {
    encoder: ToNative,
    requests: Vec<Vec<u8>>,
    body: Vec<u8>,
}

impl Chsink {
    fn new(format: &str, columns: &Columns, requests: Vec<Vec<u8>>) -> Result<Self> {
        let columns: Vec<_> = columns.iter().map(|(name, of)| (*name, of.as_str())).collect();
        Ok(Self { encoder: ToNative::new(format, &columns)?, requests, body: Vec::new() })
    }
}

impl Side for Chsink {
    fn name(&self) -> &'static str {
        "chsink"
    }

    fn format(&self) -> &'static str {
        "Native"
    }

    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.body.clear();
        for request in &mut self.requests {
            self.encoder.encode(request, &mut self.body)?;
        }
        send(&self.body);
        Ok(())
    }
}

/// A peer that ends in spate-clickhouse.
struct ToRowBinary<F> {
    name: &'static str,
    write: F,
    body: BytesMut,
}

impl<F: FnMut(&mut BytesMut) -> Result<()>> ToRowBinary<F> {
    fn new(name: &'static str, write: F) -> Self {
        Self { name, write, body: BytesMut::new() }
    }
}

impl<F: FnMut(&mut BytesMut) -> Result<()>> Side for ToRowBinary<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn format(&self) -> &'static str {
        "RowBinary"
    }

    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.body.clear();
        (self.write)(&mut self.body)?;
        send(&self.body);
        Ok(())
    }
}

/// Sides that must all store the same rows.
struct Race<'a> {
    columns: &'a Columns,
    rows: usize,
    expected: Fingerprint,
    rounds: usize,
}

impl Race<'_> {
    /// Each side's median time. ClickHouse loads what each made, and a wrong value is an error.
    fn run(&self, sides: &mut [&mut dyn Side]) -> Result<Vec<Bar>> {
        let database = Database::create();
        database.query(&format!("CREATE TABLE t ({}) ENGINE = Memory", definitions(self.columns)));
        for side in &mut *sides {
            let name = side.name();
            let insert = format!("INSERT INTO t FORMAT {}", side.format());
            side.encode(&mut |body| drop(database.send(&insert, body))).context(name)?;
            self.expected.check(&database, "t", name)?;
            database.query("TRUNCATE t");
        }

        // Taking turns spreads any other load on the machine over all of them.
        let mut times = vec![Vec::new(); sides.len()];
        for _ in 0..self.rounds {
            for (side, times) in sides.iter_mut().zip(&mut times) {
                let start = thread_time()?;
                side.encode(&mut |body| _ = std::hint::black_box(body))?;
                times.push(thread_time()? - start);
            }
        }
        let bar = |(side, mut times): (&&mut dyn Side, Vec<Duration>)| {
            let median = *times.select_nth_unstable(self.rounds / 2).1;
            let nanos_per_row = median.as_nanos() as f64 / self.rows as f64;
            eprintln!("  {nanos_per_row:8.1} ns a row: {}", side.name());
            Bar { side: side.name(), nanos_per_row }
        };
        Ok(sides.iter().zip(times).map(bar).collect())
    }
}

/// How many times as fast the first side is as the fastest of the others.
fn speed(measure: &str, min: f64, bars: Vec<Bar>) -> Figure {
    let ours = bars[0].nanos_per_row;
    let peer = bars[1..].iter().map(|bar| bar.nanos_per_row).fold(f64::INFINITY, f64::min);
    Figure::new(measure, peer / ours, Unit::Times)
        .target(Target::AtLeast(min))
        .detail(format!("{ours:.0} against {peer:.0} ns"))
        .bars(bars)
}

fn thread_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}
