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

/// Encodes three orders, and returns the INSERT statement and its body. The order whose count is
/// too large for its column is left out.
pub fn encode(url: &str, database: &str) -> Result<(String, Vec<u8>), Error> {
    let schema = Builder::new(url, "orders").database(database).fetch_schema_blocking()?;
    let schema = schema.select(["id", "item", "count", "price"])?;
    let mut encoder = Encoder::new(&schema, WireFormat::Native, Check::Full)?;
    let orders = [
        Order { id: 1, item: "tea", count: 2, price: "3.50" },
        Order { id: 2, item: "rice", count: 999, price: "1" },
        Order { id: 3, item: "jam", count: 1, price: "4.25" },
    ];
    for order in &orders {
        match encoder.encode(order) {
            Err(bad @ Error::BadRecord { .. }) => {
                eprintln!("order {} is left out: {bad}", order.id)
            }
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
