//! Random scalar types, and their values in each form that the test needs.

use std::net::{Ipv4Addr, Ipv6Addr};

use arrow_schema::{DataType, TimeUnit};
use ethnum::{I256, U256};
use fastrand::Rng;

use super::{quoted, text};

const DAY: i64 = 86_400;

#[derive(Clone, Debug)]
pub enum Scalar {
    Int {
        bytes: usize,
        signed: bool,
    },
    Float {
        bytes: usize,
    },
    /// A Float64 that has a fraction, so that its text shows its type.
    Fraction,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bool,
    String,
    FixedString(usize),
    Enum {
        bytes: usize,
        members: Vec<(String, i16)>,
    },
    Date {
        wide: bool,
    },
    DateTime {
        scale: Option<u32>,
        zone: &'static str,
    },
    Time {
        scale: Option<u32>,
    },
    Uuid,
    Ipv4,
    Ipv6,
}

/// One scalar value, in each form that the test needs.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub text: String,
    /// Whether JSON and SQL write the text in quotes.
    pub quoted: bool,
    pub yson: Yson,
    /// The value's bytes in an Arrow array of [`Scalar::arrow`].
    pub arrow: Vec<u8>,
    pub row_binary: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum Yson {
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    String(Vec<u8>),
}

impl Leaf {
    pub fn id(id: u64) -> Self {
        Self::number(id.to_string(), Yson::UInt(id), &id.to_le_bytes())
    }

    /// A value that every format spells as this text.
    fn textual(text: String, row_binary: Vec<u8>) -> Self {
        let yson = Yson::String(text.clone().into());
        let arrow = text.clone().into();
        Self { text, quoted: true, yson, arrow, row_binary }
    }

    fn number(text: String, yson: Yson, bytes: &[u8]) -> Self {
        Self { text, quoted: false, yson, arrow: bytes.into(), row_binary: bytes.into() }
    }
}

impl Scalar {
    pub fn random(rng: &mut Rng) -> Self {
        let scale = |rng: &mut Rng| (rng.u8(..4) > 0).then(|| rng.u32(..=9));
        match rng.u8(..20) {
            0..4 => Self::Int { bytes: 1 << rng.u8(..6), signed: rng.bool() },
            4..6 => Self::Float { bytes: 2 << rng.u8(..3) },
            6..8 => {
                let max = rng.choice([9, 18, 38, 76]).unwrap();
                let precision = rng.u8(1..=max);
                Self::Decimal { precision, scale: rng.u8(..=precision) }
            }
            8 => Self::Bool,
            9..11 => Self::String,
            11 => Self::FixedString(rng.usize(1..20)),
            12 => {
                let (bytes, step) = rng.choice([(1, 60), (2, 16_000)]).unwrap();
                let member = |n: i16| (format!("{}{n}", text(rng)), n * step);
                Self::Enum { bytes, members: (-2..=2).map(member).collect() }
            }
            13 => Self::Date { wide: rng.bool() },
            14..16 => {
                let zone = rng.choice(["UTC", "Asia/Kolkata", "America/New_York"]).unwrap();
                Self::DateTime { scale: scale(rng), zone }
            }
            16 => Self::Time { scale: scale(rng) },
            17 => Self::Uuid,
            18 => Self::Ipv4,
            _ => Self::Ipv6,
        }
    }

    pub fn sql(&self) -> String {
        match self {
            Self::Int { bytes, signed } => {
                format!("{}Int{}", if *signed { "" } else { "U" }, 8 * bytes)
            }
            Self::Float { bytes: 2 } => "BFloat16".into(),
            Self::Float { bytes } => format!("Float{}", 8 * bytes),
            Self::Fraction => "Float64".into(),
            Self::Decimal { precision, scale } => format!("Decimal({precision}, {scale})"),
            Self::Bool => "Bool".into(),
            Self::String => "String".into(),
            Self::FixedString(len) => format!("FixedString({len})"),
            Self::Enum { bytes, members } => {
                let members =
                    members.iter().map(|(name, n)| format!("{} = {n}", quoted(name, '\'')));
                format!("Enum{}({})", 8 * bytes, Vec::from_iter(members).join(", "))
            }
            Self::Date { wide } => if *wide { "Date32" } else { "Date" }.into(),
            Self::DateTime { scale: None, zone } => format!("DateTime('{zone}')"),
            Self::DateTime { scale: Some(scale), zone } => format!("DateTime64({scale}, '{zone}')"),
            Self::Time { scale } => scale.map_or("Time".into(), |scale| format!("Time64({scale})")),
            Self::Uuid => "UUID".into(),
            Self::Ipv4 => "IPv4".into(),
            Self::Ipv6 => "IPv6".into(),
        }
    }

