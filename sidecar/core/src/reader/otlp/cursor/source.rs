//! Offers the values of the current record to the columns.

use super::{Frame, OtlpMark, OtlpReader};
use crate::reader::otlp::attributes::{self, Entry};
use crate::reader::otlp::fields::NumberType;
use crate::reader::otlp::value::Value;
use crate::reader::otlp::wire::{DELIMITED, Extent};
use crate::reader::{
    KnownKey, MAX_DEPTH, Malformed, Scalar, Shape, Source, Ticks, Want, json_text,
};
use crate::schema::varint::{put_text, put_text_within};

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
