//! Finding the type and the end of a RowBinary value.

use super::input::Input;
use super::nodes::{self, Id, Kind, Nodes};
use super::{BinaryError, JSON_TEXT, Options};
use crate::reader::MAX_DEPTH;

/// The type of a JSON's path.
pub fn type_of(typed: &[(String, Id)], path: &[u8]) -> Id {
    let found = typed.binary_search_by(|(known, _)| known.as_bytes().cmp(path));
    found.map_or(nodes::DYNAMIC, |index| typed[index].1)
}

/// Takes what goes before a value of type `id`. Returns the value's own type, and which member of a
/// Variant or Dynamic it is.
pub fn resolve(
    nodes: &mut Nodes,
    mut id: Id,
    mut member: Option<Id>,
    input: &mut Input,
    options: &Options,
) -> Result<(Id, Option<Id>), BinaryError> {
    loop {
        id = match &nodes[id].kind {
            Kind::Nullable(_) if input.flag()? => nodes::NULL,
            Kind::Nullable(of) | Kind::LowCardinality(of) => *of,
            Kind::Variant(members) => {
                let chosen = match input.byte()? {
                    u8::MAX => nodes::NULL,
                    index => *members.get(usize::from(index)).ok_or(BinaryError::Damaged)?,
                };
                member.get_or_insert(chosen);
                chosen
            }
            Kind::Dynamic => {
                let chosen = nodes.coded(input)?;
                member.get_or_insert(chosen);
                chosen
            }
            Kind::Json(_) if options.json_as_string => nodes::JSON_TEXT,
            Kind::Json(_) if { *input }.count() == Ok(JSON_TEXT) => {
                input.count().map(|_| nodes::JSON_TEXT)?
            }
            _ => return Ok((id, member)),
        };
    }
}

/// Takes a value of type `id`.
pub fn skip(
    nodes: &mut Nodes,
    id: Id,
    input: &mut Input,
    options: &Options,
    depth: usize,
) -> Result<(), BinaryError> {
    if depth > MAX_DEPTH as usize {
        return Err(BinaryError::Depth);
    }
    let (id, _) = resolve(nodes, id, None, input, options)?;
    let len = match &nodes[id].kind {
        Kind::Null => return Ok(()),
        Kind::Leaf { width, .. } => return input.value(*width).map(drop),
        Kind::Tuple { items, .. } => items.len(),
        Kind::Map(..) => input.count()?.saturating_mul(2),
        _ => input.count()?,
    };
    for index in 0..len {
        let part = match &nodes[id].kind {
            Kind::Tuple { .. } if id == nodes::ROW && options.defaults && input.flag()? => continue,
            Kind::Tuple { items, .. } => items[index],
            Kind::Map(key, value) => *[key, value][index % 2],
            Kind::Json(typed) => type_of(typed, input.string()?),
            Kind::Array(item) | Kind::QBit(item, _) => *item,
            _ => return Err(BinaryError::Type),
        };
        skip(nodes, part, input, options, depth + 1)?;
    }
    Ok(())
}
