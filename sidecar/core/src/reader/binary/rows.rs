//! A body's rows as records.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::cursor::{Cursor, Place};
use super::native::Blocks;
use super::{BinaryError, Column, Options};
use crate::cause::{Cause, excerpt};
use crate::reader::{Format, Malformed, Records, Scalar, Shape, Source, Want, json_text};
use crate::schema::Type;

pub struct Rows<'a> {
    options: &'a Options,
    cursor: Cursor<'a>,
    /// Their rows come to the cursor one at a time. Without them it has the whole body.
    blocks: Option<Blocks<'a>>,
    body_len: usize,
    span: Range<usize>,
    begun: u64,
    unfinished: Option<String>,
    scratch: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub fn new(body: &'a [u8], options: &'a Options) -> Self {
        Self {
            options,
            cursor: Cursor::new(if options.native { &[] } else { body }, options),
            blocks: options.native.then(|| Blocks::new(body)),
            body_len: body.len(),
            span: 0..0,
            begun: 0,
            unfinished: None,
            scratch: Vec::new(),
        }
    }

    fn columns(&self) -> &[Column] {
        self.blocks.as_ref().map_or(&self.options.columns, |blocks| &blocks.header)
    }

    /// Finds the next row, and where it ends.
    fn find_row(&mut self) -> Result<bool, BinaryError> {
        let Cursor { bytes, nodes, .. } = &mut self.cursor;
        let start = match &mut self.blocks {
            Some(blocks) => match blocks.next_row(nodes, bytes.to_mut())? {
                true => 0,
                false => return Ok(false),
            },
            None if self.span.end == self.body_len => return Ok(false),
            None if self.options.columns.is_empty() => return Err(BinaryError::Header),
            None if self.begun == 0 => nodes.set_row(&self.options.columns).map(|()| 0)?,
            None => self.span.end,
        };
        self.cursor.seek(start);
        self.cursor.skip()?;
        self.span = start..self.cursor.offset();
        if self.blocks.is_some() && self.span.end != self.cursor.bytes.len() {
            return Err(BinaryError::Damaged);
        }
        self.cursor.seek(start);
        Ok(true)
    }

    fn say_why(&self, fault: BinaryError) -> String {
        let unknown = |(_, of): &&Column| {
            fault == BinaryError::Type && super::nodes::Nodes::new().named(of).is_err()
        };
        match self.columns().iter().find(unknown) {
            Some((name, of)) => format!(
                "column {:?} has the type {}, which chsink cannot read; leave the column out",
                excerpt(name.as_bytes()),
                excerpt(of.as_bytes())
            ),
            None => format!("cannot read row {}: {fault}", self.begun + 1),
        }
    }
}

impl Source for Rows<'_> {
    type Mark = Place;

    fn shape(&mut self) -> Shape {
        self.cursor.shape()
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.scalar_for(Want::Other)
    }

    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        Ok(self.cursor.scalar(want)?)
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        json_text::write_unquoted(self, &mut text)?;
        self.scratch = text;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        Ok(self.cursor.skip()?)
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        Ok(self.cursor.enter()?)
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        Ok(self.cursor.next_item()?)
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        self.cursor.next_key()
    }

    fn mark(&self) -> Place {
        self.cursor.mark()
    }

    fn rewind(&mut self, mark: Place) {
        self.cursor.rewind(mark);
    }

    fn declared_type(&mut self) -> Option<&str> {
        self.cursor.declared_type()
    }

    fn plain_text(&mut self) -> Option<&[u8]> {
        let Scalar::Text(text) = self.cursor.scalar_of(|of| matches!(of, Type::String))? else {
            return None;
        };
        Some(text)
    }
}

impl Records for Rows<'_> {
    fn begin(&mut self) -> bool {
        let found = self.find_row();
        self.unfinished = found.err().map(|fault| self.say_why(fault));
        self.begun += 1;
        found == Ok(true)
    }

    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        (self.span.clone(), read)
    }

    fn skip_record(&mut self) -> Range<usize> {
        self.span.clone()
    }

    fn unfinished(&self) -> Option<String> {
        self.unfinished.clone()
    }

    fn lines_before(&mut self, _: &Range<usize>) -> u64 {
        self.begun - 1
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let columns = self.columns().into();
        let options = Options { native: false, columns, one_record: true, ..*self.options };
        Ok((Format::Binary(options), self.cursor.bytes[span].into()))
    }

    fn explain(&self, malformed: Malformed) -> Cause {
        Cause { column: self.cursor.column().map(String::from), ..Cause::new(malformed) }
    }
}
