//! A plan's forms for producers that name the columns they fill.

use std::sync::{Arc, Mutex};

use chsink_crds::spec;
use foldhash::HashMap;

use super::Plan;
use crate::reader::Format;
use crate::reader::named::Names;
use crate::schema::TableSchema;
use crate::sync::lock;

/// A producer repeats its statement, and a table has few producers.
const MOST_KEPT: usize = 8;

pub struct Forms {
    table: spec::Table,
    schema: TableSchema,
    kept: Mutex<HashMap<Names, Arc<Plan>>>,
}

impl Forms {
    pub fn new(table: &spec::Table, schema: &TableSchema) -> Self {
        Self { table: table.clone(), schema: schema.clone(), kept: Mutex::default() }
    }

    fn get(&self, names: &Names) -> Option<Arc<Plan>> {
        if let Some(plan) = lock(&self.kept).get(names) {
            return Some(Arc::clone(plan));
        }
        // Names choose among fields, so they cannot make the table differ from the spec.
        let plan = Arc::new(Plan::compile_for(&self.table, &self.schema, Some(names)).ok()?);
        let mut kept = lock(&self.kept);
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        kept.insert(names.clone(), Arc::clone(&plan));
        Some(plan)
    }
}

impl Plan {
    /// The plan that reads a body of this format into the same columns.
    pub(in crate::encoder) fn for_format(self: &Arc<Self>, format: &Format) -> Arc<Self> {
        let named = format.names().zip(self.forms.as_ref());
        named.and_then(|(names, forms)| forms.get(names)).unwrap_or_else(|| Arc::clone(self))
    }
}
