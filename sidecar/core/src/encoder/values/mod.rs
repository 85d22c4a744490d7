//! The value rules: which scalars a type of fixed width accepts, and the bytes that it stores.
//!
//! The rules are the same for every input format. A new type gets a variant of [`Rule`].

mod clock;
mod digits;
mod fast;
mod float;
mod null_values;
mod number;
mod stored;
mod symbols;
mod time;
mod time_count;
mod time_format;
pub mod time_text;

use std::borrow::Cow;
use std::sync::Arc;

use chsink_crds::spec;
pub use float::float64;
pub use null_values::NullValues;
pub use number::whole;
pub use stored::{stored, write_json};
pub use symbols::{dotted, hyphenated, stored_uuid};
pub use time_format::TimeOfReceipt;

use crate::cause::{Cause, excerpt};
use crate::reader::{Scalar, Spelling, Want, json_text};
use crate::schema::{Calendar, Type};

/// What decides how a column reads values, beside its type.
#[derive(Clone, Copy, Default)]
pub struct ValueOptions<'a> {
    /// The time zone of a column whose type names none.
    pub server_zone: &'a str,
    /// The types that no value may be sent as, since the server does not have them.
    pub lacked_types: &'a [String],
    /// What a bare number counts: the column's `unit`.
    pub unit: Option<spec::TimeUnit>,
    /// The column's `timeFormat`, in `strftime` notation.
    pub format: Option<&'a str>,
    pub calendar: Calendar,
    /// Whether a time that is out of range becomes the nearest one that is not.
    pub clamps: bool,
    /// The column's `nullValues`.
    pub own_null_values: &'a [String],
    /// The table's `nullValues`.
    pub table_null_values: &'a [String],
    /// How far a field's name may be from that of a Tuple's element.
    pub spelling: Spelling,
    /// Whether a null becomes NULL or the column's DEFAULT, and not merely the type's default.
    pub has_fallback: bool,
}

/// Why a rule cannot be made for a type.
#[derive(Debug)]
pub enum RuleError {
    /// chsink does not support the type.
    UnsupportedType,
    UnknownZone(String),
}

/// The way in which a value broke its rule. [`Self::explain`] gives the message for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// The value is not of the type's kind at all, such as a word for an integer.
    Kind,
    Range,
    Fraction,
    /// The column has no `unit`, and the number is a likely time in none of the units.
    NoUnit,
    /// A date column without a `unit` reads a number as days, and this many are out of range.
    Days,
    /// The number may count microseconds, as its format's own times do, or another unit.
    Unitless,
    /// The number is a likely time, but is more likely to be what this names.
    NotAnEpoch(time_count::Lookalike),
    /// The number may be a year, or days.
    YearOrDays,
    /// The time is valid, and outside the type's range.
    TimeRange,
    /// The text is empty, which is no name of the Enum.
    EmptyName,
    /// The text is a time in none of the forms that are read without a `timeFormat`.
    TimeText,
    /// The text does not match the column's `timeFormat`.
    TimeFormat,
    /// The text is not a time of day or a duration.
    ClockText,
    /// The local time does not exist, because the zone's clocks jump over it.
    SkippedHour,
}

/// How a column of fixed width checks a value and turns it into bytes.
#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Rule {
    Int(number::IntRule),
    BFloat16,
    Float32,
    Float64,
    Decimal(number::DecimalRule),
    Bool,
    FixedString(usize),
    Enum(Arc<symbols::EnumRule>),
    Time(Arc<time::TimeRule>),
    Clock(Arc<clock::ClockRule>),
    Interval(clock::IntervalRule),
    Uuid,
    Ipv4,
    Ipv6,
}

