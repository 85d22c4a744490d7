//! Parses and prints the names of types, as ClickHouse spells them.

use std::fmt;

use super::sql::SqlCall;
use super::{Element, Geo, INTERVAL_UNITS, JsonParameters, Type, sql};

impl Type {
    /// Parses a type's name. This never fails: what is not understood becomes [`Type::Other`].
    pub fn parse(name: &str) -> Self {
        parse(name, 0)
    }

    /// A Decimal. `None` for parameters that ClickHouse refuses.
    pub(super) fn decimal(precision: u32, scale: u32) -> Option<Self> {
        ((1..=76).contains(&precision) && scale <= precision)
            .then_some(Self::Decimal { precision, scale })
    }

    /// A FixedString. `None` for a length that ClickHouse refuses.
    pub(super) fn fixed_string(len: usize) -> Option<Self> {
        (1..1 << 24).contains(&len).then_some(Self::FixedString(len))
    }

    /// An Enum, with its members sorted. `None` if it has no members.
    pub(super) fn enumeration(bits: u32, mut members: Vec<(String, i16)>) -> Option<Self> {
        members.sort_by_key(|(_, number)| *number);
        (!members.is_empty()).then_some(Self::Enum { bits, members })
    }

    /// A Variant. `None` for a number of members that ClickHouse refuses.
    pub(super) fn variant(members: Vec<Self>) -> Option<Self> {
        (1..=255).contains(&members.len()).then_some(Self::Variant(members))
    }
}

/// Parses a type that is within `depth` others.
fn parse(name: &str, depth: u32) -> Type {
    let known = if depth < Type::MAX_DEPTH { parse_known(name, depth + 1) } else { None };
    known.unwrap_or_else(|| Type::Other(name.trim().into()))
}

/// `None` if the outermost type is not one that chsink knows, or has parameters that it cannot use.
fn parse_known(text: &str, depth: u32) -> Option<Type> {
    let SqlCall { name, arguments, rest: "" } = sql::parse_call(text.trim())? else { return None };
    let inner = |text: &str| Box::new(parse(text, depth));
    let zone = |arguments: &[&str]| Some(sql::take_name(arguments.first()?)?.0);
    let decimal = |precision, scale: &str| Type::decimal(precision, scale.parse().ok()?);
    let time_scale = |scale: &str| scale.parse().ok().filter(|scale| *scale <= 9);
    Some(match (name.as_str(), arguments.as_slice()) {
        ("Nothing", []) => Type::Nothing,
        ("BFloat16", []) => Type::BFloat16,
        ("Float32", []) => Type::Float32,
        ("Float64", []) => Type::Float64,
        ("Decimal", [precision, scale]) => decimal(precision.parse().ok()?, scale)?,
        ("Decimal", [precision]) => decimal(precision.parse().ok()?, "0")?,
        ("Decimal32", [scale]) => decimal(9, scale)?,
        ("Decimal64", [scale]) => decimal(18, scale)?,
        ("Decimal128", [scale]) => decimal(38, scale)?,
        ("Decimal256", [scale]) => decimal(76, scale)?,
        ("Bool", []) => Type::Bool,
        ("String", []) => Type::String,
        ("FixedString", [len]) => Type::fixed_string(len.parse().ok()?)?,
        ("Enum8", members) => enumeration(8, members)?,
        ("Enum16", members) => enumeration(16, members)?,
        ("Date", []) => Type::Date,
        ("Date32", []) => Type::Date32,
        ("DateTime", rest) => Type::DateTime { zone: zone(rest) },
        ("DateTime64", []) => Type::DateTime64 { scale: 3, zone: None },
        ("DateTime64", [scale, rest @ ..]) => {
            Type::DateTime64 { scale: time_scale(scale)?, zone: zone(rest) }
        }
        ("Time", []) => Type::Time,
        ("Time64", []) => Type::Time64 { scale: 3 },
        ("Time64", [scale]) => Type::Time64 { scale: time_scale(scale)? },
        ("UUID", []) => Type::Uuid,
        ("IPv4", []) => Type::Ipv4,
        ("IPv6", []) => Type::Ipv6,
        ("Nullable", [of]) => Type::Nullable(inner(of)),
        ("LowCardinality", [of]) => Type::LowCardinality(inner(of)),
        ("SimpleAggregateFunction", [function, of]) => {
            Type::SimpleAggregate { function: (*function).into(), of: inner(of) }
        }
        ("Array", [of]) => Type::Array(inner(of)),
        ("Map", [key, value]) => Type::Map(inner(key), inner(value)),
        ("Tuple", arguments) => Type::Tuple(elements(arguments, depth)?),
        ("Nested", arguments) => Type::Nested(elements(arguments, depth)?),
        ("Variant", members) => Type::variant(members.iter().map(|of| *inner(of)).collect())?,
        ("Dynamic", []) => Type::DYNAMIC,
        ("Dynamic", [limit]) => Type::Dynamic { max_types: setting(limit, "max_types")? },
        ("JSON", parameters) => Type::Json(Box::new(json(parameters, depth)?)),
        ("QBit", [of, len]) => Type::QBit { of: inner(of), dimension: len.parse().ok()? },
        (name, []) => integer(name).or_else(|| interval(name)).or_else(|| geo(name))?,
        _ => return None,
    })
}

