//! The time to a durable reply at light load, beside the disk's own sync.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::connection::Connection;
use super::{one_row, quantile, serve};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape};

const SAMPLES: usize = 1_000;
const PAUSE: Duration = Duration::from_millis(2);

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let (rig, server) = serve::<S>(chsink, &["t"]);
    let mut connection = Connection::open(server.ingest)?;
    let mut file = File::create(rig.path("beside-the-spill"))?;
    let lines = data.lines();
    let mut replies = Vec::new();
    let mut syncs = Vec::new();
    // Replies and syncs take turns, since a disk's speed changes from one second to the next.
    for line in &lines[..SAMPLES] {
        replies.push(milliseconds(|| connection.post("/v1/tables/t", line))?);
        syncs.push(milliseconds(|| Ok(file.write_all(line).and_then(|()| file.sync_data())?))?);
    }
    server.flush();
    one_row::check::<S>(&rig.database, "t", &lines, SAMPLES)?;

    eprintln!(
        "  the median reply takes {:.2} ms, and the median sync {:.2} ms",
        quantile(&mut replies, 0.5),
        quantile(&mut syncs, 0.5),
    );
    let reply = quantile(&mut replies, 0.99);
    let sync = quantile(&mut syncs, 0.99);
    let measure = "Reply at light load, p99: over twice an fdatasync plus 1 ms";
    Ok(vec![
        Figure::new(measure, reply / (2.0 * sync + 1.0), Unit::Times)
            .target(Target::AtMost(1.0))
            .detail(format!("{reply:.2} ms; fdatasync {sync:.2} ms")),
    ])
}

fn milliseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    std::thread::sleep(PAUSE);
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}
