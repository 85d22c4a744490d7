//! The columns of a Native block, which give their values up in order.

use super::super::input::Input;
use super::super::{BinaryError, JSON_TEXT};
use crate::schema::varint::{put_text, put_varint};

pub enum Column<'a> {
    /// Values of one width, or else strings. RowBinary writes both the same.
    Plain {
        values: Input<'a>,
        width: Option<usize>,
    },
    Nullable {
        nulls: Input<'a>,
        values: Box<Self>,
    },
    Dictionary(Dictionary<'a>),
    /// An Array, or a Map, whose items are pairs.
    List {
        ends: Input<'a>,
        start: usize,
        items: Box<Self>,
    },
    Tuple(Vec<Self>),
    /// Each member has what RowBinary writes before its values: a discriminator or a type's code.
    Variant {
        choices: Input<'a>,
        members: Vec<(Vec<u8>, Self)>,
        null: u8,
    },
    /// Strings that each hold a value of a Dynamic, with its type.
    Shared(Input<'a>),
    JsonText(Input<'a>),
    /// Typed and dynamic paths, with whether each is dynamic, then a List of the other paths.
    Json {
        paths: Vec<(String, bool, Self)>,
        shared: Box<Self>,
    },
    /// One bit of every float in each plane, the highest first.
    QBit {
        planes: Vec<Input<'a>>,
        dimension: usize,
    },
}

#[derive(Default)]
pub struct Dictionary<'a> {
    pub keys: &'a [u8],
    pub key_width: Option<usize>,
    /// Where each key begins, if they are strings.
    pub starts: Vec<u32>,
    /// Then the first key stands for NULL.
    pub nullable: bool,
    pub indexes: Input<'a>,
    pub index_width: usize,
}

pub struct Output<'a> {
    pub row: &'a mut Vec<u8>,
    /// How many bytes may still be repeated.
    pub spare: &'a mut usize,
    pub longest_row: usize,
}

impl Output<'_> {
    /// Allows for bytes that the block holds once, and any number of values may need.
    fn repeat(&mut self, len: usize) -> Result<&mut Vec<u8>, BinaryError> {
        let spare = self.spare.checked_sub(len).filter(|_| self.row.len() <= self.longest_row);
        *self.spare = spare.ok_or(BinaryError::Expansion)?;
        Ok(self.row)
    }
}

impl Column<'_> {
    pub fn write_next(&mut self, out: &mut Output) -> Result<(), BinaryError> {
        match self {
            Self::Plain { values, width } => {
                out.row.extend_from_slice(values.span(|values| values.value(*width))?)
            }
            Self::Nullable { nulls, values } => {
                let is_null = nulls.byte()? != 0;
                out.row.push(is_null.into());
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
            Self::Tuple(items) => items.iter_mut().try_for_each(|item| item.write_next(out))?,
            Self::Variant { choices, members, null } => match choices.byte()? {
                u8::MAX => out.row.push(*null),
                choice => {
                    let (before, member) =
                        members.get_mut(usize::from(choice)).ok_or(BinaryError::Damaged)?;
                    out.repeat(before.len())?.extend_from_slice(before);
                    member.write_next(out)?;
                }
            },
            Self::Shared(values) => out.row.extend_from_slice(values.string()?),
            Self::JsonText(values) => {
                put_varint(out.row, JSON_TEXT);
                put_text(out.row, values.string()?);
            }
            Self::Json { paths, shared } => {
                let present = paths
                    .iter()
                    .filter(|(_, dynamic, column)| !(*dynamic && column.is_next_null()));
                put_varint(out.row, present.count().saturating_add(shared.next_len()?));
                for (path, dynamic, column) in paths {
                    match column {
                        Self::Variant { choices, .. }
                            if *dynamic && choices.0.first() == Some(&u8::MAX) =>
                        {
                            choices.byte()?;
                        }
                        _ => {
                            put_text(out.repeat(path.len())?, &*path);
                            column.write_next(out)?;
                        }
                    }
                }
                shared.write_items(out)?;
            }
            Self::QBit { planes, dimension } => write_vector(planes, *dimension, out.row)?,
        }
        Ok(())
    }

    fn is_next_null(&self) -> bool {
        matches!(self, Self::Variant { choices, .. } if choices.0.first() == Some(&u8::MAX))
    }

    /// How many items a List's next value has.
    fn next_len(&self) -> Result<usize, BinaryError> {
        let Self::List { ends, start, .. } = self else { return Err(BinaryError::Type) };
        { *ends }.number(8)?.checked_sub(*start).ok_or(BinaryError::Damaged)
    }

    fn write_items(&mut self, out: &mut Output) -> Result<(), BinaryError> {
        let len = self.next_len()?;
        let Self::List { ends, start, items } = self else { return Err(BinaryError::Type) };
        *start = ends.number(8)?;
        (0..len).try_for_each(|_| items.write_next(out))
    }
}

impl Dictionary<'_> {
    fn write_next(&mut self, out: &mut Output) -> Result<(), BinaryError> {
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
        let mut keys = Input(start.and_then(|start| self.keys.get(start..)).unwrap_or_default());
        let key = keys.span(|keys| keys.value(self.key_width)).map_err(|_| BinaryError::Damaged)?;
        out.repeat(key.len())?.extend_from_slice(key);
        Ok(())
    }
}

fn write_vector(
    planes: &mut [Input],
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
