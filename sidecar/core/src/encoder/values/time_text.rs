//! Parses times that are written as text.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

use super::digits::take_digits;

/// A time as it was written, with its offset if it had one.
#[derive(Clone, Copy)]
pub struct ParsedTime {
    pub civil: DateTime,
    pub offset: Option<Offset>,
}

/// Parses the form that programs write most, `2026-02-25T06:00:00Z` with or without a fraction,
/// into seconds since 1970 and nanoseconds. It checks eight characters at a time.
#[inline(always)]
pub fn utc(text: &[u8]) -> Option<(i64, u32)> {
    let (head, [tail @ .., b'Z']) = text.split_first_chunk::<19>()? else { return None };
    let [century, _, year, _, _, month, ..] = digit_pairs(head.first_chunk()?, b"0000-00-")?;
    let [day, ..] = digit_pairs(head[8..].first_chunk()?, b"00T00:00")?;
    let [hour, _, _, minute, _, _, second, _] = digit_pairs(head.last_chunk()?, b"00:00:00")?;
    let (nanos, rest) = match tail {
        [b'.', digits @ ..] => fraction(digits)?,
        _ => (0, tail),
    };
    if !rest.is_empty() {
        return None;
    }
    let date =
        Date::new(i16::from(century) * 100 + i16::from(year), month as i8, day as i8).ok()?;
    let clock = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
    (hour < 24 && minute < 60 && second < 60).then(|| (midnight(date) + clock, nanos as u32))
}

/// Gives the two-digit number that begins at each position of `text`. `None` unless `text` has a
/// digit wherever `pattern` has a zero, and equals `pattern` elsewhere.
#[inline(always)]
fn digit_pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);
    // Adding the slack sets a byte's top bit if it is over 9 for a digit, or over 0 elsewhere.
    let slack = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let fits = (digits.wrapping_add(slack) | digits) & u64::from_le_bytes([0x80; 8]) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

/// When a day begins in UTC, in seconds since 1970.
#[inline(always)]
pub fn midnight(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs()
}

/// Parses RFC 3339 and its relatives: a space for `T`, slashes in the date, no seconds, no time, a
/// comma before the fraction, and any spelling of the offset.
#[inline(always)]
pub fn iso(text: &[u8]) -> Option<ParsedTime> {
    let (&[y0, y1, y2, y3, dash, m0, m1, second_dash, d0, d1], rest) = text.split_first_chunk()?;
    if !matches!(dash, b'-' | b'/') || second_dash != dash {
        return None;
    }
    let year = i16::from(two_digits(y0, y1)?) * 100 + i16::from(two_digits(y2, y3)?);
    let date = Date::new(year, two_digits(m0, m1)?, two_digits(d0, d1)?).ok()?;
    let (hour, minute, rest) = match rest {
        [] => return Some(ParsedTime { civil: date.into(), offset: None }),
        &[b'T' | b't' | b' ', h0, h1, b':', m0, m1, ref rest @ ..] => {
            (two_digits(h0, h1)?, two_digits(m0, m1)?, rest)
        }
        _ => return None,
    };
    let (second, (nanos, rest)) = match *rest {
        [b':', s0, s1, b'.' | b',', ref rest @ ..] => (two_digits(s0, s1)?, fraction(rest)?),
        [b':', s0, s1, ref rest @ ..] => (two_digits(s0, s1)?, (0, rest)),
        _ => (0, (0, rest)),
    };
    // ClickHouse has no leap seconds.
    let time = Time::new(hour, minute, if second == 60 { 59 } else { second }, nanos).ok()?;
    let offset = match rest {
        [] => None,
        b"Z" => Some(Offset::UTC),
        _ => Some(offset(rest.trim_ascii_start())?),
    };
    Some(ParsedTime { civil: date.to_datetime(time), offset })
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    let tens = tens.wrapping_sub(b'0');
    let ones = ones.wrapping_sub(b'0');
    (tens < 10 && ones < 10).then(|| (tens * 10 + ones) as i8)
}

/// Parses the digits after a decimal point into nanoseconds, and returns the text that follows.
/// Digits after the ninth are dropped.
#[inline(always)]
fn fraction(text: &[u8]) -> Option<(i32, &[u8])> {
    const UNITS: [i32; 10] =
        [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let mut sum = 0;
    let mut kept = 0;
    let mut rest = text;
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        if kept < 9 {
            sum = sum * 10 + i32::from(digit - b'0');
            kept += 1;
        }
        rest = after;
    }
    (kept > 0).then_some((sum * UNITS[kept], rest))
}

