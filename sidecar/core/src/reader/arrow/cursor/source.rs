//! A row's values, as the columns take them.

use std::ops::Range;
use std::rc::Rc;

use super::{Cursor, Holds, Place, find};
use crate::reader::arrow::ArrowError;
use crate::reader::arrow::scalar::scalar;
use crate::reader::arrow::types::{Layout, Meaning};
use crate::reader::integers::{signed, unsigned};
use crate::reader::{
    KnownKey, Malformed, Scalar, Shape, ShortKey, Source, Want, json_text, literal,
};

impl Cursor<'_> {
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
        let (meaning, _) = self.peek().ok_or(ArrowError::NullKey)?;
        if let Meaning::Text | Meaning::Bytes = meaning {
            self.place.next += 1;
            return Ok(find(&self.frames, key).map_or(&[], |(keys, row)| keys.bytes(row)));
        }
        self.render()?;
        self.place.next += 1;
        Ok(&self.scratch)
    }
}

impl Source for Cursor<'_> {
    type Mark = (Place, Option<literal::LiteralPosition>);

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
    fn key_is(&mut self, known: &KnownKey) -> bool {
        let same =
            self.next_field().is_some_and(|field| field.key.is_some() && field.key == known.short);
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
