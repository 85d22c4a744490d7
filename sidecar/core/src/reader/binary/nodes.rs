//! The types of a body, reduced to how their values are laid out.

use std::ops::Index;

use foldhash::HashMap;

use super::input::Input;
use super::{BinaryError, Column, MOST_HEADER_BYTES};
use crate::schema::{Element, Type};

/// Each value of a Dynamic may bring a new type.
const MOST_BYTES: usize = 32 << 20;

pub type Id = usize;

/// A row, as a named Tuple of its columns.
pub const ROW: Id = 0;
pub const NULL: Id = 1;
pub const JSON_TEXT: Id = 2;
pub const DYNAMIC: Id = 3;

pub struct Node {
    /// As ClickHouse spells the type.
    pub name: String,
    pub kind: Kind,
}

pub enum Kind {
    Null,
    /// Without a width it is a string.
    Leaf {
        of: Type,
        width: Option<usize>,
    },
    Nullable(Id),
    LowCardinality(Id),
    Array(Id),
    /// An Array of this many floats, except in Native.
    QBit(Id, usize),
    Map(Id, Id),
    /// An unnamed Tuple has no names.
    Tuple {
        items: Vec<Id>,
        names: Vec<String>,
    },
    Variant(Vec<Id>),
    Dynamic,
    /// With its typed paths, sorted.
    Json(Vec<(String, Id)>),
}

pub struct Nodes {
    nodes: Vec<Node>,
    by_name: HashMap<String, Id>,
    by_code: HashMap<Vec<u8>, Id>,
    bytes: usize,
}

impl Index<Id> for Nodes {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Nodes {
    pub fn new() -> Self {
        let first = [
            ("", Kind::Tuple { items: Vec::new(), names: Vec::new() }),
            ("Nothing", Kind::Null),
            ("JSON", Kind::Leaf { of: Type::String, width: None }),
            ("Dynamic", Kind::Dynamic),
        ];
        let nodes = first.map(|(name, kind)| Node { name: name.into(), kind }).into();
        Self { nodes, by_name: HashMap::default(), by_code: HashMap::default(), bytes: 0 }
    }

    pub fn set_row(&mut self, columns: &[Column]) -> Result<(), BinaryError> {
        let items = columns.iter().map(|(_, of)| self.named(of)).collect::<Result<_, _>>()?;
        let names = columns.iter().map(|(name, _)| name.clone()).collect();
        self.nodes[ROW].kind = Kind::Tuple { items, names };
        Ok(())
    }

    pub fn named(&mut self, name: &str) -> Result<Id, BinaryError> {
        if let Some(&id) = self.by_name.get(name) {
            return Ok(id);
        }
        let id = self.add(&Type::parse(name))?;
        self.spend(name.len())?;
        self.by_name.insert(name.into(), id);
        Ok(id)
    }

    /// Takes the type that goes before a value of a Dynamic.
    pub fn coded(&mut self, input: &mut Input) -> Result<Id, BinaryError> {
        let mut start = Input(&input.0[..input.0.len().min(MOST_HEADER_BYTES)]);
        let mut of = None;
        let code = start.span(|start| {
            of = Type::read_code(&mut start.0);
            Ok(())
        })?;
        let of = of.ok_or(BinaryError::Type)?;
        input.take(code.len())?;
        match (self.by_code.get(code), of) {
            (Some(&id), _) => Ok(id),
            (None, Type::Nothing) => Ok(NULL),
            (None, of) => {
                let id = self.add(&of)?;
                self.spend(code.len())?;
                self.by_code.insert(code.into(), id);
                Ok(id)
            }
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), BinaryError> {
        self.bytes += bytes + size_of::<Node>();
        if self.bytes > MOST_BYTES { Err(BinaryError::Header) } else { Ok(()) }
    }

    fn add(&mut self, of: &Type) -> Result<Id, BinaryError> {
        let node = Node { name: of.to_string(), kind: self.kind(of)? };
        self.spend(2 * node.name.len())?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn all<'a>(
        &mut self,
        types: impl IntoIterator<Item = &'a Type>,
    ) -> Result<Vec<Id>, BinaryError> {
        types.into_iter().map(|of| self.add(of)).collect()
    }

    fn kind(&mut self, of: &Type) -> Result<Kind, BinaryError> {
        Ok(match of {
            Type::Nullable(of) => Kind::Nullable(self.add(of)?),
            Type::LowCardinality(of) => Kind::LowCardinality(self.add(of)?),
            Type::SimpleAggregate { of, .. } => self.kind(of)?,
            Type::Array(of) => Kind::Array(self.add(of)?),
            Type::QBit { of, dimension } => Kind::QBit(self.add(of)?, *dimension),
            Type::Map(key, value) => Kind::Map(self.add(key)?, self.add(value)?),
            // Every value must take a byte, so that a false count ends with the input.
            Type::Tuple(elements) if !elements.is_empty() => Kind::Tuple {
                items: self.all(elements.iter().map(|element| &element.of))?,
                names: elements.iter().filter_map(|Element { name, .. }| name.clone()).collect(),
            },
            Type::Nested(elements) => Kind::Array(self.add(&Type::Tuple(elements.clone()))?),
            Type::Geo(geo) => match geo.underlying() {
                Type::Variant(shapes) => Kind::Variant(self.all(&shapes)?),
                underlying => self.kind(&underlying)?,
            },
            Type::Variant(members) => {
                let mut members = self.all(members)?;
                members.sort_by(|one, other| self[*one].name.cmp(&self[*other].name));
                Kind::Variant(members)
            }
            Type::Dynamic { .. } => Kind::Dynamic,
            Type::Json(json) => {
                let types = self.all(json.typed.iter().map(|(_, of)| of))?;
                Kind::Json(json.typed.iter().map(|(path, _)| path.clone()).zip(types).collect())
            }
            Type::String => Kind::Leaf { of: Type::String, width: None },
            _ => Kind::Leaf { of: of.clone(), width: Some(width(of).ok_or(BinaryError::Type)?) },
        })
    }
}

fn width(of: &Type) -> Option<usize> {
    Some(match of {
        Type::Int { bits, .. } | Type::Enum { bits, .. } => *bits as usize / 8,
        Type::Decimal { precision, .. } => {
            4 << [9, 18, 38].iter().filter(|most| precision > most).count()
        }
        Type::FixedString(len) => *len,
        Type::Nothing | Type::Bool => 1,
        Type::BFloat16 | Type::Date => 2,
        Type::Float32 | Type::Date32 | Type::DateTime { .. } | Type::Time | Type::Ipv4 => 4,
        Type::Float64 | Type::DateTime64 { .. } | Type::Time64 { .. } | Type::Interval(_) => 8,
        Type::Uuid | Type::Ipv6 => 16,
        _ => return None,
    })
}
