//! A data set's numeric columns as Arrow, beside a plain copy of the same bytes.

use std::io::Cursor;

use anyhow::Result;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use chsink_harness::{Database, agent, server_url};

use super::{Chsink, Race, Side};
use crate::report::{Figure, Target, Unit};
use crate::shapes::{Data, Fingerprint, Shape, create_table, insert_json};

/// The size of pyarrow's and ClickHouse's own batches, give or take.
const BATCH_ROWS: usize = 65_536;
const ROWS: usize = 1_000_000;

pub fn run<S: Shape>(data: &Data<S>, rounds: usize) -> Result<Vec<Figure>> {
    let mut columns = S::columns();
    columns.retain(|(_, of)| {
        let of = of.trim_start_matches("Nullable(");
        ["Int", "UInt", "Float"].iter().any(|number| of.starts_with(number))
    });
    let names = columns.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let database = Database::create();
    let passes = ROWS / data.rows;
    create_table::<S>(&database, "t");
    database.send(&insert_json("t"), &data.text);
    let expected = Fingerprint::of(&database, &format!("(SELECT {names} FROM t)"))?.times(passes);
    // Sorting makes the server cut its result into batches of the full size.
    let query = format!(
        "SELECT {names} FROM t ARRAY JOIN range({passes}) AS pass ORDER BY pass \
         SETTINGS max_block_size = {BATCH_ROWS}"
    );

    // The peer gets one stream, and chsink a stream for each batch, as requests would bring them.
    let batches = select(&database, &query)?;
    let schema = batches.schema();
    let mut stream = StreamWriter::try_new(Vec::new(), &schema)?;
    let mut requests = Vec::new();
    for batch in batches {
        let batch = batch?;
        let mut request = StreamWriter::try_new(Vec::new(), &schema)?;
        stream.write(&batch)?;
        request.write(&batch)?;
        requests.push(request.into_inner()?);
    }
    let piece = requests[0].len();
    let bars =
        Race { columns: &columns, rows: passes * data.rows, expected, rounds }.run(&mut [
            &mut Chsink::new("arrow", &columns, requests)?,
            &mut PlainCopy { stream: stream.into_inner()?, piece, body: Vec::new() },
        ])?;
    let [ours, copy] = [0, 1].map(|side| bars[side].nanos_per_row);
    Ok(vec![
        Figure::new("Arrow to Native, numeric columns: time over a copy", ours / copy, Unit::Times)
            .target(Target::AtMost(1.5))
            .detail(format!("{ours:.1} against {copy:.1} ns")),
    ])
}

/// Runs a query for its result as Arrow.
pub fn select(database: &Database, query: &str) -> Result<StreamReader<Cursor<Vec<u8>>>> {
    let request = agent().post(server_url()).query("database", database.name());
    let request = request.query("output_format_arrow_compression_method", "none");
    let mut response = request.send(format!("{query} FORMAT ArrowStream"))?;
    let stream = response.body_mut().with_config().read_to_vec()?;
    Ok(StreamReader::try_new(Cursor::new(stream), None)?)
}

struct PlainCopy {
    stream: Vec<u8>,
    /// How many bytes are copied at a time: those of one batch.
    piece: usize,
    body: Vec<u8>,
}

impl Side for PlainCopy {
    fn name(&self) -> &'static str {
        "a plain copy"
    }

    fn format(&self) -> &'static str {
        "ArrowStream"
    }

    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.body.clear();
        self.stream.chunks(self.piece).for_each(|piece| self.body.extend_from_slice(piece));
        send(&self.body);
        Ok(())
    }
}
