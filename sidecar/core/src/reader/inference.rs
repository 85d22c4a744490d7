//! Chooses a column's type from the values that it is to hold. The type holds each of them without
//! loss, and has room for others like them.

use std::ops::Range;

use super::{Malformed, Scalar, Shape, Source};
use crate::schema::Type;

/// A list that lies deeper in other lists is kept as text.
pub const MAX_LIST_DEPTH: usize = 8;
const MAX_DECIMAL_DIGITS: u32 = 76;
/// Any Float64 can be written in this many digits, so a number with more was not one.
const FLOAT_DIGITS: usize = 17;
/// The days since 1970 that both Date32 and DateTime64(9) hold: 1900 to 2261.
const DAYS: Range<i64> = -25_567..106_651;

/// What some values have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ValueKind {
    /// There were only nulls, or no values at all.
    #[default]
    Nothing,
    Bool,
    Number(NumberTypes),
    /// Numbers that their format declares as decimals.
    Decimal {
        whole_digits: u32,
        scale: u32,
    },
    Date,
    Instant,
    /// Times that their format declares to have no digits beyond the microsecond.
    MicroInstant,
    Uuid,
    Ipv4,
    /// Addresses of either version.
    Ipv6,
    List(Box<ValueKind>),
    Map,
    /// Text, or a mixture that only a String holds.
    Text,
}

/// The types that hold every one of some numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberTypes {
    int64: bool,
    uint64: bool,
    int128: bool,
    float64: bool,
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').into()
}

impl NumberTypes {
    pub(super) const INT64: Self =
        Self { int64: true, uint64: false, int128: true, float64: false };
    pub(super) const FLOAT: Self =
        Self { int64: false, uint64: false, int128: false, float64: true };

    fn of_integer(number: i128) -> Self {
        Self {
            int64: i64::try_from(number).is_ok(),
            uint64: u64::try_from(number).is_ok(),
            int128: true,
            float64: number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS,
        }
    }

    fn of_text(text: &[u8]) -> Self {
        let text = String::from_utf8_lossy(text);
        if let Ok(number) = text.parse() {
            return Self::of_integer(number);
        }
        let digits = significant_digits(&text);
        // Zero, NaN and the infinities have no digits. Any other number must read back as it was written.
        let reads_back =
            |float: f64| significant_digits(&format!("{float:.0$e}", digits.len() - 1)) == digits;
        let is_float = digits.is_empty()
            || (digits.len() <= FLOAT_DIGITS && text.parse().is_ok_and(reads_back));
        Self { float64: is_float, ..Self::FLOAT }
    }

    fn and(self, other: Self) -> Self {
        Self {
            int64: self.int64 && other.int64,
            uint64: self.uint64 && other.uint64,
            int128: self.int128 && other.int128,
            float64: self.float64 && other.float64,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self { int64: true, .. } => "Int64",
            Self { uint64: true, .. } => "UInt64",
            Self { int128: true, .. } => "Int128",
            Self { float64: true, .. } => "Float64",
            _ => "String",
        }
    }
}

impl ValueKind {
    /// Takes the next value of `source`.
    pub fn read(source: &mut impl Source) -> Result<Self, Malformed> {
        Self::read_within(source, 0)
    }

    fn read_within(source: &mut impl Source, lists: usize) -> Result<Self, Malformed> {
        if let Some(kind) = source.declared_kind() {
            return source.skip().map(|()| kind);
        }
        match source.shape() {
            Shape::Null => source.skip().map(|()| Self::Nothing),
            Shape::Scalar => source.scalar().map(Self::of),
            Shape::Map => source.skip().map(|()| Self::Map),
            Shape::List if lists == MAX_LIST_DEPTH => source.skip().map(|()| Self::Text),
            Shape::List => {
                let mut items = Self::Nothing;
                let mut is_empty = true;
                source.enter()?;
                while source.next_item()? {
                    items.widen(Self::read_within(source, lists + 1)?);
                    is_empty = false;
                }
                // A list of nulls has a length to keep.
                let is_blank = !is_empty && !items.has_value();
                Ok(Self::List(Box::new(if is_blank { Self::Text } else { items })))
            }
        }
    }

    /// The kind of a declared type whose values do not show it.
    pub(super) fn of_declared(type_name: &str) -> Option<Self> {
        match Type::parse(type_name).plain() {
            Type::Decimal { precision, scale } => {
                Some(Self::Decimal { whole_digits: precision.saturating_sub(scale), scale })
            }
            Type::Uuid => Some(Self::Uuid),
            _ => None,
        }
    }

