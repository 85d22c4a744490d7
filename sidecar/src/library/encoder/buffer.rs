//! The rows of one chunk, and the frame that they become.

use chsink_core::encoder::{Column, FillError, Plan, UNEVEN};
use chsink_core::reader::Framing;
use chsink_core::schema::ColumnKind;
use chsink_core::schema::varint::{put_text, put_varint};
use serde::Serialize;

use super::WireFormat;
use super::direct::{Direct, Record};
use super::row::{Cells, Row};
use crate::library::json;
use crate::library::walk::{Place, WalkError, Walked};

pub struct Buffer {
    pub plan: Plan,
    format: WireFormat,
    /// Native keeps the rows here. RowBinary only passes its unusual rows through.
    columns: Vec<Column>,
    /// RowBinary's header and rows.
    body: Vec<u8>,
    pub rows: usize,
    /// For each array of a Nested column, the length that the row in hand gave it.
    nested_lens: Vec<Option<usize>>,
    /// Whether the row in hand has filled a column.
    filled: bool,
    /// An unusual value, on its way to a column.
    json: Vec<u8>,
}

impl Buffer {
    pub fn new(plan: Plan, format: WireFormat) -> Self {
        let columns: Vec<_> = plan.columns().iter().map(|column| column.empty.clone()).collect();
        let mut nested_lens = vec![None; columns.len()];
        plan.nests().iter().flatten().for_each(|&column| nested_lens[column] = Some(0));
        let (body, json) = Default::default();
        Self { plan, format, columns, body, rows: 0, nested_lens, filled: false, json }
    }

    /// Adds all of a row, or nothing.
    #[inline]
    pub fn push<T: Serialize + ?Sized>(&mut self, names: &[String], row: &T) -> Walked {
        if self.body.is_empty() && self.format == WireFormat::RowBinary {
            self.write_header();
        }
        let start = self.body.len();
        let (columns, rows, body) = (&mut self.columns[..], &mut 0, &mut self.body);
        let usual = match self.format {
            _ if !self.plan.nests().is_empty() => Err(WalkError::Unusual),
            WireFormat::RowBinary => Record::<true> { names, columns, rows, row: body }.take(row),
            WireFormat::Native => Record::<false> { names, columns, rows, row: body }.take(row),
        };
        if usual.is_err() {
            self.push_by_field(names, row, start)?;
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes a row that is not a plain struct of usual values, or says what is wrong with it.
    #[inline(never)]
    fn push_by_field<T: Serialize + ?Sized>(
        &mut self,
        names: &[String],
        row: &T,
        start: usize,
    ) -> Walked {
        self.undo_row(start);
        self.filled = false;
        let pushed = Row::new(names, self).take(row).and_then(|()| self.check_whole(names));
        pushed.inspect_err(|_| self.undo_row(start))
    }

    fn undo_row(&mut self, start: usize) {
        self.body.truncate(start);
        (0..self.columns.len()).for_each(|column| self.undo(column));
    }

    fn check_whole(&self, names: &[String]) -> Walked {
        if !self.filled {
            return Err(WalkError::bad("the record fills no column"));
        }
        for nest in self.plan.nests() {
            let differs = |pair: &&[usize]| self.nested_lens[pair[0]] != self.nested_lens[pair[1]];
            if let Some(pair) = nest.windows(2).find(differs) {
                return Err(WalkError::bad(UNEVEN).in_column(&names[pair[1]]));
            }
        }
        Ok(())
    }

    /// The rows that each column keeps.
    fn kept(&self) -> usize {
        if self.format == WireFormat::Native { self.rows } else { 0 }
    }

    fn undo(&mut self, column: usize) {
        let kept = self.kept();
        self.columns[column].truncate(kept);
    }

    /// Gives a value to its column's own rules, by the same road as the writer does.
    #[inline(never)]
    fn read<T: Serialize + ?Sized>(&mut self, column: usize, value: &T) -> Walked {
        self.json.clear();
        json::write(value, &mut self.json)?;
        let mut source =
            chsink_core::reader::json::JsonReader::new(&self.json, Framing::OneByteLine);
        match self.columns[column].read(&mut source) {
            Ok(true) if self.columns[column].has_extra_fields() => {
                Err(WalkError::bad("it has a field that the Tuple has no element for"))
            }
            Ok(true) => {
                self.filled = true;
                self.pass_on(column);
                Ok(())
            }
            Ok(false) => self.absent(column),
            Err(FillError::Malformed(malformed)) => Err(WalkError::bad(malformed)),
            Err(FillError::Unfit(cause)) => Err(WalkError::Bad(cause)),
        }
    }

    /// Finishes with the value that a column has just taken.
    fn pass_on(&mut self, index: usize) {
        let (row, column) = (self.kept(), &mut self.columns[index]);
        if let (Some(len), Column::Array { ends, .. }) = (&mut self.nested_lens[index], &*column) {
            *len = ends.span(row..row + 1).len();
        }
        if self.format == WireFormat::RowBinary {
            column.write_row(0, &mut self.body);
            column.truncate(0);
        }
    }

    fn write_header(&mut self) {
        let columns = || self.plan.columns().iter().map(|column| &column.live);
        put_varint(&mut self.body, self.columns.len());
        columns().for_each(|column| put_text(&mut self.body, &column.name));
        columns().for_each(|column| put_text(&mut self.body, &column.type_name));
    }

    pub fn bytes(&self) -> usize {
        match self.format {
            _ if self.rows == 0 => 0,
            WireFormat::RowBinary => self.body.len(),
            WireFormat::Native => self.columns.iter().map(|column| column.memory(0)).sum(),
        }
    }

    /// Takes the rows as a frame.
    pub fn finish(&mut self) -> Vec<u8> {
        // RowBinary's next frame is written here, and may be a little larger than this one.
        let mut frame = Vec::with_capacity(self.bytes() + self.bytes() / 8);
        match self.format {
            WireFormat::RowBinary => std::mem::swap(&mut frame, &mut self.body),
            WireFormat::Native => {
                put_varint(&mut frame, self.columns.len());
                put_varint(&mut frame, self.rows);
                for (planned, column) in self.plan.columns().iter().zip(&mut self.columns) {
                    put_text(&mut frame, &planned.live.name);
                    put_text(&mut frame, planned.plain.to_string());
                    // It fails only for a type that the encoder was not made with.
                    let _ = column.write_native(0..self.rows, &mut frame);
                    column.truncate(0);
                }
            }
        }
        self.rows = 0;
        frame
    }
}

impl Cells for Buffer {
    fn value<T: Serialize + ?Sized>(&mut self, index: usize, value: &T) -> Walked {
        let (column, row) = (&mut self.columns[index], &mut self.body);
        if (Direct::<false> { column, row }).take(value).is_err() {
            self.undo(index);
            return self.read(index, value);
        }
        self.filled = true;
        self.pass_on(index);
        Ok(())
    }

    fn absent(&mut self, column: usize) -> Walked {
        if self.plan.columns()[column].live.kind == ColumnKind::Defaulted {
            return Err(WalkError::bad(
                "it has no value, and a frame cannot ask for its DEFAULT; give one, or leave the \
                 column out with Schema::select",
            ));
        }
        self.columns[column].push_defaults(1);
        self.pass_on(column);
        Ok(())
    }
}
