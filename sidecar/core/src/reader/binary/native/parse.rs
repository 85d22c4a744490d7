//! Finds the parts of a Native column. The prefixes of all its parts come first, and then their
//! values.

use super::super::BinaryError;
use super::super::input::BinaryInput;
use super::super::types::{BinaryLayout, BinaryTypes, TypeIndex};
use super::column::{
    NULL_DISCRIMINATOR, NativeColumn, NativeDictionary, NativeJsonPath, NativeVariantMember,
};
use crate::reader::MAX_DEPTH;
use crate::schema::Type;

/// Each part of a column is charged this much of the header's budget, which bounds the number of
/// parts.
const BYTES_PER_PART: usize = 8;
/// The member of a Dynamic that holds the values whose types have no member of their own.
const SHARED_MEMBER: &str = "SharedVariant";
/// A flag of a LowCardinality column: it needs a dictionary that blocks share.
const GLOBAL_KEYS: usize = 1 << 8;
/// A flag of a LowCardinality column: the block holds its keys.
const OWN_KEYS: usize = 1 << 9;

pub struct NativeParser<'a, 'b> {
    pub input: &'b mut BinaryInput<'a>,
    pub types: &'b mut BinaryTypes,
    /// How many more bytes the block's header may take.
    pub budget: usize,
}

