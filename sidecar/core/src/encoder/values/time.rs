//! The rules for Date, Date32, DateTime and DateTime64.

use std::ops::{Range, RangeInclusive};

use chsink_crds::spec::TimeUnit;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::digits::Digits;
use super::time_text::{self, ParsedTime};
use super::{RuleError, Unfit, ValueOptions, number, write_int};
use crate::reader::{Scalar, Ticks};

const SECONDS_PER_DAY: i64 = 86_400;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// 1900 to 2299, which is what Date32 and DateTime64 hold on every supported server.
const WIDE_DAYS: RangeInclusive<i64> = -25_567..=120_529;
const WIDE_SECONDS: Range<i64> =
    *WIDE_DAYS.start() * SECONDS_PER_DAY..(*WIDE_DAYS.end() + 1) * SECONDS_PER_DAY;
/// 1974 to 2200 in seconds. The range spans less than a factor of 1,000, so a number is a likely
/// time in at most one unit.
const LIKELY_SECONDS: RangeInclusive<i128> = 126_230_400..=7_289_654_399;

#[derive(Clone, Copy, Debug)]
pub enum TimeType {
    Date,
    Date32,
    DateTime,
    /// With its scale.
    DateTime64(u32),
}

/// The rule of a date or time column. Each `convert_` method returns the integer that the column
/// stores: days for a date, and ticks of the column's scale for a time.
#[derive(Debug)]
pub struct TimeRule {
    kind: TimeType,
    zone: TimeZone,
    unit: Option<TimeUnit>,
    format: Option<String>,
    /// The numbers that the fast path stores unchanged, since they count the column's own unit.
    fast_counts: Range<i64>,
}

impl TimeRule {
    pub fn new(kind: TimeType, zone: &str, options: ValueOptions) -> Result<Self, RuleError> {
        let zone = TimeZone::get(zone).map_err(|_| RuleError::UnknownZone(zone.into()))?;
        let unit = options.unit;
        let format = options.format.map(str::to_owned);
        let time = Self { kind, zone, unit, format, fast_counts: 0..0 };
        Ok(Self { fast_counts: time.fast_counts(), ..time })
    }

    /// The likely counts of the column's own unit. The range is empty unless the full rules leave
    /// its first and last count unchanged.
    fn fast_counts(&self) -> Range<i64> {
        let (first, last) = LIKELY_SECONDS.into_inner();
        let likely = |per_second: i64| first as i64 * per_second..last as i64 * per_second;
        let counts = match self.kind {
            TimeType::Date | TimeType::Date32 => 0..1 << 16,
            TimeType::DateTime => first as i64..1 << 32,
            TimeType::DateTime64(scale) => likely(10_i64.pow(scale)),
        };
        let unchanged =
            |count| self.convert_number(i128::from(count) * NANOS_PER_SECOND) == Ok(count);
        let is_own_unit =
            self.format.is_none() && unchanged(counts.start) && unchanged(counts.end - 1);
        if is_own_unit { counts } else { 0..0 }
    }

    /// The fast path for an integer. `None` leaves the value to [`Self::write`].
    #[inline(always)]
    pub fn write_count(&self, count: i64, out: &mut Vec<u8>) -> Option<()> {
        self.fast_counts.contains(&count).then(|| write_int(count.into(), self.width(), out))
    }

    pub fn width(&self) -> usize {
        match self.kind {
            TimeType::Date => 2,
            TimeType::Date32 | TimeType::DateTime => 4,
            TimeType::DateTime64(_) => 8,
        }
    }

    /// The fast path for text in RFC 3339 or a form like it. `None` leaves the value to
    /// [`Self::write`].
    #[inline(always)]
    pub fn write_iso(&self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let stored = match time_text::utc(text) {
            _ if self.format.is_some() => return None,
            Some((seconds, nanos)) if !self.is_date() => self.ticks(seconds, nanos).ok(),
            _ => self.convert_iso(text),
        };
        stored.map(|stored| write_int(stored.into(), self.width(), out))
    }

    #[inline(never)]
    fn convert_iso(&self, text: &[u8]) -> Option<i64> {
        self.convert_parsed(time_text::iso(text)?).ok()
    }

