//! The tables that the inputs of `send` and `check` go to.

use std::io;
use std::sync::Arc;

use chsink_core::reader::{Chunk, ChunkLimits};
use chsink_core::schema::TableId;

use super::input::Cutting;
use super::output::count;
use crate::catalog::TableSnapshot;

/// A table that the inputs go to.
pub struct InputTable {
    pub id: TableId,
    pub snapshot: Arc<TableSnapshot>,
}

/// Decides which table each chunk of the inputs goes to.
pub struct TableRouting {
    pub tables: Vec<InputTable>,
    /// Whether YSON's `table_index` picks the table, because the user named none.
    pub by_index: bool,
}

impl TableRouting {
    /// The first table decides how the inputs are cut.
    pub fn cutting(&self) -> Cutting {
        let TableSnapshot { config, table, plan, .. } = &*self.tables[0].snapshot;
        let limits = ChunkLimits {
            fields: Some(plan.fields()),
            spelling: plan.spelling,
            table_is_named: !self.by_index,
            ..ChunkLimits::of(&config.spec)
        };
        Cutting { limits, records_at: config.table(table).and_then(|it| it.records_at.clone()) }
    }

    /// The index of the chunk's table in `tables`.
    pub fn index_of(&self, chunk: &Chunk) -> io::Result<usize> {
        let index = chunk.table.filter(|_| self.by_index).unwrap_or(0);
        if index >= self.tables.len() {
            return Err(io::Error::other(format!(
                "record {} has table_index {index}, but the manifest lists {}; \
                 add to its tables, or send every row to one with --table",
                chunk.first_line,
                count(self.tables.len() as u64, "table"),
            )));
        }
        Ok(index)
    }
}
