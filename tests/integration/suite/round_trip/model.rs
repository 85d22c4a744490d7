//! Random types of any nesting, their values, and the RowBinary that says what must be stored.

use fastrand::Rng;

use super::scalars::{Leaf, Scalar};
use super::{awkward_name, quoted};

const INT64: Type = Type::Scalar(Scalar::Int { bytes: 8, signed: true });

#[derive(Clone, Debug)]
pub enum Type {
    Scalar(Scalar),
    Nullable(Box<Type>),
    /// A type by another name, which changes nothing in a value.
    Alias(String, Box<Type>),
    /// An array, with the minimum and the maximum number of its items.
    Array(Box<Type>, usize, usize),
    Map(Box<Type>, Box<Type>),
    /// The names are empty in a Tuple without names.
    Tuple(Vec<(String, Type)>),
    /// A Variant or Dynamic. Each member comes with the bytes that announce it in RowBinary, and
    /// `null` is the byte that announces NULL.
    Choice {
        sql: String,
        members: Vec<(Vec<u8>, Type)>,
        null: u8,
    },
    /// A JSON column whose objects have this Tuple's fields.
    Json(Box<Type>),
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Leaf(Leaf),
    List(Vec<Value>),
    Map(Vec<(Leaf, Value)>),
    Tuple(Vec<(String, Value)>),
    Member(usize, Box<Value>),
    Json(Box<Value>),
}

pub fn array(of: Type) -> Type {
    Type::Array(Box::new(of), 0, 3)
}

fn alias(name: impl Into<String>, of: Type) -> Type {
    Type::Alias(name.into(), Box::new(of))
}

/// `bytes` after a count, as RowBinary writes a string or an array.
pub fn counted(count: usize, bytes: Vec<u8>) -> Vec<u8> {
    [&crate::yson::varint(0, count as u64)[1..], &bytes].concat()
}

impl Type {
    /// A random type. With `arrow`, it is a type that an ArrowStream insert can carry.
    pub fn random(rng: &mut Rng, depth: u32, arrow: bool) -> Self {
        let inner = |rng: &mut Rng| Self::random(rng, depth - 1, arrow);
        match rng.u8(..if depth == 0 { 7 } else { 16 }) {
            0..4 => Self::Scalar(Scalar::random(rng)),
            4..6 => Self::Nullable(Box::new(Self::Scalar(Scalar::random(rng)))),
            6 => {
                let of = rng.choice([Scalar::String, Scalar::FixedString(3)]).unwrap();
                let of = Self::Scalar(of);
                let of = if rng.bool() { Self::Nullable(Box::new(of)) } else { of };
                alias(format!("LowCardinality({})", of.sql()), of)
            }
            7..9 => array(inner(rng)),
            9..11 => {
                let key = std::iter::repeat_with(|| Scalar::random(rng))
                    .find(|key| !matches!(key, Scalar::Float { .. }));
                let key = if rng.bool() { Scalar::String } else { key.unwrap() };
                Self::Map(Box::new(Self::Scalar(key)), Box::new(inner(rng)))
            }
            11 => Self::Tuple((0..rng.u8(1..4)).map(|_| (String::new(), inner(rng))).collect()),
            12 => Self::Tuple(Self::fields(rng, depth - 1, arrow)),
            13 => geo(rng),
            14 if !arrow => [variant, dynamic][rng.usize(..2)](rng),
            15 if !arrow => json(rng),
            _ => Self::Scalar(Scalar::random(rng)),
        }
    }

    pub fn fields(rng: &mut Rng, depth: u32, arrow: bool) -> Vec<(String, Self)> {
        (0..rng.usize(1..4))
            .map(|n| (awkward_name(rng, n), Self::random(rng, depth, arrow)))
            .collect()
    }

    /// A random type for a column. Now and then it is a type that cannot be nested in another.
    pub fn of_column(rng: &mut Rng, insert_format: &str) -> Self {
        let arrow = insert_format == "ArrowStream";
        match rng.u8(..24) {
            0 => {
                let of = Self::random(rng, 0, arrow);
                alias(format!("SimpleAggregateFunction(anyLast, {})", of.sql()), of)
            }
            // A QBit goes as RowBinary, which would leave another format untested.
            1 if insert_format == "RowBinary" => {
                let of = Scalar::Float { bytes: 2 << rng.u8(..3) };
                let len = rng.usize(1..20);
                let name = format!("QBit({}, {len})", of.sql());
                alias(name, Self::Array(Box::new(Self::Scalar(of)), len, len))
            }
            _ => Self::random(rng, 3, arrow),
        }
    }

    pub fn sql(&self) -> String {
        match self {
            Self::Scalar(of) => of.sql(),
            Self::Nullable(of) => format!("Nullable({})", of.sql()),
            Self::Alias(sql, _) | Self::Choice { sql, .. } => sql.clone(),
            Self::Array(of, ..) => format!("Array({})", of.sql()),
            Self::Map(key, of) => format!("Map({}, {})", key.sql(), of.sql()),
            Self::Tuple(fields) => format!("Tuple({})", Self::sql_of_fields(fields)),
            Self::Json(_) => "JSON".into(),
        }
    }

    pub fn sql_of_fields(fields: &[(String, Self)]) -> String {
        let field = |(name, of): &(String, Self)| match name.as_str() {
            "" => of.sql(),
            name => format!("{} {}", quoted(name, '`'), of.sql()),
        };
        Vec::from_iter(fields.iter().map(field)).join(", ")
    }

