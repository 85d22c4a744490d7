//! Parses times in a column's `timeFormat`.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

use super::time_text::ParsedTime;

thread_local! {
    static RECEIVED_AT: Cell<Option<Timestamp>> = const { Cell::new(None) };
}

/// While it lives, a time without a year that this thread reads lies near the given time. So a body
/// gives the same rows whenever it is read. Without one, such a time lies near the present.
pub struct TimeOfReceipt(());

impl TimeOfReceipt {
    pub fn set(nanos: i64) -> Self {
        RECEIVED_AT.set(Timestamp::from_nanosecond(nanos.into()).ok());
        Self(())
    }
}

impl Drop for TimeOfReceipt {
    fn drop(&mut self) {
        RECEIVED_AT.set(None);
    }
}

#[derive(Debug)]
pub struct TimeFormat {
    /// The format, once for each spelling of its offset.
    with_offsets: Vec<String>,
    /// The format with `Z` for its offset, if it has one.
    with_z: Option<String>,
}

impl TimeFormat {
    pub fn new(format: &str) -> Self {
        let format = replace(&replace(format, "%F", "%Y-%m-%d"), "%:z", "%z");
        let mut with_offsets =
            Vec::from(["%z", "%:z", "%:::z"].map(|it| replace(&format, "%z", it)));
        with_offsets.dedup();
        let with_z = (with_offsets.len() > 1).then(|| replace(&format, "%z", "Z"));
        Self { with_offsets, with_z }
    }

    pub fn parse(&self, text: &[u8]) -> Option<ParsedTime> {
        self.with_offsets.iter().find_map(|format| parse(format, text)).or_else(|| {
            let parsed = parse(self.with_z.as_ref()?, text)?;
            Some(ParsedTime { offset: Some(Offset::UTC), ..parsed })
        })
    }
}

/// Replaces a directive. `%%` begins none.
fn replace(format: &str, directive: &str, with: &str) -> String {
    Vec::from_iter(format.split("%%").map(|part| part.replace(directive, with))).join("%%")
}

fn parse(format: &str, text: &[u8]) -> Option<ParsedTime> {
    let mut parts = strtime::parse(format, text).ok()?;
    if let Some(instant) = parts.timestamp() {
        let civil = Offset::UTC.to_datetime(instant);
        return Some(ParsedTime { civil, offset: Some(Offset::UTC) });
    }
    match parts.year() {
        // `%Y` also takes `24`, which does not mean the year 24.
        Some(year @ ..1000) => {
            strtime::parse(replace(format, "%Y", &format!("{year:04}")), text).ok()?;
        }
        None if parts.iso_week_year().is_none() => {
            let year = nearest_year(&mut parts)?;
            parts.set_year(Some(year)).ok()?;
        }
        _ => {}
    }
    let offset = match parts.iana_time_zone() {
        Some(_) => Some(parts.to_zoned().ok()?.offset()),
        None => parts.offset(),
    };
    Some(ParsedTime { civil: parts.to_datetime().ok()?, offset })
}

/// The year that puts `parts` nearest to the time of receipt. Five years hold a 29th of February.
fn nearest_year(parts: &mut BrokenDownTime) -> Option<i16> {
    let received = Offset::UTC.to_datetime(RECEIVED_AT.get().unwrap_or_else(Timestamp::now));
    let in_year = |year| parts.set_year(Some(year)).and_then(|()| parts.to_datetime()).ok();
    let candidates = (received.year() - 2..=received.year() + 2).filter_map(in_year);
    candidates.min_by_key(|civil| civil.duration_since(received).abs()).map(DateTime::year)
}
