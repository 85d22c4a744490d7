//! Writes rows through a durable spill.
//!
//! ```sh
//! curl localhost:8123 -d 'CREATE TABLE visits (id UInt64, page String, status UInt8, at DateTime)
//!     ENGINE = MergeTree ORDER BY id'
//! cargo run --example write -- http://localhost:8123 default ./spill
//! ```

use std::time::SystemTime;

use chsink::{Builder, Error, Report};
use serde::Serialize;

#[derive(Serialize)]
struct Visit<'a> {
    id: u64,
    page: &'a str,
    status: u16,
    at: SystemTime,
}

/// Writes three visits. The last is rejected, since its status does not fit the table's `UInt8`.
pub async fn write(url: &str, database: &str, spill: &str) -> Result<Report, Error> {
    let mut writer = Builder::new(url, "visits").database(database).spill_dir(spill).open().await?;
    for (id, page, status) in [(1, "/", 200), (2, "/docs", 204), (3, "/gone", 404)] {
        writer.write(&Visit { id, page, status, at: SystemTime::now() }).await?;
    }
    // From here on the rows survive a crash, so their source could be told that they arrived.
    writer.sync().await?;
    writer.close().await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, database, spill] = arguments.as_slice() else {
        return Err("usage: write URL DATABASE SPILL_DIRECTORY".into());
    };
    let report = write(url, database, spill).await?;
    println!("{} stored, {} rejected", report.stored, report.rejected);
    for rejection in report.rejections {
        println!("row {}: {}", rejection.row, rejection.reason);
    }
    Ok(())
}