fn offset(text: &[u8]) -> Option<Offset> {
    let (sign, h0, h1, rest) = match text {
        b"UTC" | b"GMT" => return Some(Offset::UTC),
        [b'Z' | b'z', rest @ ..] => return is_zone_name(rest).then_some(Offset::UTC),
        &[sign @ (b'+' | b'-'), h0, h1, ref rest @ ..] => (sign, h0, h1, rest),
        _ => return None,
    };
    let (minutes, rest) = match rest {
        &[b':', m0, m1, ref rest @ ..] | &[m0 @ b'0'..=b'9', m1, ref rest @ ..] => {
            (two_digits(m0, m1)?, rest)
        }
        _ => (0, rest),
    };
    // Postgres gives the seconds of a zone's mean solar time.
    let (seconds, rest) = match rest {
        &[b':', s0, s1, ref rest @ ..] => (two_digits(s0, s1)?, rest),
        _ => (0, rest),
    };
    let hours = two_digits(h0, h1)?;
    if !(is_zone_name(rest) && hours < 24 && minutes < 60 && seconds < 60) {
        return None;
    }
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60 + i32::from(seconds);
    Offset::from_seconds(if sign == b'-' { -seconds } else { seconds }).ok()
}

/// Whether `text` is nothing, or what Java or Go write after an offset: the zone's name in brackets, or
/// its name and perhaps a monotonic clock, as in ` PDT m=+3.5`. The offset settles the time.
fn is_zone_name(text: &[u8]) -> bool {
    let is_number = |digits: &[u8]| digits.iter().all(|it| it.is_ascii_digit() || *it == b'.');
    let is_name = |word: &[u8]| match word {
        [b'+' | b'-', digits @ ..] => is_number(digits),
        // The last two are Postgres's eras.
        b"AM" | b"PM" | b"BC" | b"AD" => false,
        _ => word.iter().all(u8::is_ascii_uppercase) || word == b"ChST",
    };
    match text {
        [] | [b'[', .., b']'] => true,
        [b' ', rest @ ..] => match rest.iter().position(|byte| *byte == b' ') {
            None => is_name(rest),
            Some(space) => match &rest[space..] {
                [b' ', b'm', b'=', b'+' | b'-', clock @ ..] => {
                    is_name(&rest[..space]) && is_number(clock)
                }
                _ => false,
            },
        },
        _ => false,
    }
}

/// [`iso`], for text whose month, day or hour has one digit, as a spreadsheet writes them.
pub fn unpadded(text: &[u8]) -> Option<ParsedTime> {
    let (year, mut rest) = take_digits(text);
    let mut padded = year.to_vec();
    for _ in ["month", "day", "hour"] {
        let Some((separator, after)) = rest.split_first() else { break };
        let (digits, after) = take_digits(after);
        padded.push(*separator);
        padded.extend((digits.len() == 1).then_some(b'0'));
        padded.extend(digits);
        rest = after;
    }
    padded.extend(rest);
    iso(&padded)
}

/// Parses eight digits that form a date.
pub fn compact_date(text: &[u8]) -> Option<Date> {
    let &[y0, y1, y2, y3, m0, m1, d0, d1] = text else { return None };
    let year = i16::from(two_digits(y0, y1)?) * 100 + i16::from(two_digits(y2, y3)?);
    Date::new(year, two_digits(m0, m1)?, two_digits(d0, d1)?).ok().filter(|_| year > 0)
}

/// Parses the forms that name the month: RFC 2822, and the time of an Apache or nginx access log.
pub fn with_month_name(text: &[u8]) -> Option<ParsedTime> {
    if let Ok(zoned) = rfc2822::DateTimeParser::new().parse_zoned(text) {
        // The parser takes a zone name that it does not know, such as CET, for UTC.
        let zone = text.rsplit(u8::is_ascii_whitespace).next()?;
        let guessed = zoned.offset() == Offset::UTC
            && zone.iter().all(u8::is_ascii_alphabetic)
            && !matches!(&*zone.to_ascii_uppercase(), b"GMT" | b"UT" | b"UTC" | b"Z");
        return (!guessed)
            .then(|| ParsedTime { civil: zoned.datetime(), offset: Some(zoned.offset()) });
    }
    let bare = text.strip_prefix(b"[").and_then(|text| text.strip_suffix(b"]")).unwrap_or(text);
    let parts = strtime::parse("%d/%b/%Y:%H:%M:%S %z", bare).ok()?;
    let civil = parts.to_datetime().ok().filter(|civil| civil.year() >= 1000)?;
    Some(ParsedTime { civil, offset: parts.offset() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_utc_reads_as_jiff_reads_it() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut taken = 0;
        for _ in 0..50_000 {
            let fraction = &".1234567891"[..random.usize(..11)];
            let mut text = format!("2024-02-29T23:59:59{fraction}Z").into_bytes();
            for _ in 0..random.u8(..3) {
                let index = random.usize(..text.len());
                text[index] = *random.choice(b"01234567890123456789-/:;T. Z\xb0").unwrap();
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