fn integer(name: &str) -> Option<Type> {
    let unsigned = name.strip_prefix('U');
    let bits = unsigned.unwrap_or(name).strip_prefix("Int")?.parse().ok()?;
    let known = matches!(bits, 8 | 16 | 32 | 64 | 128 | 256);
    known.then_some(Type::Int { bits, signed: unsigned.is_none() })
}

fn interval(name: &str) -> Option<Type> {
    let unit = name.strip_prefix("Interval")?;
    INTERVAL_UNITS.into_iter().find(|known| *known == unit).map(Type::Interval)
}

fn geo(name: &str) -> Option<Type> {
    Geo::SHAPES
        .into_iter()
        .chain([Geo::Geometry])
        .map(Type::Geo)
        .find(|geo| geo.to_string() == name)
}

/// Parses members of the form `'name' = number`.
fn enumeration(bits: u32, members: &[&str]) -> Option<Type> {
    let member = |text: &&str| {
        let (name, rest) = sql::take_name(text)?;
        Some((name, rest.trim_start().strip_prefix('=')?.trim().parse().ok()?))
    };
    Type::enumeration(bits, members.iter().map(member).collect::<Option<_>>()?)
}

/// Parses the elements of a Tuple or Nested. `None` if only some of them have names.
fn elements(arguments: &[&str], depth: u32) -> Option<Vec<Element>> {
    let element = |text: &&str| {
        let (first_word, rest) = sql::take_name(text)?;
        // The first word is the element's name if a type follows it.
        if rest.trim_start().starts_with(char::is_alphabetic) {
            Some(Element { name: Some(first_word), of: parse(rest, depth) })
        } else {
            Some(Element { name: None, of: parse(text, depth) })
        }
    };
    let elements = arguments.iter().map(element).collect::<Option<Vec<_>>>()?;
    let named = elements.iter().filter(|element| element.name.is_some()).count();
    (named == 0 || named == elements.len()).then_some(elements)
}

/// Parses `name = value`. `None` if `text` is anything else.
fn setting<N: std::str::FromStr>(text: &str, name: &str) -> Option<N> {
    text.strip_prefix(name)?.trim_start().strip_prefix('=')?.trim().parse().ok()
}

fn json(parameters: &[&str], depth: u32) -> Option<JsonParameters> {
    let mut json = JsonParameters::default();
    for text in parameters {
        if let Some(limit) = setting(text, "max_dynamic_paths") {
            json.max_paths = limit;
        } else if let Some(limit) = setting(text, "max_dynamic_types") {
            json.max_types = limit;
        } else if let Some(pattern) = text.strip_prefix("SKIP REGEXP ") {
            json.skipped_patterns.push(sql::take_name(pattern)?.0);
        } else if let Some(path) = text.strip_prefix("SKIP ") {
            json.skipped.push(take_path(path)?.0);
        } else {
            let (path, of) = take_path(text)?;
            json.typed.push((path, parse(of, depth)));
        }
    }
    Some(json.sorted())
}

/// Takes a JSON path such as `a.b` off the front of `text`. Returns it, and the text after it.
fn take_path(text: &str) -> Option<(String, &str)> {
    let (mut path, mut rest) = sql::take_name(text)?;
    while let Some((step, after)) = rest.strip_prefix('.').and_then(sql::take_name) {
        path.extend([".", &step]);
        rest = after;
    }
    Some((path, rest))
}

impl JsonParameters {
    pub(super) fn sorted(mut self) -> Self {
        self.typed.sort_by(|a, b| a.0.cmp(&b.0));
        self.skipped.sort();
        self.skipped_patterns.sort();
        self
    }

    /// The text of each parameter that differs from its default, in the order that ClickHouse
    /// prints.
    fn parameters(&self) -> Vec<String> {
        let defaults = Self::default();
        let mut all = Vec::new();
        if self.max_types != defaults.max_types {
            all.push(format!("max_dynamic_types={}", self.max_types));
        }
        if self.max_paths != defaults.max_paths {
            all.push(format!("max_dynamic_paths={}", self.max_paths));
        }
        all.extend(self.typed.iter().map(|(path, of)| format!("{} {of}", inner_name(path))));
        all.extend(self.skipped.iter().map(|path| format!("SKIP {}", inner_name(path))));
        let pattern = |pattern: &String| format!("SKIP REGEXP {}", sql::literal(pattern));
        all.extend(self.skipped_patterns.iter().map(pattern));
        all
    }
}