    pub fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let stored = match (value, &self.format) {
            (Scalar::Unitless(count), _) => return self.write(self.check_unitless(count)?, out),
            (Scalar::Int(number), None) => {
                self.convert_number(i128::from(number) * NANOS_PER_SECOND)?
            }
            (Scalar::Instant(ticks), _) => self.convert_nanos(ticks.nanos())?,
            (Scalar::Date(days), _) => {
                let start = days
                    .checked_mul(SECONDS_PER_DAY)
                    .and_then(|seconds| Timestamp::from_second(seconds).ok());
                let civil = Offset::UTC.to_datetime(start.ok_or(Unfit::Range)?);
                self.convert_parsed(ParsedTime { civil, offset: None })?
            }
            _ => self.convert_text(number::numeric_text(value)?.trim_ascii())?,
        };
        write_int(stored.into(), self.width(), out);
        Ok(())
    }

    /// ClickHouse's default is the earliest day for Date32, and 1970 for the others.
    pub fn write_default(&self, out: &mut Vec<u8>) {
        let default = if let TimeType::Date32 = self.kind { *WIDE_DAYS.start() } else { 0 };
        write_int(default.into(), self.width(), out);
    }

    /// Refuses an ambiguous count. In a column of microseconds, a count that looks like another
    /// unit may instead be a very early or very late time.
    fn check_unitless(&self, count: i64) -> Result<Scalar<'static>, Unfit> {
        let ambiguous = matches!(self.kind, TimeType::DateTime64(6))
            && self.unit.is_none()
            && self.format.is_none();
        let likely = count == 0 || LIKELY_SECONDS.contains(&i128::from(count / 1_000_000));
        if ambiguous && !likely { Err(Unfit::Unitless) } else { Ok(Scalar::Int(count)) }
    }

    /// Formats a stored time in the column's zone, as ClickHouse shows it.
    pub fn local_text(&self, ticks: Ticks) -> String {
        let local =
            self.zone.to_datetime(Timestamp::from_nanosecond(ticks.nanos()).unwrap_or_default());
        format!("{local:.*}", usize::from(ticks.scale)).replace('T', " ")
    }

    pub fn is_date(&self) -> bool {
        matches!(self.kind, TimeType::Date | TimeType::Date32)
    }

    fn convert_text(&self, text: &[u8]) -> Result<i64, Unfit> {
        let format = self.format.as_deref();
        if let Some(parsed) = format.and_then(|format| time_text::formatted(format, text)) {
            return self.convert_parsed(parsed);
        }
        // Under a format such as %Y%m%d, digits that fail are a bad date, not a count of seconds.
        if format.is_some() && self.unit.is_none() {
            return Err(Unfit::TimeFormat);
        }
        match (Digits::parse(text), format) {
            (Some(digits), _) => self.convert_number(digits.floor(9).ok_or(Unfit::Range)?),
            (None, Some(_)) => Err(Unfit::TimeFormat),
            (None, None) => {
                let parsed = time_text::iso(text).or_else(|| time_text::with_month_name(text));
                self.convert_parsed(parsed.ok_or(Unfit::TimeText)?)
            }
        }
    }

    /// Converts a count, which is given times 10^9 to keep its fraction. If the column has no
    /// `unit`, a date counts days, and a time counts whichever unit makes it likely.
    fn convert_number(&self, billionths: i128) -> Result<i64, Unfit> {
        let per_nanosecond = match self.unit {
            Some(TimeUnit::Days) => return self.convert_days(billionths),
            None if self.is_date() => {
                return self.convert_days(billionths).map_err(|_| Unfit::Days);
            }
            Some(TimeUnit::Seconds) => 1,
            Some(TimeUnit::Milliseconds) => 1_000,
            Some(TimeUnit::Microseconds) => 1_000_000,
            Some(TimeUnit::Nanoseconds) => NANOS_PER_SECOND,
            None if billionths == 0 => 1,
            None => [1, 1_000, 1_000_000, NANOS_PER_SECOND]
                .into_iter()
                .find(|per| {
                    let (first, last) = LIKELY_SECONDS.into_inner();
                    (first * NANOS_PER_SECOND * per..(last + 1) * NANOS_PER_SECOND * per)
                        .contains(&billionths)
                })
                .ok_or(Unfit::NoUnit)?,
        };
        self.convert_nanos(billionths.div_euclid(per_nanosecond))
    }

    fn convert_days(&self, billionths: i128) -> Result<i64, Unfit> {
        if self.is_date() {
            return self.date(
                billionths.div_euclid(NANOS_PER_SECOND).try_into().map_err(|_| Unfit::Range)?,
            );
        }
        self.convert_nanos(billionths.checked_mul(SECONDS_PER_DAY.into()).ok_or(Unfit::Range)?)
    }

    fn convert_nanos(&self, nanos: i128) -> Result<i64, Unfit> {
        let seconds =
            i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).map_err(|_| Unfit::Range)?;
        if self.is_date() {
            let instant = Timestamp::from_second(seconds).map_err(|_| Unfit::Range)?;
            return self.date(days(self.zone.to_datetime(instant).date()));
        }
        self.ticks(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
    }

    #[inline(always)]
    fn convert_parsed(&self, ParsedTime { civil, offset }: ParsedTime) -> Result<i64, Unfit> {
        if self.is_date() {
            return self.date(days(civil.date()));
        }
        let offset = match offset {
            Some(offset) => offset,
            None => match self.zone.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                // When clocks go back, a repeated time means its first occurrence, as in
                // ClickHouse.
                AmbiguousOffset::Fold { before, .. } => before,
                AmbiguousOffset::Gap { .. } => return Err(Unfit::SkippedHour),
            },
        };
        self.ticks(seconds(civil) - i64::from(offset.seconds()), civil.subsec_nanosecond() as u32)
    }

    /// Checks that `days` since 1970 are in the range of the date type.
    fn date(&self, days: i64) -> Result<i64, Unfit> {
        let range = if let TimeType::Date = self.kind { 0..=u16::MAX.into() } else { WIDE_DAYS };
        if range.contains(&days) { Ok(days) } else { Err(Unfit::Range) }
    }

    /// Converts a time since 1970 to the column's ticks, and checks its range.
    #[inline(always)]
    fn ticks(&self, seconds: i64, nanos: u32) -> Result<i64, Unfit> {
        const POWERS_OF_TEN: [u32; 10] =
            [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
        let ticks = match self.kind {
            TimeType::DateTime64(scale) if WIDE_SECONDS.contains(&seconds) => {
                let part = nanos / POWERS_OF_TEN[9 - scale as usize];
                seconds
                    .checked_mul(POWERS_OF_TEN[scale as usize].into())
                    .and_then(|whole| whole.checked_add(part.into()))
            }
            TimeType::DateTime => u32::try_from(seconds).ok().map(i64::from),
            _ => None,
        };
        ticks.ok_or(Unfit::Range)
    }
}

/// Days since 1970.
fn days(date: Date) -> i64 {
    time_text::midnight(date) / SECONDS_PER_DAY
}

/// Seconds since 1970, if `civil` is taken as UTC.
fn seconds(civil: DateTime) -> i64 {
    let clock = (i64::from(civil.hour()) * 60 + i64::from(civil.minute())) * 60;
    time_text::midnight(civil.date()) + clock + i64::from(civil.second())
}
