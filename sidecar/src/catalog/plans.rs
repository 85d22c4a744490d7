//! One plan for each form of a table.
//!
//! Encoded columns can be sent to any server whose snapshot has the very plan that encoded them. So
//! equal tables must share one plan, or the rows would be encoded again for each replica and reading.

use std::sync::{Arc, Mutex, Weak};

use chsink_core::encoder::Plan;
use chsink_core::encoder::shard::CompiledShardKey;
use chsink_core::schema::{Mismatch, TableSchema};
use chsink_core::sync::lock;
use chsink_crds::spec;

use super::TableSnapshot;

/// The plans of one table that are in use.
#[derive(Default)]
pub(super) struct Plans(Mutex<Vec<KnownPlan>>);

/// A plan, and what it was compiled from.
struct KnownPlan {
    table: spec::Table,
    schema: TableSchema,
    plan: Weak<Plan>,
}

impl Plans {
    pub fn get(&self, table: &spec::Table, schema: &TableSchema) -> Result<Arc<Plan>, Mismatch> {
        let mut plans = lock(&self.0);
        plans.retain(|known| known.plan.strong_count() > 0);
        let mut equal =
            plans.iter().filter(|known| known.table == *table && known.schema == *schema);
        if let Some(plan) = equal.find_map(|known| known.plan.upgrade()) {
            return Ok(plan);
        }
        let plan = Arc::new(Plan::compile(&CompiledShardKey::required_in(table, schema), schema)?);
        plans.push(KnownPlan {
            table: table.clone(),
            schema: schema.clone(),
            plan: Arc::downgrade(&plan),
        });
        Ok(plan)
    }

    /// Adds the plan of a snapshot that was made elsewhere.
    pub fn adopt(&self, snapshot: &TableSnapshot) {
        let Some(table) = snapshot.config.table(&snapshot.table) else { return };
        lock(&self.0).push(KnownPlan {
            table: table.clone(),
            schema: snapshot.description.schema(),
            plan: Arc::downgrade(&snapshot.plan),
        });
    }
}
