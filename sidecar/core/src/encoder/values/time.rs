//! Dates and times.

use std::ops::{Range, RangeInclusive};

use chsink_crds::spec::TimeUnit;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::digits::Digits;
use super::time_text::{self, Written};
use super::{TimeOptions, Unfit, Unusable, number, write_int};
use crate::reader::{Scalar, Ticks};

const DAY: i64 = 86_400;
const NANOS: i128 = 1_000_000_000;
/// 1900 to 2299, which is what Date32 and DateTime64 hold on every supported server.
const WIDE_DAYS: RangeInclusive<i64> = -25_567..=120_529;
const WIDE_SECONDS: Range<i64> = *WIDE_DAYS.start() * DAY..(*WIDE_DAYS.end() + 1) * DAY;
/// 1974 to 2200 in seconds. It spans less than a factor of 1,000, so only one unit can land in it.
const LIKELY_SECONDS: RangeInclusive<i128> = 126_230_400..=7_289_654_399;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Date,
    Date32,
    DateTime,
    DateTime64(u32),
}

#[derive(Debug)]
pub struct Time {
    kind: Kind,
    zone: TimeZone,
    unit: Option<TimeUnit>,
    format: Option<String>,
    /// Numbers that are stored as they are, since they count the column's own unit.
    own_counts: Range<i64>,
}

impl Time {
    pub fn new(kind: Kind, zone: &str, options: TimeOptions) -> Result<Self, Unusable> {
        let zone = TimeZone::get(zone).map_err(|_| Unusable::Zone(zone.into()))?;
        let (unit, format) = (options.unit, options.format.map(str::to_owned));
        let time = Self { kind, zone, unit, format, own_counts: 0..0 };
        Ok(Self { own_counts: time.own_counts(), ..time })
    }

    /// The usual counts of the column's own unit, if the rules leave the first and last unchanged.
    fn own_counts(&self) -> Range<i64> {
        let (first, last) = LIKELY_SECONDS.into_inner();
        let likely = |per_second: i64| first as i64 * per_second..last as i64 * per_second;
        let counts = match self.kind {
            Kind::Date | Kind::Date32 => 0..1 << 16,
            Kind::DateTime => first as i64..1 << 32,
            Kind::DateTime64(scale) => likely(10_i64.pow(scale)),
        };
        let unchanged = |count| self.of_number(i128::from(count) * NANOS) == Ok(count);
        let own = self.format.is_none() && unchanged(counts.start) && unchanged(counts.end - 1);
        if own { counts } else { 0..0 }
    }

    #[inline(always)]
    pub fn write_count(&self, count: i64, out: &mut Vec<u8>) -> Option<()> {
        self.own_counts.contains(&count).then(|| write_int(count.into(), self.width(), out))
    }

    pub fn width(&self) -> usize {
        match self.kind {
            Kind::Date => 2,
            Kind::Date32 | Kind::DateTime => 4,
            Kind::DateTime64(_) => 8,
        }
    }

    #[inline(always)]
    pub fn write_iso(&self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let stored = match time_text::utc(text) {
            _ if self.format.is_some() => return None,
            Some((seconds, nanos)) if !self.is_date() => self.ticks(seconds, nanos).ok(),
            _ => self.of_iso(text),
        };
        stored.map(|stored| write_int(stored.into(), self.width(), out))
    }

    #[inline(never)]
    fn of_iso(&self, text: &[u8]) -> Option<i64> {
        self.of_written(time_text::iso(text)?).ok()
    }

