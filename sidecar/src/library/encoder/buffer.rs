//! Holds the rows of one chunk, and turns them into a frame.

use chsink_core::encoder::{Column, FillError, Plan, UNEVEN, put_header};
use chsink_core::reader::Framing;
use chsink_core::reader::json::JsonReader;
use chsink_core::schema::ColumnKind;
use chsink_core::schema::varint::{put_text, put_varint};
use serde::Serialize;

use super::WireFormat;
use super::direct::{StructWriter, ValueWriter};
use super::row::{CellVisitor, FieldOrderCheck};
use crate::library::json;
use crate::library::walk::{ValueVisitor, WalkError, WalkResult};

pub struct FrameBuffer {
    pub plan: Plan,
    format: WireFormat,
    /// For Native, the chunk's rows. For RowBinary the columns stay empty, except that the slow
    /// path puts each value in its column before moving it to `body`.
    columns: Vec<Column>,
    /// For RowBinary, the header and the chunk's rows. For Native it stays empty.
    body: Vec<u8>,
    pub rows: usize,
    /// For each column that is an array of a Nested column, its length in the current row. `None`
    /// for every other column.
    nested_lens: Vec<Option<usize>>,
    /// Whether the current row has given any column a value. Only the slow path sets this.
    row_has_value: bool,
    /// Scratch space for the JSON of one value on the slow path.
    json: Vec<u8>,
}

impl FrameBuffer {
    pub fn new(plan: Plan, format: WireFormat) -> Self {
        let columns: Vec<_> = plan.columns().iter().map(|column| column.empty.clone()).collect();
        let mut nested_lens = vec![None; columns.len()];
        for &index in plan.nests().iter().flatten() {
            nested_lens[index] = Some(0);
        }
        let mut buffer = Self {
            plan,
            format,
            columns,
            body: Vec::new(),
            rows: 0,
            nested_lens,
            row_has_value: false,
            json: Vec::new(),
        };
        buffer.begin_chunk();
        buffer
    }

    /// Adds all of a row, or nothing.
    #[inline]
    pub fn push<T: Serialize + ?Sized>(&mut self, names: &[String], row: &T) -> WalkResult {
        let start = self.body.len();
        let columns = &mut self.columns[..];
        let body = &mut self.body;
        // The fast path's count is not used: the row is counted below, whichever path takes it.
        let rows = &mut 0;
        let fast_path = match self.format {
            // Only the slow path compares the lengths of a Nested column's arrays.
            _ if !self.plan.nests().is_empty() => Err(WalkError::Unhandled),
            WireFormat::RowBinary => StructWriter::<true> { names, columns, rows, body }.visit(row),
            WireFormat::Native => StructWriter::<false> { names, columns, rows, body }.visit(row),
        };
        if fast_path.is_err() {
            self.push_by_field(names, row, start)?;
        }
        self.rows += 1;
        Ok(())
    }

    /// The slow path: adds a row that the fast path gave up on, or says what is wrong with the row.
    /// `start` is the length that `body` had before the row.
    #[inline(never)]
    fn push_by_field<T: Serialize + ?Sized>(
        &mut self,
        names: &[String],
        row: &T,
        start: usize,
    ) -> WalkResult {
        self.undo_row(start);
        self.row_has_value = false;
        let pushed =
            FieldOrderCheck::new(names, self).visit(row).and_then(|()| self.check_whole_row(names));
        pushed.inspect_err(|_| self.undo_row(start))
    }

    fn undo_row(&mut self, start: usize) {
        self.body.truncate(start);
        for index in 0..self.columns.len() {
            self.undo_column(index);
        }
    }

