//! A cursor over the values of a RowBinary row.

use std::borrow::Cow;

use super::input::BinaryInput;
use super::types::{self, BinaryLayout, BinaryTypes, TypeIndex};
use super::walk::{resolve, skip, type_of_path};
use super::{BinaryError, Options, leaf};
use crate::reader::{MAX_DEPTH, Malformed, Scalar, Shape, Want, json_text};
use crate::schema::Type;

pub struct RowBinaryCursor<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub types: BinaryTypes,
    options: &'a Options,
    position: RowBinaryPosition,
    /// The containers around the innermost, which is in `position`. The first entry is a
    /// placeholder for what is outside the row, and the second is the row.
    outer: Vec<RowBinaryContainer>,
    scratch: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct RowBinaryPosition {
    /// The offset of the next value in the cursor's bytes.
    at: usize,
    /// The type of the value at `at`.
    next_type: TypeIndex,
    /// If that value is in a Variant or Dynamic, the member that holds it.
    member: Option<TypeIndex>,
    depth: usize,
    /// The innermost list or map.
    innermost: RowBinaryContainer,
}

/// A list or map that has been entered.
#[derive(Clone, Copy, Default)]
struct RowBinaryContainer {
    container_type: TypeIndex,
    /// How many of its `len` items or keys have been taken.
    taken: usize,
    len: usize,
}

impl<'a> RowBinaryCursor<'a> {
    pub fn new(bytes: &'a [u8], options: &'a Options) -> Self {
        Self {
            bytes: bytes.into(),
            types: BinaryTypes::new(),
            options,
            position: RowBinaryPosition::default(),
            outer: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Goes to the row that begins at `at`.
    pub fn seek(&mut self, at: usize) {
        self.rewind(RowBinaryPosition {
            at,
            next_type: types::ROW,
            ..RowBinaryPosition::default()
        });
    }

    pub fn offset(&self) -> usize {
        self.position.at
    }

    /// The name of the column whose value is being read.
    pub fn column(&self) -> Option<&str> {
        let row = self.outer.get(1).unwrap_or(&self.position.innermost);
        let BinaryLayout::Tuple { names, .. } = &self.types[types::ROW].layout else { return None };
        names.get(row.taken.checked_sub(1)?).map(String::as_str)
    }

    fn rest(&self) -> BinaryInput<'_> {
        BinaryInput(self.bytes.get(self.position.at..).unwrap_or_default())
    }

    /// Takes the flags and type codes that say what the next value is, and returns that value's
    /// layout.
    #[inline(always)]
    fn resolve_next(&mut self) -> Result<&BinaryLayout, BinaryError> {
        if !matches!(self.types[self.position.next_type].layout, BinaryLayout::Leaf { .. }) {
            let mut input = BinaryInput(self.bytes.get(self.position.at..).unwrap_or_default());
            let RowBinaryPosition { next_type, member, .. } = &mut self.position;
            (*next_type, *member) =
                resolve(&mut self.types, *next_type, *member, &mut input, self.options)?;
            self.position.at = self.bytes.len() - input.0.len();
        }
        Ok(&self.types[self.position.next_type].layout)
    }

    pub fn shape(&mut self) -> Shape {
        match self.resolve_next() {
            Ok(BinaryLayout::Null | BinaryLayout::Leaf { value_type: Type::Nothing, .. }) => {
                Shape::Null
            }
            Ok(BinaryLayout::Array(_) | BinaryLayout::QBit(..)) => Shape::List,
            Ok(BinaryLayout::Tuple { names, .. }) if names.is_empty() => Shape::List,
            Ok(BinaryLayout::Tuple { .. } | BinaryLayout::Map(..) | BinaryLayout::Json(_)) => {
                Shape::Map
            }
            // An error counts as a scalar, and shows when the scalar is taken.
            _ => Shape::Scalar,
        }
    }

    pub fn scalar(&mut self, want: Want) -> Result<Scalar<'_>, BinaryError> {
        self.resolve_next()?;
        match &self.types[self.position.next_type].layout {
            BinaryLayout::Null => Ok(Scalar::Null),
            BinaryLayout::Leaf { value_type, width } => {
                let mut input = BinaryInput(self.bytes.get(self.position.at..).unwrap_or_default());
                let bytes = input.value(*width)?;
                self.position.at = self.bytes.len() - input.0.len();
                leaf::scalar(value_type, bytes, want, &mut self.scratch)
            }
            _ => Err(BinaryError::Type),
        }
    }

