//! Offers one record as a map of its row's fields.

use std::borrow::Cow;

use super::attributes::{self, Entry};
use super::fields::{Form, NumberType, RowField, fields_of};
use super::messages::Signal;
use super::records::{Part, RecordWalk};
use super::wire::{DELIMITED, Extent, Found};
use super::{Options, OtlpError, text, to_protobuf};
use crate::reader::{
    KnownKey, MAX_DEPTH, Malformed, Scalar, Shape, Source, Ticks, Want, json_text,
};
use crate::schema::varint::{put_text, put_text_within};

/// A value that has not been taken. A list is the fields in `list` that have `number`.
#[derive(Clone, Copy)]
pub enum Value {
    Unset,
    Text(Extent),
    Name(&'static str),
    Id {
        bytes: Extent,
        len: u8,
        is_padded: bool,
    },
    Bytes(Extent),
    Bool(bool),
    Int(i64),
    UInt(u64),
    /// A number of the record itself.
    Float(f64),
    /// An attribute's number, which has the exporter's spelling wherever it goes.
    Double(f64),
    Time(u64),
    /// An index into the reader's `paths`.
    Path(usize),
    /// The AnyValues of an ArrayValue.
    Items(Extent),
    Entries {
        list: Extent,
        number: u32,
    },
    Paths {
        list: Extent,
        number: u32,
    },
    Numbers {
        list: Extent,
        number: u32,
        of: NumberType,
    },
    Objects {
        list: Extent,
        number: u32,
        fields: &'static [RowField],
    },
    /// `message` is `None` for the row itself.
    Object {
        message: Option<Extent>,
        fields: &'static [RowField],
    },
}

impl Value {
    #[inline(always)]
    pub fn of_any(body: &[u8], mut any: Extent) -> Self {
        let mut value = Self::Unset;
        while let Some(field) = any.take_field(body) {
            let found = field.found;
            value = match field.number {
                1 => Self::Text(found.content()),
                2 => Self::Bool(found.value != 0),
                3 => Self::Int(found.value as i64),
                4 => Self::Double(f64::from_bits(found.value)),
                5 => Self::Items(found.content()),
                6 => Self::Entries { list: found.content(), number: 1 },
                7 => Self::Bytes(found.content()),
                _ => value,
            };
        }
        value
    }
}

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

    /// The next value as the exporter spells it, if it is text or an attribute's scalar.
    #[inline(always)]
    fn spelt(&mut self) -> Option<&[u8]> {
        self.scratch.clear();
        match self.next {
            Value::Text(text) => return Some(&self.body[text.range()]),
            Value::Name(name) => return Some(name.as_bytes()),
            Value::Path(index) => return Some(&self.paths[index]),
            Value::Bool(flag) => return Some(if flag { b"true" } else { b"false" }),
            Value::Int(number) => {
                self.scratch.extend(itoa::Buffer::new().format(number).as_bytes())
            }
            Value::Double(number) => text::write_double(number, &mut self.scratch),
            Value::Bytes(bytes) => text::write_base64(&self.body[bytes.range()], &mut self.scratch),
            Value::Id { bytes, len, is_padded } => {
                let bytes = &self.body[bytes.range()];
                if !bytes.is_empty() && bytes.len() != usize::from(len) {
                    self.fault = Some(OtlpError::IdLength);
                }
                if bytes.iter().any(|byte| *byte != 0) {
                    text::write_hex(bytes, &mut self.scratch);
                } else if is_padded {
                    self.scratch.resize(2 * usize::from(len), b'0');
                }
            }
            _ => return None,
        }
        Some(&self.scratch)
    }

    /// Leaves in `scratch` a spare byte, and then the text of an AnyValue.
    #[inline]
    fn spell_after_a_byte(&mut self, any: Extent) -> Result<(), Malformed> {
        self.next = Value::of_any(&self.body, any);
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        text.push(0);
        match self.next {
            Value::Unset => {}
            Value::Int(number) => text.extend(itoa::Buffer::new().format(number).as_bytes()),
            Value::Items(_) | Value::Entries { .. } => self.write_json(&mut text)?,
            _ => text.extend(self.spelt().unwrap_or_default()),
        }
        self.scratch = text;
        Ok(())
    }

