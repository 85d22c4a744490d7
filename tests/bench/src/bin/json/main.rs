//! JSON lines to a ClickHouse insert body on one core, beside the peers.

mod arrow;
mod ours;
mod structs;

use std::time::Duration;

use anyhow::{Result, ensure};
use chsink_harness::Database;
use chsink_harness::web_events::{self, Keys};
use rustix::time::{ClockId, clock_gettime};

const ROWS: u64 = 100_000;
const ROWS_PER_CHUNK: usize = 1_000;
const ROUNDS: usize = 21;

/// One way to turn JSON lines into the body of an insert.
trait Contender {
    fn name(&self) -> &'static str;

    /// The statement that loads the body into the table `events`.
    fn insert(&self) -> &'static str;

    /// Encodes all the chunks, in place of the last body and in its buffer.
    fn encode(&mut self, chunks: &[Vec<u8>]) -> Result<&[u8]>;
}

fn main() -> Result<()> {
    let mut contenders: [Box<dyn Contender>; _] = [
        Box::new(ours::Chsink::new()?),
        Box::new(structs::Structs::<structs::SerdeJson>::default()),
        Box::new(structs::Structs::<structs::Sonic>::default()),
        Box::new(arrow::ArrowJson::default()),
    ];
    let database = Database::create();
    web_events::create_table(&database);
    let ordered = measure(&mut contenders, Keys::Ordered, &database)?;
    let shuffled = measure(&mut contenders, Keys::Shuffled, &database)?;

    println!("{ROWS} web events. Thread CPU time, the median of {ROUNDS} rounds.");
    println!("Speed is relative to the fastest peer. Each output stored the expected values.\n");
    println!("| Path | In key order, ns/row | Speed | Keys shuffled, ns/row | Speed |");
    println!("|---|---:|---:|---:|---:|");
    for (index, contender) in contenders.iter().enumerate() {
        let [ordered, shuffled] = [&ordered, &shuffled].map(|times| {
            let fastest_peer = times[1..].iter().copied().fold(f64::INFINITY, f64::min);
            format!("{:.0} | {:.2}", times[index], fastest_peer / times[index])
        });
        println!("| {} | {ordered} | {shuffled} |", contender.name());
    }
    Ok(())
}

/// Each contender's nanoseconds per row.
fn measure(
    contenders: &mut [Box<dyn Contender>],
    keys: Keys,
    database: &Database,
) -> Result<Vec<f64>> {
    let file = web_events::file(ROWS, keys);
    let chunks = web_events::chunks(&std::fs::read(&file)?, ROWS_PER_CHUNK);

    // Taking turns spreads any other load on the machine over all of them.
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            let start = thread_time()?;
            std::hint::black_box(contender.encode(&chunks)?);
            times.push(thread_time()? - start);
        }
    }

    let expected = web_events::expected(database, &file);
    for contender in contenders {
        database.send(contender.insert(), contender.encode(&chunks)?);
        let stored = web_events::fingerprint(database, "events");
        ensure!(stored == expected, "{} stored other values than ClickHouse", contender.name());
        database.query("TRUNCATE events");
    }

    let median = |times: &mut Vec<Duration>| *times.select_nth_unstable(ROUNDS / 2).1;
    Ok(times.iter_mut().map(|times| median(times).as_nanos() as f64 / ROWS as f64).collect())
}

fn thread_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}