    /// Takes the next value if it holds no others and its type passes `test`.
    #[inline(always)]
    pub fn scalar_if(&mut self, test: impl Fn(&Type) -> bool) -> Option<Scalar<'_>> {
        let Ok(BinaryLayout::Leaf { value_type, .. }) = self.resolve_next() else { return None };
        if test(value_type) { self.scalar(Want::Other).ok() } else { None }
    }

    pub fn skip(&mut self) -> Result<(), BinaryError> {
        let mut input = BinaryInput(self.bytes.get(self.position.at..).unwrap_or_default());
        let RowBinaryPosition { next_type, depth, .. } = self.position;
        skip(&mut self.types, next_type, &mut input, self.options, depth)?;
        self.position.at = self.bytes.len() - input.0.len();
        Ok(())
    }

    pub fn enter(&mut self) -> Result<(), BinaryError> {
        let len = match self.resolve_next()? {
            BinaryLayout::Tuple { items, .. } => items.len(),
            _ => self.take(|input| input.count())?,
        };
        if self.position.depth >= MAX_DEPTH as usize {
            return Err(BinaryError::Depth);
        }
        let entered = RowBinaryContainer { container_type: self.position.next_type, taken: 0, len };
        self.outer.push(std::mem::replace(&mut self.position.innermost, entered));
        self.position.depth += 1;
        Ok(())
    }

    /// Runs `read` on the remaining bytes, and moves past what it took.
    fn take<T>(
        &mut self,
        read: impl FnOnce(&mut BinaryInput) -> Result<T, BinaryError>,
    ) -> Result<T, BinaryError> {
        let mut input = self.rest();
        let value = read(&mut input)?;
        self.position.at = self.bytes.len() - input.0.len();
        Ok(value)
    }

    /// Returns the index of the next item or key of the innermost list or map. If there is none,
    /// steps out and returns `None`.
    fn advance(&mut self) -> Option<usize> {
        let RowBinaryContainer { taken, len, .. } = self.position.innermost;
        self.position.member = None;
        if taken < len {
            self.position.innermost.taken += 1;
            return Some(taken);
        }
        self.position.innermost = self.outer.pop().unwrap_or_default();
        self.position.depth = self.outer.len();
        None
    }

    pub fn next_item(&mut self) -> Result<bool, BinaryError> {
        let Some(index) = self.advance() else { return Ok(false) };
        self.position.next_type = match &self.types[self.position.innermost.container_type].layout {
            BinaryLayout::Array(item) | BinaryLayout::QBit(item, _) => *item,
            BinaryLayout::Tuple { items, .. } => items[index],
            _ => return Err(BinaryError::Type),
        };
        Ok(true)
    }

    pub fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        let container_type = self.position.innermost.container_type;
        let index = loop {
            let Some(index) = self.advance() else { return Ok(None) };
            let has_default_flag = container_type == types::ROW && self.options.defaults;
            let is_left_out = has_default_flag && self.take(|input| input.flag())?;
            if !is_left_out {
                break index;
            }
        };
        if let BinaryLayout::Map(key, value) = self.types[container_type].layout {
            self.position.next_type = key;
            let mut text = Vec::new();
            json_text::write_bare(self.scalar(Want::Other)?, &mut text);
            self.scratch = text;
            self.position.next_type = value;
            self.position.member = None;
            return Ok(Some(&self.scratch));
        }
        match &self.types[container_type].layout {
            BinaryLayout::Tuple { items, names } => {
                self.position.next_type = items[index];
                Ok(Some(names.get(index).ok_or(BinaryError::Type)?.as_bytes()))
            }
            BinaryLayout::Json(typed) => {
                let mut input = BinaryInput(self.bytes.get(self.position.at..).unwrap_or_default());
                let path = input.string()?;
                self.position.at = self.bytes.len() - input.0.len();
                self.position.next_type = type_of_path(typed, path);
                Ok(Some(path))
            }
            _ => Err(BinaryError::Type.into()),
        }
    }

    pub fn mark(&self) -> RowBinaryPosition {
        self.position
    }

    pub fn rewind(&mut self, position: RowBinaryPosition) {
        self.outer.resize(position.depth, RowBinaryContainer::default());
        self.position = position;
    }

    pub fn declared_type(&mut self) -> Option<&str> {
        self.resolve_next().ok()?;
        let RowBinaryPosition { next_type, member, .. } = self.position;
        (next_type != types::NULL).then(|| self.types[member.unwrap_or(next_type)].name.as_str())
    }
}