    /// Takes an attribute's value, and appends the exporter's JSON for it.
    fn write_json(&mut self, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let first = out.len() + 1;
        match self.next {
            Value::Unset => out.extend(b"null"),
            Value::Items(_) => {
                self.enter()?;
                out.push(b'[');
                while self.next_item()? {
                    out.extend((out.len() > first).then_some(b','));
                    self.write_json(out)?;
                }
                out.push(b']');
            }
            Value::Entries { .. } => {
                self.enter()?;
                out.push(b'{');
                let mut last = (None, first);
                while let Some(key) = self.next_key()? {
                    // Of equal keys, the last one counts.
                    if last.0.as_deref() == Some(key) {
                        out.truncate(last.1);
                    }
                    last = (Some(key.to_vec()), out.len());
                    out.extend((out.len() > first).then_some(b','));
                    text::write_quoted(key, out);
                    out.push(b':');
                    self.write_json(out)?;
                }
                out.push(b'}');
            }
            Value::Double(number) if !number.is_finite() => self.fault = Some(OtlpError::NotFinite),
            Value::Text(_) | Value::Bytes(_) => {
                text::write_quoted(self.spelt().unwrap_or_default(), out)
            }
            _ => out.extend(self.spelt().unwrap_or_default()),
        }
        Ok(())
    }
}

