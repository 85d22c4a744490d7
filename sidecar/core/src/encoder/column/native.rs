//! Writes columns in the Native format.

use std::io::{self, Write};
use std::ops::Range;

use super::variant::{MemberRow, VariantColumn, VariantKind};
use super::{Column, Ends, dictionary};
use crate::schema::Type;
use crate::schema::varint::{put_text, put_varint};

/// The stream in which a Dynamic keeps the values whose types have no stream of their own. Each
/// value follows its type's binary code.
const SHARED_VARIANT: &str = "SharedVariant";

impl Column {
    /// Writes what follows a column's name and type in a Native block. `sent_as` is that type, which
    /// says where a LowCardinality is.
    pub fn write_native(
        &self,
        sent_as: &Type,
        rows: Range<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut prefix = Vec::new();
        put_prefix(self, Some(sent_as), &mut prefix);
        out.write_all(&prefix)?;
        write_data(self, Some(sent_as), rows, out)
    }
}

/// The type of a container's part. `None` within a Variant, where nothing is LowCardinality.
fn part(sent_as: Option<&Type>, index: usize) -> Option<&Type> {
    sent_as?.parts().get(index).copied()
}

/// Writes the serialization versions and modes of a column's parts, which all come before its data.
fn put_prefix(column: &Column, sent_as: Option<&Type>, out: &mut Vec<u8>) {
    if let Some(Type::LowCardinality(_)) = sent_as {
        return out.extend(dictionary::VERSION.to_le_bytes());
    }
    match column {
        Column::Fixed { .. } | Column::Text { .. } | Column::Vector { .. } => {}
        // Version 1 means that the values are sent as strings.
        Column::Json(_) => out.extend(1_u64.to_le_bytes()),
        Column::Nullable { values: inner, .. } | Column::Array { items: inner, .. } => {
            put_prefix(inner, part(sent_as, 0), out)
        }
        Column::Map { keys, values, .. } => {
            put_prefix(keys, part(sent_as, 0), out);
            put_prefix(values, part(sent_as, 1), out);
        }
        Column::Tuple(tuple) => {
            for (index, element) in tuple.elements.iter().enumerate() {
                put_prefix(element, part(sent_as, index), out);
            }
        }
        Column::Variant(variant) => {
            let streams = streams(variant);
            let separate = || streams.iter().flatten();
            if let VariantKind::Dynamic { .. } = variant.kind {
                // The version, the limit on types, the number of types, and their names.
                out.extend(1_u64.to_le_bytes());
                put_varint(out, separate().count());
                put_varint(out, separate().count());
                for &member in separate() {
                    put_text(out, variant.types[member].to_string());
                }
            }
            // Mode 0 has one discriminator for each row.
            out.extend(0_u64.to_le_bytes());
            for &member in separate() {
                put_prefix(&variant.members[member], None, out);
            }
        }
    }
}

/// The member that each discriminator stands for, or `None` for a Dynamic's shared stream.
fn streams(variant: &VariantColumn) -> Vec<Option<usize>> {
    let members = 0..variant.members.len();
    let VariantKind::Dynamic { max_types, .. } = variant.kind else {
        return members.map(Some).collect();
    };
    // The server sorts the streams by its own spelling of their types, which may quote names
    // differently from ours. Types with names therefore go in the shared stream.
    let has_one_spelling = |value_type: &Type| {
        !value_type.holds(&|value_type| matches!(value_type, Type::Tuple(_) | Type::Enum { .. }))
    };
    let separate = members.filter(|&member| {
        variant.members[member].len() > 0 && has_one_spelling(&variant.types[member])
    });
    let mut streams: Vec<_> = separate.take(max_types.into()).map(Some).chain([None]).collect();
    streams.sort_by_cached_key(|member| {
        member.map_or(SHARED_VARIANT.into(), |member| variant.types[member].to_string())
    });
    streams
}

fn write_data(
    column: &Column,
    sent_as: Option<&Type>,
    rows: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(Type::LowCardinality(_)) = sent_as {
        return dictionary::write(column, rows, out);
    }
    // Writes the rows' offsets, and returns the range of their items.
    let write_ends = |ends: &Ends, out: &mut dyn Write| {
        let words: Vec<_> =
            ends.rebased(rows.clone()).map(|end| (end as u64).to_le_bytes()).collect();
        out.write_all(words.as_flattened()).map(|()| ends.span(rows.clone()))
    };
    match column {
        Column::Fixed { rule, bytes, .. } => {
            out.write_all(&bytes[rows.start * rule.width()..rows.end * rule.width()])
        }
        Column::Text { bytes, ends, .. } => out.write_all(&bytes[ends.span(rows)]),
        Column::Json(json) => out.write_all(&json.bytes[json.ends.span(rows)]),
        Column::Nullable { nulls, values } => {
            out.write_all(&nulls[rows.clone()])?;
            write_data(values, part(sent_as, 0), rows, out)
        }
        Column::Array { ends, items } => {
            write_data(items, part(sent_as, 0), write_ends(ends, out)?, out)
        }
        Column::Map { ends, keys, values } => {
            let entries = write_ends(ends, out)?;
            write_data(keys, part(sent_as, 0), entries.clone(), out)?;
            write_data(values, part(sent_as, 1), entries, out)
        }
        Column::Tuple(tuple) if tuple.elements.is_empty() => out.write_all(&vec![b'0'; rows.len()]),
        Column::Tuple(tuple) => {
            for (index, element) in tuple.elements.iter().enumerate() {
                write_data(element, part(sent_as, index), rows.clone(), out)?;
            }
            Ok(())
        }
        Column::Variant(variant) => write_variant(variant, rows, out),
        Column::Vector { .. } => Err(io::Error::other("a QBit is not written as Native")),
    }
}

fn write_variant(
    variant: &VariantColumn,
    rows: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let streams = streams(variant);
    let shared_stream = streams.iter().take_while(|member| member.is_some()).count();
    let mut stream_of = vec![shared_stream; variant.members.len()];
    for (stream, member) in streams.iter().enumerate() {
        if let Some(member) = *member {
            stream_of[member] = stream;
        }
    }
    // For each stream, the rows of its member that belong to `rows`.
    let mut spans = vec![0..0; streams.len()];
    let mut shared = Vec::new();
    let mut value = Vec::new();
    let discriminator = |row| {
        let Some(MemberRow { member, position }) = variant.locate(row) else { return u8::MAX };
        let stream = stream_of[member];
        if streams[stream].is_some() {
            let span = &mut spans[stream];
            let start = if span.end == 0 { position } else { span.start };
            *span = start..position + 1;
        } else {
            value.clear();
            variant.write_row(row, &mut value);
            put_text(&mut shared, &value);
        }
        stream as u8
    };
    out.write_all(&rows.map(discriminator).collect::<Vec<_>>())?;
    for (member, span) in streams.iter().zip(spans) {
        match member {
            Some(member) => write_data(&variant.members[*member], None, span, out)?,
            None => out.write_all(&shared)?,
        }
    }
    Ok(())
}
