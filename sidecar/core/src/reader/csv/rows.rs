//! Offers rows as records, each a map from the header's names to its cells.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use foldhash::HashMap;

use super::split::{CsvCell, CsvRow, CsvSyntax, count_lines};
use super::{CsvError, Dialect, Options, numbers};
use crate::cause::{Cause, excerpt};
use crate::reader::literal::{Literal, LiteralPosition};
use crate::reader::{Format, Malformed, Records, Scalar, Shape, Source, Want, json_text};

pub struct CsvReader<'a> {
    body: &'a [u8],
    options: &'a Options,
    syntax: CsvSyntax,
    /// How many cells the header has, not counting the empty ones at its end.
    named_cells: usize,
    /// For each cell, the last one before it that has the same name. Empty if no name comes twice.
    namesakes: Vec<Option<usize>>,
    /// A cell of the current row that a column has taken, and that differs from its namesake.
    conflict: Option<usize>,
    empty_rows: usize,
    /// If true, no row needs a check of its own.
    body_is_utf8: bool,
    /// The offset of the current row.
    start: usize,
    row: CsvRow,
    position: CsvPosition,
    /// Reads the current cell as a list or a map, once a column has asked for one.
    container: Literal<Vec<u8>>,
    scratch: Vec<u8>,
    /// The offset up to which lines have been counted.
    counted_to: usize,
    /// How many lines end before `counted_to`.
    counted_lines: u64,
}

/// Where a [`CsvReader`] is within the current row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CsvPosition {
    /// The row has not been entered, so the next value is the row itself.
    Row,
    /// This many keys have been taken, and the next value is the last key's cell.
    Cell(usize),
    /// Like `Cell`, but the cell holds a list or a map, and is read through `container`.
    InCell(usize),
}

/// A position that a [`CsvReader`] can come back to.
#[derive(Clone, Copy)]
pub struct CsvMark {
    position: CsvPosition,
    in_container: LiteralPosition,
}

fn namesakes(names: &[String]) -> Vec<Option<usize>> {
    let mut last = HashMap::default();
    let namesake = |(index, name): (usize, &'_ String)| {
        last.insert(name.trim().to_owned(), index).filter(|_| !name.is_empty())
    };
    let namesakes: Vec<_> = names.iter().enumerate().map(namesake).collect();
    if namesakes.iter().any(Option::is_some) { namesakes } else { Vec::new() }
}

impl<'a> CsvReader<'a> {
    pub fn new(body: &'a [u8], options: &'a Options) -> Self {
        let last_named = options.names.iter().rposition(|name| !name.is_empty());
        Self {
            namesakes: namesakes(&options.names),
            conflict: None,
            empty_rows: 0,
            body,
            options,
            syntax: options.syntax(),
            named_cells: last_named.map_or(0, |last| last + 1),
            body_is_utf8: simdutf8::basic::from_utf8(body).is_ok(),
            start: 0,
            row: CsvRow::default(),
            position: CsvPosition::Row,
            container: Literal::default(),
            scratch: Vec::new(),
            counted_to: 0,
            counted_lines: 0,
        }
    }

    fn keys_taken(&self) -> usize {
        match self.position {
            CsvPosition::Row => 0,
            CsvPosition::Cell(keys) | CsvPosition::InCell(keys) => keys,
        }
    }

    fn is_in_cell(&self) -> bool {
        matches!(self.position, CsvPosition::InCell(_))
    }

    /// Whether the list or map in the current cell has been entered, and not yet left.
    fn is_in_container(&self) -> bool {
        self.is_in_cell() && self.container.depth() > 0
    }

    fn cell(&self) -> CsvCell {
        let cell = self.keys_taken().checked_sub(1).and_then(|index| self.row.cells.get(index));
        cell.cloned().unwrap_or_default()
    }

