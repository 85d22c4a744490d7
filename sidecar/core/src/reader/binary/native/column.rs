//! The columns of a Native block, each of which writes its values in turn as RowBinary.

use super::super::input::BinaryInput;
use super::super::{BinaryError, JSON_TEXT_MARKER};
use crate::schema::varint::{put_text, put_varint};

/// The discriminator of a Variant's null.
pub const NULL_DISCRIMINATOR: u8 = u8::MAX;

/// The values of a column that have not been written yet.
pub enum NativeColumn<'a> {
    /// Values of `width` bytes, or strings if that is `None`. RowBinary lays out both as Native
    /// does.
    Plain {
        values: BinaryInput<'a>,
        width: Option<usize>,
    },
    Nullable {
        nulls: BinaryInput<'a>,
        values: Box<Self>,
    },
    Dictionary(NativeDictionary<'a>),
    /// An Array, or a Map as an Array of pairs.
    List {
        /// For each list, the index after its last item, in eight bytes.
        ends: BinaryInput<'a>,
        /// The index of the next list's first item.
        start: usize,
        items: Box<Self>,
    },
    Tuple(Vec<Self>),
    /// A Variant or a Dynamic.
    Variant {
        discriminators: BinaryInput<'a>,
        members: Vec<NativeVariantMember<'a>>,
        /// The byte that RowBinary writes for a null.
        null: u8,
    },
    /// Strings that each hold a value of a Dynamic as RowBinary, with its type's code.
    Shared(BinaryInput<'a>),
    /// JSON values that are sent as strings of JSON text.
    JsonText(BinaryInput<'a>),
    Json {
        /// The paths that have a column of their own: first the typed, then the dynamic.
        paths: Vec<NativeJsonPath<'a>>,
        /// A List of the other paths, each with its value.
        shared: Box<Self>,
    },
    /// Each plane holds one bit of every float. The first plane holds the highest bit.
    QBit {
        planes: Vec<BinaryInput<'a>>,
        dimension: usize,
    },
}

pub struct NativeVariantMember<'a> {
    /// What RowBinary writes before each value: a discriminator, or a type's code.
    pub prefix: Vec<u8>,
    pub column: NativeColumn<'a>,
}

pub struct NativeJsonPath<'a> {
    pub path: String,
    /// Whether the path has no declared type. Such a path is left out of a row where it is null.
    pub is_dynamic: bool,
    pub column: NativeColumn<'a>,
}

/// A LowCardinality column.
#[derive(Default)]
pub struct NativeDictionary<'a> {
    pub keys: &'a [u8],
    /// The size of each key, or `None` if the keys are strings.
    pub key_width: Option<usize>,
    /// The offset of each key in `keys`, if the keys are strings.
    pub starts: Vec<u32>,
    /// Whether the first key stands for NULL.
    pub nullable: bool,
    pub indexes: BinaryInput<'a>,
    pub index_width: usize,
}

/// The row that is being written, and the limits on its growth.
pub struct RowBinaryOutput<'a> {
    pub row: &'a mut Vec<u8>,
    /// How many bytes may still be repeated.
    pub repeat_budget: &'a mut usize,
    pub max_row_bytes: usize,
}

impl RowBinaryOutput<'_> {
    /// Charges for `len` bytes that the block holds once and any number of values may repeat.
    /// Returns the row to append them to.
    fn repeat(&mut self, len: usize) -> Result<&mut Vec<u8>, BinaryError> {
        if self.row.len() > self.max_row_bytes {
            return Err(BinaryError::Expansion);
        }
        *self.repeat_budget = self.repeat_budget.checked_sub(len).ok_or(BinaryError::Expansion)?;
        Ok(self.row)
    }
}