impl Source for OtlpReader<'_> {
    type Mark = OtlpMark;

    #[inline(always)]
    fn shape(&mut self) -> Shape {
        match self.next {
            Value::Unset => Shape::Null,
            Value::Entries { .. } | Value::Object { .. } => Shape::Map,
            Value::Items(_)
            | Value::Paths { .. }
            | Value::Numbers { .. }
            | Value::Objects { .. } => Shape::List,
            _ => Shape::Scalar,
        }
    }

    #[inline]
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        Ok(match self.next {
            Value::Bool(flag) => Scalar::Bool(flag),
            Value::Int(number) => Scalar::Int(number),
            Value::Time(nanos) if let Ok(nanos) = nanos.try_into() => {
                Scalar::Instant(Ticks::of_nanos(nanos))
            }
            Value::UInt(number) | Value::Time(number) => Scalar::UInt(number),
            Value::Double(number) if number.is_finite() => {
                Scalar::Number(self.spelt().unwrap_or_default())
            }
            Value::Float(number) | Value::Double(number) => Scalar::Float(number),
            _ => self.spelt().map_or(Scalar::Null, Scalar::Text),
        })
    }

    #[inline]
    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        match (self.next, want) {
            // In a String it is the text `NaN`, and no null.
            (Value::Double(number), Want::Other) if number.is_nan() => Ok(Scalar::Text(b"NaN")),
            _ => self.scalar(),
        }
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        let mut text = Vec::new();
        match self.next {
            Value::Items(_) | Value::Entries { .. } => self.write_json(&mut text)?,
            _ => match self.spelt() {
                Some(spelt) => text.extend(spelt),
                None => json_text::write_unquoted(self, &mut text)?,
            },
        }
        self.scratch = text;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        Ok(())
    }

    #[inline]
    fn enter(&mut self) -> Result<(), Malformed> {
        let start = self.entries.len();
        let frame = match self.next {
            _ if self.frames.len() >= MAX_DEPTH as usize => return Err(Malformed::TooDeep),
            Value::Object { message, fields } => {
                if message.is_none() {
                    self.index_row();
                }
                Frame::Object { message, fields }
            }
            Value::Entries { list, number } => {
                if list == self.resource.attributes && !self.resource.sorted.is_empty() {
                    self.entries.extend_from_slice(&self.resource.sorted);
                } else {
                    attributes::push_sorted(&self.body, list, number, &mut self.entries)?;
                }
                Frame::Entries { start, next: start }
            }
            Value::Paths { list, number } => {
                self.paths = attributes::leaf_paths(&self.body, list, number)?;
                Frame::Paths(0)
            }
            Value::Numbers { list, number, of } => {
                Frame::Numbers { list, number, of, packed: Extent::default() }
            }
            Value::Objects { list, number, fields } => Frame::Objects { list, number, fields },
            Value::Items(list) => Frame::Items(list),
            _ => Frame::Items(Extent::default()),
        };
        self.frames.push(frame);
        Ok(())
    }

    #[inline]
    fn next_item(&mut self) -> Result<bool, Malformed> {
        let body = &*self.body;
        let item = match self.frames.last_mut() {
            Some(Frame::Items(list)) => {
                list.take_next(body, 1).map(|it| Value::of_any(body, it.found.content()))
            }
            Some(Frame::Objects { list, number, fields }) => {
                let item = list.take_next(body, *number);
                item.map(|it| Value::Object { message: Some(it.found.content()), fields })
            }
            Some(Frame::Paths(next)) => {
                *next += 1;
                (*next <= self.paths.len()).then_some(Value::Path(*next - 1))
            }
            Some(Frame::Numbers { list, number, of, packed }) => {
                take_number(body, list, *number, *of, packed).map(|bits| match of {
                    NumberType::Double => Value::Float(f64::from_bits(bits)),
                    _ => Value::UInt(bits),
                })
            }
            _ => None,
        };
        match item {
            Some(item) => self.next = item,
            None => self.leave(),
        }
        Ok(item.is_some())
    }

    #[inline(always)]
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if let Some(Frame::Entries { next, .. }) = self.frames.last_mut()
            && let Some(&Entry { key, value }) = self.entries.get(*next)
        {
            *next += 1;
            self.next = Value::of_any(&self.body, value);
            return Ok(Some(&self.body[key.range()]));
        }
        let name = self.take_field(|_| true);
        if name.is_none() {
            self.leave();
        }
        Ok(name.map(str::as_bytes))
    }

    #[inline(always)]
    fn mark(&self) -> OtlpMark {
        OtlpMark {
            next: self.next,
            frames: self.frames.len() as u32,
            entries: self.entries.len() as u32,
        }
    }

    #[inline(always)]
    fn rewind(&mut self, mark: OtlpMark) {
        self.next = mark.next;
        self.frames.truncate(mark.frames as usize);
        self.entries.truncate(mark.entries as usize);
    }

    #[inline(always)]
    fn key_is(&mut self, key: &KnownKey) -> bool {
        self.take_field(|field| key.quoted.is(field.spelling)).is_some()
    }

    #[inline(always)]
    fn leave_map(&mut self) -> bool {
        let is_done = matches!(self.frames.last(), Some(Frame::Object { fields: [], .. }));
        if is_done {
            self.frames.pop();
        }
        is_done
    }

    #[inline(always)]
    fn copy_plain_text(&mut self, out: &mut Vec<u8>) -> bool {
        if let Value::Text(text) = self.next {
            put_text_within(out, with_byte_before(&self.body, text), text.len());
            return true;
        }
        self.spelt().map(|text| put_text(out, text)).is_some()
    }

    #[inline(always)]
    fn take_text_entries(
        &mut self,
        mut put: impl FnMut((&[u8], usize), (&[u8], usize)),
    ) -> Option<Result<usize, Malformed>> {
        let Value::Entries { list, .. } = self.next else { return None };
        if list.is_empty() {
            return Some(Ok(0));
        }
        let start = self.entries.len();
        let mut take = || {
            self.enter()?;
            let count = self.entries.len() - start;
            for index in start..start + count {
                let entry = self.entries[index];
                let value = match entry.short_text(&self.body) {
                    Some(text) => (with_byte_before(&self.body, text), text.len()),
                    None => {
                        self.spell_after_a_byte(entry.value)?;
                        (&self.scratch[..], self.scratch.len() - 1)
                    }
                };
                put((with_byte_before(&self.body, entry.key), entry.key.len()), value);
            }
            self.leave();
            Ok(count)
        };
        Some(take())
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        match self.next {
            Value::Int(number) => Some(number),
            Value::UInt(number) => number.try_into().ok(),
            _ => None,
        }
    }

    #[inline(always)]
    fn float(&mut self) -> Option<f64> {
        if let Value::Float(number) = self.next { Some(number) } else { None }
    }
}

/// The rest of `body` from the byte before `text`. An absent text starts at zero, and any byte serves for it.
#[inline(always)]
fn with_byte_before(body: &[u8], text: Extent) -> &[u8] {
    &body[(text.start as usize).saturating_sub(1)..]
}

/// Takes the bits of a list's next number, from `packed` or else from the next field of `list`.
fn take_number(
    body: &[u8],
    list: &mut Extent,
    number: u32,
    of: NumberType,
    packed: &mut Extent,
) -> Option<u64> {
    while packed.is_empty() {
        let field = list.take_next(body, number)?;
        if field.wire_type != DELIMITED {
            return Some(field.found.value);
        }
        *packed = field.found.content();
    }
    match of {
        NumberType::Varint => packed.take_varint(body),
        _ => packed.take_fixed(body).map(u64::from_le_bytes),
    }
}
