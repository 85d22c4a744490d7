//! Converts Native blocks to RowBinary rows.

mod column;
mod parse;

use column::{NativeColumn, RowBinaryOutput};

use super::input::BinaryInput;
use super::types::BinaryTypes;
use super::{BinaryError, MAX_HEADER_BYTES, NameAndType};

// One byte of a block can stand for a long value of a dictionary, so rows can be far larger than
// their body. These limits bound that.

/// The repeated bytes that any body may add to its rows.
const REPEAT_BYTES: usize = 256 << 20;
/// The repeated bytes that each byte of the body allows on top of that.
const REPEAT_BYTES_PER_BODY_BYTE: usize = 8;
/// How much larger than the whole body one row may grow by repeating bytes.
const REPEAT_BYTES_PER_ROW: usize = 16 << 20;

pub struct NativeBlocks<'a> {
    input: BinaryInput<'a>,
    /// The names and types of the block that is being read.
    pub header: Vec<NameAndType>,
    columns: Vec<NativeColumn<'a>>,
    rows_left: usize,
    /// How many more bytes may be repeated.
    repeat_budget: usize,
    max_row_bytes: usize,
}

impl<'a> NativeBlocks<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self {
            input: BinaryInput(body),
            header: Vec::new(),
            columns: Vec::new(),
            rows_left: 0,
            repeat_budget: REPEAT_BYTES
                .saturating_add(body.len().saturating_mul(REPEAT_BYTES_PER_BODY_BYTE)),
            max_row_bytes: REPEAT_BYTES_PER_ROW + body.len(),
        }
    }

    /// Replaces `row` with the next row, and makes the row type in `types` match it. Returns false
    /// after the last row.
    pub fn next_row(
        &mut self,
        types: &mut BinaryTypes,
        row: &mut Vec<u8>,
    ) -> Result<bool, BinaryError> {
        while self.rows_left == 0 {
            if self.input.0.is_empty() {
                return Ok(false);
            }
            self.read_block(types)?;
        }
        self.rows_left -= 1;
        row.clear();
        let mut out = RowBinaryOutput {
            row,
            repeat_budget: &mut self.repeat_budget,
            max_row_bytes: self.max_row_bytes,
        };
        for column in &mut self.columns {
            column.write_next(&mut out)?;
        }
        Ok(true)
    }

    fn read_block(&mut self, types: &mut BinaryTypes) -> Result<(), BinaryError> {
        let column_count = self.input.column_count()?;
        let rows = self.input.count()?;
        if column_count == 0 && rows > 0 {
            return Err(BinaryError::Header);
        }
        self.header.clear();
        self.columns.clear();
        let mut parser =
            parse::NativeParser { input: &mut self.input, types, budget: MAX_HEADER_BYTES };
        for _ in 0..column_count {
            let name = parser.text()?;
            let type_name = parser.text()?;
            let id = parser.types.id_of_name(&type_name);
            self.header.push((name, type_name));
            // A block without rows has no bytes for its columns, so their types need not be
            // readable.
            if rows > 0 {
                self.columns.push(parser.column(id?, rows)?);
            }
        }
        self.rows_left = rows;
        if rows > 0 { types.set_row(&self.header) } else { Ok(()) }
    }
}
