//! Binary YSON, as a YTsaurus job gets it, beside ytsaurus-job.

use anyhow::Result;
use serde::{Serialize, Serializer};
use sonic_rs::{JsonContainerTrait, JsonValueTrait, Value};
use ytsaurus_job::yson::{YsonFormat, to_vec};
use ytsaurus_job::{Event, JobReader};

use super::{Chsink, Race, ToRowBinary, speed};
use crate::report::Figure;
use crate::shapes::{Data, Shape};

pub fn run<S: Shape>(data: &Data<S>, rounds: usize) -> Result<Vec<Figure>> {
    let row = |line: &&[u8]| {
        let mut row = to_vec(&Signed(&sonic_rs::from_slice(line)?), YsonFormat::Binary)?;
        row.push(b';');
        Ok(row)
    };
    let rows = data.lines().iter().map(row).collect::<Result<Vec<_>>>()?;
    let columns = &S::columns();
    let stream = rows.concat();
    let requests = rows.chunks(S::ROWS_PER_REQUEST).map(<[_]>::concat).collect();
    let bars = Race { columns, rows: data.rows, expected: data.expected, rounds }.run(&mut [
        &mut Chsink::new("yson", columns, requests)?,
        &mut ToRowBinary::new("ytsaurus-job and spate-clickhouse", |body| {
            let mut reader = JobReader::binary(stream.as_slice());
            while let Some(event) = reader.next_event()? {
                if let Event::Row(row) = event {
                    spate_clickhouse::serialize_row(&row.parse::<S::Row<'_>>()?, body)?;
                }
            }
            Ok(())
        }),
    ])?;
    Ok(vec![speed("Binary YSON to Native: speed over ytsaurus-job", 4.0, bars)])
}

/// A JSON value whose integers are all int64, since a column's values have one type in a table.
struct Signed<'a>(&'a Value);

impl Serialize for Signed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(object) = self.0.as_object() {
            serializer.collect_map(object.iter().map(|(key, value)| (key, Signed(value))))
        } else if let Some(array) = self.0.as_array() {
            serializer.collect_seq(array.iter().map(Signed))
        } else if let Some(integer) = self.0.as_i64() {
            serializer.serialize_i64(integer)
        } else {
            self.0.serialize(serializer)
        }
    }
}