    pub fn of(value: Scalar) -> Self {
        const NANOS_PER_DAY: i128 = 86_400_000_000_000;
        match value {
            Scalar::Null => Self::Nothing,
            Scalar::Bool(_) => Self::Bool,
            Scalar::Int(number) | Scalar::Unitless(number) => {
                Self::Number(NumberTypes::of_integer(number.into()))
            }
            Scalar::UInt(number) => Self::Number(NumberTypes::of_integer(number.into())),
            Scalar::Float(_) | Scalar::Float32(_) => Self::Number(NumberTypes::FLOAT),
            Scalar::Number(text) => Self::Number(NumberTypes::of_text(text)),
            Scalar::Date(days) if DAYS.contains(&days) => Self::Date,
            Scalar::Instant(ticks)
                if DAYS.contains(&(ticks.nanos().div_euclid(NANOS_PER_DAY) as i64)) =>
            {
                Self::Instant
            }
            _ => Self::Text,
        }
    }

    /// Makes this kind cover `other` too.
    pub fn widen(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing, other) => *self = other,
            (Self::Number(types), Self::Number(others)) => *types = types.and(others),
            (
                Self::Decimal { whole_digits, scale },
                Self::Decimal { whole_digits: other_digits, scale: other_scale },
            ) => {
                *whole_digits = other_digits.max(*whole_digits);
                *scale = other_scale.max(*scale);
            }
            (Self::List(items), Self::List(others)) => items.widen(*others),
            (kind, other) if *kind == other => {}
            (Self::Ipv4 | Self::Ipv6, Self::Ipv4 | Self::Ipv6) => *self = Self::Ipv6,
            _ => *self = Self::Text,
        }
    }

    /// False for nulls and empty lists, which say too little to choose a type by.
    pub fn has_value(&self) -> bool {
        match self {
            Self::Nothing => false,
            Self::List(items) => items.has_value(),
            _ => true,
        }
    }

    /// The type for a column that other rows may lack.
    pub fn type_name(&self) -> String {
        match self {
            Self::List(_) | Self::Map => self.plain_type_name(),
            _ => format!("Nullable({})", self.plain_type_name()),
        }
    }

    /// The type for a column that every row fills.
    pub fn plain_type_name(&self) -> String {
        match self {
            Self::Bool => "Bool".into(),
            Self::Number(types) => types.name().into(),
            Self::Decimal { whole_digits, scale } => {
                let precision =
                    [38, MAX_DECIMAL_DIGITS].into_iter().find(|it| whole_digits + scale <= *it);
                precision.map_or("String".into(), |it| format!("Decimal({it}, {scale})"))
            }
            Self::Date => "Date32".into(),
            Self::Instant => "DateTime64(9, 'UTC')".into(),
            Self::MicroInstant => "DateTime64(6, 'UTC')".into(),
            Self::Uuid => "UUID".into(),
            Self::Ipv4 => "IPv4".into(),
            Self::Ipv6 => "IPv6".into(),
            Self::List(items) => format!("Array({})", items.type_name()),
            Self::Map => "Map(String, Nullable(String))".into(),
            Self::Nothing | Self::Text => "String".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reader::Framing;
    use crate::reader::json::JsonReader;

    fn type_of<'a>(values: impl Iterator<Item = &'a str>) -> Option<String> {
        let mut kind = ValueKind::Nothing;
        for value in values {
            let mut reader = JsonReader::new(value.as_bytes(), Framing::Stream);
            kind.widen(ValueKind::read(&mut reader).unwrap());
        }
        kind.has_value().then(|| kind.type_name())
    }

    #[test]
    fn the_type_holds_every_value_in_any_order() {
        for (values, expected) in [
            ("null []", None),
            ("true null", Some("Nullable(Bool)")),
            ("1 -2", Some("Nullable(Int64)")),
            ("1 18446744073709551615", Some("Nullable(UInt64)")),
            ("-1 18446744073709551615", Some("Nullable(Int128)")),
            ("1 2.0", Some("Nullable(Float64)")),
            ("0.10000000000000001 1e300 0.0 NaN", Some("Nullable(Float64)")),
            ("0.5 9007199254740993", Some("Nullable(String)")),
            ("0.123456789012345678", Some("Nullable(String)")),
            ("12345678901234.567", Some("Nullable(String)")),
            ("1e400", Some("Nullable(String)")),
            ("1e-400", Some("Nullable(String)")),
            (r#"7 "007""#, Some("Nullable(String)")),
            ("1 true", Some("Nullable(String)")),
            ("1 []", Some("Nullable(String)")),
            ("[] [1,null] [2.5]", Some("Array(Nullable(Float64))")),
            ("[null]", Some("Array(Nullable(String))")),
            ("[[1],[]]", Some("Array(Array(Nullable(Int64)))")),
            ("[[1],2]", Some("Array(Nullable(String))")),
            (r#"{"a":1} {}"#, Some("Map(String, Nullable(String))")),
            (r#"[{"a":1}]"#, Some("Array(Map(String, Nullable(String)))")),
            (r#"{"a":1} [1]"#, Some("Nullable(String)")),
        ] {
            assert_eq!(type_of(values.split(' ')).as_deref(), expected, "{values}");
            assert_eq!(type_of(values.rsplit(' ')).as_deref(), expected, "{values}, reversed");
        }
    }
}
