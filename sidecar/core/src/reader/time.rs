//! Counts of time, and what they are in a time zone.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;

/// `count` units of 10^-`scale` seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticks {
    pub count: i64,
    /// From 0 to 9.
    pub scale: u8,
}

impl Ticks {
    pub fn of_nanos(count: i64) -> Self {
        Self { count, scale: 9 }
    }

    pub fn nanos(self) -> i128 {
        i128::from(self.count) * 10_i128.pow(9 - u32::from(self.scale.min(9)))
    }

    /// The date of this instant in `zone`, as days since 1970.
    pub fn day_in(self, zone: &TimeZone) -> i64 {
        let seconds = self.nanos().div_euclid(NANOS_PER_SECOND) as i64;
        seconds.saturating_add(offset_at(zone, seconds)).div_euclid(SECONDS_PER_DAY)
    }

    /// What the clocks of `zone` show at this instant. `None` beyond the calendar.
    pub fn civil_in(self, zone: &TimeZone) -> Option<DateTime> {
        let seconds = self.nanos().div_euclid(NANOS_PER_SECOND) as i64;
        let local = SignedDuration::new(
            seconds.saturating_add(offset_at(zone, seconds)),
            self.nanos().rem_euclid(NANOS_PER_SECOND) as i32,
        );
        DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(local).ok()
    }
}

/// The seconds by which `zone` is ahead of UTC. A `Timestamp` ends a day before the year 9999 does,
/// so a later time gets the last offset.
fn offset_at(zone: &TimeZone, seconds: i64) -> i64 {
    let nearest = seconds.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    zone.to_offset(Timestamp::from_second(nearest).unwrap_or_default()).seconds().into()
}

/// The offset of `zone` when its clocks show `civil`, or `None` if they skip that time. A time that
/// they repeat means its first occurrence, as in ClickHouse.
#[inline]
pub fn offset_of(zone: &TimeZone, civil: DateTime) -> Option<Offset> {
    match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => Some(offset),
        AmbiguousOffset::Fold { before, .. } => Some(before),
        AmbiguousOffset::Gap { .. } => None,
    }
}
