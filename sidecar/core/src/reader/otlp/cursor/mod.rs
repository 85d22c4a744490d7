//! Offers one record as a map of its row's fields.

mod source;
mod spelling;

use std::borrow::Cow;

use super::attributes::{self, Entry};
use super::fields::{Form, NumberType, RowField, fields_of};
use super::messages::Signal;
use super::records::{Part, RecordWalk};
use super::value::Value;
use super::wire::{Extent, Found};
use super::{Options, OtlpError, to_protobuf};

/// What is left of a list or a map that is open.
enum Frame {
    Object {
        message: Option<Extent>,
        fields: &'static [RowField],
    },
    /// The reader's `entries` from `start` on are its own, and those from `next` on are left.
    Entries {
        start: usize,
        next: usize,
    },
    Items(Extent),
    /// The index of the next of the reader's `paths`.
    Paths(usize),
    Numbers {
        list: Extent,
        number: u32,
        of: NumberType,
        packed: Extent,
    },
    Objects {
        list: Extent,
        number: u32,
        fields: &'static [RowField],
    },
}

#[derive(Clone, Copy)]
pub struct OtlpMark {
    next: Value,
    frames: u32,
    entries: u32,
}

pub struct OtlpReader<'a> {
    /// The request in protobuf.
    pub(super) body: Cow<'a, [u8]>,
    pub(super) unreadable: Option<String>,
    pub(super) walk: RecordWalk,
    pub(super) record: Extent,
    pub(super) records_begun: u64,
    /// What is wrong with a value that was taken from the current record.
    pub(super) fault: Option<OtlpError>,
    row_fields: &'static [RowField],
    next: Value,
    frames: Vec<Frame>,
    entries: Vec<Entry>,
    paths: Vec<Vec<u8>>,
    resource: KnownResource,
    scratch: Vec<u8>,
}

/// What is worked out once for all the records of a resource.
#[derive(Default)]
struct KnownResource {
    attributes: Extent,
    /// Empty if there are too many.
    sorted: Vec<Entry>,
    service_name: Extent,
}

impl<'a> OtlpReader<'a> {
    pub fn new(body: &'a [u8], Options { kind, json, .. }: Options) -> Self {
        let (body, unreadable) = match json.then(|| to_protobuf(Signal::of(kind), body, usize::MAX))
        {
            None => (Cow::Borrowed(body), None),
            Some(Ok(converted)) => (converted.into(), None),
            Some(Err(error)) => (Cow::default(), Some(error.to_string())),
        };
        Self {
            walk: RecordWalk::new(&body, kind),
            body,
            unreadable,
            record: Extent::default(),
            records_begun: 0,
            fault: None,
            row_fields: fields_of(kind),
            next: Value::Unset,
            frames: Vec::new(),
            entries: Vec::new(),
            paths: Vec::new(),
            resource: KnownResource::default(),
            scratch: Vec::new(),
        }
    }

    pub(super) fn start_row(&mut self, record: Extent) {
        self.record = record;
        self.records_begun += 1;
        self.next = Value::Object { message: None, fields: self.row_fields };
        self.frames.clear();
        self.entries.clear();
    }

    /// Reads what the row's fields come from.
    fn index_row(&mut self) {
        self.walk.parts[Part::Record as usize].fill(&self.body, self.record);
        let attributes = self.walk.parts[Part::Resource as usize].0[1].whole;
        if attributes == self.resource.attributes {
            return;
        }
        let mut sorted = Vec::new();
        if attributes::push_sorted(&self.body, attributes, 1, &mut sorted).is_err() {
            sorted.clear();
        }
        let service = sorted.iter().find(|entry| &self.body[entry.key.range()] == b"service.name");
        let service_name = service.map(|entry| entry.value).unwrap_or_default();
        self.resource = KnownResource { attributes, sorted, service_name };
    }

    /// The value of a field of `message`, or else of the row.
    #[inline(always)]
    fn value_of(&self, field: &RowField, message: Option<Extent>) -> Value {
        let find = |number: u32| match message {
            Some(message) => message.find(&self.body, number),
            None => self.walk.parts[field.part as usize].0[number as usize % 16],
        };
        let (found, number, form) = match field.form {
            Form::Within(number, form) => {
                (find(field.number).content().find(&self.body, number), number, *form)
            }
            form => (find(field.number), field.number, form),
        };
        let Found { value, whole: list } = found;
        match form {
            Form::Text => Value::Text(found.content()),
            Form::Id(len) => Value::Id { bytes: found.content(), len: len as u8, is_padded: false },
            Form::PaddedId(len) => {
                Value::Id { bytes: found.content(), len: len as u8, is_padded: true }
            }
            Form::Bool => Value::Bool(value != 0),
            Form::Int32 => Value::Int((value as i32).into()),
            Form::ZigZag => Value::Int(i64::from(value as u32 >> 1) ^ -((value & 1) as i64)),
            Form::UInt32 => Value::Int((value as u32).into()),
            Form::UInt64 => Value::UInt(value),
            Form::LowByte => Value::Int((value as u8).into()),
            Form::DoubleOrInt(other) if find(other).whole.end > list.end => {
                Value::Int(find(other).value as i64)
            }
            Form::Double | Form::DoubleOrInt(_) => Value::Float(f64::from_bits(value)),
            Form::Name(names) => Value::Name(names.get(value as usize).unwrap_or(&"")),
            Form::TimeOr(other) if value == 0 => Value::Time(find(other).value),
            Form::Time | Form::TimeOr(_) => Value::Time(value),
            Form::Since(other) => match (value, find(other).value) {
                (end, start) if end >= start => Value::UInt(end - start),
                (end, start) => Value::Int(0_i64.saturating_sub_unsigned(start - end)),
            },
            Form::Any => Value::of_any(&self.body, found.content()),
            Form::ServiceName => match Value::of_any(&self.body, self.resource.service_name) {
                Value::Unset => Value::Name(""),
                name => name,
            },
            Form::Attributes => Value::Entries { list, number },
            Form::AttributePaths => Value::Paths { list, number },
            Form::Numbers(of) => Value::Numbers { list, number, of },
            Form::Objects(fields) => Value::Objects { list, number, fields },
            Form::Within(..) => Value::Unset,
        }
    }

    /// Moves to an open object's next field if `is_wanted` says so, and returns its name.
    #[inline(always)]
    fn take_field(&mut self, is_wanted: impl Fn(&RowField) -> bool) -> Option<&'static str> {
        let Some(Frame::Object { message, fields }) = self.frames.last_mut() else { return None };
        let (field, rest) = fields.split_first().filter(|(field, _)| is_wanted(field))?;
        *fields = rest;
        let message = *message;
        self.next = self.value_of(field, message);
        Some(field.name)
    }

    fn leave(&mut self) {
        if let Some(Frame::Entries { start, .. }) = self.frames.pop() {
            self.entries.truncate(start);
        }
    }
}
