//! Finds a `timeFormat` that no text can match.

use jiff::civil::date;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

use super::{Invalid, SinkSpec, require};

impl SinkSpec {
    /// Finds the first `timeFormat` that can never give a time. [`Self::validate`] lets one pass, so
    /// that a sink which already runs with one goes on storing its other rows.
    #[doc(hidden)]
    pub fn validate_time_formats(&self) -> Result<(), Invalid> {
        for (table_index, table) in self.tables.iter().enumerate() {
            for (index, column) in table.columns.iter().enumerate() {
                let fix = column.time_format.as_deref().and_then(fault);
                let field = format!("tables[{table_index}].columns[{index}].timeFormat");
                require(fix.is_none(), &field, fix.unwrap_or_default())?;
            }
        }
        Ok(())
    }
}

/// Writes a time in `format`, and reads it back.
fn fault(format: &str) -> Option<&'static str> {
    let sample = date(2024, 11, 23).at(22, 45, 56, 123_456_789).to_zoned(TimeZone::UTC).ok()?;
    let text = strtime::format(format, &sample);
    let Ok(parts) = text.and_then(|text| strtime::parse(format, text)) else {
        return Some("it has a directive that cannot be read; write one like %Y-%m-%d %H:%M:%S %z");
    };
    match (parts.timestamp(), names_a_day_or_time(parts)) {
        (Some(_), true) => Some("%s is the seconds since 1970; write %S for those of a minute"),
        (None, false) => Some("it gives no day and no time; write one like %Y-%m-%d %H:%M:%S"),
        _ => None,
    }
}

fn names_a_day_or_time(mut parts: BrokenDownTime) -> bool {
    let has_year = parts.year().is_some() || parts.set_year(Some(2024)).is_ok();
    parts.hour().is_some() || has_year && parts.to_date().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_format_that_nothing_matches_is_a_fault() {
        for format in [
            "%Y-%m-%d %H:%M:%S%.f %z",
            "%d/%m/%y",
            "%b %e %T",
            "%m%d %H:%M:%S%.f",
            "%I:%M %p",
            "%s",
            "%s%.f",
            "%s %z",
            "%G-W%V-%u",
            "%Y%j",
            "%F %T %Q",
        ] {
            assert_eq!(fault(format), None, "{format}");
        }
        for (format, part) in [
            ("yyyy-MM-dd HH:mm:ss", "no day"),
            ("2006-01-02", "no day"),
            ("%Y-%m", "no day"),
            ("%Y-%m-%d %J", "directive"),
            ("%F %T %Z", "directive"),
            ("%F %", "directive"),
            ("%Y-%m-%d %H:%M:%s", "%S"),
        ] {
            assert!(fault(format).is_some_and(|fix| fix.contains(part)), "{format}");
        }
    }
}
