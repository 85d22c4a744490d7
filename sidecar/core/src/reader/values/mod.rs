//! The rows of `INSERT ... VALUES`, which must be literals.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::literal::{self, Literal};
use super::{Format, Layout, Lines, Malformed, Records, Scalar, Shape, Source, json_text};
use crate::cause::excerpt;

const DEFAULT: &[u8] = b"DEFAULT";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The columns of each row's values.
    names: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    one_record: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValuesError {
    #[error("expected a row in round brackets")]
    Row,
    #[error("the row does not have one value for each column")]
    Width,
}

impl Options {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, one_record: false }
    }
}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        Rows {
            options: self,
            literal: Literal::new(body),
            span: 0..0,
            width: 0,
            keys: 0,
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

struct Rows<'a> {
    options: &'a Options,
    literal: Literal<&'a [u8]>,
    span: Range<usize>,
    /// How many values the row has, and how many have been given their keys.
    width: usize,
    keys: usize,
    unfinished: Option<String>,
    scratch: Vec<u8>,
    lines: Lines<'a>,
}

impl Rows<'_> {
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
    fn measure(&mut self) -> Result<usize, Malformed> {
        if !self.literal.rest().starts_with(b"(") {
            return Err(ValuesError::Row.into());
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

    fn fault(&self) -> Result<(), Malformed> {
        if self.width == self.options.names.len() { Ok(()) } else { Err(ValuesError::Width.into()) }
    }
}

impl Source for Rows<'_> {
    type Mark = (literal::LiteralPosition, usize);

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
        self.fault()?;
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
            let name = self.options.names.get(self.keys).ok_or(ValuesError::Width)?;
            self.keys += 1;
            if !self.take_default() {
                return Ok(Some(name.as_bytes()));
            }
        }
        Ok(None)
    }

    fn mark(&self) -> Self::Mark {
        (self.literal.mark(), self.keys)
    }

    fn rewind(&mut self, (place, keys): Self::Mark) {
        self.literal.rewind(place);
        self.keys = keys;
    }
}

impl Records for Rows<'_> {
    fn begin(&mut self) -> bool {
        self.literal.seek(self.span.end);
        if self.span.end > 0 && self.literal.rest().starts_with(b",") {
            self.literal.advance(1);
        }
        if matches!(self.literal.rest().trim_ascii_end(), b"" | b";") {
            return false;
        }
        let start = self.literal.offset();
        match self.measure() {
            Ok(width) => {
                (self.span, self.width, self.keys) = (start..self.literal.offset(), width, 0);
                self.literal.seek(start);
                true
            }
            // No replay could store an expression, so the client must hear of it.
            Err(malformed) => {
                let near = excerpt(self.literal.rest().trim_ascii_end());
                self.unfinished = Some(format!("cannot read the values at {near:?}: {malformed}"));
                false
            }
        }
    }

    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let is_utf8 = simdutf8::basic::from_utf8(&self.literal.text[self.span.clone()]).is_ok();
        (self.span.clone(), if is_utf8 { self.fault().and(read) } else { Err(Malformed::NotUtf8) })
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
