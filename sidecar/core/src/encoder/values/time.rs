//! The rules for Date, Date32, DateTime and DateTime64.

use std::ops::{Range, RangeInclusive};

use chsink_crds::spec::TimeUnit;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::digits::Digits;
use super::time_count::{self, LIKELY_SECONDS, PLAIN_FROM_SECONDS};
use super::time_format::TimeFormat;
use super::time_text::{self, ParsedTime};
use super::{RuleError, Unfit, ValueOptions, number, write_int};
use crate::reader::{NANOS_PER_SECOND, SECONDS_PER_DAY, Scalar, Ticks, YEAR_LIKE, offset_of};
use crate::schema::Calendar;
use crate::simd;

/// 1900 to 2299, which is what Date32 and DateTime64 hold on every supported server.
const NARROW_DAYS: RangeInclusive<i64> = -25_567..=120_529;
/// The years 1 to 9999.
const WIDE_DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
/// Far beyond every type, and far from an overflow. It stands in for any larger number of seconds.
const ENDLESS_SECONDS: i64 = 1 << 50;

#[derive(Clone, Copy, Debug)]
pub enum TimeType {
    Date,
    Date32,
    DateTime,
    /// With its scale.
    DateTime64(u32),
}

impl TimeType {
    fn ticks_per_second(self) -> i64 {
        if let Self::DateTime64(scale) = self { 10_i64.pow(scale) } else { 1 }
    }

    /// The integers that the type holds.
    fn range(self, calendar: Calendar, zone: &TimeZone) -> RangeInclusive<i64> {
        let (first_second, end_second) = match self {
            Self::Date => return 0..=u16::MAX.into(),
            Self::Date32 if calendar.wide_date32 => return WIDE_DAYS,
            Self::Date32 => return NARROW_DAYS,
            Self::DateTime => return 0..=u32::MAX.into(),
            // The year 1 begins in some zone, and the year 9999 ends in UTC or the column's own.
            Self::DateTime64(_) if calendar.wide_datetime64 => {
                let behind = -zone.to_offset(jiff::Timestamp::MAX).seconds();
                let end = (WIDE_DAYS.end() + 1) * SECONDS_PER_DAY + i64::from(behind.max(0));
                ((WIDE_DAYS.start() - 1) * SECONDS_PER_DAY, end)
            }
            Self::DateTime64(_) => {
                (NARROW_DAYS.start() * SECONDS_PER_DAY, (NARROW_DAYS.end() + 1) * SECONDS_PER_DAY)
            }
        };
        let per_second = self.ticks_per_second();
        let last = end_second.checked_mul(per_second).map_or(i64::MAX, |end| end - 1);
        first_second.max(i64::MIN / per_second) * per_second..=last
    }
}

/// The rule of a date or time column. Each `convert_` method returns the integer that the column
/// stores: days for a date, and ticks of the column's scale for a time.
#[derive(Debug)]
pub struct TimeRule {
    kind: TimeType,
    zone: TimeZone,
    unit: Option<TimeUnit>,
    format: Option<TimeFormat>,
    range: RangeInclusive<i64>,
    clamps: bool,
    /// The numbers that the fast path stores unchanged, since they count the column's own unit.
    fast_counts: Range<i64>,
}

impl TimeRule {
    pub fn new(kind: TimeType, zone: &str, options: ValueOptions) -> Result<Self, RuleError> {
        let zone = TimeZone::get(zone).map_err(|_| RuleError::UnknownZone(zone.into()))?;
        let ValueOptions { unit, calendar, clamps, .. } = options;
        let format = options.format.map(TimeFormat::new);
        let range = kind.range(calendar, &zone);
        let time = Self { kind, zone, unit, format, range, clamps, fast_counts: 0..0 };
        Ok(Self { fast_counts: time.fast_counts(), ..time })
    }

    /// The likely counts of the column's own unit. The range is empty unless the full rules leave
    /// its first and last count unchanged.
    fn fast_counts(&self) -> Range<i64> {
        let (first, last) = LIKELY_SECONDS.into_inner();
        let per_second = self.kind.ticks_per_second();
        let counts = match self.kind {
            TimeType::Date | TimeType::Date32 => YEAR_LIKE.end() + 1..1 << 16,
            TimeType::DateTime => first as i64..1 << 32,
            TimeType::DateTime64(_) => PLAIN_FROM_SECONDS * per_second..last as i64 * per_second,
        };
        let unchanged =
            |count| self.convert_number(i128::from(count) * NANOS_PER_SECOND) == Ok(count);
        let is_own_unit =
            self.format.is_none() && unchanged(counts.start) && unchanged(counts.end - 1);
        if is_own_unit { counts } else { 0..0 }
    }

