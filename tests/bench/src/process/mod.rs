//! The `chsink` command as a process, against the real server, with every check and the fsync on.

pub mod backlog;
mod connection;
pub mod cpu;
pub mod fleet;
pub mod idle;
pub mod keys;
pub mod one_row;
pub mod otlp;
pub mod outage;
pub mod parquet;
pub mod reply;
pub mod scale;
pub mod send;
mod usage;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use chsink_harness::{Rig, Server, server_url};
use connection::Connection;
use serde_json::json;

use crate::shapes::{Shape, create_table};

const PRODUCERS: usize = 2;

/// A sink for `tables` with every setting at its default, and no proxy in the way.
fn rig(chsink: &Path, tables: &[impl AsRef<str>]) -> Rig {
    let rig = Rig::new(chsink);
    let tables: Vec<_> = tables.iter().map(|name| json!({"name": name.as_ref()})).collect();
    rig.configure(json!({
        "clickhouse": {"urls": [server_url()]}, "tables": tables, "batch": null, "retry": null,
    }));
    rig
}

/// Creates `tables`, and starts a sidecar that has read them. Their parts are not merged, since
/// that costs the same whoever wrote them and would fall into one run or the next.
fn serve<S: Shape>(chsink: &Path, tables: &[impl AsRef<str>]) -> (Rig, Server) {
    let rig = rig(chsink, tables);
    for table in tables {
        create_table::<S>(&rig.database, table.as_ref());
        rig.database.query(&format!("SYSTEM STOP MERGES {}", table.as_ref()));
    }
    let server = rig.serve();
    for table in tables {
        server.await_schema(table.as_ref());
    }
    (rig, server)
}

/// Posts `requests` `passes` times, to each of `tables` in turn.
fn produce(
    server: &Server,
    tables: &[impl AsRef<str> + Sync],
    requests: &[Vec<u8>],
    passes: usize,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let producer = || {
        let mut connection = Connection::open(server.ingest)?;
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= passes * requests.len() {
                return Ok(());
            }
            let path = format!("/v1/tables/{}", tables[index % tables.len()].as_ref());
            connection.post(&path, &requests[index % requests.len()])?;
        }
    };
    in_parallel(PRODUCERS, producer).map(drop)
}

fn in_parallel<T: Send>(threads: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(&work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    quantile(&mut values, 0.5)
}

fn quantile(values: &mut [f64], quantile: f64) -> f64 {
    *values.select_nth_unstable_by((values.len() as f64 * quantile) as usize, f64::total_cmp).1
}
