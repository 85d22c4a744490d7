//! The variants of a plan for bodies that name the columns they fill, as an INSERT statement does.

use std::sync::{Arc, Mutex};

use chsink_crds::spec;
use foldhash::HashMap;

use super::Plan;
use crate::reader::Format;
use crate::reader::named::Names;
use crate::schema::TableSchema;
use crate::sync::lock;

/// A few plans are enough: a producer repeats its statement, and a table has few producers.
const MAX_CACHED: usize = 8;

/// Compiles a plan for each list of names, and caches it.
pub struct NamedPlans {
    table: spec::Table,
    schema: TableSchema,
    cache: Mutex<HashMap<Names, Arc<Plan>>>,
}

impl NamedPlans {
    pub fn new(table: &spec::Table, schema: &TableSchema) -> Self {
        Self { table: table.clone(), schema: schema.clone(), cache: Mutex::default() }
    }

    fn get(&self, names: &Names) -> Option<Arc<Plan>> {
        if let Some(plan) = lock(&self.cache).get(names) {
            return Some(Arc::clone(plan));
        }
        // The names only choose among fields, so this compiles whenever the main plan did.
        let plan = Arc::new(Plan::compile_for(&self.table, &self.schema, Some(names)).ok()?);
        let mut cache = lock(&self.cache);
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(names.clone(), Arc::clone(&plan));
        Some(plan)
    }
}

impl Plan {
    /// The plan that reads a body of this format. It has the same columns as this plan.
    pub(in crate::encoder) fn for_format(self: &Arc<Self>, format: &Format) -> Arc<Self> {
        let named = format.names().zip(self.named_plans.as_ref());
        named
            .and_then(|(names, named_plans)| named_plans.get(names))
            .unwrap_or_else(|| Arc::clone(self))
    }
}
