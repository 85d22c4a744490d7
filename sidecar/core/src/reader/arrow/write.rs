//! A flat array of rows as a stream of its own.

use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_ipc::{FieldNode, MessageArgs, MessageHeader, MetadataVersion, RecordBatchArgs};
use arrow_schema::{Field, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};
use flatbuffers::FlatBufferBuilder;

use super::array::Array;
use super::batches::Schema;
use super::messages::CONTINUATION;
use super::types::{DEFAULTS_KEY, Layout};

/// About what a stream takes besides its rows' values.
pub fn overhead(schema: &Schema) -> usize {
    const BYTES_PER_ARRAY: usize = 80;
    schema.flat_message.len() + BYTES_PER_ARRAY * schema.flat.count as usize
}

pub fn schema_message(fields: Fields) -> Vec<u8> {
    let encoded = IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(
        &arrow_schema::Schema::new(fields),
        &mut DictionaryTracker::new(false),
        &IpcWriteOptions::default(),
    );
    let mut message = Vec::new();
    put_metadata(&mut message, &encoded.ipc_message);
    message
}

pub fn stream(schema: &Schema, rows: &Array) -> Vec<u8> {
    let mut out = if rows.members.iter().all(|column| column.given.is_all_set()) {
        schema.flat_message.clone()
    } else {
        let columns = schema.flat_fields.iter().zip(&rows.members);
        schema_message(columns.map(|(field, column)| with_defaults(field, column)).collect())
    };
    let mut batch = Batch::default();
    rows.members.iter().for_each(|column| batch.add(column));

    let mut builder = FlatBufferBuilder::new();
    let header = RecordBatchArgs {
        length: rows.len as i64,
        nodes: Some(builder.create_vector(&batch.nodes)),
        buffers: Some(builder.create_vector(&batch.buffers)),
        ..Default::default()
    };
    let message = MessageArgs {
        version: MetadataVersion::V5,
        header_type: MessageHeader::RecordBatch,
        header: Some(arrow_ipc::RecordBatch::create(&mut builder, &header).as_union_value()),
        bodyLength: batch.body.len() as i64,
        custom_metadata: None,
    };
    let message = arrow_ipc::Message::create(&mut builder, &message);
    builder.finish(message, None);
    out.reserve_exact(builder.finished_data().len() + batch.body.len() + 24);
    put_metadata(&mut out, builder.finished_data());
    out.extend(batch.body);
    put_metadata(&mut out, &[]);
    out
}

fn with_defaults(field: &Field, column: &Array) -> Field {
    let mut field = field.clone();
    if !column.given.is_all_set() {
        let bits = BASE64_STANDARD.encode(column.given.filled(column.len));
        field.metadata_mut().insert(DEFAULTS_KEY, bits);
    }
    field
}

/// Empty metadata ends the stream.
fn put_metadata(out: &mut Vec<u8>, metadata: &[u8]) {
    out.extend(CONTINUATION);
    out.extend((metadata.len().next_multiple_of(8) as u32).to_le_bytes());
    put_padded(out, metadata);
}

fn put_padded(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes);
    out.resize(out.len().next_multiple_of(8), 0);
}

#[derive(Default)]
struct Batch {
    nodes: Vec<FieldNode>,
    buffers: Vec<arrow_ipc::Buffer>,
    body: Vec<u8>,
}

impl Batch {
    fn add(&mut self, array: &Array) {
        let nulls = match array.of.layout {
            Layout::Null => array.len,
            Layout::Union { .. } => 0,
            _ => array.valid.0.iter().map(|byte| byte.count_zeros() as usize).sum(),
        };
        self.nodes.push(FieldNode::new(array.len as i64, nulls as i64));
        let valid = if nulls > 0 { array.valid.filled(array.len) } else { Vec::new() };
        let buffers: &[&[u8]] = match array.of.layout {
            Layout::Null => &[],
            Layout::Union { .. } => &[&array.data, &array.index],
            Layout::Struct => &[&valid],
            Layout::List(_) => &[&valid, &array.index],
            Layout::Bytes(_) => &[&valid, &array.index, &array.data],
            _ => &[&valid, &array.data],
        };
        for buffer in buffers {
            self.buffers.push(arrow_ipc::Buffer::new(self.body.len() as i64, buffer.len() as i64));
            put_padded(&mut self.body, buffer);
        }
        array.members.iter().for_each(|member| self.add(member));
    }
}
