//! Columns that are encoded stay good for as long as their plan does, and for every server that
//! shares it. So equal tables get the same plan, not equal ones.

use std::sync::{Arc, Mutex, Weak};

use chsink_core::encoder::Plan;
use chsink_core::encoder::shard::CompiledShardKey;
use chsink_core::schema::{Mismatch, TableSchema};
use chsink_core::sync::lock;
use chsink_crds::spec;

use super::TableSnapshot;

/// The plans of one table that are in use.
#[derive(Default)]
pub(super) struct Plans(Mutex<Vec<(spec::Table, TableSchema, Weak<Plan>)>>);

impl Plans {
    pub fn get(&self, table: &spec::Table, schema: &TableSchema) -> Result<Arc<Plan>, Mismatch> {
        let mut plans = lock(&self.0);
        plans.retain(|(.., plan)| plan.strong_count() > 0);
        let mut equal = plans.iter().filter(|known| known.0 == *table && known.1 == *schema);
        if let Some(plan) = equal.find_map(|(.., plan)| plan.upgrade()) {
            return Ok(plan);
        }
        let plan = Arc::new(Plan::compile(&CompiledShardKey::required_in(table, schema), schema)?);
        plans.push((table.clone(), schema.clone(), Arc::downgrade(&plan)));
        Ok(plan)
    }

    pub fn adopt(&self, snapshot: &TableSnapshot) {
        let plan = |table: &spec::Table| {
            (table.clone(), snapshot.description.schema(), Arc::downgrade(&snapshot.plan))
        };
        lock(&self.0).extend(snapshot.config.table(&snapshot.table).map(plan));
    }
}
