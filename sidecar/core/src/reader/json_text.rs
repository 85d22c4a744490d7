//! Writes any reader's value as JSON text.

use std::io::Write;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Malformed, Scalar, Shape, Source, Ticks};
use crate::growth;

/// Takes the next value and appends what [`Source::text`] gives for it.
pub fn write_unquoted(source: &mut impl Source, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match source.shape() {
        Shape::Null | Shape::Scalar => write_bare(source.scalar()?, out),
        Shape::List | Shape::Map => write(source, out)?,
    }
    Ok(())
}

/// Takes the next value and appends it as JSON. Bytes that are not UTF-8 stay as they are.
///
/// A binary value can make many times its size in text. So members count against the record's limit on
/// growth, and past it they are left out. The row is rejected at its end then.
pub fn write(source: &mut impl Source, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let start = out.len();
    let shape = source.shape();
    // A comma goes before every member but the first, which follows the opening bracket.
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > start + 1).then_some(b','));
    match shape {
        Shape::Null | Shape::Scalar => write_scalar(source.scalar()?, out),
        Shape::List => {
            source.enter()?;
            out.push(b'[');
            while source.next_item()? {
                let item_start = out.len();
                separate(out);
                write_member(source, item_start, out)?;
            }
            out.push(b']');
        }
        Shape::Map => {
            source.enter()?;
            out.push(b'{');
            while let Some(key) = source.next_key()? {
                let key_start = out.len();
                separate(out);
                write_string(key, out);
                out.push(b':');
                write_member(source, key_start, out)?;
            }
            out.push(b'}');
        }
    }
    Ok(())
}

/// Appends the value of the member whose text starts at `start`, and counts that text.
fn write_member(
    source: &mut impl Source,
    start: usize,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let value_start = out.len();
    let counts_itself = matches!(source.shape(), Shape::List | Shape::Map);
    write(source, out)?;
    let counted_end = if counts_itself { value_start + 2 } else { out.len() };
    if !growth::try_take(counted_end - start) {
        out.truncate(start);
    }
    Ok(())
}

/// Appends a scalar as JSON. Times, NaN and the infinities have no JSON form, so they are quoted.
pub fn write_scalar(value: Scalar, out: &mut Vec<u8>) {
    match value {
        Scalar::Text(text) | Scalar::Bytes(text) => write_string(text, out),
        Scalar::Float(number) if !number.is_finite() => write_quoted(value, out),
        Scalar::Float32(number) if !number.is_finite() => write_quoted(value, out),
        Scalar::Date(_) | Scalar::Instant(_) | Scalar::Clock(_) => write_quoted(value, out),
        _ => write_bare(value, out),
    }
}

fn write_quoted(value: Scalar, out: &mut Vec<u8>) {
    out.push(b'"');
    write_bare(value, out);
    out.push(b'"');
}

/// Appends a scalar without quotes. A time beyond the calendar is written as its count.
pub fn write_bare(value: Scalar, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = match value {
        Scalar::Null => write!(out, "null"),
        Scalar::Bool(flag) => write!(out, "{flag}"),
        Scalar::Int(number) | Scalar::Unitless(number) => write!(out, "{number}"),
        Scalar::UInt(number) => write!(out, "{number}"),
        Scalar::Float(number) => write!(out, "{number:?}"),
        Scalar::Float32(number) => write!(out, "{number:?}"),
        Scalar::Number(text) | Scalar::Text(text) | Scalar::Bytes(text) => out.write_all(text),
        Scalar::Date(days) => {
            let span = jiff::Span::new().try_days(days);
            match span.and_then(|span| Date::constant(1970, 1, 1).checked_add(span)) {
                Ok(date) => write!(out, "{date}"),
                Err(_) => write!(out, "{days}"),
            }
        }
        Scalar::Instant(ticks) => match ticks.civil_in(&TimeZone::UTC) {
            Some(civil) => write!(out, "{civil}Z"),
            None => write!(out, "{}", ticks.count),
        },
        Scalar::Clock(ticks) => write_clock(ticks, out),
    };
}

fn write_clock(Ticks { count, scale }: Ticks, out: &mut Vec<u8>) -> std::io::Result<()> {
    let sign = if count < 0 { "-" } else { "" };
    let per_second = 10_u64.pow(scale.min(9).into());
    let seconds = count.unsigned_abs() / per_second;
    let fraction = count.unsigned_abs() % per_second;
    write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction > 0 {
        write!(out, ".{fraction:0width$}", width = scale.into())?;
    }
    Ok(())
}

/// Appends `text` as a JSON string, with its quotes and escapes.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            ..0x20 => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
