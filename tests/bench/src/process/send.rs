//! `chsink send` into a Null table, on one processor and on two.

use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::usage::Usage;
use super::{median, rig};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape, create_table};

const ROUNDS: usize = 3;

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let rig = rig(chsink, &["t"]);
    let database = &rig.database;
    let clickhouse = Usage::of_clickhouse()?;
    create_table::<S>(database, "stored");
    database.query("CREATE TABLE t AS stored ENGINE = Null");
    rig.write("rows.jsonl", &data.text);
    let send =
        |passes| rig.command(&format!("send --config sink.json{}", " rows.jsonl".repeat(passes)));

    let passes = 4 * S::PASSES;
    let start = clickhouse.cpu()?;
    let mut one = Vec::new();
    let mut two = Vec::new();
    let mut apart = Vec::new();
    for _ in 0..ROUNDS {
        one.push(seconds(send(passes), 0..1)?);
        two.push(seconds(send(passes), 0..2)?);
        // Two processes share nothing, so they show what this machine allows.
        let first = send(passes / 2);
        let second = send(passes / 2);
        let other = thread::spawn(|| seconds(second, 1..2));
        apart.push(seconds(first, 0..1)?.max(other.join().unwrap()?));
    }
    let rows = (passes * data.rows) as f64;
    let server = (clickhouse.cpu()? - start) / rows / (3 * ROUNDS) as f64;

    // A view would slow the timed runs, so the rows are checked in two more runs.
    database.query("CREATE MATERIALIZED VIEW shown TO stored AS SELECT * FROM t");
    seconds(send(1), 0..1)?;
    seconds(send(1), 0..2)?;
    data.expected.times(2).check(database, "stored", "send")?;

    let [one, two, apart] = [one, two, apart].map(|seconds| rows / median(seconds));
    // One thread leaves the other processor to the server. Two threads must share both with it.
    let own = 1e9 / one;
    let ceiling = 2.0 * own / (own + server);
    Ok(vec![
        Figure::new("`send` into a Null table: two threads over one", two / one, Unit::Times)
            .target(Target::AtLeast(1.6))
            .detail(format!("{:.0}k against {:.0}k a second", two / 1e3, one / 1e3)),
        Figure::new("Two processes with half the rows each, over one", apart / one, Unit::Times),
        Figure::new("The most that two processors allow beside the server", ceiling, Unit::Times)
            .detail(format!("{own:.0} + {server:.0} ns")),
    ])
}

/// Runs a command on these processors. chsink starts a pipeline thread for each that it may use.
fn seconds(mut command: Command, processors: Range<usize>) -> Result<f64> {
    let all = sched_getaffinity(None)?;
    let mut some = CpuSet::new();
    let allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| all.is_set(cpu));
    for cpu in allowed.take(processors.end).skip(processors.start) {
        some.set(cpu);
    }
    ensure!(some.count() as usize == processors.len(), "this needs two processors");
    sched_setaffinity(None, &some)?;
    let start = Instant::now();
    let output = command.output();
    let time = start.elapsed();
    sched_setaffinity(None, &all)?;
    let output = output?;
    ensure!(output.status.success(), "send failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(time.as_secs_f64())
}