    pub fn arrow(&self) -> DataType {
        use DataType::*;
        match *self {
            Self::Int { bytes: bytes @ ..=8, signed } => {
                let types = [[UInt8, UInt16, UInt32, UInt64], [Int8, Int16, Int32, Int64]];
                types[usize::from(signed)][bytes.ilog2() as usize].clone()
            }
            Self::Float { bytes: 8 } | Self::Fraction => Float64,
            Self::Float { .. } => Float32,
            Self::Decimal { precision: precision @ ..=38, scale } => {
                Decimal128(precision, scale as i8)
            }
            Self::Decimal { precision, scale } => Decimal256(precision, scale as i8),
            Self::Bool => Boolean,
            Self::Date { .. } => Date32,
            Self::DateTime { scale, .. } => Timestamp(arrow_unit(scale).0, Some("UTC".into())),
            Self::Time { scale } => Duration(arrow_unit(scale).0),
            Self::Uuid => FixedSizeBinary(16),
            _ => Utf8,
        }
    }

    pub fn value(&self, rng: &mut Rng) -> Leaf {
        match *self {
            Self::Int { bytes, signed } => integer(rng, bytes, signed),
            Self::Float { bytes } => float(rng, bytes),
            Self::Fraction => {
                let number = f64::from(rng.i16(..)) + 0.25;
                Leaf::number(number.to_string(), Yson::Double(number), &number.to_le_bytes())
            }
            Self::Decimal { precision, scale } => decimal(rng, precision, scale),
            Self::Bool => {
                let flag = rng.bool();
                Leaf::number(flag.to_string(), Yson::Bool(flag), &[flag.into()])
            }
            Self::String => {
                let text = text(rng).repeat(if rng.u8(..16) == 0 { 40 } else { 1 });
                Leaf::textual(text.clone(), super::model::counted(text.len(), text.into()))
            }
            Self::FixedString(len) => {
                let mut text = text(rng);
                text.truncate(text.floor_char_boundary(len));
                let padded = text.bytes().chain(std::iter::repeat(0)).take(len).collect();
                Leaf::textual(text, padded)
            }
            Self::Enum { bytes, ref members } => {
                let (name, number) = rng.choice(members).unwrap();
                Leaf::textual(name.clone(), number.to_le_bytes()[..bytes].into())
            }
            Self::Date { wide } => {
                let days =
                    if wide { within(rng, -25_567, 120_529) } else { within(rng, 0, 65_535) };
                let text = civil(days * DAY).date().to_string();
                let bytes = days.to_le_bytes();
                let yson = if wide { Yson::Int(days) } else { Yson::UInt(days as u64) };
                let textual = Leaf::textual(text, bytes[..if wide { 4 } else { 2 }].into());
                Leaf { yson, arrow: bytes[..4].into(), ..textual }
            }
            Self::DateTime { scale, .. } => instant(rng, scale),
            Self::Time { scale } => {
                let seconds = within(rng, 0, 3_599_999);
                let sign = rng.choice([1, -1]).unwrap();
                let (ticks, fraction) = with_fraction(rng, seconds, scale);
                let hours = seconds / 3600;
                let minutes = seconds / 60 % 60;
                let minus = if sign < 0 { "-" } else { "" };
                let text = format!("{minus}{hours:02}:{minutes:02}:{:02}{fraction}", seconds % 60);
                time_leaf(text, sign * ticks, scale)
            }
            Self::Uuid => {
                let id = uuid::Uuid::from_u128(rng.u128(..));
                let (high, low) = id.as_u64_pair();
                let textual =
                    Leaf::textual(id.to_string(), [high, low].map(u64::to_le_bytes).concat());
                let bytes = id.as_bytes().to_vec();
                Leaf { yson: Yson::String(bytes.clone()), arrow: bytes, ..textual }
            }
            Self::Ipv4 => {
                let bits = rng.u32(..);
                Leaf::textual(Ipv4Addr::from_bits(bits).to_string(), bits.to_le_bytes().into())
            }
            Self::Ipv6 => {
                let address = Ipv6Addr::from_bits(rng.u128(..) >> rng.u8(..128));
                Leaf::textual(address.to_string(), address.octets().into())
            }
        }
    }
}

/// A random number in the range. The ends and zero come up often.
fn within(rng: &mut Rng, min: i64, max: i64) -> i64 {
    let any = rng.i64(min..=max);
    rng.choice([min, max, 0, any, any, any, any, any]).unwrap()
}

fn integer(rng: &mut Rng, bytes: usize, signed: bool) -> Leaf {
    let any = U256::from_words(rng.u128(..), rng.u128(..));
    let top = U256::ONE << 255;
    let small = any >> rng.u8(..);
    let bits: U256 = rng.choice([U256::ZERO, U256::MAX, top, !top, any, small, !small]).unwrap();
    let unused = 256 - 8 * bytes as u32;
    let (text, stored) = if signed {
        let value = bits.as_i256() >> unused;
        (value.to_string(), value.to_le_bytes())
    } else {
        let value = bits >> unused;
        (value.to_string(), value.to_le_bytes())
    };
    let yson = match (bytes, signed) {
        (..=8, true) => Yson::Int(text.parse().unwrap()),
        (..=8, false) => Yson::UInt(text.parse().unwrap()),
        _ => return Leaf { quoted: false, ..Leaf::textual(text, stored[..bytes].into()) },
    };
    Leaf::number(text, yson, &stored[..bytes])
}

