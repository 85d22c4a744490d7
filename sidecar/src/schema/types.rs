//! ClickHouse's types, read from their names.

use std::fmt;

use super::sql;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Int {
        bits: u32,
        signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Bool,
    String,
    FixedString(usize),
    /// Members are in order of their numbers.
    Enum {
        bits: u32,
        members: Vec<(String, i16)>,
    },
    Date,
    Date32,
    DateTime {
        zone: Option<String>,
    },
    DateTime64 {
        scale: u32,
        zone: Option<String>,
    },
    Uuid,
    Ipv4,
    Ipv6,
    Nullable(Box<Type>),
    LowCardinality(Box<Type>),
    SimpleAggregate {
        function: String,
        of: Box<Type>,
    },
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    /// A type that chsink cannot encode, by its name.
    Other(String),
}

impl Type {
    pub fn parse(name: &str) -> Self {
        Self::parse_known(name).unwrap_or_else(|| Self::Other(name.trim().into()))
    }

    fn parse_known(text: &str) -> Option<Self> {
        let (name, arguments, "") = sql::call(text.trim())? else { return None };
        let inner = |text: &str| Box::new(Self::parse(text));
        let zone = |arguments: &[&str]| Some(sql::take_name(arguments.first()?)?.0);
        let decimal = |precision: u32, scale: &str| {
            let scale = scale.parse().ok()?;
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision, scale })
        };
        Some(match (name.as_str(), arguments.as_slice()) {
            ("Float32", []) => Self::Float32,
            ("Float64", []) => Self::Float64,
            ("Decimal", [precision, scale]) => decimal(precision.parse().ok()?, scale)?,
            ("Decimal32", [scale]) => decimal(9, scale)?,
            ("Decimal64", [scale]) => decimal(18, scale)?,
            ("Decimal128", [scale]) => decimal(38, scale)?,
            ("Bool", []) => Self::Bool,
            ("String", []) => Self::String,
            ("FixedString", [len]) => Self::FixedString(len.parse().ok().filter(|len| *len > 0)?),
            ("Enum8", members) => Self::enumeration(8, members)?,
            ("Enum16", members) => Self::enumeration(16, members)?,
            ("Date", []) => Self::Date,
            ("Date32", []) => Self::Date32,
            ("DateTime", rest) => Self::DateTime { zone: zone(rest) },
            ("DateTime64", [scale, rest @ ..]) => {
                let scale = scale.parse().ok().filter(|scale| *scale <= 9)?;
                Self::DateTime64 { scale, zone: zone(rest) }
            }
            ("UUID", []) => Self::Uuid,
            ("IPv4", []) => Self::Ipv4,
            ("IPv6", []) => Self::Ipv6,
            ("Nullable", [of]) => Self::Nullable(inner(of)),
            ("LowCardinality", [of]) => Self::LowCardinality(inner(of)),
            ("SimpleAggregateFunction", [function, of]) => {
                Self::SimpleAggregate { function: (*function).into(), of: inner(of) }
            }
            ("Array", [of]) => Self::Array(inner(of)),
            ("Map", [key, value]) => Self::Map(inner(key), inner(value)),
            (name, []) => {
                let unsigned = name.strip_prefix('U');
                let bits = unsigned.unwrap_or(name).strip_prefix("Int")?.parse().ok()?;
                let known = matches!(bits, 8 | 16 | 32 | 64 | 128);
                known.then_some(Self::Int { bits, signed: unsigned.is_none() })?
            }
            _ => return None,
        })
    }

    fn enumeration(bits: u32, members: &[&str]) -> Option<Self> {
        let member = |text: &&str| {
            let (name, rest) = sql::take_name(text)?;
            Some((name, rest.trim_start().strip_prefix('=')?.trim().parse().ok()?))
        };
        let mut members = members.iter().map(member).collect::<Option<Vec<(_, i16)>>>()?;
        members.sort_by_key(|(_, number)| *number);
        (!members.is_empty()).then_some(Self::Enum { bits, members })
    }

    /// The type that holds the same values, without the wrappers that only change how ClickHouse
    /// stores them.
    pub fn plain(&self) -> Self {
        let plain = |of: &Self| Box::new(of.plain());
        match self {
            Self::LowCardinality(of) | Self::SimpleAggregate { of, .. } => of.plain(),
            Self::Nullable(of) => Self::Nullable(plain(of)),
            Self::Array(of) => Self::Array(plain(of)),
            Self::Map(key, value) => Self::Map(plain(key), plain(value)),
            _ => self.clone(),
        }
    }

    /// Whether `live` is the type that a spec means by `self`. A spec may leave the time zone out.
    pub fn describes(&self, live: &Self) -> bool {
        match (self, live) {
            (Self::DateTime { zone: None }, Self::DateTime { .. }) => true,
            (Self::DateTime64 { scale, zone: None }, Self::DateTime64 { scale: live, .. }) => {
                scale == live
            }
            (Self::Nullable(a), Self::Nullable(b))
            | (Self::LowCardinality(a), Self::LowCardinality(b))
            | (Self::Array(a), Self::Array(b)) => a.describes(b),
            (Self::Map(a, x), Self::Map(b, y)) => a.describes(b) && x.describes(y),
            (Self::Other(a), Self::Other(b)) => a.replace(' ', "") == b.replace(' ', ""),
            _ => self == live,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int { bits, signed: true } => write!(f, "Int{bits}"),
            Self::Int { bits, signed: false } => write!(f, "UInt{bits}"),
            Self::Float32 => f.write_str("Float32"),
            Self::Float64 => f.write_str("Float64"),
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::Bool => f.write_str("Bool"),
            Self::String => f.write_str("String"),
            Self::FixedString(len) => write!(f, "FixedString({len})"),
            Self::Enum { bits, members } => {
                let member =
                    |(name, number): &(String, _)| format!("{} = {number}", sql::literal(name));
                write!(
                    f,
                    "Enum{bits}({})",
                    members.iter().map(member).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Date => f.write_str("Date"),
            Self::Date32 => f.write_str("Date32"),
            Self::DateTime { zone: None } => f.write_str("DateTime"),
            Self::DateTime { zone: Some(zone) } => write!(f, "DateTime({})", sql::literal(zone)),
            Self::DateTime64 { scale, zone: None } => write!(f, "DateTime64({scale})"),
            Self::DateTime64 { scale, zone: Some(zone) } => {
                write!(f, "DateTime64({scale}, {})", sql::literal(zone))
            }
            Self::Uuid => f.write_str("UUID"),
            Self::Ipv4 => f.write_str("IPv4"),
            Self::Ipv6 => f.write_str("IPv6"),
            Self::Nullable(of) => write!(f, "Nullable({of})"),
            Self::LowCardinality(of) => write!(f, "LowCardinality({of})"),
            Self::SimpleAggregate { function, of } => {
                write!(f, "SimpleAggregateFunction({function}, {of})")
            }
            Self::Array(of) => write!(f, "Array({of})"),
            Self::Map(key, value) => write!(f, "Map({key}, {value})"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_prints_as_clickhouse_spelt_it() {
        for name in [
            "UInt128",
            "Decimal(9, 2)",
            "Array(Map(LowCardinality(String), Nullable(DateTime64(3, 'Asia/Tokyo'))))",
            r"Enum8('c,d)=\\' = -2, 'a\'b' = 1, '' = 4)",
            "SimpleAggregateFunction(sum, UInt64)",
        ] {
            let parsed = Type::parse(name);
            assert!(!matches!(parsed, Type::Other(_)), "{name}");
            assert_eq!(parsed.to_string(), name);
        }
    }

    #[test]
    fn a_spec_may_differ_in_spelling_and_leave_out_the_zone() {
        let describes = |spec, live| Type::parse(spec).describes(&Type::parse(live));
        assert!(describes("Map(String,Decimal64(2))", "Map(String, Decimal(18, 2))"));
        assert!(describes("Nullable(DateTime64(3))", "Nullable(DateTime64(3, 'UTC'))"));
        assert!(!describes("DateTime64(3)", "DateTime64(6)"));
        assert!(!describes("DateTime('UTC')", "DateTime('Asia/Tokyo')"));
        assert!(!describes("String", "Nullable(String)"));
    }
}