    /// The current cell as it was written, or `None` if it was quoted.
    fn unquoted_text(&self) -> Option<&'a [u8]> {
        let CsvCell { text, quoted } = self.cell();
        (!quoted).then(|| &self.body[text])
    }

    /// Notes that the current cell is being stored. One that is only skipped may differ from its
    /// namesake.
    #[inline(always)]
    fn note_taken(&mut self) {
        let index = self.keys_taken().wrapping_sub(1);
        let Some(&Some(namesake)) = self.namesakes.get(index) else { return };
        let text = |index: usize| self.row.cells.get(index).map(|it| &self.body[it.text.clone()]);
        if text(index) != text(namesake) {
            self.conflict.get_or_insert(index);
        }
    }

    fn is_null(&self) -> bool {
        match self.unquoted_text() {
            Some(b"") => self.syntax.dialect == Dialect::ClickHouseCsv,
            text => text == Some(b"\\N"),
        }
    }

    fn decoded(&mut self) -> Result<&[u8], CsvError> {
        // A spreadsheet quotes a cell that holds a comma, and a database writes quotes as they are,
        // so such a cell could come from either.
        if let (Dialect::Tsv, Some([b'"', text @ .., b'"'])) =
            (self.syntax.dialect, self.unquoted_text())
            && text.contains(&b',')
            && !text.contains(&b'"')
        {
            return Err(CsvError::MaybeQuoted);
        }
        Ok(self.syntax.decode(self.body, &self.cell(), &mut self.scratch))
    }

    /// Loads the current cell into `container`. Returns false if it is not a list or a map.
    fn open_container(&mut self) -> bool {
        let raw = self.unquoted_text().filter(|_| self.syntax.dialect.has_escapes());
        let decoded = self.syntax.decode(self.body, &self.cell(), &mut self.scratch);
        // In TSV, ClickHouse does not escape a literal again, but it does escape JSON.
        let is_sql = decoded.iter().find(|byte| b"'\"".contains(byte)) == Some(&b'\'');
        let readings = if is_sql { [raw, Some(decoded)] } else { [Some(decoded), raw] };
        readings.into_iter().flatten().any(|text| {
            text.clone_into(&mut self.container.text);
            self.container.is_one_container()
        })
    }

    /// What is wrong with the current row as a whole, if anything.
    fn row_error(&self) -> Option<CsvError> {
        let CsvRow { cells, count, broken, next, .. } = &self.row;
        let beyond = cells.get(self.named_cells..).unwrap_or_default();
        let fits = (self.named_cells..=self.options.names.len()).contains(count)
            && beyond.iter().all(|cell| self.body[cell.text.clone()].trim_ascii().is_empty());
        let has_leftover = self.options.one_record && *next != self.body.len();
        if *broken || has_leftover {
            Some(CsvError::Quote)
        } else {
            (!fits).then_some(CsvError::Cells)
        }
    }

    /// Whether the current row is a record, and if not, why.
    fn row_kind(&self) -> RowKind {
        let names = &self.options.names;
        let cells = &self.row.cells;
        let dialect = self.syntax.dialect;
        if self.row.end == self.start && names.len() > 1 {
            return RowKind::Filler;
        }
        if self.row.broken || dialect.is_exact() {
            return RowKind::Record;
        }
        let is_name = |(cell, name): (&CsvCell, &String)| {
            let text = &self.body[cell.text.clone()];
            // A quote after a byte-order mark has not opened its cell.
            match text.strip_prefix("\u{feff}".as_bytes()) {
                Some([b'"', text @ .., b'"'] | text) => text == name.as_bytes(),
                None => text == name.as_bytes(),
            }
        };
        // In a file of one column, `""` is an empty value and not a blank row.
        let is_one_quoted =
            matches!(cells[..], [CsvCell { quoted: true, .. }]) && self.named_cells == 1;
        // A database writes a row of empty strings in this way.
        let may_be_empty = !is_one_quoted && !dialect.has_only_escapes();
        if may_be_empty && self.row.filled_cells(self.body).next().is_none() {
            let is_row = cells.len() > 1 || names.len() == 1;
            return if is_row { RowKind::Empty } else { RowKind::Filler };
        }
        let repeats_header = self.named_cells > 1
            && cells.len() == names.len()
            && cells.iter().zip(names).all(is_name);
        if repeats_header { RowKind::Filler } else { RowKind::Record }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowKind {
    Record,
    /// All its cells are empty.
    Empty,
    /// A blank line, or the header again where files were joined.
    Filler,
}

impl Source for CsvReader<'_> {
    type Mark = CsvMark;

    fn shape(&mut self) -> Shape {
        match self.position {
            CsvPosition::Row => Shape::Map,
            CsvPosition::InCell(_) => self.container.shape(),
            CsvPosition::Cell(_) if self.is_null() => Shape::Null,
            CsvPosition::Cell(_) => Shape::Scalar,
        }
    }

    fn is_blank(&self) -> bool {
        let is_cell = matches!(self.position, CsvPosition::Cell(_));
        let may_be_null = self.syntax.dialect == Dialect::Csv && !self.options.marks_nulls;
        is_cell && may_be_null && self.unquoted_text() == Some(b"")
    }

    fn shape_for(&mut self, want: Want) -> Shape {
        self.note_taken();
        if let (Want::Container, CsvPosition::Cell(keys)) = (want, self.position)
            && self.open_container()
        {
            self.position = CsvPosition::InCell(keys);
        }
        self.shape()
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.note_taken();
        match self.position {
            CsvPosition::InCell(_) => self.container.scalar(),
            _ if self.is_null() => Ok(Scalar::Null),
            _ => Ok(Scalar::Text(self.decoded()?)),
        }
    }

    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        if self.is_in_cell() || self.is_null() || want == Want::Other {
            return self.scalar();
        }
        let options = self.options;
        let is_edited = !options.dialect.is_exact() && !options.dialect.has_only_escapes();
        if want == Want::Integer
            && is_edited
            && numbers::is_cut(self.body[self.cell().text].trim_ascii())
        {
            return Err(CsvError::MaybeCut.into());
        }
        if matches!(want, Want::Integer | Want::Float | Want::Decimal { .. })
            && !options.dialect.is_exact()
            && let text = self.body[self.cell().text].trim_ascii()
            && let Some(plain) = numbers::normalize(text, options, want == Want::Integer)?
        {
            self.scratch = plain.into_bytes();
            return Ok(Scalar::Text(&self.scratch));
        }
        Ok(Scalar::Text(self.decoded()?.trim_ascii()))
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        match self.position {
            CsvPosition::InCell(_) => self.container.text(),
            CsvPosition::Cell(_) if self.is_null() => Ok(b"null"),
            CsvPosition::Cell(_) => Ok(self.decoded()?),
            CsvPosition::Row => {
                let mut json = Vec::new();
                json_text::write(self, &mut json)?;
                self.scratch = json;
                Ok(&self.scratch)
            }
        }
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        if self.is_in_cell() { self.container.skip() } else { Ok(()) }
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        if self.is_in_cell() {
            return self.container.enter();
        }
        self.position = CsvPosition::Cell(0);
        self.row_error().map_or(Ok(()), |error| Err(error.into()))
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        if self.is_in_container() { self.container.next_item() } else { Ok(false) }
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if self.is_in_container() {
            return self.container.next_key();
        }
        for (index, name) in
            self.options.names[..self.named_cells].iter().enumerate().skip(self.keys_taken())
        {
            self.position = CsvPosition::Cell(index + 1);
            // A spreadsheet's empty column is no field.
            if !name.is_empty() || !self.cell().text.is_empty() {
                return Ok(Some(name.as_bytes()));
            }
        }
        Ok(None)
    }

    fn mark(&self) -> Self::Mark {
        CsvMark { position: self.position, in_container: self.container.mark() }
    }

    fn rewind(&mut self, CsvMark { position, in_container }: Self::Mark) {
        let other_cell = std::mem::replace(&mut self.position, position) != position;
        if other_cell && self.is_in_cell() {
            self.open_container();
        }
        self.container.rewind(in_container);
    }

    fn plain_text(&mut self) -> Option<&[u8]> {
        self.note_taken();
        let is_text =
            matches!(self.position, CsvPosition::Cell(_)) && !self.is_null() && !self.is_blank();
        is_text.then(|| self.decoded().ok())?
    }

    fn integer(&mut self) -> Option<i64> {
        str::from_utf8(self.plain_text()?).ok()?.parse().ok()
    }
}

