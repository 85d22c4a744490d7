//! The peak resident memory of `serve` while it takes a backlog and then replays it.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::usage::Usage;
use super::{produce, rig};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape, create_table};

/// When ClickHouse goes away. Only a sidecar that has seen the table encodes rows as they arrive.
#[derive(Clone, Copy, PartialEq)]
enum Outage {
    AfterStart,
    BeforeStart,
}

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for outage in [Outage::AfterStart, Outage::BeforeStart] {
        for bytes in [200_000_000_usize, 2_000_000_000] {
            figures.push(measure(data, chsink, outage, bytes.div_ceil(data.text.len()))?);
        }
    }
    Ok(figures)
}

fn measure<S: Shape>(
    data: &Data<S>,
    chsink: &Path,
    outage: Outage,
    passes: usize,
) -> Result<Figure> {
    let rig = rig(chsink, &["t"]);
    create_table::<S>(&rig.database, "t");
    rig.configure(json!({"clickhouse": {"urls": [rig.proxy.url()]}, "spill": {"size": "4Gi"}}));
    if outage == Outage::BeforeStart {
        rig.proxy.down();
    }
    let server = rig.serve();
    if outage == Outage::AfterStart {
        server.await_schema("t");
        rig.proxy.down();
    }

    produce(&server, &["t"], &data.requests(), passes)?;
    let usage = Usage::of(&server);
    let rows = passes * data.rows;
    let accepting = usage.peak_mib()?;
    ensure!(server.table("t").backlog.rows == rows as u64, "the backlog is not all that was sent");

    let start = Instant::now();
    rig.proxy.up();
    server.flush();
    let replay = start.elapsed().as_secs_f64();
    data.expected.times(passes).check(&rig.database, "t", "chsink")?;

    let when = if outage == Outage::AfterStart { "after" } else { "from" };
    let megabytes = passes * data.text.len() / 1_000_000;
    let measure =
        format!("Peak memory: {megabytes} MB of backlog, ClickHouse down {when} the start");
    Ok(Figure::new(measure, usage.peak_mib()?, Unit::Mebibytes)
        .target(Target::AtMost(256.0))
        .detail(format!("{accepting:.0} MiB while accepting; replayed in {replay:.0} s")))
}