    /// Checks the rules that span the columns of the current row.
    fn check_whole_row(&self, names: &[String]) -> WalkResult {
        if !self.row_has_value {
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

    /// The number of finished rows that each of `columns` holds.
    fn rows_in_columns(&self) -> usize {
        if self.format == WireFormat::Native { self.rows } else { 0 }
    }

    /// Removes whatever the current row has put in one column.
    fn undo_column(&mut self, index: usize) {
        let finished_rows = self.rows_in_columns();
        self.columns[index].truncate(finished_rows);
    }

    /// Writes a value as JSON and has its column read that. The writer's rows go the same way, so
    /// the same value rules apply to both.
    #[inline(never)]
    fn fill_through_json<T: Serialize + ?Sized>(&mut self, index: usize, value: &T) -> WalkResult {
        self.json.clear();
        json::write(value, &mut self.json)?;
        let mut source = JsonReader::new(&self.json, Framing::OneByteLine);
        match self.columns[index].read(&mut source) {
            Ok(true) if self.columns[index].has_extra_fields() => {
                Err(WalkError::bad("it has a field that the Tuple has no element for"))
            }
            Ok(true) => {
                self.row_has_value = true;
                self.finish_value(index);
                Ok(())
            }
            // The value is a null that the column cannot hold.
            Ok(false) => self.absent(index),
            Err(FillError::Malformed(malformed)) => Err(WalkError::bad(malformed)),
            Err(FillError::Unfit(cause)) => Err(WalkError::BadValue(cause)),
        }
    }

    /// Runs after a column has taken a value. Notes the length of a Nested column's array, and for
    /// RowBinary moves the value from the column to `body`.
    fn finish_value(&mut self, index: usize) {
        let row = self.rows_in_columns();
        let column = &mut self.columns[index];
        if let (Some(len), Column::Array { ends, .. }) = (&mut self.nested_lens[index], &*column) {
            *len = ends.span(row..row + 1).len();
        }
        if self.format == WireFormat::RowBinary {
            column.write_row(0, &mut self.body);
            column.truncate(0);
        }
    }

    /// Forgets the rows, and writes the header of `RowBinaryWithNamesAndTypes` if that is the format.
    fn begin_chunk(&mut self) {
        self.rows = 0;
        if self.format == WireFormat::RowBinary {
            let columns = self.plan.columns().iter().map(|column| &column.table_column);
            put_header(columns, &mut self.body);
        }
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
        // For RowBinary this allocation becomes the next `body`, which may be a little larger than
        // the current one.
        let mut frame = Vec::with_capacity(self.bytes() + self.bytes() / 8);
        match self.format {
            WireFormat::RowBinary => std::mem::swap(&mut frame, &mut self.body),
            WireFormat::Native => {
                put_varint(&mut frame, self.columns.len());
                put_varint(&mut frame, self.rows);
                for (planned, column) in self.plan.columns().iter().zip(&mut self.columns) {
                    put_text(&mut frame, &planned.table_column.name);
                    put_text(&mut frame, planned.native.to_string());
                    // This fails only for a type that `Encoder::new` refuses.
                    let _ = column.write_native(&planned.native, 0..self.rows, &mut frame);
                    column.truncate(0);
                }
            }
        }
        self.begin_chunk();
        frame
    }
}

impl CellVisitor for FrameBuffer {
    fn value<T: Serialize + ?Sized>(&mut self, index: usize, value: &T) -> WalkResult {
        // The value goes into its column in either format, and `finish_value` takes it from there.
        let direct =
            ValueWriter::<false> { column: &mut self.columns[index], body: &mut self.body };
        if direct.visit(value).is_err() {
            self.undo_column(index);
            return self.fill_through_json(index, value);
        }
        self.row_has_value = true;
        self.finish_value(index);
        Ok(())
    }

    fn absent(&mut self, index: usize) -> WalkResult {
        if self.plan.columns()[index].table_column.kind == ColumnKind::Defaulted {
            return Err(WalkError::bad(
                "it has no value, and a frame cannot ask for its DEFAULT; give one, or leave the \
                 column out with Schema::select",
            ));
        }
        self.columns[index].push_defaults(1);
        self.finish_value(index);
        Ok(())
    }
}
