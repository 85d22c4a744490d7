//! The sidecar's processor time per row and its memory, with more rows and with more tables.

use std::path::Path;

use anyhow::Result;

use super::usage::Usage;
use super::{produce, serve};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape};

const TABLES: usize = 50;

struct Cost {
    nanos_per_row: f64,
    peak_mib: f64,
}

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let few = cost(data, chsink, S::PASSES, 1)?;
    let many = cost(data, chsink, 10 * S::PASSES, 1)?;
    let spread = cost(data, chsink, 10 * S::PASSES, TABLES)?;
    let growth = |measure, to: &Cost, from: &Cost, target| {
        let to = to.nanos_per_row;
        let from = from.nanos_per_row;
        Figure::new(measure, to / from, Unit::Times)
            .target(Target::AtMost(target))
            .detail(format!("{to:.0} against {from:.0} ns"))
    };
    let peak = |measure, cost: &Cost| {
        Figure::new(measure, cost.peak_mib, Unit::Mebibytes).target(Target::AtMost(256.0))
    };
    Ok(vec![
        growth("Ten times the rows: the sidecar's CPU per row", &many, &few, 1.2),
        peak("Ten times the rows: peak memory", &many),
        growth("Those rows over 50 busy tables: CPU per row", &spread, &many, 1.15),
        peak("50 busy tables: peak memory", &spread),
    ])
}

fn cost<S: Shape>(data: &Data<S>, chsink: &Path, passes: usize, tables: usize) -> Result<Cost> {
    let tables: Vec<_> = (0..tables).map(|index| format!("t{index}")).collect();
    let (rig, server) = serve::<S>(chsink, &tables);
    let usage = Usage::of(&server);
    let start = usage.cpu()?;
    produce(&server, &tables, &data.requests(), passes)?;
    server.flush();
    let nanos_per_row = (usage.cpu()? - start) / (passes * data.rows) as f64;
    data.expected.times(passes).check(&rig.database, "merge('^t')", "chsink")?;
    Ok(Cost { nanos_per_row, peak_mib: usage.peak_mib()? })
}