fn float(rng: &mut Rng, bytes: usize) -> Leaf {
    let odd =
        rng.choice([0.0, -0.0, 1.0, 0.1, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]).unwrap();
    let (wide, narrow) = match rng.u8(..4) {
        0 => (odd, odd as f32),
        1 => (rng.f64() * 1000.0, rng.f32() * 1000.0),
        _ => (f64::from_bits(rng.u64(..)), f32::from_bits(rng.u32(..))),
    };
    if bytes == 8 {
        let leaf = Leaf::number(format!("{wide:?}"), Yson::Double(wide), &wide.to_le_bytes());
        return Leaf { quoted: !wide.is_finite(), ..leaf };
    }
    let narrow = f32::from_bits(narrow.to_bits() >> (32 - 8 * bytes) << (32 - 8 * bytes));
    let stored = narrow.to_le_bytes();
    let leaf = Leaf::number(format!("{narrow:?}"), Yson::Double(narrow.into()), &stored);
    Leaf { quoted: !narrow.is_finite(), row_binary: stored[4 - bytes..].into(), ..leaf }
}

fn decimal(rng: &mut Rng, precision: u8, scale: u8) -> Leaf {
    let zeros = if rng.bool() { 0 } else { rng.u8(..=precision) };
    let nines = rng.u8(..8) == 0;
    let digit = |n| {
        if n < zeros {
            '0'
        } else if nines {
            '9'
        } else {
            rng.digit(10)
        }
    };
    let digits = String::from_iter((0..precision).map(digit));
    let sign = if rng.bool() { "-" } else { "" };
    let (whole, fraction) = digits.split_at(usize::from(precision - scale));
    let point = if scale > 0 { "." } else { "" };
    let text = format!("{sign}{:0>1}{point}{fraction}", whole.trim_start_matches('0'));

    let bytes = format!("{sign}{digits}").parse::<I256>().unwrap().to_le_bytes();
    let width = 4 << [9, 18, 38].iter().filter(|&&max| precision > max).count();
    let mut binary = Vec::from_iter(bytes[..width].iter().rev().copied());
    binary[0] ^= 0x80;
    let yson = Yson::String(if rng.bool() { binary } else { text.clone().into() });
    Leaf { arrow: bytes[..width.max(16)].into(), ..Leaf::number(text, yson, &bytes[..width]) }
}

fn civil(seconds: i64) -> jiff::civil::DateTime {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds).unwrap())
}

fn instant(rng: &mut Rng, scale: Option<u32>) -> Leaf {
    // Nanoseconds in 64 bits end in 2262.
    let seconds = match scale {
        None => within(rng, 0, u32::MAX.into()),
        Some(..=6) => within(rng, -25_567 * DAY, 120_530 * DAY - 1),
        Some(_) => within(rng, -25_567 * DAY, 106_751 * DAY),
    };
    let (ticks, fraction) = with_fraction(rng, seconds, scale);
    let leaf = time_leaf(format!("{}{fraction}Z", civil(seconds)), ticks, scale);
    // Without `unit`, a count is a time only from 1974 to 2200.
    let yson = match scale {
        _ if !(1461 * DAY..84_000 * DAY).contains(&seconds) => return leaf,
        None => Yson::UInt(seconds as u64),
        Some(scale @ ..=6) => Yson::UInt(ticks as u64 * 10_u64.pow(6 - scale)),
        Some(scale) => Yson::Int(ticks * 10_i64.pow(9 - scale)),
    };
    Leaf { yson, ..leaf }
}

/// Adds a random fraction to `seconds`. Returns the time in ticks, and the text of the fraction.
fn with_fraction(rng: &mut Rng, seconds: i64, scale: Option<u32>) -> (i64, String) {
    let Some(scale @ 1..) = scale else { return (seconds, String::new()) };
    let part = within(rng, 0, 10_i64.pow(scale) - 1);
    let width = scale as usize;
    (seconds * 10_i64.pow(scale) + part, format!(".{part:0width$}"))
}

fn time_leaf(text: String, ticks: i64, scale: Option<u32>) -> Leaf {
    let stored = ticks.to_le_bytes()[..if scale.is_some() { 8 } else { 4 }].into();
    Leaf {
        arrow: (ticks * arrow_unit(scale).1).to_le_bytes().into(),
        ..Leaf::textual(text, stored)
    }
}

/// The Arrow unit that can hold a scale, and how many of that unit make one tick.
fn arrow_unit(scale: Option<u32>) -> (TimeUnit, i64) {
    use TimeUnit::*;
    let scale = scale.unwrap_or(0);
    let units = [Second, Millisecond, Microsecond, Nanosecond];
    (units[scale.div_ceil(3) as usize], 10_i64.pow(scale.next_multiple_of(3) - scale))
}
