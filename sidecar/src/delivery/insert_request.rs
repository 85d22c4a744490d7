//! The INSERT that is made of a piece's columns.

use std::io;
use std::sync::Arc;

use chsink_core::encoder::{Block, InsertWriter};

use crate::catalog::TableSnapshot;
use crate::clickhouse::{InsertBody, InsertStatement};
use crate::spill::{RecordRange, Token};

/// One INSERT, ready to be sent as often as it takes.
#[derive(Clone)]
pub struct InsertRequest {
    pub rows: usize,
    pub body: InsertBody,
    made_for: Arc<TableSnapshot>,
}

impl InsertRequest {
    /// An INSERT of those rows of `block` that came from `records`.
    pub fn new(
        block: &mut Block,
        records: &RecordRange,
        token: &Token,
        snapshot: &Arc<TableSnapshot>,
    ) -> io::Result<Self> {
        block.finish();
        let rows = block.rows_of(records);
        let server = &snapshot.config.spec.clickhouse;
        let writer = InsertWriter::new(block, rows.clone(), snapshot.capabilities.row_defaults)
            .in_format(server.insert_format)
            .with_dictionaries();
        let settings = snapshot.settings.for_insert(rows.len(), token);
        let statement =
            InsertStatement::new(&snapshot.table, writer.columns(), settings, writer.format());
        let body = InsertBody::new(statement, server.compression, |out| writer.write(out))?;
        Ok(Self { rows: rows.len(), body, made_for: Arc::clone(snapshot) })
    }

    /// Whether this can be sent to the snapshot's server. The table may have been altered since this
    /// was made, and another replica may run a release that takes other formats and settings.
    pub fn suits(&self, snapshot: &TableSnapshot) -> bool {
        let Self { made_for, .. } = self;
        Arc::ptr_eq(&made_for.plan, &snapshot.plan)
            && made_for.capabilities.row_defaults == snapshot.capabilities.row_defaults
            && made_for.settings == snapshot.settings
    }
}
