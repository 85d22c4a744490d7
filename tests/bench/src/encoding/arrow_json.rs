//! arrow-json into record batches, then an IPC stream.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Schema, SchemaRef};
use chsink_harness::Database;
use uuid::Uuid;

use super::Side;
use super::arrow::select;
use crate::shapes::{Columns, definitions};

pub struct ArrowJson<'a> {
    columns: &'a Columns,
    requests: &'a [Vec<u8>],
    decoder: ::arrow_json::reader::Decoder,
    typed: SchemaRef,
    body: Vec<u8>,
}

impl<'a> ArrowJson<'a> {
    /// Takes its schema from what ClickHouse exports for `columns`.
    pub fn new(columns: &'a Columns, requests: &'a [Vec<u8>], batch_rows: usize) -> Result<Self> {
        let database = Database::create();
        database.query(&format!("CREATE TABLE t ({}) ENGINE = Memory", definitions(columns)));
        let exported = select(&database, "SELECT * FROM t")?.schema();
        let mut typed = Vec::new();
        let mut read = Vec::new();
        for (field, (_, of)) in exported.fields().iter().zip(columns) {
            let mut field = (**field).clone();
            // A named zone would cost the peer a look-up for each value.
            if let DataType::Timestamp(unit, _) = *field.data_type() {
                field.set_data_type(DataType::Timestamp(unit, None));
            }
            typed.push(field.clone());
            if matches!(of.as_str(), "UUID" | "IPv4") {
                field.set_data_type(DataType::Utf8);
            }
            read.push(field);
        }
        let reader = ::arrow_json::ReaderBuilder::new(Schema::new(read).into());
        let decoder = reader.with_batch_size(batch_rows).build_decoder()?;
        Ok(Self { columns, requests, decoder, typed: Schema::new(typed).into(), body: Vec::new() })
    }
}

impl Side for ArrowJson<'_> {
    fn name(&self) -> &'static str {
        "arrow-json"
    }

    fn format(&self) -> &'static str {
        "ArrowStream"
    }

    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.body.clear();
        let mut writer = StreamWriter::try_new(&mut self.body, &self.typed)?;
        for request in self.requests {
            self.decoder.decode(request)?;
            let batch = self.decoder.flush()?.context("a request held no rows")?;
            let arrays = batch.columns().iter().zip(self.columns);
            let arrays = arrays.map(|(array, (_, of))| parse(array, of)).collect::<Result<_>>()?;
            writer.write(&RecordBatch::try_new(self.typed.clone(), arrays)?)?;
        }
        writer.finish()?;
        send(&self.body);
        Ok(())
    }
}

/// arrow-json parses times, but leaves UUIDs and addresses as text.
fn parse(array: &ArrayRef, of: &str) -> Result<ArrayRef> {
    let texts = || array.as_string::<i32>().iter().flatten();
    Ok(match of {
        "UUID" => {
            let mut bytes = Vec::with_capacity(16 * array.len());
            for text in texts() {
                bytes.extend_from_slice(Uuid::try_parse(text)?.as_bytes());
            }
            Arc::new(FixedSizeBinaryArray::try_new(16, bytes.into(), None)?)
        }
        "IPv4" => {
            let mut numbers = Vec::with_capacity(array.len());
            for text in texts() {
                numbers.push(text.parse::<Ipv4Addr>()?.to_bits());
            }
            Arc::new(UInt32Array::from(numbers))
        }
        _ => Arc::clone(array),
    })
}
