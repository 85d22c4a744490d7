//! Rows as records, each a map from the header's names to its cells.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::split::{Cell, Row, Syntax, lines};
use super::{CsvError, Dialect, Options, numbers};
use crate::cause::{Cause, excerpt};
use crate::reader::literal::{self, Literal};
use crate::reader::{Format, Malformed, Records, Scalar, Shape, Source, Want, json_text};

pub struct Rows<'a> {
    body: &'a [u8],
    options: &'a Options,
    syntax: Syntax,
    /// The header's cells, without the empty ones that end it.
    named: usize,
    utf8: bool,
    start: usize,
    row: Row,
    at: At,
    /// The cell that holds a list or a map, once a column has asked for one.
    inner: Literal<Vec<u8>>,
    scratch: Vec<u8>,
    /// An offset, and the lines before it.
    counted: (usize, u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum At {
    Row,
    /// This many keys have been taken, and the last one's cell is the value.
    Cell(usize),
    /// The same, and the value is read through `inner`.
    Within(usize),
}

impl<'a> Rows<'a> {
    pub fn new(body: &'a [u8], options: &'a Options) -> Self {
        Self {
            body,
            options,
            syntax: options.syntax(),
            named: options.names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1),
            utf8: simdutf8::basic::from_utf8(body).is_ok(),
            start: 0,
            row: Row::default(),
            at: At::Row,
            inner: Literal::default(),
            scratch: Vec::new(),
            counted: (0, 0),
        }
    }

    fn keys_taken(&self) -> usize {
        match self.at {
            At::Row => 0,
            At::Cell(keys) | At::Within(keys) => keys,
        }
    }

    fn is_within(&self) -> bool {
        matches!(self.at, At::Within(_))
    }

    fn is_in_container(&self) -> bool {
        self.is_within() && self.inner.depth() > 0
    }

    fn cell(&self) -> Cell {
        let cell = self.keys_taken().checked_sub(1).and_then(|index| self.row.cells.get(index));
        cell.cloned().unwrap_or_default()
    }

    /// The cell as it was written, unless it was quoted.
    fn bare(&self) -> Option<&'a [u8]> {
        let Cell { text, quoted } = self.cell();
        (!quoted).then(|| &self.body[text])
    }

    fn is_null(&self) -> bool {
        match self.bare() {
            Some(b"") => self.syntax.dialect == Dialect::ClickHouseCsv,
            text => text == Some(b"\\N"),
        }
    }

    fn decoded(&mut self) -> Result<&[u8], CsvError> {
        // A spreadsheet quotes a cell for its comma, and a database writes quotes as they are.
        if let (Dialect::Tsv, Some([b'"', text @ .., b'"'])) = (self.syntax.dialect, self.bare())
            && text.contains(&b',')
            && !text.contains(&b'"')
        {
            return Err(CsvError::MaybeQuoted);
        }
        Ok(self.syntax.decode(self.body, &self.cell(), &mut self.scratch))
    }

    /// Opens the cell as a list or map, if it is one.
    fn open_inner(&mut self) -> bool {
        let bare = self.bare().filter(|_| self.syntax.dialect.has_escapes());
        let decoded = self.syntax.decode(self.body, &self.cell(), &mut self.scratch);
        // In TSV, ClickHouse does not escape a literal again, but it does escape JSON.
        let is_sql = decoded.iter().find(|byte| b"'\"".contains(byte)) == Some(&b'\'');
        let readings = if is_sql { [bare, Some(decoded)] } else { [Some(decoded), bare] };
        readings.into_iter().flatten().any(|text| {
            text.clone_into(&mut self.inner.text);
            self.inner.is_one_container()
        })
    }

    fn fault(&self) -> Option<CsvError> {
        let Row { cells, count, broken, next, .. } = &self.row;
        let beyond = cells.get(self.named..).unwrap_or_default();
        let fits = (self.named..=self.options.names.len()).contains(count)
            && beyond.iter().all(|cell| self.body[cell.text.clone()].trim_ascii().is_empty());
        let whole = !self.options.one_record || *next == self.body.len();
        if *broken || !whole { Some(CsvError::Quote) } else { (!fits).then_some(CsvError::Cells) }
    }

    /// A blank row, or the header again where files were joined.
    fn is_no_record(&self) -> bool {
        let (names, cells) = (&self.options.names, &self.row.cells);
        let is_empty = self.row.end == self.start;
        if self.row.broken || self.syntax.dialect.is_exact() {
            return is_empty && names.len() > 1;
        }
        let is_name = |(cell, name): (&Cell, &String)| {
            let text = &self.body[cell.text.clone()];
            // A quote after a byte-order mark has not opened its cell.
            match text.strip_prefix("\u{feff}".as_bytes()) {
                Some([b'"', text @ .., b'"'] | text) => text == name.as_bytes(),
                None => text == name.as_bytes(),
            }
        };
        let is_one_quoted = matches!(cells[..], [Cell { quoted: true, .. }]) && self.named == 1;
        (self.row.filled(self.body).next().is_none() && !is_one_quoted)
            || (self.named > 1
                && cells.len() == names.len()
                && cells.iter().zip(names).all(is_name))
    }
}

