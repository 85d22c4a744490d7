//! Processor time per stored row, through `serve` and straight into the server.

use std::path::Path;

use anyhow::Result;
use chsink_harness::{wait_until, web_events};

use super::usage::Usage;
use super::{produce, serve};
use crate::encoding::json::own_time;
use crate::report::{Bar, Figure, Target, Unit};
use crate::shapes::{Data, Shape, create_table, insert_json};

const ROUNDS: usize = 4;

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let (rig, server) = serve::<S>(chsink, &["t"]);
    let database = &rig.database;
    let requests = data.requests();
    create_table::<S>(database, "direct");
    database.query("SYSTEM STOP MERGES direct");
    let sidecar = Usage::of(&server);
    let clickhouse = Usage::of_clickhouse()?;

    let mut direct = 0.0;
    let mut behind = 0.0;
    for _ in 0..ROUNDS {
        let start = clickhouse.cpu()?;
        for _ in 0..S::PASSES {
            database.send(&insert_json("direct"), &data.text);
        }
        let between = clickhouse.cpu()?;
        produce(&server, &["t"], &requests, S::PASSES)?;
        server.flush();
        direct += between - start;
        behind += clickhouse.cpu()? - between;
    }
    let passes = ROUNDS * S::PASSES;
    let [direct, behind, own] =
        [direct, behind, sidecar.cpu()?].map(|nanos| nanos / (passes * data.rows) as f64);
    let written = sidecar.written()? / (passes * data.text.len()) as f64;
    data.expected.times(passes).check(database, "direct", "the server")?;
    data.expected.times(passes).check(database, "t", "chsink")?;

    let all = own + behind;
    let encoding = own_time(data)?;
    Ok(vec![
        Figure::new(
            "CPU per row, `serve` and server: share of direct JSON",
            all / direct,
            Unit::Times,
        )
        .target(Target::AtMost(0.5))
        .detail(format!("{own:.0} + {behind:.0} against {direct:.0} ns"))
        .bars(vec![
            Bar { side: "chsink and the server", nanos_per_row: all },
            Bar { side: "the server behind chsink, alone", nanos_per_row: behind },
            Bar { side: "the server, given the JSON", nanos_per_row: direct },
        ]),
        Figure::new("The server's part of that", behind / direct, Unit::Times)
            .target(Target::AtMost(0.25)),
        Figure::new("`serve`'s part of that, over its encoding alone", own / encoding, Unit::Times)
            .target(Target::AtMost(2.5))
            .detail(format!("{own:.0} against {encoding:.0} ns")),
        Figure::new("Bytes written to the spill per byte of input", written, Unit::Times),
    ])
}

/// Requests of 100 rows, into tables that merge.
pub fn of_small_requests<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let (rig, server) = serve::<S>(chsink, &["t"]);
    let database = &rig.database;
    let requests = web_events::chunks(&data.text, 100);
    create_table::<S>(database, "direct");
    database.query("SYSTEM START MERGES t");
    let clickhouse = Usage::of_clickhouse()?;
    let until_merged = |table: &str| {
        let merges =
            format!("system.merges WHERE database = currentDatabase() AND table = '{table}'");
        wait_until("the merges have ended", || database.count(&merges) == 0);
        clickhouse.cpu()
    };

    let start = clickhouse.cpu()?;
    for request in &requests {
        database.send(&insert_json("direct"), request);
    }
    let between = until_merged("direct")?;
    produce(&server, &["t"], &requests, S::PASSES)?;
    server.flush();
    let direct = (between - start) / data.rows as f64;
    let [own, behind] = [Usage::of(&server).cpu()?, until_merged("t")? - between]
        .map(|nanos| nanos / (S::PASSES * data.rows) as f64);
    data.expected.check(database, "direct", "the server")?;
    data.expected.times(S::PASSES).check(database, "t", "chsink")?;

    let measure = "CPU per row with 100-row requests and merges: share of sending them direct";
    let figure =
        Figure::new(measure, (own + behind) / direct, Unit::Times).target(Target::AtMost(0.1));
    Ok(vec![figure.detail(format!("{own:.0} + {behind:.0} against {direct:.0} ns"))])
}
