//! A sidecar that has nothing to do.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use chsink_harness::wait_until;

use super::usage::Usage;
use super::{median, produce, serve};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape};

const STARTS: usize = 5;
const WATCH: Duration = Duration::from_secs(5);
/// The sidecar's upkeep runs once a second, and passes through a few threads.
const MAX_WAKE_UPS: f64 = 10.0;

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let (rig, server) = serve::<S>(chsink, &["t"]);
    let usage = Usage::of(&server);
    sleep(Duration::from_secs(1));
    let sleeps = usage.sleeps()?;
    sleep(WATCH);
    let wake_ups = (usage.sleeps()? - sleeps) / WATCH.as_secs_f64();
    let resident = usage.resident_mib()?;

    produce(&server, &["t"], &data.requests(), S::PASSES)?;
    server.flush();
    data.expected.times(S::PASSES).check(&rig.database, "t", "chsink")?;
    sleep(WATCH);
    let afterwards = usage.resident_mib()?;
    drop(server);

    let start = |_| {
        let start = Instant::now();
        let server = rig.serve();
        wait_until("it is ready", || server.get("/readyz").status == 200);
        start.elapsed().as_secs_f64() * 1e3
    };
    let ready = median((0..STARTS).map(start).collect());
    Ok(vec![
        Figure::new("Idle: resident memory", resident, Unit::Mebibytes)
            .target(Target::AtMost(16.0)),
        Figure::new("Idle again, five seconds after full batches", afterwards, Unit::Mebibytes)
            .target(Target::AtMost(20.0)),
        Figure::new("Idle: wake-ups", wake_ups, Unit::PerSecond)
            .target(Target::AtMost(MAX_WAKE_UPS)),
        Figure::new("From start to ready", ready, Unit::Milliseconds).target(Target::AtMost(100.0)),
    ])
}
