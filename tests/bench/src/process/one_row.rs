//! One row a request from many connections, through `serve` and straight into the server.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chsink_harness::{Database, server_url};

use super::connection::Connection;
use super::{in_parallel, median, serve};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape, create_table, insert_json};

const CONNECTIONS: usize = 64;
const TIME: Duration = Duration::from_secs(3);
const ROUNDS: usize = 7;

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    // Either side's rate moves by a fifth from one round to the next.
    let rates = (0..ROUNDS).map(|_| round(data, chsink)).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let ours = median(rates.0);
    let direct = median(rates.1);
    let measure = "One-row requests, 64 connections: rate over direct";
    Ok(vec![
        Figure::new(measure, ours / direct, Unit::Times)
            .target(Target::AtLeast(100.0))
            .detail(format!("{ours:.0} against {direct:.0} a second")),
    ])
}

/// Rows a second through chsink, and then straight into the server, each into a new table.
fn round<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<(f64, f64)> {
    let (rig, server) = serve::<S>(chsink, &["t"]);
    let database = &rig.database;
    let lines = data.lines();

    let start = Instant::now();
    let rows = post_for_a_while(server.ingest, "/v1/tables/t", &lines)?;
    server.flush();
    let ours = rows as f64 / start.elapsed().as_secs_f64();
    check::<S>(database, "t", &lines, rows)?;

    // This table keeps merging, as it must to take so many parts.
    create_table::<S>(database, "direct");
    let mut addresses = server_url().trim_start_matches("http://").to_socket_addrs()?;
    let clickhouse = addresses.next().context("the server has no address")?;
    let query = insert_json("direct").replace('=', "%3D").replace(' ', "+");
    let start = Instant::now();
    let path = format!("/?database={}&query={query}", database.name());
    let rows = post_for_a_while(clickhouse, &path, &lines)?;
    let direct = rows as f64 / start.elapsed().as_secs_f64();
    check::<S>(database, "direct", &lines, rows)?;
    eprintln!("  {ours:.0} against {direct:.0} a second");
    Ok((ours, direct))
}

/// Posts `lines` in order, round and round, and returns how many.
fn post_for_a_while(address: SocketAddr, path: &str, lines: &[&[u8]]) -> Result<usize> {
    let next = AtomicUsize::new(0);
    let start = Instant::now();
    in_parallel(CONNECTIONS, || {
        let mut connection = Connection::open(address)?;
        while start.elapsed() < TIME {
            connection.post(path, lines[next.fetch_add(1, Ordering::Relaxed) % lines.len()])?;
        }
        Ok(())
    })?;
    Ok(next.into_inner())
}

/// Fails unless `table` holds the first `rows` of `lines`, taken round and round.
pub fn check<S: Shape>(
    database: &Database,
    table: &str,
    lines: &[&[u8]],
    rows: usize,
) -> Result<()> {
    let sent: Vec<_> = lines.iter().copied().cycle().take(rows).collect();
    Data::<S>::of(sent.concat())?.expected.check(database, table, table)
}
