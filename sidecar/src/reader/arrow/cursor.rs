//! Record batches, read a row at a time.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::array::Array;
use super::batches::{Batch, Batches};
use super::scalar::scalar;
use super::types::{Layout, Meaning, Member};
use super::{Fault, Options, write};
use crate::reader::integers::{signed, unsigned};
use crate::reader::literal::{self, Literal};
use crate::reader::{
    Format, Malformed, Numbers, Records, Scalar, Shape, ShortKey, Source, Want, json_text,
};
use crate::schema::Type;

pub struct Cursor<'a> {
    batches: Batches<'a>,
    batch: Option<Batch<'a>>,
    /// The rows of the batches before.
    earlier: u64,
    /// The rows of this batch that were begun.
    begun: usize,
    /// Every list and map that this record has entered. None is dropped before the record ends, so
    /// a mark stays good wherever the cursor has been since.
    frames: Vec<Frame<'a>>,
    place: Place,
    /// The text of a JSON value, whose lists and maps are read like any others.
    json: Literal<Vec<u8>>,
    /// It has been stepped into.
    in_json: bool,
    scratch: Vec<u8>,
    failure: Option<String>,
}

struct Frame<'a> {
    /// A list's items, a map's entries, or a struct.
    array: Rc<Array<'a>>,
    holds: Holds,
    end: usize,
    outer: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Items,
    /// Each is counted twice, as its key and as its value.
    Entries,
    Fields {
        row: usize,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    frame: usize,
    /// The item or field after the current one.
    next: usize,
}

/// The value at `place`, unless it is null.
#[inline(always)]
fn find<'b, 'a>(frames: &'b [Frame<'a>], place: Place) -> Option<(&'b Rc<Array<'a>>, usize)> {
    let (frame, index) = (frames.get(place.frame)?, place.next.checked_sub(1)?);
    match frame.holds {
        Holds::Fields { row } => frame.array.members[index].find(row),
        Holds::Entries => frame.array.members[index % 2].find(index / 2),
        Holds::Items => frame.array.find(index),
    }
}

impl<'a> Cursor<'a> {
    pub fn new(batches: Batches<'a>) -> Self {
        let (frames, place, json, scratch) = Default::default();
        let (batch, earlier, begun, in_json, failure) = (None, 0, 0, false, None);
        Self { batches, batch, earlier, begun, frames, place, json, in_json, scratch, failure }
    }

    /// The bytes of the next value, for a shortcut that takes values of this meaning.
    #[inline(always)]
    fn peek(&self) -> Option<(Meaning, &[u8])> {
        let (array, row) = find(&self.frames, self.place).filter(|_| !self.in_json)?;
        Some((array.of.meaning, array.bytes(row)))
    }

    fn load_json(&mut self) {
        self.json.text.clear();
        self.json
            .text
            .extend(find(&self.frames, self.place).map_or(&[][..], |(a, row)| a.bytes(row)));
        self.json.seek(0);
    }

    fn push(&mut self, array: Rc<Array<'a>>, holds: Holds, within: Range<usize>) {
        self.frames.push(Frame { array, holds, end: within.end, outer: self.place });
        self.place = Place { frame: self.frames.len() - 1, next: within.start };
    }

    /// Moves to the next value of the list or map, or out of it.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let Some(frame) = self.frames.get(self.place.frame) else { return false };
        let more = self.place.next < frame.end;
        if more {
            self.place.next += 1
        } else {
            self.place = frame.outer
        }
        more
    }

    /// The next field of a struct, unless it stands for a DEFAULT and so is left out.
    #[inline(always)]
    fn next_field(&self) -> Option<&Member> {
        let (frame, index) = (self.frames.get(self.place.frame)?, self.place.next);
        let (Holds::Fields { row }, false) = (frame.holds, self.in_json) else { return None };
        let column = frame.array.members.get(index)?;
        (column.given.get(row) || column.find(row).is_some())
            .then(|| &frame.array.of.members[index])
    }

    /// Puts the next value's text in `scratch`.
    fn render(&mut self) -> Result<(), Malformed> {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        let written = json_text::write_unquoted(self, &mut text);
        self.scratch = text;
        written
    }

    /// Takes the key that is the next value, and moves to its entry's value.
    fn entry_key(&mut self) -> Result<&[u8], Malformed> {
        let key = self.place;
        let (meaning, _) = self.peek().ok_or(Fault::NullKey)?;
        if let Meaning::Text | Meaning::Bytes = meaning {
            self.place.next += 1;
            return Ok(find(&self.frames, key).map_or(&[], |(keys, row)| keys.bytes(row)));
        }
        self.render()?;
        self.place.next += 1;
        Ok(&self.scratch)
    }

    fn row(&self) -> Range<usize> {
        self.begun.saturating_sub(1)..self.begun
    }
}

