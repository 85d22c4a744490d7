//! Encodes rows as the body of an insert, and leaves the sending to `curl`.
//!
//! ```sh
//! curl localhost:8123 -d 'CREATE TABLE orders (id UInt64, item String, count UInt8,
//!     price Decimal(9, 2), added DateTime DEFAULT now()) ENGINE = MergeTree ORDER BY id'
//! cargo run --example encode -- http://localhost:8123 default | curl localhost:8123 --data-binary @-
//! ```

use std::io::Write;

use chsink::{Builder, Check, Encoder, Error, WireFormat};
use serde::Serialize;

#[derive(Serialize)]
struct Order<'a> {
    id: u64,
    item: &'a str,
    count: u32,
    price: &'a str,
}

/// Gives a statement and its data for three orders, less the one whose count is too large.
pub fn encode(url: &str, database: &str) -> Result<(String, Vec<u8>), Error> {
    let schema = Builder::new(url, "orders").database(database).fetch_schema_blocking()?;
    let schema = schema.select(["id", "item", "count", "price"])?;
    let mut encoder = Encoder::new(&schema, WireFormat::Native, Check::Full)?;
    for (id, item, count, price) in
        [(1, "tea", 2, "3.50"), (2, "rice", 999, "1"), (3, "jam", 1, "4.25")]
    {
        match encoder.encode(&Order { id, item, count, price }) {
            Err(bad @ Error::BadRecord { .. }) => eprintln!("order {id} is left out: {bad}"),
            other => other?,
        }
    }
    Ok((encoder.statement().to_owned(), encoder.finish().unwrap_or_default()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, database] = arguments.as_slice() else {
        return Err("usage: encode URL DATABASE".into());
    };
    let (statement, frame) = encode(url, database)?;
    let mut out = std::io::stdout().lock();
    writeln!(out, "{statement}")?;
    out.write_all(&frame)?;
    Ok(out.flush()?)
}
