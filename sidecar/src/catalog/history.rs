//! What is remembered of one table between its readings.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use chsink_core::schema::history::{SeenColumns, TableHistory};
use chsink_core::schema::{TableId, TableSchema};
use chsink_core::sync::lock;
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec;

use super::version_lift::LiftedTable;
use crate::clickhouse::{Client, Description};
use crate::config::Address;
use crate::runtime::threads::blocking;
use crate::spill::Spill;

pub(super) struct History {
    /// Without a spill, no rename is noticed.
    spill: Option<Arc<Spill>>,
    refused_fields: Mutex<BTreeSet<String>>,
}

impl History {
    pub fn new(spill: Option<Arc<Spill>>) -> Self {
        Self { spill, refused_fields: Mutex::default() }
    }

    /// Notes that the server will not add a column of this name.
    pub fn refuse_field(&self, name: &str) {
        lock(&self.refused_fields).insert(name.into());
    }

    /// Takes in a new reading of the table, and returns its schema with all that is remembered.
    pub async fn schema_after(
        &self,
        id: &TableId,
        table: &spec::Table,
        address: &Address,
        client: &Client,
        description: &Description,
    ) -> Result<TableSchema, Problem> {
        let mut schema = description.schema();
        let lifted =
            LiftedTable { id, spec: table, schema: &schema, shard: address.shard.label(), client };
        schema.history.version_lift = lifted.version_lift(self.spill.as_ref()).await?;
        let Some(spill) = self.spill.clone() else { return Ok(schema) };
        let added = description.columns().iter().filter(|column| column.is_added());
        let added: Vec<_> = added.map(|column| column.name.clone()).collect();
        let (id, table, shard) = (id.clone(), table.clone(), address.shard.clone());
        let refused_fields = lock(&self.refused_fields).clone();
        blocking(move || {
            let is_added = |name: &str| added.iter().any(|added| added == name);
            let change = |seen: &SeenColumns| seen.after(&table, &schema, is_added);
            let seen = spill.see_columns(&id, shard.label(), change).map_err(|error| {
                Reason::SpillFailed.because(format!(
                    "cannot read the file `columns` in the spill: {error}; check the volume"
                ))
            })?;
            let history = TableHistory { renames: seen.renames, refused_fields, ..schema.history };
            Ok(TableSchema { history, ..schema })
        })
        .await
    }
}
