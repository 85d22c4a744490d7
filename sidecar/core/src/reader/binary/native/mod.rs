//! Native blocks as RowBinary rows.

mod column;
mod parse;

use column::{Column, Output};

use super::input::Input;
use super::nodes::Nodes;
use super::{BinaryError, MOST_HEADER_BYTES};

/// One byte of a block can stand for a long value of a dictionary. Rows may outgrow their body by
/// this much, and by some multiple of it; one row by less.
const SPARE_BYTES: usize = 256 << 20;
const SPARE_PER_BYTE: usize = 8;
const SPARE_ROW_BYTES: usize = 16 << 20;

pub struct Blocks<'a> {
    input: Input<'a>,
    /// The names and types of the block that is being read.
    pub header: Vec<super::Column>,
    columns: Vec<Column<'a>>,
    rows_left: usize,
    spare: usize,
    longest_row: usize,
}

impl<'a> Blocks<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self {
            input: Input(body),
            header: Vec::new(),
            columns: Vec::new(),
            rows_left: 0,
            spare: SPARE_BYTES.saturating_add(body.len().saturating_mul(SPARE_PER_BYTE)),
            longest_row: SPARE_ROW_BYTES + body.len(),
        }
    }

    /// Replaces `row` with the next one, whose columns `nodes` then has. False after the last.
    pub fn next_row(&mut self, nodes: &mut Nodes, row: &mut Vec<u8>) -> Result<bool, BinaryError> {
        while self.rows_left == 0 {
            if self.input.0.is_empty() {
                return Ok(false);
            }
            self.read_block(nodes)?;
        }
        self.rows_left -= 1;
        row.clear();
        let mut out = Output { row, spare: &mut self.spare, longest_row: self.longest_row };
        self.columns.iter_mut().try_for_each(|column| column.write_next(&mut out))?;
        Ok(true)
    }

    fn read_block(&mut self, nodes: &mut Nodes) -> Result<(), BinaryError> {
        let (count, rows) = (self.input.column_count()?, self.input.count()?);
        if count == 0 && rows > 0 {
            return Err(BinaryError::Header);
        }
        self.header.clear();
        self.columns.clear();
        let mut parser = parse::Parser { input: &mut self.input, nodes, budget: MOST_HEADER_BYTES };
        for _ in 0..count {
            let (name, of) = (parser.text()?, parser.text()?);
            let id = parser.nodes.named(&of);
            self.header.push((name, of));
            // A block of no rows has no bytes for them.
            if rows > 0 {
                self.columns.push(parser.column(id?, rows)?);
            }
        }
        self.rows_left = rows;
        if rows > 0 { nodes.set_row(&self.header) } else { Ok(()) }
    }
}
