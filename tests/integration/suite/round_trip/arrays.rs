//! Rows as an Arrow stream.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, FieldRef, UnionFields};

use super::formats::Row;
use super::model::{Type, Value};

pub fn stream(types: &[&Type], rows: &[Row]) -> Vec<u8> {
    let column = |(n, of): (usize, &&Type)| {
        (&rows[0][n].0, array(of, rows.iter().map(|row| &row[n].1).collect()))
    };
    let batch = RecordBatch::try_from_iter(types.iter().enumerate().map(column)).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    let half = rows.len() / 2;
    writer.write(&batch.slice(0, half)).unwrap();
    writer.write(&batch.slice(half, rows.len() - half)).unwrap();
    writer.into_inner().unwrap()
}

fn field(name: &str, array: &ArrayRef, nullable: bool) -> FieldRef {
    Field::new(name, array.data_type().clone(), nullable).into()
}

/// The values within a value, in order.
fn members(value: &Value) -> Vec<&Value> {
    match value {
        Value::List(items) => items.iter().collect(),
        Value::Map(entries) => entries.iter().map(|(_, value)| value).collect(),
        Value::Tuple(fields) => fields.iter().map(|(_, value)| value).collect(),
        Value::Member(_, value) | Value::Json(value) => vec![value],
        Value::Null | Value::Leaf(_) => Vec::new(),
    }
}

fn array(of: &Type, values: Vec<&Value>) -> ArrayRef {
    let inner = Vec::from_iter(values.iter().map(|value| members(value)));
    let offsets = || OffsetBuffer::from_lengths(inner.iter().map(Vec::len));
    match of {
        Type::Scalar(of) => scalars(of.arrow(), &values),
        Type::Nullable(of) | Type::Alias(_, of) => array(of, values),
        Type::Json(of) => array(of, inner.concat()),
        Type::Array(of, ..) => {
            let items = array(of, inner.concat());
            Arc::new(ListArray::new(field("item", &items, true), offsets(), items, None))
        }
        Type::Map(key, of) => {
            let keys = Vec::from_iter(values.iter().flat_map(|value| match value {
                Value::Map(entries) => entries.iter().map(|(key, _)| Value::Leaf(key.clone())),
                _ => unreachable!(),
            }));
            let keys = array(key, keys.iter().collect());
            let values = array(of, inner.concat());
            let entries = StructArray::from(vec![
                (field("key", &keys, false), keys),
                (field("value", &values, true), values),
            ]);
            let field = Field::new("entries", entries.data_type().clone(), false);
            Arc::new(MapArray::new(field.into(), offsets(), entries, None, false))
        }
        Type::Tuple(fields) => {
            let child = |(n, (name, of)): (usize, &(String, Type))| {
                let child = array(of, inner.iter().map(|members| members[n]).collect());
                let place = (n + 1).to_string();
                (field(if name.is_empty() { &place } else { name }, &child, true), child)
            };
            Arc::new(StructArray::from(Vec::from_iter(fields.iter().enumerate().map(child))))
        }
        Type::Choice { members, .. } => {
            let mut values_by_tag = vec![Vec::new(); members.len() + 1];
            let mut tags = Vec::new();
            let mut places = Vec::new();
            for value in values {
                let (tag, value) = match value {
                    Value::Member(member, value) => (*member, &**value),
                    null => (members.len(), null),
                };
                tags.push(tag as i8);
                places.push(values_by_tag[tag].len() as i32);
                values_by_tag[tag].push(value);
            }
            let nulls: ArrayRef = Arc::new(NullArray::new(values_by_tag[members.len()].len()));
            let children =
                members.iter().zip(values_by_tag).map(|((_, of), values)| array(of, values));
            let children = Vec::from_iter(children.chain([nulls]));
            let fields =
                children.iter().zip(0..).map(|(of, n)| (n, field(&format!("m{n}"), of, true)));
            let fields = UnionFields::from_iter(fields);
            Arc::new(
                UnionArray::try_new(fields, tags.into(), Some(places.into()), children).unwrap(),
            )
        }
    }
}

fn scalars(of: DataType, values: &[&Value]) -> ArrayRef {
    let bytes = values.iter().map(|value| match value {
        Value::Leaf(leaf) => Some(&leaf.arrow[..]),
        _ => None,
    });
    let width = match of {
        DataType::Boolean => {
            return Arc::new(BooleanArray::from_iter(bytes.map(|b| Some(b? == [1]))));
        }
        DataType::Utf8 => {
            return Arc::new(StringArray::from_iter(bytes.map(|b| str::from_utf8(b?).ok())));
        }
        DataType::FixedSizeBinary(width) => width as usize,
        _ => of.primitive_width().unwrap(),
    };
    let nulls = NullBuffer::from_iter(bytes.clone().map(|bytes| bytes.is_some()));
    let data = Vec::from_iter(bytes.flat_map(|bytes| bytes.unwrap_or(&[0; 32][..width])).copied());
    let data = ArrayData::builder(of).len(values.len()).add_buffer(Buffer::from_slice_ref(data));
    make_array(data.nulls(Some(nulls)).align_buffers(true).build().unwrap())
}
