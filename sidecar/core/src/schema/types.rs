//! ClickHouse's types. Their names are in `type_name`, and their binary codes in `type_code`.

/// A ClickHouse data type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// The type of a bare NULL or of an empty list's items. No table holds it.
    Nothing,
    Int {
        bits: u32,
        signed: bool,
    },
    BFloat16,
    Float32,
    Float64,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Bool,
    String,
    FixedString(usize),
    /// Each member is a name and a number. The members are sorted by number.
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
    /// A count of seconds, in an Int32.
    Time,
    Time64 {
        scale: u32,
    },
    /// An Int64 count of one of the [`INTERVAL_UNITS`].
    Interval(&'static str),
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
    Tuple(Vec<Element>),
    /// An Array of a named Tuple, where the server has not flattened it.
    Nested(Vec<Element>),
    Geo(Geo),
    /// Members are in order of their discriminators, as the server lists them.
    Variant(Vec<Type>),
    Dynamic {
        max_types: u8,
    },
    Json(Box<JsonParameters>),
    /// A vector of fixed length, which RowBinary writes as an Array.
    QBit {
        of: Box<Type>,
        dimension: usize,
    },
    /// A type that chsink cannot encode, by its name.
    Other(String),
}

/// The units of the Interval types, in order of their binary codes.
pub const INTERVAL_UNITS: [&str; 11] = [
    "Nanosecond",
    "Microsecond",
    "Millisecond",
    "Second",
    "Minute",
    "Hour",
    "Day",
    "Week",
    "Month",
    "Quarter",
    "Year",
];

/// An element of a Tuple. Either all of a Tuple's elements have a name, or none has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub name: Option<String>,
    pub of: Type,
}

/// The geometric types. Each variant has ClickHouse's name, since `Debug` is what spells the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Geo {
    LineString,
    MultiLineString,
    MultiPolygon,
    Point,
    Polygon,
    Ring,
    MultiPoint,
    Geometry,
}

impl Geo {
    /// The members of Geometry, in order of their discriminators.
    pub const SHAPES: [Self; 7] = [
        Self::LineString,
        Self::MultiLineString,
        Self::MultiPolygon,
        Self::Point,
        Self::Polygon,
        Self::Ring,
        Self::MultiPoint,
    ];

    /// The type for which this one is another name.
    pub fn underlying(self) -> Type {
        let list = |of| Type::Array(Box::new(Type::Geo(of)));
        match self {
            Self::Point => Type::Tuple(vec![Element { name: None, of: Type::Float64 }; 2]),
            Self::LineString | Self::Ring | Self::MultiPoint => list(Self::Point),
            Self::MultiLineString => list(Self::LineString),
            Self::Polygon => list(Self::Ring),
            Self::MultiPolygon => list(Self::Polygon),
            Self::Geometry => Type::Variant(Self::SHAPES.map(Type::Geo).into()),
        }
    }
}

/// The parameters of a JSON type. Each list is sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JsonParameters {
    /// The parameter `max_dynamic_paths`.
    pub max_paths: usize,
    /// The parameter `max_dynamic_types`.
    pub max_types: u8,
    /// The paths that are declared with a type.
    pub typed: Vec<(String, Type)>,
    /// The paths after `SKIP`.
    pub skipped: Vec<String>,
    /// The patterns after `SKIP REGEXP`.
    pub skipped_patterns: Vec<String>,
}

impl Default for JsonParameters {
    fn default() -> Self {
        Self {
            max_paths: 1024,
            max_types: Type::MAX_TYPES,
            typed: Vec::new(),
            skipped: Vec::new(),
            skipped_patterns: Vec::new(),
        }
    }
}

impl Type {
    /// The default for how many types a Dynamic, or a path of a JSON, stores separately.
    pub const MAX_TYPES: u8 = 32;
    /// `Dynamic` without parameters.
    pub const DYNAMIC: Self = Self::Dynamic { max_types: Self::MAX_TYPES };
    /// The types that some supported releases lack, and that a value can bring with it into a
    /// Dynamic or a Geometry.
    pub const NEWER: [&str; 4] = ["BFloat16", "Time", "Time64", "MultiPoint"];
    /// A type that nests deeper than this is not parsed. Clients send types too, and must not be
    /// able to overflow the stack.
    pub(super) const MAX_DEPTH: u32 = 64;

    /// The type that holds the same values, without the wrappers and other names that only change
    /// how ClickHouse stores or shows them. A Variant's members and Geometry stay as they are,
    /// since their names tell values apart.
    pub fn plain(&self) -> Self {
        self.unwrapped(false, false)
    }

    /// The type under which a column is sent in Native. It is the [plain](Self::plain) type, but
    /// keeps each LowCardinality within a Map, since a server before 26.7 does not add one there.
    pub fn native(&self) -> Self {
        self.unwrapped(false, true)
    }

