//! What a text stands for. It counts as another kind only if that gives back all that it says.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::encoder::time_text::{self, ParsedTime};
use crate::reader::inference::ValueKind;
use crate::reader::{Scalar, Source, Ticks, Want};

/// A text's kind, and for a time whether it has an offset.
pub fn kind_of(text: &[u8]) -> (ValueKind, Option<bool>) {
    if let Some(time) = time_text::iso(text).or_else(|| with_month_name(text)) {
        return (kind_of_time(text, time), Some(time.offset.is_some()));
    }
    let kind = match str::from_utf8(text) {
        Ok(text) if text.len() == 36 && uuid::Uuid::try_parse(text).is_ok() => ValueKind::Uuid,
        Ok(text) if text.parse::<Ipv4Addr>().is_ok() => ValueKind::Ipv4,
        Ok(text) if text.parse::<Ipv6Addr>().is_ok() => ValueKind::Ipv6,
        _ => ValueKind::Text,
    };
    (kind, None)
}

fn with_month_name(text: &[u8]) -> Option<ParsedTime> {
    // RFC 2822 allows a comment after the time.
    time_text::with_month_name(text).filter(|_| !text.contains(&b'('))
}

fn kind_of_time(text: &[u8], ParsedTime { civil, offset }: ParsedTime) -> ValueKind {
    const DATE_LEN: usize = "2025-03-04".len();
    let day = time_text::midnight(civil.date()) / 86_400;
    let digits_in_a_row = text.split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len).max();
    let is_leap_second = text.windows(3).any(|three| three == b":60");
    let instant = offset.unwrap_or(jiff::tz::Offset::UTC).to_timestamp(civil);
    match instant {
        _ if text.len() == DATE_LEN => ValueKind::of(Scalar::Date(day)),
        Ok(instant) if digits_in_a_row <= Some(9) && !is_leap_second => {
            ValueKind::of(Scalar::Instant(Ticks { count: instant.as_second(), scale: 0 }))
        }
        _ => ValueKind::Text,
    }
}

/// The kind of the CSV cell that `source` has just given as `text`, if it is a number or a boolean.
pub fn kind_of_cell(text: &[u8], source: &mut impl Source) -> Option<ValueKind> {
    if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") {
        return Some(ValueKind::Bool);
    }
    if !text.iter().all(|byte| b"0123456789,.+-eE".contains(byte)) || has_leading_zero(text) {
        return None;
    }
    // The reader knows the file's decimal mark, and which numbers are ambiguous.
    let Ok(Scalar::Text(plain)) = source.scalar_for(Want::Float) else { return None };
    let kind = is_json_number(plain).then(|| ValueKind::of(Scalar::Number(plain)))?;
    let is_whole = !plain.iter().any(|byte| b".eE".contains(byte));
    // An id such as `12e34` is more likely than a number that is written so.
    let is_id = plain.windows(2).any(|pair| b"eE".contains(&pair[0]) && pair[1].is_ascii_digit());
    (!is_id && (!is_whole || source.scalar_for(Want::Integer).is_ok())).then_some(kind)
}

fn has_leading_zero(text: &[u8]) -> bool {
    matches!(text.strip_prefix(b"-").unwrap_or(text), [b'0', b'0'..=b'9', ..])
}

fn is_json_number(text: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Number>(text).is_ok()
}
