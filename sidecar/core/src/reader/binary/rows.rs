//! Offers the rows of a Native or RowBinary body as records.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::cursor::{RowBinaryCursor, RowBinaryPosition};
use super::native::NativeBlocks;
use super::types::BinaryTypes;
use super::{BinaryError, NameAndType, Options};
use crate::cause::{Cause, excerpt};
use crate::reader::{Format, Malformed, Records, Scalar, Shape, Source, Want, json_text};
use crate::schema::Type;

pub struct BinaryRecords<'a> {
    options: &'a Options,
    cursor: RowBinaryCursor<'a>,
    /// The blocks of a Native body, whose rows go to the cursor one at a time. `None` for
    /// RowBinary, where the cursor holds the whole body.
    blocks: Option<NativeBlocks<'a>>,
    body_len: usize,
    /// Where the current row lies in the cursor's bytes.
    span: Range<usize>,
    /// How many rows have been begun, the current row included.
    rows_begun: u64,
    /// Why the rest of the body cannot be read.
    unfinished: Option<String>,
    scratch: Vec<u8>,
}

impl<'a> BinaryRecords<'a> {
    pub fn new(body: &'a [u8], options: &'a Options) -> Self {
        Self {
            options,
            cursor: RowBinaryCursor::new(if options.native { &[] } else { body }, options),
            blocks: options.native.then(|| NativeBlocks::new(body)),
            body_len: body.len(),
            span: 0..0,
            rows_begun: 0,
            unfinished: None,
            scratch: Vec::new(),
        }
    }

    fn columns(&self) -> &[NameAndType] {
        self.blocks.as_ref().map_or(&self.options.columns, |blocks| &blocks.header)
    }

    /// Moves the cursor to the next row, and finds where that ends. Returns false after the last
    /// row.
    fn find_row(&mut self) -> Result<bool, BinaryError> {
        let RowBinaryCursor { bytes, types, .. } = &mut self.cursor;
        let start = match &mut self.blocks {
            Some(blocks) => {
                if !blocks.next_row(types, bytes.to_mut())? {
                    return Ok(false);
                }
                0
            }
            None if self.span.end == self.body_len => return Ok(false),
            None if self.options.columns.is_empty() => return Err(BinaryError::Header),
            None if self.rows_begun == 0 => {
                types.set_row(&self.options.columns)?;
                0
            }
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

    /// The message for an error that stops the body. It names the column if that has a type that
    /// cannot be read.
    fn describe_error(&self, error: BinaryError) -> String {
        let has_unknown_type = |(_, type_name): &&NameAndType| {
            error == BinaryError::Type && BinaryTypes::new().id_of_name(type_name).is_err()
        };
        match self.columns().iter().find(has_unknown_type) {
            Some((name, type_name)) => format!(
                "column {:?} has the type {}, which chsink cannot read; leave the column out",
                excerpt(name.as_bytes()),
                excerpt(type_name.as_bytes())
            ),
            None => format!("cannot read row {}: {error}", self.rows_begun + 1),
        }
    }
}

impl Source for BinaryRecords<'_> {
    type Mark = RowBinaryPosition;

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

    fn mark(&self) -> RowBinaryPosition {
        self.cursor.mark()
    }

    fn rewind(&mut self, mark: RowBinaryPosition) {
        self.cursor.rewind(mark);
    }

    fn declared_type(&mut self) -> Option<&str> {
        self.cursor.declared_type()
    }

    fn plain_text(&mut self) -> Option<&[u8]> {
        match self.cursor.scalar_if(|value_type| matches!(value_type, Type::String))? {
            Scalar::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl Records for BinaryRecords<'_> {
    fn begin(&mut self) -> bool {
        let found = self.find_row();
        self.unfinished = found.err().map(|error| self.describe_error(error));
        self.rows_begun += 1;
        found == Ok(true)
    }

    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        (self.span.clone(), read)
    }

    fn skip_record(&mut self) -> (Range<usize>, Result<(), Malformed>) {
        self.end(Ok(()))
    }

    fn unfinished(&self) -> Option<String> {
        self.unfinished.clone()
    }

    fn lines_before(&mut self, _: &Range<usize>) -> u64 {
        self.rows_begun - 1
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
