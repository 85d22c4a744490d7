//! Offers a row's values to the columns.

use std::ops::Range;
use std::rc::Rc;

use super::{ArrowCursor, ArrowMark, ArrowPosition, FrameContents, find};
use crate::reader::arrow::ArrowError;
use crate::reader::arrow::scalar::scalar;
use crate::reader::arrow::types::{ArrayLayout, Meaning};
use crate::reader::integers::{signed, unsigned};
use crate::reader::{KnownKey, Malformed, Scalar, Shape, ShortKey, Source, Want, json_text};

impl ArrowCursor<'_> {
    /// Puts the next value's text in `scratch`.
    fn write_text_to_scratch(&mut self) -> Result<(), Malformed> {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        let written = json_text::write_unquoted(self, &mut text);
        self.scratch = text;
        written
    }

    /// Takes a map entry's key as text, and moves to the entry's value.
    fn take_entry_key(&mut self) -> Result<&[u8], Malformed> {
        let key = self.position;
        let (meaning, _) = self.peek().ok_or(ArrowError::NullKey)?;
        if let Meaning::Text | Meaning::Bytes = meaning {
            self.position.next += 1;
            return Ok(find(&self.frames, key).map_or(&[], |(keys, row)| keys.bytes(row)));
        }
        self.write_text_to_scratch()?;
        self.position.next += 1;
        Ok(&self.scratch)
    }
}

impl Source for ArrowCursor<'_> {
    type Mark = ArrowMark;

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
        match find(&self.frames, self.position) {
            _ if self.in_json => self.json.scalar(),
            Some((array, row)) => Ok(scalar(array, row, want, &mut self.scratch)),
            None => Ok(Scalar::Null),
        }
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        if let Some((Meaning::Text | Meaning::Json | Meaning::Bytes, _)) = self.peek() {
            return Ok(self.peek().map_or(&[], |(_, bytes)| bytes));
        }
        self.write_text_to_scratch()?;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        if self.in_json { self.json.skip() } else { Ok(()) }
    }

    #[inline]
    fn enter(&mut self) -> Result<(), Malformed> {
        let (array, row) = find(&self.frames, self.position).ok_or(Malformed::NotAnObject)?;
        match array.value_type.meaning {
            Meaning::Map if array.value_type.layout == ArrayLayout::Struct => {
                self.push(Rc::clone(array), FrameContents::Fields { row }, 0..array.members.len());
            }
            Meaning::Map => {
                let Range { start, end } = array.span(row..row + 1);
                self.push(Rc::clone(&array.members[0]), FrameContents::Entries, 2 * start..2 * end);
            }
            Meaning::List => {
                let items = array.span(row..row + 1);
                self.push(Rc::clone(&array.members[0]), FrameContents::Items, items);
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
            let ArrowPosition { frame, next } = self.position;
            let is_present_field = self.next_field().is_some();
            if !self.advance() {
                return Ok(None);
            }
            if is_present_field {
                return Ok(Some(self.frames[frame].array.value_type.members[next].name.as_bytes()));
            }
            if self.frames[frame].contents == FrameContents::Entries {
                return self.take_entry_key().map(Some);
            }
            // This field of a struct asks for the DEFAULT, so it is left out.
        }
    }

    #[inline(always)]
    fn mark(&self) -> Self::Mark {
        ArrowMark { position: self.position, in_json: self.in_json.then(|| self.json.mark()) }
    }

    #[inline(always)]
    fn rewind(&mut self, ArrowMark { position, in_json }: Self::Mark) {
        // `json` may hold another value's text by now.
        let moved = !self.in_json
            || position.frame != self.position.frame
            || position.next != self.position.next;
        self.position = position;
        self.in_json = in_json.is_some();
        if let Some(mark) = in_json {
            if moved {
                self.load_json();
            }
            self.json.rewind(mark);
        }
    }

    fn declared_type(&mut self) -> Option<&str> {
        let (array, _) = find(&self.frames, self.position).filter(|_| !self.in_json)?;
        array.value_type.declared_type.as_deref()
    }

    fn fixed_binary(&mut self, width: usize) -> Option<&[u8]> {
        let (array, row) = find(&self.frames, self.position).filter(|_| !self.in_json)?;
        let is_match = array.value_type.meaning == Meaning::Bytes
            && array.value_type.layout == ArrayLayout::Fixed(width);
        is_match.then(|| array.bytes(row))
    }

    fn has_typed_keys(&mut self) -> bool {
        let map = find(&self.frames, self.position).filter(|_| !self.in_json);
        map.is_some_and(|(map, _)| matches!(map.value_type.layout, ArrayLayout::List(_)))
    }

    #[inline]
    fn short_key(&mut self) -> Option<ShortKey> {
        let key = self.next_field()?.key?;
        self.position.next += 1;
        Some(key)
    }

    #[inline(always)]
    fn key_is(&mut self, known: &KnownKey) -> bool {
        let is_match =
            self.next_field().is_some_and(|field| field.key.is_some() && field.key == known.short);
        self.position.next += usize::from(is_match);
        is_match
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
