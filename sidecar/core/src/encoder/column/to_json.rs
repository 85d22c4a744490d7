//! A stored value as JSON, which reads back as the same value.

use std::ops::Range;

use super::variant::Kind;
use super::{Column, text_at};
use crate::reader::json_text;

impl Column {
    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Fixed { rule, bytes, of } => crate::encoder::values::write_json(
                of,
                &bytes[row * rule.width()..][..rule.width()],
                out,
            ),
            Self::Text { bytes, ends } => json_text::write_string(text_at(bytes, ends, row), out),
            Self::Json(json) => out.extend(text_at(&json.bytes, &json.ends, row)),
            Self::Nullable { nulls, .. } if nulls[row] == 1 => out.extend(b"null"),
            Self::Nullable { values, .. } => values.write_json(row, out),
            Self::Array { ends, items } => {
                join(b"[]", ends.span(row..row + 1), out, |item, out| items.write_json(item, out))
            }
            Self::Vector { dimension, items } => {
                let span = row * dimension..(row + 1) * dimension;
                join(b"[]", span, out, |item, out| items.write_json(item, out))
            }
            Self::Map { ends, keys, values } => {
                join(b"{}", ends.span(row..row + 1), out, |entry, out| {
                    let start = out.len();
                    keys.write_json(entry, out);
                    if out[start] != b'"' {
                        json_text::write_string(&out.split_off(start), out);
                    }
                    out.push(b':');
                    values.write_json(entry, out);
                })
            }
            Self::Tuple(tuple) => {
                let brackets = if tuple.names.is_empty() { b"[]" } else { b"{}" };
                join(brackets, 0..tuple.elements.len(), out, |at, out| {
                    if let Some(name) = tuple.names.get(at) {
                        json_text::write_string(name.as_bytes(), out);
                        out.push(b':');
                    }
                    tuple.elements[at].write_json(row, out);
                })
            }
            Self::Variant(variant) => match (variant.at(row), &variant.kind) {
                (None, _) => out.extend(b"null"),
                (Some((member, place)), Kind::Geometry) => {
                    let shape = &variant.types[member];
                    out.extend(format!(r#"{{"type":"{shape}","coordinates":"#).bytes());
                    variant.members[member].write_json(place, out);
                    out.push(b'}');
                }
                (Some((member, place)), _) => variant.members[member].write_json(place, out),
            },
        }
    }
}

fn join(
    &[open, close]: &[u8; 2],
    parts: Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(open);
    for part in parts.clone() {
        out.extend((part > parts.start).then_some(b','));
        write(part, out);
    }
    out.push(close);
}
