//! Writes single values in the RowBinary format.

use super::variant::{MemberRow, VariantColumn, VariantKind};
use super::{Column, Ends};
use crate::schema::Type;
use crate::schema::varint::put_varint;

impl Column {
    /// Appends one row's value. A JSON value is written as a string, so the INSERT must have the
    /// setting that makes the server expect one.
    pub fn write_row(&self, row: usize, out: &mut Vec<u8>) {
        let put_len = |ends: &Ends, out: &mut Vec<u8>| {
            let items = ends.span(row..row + 1);
            put_varint(out, items.len());
            items
        };
        match self {
            Self::Fixed { rule, bytes, .. } => {
                out.extend(&bytes[row * rule.width()..][..rule.width()])
            }
            Self::Text { bytes, ends, .. } => out.extend(&bytes[ends.span(row..row + 1)]),
            Self::Json(json) => out.extend(&json.bytes[json.ends.span(row..row + 1)]),
            Self::Nullable { nulls, values } => {
                out.push(nulls[row]);
                if nulls[row] == 0 {
                    values.write_row(row, out);
                }
            }
            Self::Array { ends, items } => {
                for item in put_len(ends, out) {
                    items.write_row(item, out);
                }
            }
            Self::Vector { dimension, items } => {
                put_varint(out, *dimension);
                for item in row * dimension..(row + 1) * dimension {
                    items.write_row(item, out);
                }
            }
            Self::Map { ends, keys, values } => {
                for entry in put_len(ends, out) {
                    keys.write_row(entry, out);
                    values.write_row(entry, out);
                }
            }
            Self::Tuple(tuple) => {
                for element in &tuple.elements {
                    element.write_row(row, out);
                }
            }
            Self::Variant(variant) => variant.write_row(row, out),
        }
    }
}

impl VariantColumn {
    pub(super) fn write_row(&self, row: usize, out: &mut Vec<u8>) {
        let location = self.locate(row);
        match self.kind {
            VariantKind::Dynamic { .. } => location
                .map_or(&Type::Nothing, |MemberRow { member, .. }| &self.types[member])
                .write_code(out),
            _ => out.push(location.map_or(u8::MAX, |MemberRow { member, .. }| member as u8)),
        }
        if let Some(MemberRow { member, position }) = location {
            self.members[member].write_row(position, out);
        }
    }
}