impl Source for Cursor<'_> {
    type Mark = (Place, Option<literal::Place>);

    #[inline]
    fn shape(&mut self) -> Shape {
        match self.peek() {
            _ if self.in_json => self.json.shape(),
            None => Shape::Null,
            Some((Meaning::List, _)) => Shape::List,
            Some((Meaning::Map, _)) => Shape::Map,
            Some((Meaning::Json, _)) => {
                self.load_json();
                if self.json.is_one_container() { self.json.shape() } else { Shape::Scalar }
            }
            Some(_) => Shape::Scalar,
        }
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.scalar_for(Want::Other)
    }

    #[inline]
    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        match find(&self.frames, self.place) {
            _ if self.in_json => self.json.scalar(),
            Some((array, row)) => Ok(scalar(array, row, want, &mut self.scratch)),
            None => Ok(Scalar::Null),
        }
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        if let Some((Meaning::Text | Meaning::Json | Meaning::Bytes, _)) = self.peek() {
            return Ok(self.peek().map_or(&[], |(_, bytes)| bytes));
        }
        self.render()?;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        if self.in_json { self.json.skip() } else { Ok(()) }
    }

    #[inline]
    fn enter(&mut self) -> Result<(), Malformed> {
        let (array, row) = find(&self.frames, self.place).ok_or(Malformed::NotAnObject)?;
        match array.of.meaning {
            Meaning::Map if array.of.layout == Layout::Struct => {
                self.push(Rc::clone(array), Holds::Fields { row }, 0..array.members.len());
            }
            Meaning::Map => {
                let Range { start, end } = array.span(row..row + 1);
                self.push(Rc::clone(&array.members[0]), Holds::Entries, 2 * start..2 * end);
            }
            Meaning::List => {
                self.push(Rc::clone(&array.members[0]), Holds::Items, array.span(row..row + 1));
            }
            Meaning::Json => {
                if !std::mem::replace(&mut self.in_json, true) {
                    self.load_json();
                }
                self.json.enter()?;
            }
            _ => return Err(Malformed::NotAnObject),
        }
        Ok(())
    }

    #[inline]
    fn next_item(&mut self) -> Result<bool, Malformed> {
        if !self.in_json {
            return Ok(self.advance());
        }
        let more = self.json.next_item()?;
        self.in_json = self.json.depth() > 0;
        Ok(more)
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if self.in_json {
            let key = self.json.next_key()?.map(|key| key.clone_into(&mut self.scratch));
            self.in_json = self.json.depth() > 0;
            return Ok(key.map(|()| &self.scratch[..]));
        }
        loop {
            let (Place { frame, next }, given) = (self.place, self.next_field().is_some());
            if !self.advance() {
                return Ok(None);
            } else if given {
                return Ok(Some(self.frames[frame].array.of.members[next].name.as_bytes()));
            } else if self.frames[frame].holds == Holds::Entries {
                return self.entry_key().map(Some);
            }
        }
    }

    #[inline(always)]
    fn mark(&self) -> Self::Mark {
        (self.place, self.in_json.then(|| self.json.mark()))
    }

    #[inline(always)]
    fn rewind(&mut self, (place, in_json): Self::Mark) {
        let moved =
            !self.in_json || (place.frame, place.next) != (self.place.frame, self.place.next);
        (self.place, self.in_json) = (place, in_json.is_some());
        if let Some(mark) = in_json {
            if moved {
                self.load_json();
            }
            self.json.rewind(mark);
        }
    }

    fn declared_type(&mut self) -> Option<&str> {
        find(&self.frames, self.place).filter(|_| !self.in_json)?.0.of.declared.as_deref()
    }

    fn fixed_binary(&mut self, width: usize) -> Option<&[u8]> {
        let (array, row) = find(&self.frames, self.place).filter(|_| !self.in_json)?;
        (array.of.meaning == Meaning::Bytes && array.of.layout == Layout::Fixed(width))
            .then(|| array.bytes(row))
    }

    fn has_typed_keys(&mut self) -> bool {
        let map = find(&self.frames, self.place).filter(|_| !self.in_json);
        map.is_some_and(|(map, _)| matches!(map.of.layout, Layout::List(_)))
    }

    #[inline]
    fn short_key(&mut self) -> Option<ShortKey> {
        let key = self.next_field()?.key?;
        self.place.next += 1;
        Some(key)
    }

    #[inline(always)]
    fn key_is(&mut self, key: ShortKey) -> bool {
        let same = self.next_field().is_some_and(|field| field.key == Some(key));
        self.place.next += usize::from(same);
        same
    }

    #[inline(always)]
    fn plain_text(&mut self) -> Option<&[u8]> {
        self.peek().filter(|(meaning, _)| *meaning == Meaning::Text).map(|(_, text)| text)
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        match self.peek()? {
            (Meaning::Int, bytes) => Some(signed(bytes)),
            (Meaning::UInt, bytes) => unsigned(bytes).try_into().ok(),
            _ => None,
        }
    }

    #[inline(always)]
    fn float(&mut self) -> Option<f64> {
        let (Meaning::Float, bytes) = self.peek()? else { return None };
        bytes.try_into().ok().map(f64::from_le_bytes)
    }
}

