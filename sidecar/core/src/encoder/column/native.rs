//! Columns in the Native format.

use std::io::{self, Write};
use std::ops::Range;

use super::variant::{Kind, Variant};
use super::{Column, Ends};
use crate::schema::Type;
use crate::schema::varint::{put_text, put_varint};

/// Where a Dynamic keeps the values of types that have no column of their own, each after its code.
const SHARED: &str = "SharedVariant";

impl Column {
    /// Writes what follows a column's name and type in a Native block.
    pub fn write_native(&self, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
        let mut prefix = Vec::new();
        put_prefix(self, &mut prefix);
        out.write_all(&prefix)?;
        write_data(self, rows, out)
    }
}

/// The versions and modes of a column's parts, which all come before its data.
fn put_prefix(column: &Column, out: &mut Vec<u8>) {
    match column {
        Column::Fixed { .. } | Column::Text { .. } | Column::Vector { .. } => {}
        Column::Json(_) => out.extend(1_u64.to_le_bytes()),
        Column::Nullable { values: inner, .. } | Column::Array { items: inner, .. } => {
            put_prefix(inner, out)
        }
        Column::Map { keys, values, .. } => [keys, values].iter().for_each(|c| put_prefix(c, out)),
        Column::Tuple(tuple) => tuple.elements.iter().for_each(|element| put_prefix(element, out)),
        Column::Variant(variant) => {
            let streams = streams(variant);
            let own = || streams.iter().flatten();
            if let Kind::Dynamic { .. } = variant.kind {
                out.extend(1_u64.to_le_bytes());
                put_varint(out, own().count());
                put_varint(out, own().count());
                own().for_each(|&member| put_text(out, variant.types[member].to_string()));
            }
            out.extend(0_u64.to_le_bytes());
            own().for_each(|&member| put_prefix(&variant.members[member], out));
        }
    }
}

/// The member that each discriminator stands for, or `None` for the shared one.
fn streams(variant: &Variant) -> Vec<Option<usize>> {
    let members = 0..variant.members.len();
    let Kind::Dynamic { max_types, .. } = variant.kind else { return members.map(Some).collect() };
    // The server sorts by its own spelling, which may quote a Tuple's names otherwise than we do.
    let spelt_alike = |of: &Type| !of.holds(&|of| matches!(of, Type::Tuple(_) | Type::Enum { .. }));
    let own =
        members.filter(|&at| variant.members[at].len() > 0 && spelt_alike(&variant.types[at]));
    let mut streams: Vec<_> = own.take(max_types.into()).map(Some).chain([None]).collect();
    streams.sort_by_cached_key(|at| at.map_or(SHARED.into(), |at| variant.types[at].to_string()));
    streams
}

fn write_data(column: &Column, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let write_ends = |ends: &Ends, out: &mut dyn Write| {
        let words: Vec<_> =
            ends.rebased(rows.clone()).map(|end| (end as u64).to_le_bytes()).collect();
        out.write_all(words.as_flattened()).map(|()| ends.span(rows.clone()))
    };
    match column {
        Column::Fixed { rule, bytes, .. } => {
            out.write_all(&bytes[rows.start * rule.width()..rows.end * rule.width()])
        }
        Column::Text { bytes, ends } => out.write_all(&bytes[ends.span(rows)]),
        Column::Json(json) => out.write_all(&json.bytes[json.ends.span(rows)]),
        Column::Nullable { nulls, values } => {
            out.write_all(&nulls[rows.clone()])?;
            write_data(values, rows, out)
        }
        Column::Array { ends, items } => write_data(items, write_ends(ends, out)?, out),
        Column::Map { ends, keys, values } => {
            let entries = write_ends(ends, out)?;
            write_data(keys, entries.clone(), out)?;
            write_data(values, entries, out)
        }
        Column::Tuple(tuple) if tuple.elements.is_empty() => out.write_all(&vec![b'0'; rows.len()]),
        Column::Tuple(tuple) => {
            tuple.elements.iter().try_for_each(|element| write_data(element, rows.clone(), out))
        }
        Column::Variant(variant) => write_variant(variant, rows, out),
        Column::Vector { .. } => Err(io::Error::other("a QBit is not written as Native")),
    }
}

fn write_variant(variant: &Variant, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let streams = streams(variant);
    let mut stream_of =
        vec![streams.iter().take_while(|at| at.is_some()).count(); variant.members.len()];
    for (stream, member) in streams.iter().enumerate() {
        member.iter().for_each(|&member| stream_of[member] = stream);
    }
    let (mut spans, mut shared, mut value) = (vec![0..0; streams.len()], Vec::new(), Vec::new());
    let discriminator = |row| {
        let Some((member, place)) = variant.at(row) else { return u8::MAX };
        let stream = stream_of[member];
        if streams[stream].is_some() {
            let span = &mut spans[stream];
            *span = if span.end == 0 { place } else { span.start }..place + 1;
        } else {
            value.clear();
            variant.write_row(row, &mut value);
            put_text(&mut shared, &value);
        }
        stream as u8
    };
    out.write_all(&rows.map(discriminator).collect::<Vec<_>>())?;
    streams.iter().zip(spans).try_for_each(|(member, span)| match member {
        Some(member) => write_data(&variant.members[*member], span, out),
        None => out.write_all(&shared),
    })
}