    /// `keeps` says whether a LowCardinality stays, and `keeps_in_maps` says so within a Map.
    fn unwrapped(&self, keeps: bool, keeps_in_maps: bool) -> Self {
        let inner = |of: &Self| of.unwrapped(keeps, keeps_in_maps);
        let in_map = |of: &Self| Box::new(of.unwrapped(keeps_in_maps, keeps_in_maps));
        let tuple = |elements: &[Element]| {
            let element = |Element { name, of }: &_| Element { name: name.clone(), of: inner(of) };
            Self::Tuple(elements.iter().map(element).collect())
        };
        match self {
            Self::LowCardinality(_) if keeps => self.clone(),
            Self::LowCardinality(of) | Self::SimpleAggregate { of, .. } => inner(of),
            Self::Nullable(of) => Self::Nullable(inner(of).into()),
            Self::Array(of) => Self::Array(inner(of).into()),
            Self::Map(key, value) => Self::Map(in_map(key), in_map(value)),
            Self::Tuple(elements) => tuple(elements),
            Self::Nested(elements) => Self::Array(Box::new(tuple(elements))),
            Self::Geo(geo) if *geo != Geo::Geometry => inner(&geo.underlying()),
            _ => self.clone(),
        }
    }

    /// The types directly within this one. A JSON's typed paths are not among them.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Nullable(of)
            | Self::LowCardinality(of)
            | Self::Array(of)
            | Self::SimpleAggregate { of, .. }
            | Self::QBit { of, .. } => vec![of],
            Self::Map(key, value) => vec![key, value],
            Self::Tuple(elements) | Self::Nested(elements) => {
                elements.iter().map(|element| &element.of).collect()
            }
            Self::Variant(members) => members.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether this type, or a type at any depth within it, passes `test`.
    pub fn holds(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.holds(test))
    }

    /// Whether this is a date, an instant or a time of day.
    pub fn is_time(&self) -> bool {
        use Type::{Date, Date32, DateTime, DateTime64, Time, Time64};
        matches!(self, Date | Date32 | DateTime { .. } | DateTime64 { .. } | Time | Time64 { .. })
    }

    /// Whether this type or one within it has one of these names, leaving parameters aside.
    pub fn holds_any(&self, names: &[String]) -> bool {
        self.holds(&|part| {
            let spelled = part.to_string();
            names.iter().any(|name| spelled.split('(').next() == Some(name))
        })
    }

    /// Whether `found` is the type that a spec means by `self`. A spec may leave the time zone out,
    /// and list a Variant's members in any order.
    pub fn describes(&self, found: &Self) -> bool {
        match (self, found) {
            (Self::DateTime { zone: None }, Self::DateTime { .. }) => true,
            (Self::DateTime64 { scale, zone: None }, Self::DateTime64 { scale: found, .. }) => {
                scale == found
            }
            (Self::Nullable(wanted), Self::Nullable(found))
            | (Self::LowCardinality(wanted), Self::LowCardinality(found))
            | (Self::Array(wanted), Self::Array(found)) => wanted.describes(found),
            (Self::Map(key, value), Self::Map(live_key, live_value)) => {
                key.describes(live_key) && value.describes(live_value)
            }
            (Self::Tuple(wanted), Self::Tuple(found))
            | (Self::Nested(wanted), Self::Nested(found)) => {
                let agree = |(wanted, found): (&Element, &Element)| {
                    wanted.name == found.name && wanted.of.describes(&found.of)
                };
                wanted.len() == found.len() && wanted.iter().zip(found).all(agree)
            }
            (Self::Variant(wanted), Self::Variant(found)) => {
                let is_wanted = |member| wanted.iter().any(|wanted| wanted.describes(member));
                wanted.len() == found.len() && found.iter().all(is_wanted)
            }
            (Self::Other(wanted), Self::Other(found)) => {
                wanted.replace(' ', "") == found.replace(' ', "")
            }
            _ => self == found,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_may_differ_in_spelling_and_leave_out_the_zone() {
        let describes = |spec, found| Type::parse(spec).describes(&Type::parse(found));
        assert!(describes("Map(String,Decimal64(2))", "Map(String, Decimal(18, 2))"));
        assert!(describes("Nullable(DateTime64(3))", "Nullable(DateTime64(3, 'UTC'))"));
        assert!(describes("Variant(UInt8,String)", "Variant(String, UInt8)"));
        assert!(describes("Tuple(\"a\" DateTime)", "Tuple(a DateTime('UTC'))"));
        assert!(describes("JSON(z UInt8, a.b Date)", "JSON(`a.b` Date, z UInt8)"));
        assert!(!describes("Tuple(a UInt8, b UInt8)", "Tuple(b UInt8, a UInt8)"));
        assert!(!describes("DateTime64(3)", "DateTime64(6)"));
        assert!(!describes("DateTime('UTC')", "DateTime('Asia/Tokyo')"));
        assert!(!describes("String", "Nullable(String)"));
    }
}