    pub fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let stored = match (value, &self.format) {
            (Scalar::Unitless(count), _) => return self.write(self.unitless(count)?, out),
            (Scalar::Int(number), None) => self.of_number(i128::from(number) * NANOS)?,
            (Scalar::Instant(ticks), _) => self.of_nanos(ticks.nanos())?,
            (Scalar::Date(days), _) => {
                let start = days.checked_mul(DAY).and_then(|s| Timestamp::from_second(s).ok());
                let civil = Offset::UTC.to_datetime(start.ok_or(Unfit::Range)?);
                self.of_written(Written { civil, offset: None })?
            }
            _ => self.of_text(number::spelt(value)?.trim_ascii())?,
        };
        write_int(stored.into(), self.width(), out);
        Ok(())
    }

    /// ClickHouse's default is the earliest day for Date32, and 1970 for the others.
    pub fn write_default(&self, out: &mut Vec<u8>) {
        let default = if let Kind::Date32 = self.kind { *WIDE_DAYS.start() } else { 0 };
        write_int(default.into(), self.width(), out);
    }

    /// In a column of microseconds, a count that looks like another unit may be an early or late time.
    fn unitless(&self, count: i64) -> Result<Scalar<'static>, Unfit> {
        let open = matches!(self.kind, Kind::DateTime64(6))
            && self.unit.is_none()
            && self.format.is_none();
        let likely = count == 0 || LIKELY_SECONDS.contains(&i128::from(count / 1_000_000));
        if open && !likely { Err(Unfit::Unitless) } else { Ok(Scalar::Int(count)) }
    }

    /// A stored time as ClickHouse shows it.
    pub fn local_text(&self, ticks: Ticks) -> String {
        let local =
            self.zone.to_datetime(Timestamp::from_nanosecond(ticks.nanos()).unwrap_or_default());
        format!("{local:.*}", usize::from(ticks.scale)).replace('T', " ")
    }

    pub fn is_date(&self) -> bool {
        matches!(self.kind, Kind::Date | Kind::Date32)
    }

    fn of_text(&self, text: &[u8]) -> Result<i64, Unfit> {
        let format = self.format.as_deref();
        if let Some(written) = format.and_then(|format| time_text::formatted(format, text)) {
            return self.of_written(written);
        }
        // Under a format such as %Y%m%d, digits that fail are a bad date, not a count of seconds.
        if format.is_some() && self.unit.is_none() {
            return Err(Unfit::TimeFormat);
        }
        match (Digits::parse(text), format) {
            (Some(digits), _) => self.of_number(digits.floor(9).ok_or(Unfit::Range)?),
            (None, Some(_)) => Err(Unfit::TimeFormat),
            (None, None) => {
                let written = time_text::iso(text).or_else(|| time_text::worded(text));
                self.of_written(written.ok_or(Unfit::TimeText)?)
            }
        }
    }

    /// Takes a count of some unit, times 10^9.
    fn of_number(&self, billionths: i128) -> Result<i64, Unfit> {
        let per_nanosecond = match self.unit {
            Some(TimeUnit::Days) => return self.of_days(billionths),
            None if self.is_date() => return self.of_days(billionths).map_err(|_| Unfit::Days),
            Some(TimeUnit::Seconds) => 1,
            Some(TimeUnit::Milliseconds) => 1_000,
            Some(TimeUnit::Microseconds) => 1_000_000,
            Some(TimeUnit::Nanoseconds) => NANOS,
            None if billionths == 0 => 1,
            None => [1, 1_000, 1_000_000, NANOS]
                .into_iter()
                .find(|per| {
                    let (first, last) = LIKELY_SECONDS.into_inner();
                    (first * NANOS * per..(last + 1) * NANOS * per).contains(&billionths)
                })
                .ok_or(Unfit::NoUnit)?,
        };
        self.of_nanos(billionths.div_euclid(per_nanosecond))
    }

    fn of_days(&self, billionths: i128) -> Result<i64, Unfit> {
        if self.is_date() {
            return self.date(billionths.div_euclid(NANOS).try_into().map_err(|_| Unfit::Range)?);
        }
        self.of_nanos(billionths.checked_mul(DAY.into()).ok_or(Unfit::Range)?)
    }

    fn of_nanos(&self, nanos: i128) -> Result<i64, Unfit> {
        let seconds = i64::try_from(nanos.div_euclid(NANOS)).map_err(|_| Unfit::Range)?;
        if self.is_date() {
            let instant = Timestamp::from_second(seconds).map_err(|_| Unfit::Range)?;
            return self.date(days(self.zone.to_datetime(instant).date()));
        }
        self.ticks(seconds, nanos.rem_euclid(NANOS) as u32)
    }

    #[inline(always)]
    fn of_written(&self, Written { civil, offset }: Written) -> Result<i64, Unfit> {
        if self.is_date() {
            return self.date(days(civil.date()));
        }
        let offset = match offset {
            Some(offset) => offset,
            None => match self.zone.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                // An hour that is repeated means its first pass, as it does to ClickHouse.
                AmbiguousOffset::Fold { before, .. } => before,
                AmbiguousOffset::Gap { .. } => return Err(Unfit::SkippedHour),
            },
        };
        self.ticks(seconds(civil) - i64::from(offset.seconds()), civil.subsec_nanosecond() as u32)
    }

    fn date(&self, days: i64) -> Result<i64, Unfit> {
        let range = if let Kind::Date = self.kind { 0..=u16::MAX.into() } else { WIDE_DAYS };
        if range.contains(&days) { Ok(days) } else { Err(Unfit::Range) }
    }

    #[inline(always)]
    fn ticks(&self, seconds: i64, nanos: u32) -> Result<i64, Unfit> {
        const TENS: [u32; 10] =
            [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
        let ticks = match self.kind {
            Kind::DateTime64(scale) if WIDE_SECONDS.contains(&seconds) => {
                let part = nanos / TENS[9 - scale as usize];
                seconds
                    .checked_mul(TENS[scale as usize].into())
                    .and_then(|t| t.checked_add(part.into()))
            }
            Kind::DateTime => u32::try_from(seconds).ok().map(i64::from),
            _ => None,
        };
        ticks.ok_or(Unfit::Range)
    }
}

fn days(date: Date) -> i64 {
    time_text::midnight(date) / DAY
}

fn seconds(civil: DateTime) -> i64 {
    let clock = (i64::from(civil.hour()) * 60 + i64::from(civil.minute())) * 60;
    time_text::midnight(civil.date()) + clock + i64::from(civil.second())
}
