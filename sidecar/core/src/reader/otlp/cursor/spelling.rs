//! Writes a value as text, as the exporter spells it.

use super::OtlpReader;
use crate::reader::otlp::value::Value;
use crate::reader::otlp::wire::Extent;
use crate::reader::otlp::{OtlpError, text};
use crate::reader::{Malformed, Source};

impl OtlpReader<'_> {
    /// The next value as the exporter spells it, if it is text or an attribute's scalar.
    #[inline(always)]
    pub(super) fn spelt(&mut self) -> Option<&[u8]> {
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
    pub(super) fn spell_after_a_byte(&mut self, any: Extent) -> Result<(), Malformed> {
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
    pub(super) fn write_json(&mut self, out: &mut Vec<u8>) -> Result<(), Malformed> {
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
