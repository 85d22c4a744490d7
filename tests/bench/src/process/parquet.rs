//! `send` of Parquet, beside `send` of the same rows as Arrow.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use chsink_harness::{agent, python, server_url};

use super::{median, rig};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Shape, create_table, insert_json};

const ROUNDS: usize = 7;
/// Writes the rows ten times over, in both formats.
const CONVERT: &str = "
import pyarrow as pa, pyarrow.parquet
rows = pa.concat_tables([pa.ipc.open_stream('once.arrows').read_all()] * 10)
pa.parquet.write_table(rows, 'rows.parquet')
with pa.ipc.new_stream('rows.arrows', rows.schema) as stream:
    stream.write_table(rows)
";

pub fn run<S: Shape>(data: &Data<S>, chsink: &Path) -> Result<Vec<Figure>> {
    let rig = rig(chsink, &["t"]);
    create_table::<S>(&rig.database, "stored");
    rig.database.query("CREATE TABLE t AS stored ENGINE = Null");
    rig.database.send(&insert_json("stored"), &data.text);
    let export = agent().post(server_url()).query("database", rig.database.name());
    let mut exported = export.send("SELECT * FROM stored FORMAT ArrowStream")?;
    rig.write("once.arrows", exported.body_mut().with_config().read_to_vec()?);
    seconds(python().args(["-c", CONVERT]).current_dir(rig.path(".")))?;
    let send = |file| seconds(&mut rig.command(&format!("send --config sink.json {file}")));
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        times[0].push(send("rows.parquet")?);
        times[1].push(send("rows.arrows")?);
        times[2].push(seconds(
            rig.command("decode-parquet").stdin(File::open(rig.path("rows.parquet"))?),
        )?);
    }
    rig.database.query("CREATE MATERIALIZED VIEW shown TO stored AS SELECT * FROM t");
    send("rows.parquet")?;
    data.expected.times(11).check(&rig.database, "stored", "send")?;

    let [parquet, arrow, decoding] = times.map(|it| median(it) * 1e9 / (10 * data.rows) as f64);
    let figure = Figure::new(
        "`send` of Parquet: time over Arrow's plus its decoding",
        parquet / (arrow + decoding),
        Unit::Times,
    );
    Ok(vec![
        figure
            .target(Target::AtMost(1.0))
            .detail(format!("{parquet:.0} against {arrow:.0} + {decoding:.0} ns")),
    ])
}

fn seconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed().as_secs_f64())
}