impl<'a> NativeParser<'a, '_> {
    /// Takes a name or a type.
    pub fn text(&mut self) -> Result<String, BinaryError> {
        self.input.header_text(&mut self.budget)
    }

    /// Takes a whole column of type `id`.
    pub fn column(&mut self, id: TypeIndex, rows: usize) -> Result<NativeColumn<'a>, BinaryError> {
        let mut column = self.take_prefix(id, 0)?;
        fill(&mut column, rows, self.input)?;
        Ok(column)
    }

    /// Takes a number that picks a serialization. It must be among `known`.
    fn version(&mut self, known: &[usize]) -> Result<usize, BinaryError> {
        let version = self.input.number(8)?;
        if known.contains(&version) { Ok(version) } else { Err(BinaryError::Serialization) }
    }

    fn texts(&mut self) -> Result<Vec<String>, BinaryError> {
        (0..self.input.count()?).map(|_| self.text()).collect()
    }

    /// Takes a column's prefix, and returns the column without values.
    fn take_prefix(&mut self, id: TypeIndex, depth: u32) -> Result<NativeColumn<'a>, BinaryError> {
        self.budget = self.budget.checked_sub(BYTES_PER_PART).ok_or(BinaryError::Header)?;
        if depth >= MAX_DEPTH {
            return Err(BinaryError::Depth);
        }
        let depth = depth + 1;
        let no_values = BinaryInput::default();
        Ok(match &self.types[id].layout {
            BinaryLayout::Null => return Err(BinaryError::Type),
            BinaryLayout::Leaf { width, .. } => {
                NativeColumn::Plain { values: no_values, width: *width }
            }
            &BinaryLayout::Nullable(inner) => NativeColumn::Nullable {
                nulls: no_values,
                values: self.take_prefix(inner, depth)?.into(),
            },
            &BinaryLayout::LowCardinality(inner) => self.dictionary(inner)?,
            &BinaryLayout::Array(inner) => list(self.take_prefix(inner, depth)?),
            &BinaryLayout::Map(key, value) => {
                list(NativeColumn::Tuple(self.take_prefixes(vec![key, value], depth)?))
            }
            BinaryLayout::Tuple { items, .. } => {
                NativeColumn::Tuple(self.take_prefixes(items.clone(), depth)?)
            }
            BinaryLayout::Variant(members) => self.variant(members.clone(), depth)?,
            BinaryLayout::Dynamic => self.dynamic(depth)?,
            BinaryLayout::Json(_) => self.json(id, depth)?,
            &BinaryLayout::QBit(inner, dimension) => match self.types[inner].layout {
                BinaryLayout::Leaf { width: Some(width @ ..=8), .. } if dimension > 0 => {
                    NativeColumn::QBit { planes: vec![no_values; 8 * width], dimension }
                }
                _ => return Err(BinaryError::Type),
            },
        })
    }

    fn take_prefixes(
        &mut self,
        ids: Vec<TypeIndex>,
        depth: u32,
    ) -> Result<Vec<NativeColumn<'a>>, BinaryError> {
        ids.into_iter().map(|id| self.take_prefix(id, depth)).collect()
    }

    fn variant(
        &mut self,
        member_types: Vec<TypeIndex>,
        depth: u32,
    ) -> Result<NativeColumn<'a>, BinaryError> {
        self.version(&[0])?;
        let columns = self.take_prefixes(member_types, depth)?;
        let member = |(index, column)| NativeVariantMember { prefix: vec![index], column };
        let members = (0..=u8::MAX).zip(columns).map(member).collect();
        Ok(NativeColumn::Variant {
            discriminators: BinaryInput::default(),
            members,
            null: NULL_DISCRIMINATOR,
        })
    }

    fn dictionary(&mut self, inner: TypeIndex) -> Result<NativeColumn<'a>, BinaryError> {
        self.version(&[1])?;
        let key =
            if let BinaryLayout::Nullable(key) = self.types[inner].layout { key } else { inner };
        let BinaryLayout::Leaf { width, .. } = self.types[key].layout else {
            return Err(BinaryError::Type);
        };
        Ok(NativeColumn::Dictionary(NativeDictionary {
            key_width: width,
            nullable: key != inner,
            ..Default::default()
        }))
    }

    fn dynamic(&mut self, depth: u32) -> Result<NativeColumn<'a>, BinaryError> {
        if self.version(&[1, 2])? == 1 {
            // Version 1 has a further count before that of the types, which is not needed.
            self.input.count()?;
        }
        let mut names = self.texts()?;
        names.push(SHARED_MEMBER.into());
        names.sort();
        self.version(&[0])?;
        let members =
            names.iter().map(|name| self.dynamic_member(name, depth)).collect::<Result<_, _>>()?;
        // Zero is the code of the type Nothing.
        Ok(NativeColumn::Variant { discriminators: BinaryInput::default(), members, null: 0 })
    }

    fn dynamic_member(
        &mut self,
        name: &str,
        depth: u32,
    ) -> Result<NativeVariantMember<'a>, BinaryError> {
        let mut prefix = Vec::new();
        if name == SHARED_MEMBER {
            // Each shared value holds its own type's code.
            return Ok(NativeVariantMember {
                prefix,
                column: NativeColumn::Shared(BinaryInput::default()),
            });
        }
        let id = self.types.id_of_name(name)?;
        Type::parse(name).write_code(&mut prefix);
        Ok(NativeVariantMember { prefix, column: self.take_prefix(id, depth)? })
    }

    fn json(&mut self, id: TypeIndex, depth: u32) -> Result<NativeColumn<'a>, BinaryError> {
        match self.version(&[0, 1, 2])? {
            1 => return Ok(NativeColumn::JsonText(BinaryInput::default())),
            // Version 0 has a further count before that of the paths, which is not needed.
            0 => drop(self.input.count()?),
            _ => {}
        }
        let BinaryLayout::Json(typed) = &self.types[id].layout else {
            return Err(BinaryError::Type);
        };
        let typed = typed.clone();
        let dynamic = self.texts()?;
        let mut paths = Vec::new();
        for (path, inner) in typed {
            let column = self.take_prefix(inner, depth)?;
            paths.push(NativeJsonPath { path, is_dynamic: false, column });
        }
        for path in dynamic {
            let column = self.dynamic(depth)?;
            paths.push(NativeJsonPath { path, is_dynamic: true, column });
        }
        let path = NativeColumn::Plain { values: BinaryInput::default(), width: None };
        let shared =
            list(NativeColumn::Tuple(vec![path, NativeColumn::Shared(BinaryInput::default())]));
        Ok(NativeColumn::Json { paths, shared: shared.into() })
    }
}

