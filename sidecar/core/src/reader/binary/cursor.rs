//! A cursor over the values of a RowBinary row.

use std::borrow::Cow;

use super::input::Input;
use super::nodes::{self, Id, Kind, Nodes};
use super::walk::{resolve, skip, type_of};
use super::{BinaryError, Options, leaf};
use crate::reader::{MAX_DEPTH, Malformed, Scalar, Shape, Want, json_text};
use crate::schema::Type;

pub struct Cursor<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub nodes: Nodes,
    options: &'a Options,
    place: Place,
    /// The lists and maps around the innermost.
    outer: Vec<Open>,
    scratch: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    at: usize,
    /// The type of the value at `at`.
    next: Id,
    /// The member of a Variant or Dynamic that the value is.
    member: Option<Id>,
    depth: usize,
    open: Open,
}

/// A list or map that has been entered.
#[derive(Clone, Copy, Default)]
struct Open {
    node: Id,
    taken: usize,
    len: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], options: &'a Options) -> Self {
        let (nodes, place) = (Nodes::new(), Place::default());
        Self { bytes: bytes.into(), nodes, options, place, outer: Vec::new(), scratch: Vec::new() }
    }

    /// Goes to the row that begins at `at`.
    pub fn seek(&mut self, at: usize) {
        self.rewind(Place { at, next: nodes::ROW, ..Place::default() });
    }

    pub fn offset(&self) -> usize {
        self.place.at
    }

    /// The column whose value is being read.
    pub fn column(&self) -> Option<&str> {
        let row = self.outer.get(1).unwrap_or(&self.place.open);
        let Kind::Tuple { names, .. } = &self.nodes[nodes::ROW].kind else { return None };
        names.get(row.taken.checked_sub(1)?).map(String::as_str)
    }

    fn rest(&self) -> Input<'_> {
        Input(self.bytes.get(self.place.at..).unwrap_or_default())
    }

    /// Takes the flags and type codes that say what the next value is.
    #[inline(always)]
    fn settle(&mut self) -> Result<&Kind, BinaryError> {
        if !matches!(self.nodes[self.place.next].kind, Kind::Leaf { .. }) {
            let mut input = Input(self.bytes.get(self.place.at..).unwrap_or_default());
            let Place { next, member, .. } = &mut self.place;
            (*next, *member) = resolve(&mut self.nodes, *next, *member, &mut input, self.options)?;
            self.place.at = self.bytes.len() - input.0.len();
        }
        Ok(&self.nodes[self.place.next].kind)
    }

    pub fn shape(&mut self) -> Shape {
        match self.settle() {
            Ok(Kind::Null | Kind::Leaf { of: Type::Nothing, .. }) => Shape::Null,
            Ok(Kind::Array(_) | Kind::QBit(..)) => Shape::List,
            Ok(Kind::Tuple { names, .. }) if names.is_empty() => Shape::List,
            Ok(Kind::Tuple { .. } | Kind::Map(..) | Kind::Json(_)) => Shape::Map,
            // Taking it tells what is wrong.
            _ => Shape::Scalar,
        }
    }

    pub fn scalar(&mut self, want: Want) -> Result<Scalar<'_>, BinaryError> {
        self.settle()?;
        match &self.nodes[self.place.next].kind {
            Kind::Null => Ok(Scalar::Null),
            Kind::Leaf { of, width } => {
                let mut input = Input(self.bytes.get(self.place.at..).unwrap_or_default());
                let bytes = input.value(*width)?;
                self.place.at = self.bytes.len() - input.0.len();
                leaf::scalar(of, bytes, want, &mut self.scratch)
            }
            _ => Err(BinaryError::Type),
        }
    }

    /// Takes a value if its type passes `test`.
    #[inline(always)]
    pub fn scalar_of(&mut self, test: impl Fn(&Type) -> bool) -> Option<Scalar<'_>> {
        let passes = matches!(self.settle(), Ok(Kind::Leaf { of, .. }) if test(of));
        passes.then(|| self.scalar(Want::Other).ok())?
    }

    pub fn skip(&mut self) -> Result<(), BinaryError> {
        let mut input = Input(self.bytes.get(self.place.at..).unwrap_or_default());
        skip(&mut self.nodes, self.place.next, &mut input, self.options, self.place.depth)?;
        self.place.at = self.bytes.len() - input.0.len();
        Ok(())
    }

    pub fn enter(&mut self) -> Result<(), BinaryError> {
        let len = match self.settle()? {
            Kind::Tuple { items, .. } => items.len(),
            _ => self.take(|input| input.count())?,
        };
        if self.place.depth >= MAX_DEPTH as usize {
            return Err(BinaryError::Depth);
        }
        let open = Open { node: self.place.next, taken: 0, len };
        self.outer.push(std::mem::replace(&mut self.place.open, open));
        self.place.depth += 1;
        Ok(())
    }

    fn take<T>(
        &mut self,
        read: impl FnOnce(&mut Input) -> Result<T, BinaryError>,
    ) -> Result<T, BinaryError> {
        let mut input = self.rest();
        let value = read(&mut input)?;
        self.place.at = self.bytes.len() - input.0.len();
        Ok(value)
    }

    /// The place of the next item or key in what is open. Steps out of that if it has no more.
    fn advance(&mut self) -> Option<usize> {
        let Open { taken, len, .. } = self.place.open;
        self.place.member = None;
        if taken < len {
            self.place.open.taken += 1;
            return Some(taken);
        }
        self.place.open = self.outer.pop().unwrap_or_default();
        self.place.depth = self.outer.len();
        None
    }

    pub fn next_item(&mut self) -> Result<bool, BinaryError> {
        let Some(index) = self.advance() else { return Ok(false) };
        self.place.next = match &self.nodes[self.place.open.node].kind {
            Kind::Array(item) | Kind::QBit(item, _) => *item,
            Kind::Tuple { items, .. } => items[index],
            _ => return Err(BinaryError::Type),
        };
        Ok(true)
    }

    pub fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        let node = self.place.open.node;
        let index = loop {
            let Some(index) = self.advance() else { return Ok(None) };
            if !(node == nodes::ROW && self.options.defaults && self.take(|input| input.flag())?) {
                break index;
            }
        };
        if let Kind::Map(key, value) = self.nodes[node].kind {
            self.place.next = key;
            let mut text = Vec::new();
            json_text::write_bare(self.scalar(Want::Other)?, &mut text);
            (self.scratch, self.place.next, self.place.member) = (text, value, None);
            return Ok(Some(&self.scratch));
        }
        match &self.nodes[node].kind {
            Kind::Tuple { items, names } => {
                self.place.next = items[index];
                Ok(Some(names.get(index).ok_or(BinaryError::Type)?.as_bytes()))
            }
            Kind::Json(typed) => {
                let mut input = Input(self.bytes.get(self.place.at..).unwrap_or_default());
                let path = input.string()?;
                (self.place.at, self.place.next) =
                    (self.bytes.len() - input.0.len(), type_of(typed, path));
                Ok(Some(path))
            }
            _ => Err(BinaryError::Type.into()),
        }
    }

    pub fn mark(&self) -> Place {
        self.place
    }

    pub fn rewind(&mut self, place: Place) {
        self.outer.resize(place.depth, Open::default());
        self.place = place;
    }

    pub fn declared_type(&mut self) -> Option<&str> {
        self.settle().ok()?;
        let Place { next, member, .. } = self.place;
        (next != nodes::NULL).then(|| self.nodes[member.unwrap_or(next)].name.as_str())
    }
}