    /// The fast path for an integer. `None` leaves the value to [`Self::write`], also if `out` would have to grow.
    #[inline(always)]
    pub fn write_count(&self, count: i64, out: &mut Vec<u8>) -> Option<()> {
        let width = self.fast_counts.contains(&count).then(|| self.width())?;
        simd::append(out, &count.to_le_bytes(), width).map(drop)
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
            (Scalar::Date(days), _) if self.is_date() => self.fit(days.into())?,
            (Scalar::Date(days), _) => {
                match (Ticks { count: days.saturating_mul(SECONDS_PER_DAY), scale: 0 })
                    .civil_in(&TimeZone::UTC)
                {
                    Some(civil) => self.convert_parsed(ParsedTime { civil, offset: None })?,
                    None => self.beyond(days < 0)?,
                }
            }
            _ => self.convert_text(number::numeric_text(value)?.trim_ascii())?,
        };
        write_int(stored.into(), self.width(), out);
        Ok(())
    }

    /// [`Self::write`], for a clock's reading that is counted as if it were in UTC. `None` leaves the
    /// value to that.
    pub fn write_clock_reading(
        &self,
        value: Scalar,
        out: &mut Vec<u8>,
    ) -> Option<Result<(), Unfit>> {
        let nanos = match value {
            Scalar::Instant(ticks) => ticks.nanos(),
            _ if self.unit.is_none() && (self.is_date() || self.format.is_some()) => return None,
            Scalar::Int(count) => self.nanos_of(i128::from(count) * NANOS_PER_SECOND).ok()?,
            // JSON gives a number as text if it has a fraction, an exponent or over 18 digits.
            Scalar::Number(text) => self.nanos_of(Digits::parse(text)?.floor(9)?).ok()?,
            _ => return None,
        };
        let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
        let second = Ticks { count: seconds, scale: 0 }.civil_in(&TimeZone::UTC)?;
        let fraction = nanos.rem_euclid(NANOS_PER_SECOND) as i32;
        let civil = second.with().subsec_nanosecond(fraction).build().ok()?;
        let stored = self.convert_parsed(ParsedTime { civil, offset: None });
        Some(stored.map(|stored| write_int(stored.into(), self.width(), out)))
    }

    /// ClickHouse's default is 1900 for Date32, and 1970 for the others.
    pub fn write_default(&self, out: &mut Vec<u8>) {
        let default = if let TimeType::Date32 = self.kind { *NARROW_DAYS.start() } else { 0 };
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
        let local = ticks.civil_in(&self.zone).unwrap_or(DateTime::MAX);
        format!("{local:.*}", usize::from(ticks.scale)).replace('T', " ")
    }

    pub fn is_date(&self) -> bool {
        matches!(self.kind, TimeType::Date | TimeType::Date32)
    }

    fn convert_text(&self, text: &[u8]) -> Result<i64, Unfit> {
        let format = self.format.as_ref();
        if let Some(parsed) = format.and_then(|format| format.parse(text)) {
            return self.convert_parsed(parsed);
        }
        // These are Postgres's ends of time.
        if let b"infinity" | b"-infinity" = text {
            return self.beyond(text.starts_with(b"-"));
        }
        // Under a format such as %Y%m%d, digits that fail are a bad date, not a count of seconds.
        if format.is_some() && self.unit.is_none() {
            return Err(Unfit::TimeFormat);
        }
        match (Digits::parse(text), format) {
            (Some(_), _) if let Some(date) = self.compact_date(text) => self.fit(days(date).into()),
            (Some(digits), _) => match digits.floor(9) {
                Some(billionths) => self.convert_number(billionths),
                None if self.unit.is_some() => self.beyond(digits.negative),
                None => Err(Unfit::Range),
            },
            (None, Some(_)) => Err(Unfit::TimeFormat),
            (None, None) => {
                let parsed = time_text::iso(text).or_else(|| time_text::with_month_name(text));
                let parsed = parsed.or_else(|| time_text::unpadded(text));
                self.convert_parsed(parsed.ok_or(Unfit::TimeText)?)
            }
        }
    }

    /// The date that eight digits form, for a date column without a `unit`.
    fn compact_date(&self, digits: &[u8]) -> Option<Date> {
        time_text::compact_date(digits).filter(|_| self.is_date() && self.unit.is_none())
    }

    /// Converts a count, which is given times 10^9 to keep its fraction.
    fn convert_number(&self, billionths: i128) -> Result<i64, Unfit> {
        match (self.unit, self.is_date()) {
            (Some(TimeUnit::Days), true) => self.fit(billionths.div_euclid(NANOS_PER_SECOND)),
            (None, true) => self.convert_bare_day(billionths.div_euclid(NANOS_PER_SECOND)),
            _ => self.convert_nanos(self.nanos_of(billionths)?),
        }
    }

    /// If the column has no `unit`, a time counts whichever unit makes it likely.
    fn nanos_of(&self, billionths: i128) -> Result<i128, Unfit> {
        let per_second = match self.unit {
            Some(TimeUnit::Days) => return Ok(billionths.saturating_mul(SECONDS_PER_DAY.into())),
            Some(TimeUnit::Seconds) => 1,
            Some(TimeUnit::Milliseconds) => 1_000,
            Some(TimeUnit::Microseconds) => 1_000_000,
            Some(TimeUnit::Nanoseconds) => NANOS_PER_SECOND,
            None => time_count::likely_unit(billionths)?,
        };
        Ok(billionths.div_euclid(per_second))
    }

    /// Converts a number for a date column without a `unit`. It is days only up to 2299, since larger
    /// ones such as 202405 are more likely to be digits of a date.
    fn convert_bare_day(&self, number: i128) -> Result<i64, Unfit> {
        let number = i64::try_from(number).map_err(|_| Unfit::Days)?;
        if YEAR_LIKE.contains(&number) {
            return Err(Unfit::YearOrDays);
        }
        if NARROW_DAYS.contains(&number) {
            return self.fit(number.into()).map_err(|_| Unfit::Days);
        }
        let date = self.compact_date(itoa::Buffer::new().format(number).as_bytes());
        self.fit(days(date.ok_or(Unfit::Days)?).into())
    }

    fn convert_nanos(&self, nanos: i128) -> Result<i64, Unfit> {
        // Dividing 128 bits takes a call.
        if let (Ok(nanos @ 0..), false) = (i64::try_from(nanos), self.is_date()) {
            return self.ticks(nanos / 1_000_000_000, (nanos % 1_000_000_000) as u32);
        }
        let limit = i128::from(ENDLESS_SECONDS);
        let seconds = nanos.div_euclid(NANOS_PER_SECOND).clamp(-limit, limit) as i64;
        if self.is_date() {
            return self.fit(Ticks { count: seconds, scale: 0 }.day_in(&self.zone).into());
        }
        self.ticks(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
    }

    #[inline(always)]
    fn convert_parsed(&self, ParsedTime { civil, offset }: ParsedTime) -> Result<i64, Unfit> {
        if self.is_date() {
            return self.fit(days(civil.date()).into());
        }
        let offset = match offset {
            Some(offset) => offset,
            None => offset_of(&self.zone, civil).ok_or(Unfit::SkippedHour)?,
        };
        self.ticks(seconds(civil) - i64::from(offset.seconds()), civil.subsec_nanosecond() as u32)
    }

    /// Holds an integer to the type's range.
    #[inline(always)]
    fn fit(&self, stored: i128) -> Result<i64, Unfit> {
        match i64::try_from(stored) {
            Ok(stored) if (*self.range.start()..=*self.range.end()).contains(&stored) => Ok(stored),
            _ => self.beyond(stored < 0),
        }
    }

    /// What becomes of a time before or after the type's range.
    #[cold]
    fn beyond(&self, is_before: bool) -> Result<i64, Unfit> {
        let nearest = if is_before { self.range.start() } else { self.range.end() };
        if self.clamps { Ok(*nearest) } else { Err(Unfit::TimeRange) }
    }

    /// Converts a time since 1970 to the column's ticks, and checks its range.
    #[inline(always)]
    fn ticks(&self, seconds: i64, nanos: u32) -> Result<i64, Unfit> {
        const POWERS_OF_TEN: [u32; 10] =
            [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
        let TimeType::DateTime64(scale) = self.kind else { return self.fit(seconds.into()) };
        let part = nanos / POWERS_OF_TEN[9 - scale as usize];
        self.fit(i128::from(seconds) * i128::from(POWERS_OF_TEN[scale as usize]) + i128::from(part))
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