impl Source for Rows<'_> {
    type Mark = (At, literal::LiteralPosition);

    fn shape(&mut self) -> Shape {
        match self.at {
            At::Row => Shape::Map,
            At::Within(_) => self.inner.shape(),
            At::Cell(_) if self.is_null() => Shape::Null,
            At::Cell(_) => Shape::Scalar,
        }
    }

    fn shape_for(&mut self, want: Want) -> Shape {
        if let (Want::Container, At::Cell(keys)) = (want, self.at)
            && self.open_inner()
        {
            self.at = At::Within(keys);
        }
        self.shape()
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        match self.at {
            At::Within(_) => self.inner.scalar(),
            _ if self.is_null() => Ok(Scalar::Null),
            _ => Ok(Scalar::Text(self.decoded()?)),
        }
    }

    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        if self.is_within() || self.is_null() || want == Want::Other {
            return self.scalar();
        }
        let options = self.options;
        if matches!(want, Want::Integer | Want::Float | Want::Decimal { .. })
            && !options.dialect.is_exact()
            && let text = self.body[self.cell().text].trim_ascii()
            && let Some(plain) = numbers::plain(text, options, want == Want::Integer)?
        {
            self.scratch = plain.into_bytes();
            return Ok(Scalar::Text(&self.scratch));
        }
        Ok(Scalar::Text(self.decoded()?.trim_ascii()))
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        match self.at {
            At::Within(_) => self.inner.text(),
            At::Cell(_) if self.is_null() => Ok(b"null"),
            At::Cell(_) => Ok(self.decoded()?),
            At::Row => {
                let mut json = Vec::new();
                json_text::write(self, &mut json)?;
                self.scratch = json;
                Ok(&self.scratch)
            }
        }
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        if self.is_within() { self.inner.skip() } else { Ok(()) }
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        if self.is_within() {
            return self.inner.enter();
        }
        self.at = At::Cell(0);
        self.fault().map_or(Ok(()), |fault| Err(fault.into()))
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        if self.is_in_container() { self.inner.next_item() } else { Ok(false) }
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if self.is_in_container() {
            return self.inner.next_key();
        }
        for (index, name) in
            self.options.names[..self.named].iter().enumerate().skip(self.keys_taken())
        {
            self.at = At::Cell(index + 1);
            // A spreadsheet's empty column is no field.
            if !name.is_empty() || !self.cell().text.is_empty() {
                return Ok(Some(name.as_bytes()));
            }
        }
        Ok(None)
    }

    fn mark(&self) -> Self::Mark {
        (self.at, self.inner.mark())
    }

    fn rewind(&mut self, (at, place): Self::Mark) {
        let other_cell = std::mem::replace(&mut self.at, at) != at;
        if other_cell && self.is_within() {
            self.open_inner();
        }
        self.inner.rewind(place);
    }

    fn plain_text(&mut self) -> Option<&[u8]> {
        let is_text = matches!(self.at, At::Cell(_)) && !self.is_null();
        is_text.then(|| self.decoded().ok())?
    }

    fn integer(&mut self) -> Option<i64> {
        str::from_utf8(self.plain_text()?).ok()?.parse().ok()
    }
}

impl Records for Rows<'_> {
    fn begin(&mut self) -> bool {
        while self.row.next < self.body.len() {
            (self.start, self.at) = (self.row.next, At::Row);
            self.syntax.split(self.body, self.start, &mut self.row);
            if self.options.one_record || !self.is_no_record() {
                if self.options.spaced {
                    self.row.trim_starts(self.body);
                }
                return true;
            }
        }
        // A dead letter may be an empty line.
        let empty_letter = self.options.one_record && self.row.count == 0;
        if empty_letter {
            self.syntax.split(self.body, 0, &mut self.row);
        }
        empty_letter
    }

    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let mut read = self.fault().map_or(read, |fault| Err(fault.into()));
        if self.options.one_record {
            (self.row.end, self.row.next) = (self.body.len(), self.body.len());
        }
        let span = self.start..self.row.end;
        if !self.utf8 && simdutf8::basic::from_utf8(&self.body[span.clone()]).is_err() {
            read = Err(Malformed::NotUtf8);
        }
        (span, read)
    }

    fn unfinished(&self) -> Option<String> {
        None
    }

    fn lines_before(&mut self, span: &Range<usize>) -> u64 {
        let (offset, before) = self.counted;
        let passed = self.body.get(offset..span.start).unwrap_or_default();
        self.counted = (offset + passed.len(), before + lines(passed));
        self.counted.1
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let options = Options { one_record: true, ..self.options.clone() };
        Ok((Format::Csv(options), self.body[span].into()))
    }

    fn explain(&self, malformed: Malformed) -> Cause {
        let cause = Cause::new(malformed);
        match malformed {
            Malformed::Csv(CsvError::Cells) => {
                let (found, named, separator) =
                    (self.row.count, self.named, self.options.separator);
                let hint = format!("; quote a cell that holds {separator:?}");
                let hint = if found > named { &hint } else { "" };
                Cause { detail: Some(format!("it has {found}, not {named}{hint}")), ..cause }
            }
            Malformed::Csv(CsvError::MaybeGrouped | CsvError::MaybeQuoted) => Cause {
                column: self.options.names.get(self.keys_taken().saturating_sub(1)).cloned(),
                value: Some(format!("{:?}", excerpt(&self.body[self.cell().text]))),
                ..cause
            },
            _ => cause,
        }
    }
}
