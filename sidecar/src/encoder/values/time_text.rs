//! Times written as text.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

use super::digits::take_digits;

/// A time as it was written, with its offset if it had one.
#[derive(Clone, Copy)]
pub struct Written {
    pub civil: DateTime,
    pub offset: Option<Offset>,
}

/// RFC 3339 and its relatives: a space for `T`, slashes in the date, no seconds, no time, a comma
/// before the fraction, and any spelling of the offset.
#[inline(always)]
pub fn iso(text: &[u8]) -> Option<Written> {
    let (&[y0, y1, y2, y3, dash, m0, m1, again, d0, d1], rest) = text.split_first_chunk()?;
    if !matches!(dash, b'-' | b'/') || again != dash {
        return None;
    }
    let year = i16::from(two(y0, y1)?) * 100 + i16::from(two(y2, y3)?);
    let date = Date::new(year, two(m0, m1)?, two(d0, d1)?).ok()?;
    let (hour, minute, rest) = match rest {
        [] => return Some(Written { civil: date.into(), offset: None }),
        &[b'T' | b't' | b' ', h0, h1, b':', m0, m1, ref rest @ ..] => {
            (two(h0, h1)?, two(m0, m1)?, rest)
        }
        _ => return None,
    };
    let (second, (nanos, rest)) = match *rest {
        [b':', s0, s1, b'.' | b',', ref rest @ ..] => (two(s0, s1)?, fraction(rest)?),
        [b':', s0, s1, ref rest @ ..] => (two(s0, s1)?, (0, rest)),
        _ => (0, (0, rest)),
    };
    // ClickHouse has no leap seconds.
    let time = Time::new(hour, minute, if second == 60 { 59 } else { second }, nanos).ok()?;
    let offset = match rest {
        [] => None,
        b"Z" => Some(Offset::UTC),
        _ => Some(offset(rest.trim_ascii_start())?),
    };
    Some(Written { civil: date.to_datetime(time), offset })
}

#[inline(always)]
fn two(tens: u8, ones: u8) -> Option<i8> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| (tens * 10 + ones) as i8)
}

#[inline(always)]
fn fraction(text: &[u8]) -> Option<(i32, &[u8])> {
    const UNITS: [i32; 10] =
        [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (digits @ [_, ..], rest) = take_digits(text) else { return None };
    let kept = &digits[..digits.len().min(9)];
    Some((
        kept.iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0')) * UNITS[kept.len()],
        rest,
    ))
}

fn offset(text: &[u8]) -> Option<Offset> {
    let (sign, h0, h1, rest) = match text {
        b"Z" | b"z" | b"UTC" | b"GMT" => return Some(Offset::UTC),
        &[sign @ (b'+' | b'-'), h0, h1, ref rest @ ..] => (sign, h0, h1, rest),
        _ => return None,
    };
    let (minutes, rest) = match rest {
        [] => (0, rest),
        &[b':', m0, m1, ref rest @ ..] | &[m0, m1, ref rest @ ..] => (two(m0, m1)?, rest),
        _ => return None,
    };
    // After the offset, Go names the zone and Java brackets it. The offset decides.
    let named = match rest {
        [] | [b'[', .., b']'] => true,
        [b' ', name @ ..] => {
            name.iter().all(u8::is_ascii_uppercase) && !matches!(name, b"AM" | b"PM")
        }
        _ => false,
    };
    let hours = two(h0, h1)?;
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    (named && hours < 24 && minutes < 60).then_some(())?;
    Offset::from_seconds(if sign == b'-' { -seconds } else { seconds }).ok()
}

/// RFC 2822, and the time of an Apache or nginx access log.
pub fn worded(text: &[u8]) -> Option<Written> {
    if let Ok(zoned) = rfc2822::DateTimeParser::new().parse_zoned(text) {
        // The parser takes a zone name that it does not know, such as CET, for UTC.
        let zone = text.rsplit(u8::is_ascii_whitespace).next()?;
        let guessed = zoned.offset() == Offset::UTC
            && zone.iter().all(u8::is_ascii_alphabetic)
            && !matches!(&*zone.to_ascii_uppercase(), b"GMT" | b"UT" | b"UTC" | b"Z");
        return (!guessed)
            .then(|| Written { civil: zoned.datetime(), offset: Some(zoned.offset()) });
    }
    let bare = text.strip_prefix(b"[").and_then(|text| text.strip_suffix(b"]")).unwrap_or(text);
    formatted("%d/%b/%Y:%H:%M:%S %z", bare)
}

/// Text in a `strftime` format.
pub fn formatted(format: &str, text: &[u8]) -> Option<Written> {
    let parts = strtime::parse(format, text).ok()?;
    if let Some(instant) = parts.timestamp() {
        return Some(Written {
            civil: Offset::UTC.to_datetime(instant),
            offset: Some(Offset::UTC),
        });
    }
    let offset = match parts.iana_time_zone() {
        Some(_) => Some(parts.to_zoned().ok()?.offset()),
        None => parts.offset(),
    };
    Some(Written { civil: parts.to_datetime().ok()?, offset })
}
