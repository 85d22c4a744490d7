//! How much input a spill holds while ClickHouse is down.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::one_row::check;
use super::rig;
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape, Web, create_table};

const SPILL_BYTES: usize = 32 << 20;
/// The spill is full once a request has been refused this often, a tenth of a second apart.
const REFUSALS: usize = 30;

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let rig = rig(chsink, &["t"]);
    create_table::<S>(&rig.database, "t");
    rig.configure(json!({"clickhouse": {"urls": [rig.proxy.url()]}, "spill": {"size": SPILL_BYTES.to_string()}}));
    let server = rig.serve();
    server.await_schema("t");
    rig.proxy.down();
    let is_accepted = |request: &&Vec<u8>| {
        let after_pause = |_| {
            sleep(Duration::from_millis(100));
            server.post("t", request).status == 200
        };
        server.post("t", request).status == 200 || (1..REFUSALS).any(after_pause)
    };
    let bytes: usize = data.requests().iter().cycle().take_while(is_accepted).map(Vec::len).sum();

    let rows = server.table("t").backlog.rows as usize;
    rig.proxy.up();
    server.flush();
    check::<S>(&rig.database, "t", &data.lines(), rows)?;
    let figure = Figure::new(
        "Input that a spill holds in an outage, over its size",
        bytes as f64 / SPILL_BYTES as f64,
        Unit::Times,
    );
    Ok(vec![if S::NAME == Web::NAME { figure.target(Target::AtLeast(4.0)) } else { figure }])
}
