//! The peak resident memory of `chsink serve` while it takes a backlog and then replays it.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use chsink_harness::web_events::{self, Keys};
use chsink_harness::{Rig, Server};
use serde_json::json;

const ROWS_PER_PASS: u64 = 100_000;
const ROWS_PER_REQUEST: usize = 1_000;
const PRODUCERS: usize = 4;
const LIMIT_MIB: u64 = 256;

/// When ClickHouse goes away. Only a sidecar that has seen the table encodes rows as they arrive.
#[derive(Clone, Copy, PartialEq)]
enum Outage {
    AfterStart,
    BeforeStart,
}

fn main() -> Result<()> {
    let binary = std::env::args_os().nth(1).context("give the path of a release chsink")?;
    println!(
        "{PRODUCERS} producers, {ROWS_PER_REQUEST} web events a request. Every row is checked.\n"
    );
    println!("| ClickHouse is down | Backlog | Peak accepting | Peak overall | Accept | Replay |");
    println!("|---|---:|---:|---:|---:|---:|");
    let mut peak = 0;
    for outage in [Outage::AfterStart, Outage::BeforeStart] {
        for bytes in [200_000_000, 2_000_000_000] {
            peak = peak.max(measure(binary.as_ref(), outage, bytes)?);
        }
    }
    ensure!(peak <= LIMIT_MIB, "the peak of {peak} MiB is over {LIMIT_MIB} MiB");
    Ok(())
}

/// Prints a row of the table, and returns the peak in MiB.
fn measure(binary: &Path, outage: Outage, bytes: usize) -> Result<u64> {
    let file = web_events::file(ROWS_PER_PASS, Keys::Ordered);
    let text = std::fs::read(&file)?;
    let (requests, passes) =
        (web_events::chunks(&text, ROWS_PER_REQUEST), bytes.div_ceil(text.len()));

    let rig = Rig::new(binary);
    web_events::create_table(&rig.database);
    rig.configure(json!({
        "tables": [{"name": "events"}], "spill": {"size": "4Gi"}, "batch": null, "retry": null,
    }));
    if outage == Outage::BeforeStart {
        rig.proxy.down();
    }
    let server = rig.serve();
    if outage == Outage::AfterStart {
        server.await_schema("events");
        rig.proxy.down();
    }

    let start = Instant::now();
    produce(&server, &requests, passes);
    let (accept, peak_accepting) = (start.elapsed(), peak_mib(&server)?);
    let rows = passes as u64 * ROWS_PER_PASS;
    ensure!(server.table("events").backlog.rows == rows, "the backlog is not all that was sent");

    let start = Instant::now();
    rig.proxy.up();
    server.flush();
    let (replay, peak) = (start.elapsed(), peak_mib(&server)?);

    let one_pass = web_events::expected(&rig.database, &file);
    let hash: u64 = one_pass.split_once('\t').context("a count and a hash")?.1.parse()?;
    let expected = format!("{rows}\t{}", hash.wrapping_mul(passes as u64));
    ensure!(web_events::fingerprint(&rig.database, "events") == expected, "other rows were stored");

    println!(
        "| {} | {} MB | {peak_accepting} MiB | {peak} MiB | {accept:.1?} | {replay:.1?} |",
        if outage == Outage::AfterStart { "After the start" } else { "From the start" },
        passes * text.len() / 1_000_000,
    );
    Ok(peak)
}

fn produce(server: &Server, requests: &[Vec<u8>], passes: usize) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..PRODUCERS {
            scope.spawn(|| {
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                    .take_while(|&index| index < passes * requests.len())
                    .for_each(|index| {
                        drop(server.accept("events", &requests[index % requests.len()]))
                    });
            });
        }
    });
}

fn peak_mib(server: &Server) -> Result<u64> {
    Ok(server.peak_memory().context("this benchmark needs Linux")?.div_ceil(1 << 20))
}
