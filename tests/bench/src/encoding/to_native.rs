//! chsink's hot path alone: a reader and the encoder.

use std::sync::Arc;

use chsink_core::encoder::{Block, BlockInput, InsertWriter, Plan, ReadLimits, RowDefaults};
use chsink_core::reader::{ChunkLimits, InputFormat};
use chsink_core::schema::TableSchema;

/// Turns requests into Native blocks as the sidecar does.
pub struct ToNative {
    input_format: InputFormat,
    chunk_limits: ChunkLimits,
    block: Block,
}

impl ToNative {
    /// Makes an encoder for a format as `--format` names it, and a table with these column names
    /// and types.
    pub fn new(format: &str, columns: &[(&str, &str)]) -> anyhow::Result<Self> {
        let plan = Plan::compile(&Default::default(), &TableSchema::of(columns))?;
        let chunk_limits = ChunkLimits::of(&Default::default());
        Ok(Self { input_format: format.parse()?, chunk_limits, block: Block::new(Arc::new(plan)) })
    }

    /// Appends one block to `native`. A rejected row is an error.
    pub fn encode(&mut self, request: &mut Vec<u8>, native: &mut Vec<u8>) -> anyhow::Result<()> {
        // A reader owns its request, which is given back so that no round has to copy it.
        let chunk = self.input_format.whole(std::mem::take(request), &self.chunk_limits)?;
        *request = chunk.body;
        let block = &mut self.block;
        block.clear();
        let input = BlockInput::new(request, &chunk.format);
        if let Some(rejected) = block.read(input, ReadLimits::NONE, |_| true)?.rejected.first() {
            anyhow::bail!("line {}: {}", rejected.line, rejected.cause);
        }
        block.finish();
        InsertWriter::new(block, 0..block.rows(), RowDefaults::Typed).write(native)?;
        Ok(())
    }
}
