//! The INSERT that is made of a piece's columns.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use chsink_core::encoder::{Block, InsertWriter, RowDefaults, put_header};
use chsink_crds::spec::Compression;

use super::reread::{Allowance, Reread, RereadError};
use crate::catalog::TableSnapshot;
use crate::clickhouse::{InsertBody, InsertStatement};
use crate::spill::{BatchFile, RecordSet, Token};

/// One INSERT, ready to be sent as often as it takes.
#[derive(Clone)]
pub struct InsertRequest {
    pub rows: usize,
    pub body: InsertBody,
    made_for: Arc<TableSnapshot>,
}

impl InsertRequest {
    /// An INSERT of these rows of `block`.
    pub fn new(
        block: &mut Block,
        rows: Range<usize>,
        token: &Token,
        snapshot: &Arc<TableSnapshot>,
    ) -> io::Result<Self> {
        block.finish();
        let server = &snapshot.config.spec.clickhouse;
        let writer = InsertWriter::new(block, rows.clone(), snapshot.capabilities.row_defaults)
            .in_format(server.insert_format)
            .with_dictionaries();
        let settings = snapshot.settings.for_insert(rows.len(), token);
        let statement =
            InsertStatement::new(&snapshot.table, writer.columns(), settings, writer.format());
        let body =
            InsertBody::new(statement, server.compression, usize::MAX, |out| writer.write(out))?;
        Ok(Self { rows: rows.len(), body, made_for: Arc::clone(snapshot) })
    }

    /// An INSERT of more rows than memory holds as columns. They are read a block at a time, and
    /// compressed as RowBinary with every column. What else the reading finds is left in `reread`.
    ///
    /// It fails with [`io::ErrorKind::OutOfMemory`] if even the compressed rows take over two blocks.
    pub fn of_many_blocks(
        batch: &BatchFile,
        records: &RecordSet,
        reread: &mut Reread,
        allowance: Allowance,
        token: &Token,
        snapshot: &Arc<TableSnapshot>,
    ) -> Result<Self, RereadError> {
        let columns = || snapshot.plan.columns().iter().map(|column| &column.table_column);
        let row_defaults = snapshot.capabilities.row_defaults;
        // A change may make two rows.
        let settings = snapshot.settings.for_insert(2 * records.len() as usize, token);
        let names = columns().map(|column| column.name.as_str());
        let statement =
            InsertStatement::new(&snapshot.table, names, settings, row_defaults.format());
        let mut rows = 0;
        let mut read = Ok(());
        let body =
            InsertBody::new(statement, Compression::Zstd, 2 * allowance.block_bytes, |out| {
                let mut buffer = Vec::new();
                if row_defaults == RowDefaults::Typed {
                    put_header(columns(), &mut buffer);
                }
                let mut write_and_empty = |block: &mut Block| {
                    block.finish();
                    for row in 0..block.rows() {
                        for column in 0..columns().len() {
                            block.put_value_or_default(column, row, &mut buffer);
                        }
                        out.write_all(&buffer)?;
                        buffer.clear();
                    }
                    rows += block.rows();
                    *block = block.empty();
                    Ok(true)
                };
                read = reread.read(batch, records, allowance, &mut write_and_empty);
                write_and_empty(&mut reread.block).map(drop)
            });
        read?;
        Ok(Self { body: body?, rows, made_for: Arc::clone(snapshot) })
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