    pub fn value(&self, rng: &mut Rng) -> Value {
        match self {
            Self::Nullable(_) | Self::Choice { .. } if rng.u8(..4) == 0 => Value::Null,
            Self::Scalar(of) => Value::Leaf(of.value(rng)),
            Self::Nullable(of) | Self::Alias(_, of) => of.value(rng),
            Self::Array(of, min, max) => {
                Value::List((0..rng.usize(min..=max)).map(|_| of.value(rng)).collect())
            }
            Self::Map(key, of) => {
                let mut entries = Vec::<(Leaf, Value)>::new();
                for _ in 0..rng.u8(..4) {
                    let Value::Leaf(key) = key.value(rng) else { unreachable!() };
                    if entries.iter().all(|(other, _)| other.row_binary != key.row_binary) {
                        entries.push((key, of.value(rng)));
                    }
                }
                Value::Map(entries)
            }
            Self::Tuple(fields) => Value::Tuple(
                fields.iter().map(|(name, of)| (name.clone(), of.value(rng))).collect(),
            ),
            Self::Choice { members, .. } => {
                let member = rng.usize(..members.len());
                Value::Member(member, Box::new(members[member].1.value(rng)))
            }
            Self::Json(of) => Value::Json(Box::new(of.value(rng))),
        }
    }

    pub fn row_binary(&self, value: &Value) -> Vec<u8> {
        match (self, value) {
            (Self::Alias(_, of), _) => of.row_binary(value),
            (Self::Nullable(_), Value::Null) => vec![1],
            (Self::Nullable(of), _) => [vec![0], of.row_binary(value)].concat(),
            (_, Value::Leaf(leaf)) => leaf.row_binary.clone(),
            (Self::Array(of, ..), Value::List(items)) => {
                counted(items.len(), items.iter().flat_map(|item| of.row_binary(item)).collect())
            }
            (Self::Map(_, of), Value::Map(entries)) => {
                let each =
                    entries.iter().flat_map(|(k, v)| [k.row_binary.clone(), of.row_binary(v)]);
                counted(entries.len(), each.flatten().collect())
            }
            (Self::Tuple(fields), Value::Tuple(values)) => {
                fields.iter().zip(values).flat_map(|((_, of), (_, v))| of.row_binary(v)).collect()
            }
            (Self::Choice { null, .. }, Value::Null) => vec![*null],
            (Self::Choice { members, .. }, Value::Member(member, value)) => {
                let (tag, of) = &members[*member];
                [tag.clone(), of.row_binary(value)].concat()
            }
            (Self::Json(_), _) => {
                let text = super::formats::json(value);
                counted(text.len(), text.into())
            }
            _ => unreachable!("{value:?} is no {self:?}"),
        }
    }
}

fn geo(rng: &mut Rng) -> Type {
    let point = Type::Tuple(vec![(String::new(), Type::Scalar(Scalar::Fraction)); 2]);
    let shapes = [("Point", 0), ("Ring", 1), ("LineString", 1), ("Polygon", 2)];
    let more = [("MultiLineString", 2), ("MultiPolygon", 3)];
    let (name, depth) = rng.choice([&shapes[..], &more].concat()).unwrap();
    alias(name, (0..depth).fold(point, |of, _| array(of)))
}

/// A random Variant. Its members differ in kind, since otherwise text could not say which one a
/// value is.
fn variant(rng: &mut Rng) -> Type {
    let integer = Scalar::Int { bytes: 1 << rng.u8(..4), signed: rng.bool() };
    let number = rng.choice([integer, Scalar::Fraction]).unwrap();
    let mut members = Vec::from([Scalar::Bool, Scalar::String, number].map(Type::Scalar));
    members.push(array(Type::Scalar(Scalar::random(rng))));
    rng.shuffle(&mut members);
    members.truncate(rng.usize(1..=4));
    members.sort_by_key(Type::sql);
    let sql = format!("Variant({})", Vec::from_iter(members.iter().map(Type::sql)).join(", "));
    let members = members.into_iter().zip(0..).map(|(of, tag)| (vec![tag], of)).collect();
    Type::Choice { sql, members, null: 255 }
}

fn dynamic(rng: &mut Rng) -> Type {
    let members = vec![
        (vec![0x0a], INT64),
        (vec![0x0e], Type::Scalar(Scalar::Fraction)),
        (vec![0x15], Type::Scalar(Scalar::String)),
        (vec![0x2d], Type::Scalar(Scalar::Bool)),
        (vec![0x1e, 0x0a], Type::Array(Box::new(INT64), 1, 3)),
    ];
    let sql = rng.choice(["Dynamic", "Dynamic(max_types=2)"]).unwrap().into();
    Type::Choice { sql, members, null: 0 }
}

fn json(rng: &mut Rng) -> Type {
    let [text, flag, fraction] = [Scalar::String, Scalar::Bool, Scalar::Fraction].map(Type::Scalar);
    let inner = Type::Tuple(vec![("x".into(), fraction), ("y".into(), array(INT64))]);
    let fields = [text, flag, Type::Nullable(Box::new(INT64)), inner].into_iter().enumerate();
    Type::Json(Box::new(Type::Tuple(fields.map(|(n, of)| (awkward_name(rng, n), of)).collect())))
}