fn list(items: NativeColumn) -> NativeColumn {
    NativeColumn::List { ends: BinaryInput::default(), start: 0, items: items.into() }
}

/// Takes `count` strings, and returns them with their lengths.
fn strings<'a>(count: usize, input: &mut BinaryInput<'a>) -> Result<BinaryInput<'a>, BinaryError> {
    let skip_strings = |input: &mut BinaryInput<'a>| {
        for _ in 0..count {
            input.string()?;
        }
        Ok(())
    };
    input.span(skip_strings).map(BinaryInput)
}

/// Takes the bytes of `count` values, and gives them to `column`.
fn fill<'a>(
    column: &mut NativeColumn<'a>,
    count: usize,
    input: &mut BinaryInput<'a>,
) -> Result<(), BinaryError> {
    match column {
        _ if count == 0 => {}
        NativeColumn::Plain { values, width: Some(width) } => {
            *values = input.values(count, *width)?;
        }
        NativeColumn::Plain { values, .. }
        | NativeColumn::Shared(values)
        | NativeColumn::JsonText(values) => {
            *values = strings(count, input)?;
        }
        NativeColumn::Nullable { nulls, values } => {
            *nulls = input.values(count, 1)?;
            fill(values, count, input)?;
        }
        NativeColumn::Dictionary(dictionary) => fill_dictionary(dictionary, count, input)?,
        NativeColumn::List { ends, items, .. } => {
            *ends = input.values(count, 8)?;
            let item_count = BinaryInput(&ends.0[ends.0.len() - 8..]).number(8)?;
            fill(items, item_count, input)?;
        }
        NativeColumn::Tuple(items) => {
            for item in items {
                fill(item, count, input)?;
            }
        }
        NativeColumn::Variant { discriminators, members, .. } => {
            *discriminators = input.values(count, 1)?;
            let mut counts = [0; 256];
            for discriminator in discriminators.0 {
                counts[usize::from(*discriminator)] += 1;
            }
            for (member, count) in members.iter_mut().zip(counts) {
                fill(&mut member.column, count, input)?;
            }
        }
        NativeColumn::Json { paths, shared } => {
            for path in paths {
                fill(&mut path.column, count, input)?;
            }
            fill(shared, count, input)?;
        }
        NativeColumn::QBit { planes, dimension } => {
            for plane in planes {
                *plane = input.values(count, dimension.div_ceil(8))?;
            }
        }
    }
    Ok(())
}

fn fill_dictionary<'a>(
    dictionary: &mut NativeDictionary<'a>,
    count: usize,
    input: &mut BinaryInput<'a>,
) -> Result<(), BinaryError> {
    let flags = input.number(8)?;
    let key_count = input.number(8)?;
    let index_width_log2 = flags & 0xff;
    if flags & (GLOBAL_KEYS | OWN_KEYS) != OWN_KEYS || index_width_log2 > 3 {
        return Err(BinaryError::Serialization);
    }
    dictionary.index_width = 1 << index_width_log2;
    dictionary.keys = match dictionary.key_width {
        Some(width) => input.values(key_count, width)?.0,
        None => {
            let keys = strings(key_count, input)?;
            // No start is kept for a key that an index of this width cannot name.
            let reachable = key_count.min(1 << (8 * dictionary.index_width).min(31));
            let mut rest = keys;
            let take_start = |_| {
                let start = (keys.0.len() - rest.0.len()) as u32;
                rest.string().map(|_| start)
            };
            dictionary.starts = (0..reachable).map(take_start).collect::<Result<_, _>>()?;
            keys.0
        }
    };
    if input.number(8)? != count {
        return Err(BinaryError::Damaged);
    }
    dictionary.indexes = input.values(count, dictionary.index_width)?;
    Ok(())
}
