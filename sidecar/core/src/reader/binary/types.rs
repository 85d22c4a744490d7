//! A table of the types that a body uses, each reduced to how its values are laid out.

use std::ops::Index;

use foldhash::HashMap;

use super::input::BinaryInput;
use super::{BinaryError, MAX_HEADER_BYTES, NameAndType};
use crate::schema::{Element, Type};

/// The limit on the table's memory. Without it, each value of a Dynamic could add a type.
const MAX_TABLE_BYTES: usize = 32 << 20;

/// The index of a type in the table.
pub type TypeIndex = usize;

/// The type of a row: a named Tuple of its columns.
pub const ROW: TypeIndex = 0;
/// The type of a null, which has no bytes.
pub const NULL: TypeIndex = 1;
/// The type of a JSON value that is sent as a string.
pub const JSON_TEXT: TypeIndex = 2;
pub const DYNAMIC: TypeIndex = 3;

pub struct BinaryType {
    /// The type's name, as ClickHouse spells it.
    pub name: String,
    pub layout: BinaryLayout,
}

/// How the values of a type are laid out.
pub enum BinaryLayout {
    Null,
    /// A value that holds no others. `width` is its size in bytes, or `None` for a string.
    Leaf {
        value_type: Type,
        width: Option<usize>,
    },
    Nullable(TypeIndex),
    LowCardinality(TypeIndex),
    Array(TypeIndex),
    /// A vector of this many floats. RowBinary lays it out like an Array, and Native does not.
    QBit(TypeIndex, usize),
    Map(TypeIndex, TypeIndex),
    /// `names` is empty for an unnamed Tuple.
    Tuple {
        items: Vec<TypeIndex>,
        names: Vec<String>,
    },
    Variant(Vec<TypeIndex>),
    Dynamic,
    /// Holds the paths that have a declared type, sorted by path.
    Json(Vec<(String, TypeIndex)>),
}

pub struct BinaryTypes {
    types: Vec<BinaryType>,
    by_name: HashMap<String, TypeIndex>,
    /// By the binary code that comes before a value of a Dynamic.
    by_code: HashMap<Vec<u8>, TypeIndex>,
    /// About how much memory the table takes.
    bytes: usize,
}

impl Index<TypeIndex> for BinaryTypes {
    type Output = BinaryType;

    fn index(&self, id: TypeIndex) -> &BinaryType {
        &self.types[id]
    }
}

impl BinaryTypes {
    pub fn new() -> Self {
        // These are in the order of their ids: ROW, NULL, JSON_TEXT and DYNAMIC.
        let built_in = [
            ("", BinaryLayout::Tuple { items: Vec::new(), names: Vec::new() }),
            ("Nothing", BinaryLayout::Null),
            ("JSON", BinaryLayout::Leaf { value_type: Type::String, width: None }),
            ("Dynamic", BinaryLayout::Dynamic),
        ];
        let types = built_in.map(|(name, layout)| BinaryType { name: name.into(), layout }).into();
        Self { types, by_name: HashMap::default(), by_code: HashMap::default(), bytes: 0 }
    }

    /// Makes [`ROW`] a Tuple of `columns`.
    pub fn set_row(&mut self, columns: &[NameAndType]) -> Result<(), BinaryError> {
        let items = columns
            .iter()
            .map(|(_, type_name)| self.id_of_name(type_name))
            .collect::<Result<_, _>>()?;
        let names = columns.iter().map(|(name, _)| name.clone()).collect();
        self.types[ROW].layout = BinaryLayout::Tuple { items, names };
        Ok(())
    }

    /// Returns the type with this name, and adds it first if it is new.
    pub fn id_of_name(&mut self, name: &str) -> Result<TypeIndex, BinaryError> {
        if let Some(&id) = self.by_name.get(name) {
            return Ok(id);
        }
        let id = self.add(&Type::parse(name))?;
        self.charge_memory(name.len())?;
        self.by_name.insert(name.into(), id);
        Ok(id)
    }

