//! arrow-json into record batches, then an IPC stream.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use uuid::Uuid;

use crate::{Contender, ROWS_PER_CHUNK};

const SESSION_ID: usize = 2;
const IP: usize = 3;

#[derive(Default)]
pub struct ArrowJson {
    body: Vec<u8>,
}

impl Contender for ArrowJson {
    fn name(&self) -> &'static str {
        "arrow-json, to ArrowStream"
    }

    fn insert(&self) -> &'static str {
        "INSERT INTO events FORMAT ArrowStream"
    }

    fn encode(&mut self, chunks: &[Vec<u8>]) -> Result<&[u8]> {
        let uuid = Field::new("session_id", DataType::FixedSizeBinary(16), false)
            .with_metadata([("ARROW:extension:name", "arrow.uuid")]);
        let typed = schema(uuid, Field::new("ip", DataType::UInt32, false));
        let mut decoder = arrow_json::ReaderBuilder::new(schema(text("session_id"), text("ip")))
            .with_batch_size(ROWS_PER_CHUNK)
            .build_decoder()?;
        self.body.clear();
        let mut writer = StreamWriter::try_new(&mut self.body, &typed)?;
        for chunk in chunks {
            decoder.decode(chunk)?;
            let batch = decoder.flush()?.context("a chunk held no rows")?;
            writer.write(&parse_identifiers(&batch, &typed)?)?;
        }
        writer.finish()?;
        Ok(&self.body)
    }
}

/// arrow-json parses times, but leaves UUIDs and addresses as text.
fn parse_identifiers(batch: &RecordBatch, typed: &SchemaRef) -> Result<RecordBatch> {
    let (ids, ips) =
        (batch.column(SESSION_ID).as_string::<i32>(), batch.column(IP).as_string::<i32>());
    let rows = batch.num_rows();
    let (mut id_bytes, mut ip_numbers) = (Vec::with_capacity(16 * rows), Vec::with_capacity(rows));
    for row in 0..rows {
        id_bytes.extend_from_slice(Uuid::try_parse(ids.value(row))?.as_bytes());
        ip_numbers.push(ips.value(row).parse::<Ipv4Addr>()?.to_bits());
    }
    let mut columns = batch.columns().to_vec();
    columns[SESSION_ID] = Arc::new(FixedSizeBinaryArray::try_new(16, id_bytes.into(), None)?);
    columns[IP] = Arc::new(UInt32Array::from(ip_numbers));
    Ok(RecordBatch::try_new(typed.clone(), columns)?)
}

fn schema(session_id: Field, ip: Field) -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("ts", DataType::Timestamp(TimeUnit::Millisecond, None), false),
        Field::new("user_id", DataType::UInt64, false),
        session_id,
        ip,
        text("event"),
        text("country"),
        text("url"),
        text("user_agent"),
        Field::new("value", DataType::Float64, false),
        Field::new("status", DataType::UInt16, true),
        Field::new_list("tags", text("item"), false),
        Field::new_map("props", "entries", text("key"), text("value"), false, false),
    ]))
}

fn text(name: &str) -> Field {
    Field::new(name, DataType::Utf8, false)
}
