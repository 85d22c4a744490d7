//! Single values in the RowBinary format.

use super::variant::{Kind, Variant};
use super::{Column, Ends};
use crate::schema::Type;
use crate::schema::varint::put_varint;

impl Column {
    /// Appends one row's value. A JSON is written as a string, which a setting tells the server.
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
            Self::Text { bytes, ends } => out.extend(&bytes[ends.span(row..row + 1)]),
            Self::Json(json) => out.extend(&json.bytes[json.ends.span(row..row + 1)]),
            Self::Nullable { nulls, values } => {
                out.push(nulls[row]);
                if nulls[row] == 0 {
                    values.write_row(row, out);
                }
            }
            Self::Array { ends, items } => {
                put_len(ends, out).for_each(|item| items.write_row(item, out))
            }
            Self::Vector { dimension, items } => {
                put_varint(out, *dimension);
                (row * dimension..(row + 1) * dimension)
                    .for_each(|item| items.write_row(item, out));
            }
            Self::Map { ends, keys, values } => {
                for entry in put_len(ends, out) {
                    keys.write_row(entry, out);
                    values.write_row(entry, out);
                }
            }
            Self::Tuple(tuple) => {
                tuple.elements.iter().for_each(|element| element.write_row(row, out))
            }
            Self::Variant(variant) => variant.write_row(row, out),
        }
    }
}

impl Variant {
    pub(super) fn write_row(&self, row: usize, out: &mut Vec<u8>) {
        let at = self.at(row);
        match self.kind {
            Kind::Dynamic { .. } => {
                at.map_or(&Type::Nothing, |(member, _)| &self.types[member]).write_code(out)
            }
            _ => out.push(at.map_or(u8::MAX, |(member, _)| member as u8)),
        }
        if let Some((member, place)) = at {
            self.members[member].write_row(place, out);
        }
    }
}
