//! What a number counts, for a time column without a `unit`.

use std::ops::{Range, RangeInclusive};

use super::{Unfit, time_text};
use crate::reader::NANOS_PER_SECOND;

/// 1974 to 2200 in seconds. The range spans less than a factor of 1,000, so a number is a likely
/// time in at most one unit.
pub const LIKELY_SECONDS: RangeInclusive<i128> = 126_230_400..=7_289_654_399;
/// September 2001. No count of a later time is a [`Lookalike`].
pub const PLAIN_FROM_SECONDS: i64 = 1_000_000_000;
/// The day 9999-12-31 in any zone.
const LAST_DAY_SECONDS: Range<i128> = 253_402_164_000..253_402_344_000;
/// The years 2000 to 2100, in 100 ns since the year 1.
const DOT_NET_TICKS: Range<i128> = 630_822_816_000_000_000..662_695_776_000_000_000;
/// The same years, in 100 ns since 1601.
const FILE_TIMES: Range<i128> = 125_911_584_000_000_000..157_784_544_000_000_000;

/// Something else that a likely count since 1970 may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookalike {
    DateAndMinute,
    LastDay,
    WindowsTicks,
}

impl Lookalike {
    /// Continues a sentence that begins with the number.
    pub fn advice(self) -> &'static str {
        match self {
            Self::DateAndMinute => {
                "may be yyyyMMddHHmm or milliseconds; set the column's `timeFormat` or `unit`"
            }
            Self::LastDay => "may be 9999-12-31 or a time in 1978; set the column's `unit`",
            Self::WindowsTicks => {
                "may be .NET ticks, a FILETIME or nanoseconds since 1970; send RFC 3339, or set the \
                 column's `unit`"
            }
        }
    }

    /// `per_second` is the unit in which `count` is a likely time.
    fn of(count: i128, per_second: i128) -> Option<Self> {
        if per_second > 1 && LAST_DAY_SECONDS.contains(&(count * 1_000 / per_second)) {
            Some(Self::LastDay)
        } else if DOT_NET_TICKS.contains(&count) || FILE_TIMES.contains(&count) {
            Some(Self::WindowsTicks)
        } else {
            is_date_and_minute(count).then_some(Self::DateAndMinute)
        }
    }
}

/// Only the years that people write count, since the milliseconds of 1977 to 2001 read as later ones.
fn is_date_and_minute(count: i128) -> bool {
    let year = count / 100_000_000;
    matches!(year, 1900..=2299 | 9999)
        && count / 100 % 100 < 24
        && count % 100 < 60
        && time_text::compact_date((count / 10_000).to_string().as_bytes()).is_some()
}

/// How many of the number's units make a second. The number is given times 10^9.
pub fn likely_unit(billionths: i128) -> Result<i128, Unfit> {
    if billionths == 0 {
        return Ok(1);
    }
    let (first, last) = LIKELY_SECONDS.into_inner();
    let is_likely = |per_second: &i128| {
        let second = NANOS_PER_SECOND * per_second;
        (first * second..(last + 1) * second).contains(&billionths)
    };
    let units = [1, 1_000, 1_000_000, NANOS_PER_SECOND];
    let per_second = units.into_iter().find(is_likely).ok_or(Unfit::NoUnit)?;
    if billionths >= i128::from(PLAIN_FROM_SECONDS) * NANOS_PER_SECOND * per_second {
        return Ok(per_second);
    }
    match Lookalike::of(billionths / NANOS_PER_SECOND, per_second) {
        Some(lookalike) => Err(Unfit::NotAnEpoch(lookalike)),
        None => Ok(per_second),
    }
}

#[cfg(test)]
mod tests {
    use Lookalike::*;

    use super::*;

    #[test]
    fn a_count_is_ambiguous_only_where_it_reads_as_something_else() {
        for (count, expected) in [
            (253_402_214, Ok(1)),
            (2_024_050_110, Ok(1)),
            (486_432_000_000, Ok(1_000)),
            (202_413_011_030, Ok(1_000)),
            (202_405_012_430, Ok(1_000)),
            (202_405_011_030, Err(DateAndMinute)),
            (999_912_312_359, Err(DateAndMinute)),
            (253_402_300_799, Err(LastDay)),
            (253_402_214_400_000, Err(LastDay)),
            (253_402_300_799_999_999, Err(LastDay)),
            (638_501_184_000_000_000, Err(WindowsTicks)),
            (133_589_952_000_000_000, Err(WindowsTicks)),
            (700_000_000_000_000_000, Ok(NANOS_PER_SECOND)),
        ] {
            let expected = expected.map_err(Unfit::NotAnEpoch);
            assert_eq!(likely_unit(count * NANOS_PER_SECOND), expected, "{count}");
        }
    }
}