impl NativeColumn<'_> {
    /// Takes the column's next value, and appends it to the row.
    pub fn write_next(&mut self, out: &mut RowBinaryOutput) -> Result<(), BinaryError> {
        match self {
            Self::Plain { values, width } => {
                out.row.extend_from_slice(values.span(|values| values.value(*width))?);
            }
            Self::Nullable { nulls, values } => {
                let is_null = nulls.byte()? != 0;
                out.row.push(is_null.into());
                // In Native a null has a value too, which must be taken. RowBinary has none.
                let len = out.row.len();
                values.write_next(out)?;
                if is_null {
                    out.row.truncate(len);
                }
            }
            Self::Dictionary(dictionary) => dictionary.write_next(out)?,
            Self::List { .. } => {
                put_varint(out.row, self.next_len()?);
                self.write_items(out)?;
            }
            Self::Tuple(items) => {
                for item in items {
                    item.write_next(out)?;
                }
            }
            Self::Variant { discriminators, members, null } => match discriminators.byte()? {
                NULL_DISCRIMINATOR => out.row.push(*null),
                discriminator => {
                    let member =
                        members.get_mut(usize::from(discriminator)).ok_or(BinaryError::Damaged)?;
                    out.repeat(member.prefix.len())?.extend_from_slice(&member.prefix);
                    member.column.write_next(out)?;
                }
            },
            Self::Shared(values) => out.row.extend_from_slice(values.string()?),
            Self::JsonText(values) => {
                put_varint(out.row, JSON_TEXT_MARKER);
                put_text(out.row, values.string()?);
            }
            Self::Json { paths, shared } => write_json(paths, shared, out)?,
            Self::QBit { planes, dimension } => write_vector(planes, *dimension, out.row)?,
        }
        Ok(())
    }

    fn is_next_null(&self) -> bool {
        let Self::Variant { discriminators, .. } = self else { return false };
        discriminators.0.first() == Some(&NULL_DISCRIMINATOR)
    }

    /// How many items a List's next value has.
    fn next_len(&self) -> Result<usize, BinaryError> {
        let Self::List { ends, start, .. } = self else { return Err(BinaryError::Type) };
        let mut ends = *ends;
        ends.number(8)?.checked_sub(*start).ok_or(BinaryError::Damaged)
    }

    /// Takes a List's next value, and appends its items without their number.
    fn write_items(&mut self, out: &mut RowBinaryOutput) -> Result<(), BinaryError> {
        let len = self.next_len()?;
        let Self::List { ends, start, items } = self else { return Err(BinaryError::Type) };
        *start = ends.number(8)?;
        for _ in 0..len {
            items.write_next(out)?;
        }
        Ok(())
    }
}

impl NativeDictionary<'_> {
    fn write_next(&mut self, out: &mut RowBinaryOutput) -> Result<(), BinaryError> {
        let index = self.indexes.number(self.index_width)?;
        if self.nullable {
            out.row.push((index == 0).into());
            if index == 0 {
                return Ok(());
            }
        }
        let start = match self.key_width {
            Some(width) => index.checked_mul(width),
            None => self.starts.get(index).map(|start| *start as usize),
        };
        let mut keys =
            BinaryInput(start.and_then(|start| self.keys.get(start..)).unwrap_or_default());
        let key = keys.span(|keys| keys.value(self.key_width)).map_err(|_| BinaryError::Damaged)?;
        out.repeat(key.len())?.extend_from_slice(key);
        Ok(())
    }
}

/// Takes the next JSON value, and appends the number of its paths and then each with its value.
#[inline(always)]
fn write_json(
    paths: &mut [NativeJsonPath],
    shared: &mut NativeColumn,
    out: &mut RowBinaryOutput,
) -> Result<(), BinaryError> {
    let present = paths.iter().filter(|path| !(path.is_dynamic && path.column.is_next_null()));
    put_varint(out.row, present.count().saturating_add(shared.next_len()?));
    for NativeJsonPath { path, is_dynamic, column } in paths {
        if *is_dynamic
            && column.is_next_null()
            && let NativeColumn::Variant { discriminators, .. } = column
        {
            discriminators.byte()?;
        } else {
            put_text(out.repeat(path.len())?, &*path);
            column.write_next(out)?;
        }
    }
    shared.write_items(out)
}

/// Takes the next QBit value, and appends it as an Array of floats.
fn write_vector(
    planes: &mut [BinaryInput],
    dimension: usize,
    row: &mut Vec<u8>,
) -> Result<(), BinaryError> {
    let len = dimension.div_ceil(8);
    let planes = planes.iter_mut().map(|plane| plane.take(len)).collect::<Result<Vec<_>, _>>()?;
    put_varint(row, dimension);
    for index in 0..dimension {
        let bit = |plane: &&[u8]| u64::from(plane[len - 1 - index / 8] >> (index % 8) & 1);
        let float = planes.iter().map(bit).fold(0, |float, bit| float << 1 | bit);
        row.extend(&float.to_le_bytes()[..planes.len() / 8]);
    }
    Ok(())
}