/// Spells the name of a Tuple's element or of a JSON path. A name that would be read as a keyword
/// within a type's parameters is quoted.
fn inner_name(name: &str) -> String {
    let is_keyword = ["skip", "regexp", "null"].iter().any(|word| name.eq_ignore_ascii_case(word));
    if is_keyword { sql::identifier(name) } else { sql::shown(name) }
}

/// Writes `name(a, b)`.
fn write_call(
    f: &mut fmt::Formatter<'_>,
    name: impl fmt::Display,
    arguments: impl IntoIterator<Item = impl ToString>,
) -> fmt::Result {
    let arguments: Vec<_> = arguments.into_iter().map(|argument| argument.to_string()).collect();
    write!(f, "{name}({})", arguments.join(", "))
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{} {}", inner_name(name), self.of),
            None => self.of.fmt(f),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("Nothing"),
            Self::Int { bits, signed: true } => write!(f, "Int{bits}"),
            Self::Int { bits, signed: false } => write!(f, "UInt{bits}"),
            Self::BFloat16 => f.write_str("BFloat16"),
            Self::Float32 => f.write_str("Float32"),
            Self::Float64 => f.write_str("Float64"),
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::Bool => f.write_str("Bool"),
            Self::String => f.write_str("String"),
            Self::FixedString(len) => write!(f, "FixedString({len})"),
            Self::Enum { bits, members } => {
                let member =
                    |(name, number): &(String, _)| format!("{} = {number}", sql::literal(name));
                write_call(f, format_args!("Enum{bits}"), members.iter().map(member))
            }
            Self::Date => f.write_str("Date"),
            Self::Date32 => f.write_str("Date32"),
            Self::DateTime { zone: None } => f.write_str("DateTime"),
            Self::DateTime { zone: Some(zone) } => write!(f, "DateTime({})", sql::literal(zone)),
            Self::DateTime64 { scale, zone: None } => write!(f, "DateTime64({scale})"),
            Self::DateTime64 { scale, zone: Some(zone) } => {
                write!(f, "DateTime64({scale}, {})", sql::literal(zone))
            }
            Self::Time => f.write_str("Time"),
            Self::Time64 { scale } => write!(f, "Time64({scale})"),
            Self::Interval(unit) => write!(f, "Interval{unit}"),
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
            Self::Tuple(elements) => write_call(f, "Tuple", elements),
            Self::Nested(elements) => write_call(f, "Nested", elements),
            Self::Geo(geo) => write!(f, "{geo:?}"),
            Self::Variant(members) => write_call(f, "Variant", members),
            Self::Dynamic { max_types: Self::MAX_TYPES } => f.write_str("Dynamic"),
            Self::Dynamic { max_types } => write!(f, "Dynamic(max_types={max_types})"),
            Self::Json(json) => match json.parameters().as_slice() {
                [] => f.write_str("JSON"),
                parameters => write_call(f, "JSON", parameters),
            },
            Self::QBit { of, dimension } => write!(f, "QBit({of}, {dimension})"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Types as ClickHouse spells them.
    pub const NAMES: [&str; 11] = [
        "Tuple(UInt256, Int8, BFloat16, Decimal(76, 2), Decimal(9, 2), FixedString(3), Tuple())",
        "Array(Map(LowCardinality(String), Nullable(DateTime64(3, 'Asia/Tokyo'))))",
        r"Enum8('c,d)=\\' = -2, 'a\'b' = 1, '' = 4)",
        "Enum16('a' = -300)",
        r"Tuple(`a b` Time, `1,\`` Time64(6), String IntervalYear, d DateTime('UTC'))",
        "Nested(a Geometry, b MultiPolygon, c Nullable(Nothing))",
        "Variant(Bool, Date32, IPv6, UUID)",
        "Tuple(Dynamic, Dynamic(max_types=3), JSON)",
        "JSON(max_dynamic_paths=4, `a.b` UInt8, `skip` Date, SKIP q, SKIP REGEXP 'z.*')",
        "QBit(Float32, 300)",
        "SimpleAggregateFunction(sum, UInt64)",
    ];

    #[test]
    fn a_type_prints_as_clickhouse_spelt_it() {
        for name in NAMES {
            let parsed = Type::parse(name);
            assert!(!parsed.holds(&|of| matches!(of, Type::Other(_))), "{name}");
            assert_eq!(parsed.to_string(), name);
        }
    }

    #[test]
    fn an_enum_s_members_may_be_escaped_in_any_way_that_clickhouse_takes() {
        let parsed = Type::parse(r"Enum8('it''s' = 1, 'caf\xc3\xa9' = 2, '\d' = 3)");
        assert_eq!(parsed.to_string(), r"Enum8('it\'s' = 1, 'café' = 2, '\\d' = 3)");
    }

    #[test]
    fn endless_nesting_is_not_followed() {
        let name = "Array(".repeat(5_000) + "UInt8" + &")".repeat(5_000);
        assert!(Type::parse(&name).holds(&|of| matches!(of, Type::Other(_))));
    }
}
