//! Times of day and durations: Time, Time64 and the Intervals.

use chsink_crds::spec::TimeUnit;
use jiff::fmt::strtime;

use super::digits::{Digits, take_digits};
use super::{Unfit, ValueOptions, number, write_int};
use crate::reader::{NANOS_PER_SECOND, Scalar};

/// The first duration that is out of range. ClickHouse holds up to 999:59:59 either side of zero.
const LIMIT_NANOS: u128 = 1000 * 3600 * NANOS_PER_SECOND as u128;

/// The rule of a Time or Time64 column.
#[derive(Debug)]
pub struct ClockRule {
    /// The scale of a Time64, or `None` for a Time.
    scale: Option<u32>,
    unit: Option<TimeUnit>,
    format: Option<String>,
    clamps: bool,
}

impl ClockRule {
    pub fn new(scale: Option<u32>, options: ValueOptions) -> Self {
        let ValueOptions { unit, format, clamps, .. } = options;
        Self { scale, unit, format: format.map(str::to_owned), clamps }
    }

    pub fn width(&self) -> usize {
        if self.scale.is_some() { 8 } else { 4 }
    }

    pub fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let nanos = match value {
            Scalar::Clock(ticks) => ticks.nanos(),
            Scalar::Unitless(count)
                if self.scale == Some(6) && self.unit.is_none() && self.format.is_none() =>
            {
                // The count is taken as microseconds, unless it would also fit as seconds.
                if count != 0
                    && u128::from(count.unsigned_abs()) * (NANOS_PER_SECOND as u128) < LIMIT_NANOS
                {
                    return Err(Unfit::Unitless);
                }
                i128::from(count) * 1_000
            }
            Scalar::Unitless(count) => return self.write(Scalar::Int(count), out),
            _ => self.nanos_from_text(number::numeric_text(value)?.trim_ascii())?,
        };
        if nanos.unsigned_abs() >= LIMIT_NANOS && !self.clamps {
            return Err(Unfit::TimeRange);
        }
        let last = LIMIT_NANOS as i128 - 1;
        let nanos = nanos.clamp(-last, last);
        write_int(nanos / 10_i128.pow(9 - self.scale.unwrap_or(0)), self.width(), out);
        Ok(())
    }

    fn nanos_from_text(&self, text: &[u8]) -> Result<i128, Unfit> {
        let format = self.format.as_deref();
        if let Some(time) =
            format.and_then(|format| strtime::parse(format, text).ok()?.to_time().ok())
        {
            return Ok(time.duration_since(jiff::civil::Time::midnight()).as_nanos());
        }
        match (Digits::parse(text), format, self.unit) {
            (None, None, _) => parse_clock(text).ok_or(Unfit::ClockText),
            (None, Some(_), _) | (_, Some(_), None) => Err(Unfit::TimeFormat),
            (Some(digits), _, unit) => {
                let (scale, factor) = match unit.unwrap_or(TimeUnit::Seconds) {
                    TimeUnit::Days => (18, 86_400),
                    TimeUnit::Seconds => (18, 1),
                    TimeUnit::Milliseconds => (15, 1),
                    TimeUnit::Microseconds => (12, 1),
                    TimeUnit::Nanoseconds => (9, 1),
                };
                // The count is in billionths of a nanosecond, so that a fraction of a day stays
                // exact.
                let billionths = digits.floor(scale).and_then(|count| count.checked_mul(factor));
                Ok(billionths.ok_or(Unfit::Range)? / NANOS_PER_SECOND)
            }
        }
    }
}

/// Parses `H:MM`, `H:MM:SS` or `H:MM:SS.f`, with an optional minus sign, into nanoseconds.
fn parse_clock(text: &[u8]) -> Option<i128> {
    let number = |digits: &[u8], scale| Digits::parse(digits)?.floor(scale);
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let (hours @ [_, ..], [b':', rest @ ..]) = take_digits(text) else { return None };
    let (minutes @ [..b'6', _], rest) = take_digits(rest) else { return None };
    let (seconds, rest) = match rest.strip_prefix(b":").map(take_digits) {
        Some((seconds @ [..b'6', _], rest)) => (number(seconds, 9)?, rest),
        _ if rest.is_empty() => (0, rest),
        _ => return None,
    };
    let fraction = match rest {
        [] => 0,
        [b'.' | b',', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => {
            let kept = &digits[..digits.len().min(9)];
            number(kept, 9 - kept.len() as i64)?
        }
        _ => return None,
    };
    let minutes = number(hours, 0)?.min(1 << 40) * 60 + number(minutes, 0)?;
    Some(sign * (minutes * 60 * NANOS_PER_SECOND + seconds + fraction))
}

/// The rule of an Interval column.
#[derive(Clone, Copy, Debug)]
pub struct IntervalRule {
    /// The length of the interval's unit. `None` for months, quarters and years, whose lengths
    /// vary.
    nanos: Option<i64>,
}

impl IntervalRule {
    pub fn new(unit: &str) -> Self {
        let seconds = |count: i64| Some(count * NANOS_PER_SECOND as i64);
        let nanos = match unit {
            "Nanosecond" => Some(1),
            "Microsecond" => Some(1_000),
            "Millisecond" => Some(1_000_000),
            "Second" => seconds(1),
            "Minute" => seconds(60),
            "Hour" => seconds(3600),
            "Day" => seconds(86_400),
            "Week" => seconds(7 * 86_400),
            _ => None,
        };
        Self { nanos }
    }

    /// How many of the interval's units `value` is.
    pub fn count(self, value: Scalar) -> Result<i64, Unfit> {
        let Scalar::Clock(ticks) = value else { return number::whole(value) };
        let unit = i128::from(self.nanos.ok_or(Unfit::Kind)?);
        if ticks.nanos() % unit != 0 {
            return Err(Unfit::Fraction);
        }
        (ticks.nanos() / unit).try_into().map_err(|_| Unfit::Range)
    }
}
