//! The hot path alone, for the benchmarks. Not part of the library's interface.

use std::sync::Arc;

use crate::encoder::{Block, Input, Insert, Limits, Plan, RowDefaults};
use crate::reader::Format;
use crate::schema::Schema;

/// Turns JSON into Native blocks as a pipeline thread does.
pub struct JsonToNative(Block);

impl JsonToNative {
    /// For a table with these column names and types.
    pub fn new(columns: &[(&str, &str)]) -> anyhow::Result<Self> {
        let plan = Plan::compile(&Default::default(), &Schema::of(columns))?;
        Ok(Self(Block::new(Arc::new(plan))))
    }

    /// Appends one block to `native`, and returns its rows. A rejected row is an error.
    pub fn encode(&mut self, json: &[u8], native: &mut Vec<u8>) -> anyhow::Result<usize> {
        let block = &mut self.0;
        block.clear();
        let input = Input {
            body: json,
            format: &Format::JSON,
            received_at: 0,
            first_record: 0,
            first_line: 1,
        };
        if let Some(rejected) = block.read(input, Limits::NONE, |_| true)?.rejected.first() {
            anyhow::bail!("line {}: {}", rejected.line, rejected.cause);
        }
        block.finish();
        Insert::new(block, 0..block.rows(), RowDefaults::Typed).write(native)?;
        Ok(block.rows())
    }
}