impl Records for CsvReader<'_> {
    fn begin(&mut self) -> bool {
        while self.row.next < self.body.len() {
            self.start = self.row.next;
            self.position = CsvPosition::Row;
            self.syntax.split(self.body, self.start, &mut self.row);
            self.conflict = None;
            let kind = if self.options.one_record { RowKind::Record } else { self.row_kind() };
            self.empty_rows += usize::from(kind == RowKind::Empty);
            if kind == RowKind::Record {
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
        let mut read = self.row_error().map_or(read, |error| Err(error.into()));
        if let (Ok(()), Some(index)) = (read, self.conflict) {
            self.position = CsvPosition::Cell(index + 1);
            read = Err(CsvError::NamedTwice.into());
        }
        if self.options.one_record {
            self.row.end = self.body.len();
            self.row.next = self.body.len();
        }
        let span = self.start..self.row.end;
        if !self.body_is_utf8 && simdutf8::basic::from_utf8(&self.body[span.clone()]).is_err() {
            read = Err(Malformed::NotUtf8);
        }
        (span, read)
    }

    fn unfinished(&self) -> Option<String> {
        None
    }

    fn lines_before(&mut self, span: &Range<usize>) -> u64 {
        let passed = self.body.get(self.counted_to..span.start).unwrap_or_default();
        self.counted_to += passed.len();
        self.counted_lines += count_lines(passed);
        self.counted_lines
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let options = Options { one_record: true, ..self.options.clone() };
        Ok((Format::Csv(options), self.body[span].into()))
    }

    fn empty_rows(&self) -> usize {
        self.empty_rows
    }

    fn explain(&self, malformed: Malformed) -> Cause {
        let cause = Cause::new(malformed);
        match malformed {
            Malformed::Csv(CsvError::Cells) => {
                let found = self.row.count;
                let named_cells = self.named_cells;
                let separator = self.options.separator;
                let hint = format!("; quote a cell that holds {separator:?}");
                let hint = if found > named_cells { &hint } else { "" };
                Cause { detail: Some(format!("it has {found}, not {named_cells}{hint}")), ..cause }
            }
            Malformed::Csv(
                CsvError::MaybeGrouped
                | CsvError::MaybeQuoted
                | CsvError::MaybeCut
                | CsvError::NamedTwice,
            ) => Cause {
                column: self.options.names.get(self.keys_taken().saturating_sub(1)).cloned(),
                value: Some(format!("{:?}", excerpt(&self.body[self.cell().text]))),
                ..cause
            },
            _ => cause,
        }
    }
}
