//! Writes a stored value as JSON that reads back as the same value.

use std::ops::Range;

use super::variant::{MemberRow, VariantKind};
use super::{Column, text_at};
use crate::encoder::values;
use crate::reader::json_text;

impl Column {
    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Fixed { rule, bytes, value_type, .. } => {
                values::write_json(value_type, &bytes[row * rule.width()..][..rule.width()], out)
            }
            Self::Text { bytes, ends, .. } => {
                json_text::write_string(text_at(bytes, ends, row), out)
            }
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
                    // A JSON key must be a string, so any other key is quoted.
                    if out[start] != b'"' {
                        json_text::write_string(&out.split_off(start), out);
                    }
                    out.push(b':');
                    values.write_json(entry, out);
                })
            }
            Self::Tuple(tuple) => {
                let brackets = if tuple.names.is_empty() { b"[]" } else { b"{}" };
                join(brackets, 0..tuple.elements.len(), out, |index, out| {
                    if let Some(name) = tuple.names.get(index) {
                        json_text::write_string(name.as_bytes(), out);
                        out.push(b':');
                    }
                    tuple.elements[index].write_json(row, out);
                })
            }
            Self::Variant(variant) => match (variant.locate(row), &variant.kind) {
                (None, _) => out.extend(b"null"),
                (Some(MemberRow { member, position }), VariantKind::Geometry) => {
                    let shape = &variant.types[member];
                    out.extend(format!(r#"{{"type":"{shape}","coordinates":"#).bytes());
                    variant.members[member].write_json(position, out);
                    out.push(b'}');
                }
                (Some(MemberRow { member, position }), _) => {
                    variant.members[member].write_json(position, out)
                }
            },
        }
    }
}

/// Calls `write` for each of `parts`, with commas between them and brackets around them.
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