impl Rule {
    pub fn new(value_type: &Type, options: ValueOptions) -> Result<Self, RuleError> {
        let time = |kind, zone: &Option<String>| {
            let zone = zone.as_deref().unwrap_or(options.server_zone);
            Ok(Self::Time(Arc::new(time::TimeRule::new(kind, zone, options)?)))
        };
        Ok(match value_type {
            &Type::Int { bits, signed } => Self::Int(number::IntRule::new(bits, signed)),
            Type::BFloat16 => Self::BFloat16,
            Type::Float32 => Self::Float32,
            Type::Float64 => Self::Float64,
            &Type::Decimal { precision, scale } => {
                Self::Decimal(number::DecimalRule { precision, scale })
            }
            Type::Bool => Self::Bool,
            &Type::FixedString(len) => Self::FixedString(len),
            Type::Enum { bits, members } => {
                Self::Enum(Arc::new(symbols::EnumRule::new(*bits, members, options.has_fallback)))
            }
            Type::Date => time(time::TimeType::Date, &None)?,
            Type::Date32 => time(time::TimeType::Date32, &None)?,
            Type::DateTime { zone } => time(time::TimeType::DateTime, zone)?,
            Type::DateTime64 { scale, zone } => time(time::TimeType::DateTime64(*scale), zone)?,
            Type::Time => Self::Clock(Arc::new(clock::ClockRule::new(None, options))),
            Type::Time64 { scale } => {
                Self::Clock(Arc::new(clock::ClockRule::new(Some(*scale), options)))
            }
            Type::Interval(unit) => Self::Interval(clock::IntervalRule::new(unit)),
            Type::Uuid => Self::Uuid,
            Type::Ipv4 => Self::Ipv4,
            Type::Ipv6 => Self::Ipv6,
            _ => return Err(RuleError::UnsupportedType),
        })
    }

    /// The bytes that one value takes.
    pub fn width(&self) -> usize {
        match self {
            Self::Int(int) => int.width(),
            Self::Decimal(decimal) => decimal.width(),
            Self::Enum(members) => members.width(),
            Self::Time(time) => time.width(),
            Self::FixedString(len) => *len,
            Self::Clock(clock) => clock.width(),
            Self::Bool => 1,
            Self::BFloat16 => 2,
            Self::Float32 | Self::Ipv4 => 4,
            Self::Float64 | Self::Interval(_) => 8,
            Self::Uuid | Self::Ipv6 => 16,
        }
    }

    /// The hint that a reader gets about the kind of column that takes the next value.
    pub fn want(&self) -> Want {
        match self {
            Self::Int(_) | Self::Interval(_) => Want::Integer,
            Self::BFloat16 | Self::Float32 | Self::Float64 => Want::Float,
            Self::Decimal(decimal) => {
                Want::Decimal { precision: decimal.precision as u8, scale: decimal.scale as u8 }
            }
            Self::Time(time) if time.is_date() => Want::Date,
            Self::Time(_) => Want::DateTime,
            Self::Clock(_) => Want::Clock,
            Self::Uuid => Want::Uuid,
            Self::Bool => Want::Bool,
            _ => Want::Other,
        }
    }

    /// Appends the type's default, `count` times.
    pub fn write_defaults(&self, count: usize, out: &mut Vec<u8>) {
        match self {
            Self::Enum(members) => {
                for _ in 0..count {
                    members.write_default(out);
                }
            }
            Self::Time(time) => {
                for _ in 0..count {
                    time.write_default(out);
                }
            }
            _ => out.resize(out.len() + count * self.width(), 0),
        }
    }

    /// Whether `value` stands for null in a column of this type.
    #[inline(always)]
    pub fn is_null(&self, value: Scalar) -> bool {
        match (value, self) {
            (Scalar::Text([]) | Scalar::Bytes([]), Self::FixedString(_)) => false,
            (Scalar::Text([]) | Scalar::Bytes([]), Self::Enum(members)) => members.empty_is_null,
            (_, Self::BFloat16 | Self::Float32 | Self::Float64) if value.is_nan() => false,
            _ => {
                matches!(value, Scalar::Null | Scalar::Text([]) | Scalar::Bytes([]))
                    || value.is_nan()
            }
        }
    }

