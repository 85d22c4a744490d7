//! Finds the type and the end of a RowBinary value.

use super::input::BinaryInput;
use super::types::{self, BinaryLayout, BinaryTypes, TypeIndex};
use super::{BinaryError, JSON_TEXT_MARKER, Options};
use crate::reader::MAX_DEPTH;

/// The type of a path of a JSON value: its declared type if it is among `typed`, and otherwise
/// Dynamic.
pub fn type_of_path(typed: &[(String, TypeIndex)], path: &[u8]) -> TypeIndex {
    let found = typed.binary_search_by(|(known, _)| known.as_bytes().cmp(path));
    found.map_or(types::DYNAMIC, |index| typed[index].1)
}

/// Takes the null flags, discriminators and type codes that come before a value of type `id`.
/// Returns the type of the value itself, and the member of the outermost Variant or Dynamic that
/// holds it, if any. `member` is that member if an earlier call has found it.
pub fn resolve(
    types: &mut BinaryTypes,
    mut id: TypeIndex,
    mut member: Option<TypeIndex>,
    input: &mut BinaryInput,
    options: &Options,
) -> Result<(TypeIndex, Option<TypeIndex>), BinaryError> {
    loop {
        id = match &types[id].layout {
            BinaryLayout::Nullable(_) if input.flag()? => types::NULL,
            BinaryLayout::Nullable(inner) | BinaryLayout::LowCardinality(inner) => *inner,
            BinaryLayout::Variant(members) => {
                let chosen = match input.byte()? {
                    u8::MAX => types::NULL,
                    index => *members.get(usize::from(index)).ok_or(BinaryError::Damaged)?,
                };
                member.get_or_insert(chosen);
                chosen
            }
            BinaryLayout::Dynamic => {
                let chosen = types.take_type_code(input)?;
                member.get_or_insert(chosen);
                chosen
            }
            BinaryLayout::Json(_) if options.json_as_string => types::JSON_TEXT,
            BinaryLayout::Json(_) if is_json_text(*input) => {
                input.count()?;
                types::JSON_TEXT
            }
            _ => return Ok((id, member)),
        };
    }
}

/// Whether the next JSON value is a string of JSON text, from a Native block.
#[inline(always)]
fn is_json_text(mut input: BinaryInput) -> bool {
    input.count() == Ok(JSON_TEXT_MARKER)
}

/// Takes a value of type `id` and drops it.
pub fn skip(
    types: &mut BinaryTypes,
    id: TypeIndex,
    input: &mut BinaryInput,
    options: &Options,
    depth: usize,
) -> Result<(), BinaryError> {
    if depth > MAX_DEPTH as usize {
        return Err(BinaryError::Depth);
    }
    let (id, _) = resolve(types, id, None, input, options)?;
    let len = match &types[id].layout {
        BinaryLayout::Null => return Ok(()),
        BinaryLayout::Leaf { width, .. } => return input.value(*width).map(drop),
        BinaryLayout::Tuple { items, .. } => items.len(),
        BinaryLayout::Map(..) => input.count()?.saturating_mul(2),
        _ => input.count()?,
    };
    for index in 0..len {
        let item_type = match &types[id].layout {
            // A column that is flagged as left out has no value.
            BinaryLayout::Tuple { .. }
                if id == types::ROW && options.defaults && input.flag()? =>
            {
                continue;
            }
            BinaryLayout::Tuple { items, .. } => items[index],
            BinaryLayout::Map(key, value) => *[key, value][index % 2],
            BinaryLayout::Json(typed) => type_of_path(typed, input.string()?),
            BinaryLayout::Array(item) | BinaryLayout::QBit(item, _) => *item,
            _ => return Err(BinaryError::Type),
        };
        skip(types, item_type, input, options, depth + 1)?;
    }
    Ok(())
}