    /// Takes the code that comes before a value of a Dynamic, and returns the type that it stands
    /// for. The type is added if it is new.
    pub fn take_type_code(&mut self, input: &mut BinaryInput) -> Result<TypeIndex, BinaryError> {
        let bounded = &input.0[..input.0.len().min(MAX_HEADER_BYTES)];
        let mut rest = bounded;
        let value_type = Type::read_code(&mut rest).ok_or(BinaryError::Type)?;
        let code = input.take(bounded.len() - rest.len())?;
        match (self.by_code.get(code), value_type) {
            (Some(&id), _) => Ok(id),
            (None, Type::Nothing) => Ok(NULL),
            (None, value_type) => {
                let id = self.add(&value_type)?;
                self.charge_memory(code.len())?;
                self.by_code.insert(code.into(), id);
                Ok(id)
            }
        }
    }

    fn charge_memory(&mut self, bytes: usize) -> Result<(), BinaryError> {
        self.bytes += bytes + size_of::<BinaryType>();
        if self.bytes > MAX_TABLE_BYTES { Err(BinaryError::Header) } else { Ok(()) }
    }

    fn add(&mut self, value_type: &Type) -> Result<TypeIndex, BinaryError> {
        let added =
            BinaryType { name: value_type.to_string(), layout: self.layout_of(value_type)? };
        self.charge_memory(2 * added.name.len())?;
        self.types.push(added);
        Ok(self.types.len() - 1)
    }

    fn add_all<'a>(
        &mut self,
        types: impl IntoIterator<Item = &'a Type>,
    ) -> Result<Vec<TypeIndex>, BinaryError> {
        types.into_iter().map(|value_type| self.add(value_type)).collect()
    }

    fn layout_of(&mut self, value_type: &Type) -> Result<BinaryLayout, BinaryError> {
        Ok(match value_type {
            Type::Nullable(inner) => BinaryLayout::Nullable(self.add(inner)?),
            Type::LowCardinality(inner) => BinaryLayout::LowCardinality(self.add(inner)?),
            Type::SimpleAggregate { of: inner, .. } => self.layout_of(inner)?,
            Type::Array(inner) => BinaryLayout::Array(self.add(inner)?),
            Type::QBit { of: inner, dimension } => BinaryLayout::QBit(self.add(inner)?, *dimension),
            Type::Map(key, value) => BinaryLayout::Map(self.add(key)?, self.add(value)?),
            // An empty Tuple is refused. Every value must take at least a byte, so that a false
            // count of values runs into the end of the input.
            Type::Tuple(elements) if !elements.is_empty() => BinaryLayout::Tuple {
                items: self.add_all(elements.iter().map(|element| &element.of))?,
                names: elements.iter().filter_map(|Element { name, .. }| name.clone()).collect(),
            },
            Type::Nested(elements) => {
                BinaryLayout::Array(self.add(&Type::Tuple(elements.clone()))?)
            }
            Type::Geo(geo) => match geo.underlying() {
                Type::Variant(shapes) => BinaryLayout::Variant(self.add_all(&shapes)?),
                underlying => self.layout_of(&underlying)?,
            },
            Type::Variant(members) => {
                let mut members = self.add_all(members)?;
                members.sort_by(|one, other| self[*one].name.cmp(&self[*other].name));
                BinaryLayout::Variant(members)
            }
            Type::Dynamic { .. } => BinaryLayout::Dynamic,
            Type::Json(json) => {
                let types = self.add_all(json.typed.iter().map(|(_, value_type)| value_type))?;
                let paths = json.typed.iter().map(|(path, _)| path.clone());
                BinaryLayout::Json(paths.zip(types).collect())
            }
            Type::String => BinaryLayout::Leaf { value_type: Type::String, width: None },
            _ => BinaryLayout::Leaf {
                value_type: value_type.clone(),
                width: Some(width(value_type).ok_or(BinaryError::Type)?),
            },
        })
    }
}

/// The size of each value in bytes, or `None` if the type has no fixed size.
fn width(value_type: &Type) -> Option<usize> {
    Some(match value_type {
        Type::Int { bits, .. } | Type::Enum { bits, .. } => *bits as usize / 8,
        Type::Decimal { precision, .. } => match precision {
            ..=9 => 4,
            10..=18 => 8,
            19..=38 => 16,
            _ => 32,
        },
        Type::FixedString(len) => *len,
        Type::Nothing | Type::Bool => 1,
        Type::BFloat16 | Type::Date => 2,
        Type::Float32 | Type::Date32 | Type::DateTime { .. } | Type::Time | Type::Ipv4 => 4,
        Type::Float64 | Type::DateTime64 { .. } | Type::Time64 { .. } | Type::Interval(_) => 8,
        Type::Uuid | Type::Ipv6 => 16,
        _ => return None,
    })
}
