//! The INSERT that is made of a piece's columns.

use std::io;
use std::sync::Arc;

use chsink_core::encoder::{Block, InsertWriter, Plan, RowDefaults};

use crate::catalog::TableSnapshot;
use crate::clickhouse::{Client, InsertBody};
use crate::spill::RecordRange;

/// One INSERT, ready to be sent as often as it takes.
#[derive(Clone)]
pub struct InsertRequest {
    pub statement: String,
    pub rows: usize,
    pub body: InsertBody,
    plan: Arc<Plan>,
    row_defaults: RowDefaults,
}

impl InsertRequest {
    /// An INSERT of those rows of `block` that came from `records`.
    pub fn new(
        block: &mut Block,
        records: &RecordRange,
        snapshot: &TableSnapshot,
    ) -> io::Result<Self> {
        block.finish();
        let rows = block.rows_of(records);
        let server = &snapshot.config.spec.clickhouse;
        let row_defaults = snapshot.settings.row_defaults;
        let writer = InsertWriter::new(block, rows.clone(), row_defaults)
            .in_format(server.insert_format)
            .with_dictionaries();
        Ok(Self {
            statement: Client::insert_statement(&snapshot.table, writer.columns(), writer.format()),
            rows: rows.len(),
            body: InsertBody::new(server.compression, |out| writer.write(out))?,
            plan: Arc::clone(&snapshot.plan),
            row_defaults,
        })
    }

    /// Whether this can be sent to the snapshot's server. The table may have been altered since this
    /// was made, and another replica may run a release that takes other formats.
    pub fn suits(&self, snapshot: &TableSnapshot) -> bool {
        Arc::ptr_eq(&self.plan, &snapshot.plan)
            && self.row_defaults == snapshot.settings.row_defaults
    }
}
