//! Reads the rows of `INSERT ... VALUES`, which must be literals, and those of JSONCompactEachRow.

mod bound;
mod calls;

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::bound::{BindError, Bindings};
use super::literal::{Literal, LiteralPosition};
use super::named::ColumnNames;
use super::{
    Chunk, ChunkError, Format, Layout, Lines, Malformed, Records, Scalar, Shape, Source, json_text,
};
use crate::cause::excerpt;

const DEFAULT: &[u8] = b"DEFAULT";

/// All that is needed to read a body of rows without their statement.
///
/// It is stored in spill files as a part of [`Format`], so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The columns that a row's values are for, in order.
    names: Vec<String>,
    /// Whether a row is a JSON list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub json: bool,
    /// Whether the body is exactly one record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    one_record: bool,
}

/// Why a row cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValuesError {
    #[error("expected a row in round brackets")]
    Row,
    #[error("expected a row in square brackets")]
    JsonRow,
    #[error("the row does not have one value for each column")]
    Width,
}

impl Options {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, json: false, one_record: false }
    }
}

/// Makes a chunk of a body in JSONCompactEachRow, with or without a header.
pub fn of_json_lists(mut body: Vec<u8>, columns: ColumnNames) -> Result<Chunk, ChunkError> {
    let mut lists = serde_json::Deserializer::from_slice(&body).into_iter::<Vec<String>>();
    let mut take_list = || {
        let list = lists.next().and_then(Result::ok);
        list.ok_or_else(|| ChunkError::Unreadable("the header is not a list of strings".into()))
    };
    let names = match columns {
        ColumnNames::Given(names) => names,
        ColumnNames::Names => take_list()?,
        ColumnNames::NamesAndTypes => take_list().and_then(|names| take_list().and(Ok(names)))?,
    };
    let header_len = lists.byte_offset();
    let first_line =
        1 + memchr::memchr_iter(b'\n', body.drain(..header_len).as_slice()).count() as u64;
    let format = Format::Values(Options { json: true, ..Options::new(names) });
    Ok(Chunk { first_line, ..Chunk::new(body, format) })
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        ValuesReader {
            options: self,
            literal: Literal::new(body),
            span: 0..0,
            width: 0,
            keys_taken: 0,
            unfinished: None,
            scratch: Vec::new(),
            lines: Lines::new(body),
        }
    }

    fn is_one_record(&self) -> bool {
        self.one_record
    }

    fn is_text(&self) -> bool {
        true
    }
}

/// A position that a [`ValuesReader`] can come back to.
#[derive(Clone, Copy)]
struct ValuesMark {
    in_literal: LiteralPosition,
    keys_taken: usize,
}

/// Offers each row as a map from the columns' names to its values. A `DEFAULT` is left out of the
/// map.
struct ValuesReader<'a> {
    options: &'a Options,
    literal: Literal<&'a [u8]>,
    /// Where the current row lies in the body.
    span: Range<usize>,
    /// How many values the current row has.
    width: usize,
    /// How many of those values have been given their keys.
    keys_taken: usize,
    /// Why reading stopped before the end of the body, if it did.
    unfinished: Option<String>,
    scratch: Vec<u8>,
    lines: Lines<'a>,
}

impl ValuesReader<'_> {
    /// Whether the next value is the row itself, which has not been entered.
    fn is_at_row(&self) -> bool {
        self.literal.depth() == 0
    }

    /// Takes a value if it is the word DEFAULT.
    fn take_default(&mut self) -> bool {
        let word = self.literal.rest().get(..DEFAULT.len());
        let found = word.is_some_and(|word| word.eq_ignore_ascii_case(DEFAULT));
        if found {
            self.literal.advance(DEFAULT.len());
        }
        found
    }

    /// Passes over a row and counts its values.
    fn count_values(&mut self) -> Result<usize, Malformed> {
        match (self.options.json, self.literal.rest().first()) {
            (false, Some(b'(')) | (true, Some(b'[')) => {}
            (false, _) => return Err(ValuesError::Row.into()),
            (true, _) => return Err(ValuesError::JsonRow.into()),
        }
        let mut width = 0;
        self.literal.enter()?;
        while self.literal.next_item()? {
            if !self.take_default() {
                self.literal.skip()?;
            }
            width += 1;
        }
        Ok(width)
    }

    fn check_width(&self) -> Result<(), Malformed> {
        if self.width == self.options.names.len() { Ok(()) } else { Err(ValuesError::Width.into()) }
    }
}

impl Source for ValuesReader<'_> {
    type Mark = ValuesMark;

    fn shape(&mut self) -> Shape {
        if self.is_at_row() { Shape::Map } else { self.literal.shape() }
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.literal.scalar()
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        let mut text = Vec::new();
        json_text::write_unquoted(self, &mut text)?;
        self.scratch = text;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        if self.is_at_row() { Ok(()) } else { self.literal.skip() }
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        self.check_width()?;
        self.literal.enter()
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        self.literal.next_item()
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if self.literal.depth() > 1 {
            return self.literal.next_key();
        }
        while self.literal.next_item()? {
            let name = self.options.names.get(self.keys_taken).ok_or(ValuesError::Width)?;
            self.keys_taken += 1;
            if !self.take_default() {
                return Ok(Some(name.as_bytes()));
            }
        }
        Ok(None)
    }

    fn mark(&self) -> Self::Mark {
        ValuesMark { in_literal: self.literal.mark(), keys_taken: self.keys_taken }
    }

    fn rewind(&mut self, mark: Self::Mark) {
        self.literal.rewind(mark.in_literal);
        self.keys_taken = mark.keys_taken;
    }
}

impl Records for ValuesReader<'_> {
    fn begin(&mut self) -> bool {
        self.literal.seek(self.span.end);
        if (self.span.end > 0 || self.options.json) && self.literal.rest().starts_with(b",") {
            self.literal.advance(1);
        }
        if matches!(self.literal.rest().trim_ascii_end(), b"" | b";") {
            return false;
        }
        let start = self.literal.offset();
        match self.count_values() {
            Ok(width) => {
                self.span = start..self.literal.offset();
                self.width = width;
                self.keys_taken = 0;
                self.literal.seek(start);
                true
            }
            // The row may hold an expression, which could never be stored from a dead letter
            // either. So the whole body is refused, and the client hears of it.
            Err(malformed) => {
                let near = excerpt(self.literal.rest().trim_ascii_end());
                self.unfinished = Some(format!("cannot read the values at {near:?}: {malformed}"));
                false
            }
        }
    }

    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let is_utf8 = simdutf8::basic::from_utf8(&self.literal.text[self.span.clone()]).is_ok();
        let read = if is_utf8 { self.check_width().and(read) } else { Err(Malformed::NotUtf8) };
        (self.span.clone(), read)
    }

    fn unfinished(&self) -> Option<String> {
        self.unfinished.clone()
    }

    fn lines_before(&mut self, span: &Range<usize>) -> u64 {
        self.lines.before(span.start)
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let options = Options { one_record: true, ..self.options.clone() };
        Ok((Format::Values(options), self.literal.text[span].into()))
    }
}
