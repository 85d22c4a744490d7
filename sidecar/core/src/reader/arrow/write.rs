//! Writes a flat array of rows as an Arrow stream of its own.

use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_ipc::{FieldNode, MessageArgs, MessageHeader, MetadataVersion, RecordBatchArgs};
use arrow_schema::{Field, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};
use flatbuffers::FlatBufferBuilder;

use super::array::Array;
use super::batches::StreamSchema;
use super::messages::CONTINUATION;
use super::types::{ArrayLayout, DEFAULTS_KEY};

/// About how many bytes a stream takes besides the values of its rows.
pub fn overhead(schema: &StreamSchema) -> usize {
    const BYTES_PER_ARRAY: usize = 80;
    schema.flat_message.len() + BYTES_PER_ARRAY * schema.flat.type_count as usize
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

/// Writes a whole stream: the schema, `rows` as one record batch, and the end marker.
pub fn stream(schema: &StreamSchema, rows: &Array) -> Vec<u8> {
    let mut out = if rows.members.iter().all(|column| column.not_default.is_all_set()) {
        schema.flat_message.clone()
    } else {
        let columns = schema.flat_fields.iter().zip(&rows.members);
        schema_message(columns.map(|(field, column)| with_defaults(field, column)).collect())
    };
    let mut batch = BatchBody::default();
    for column in &rows.members {
        batch.add(column);
    }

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

/// Copies `field`, and notes in its metadata which rows of `column` ask for the DEFAULT.
fn with_defaults(field: &Field, column: &Array) -> Field {
    let mut field = field.clone();
    if !column.not_default.is_all_set() {
        let bits = BASE64_STANDARD.encode(column.not_default.to_arrow_bytes(column.len));
        field.metadata_mut().insert(DEFAULTS_KEY, bits);
    }
    field
}

/// Appends a message's prefix and metadata. Empty metadata marks the end of the stream.
fn put_metadata(out: &mut Vec<u8>, metadata: &[u8]) {
    out.extend(CONTINUATION);
    out.extend((metadata.len().next_multiple_of(8) as u32).to_le_bytes());
    put_padded(out, metadata);
}

fn put_padded(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes);
    out.resize(out.len().next_multiple_of(8), 0);
}

/// The body of a record batch that is being written, and the lists that describe it.
#[derive(Default)]
struct BatchBody {
    nodes: Vec<FieldNode>,
    buffers: Vec<arrow_ipc::Buffer>,
    body: Vec<u8>,
}

impl BatchBody {
    fn add(&mut self, array: &Array) {
        let nulls = match array.value_type.layout {
            ArrayLayout::Null => array.len,
            ArrayLayout::Union { .. } => 0,
            _ => array.valid.0.iter().map(|byte| byte.count_zeros() as usize).sum(),
        };
        self.nodes.push(FieldNode::new(array.len as i64, nulls as i64));
        let valid = if nulls > 0 { array.valid.to_arrow_bytes(array.len) } else { Vec::new() };
        let buffers: &[&[u8]] = match array.value_type.layout {
            ArrayLayout::Null => &[],
            ArrayLayout::Union { .. } => &[&array.data, &array.index],
            ArrayLayout::Struct => &[&valid],
            ArrayLayout::List(_) => &[&valid, &array.index],
            ArrayLayout::Bytes(_) => &[&valid, &array.index, &array.data],
            _ => &[&valid, &array.data],
        };
        for buffer in buffers {
            self.buffers.push(arrow_ipc::Buffer::new(self.body.len() as i64, buffer.len() as i64));
            put_padded(&mut self.body, buffer);
        }
        for member in &array.members {
            self.add(member);
        }
    }
}