    /// Appends `value`, or nothing if it does not fit.
    pub fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let value = match value {
            Scalar::Bytes(text) if !matches!(self, Self::Uuid | Self::Ipv6) => Scalar::Text(text),
            Scalar::Unitless(count) if !matches!(self, Self::Time(_) | Self::Clock(_)) => {
                Scalar::Int(count)
            }
            _ => value,
        };
        match self {
            Self::Int(int) => int.write(value, out)?,
            Self::BFloat16 => out.extend(float::bfloat16(value)?.to_le_bytes()),
            Self::Float32 => out.extend(float::float32(value)?.to_le_bytes()),
            Self::Float64 => out.extend(float::float64(value)?.to_le_bytes()),
            Self::Clock(clock) => clock.write(value, out)?,
            Self::Interval(interval) => out.extend(interval.count(value)?.to_le_bytes()),
            Self::Decimal(decimal) => decimal.write(value, out)?,
            Self::Bool => out.push(symbols::bool(value)?.into()),
            Self::FixedString(len) => symbols::write_padded(value, *len, out)?,
            Self::Enum(members) => members.write(value, out)?,
            Self::Time(time) => time.write(value, out)?,
            Self::Uuid => out.extend(symbols::uuid(value)?.to_le_bytes()),
            Self::Ipv4 => out.extend(symbols::ipv4(value)?.to_bits().to_le_bytes()),
            Self::Ipv6 => out.extend(symbols::ipv6(value)?.octets()),
        }
        Ok(())
    }
}

impl Unfit {
    /// Builds the message that says why `value` does not fit `value_type`.
    #[cold]
    pub fn explain(self, value: String, value_type: &Type) -> Cause {
        let name = match value_type {
            Type::Enum { bits, .. } => format!("Enum{bits}"),
            _ => value_type.to_string(),
        };
        let cause = match self {
            Self::Kind if name.starts_with("Enum") => format!("is not a member of the {name}"),
            Self::Kind => format!("is not a valid {name}"),
            Self::Range => format!("does not fit {name}"),
            Self::TimeRange => format!("does not fit {name}; see the column's `outOfRange`"),
            Self::EmptyName => format!(
                "is not a member of the {name}; make it Nullable, or list \"\" in the column's \
                 `nullValues`"
            ),
            Self::NotAnEpoch(lookalike) => lookalike.advice().into(),
            Self::YearOrDays => {
                "may be a year or days since 1970; send a date, or set the column's `unit`".into()
            }
            Self::Fraction => format!("has a fraction, which {name} cannot hold"),
            Self::NoUnit => "is not a time from 1974 to 2200 in seconds, milliseconds, \
                             microseconds or nanoseconds; set the column's `unit`"
                .into(),
            Self::Unitless => {
                "may count microseconds or another unit; set the column's `unit`".into()
            }
            Self::Days => {
                format!("does not fit {name} as days since 1970; set the column's `unit`")
            }
            Self::TimeText => "is not a valid time in an unambiguous form; \
                               write RFC 3339, or set the column's `timeFormat`"
                .into(),
            Self::ClockText => format!("is not a valid {name}; write HH:MM:SS, or seconds"),
            Self::TimeFormat => "does not match the column's `timeFormat`".into(),
            Self::SkippedHour => "falls in an hour that the time zone skips; add an offset".into(),
        };
        Cause { value: Some(value), ..Cause::new(cause) }
    }
}

/// The text that a String column stores for a scalar.
pub fn text(value: Scalar<'_>) -> Cow<'_, [u8]> {
    if let Scalar::Text(text) | Scalar::Bytes(text) | Scalar::Number(text) = value {
        return text.into();
    }
    let mut text = Vec::new();
    json_text::write_bare(value, &mut text);
    text.into()
}

/// A short form of a scalar for a message. Text is put in quotes.
#[cold]
pub fn quote(value: Scalar) -> String {
    match value {
        Scalar::Text(text) | Scalar::Bytes(text) => format!("{:?}", excerpt(text)),
        _ => excerpt(&text(value)),
    }
}

/// Appends the low `width` bytes of `value`. It writes eight bytes and drops the excess, which
/// needs neither a branch for each width nor a call to `memcpy`.
#[inline(always)]
fn write_int(value: i128, width: usize, out: &mut Vec<u8>) {
    if width > 8 {
        return write_wide_int(value, width, out);
    }
    let end = out.len() + width;
    out.extend_from_slice(&(value as u64).to_le_bytes());
    out.truncate(end);
}

#[cold]
#[inline(never)]
fn write_wide_int(value: i128, width: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&ethnum::I256::new(value).to_le_bytes()[..width]);
}
