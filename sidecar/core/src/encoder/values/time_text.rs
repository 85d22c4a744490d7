//! Times written as text.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

/// A time as it was written, with its offset if it had one.
#[derive(Clone, Copy)]
pub struct Written {
    pub civil: DateTime,
    pub offset: Option<Offset>,
}

/// The seconds since 1970, and the nanoseconds, of a time in the form that programs write most:
/// `2026-02-25T06:00:00Z`, with or without a fraction. It checks eight characters at a time.
#[inline(always)]
pub fn utc(text: &[u8]) -> Option<(i64, u32)> {
    let (head, [tail @ .., b'Z']) = text.split_first_chunk::<19>()? else { return None };
    let [century, _, year, _, _, month, ..] = pairs(head.first_chunk()?, b"0000-00-")?;
    let [day, ..] = pairs(head[8..].first_chunk()?, b"00T00:00")?;
    let [hour, _, _, minute, _, _, second, _] = pairs(head.last_chunk()?, b"00:00:00")?;
    let (nanos, []) = (match tail {
        [b'.', digits @ ..] => fraction(digits)?,
        _ => (0, tail),
    }) else {
        return None;
    };
    let date =
        Date::new(i16::from(century) * 100 + i16::from(year), month as i8, day as i8).ok()?;
    let clock = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
    (hour < 24 && minute < 60 && second < 60).then(|| (midnight(date) + clock, nanos as u32))
}

/// The number of two digits that begins at each place, if `text` has digits where `form` has zeros
/// and is the same elsewhere.
#[inline(always)]
fn pairs(text: &[u8; 8], form: &[u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*form);
    let slack = u64::from_le_bytes(form.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let fits = (digits.wrapping_add(slack) | digits) & u64::from_le_bytes([0x80; 8]) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

/// When a day begins in UTC, in seconds since 1970.
#[inline(always)]
pub fn midnight(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs()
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
    let (mut sum, mut kept, mut rest) = (0, 0, text);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        if kept < 9 {
            (sum, kept) = (sum * 10 + i32::from(digit - b'0'), kept + 1);
        }
        rest = after;
    }
    (kept > 0).then_some((sum * UNITS[kept], rest))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_utc_reads_as_jiff_reads_it() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(9), 0);
        for _ in 0..50_000 {
            let fraction = &".1234567891"[..random.usize(..11)];
            let mut text = format!("2024-02-29T23:59:59{fraction}Z").into_bytes();
            for _ in 0..random.u8(..3) {
                let at = random.usize(..text.len());
                text[at] = *random.choice(b"01234567890123456789-/:;T. Z\xb0").unwrap();
            }
            if let Some((seconds, nanos)) = utc(&text) {
                let expected: jiff::Timestamp = str::from_utf8(&text).unwrap().parse().unwrap();
                let found = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
                assert_eq!(found, expected.as_nanosecond(), "{}", text.escape_ascii());
                taken += 1;
            }
        }
        assert!(taken > 15_000);
    }
}
