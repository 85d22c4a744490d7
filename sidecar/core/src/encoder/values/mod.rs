//! The value rules: which scalars a type of fixed width takes, and the bytes that it stores.
//!
//! These are the same for every input format. A new type gets a variant of [`Rule`].

mod clock;
mod digits;
mod fast;
mod float;
mod number;
mod stored;
mod symbols;
mod time;
mod time_text;

use std::borrow::Cow;
use std::sync::Arc;

use chsink_crds::spec;
pub use float::float64;
pub use stored::{stored, write_json};
pub use symbols::{dotted, hyphenated, stored_uuid};

use crate::cause::{Cause, excerpt};
use crate::reader::{Scalar, Want, json_text};
use crate::schema::Type;

/// What a column's times mean, beyond its type.
#[derive(Clone, Copy)]
pub struct TimeOptions<'a> {
    pub server_zone: &'a str,
    pub unit: Option<spec::TimeUnit>,
    pub format: Option<&'a str>,
}

/// Why a rule cannot be made for a type.
#[derive(Debug)]
pub enum Unusable {
    Type,
    Zone(String),
}

/// The way in which a value broke its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// It is not a value of this kind at all.
    Kind,
    Range,
    Fraction,
    NoUnit,
    Days,
    /// It may count microseconds, as its format's own times do, or another unit.
    Unitless,
    TimeText,
    TimeFormat,
    ClockText,
    SkippedHour,
}

#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Rule {
    Int(number::Int),
    BFloat16,
    Float32,
    Float64,
    Decimal(number::Decimal),
    Bool,
    FixedString(usize),
    Enum(Arc<symbols::Enum>),
    Time(Arc<time::Time>),
    Clock(Arc<clock::Clock>),
    Interval(clock::Interval),
    Uuid,
    Ipv4,
    Ipv6,
}

impl Rule {
    pub fn new(of: &Type, options: TimeOptions) -> Result<Self, Unusable> {
        let time = |kind, zone: &Option<String>| {
            let zone = zone.as_deref().unwrap_or(options.server_zone);
            Ok(Self::Time(Arc::new(time::Time::new(kind, zone, options)?)))
        };
        Ok(match of {
            &Type::Int { bits, signed } => Self::Int(number::Int::new(bits, signed)),
            Type::BFloat16 => Self::BFloat16,
            Type::Float32 => Self::Float32,
            Type::Float64 => Self::Float64,
            &Type::Decimal { precision, scale } => {
                Self::Decimal(number::Decimal { precision, scale })
            }
            Type::Bool => Self::Bool,
            &Type::FixedString(len) => Self::FixedString(len),
            Type::Enum { bits, members } => {
                Self::Enum(Arc::new(symbols::Enum::new(*bits, members)))
            }
            Type::Date => time(time::Kind::Date, &None)?,
            Type::Date32 => time(time::Kind::Date32, &None)?,
            Type::DateTime { zone } => time(time::Kind::DateTime, zone)?,
            Type::DateTime64 { scale, zone } => time(time::Kind::DateTime64(*scale), zone)?,
            Type::Time => Self::Clock(Arc::new(clock::Clock::new(None, options))),
            Type::Time64 { scale } => {
                Self::Clock(Arc::new(clock::Clock::new(Some(*scale), options)))
            }
            Type::Interval(unit) => Self::Interval(clock::Interval::new(unit)),
            Type::Uuid => Self::Uuid,
            Type::Ipv4 => Self::Ipv4,
            Type::Ipv6 => Self::Ipv6,
            _ => return Err(Unusable::Type),
        })
    }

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

    /// What a reader is told of the column.
    pub fn want(&self) -> Want {
        match self {
            Self::Int(_) | Self::Interval(_) => Want::Integer,
            Self::BFloat16 | Self::Float32 | Self::Float64 => Want::Float,
            Self::Decimal(of) => {
                Want::Decimal { precision: of.precision as u8, scale: of.scale as u8 }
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
            Self::Enum(members) => (0..count).for_each(|_| members.write_default(out)),
            Self::Time(time) => (0..count).for_each(|_| time.write_default(out)),
            _ => out.resize(out.len() + count * self.width(), 0),
        }
    }

    /// Whether `value` stands for null in a column of this type.
    #[inline(always)]
    pub fn is_null(&self, value: Scalar) -> bool {
        match (value, self) {
            (Scalar::Text([]) | Scalar::Bytes([]), Self::FixedString(_)) => false,
            (Scalar::Text([]) | Scalar::Bytes([]), Self::Enum(members)) => !members.has_name(b""),
            _ => matches!(value, Scalar::Null | Scalar::Text([]) | Scalar::Bytes([])),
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
    /// Says, for a person, how `value` is unfit for the type `of`.
    #[cold]
    pub fn explain(self, value: String, of: &Type) -> Cause {
        let of = match of {
            Type::Enum { bits, .. } => format!("Enum{bits}"),
            _ => of.to_string(),
        };
        let cause = match self {
            Self::Kind if of.starts_with("Enum") => format!("is not a member of the {of}"),
            Self::Kind => format!("is not a valid {of}"),
            Self::Range => format!("does not fit {of}"),
            Self::Fraction => format!("has a fraction, which {of} cannot hold"),
            Self::NoUnit => "is not a time from 1974 to 2200 in seconds, milliseconds, \
                             microseconds or nanoseconds; set the column's `unit`"
                .into(),
            Self::Unitless => {
                "may count microseconds or another unit; set the column's `unit`".into()
            }
            Self::Days => format!("does not fit {of} as days since 1970; set the column's `unit`"),
            Self::TimeText => "is not a valid time in an unambiguous form; \
                               write RFC 3339, or set the column's `timeFormat`"
                .into(),
            Self::ClockText => format!("is not a valid {of}; write HH:MM:SS, or seconds"),
            Self::TimeFormat => "does not match the column's `timeFormat`".into(),
            Self::SkippedHour => "falls in an hour that the time zone skips; add an offset".into(),
        };
        Cause { value: Some(value), ..Cause::new(cause) }
    }
}

/// A scalar as a String holds it.
pub fn text(value: Scalar<'_>) -> Cow<'_, [u8]> {
    if let Scalar::Text(text) | Scalar::Bytes(text) | Scalar::Number(text) = value {
        return text.into();
    }
    let mut text = Vec::new();
    json_text::write_bare(value, &mut text);
    text.into()
}

/// A scalar as a message quotes it.
#[cold]
pub fn quote(value: Scalar) -> String {
    match value {
        Scalar::Text(text) | Scalar::Bytes(text) => format!("{:?}", excerpt(text)),
        _ => excerpt(&text(value)),
    }
}

/// Appends the low `width` bytes of `value`. Writing eight and dropping some needs no guess at the
/// width, and no call.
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
