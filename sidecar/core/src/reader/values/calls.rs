//! The functions that drivers wrap around the values that they bind.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::bound::{BindError, unfit};
use crate::reader::literal::Literal;
use crate::reader::{Source, Ticks, json_text, offset_of};

/// ClickHouse takes quoted digits from here on for ticks of the scale, and not for seconds.
const FIRST_TICKS: i64 = 10_413_792_000;

type Evaluated = Result<Vec<u8>, BindError>;

fn text_of(literal: &[u8]) -> String {
    String::from_utf8_lossy(Literal::new(literal).text().unwrap_or_default()).into()
}

/// The value of a call as a literal. `None` for a call that is not one of these.
pub fn evaluate(name: &[u8], arguments: &[&[u8]], server_zone: Option<&str>) -> Option<Evaluated> {
    let in_zone = |rest: &[&[u8]], convert: &dyn Fn(Option<&str>) -> Evaluated| match rest {
        [] => Some(convert(server_zone)),
        [zone] => Some(convert(Some(&text_of(zone)))),
        _ => None,
    };
    let of_ticks = |count: &[u8], scale, rest| {
        let ticks = Ticks { count: text_of(count).parse().ok()?, scale };
        in_zone(rest, &|zone| instant(ticks, zone))
    };
    match (name, arguments) {
        (b"toDateTime", [value, rest @ ..]) => in_zone(rest, &|zone| time(value, 0, zone)),
        (b"toDateTime64", [value, scale, rest @ ..]) => {
            let scale = text_of(scale).parse().ok().filter(|scale| *scale <= 9)?;
            in_zone(rest, &|zone| time(value, scale, zone))
        }
        (b"fromUnixTimestamp64Milli", [count, rest @ ..]) => of_ticks(count, 3, rest),
        (b"fromUnixTimestamp64Micro", [count, rest @ ..]) => of_ticks(count, 6, rest),
        (b"fromUnixTimestamp64Nano", [count, rest @ ..]) => of_ticks(count, 9, rest),
        (b"unhex", [digits]) => Some(unhex(&text_of(digits))),
        (b"map", parts) if parts.len() % 2 == 0 => Some(Ok(map(parts))),
        // The column's own rule reads the text.
        (b"toUUID" | b"toIPv4" | b"toIPv6", [text @ [b'\'' | b'"', ..]]) => Some(Ok(text.to_vec())),
        (b"toDate" | b"toDate32", [text]) if text_of(text).len() == "2025-03-04".len() => {
            text_of(text).contains('-').then(|| Ok(text.to_vec()))
        }
        _ => None,
    }
}

/// A map of keys and values that come in turn.
pub fn map(parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let entry = |pair: &[_]| Vec::from_iter(pair.iter().map(AsRef::as_ref)).join(&b':');
    [b"{", &Vec::from_iter(parts.chunks(2).map(entry)).join(&b',')[..], b"}"].concat()
}

fn unhex(digits: &str) -> Evaluated {
    if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(unfit(digits.as_bytes(), "hexadecimal text"));
    }
    // The bytes need not be UTF-8, so they stay escapes. An odd digit is the first byte's.
    let bytes = digits.as_bytes().rchunks(2).rev();
    let escapes = bytes.map(|pair| format!("\\x{:0>2}", String::from_utf8_lossy(pair)));
    Ok(format!("'{}'", String::from_iter(escapes)).into())
}

fn zone_named(zone: Option<&str>) -> Result<TimeZone, BindError> {
    let name = zone.ok_or(BindError::NeedsZone)?;
    TimeZone::get(name).map_err(|_| unfit(name.as_bytes(), "time zone"))
}

/// A literal as a time of this scale and zone, in RFC 3339.
pub fn time(literal: &[u8], scale: u32, zone: Option<&str>) -> Evaluated {
    let text = text_of(literal);
    let invalid =
        || unfit(text.as_bytes(), "time; write 2025-03-04 12:00:00, or seconds since 1970");
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) || scale > 9 {
        return Err(invalid());
    }
    let fraction = &format!("{fraction:0<9}")[..scale as usize];
    if let Ok(count) = whole.parse::<i64>() {
        let is_ticks = count >= FIRST_TICKS && whole == text && text.as_bytes() != literal;
        let count = if is_ticks { Ok(count) } else { format!("{whole}{fraction}").parse() };
        return instant(Ticks { count: count.map_err(|_| invalid())?, scale: scale as u8 }, zone);
    }
    let with_time =
        if whole.contains(':') { whole.replace('T', " ") } else { format!("{whole} 00:00:00") };
    let civil = DateTime::strptime("%Y-%m-%d %H:%M:%S", with_time).map_err(|_| invalid())?;
    let skipped = || unfit(text.as_bytes(), "time in its zone, which skips it");
    let offset = offset_of(&zone_named(zone)?, civil).ok_or_else(skipped)?;
    let point = if fraction.is_empty() { "" } else { "." };
    Ok(with_offset(format!("{civil}{point}{fraction}"), offset.seconds().into()))
}

/// The zone decides which day a Date column gets.
fn instant(ticks: Ticks, zone: Option<&str>) -> Evaluated {
    let civil = ticks.civil_in(&zone_named(zone)?).zip(ticks.civil_in(&TimeZone::UTC));
    let (local, utc) = civil.ok_or_else(|| unfit(ticks.count.to_string().as_bytes(), "time"))?;
    Ok(with_offset(local.to_string(), local.duration_since(utc).as_secs()))
}

fn with_offset(mut time: String, seconds: i64) -> Vec<u8> {
    let sign = if seconds < 0 { '-' } else { '+' };
    let seconds = seconds.abs();
    time += &format!("{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    if seconds % 60 > 0 {
        time += &format!(":{:02}", seconds % 60);
    }
    let mut literal = Vec::new();
    json_text::write_string(time.as_bytes(), &mut literal);
    literal
}