impl Records for Cursor<'_> {
    const IN_COLUMNS: bool = true;

    fn begin(&mut self) -> bool {
        self.frames.truncate(1);
        while self.batch.as_ref().is_none_or(|batch| self.begun == batch.rows.len) {
            self.earlier += std::mem::take(&mut self.begun) as u64;
            self.batch = None;
            self.frames.clear();
            if self.failure.is_none() {
                let next = self.batches.next().map_err(|why| self.failure = Some(why.to_string()));
                self.batch = next.ok().flatten();
            }
            let Some(batch) = &self.batch else { return false };
            self.push(Rc::clone(&batch.rows), Holds::Items, 0..batch.rows.len);
        }
        self.begun += 1;
        (self.place, self.in_json) = (Place { frame: 0, next: self.begun }, false);
        true
    }

    /// A row has no bytes of its own, so its span gives only its weight.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let weight = self.batch.as_ref().map_or(0, |batch| batch.rows.weigh(self.row(), u64::MAX));
        (0..weight as usize, read)
    }

    fn unfinished(&self) -> Option<String> {
        self.failure.clone()
    }

    fn lines_before(&mut self, _: &Range<usize>) -> u64 {
        self.earlier + self.row().start as u64
    }

    fn alone(&mut self, _: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let Batch { schema, rows, .. } = self.batch.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
        let mut row = Array::empty(&schema.flat);
        row.extend(rows, self.row());
        Ok((Format::Arrow(Options::Record), write::stream(schema, &row).into()))
    }

    fn growth_alone(&self, span: &Range<usize>) -> usize {
        span.len() + self.batch.as_ref().map_or(0, |batch| write::overhead(&batch.schema))
    }

    fn run(&self, most: usize, most_bytes: usize) -> usize {
        let Some(Batch { rows, .. }) = &self.batch else { return 0 };
        if !rows.members.iter().all(|column| column.given.is_all_set()) {
            return 0;
        }
        let first = self.row().start;
        rows.fitting(first, most.min(rows.len - first), most_bytes as u64).0
    }

    #[inline(always)]
    fn visit(&mut self, (field, _): Self::Mark, offset: usize) {
        (self.place, self.in_json) = (field, false);
        self.frames.truncate(field.frame + 1);
        self.frames[field.frame].holds = Holds::Fields { row: self.row().start + offset };
    }

    fn numbers(&self, count: usize) -> Option<Numbers<'_>> {
        let column = self.batch.as_ref()?.rows.members.get(self.place.next.checked_sub(1)?)?;
        let (width, first) = (column.of.width(), self.row().start);
        let of = match (column.of.meaning, (8 * width) as u32) {
            (Meaning::Int, bits) => Type::Int { bits, signed: true },
            (Meaning::UInt, bits) => Type::Int { bits, signed: false },
            (Meaning::Float, 32) => Type::Float32,
            (Meaning::Float, 64) => Type::Float64,
            _ => return None,
        };
        let nulls = column.valid.unset_among(first..first + count).collect();
        Some(Numbers { of, bytes: &column.data[first * width..][..count * width], nulls })
    }

    fn end_run(&mut self, count: usize) {
        self.begun += count - 1;
    }
}
