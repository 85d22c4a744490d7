//! What all tables share.

use std::sync::Arc;

use crate::runtime::memory::Budget;
use crate::runtime::meters::Meters;
use crate::runtime::spares::Spares;
use crate::spill::Spill;

pub struct Resources {
    pub spill: Arc<Spill>,
    pub budget: Budget,
    pub meters: Meters,
    /// The emptied blocks of requests.
    pub spare_requests: Spares,
    /// The emptied block of the last large batch, until its table's open batch moves into it.
    pub spare_batch: Spares,
}

impl Resources {
    pub fn new(spill: Arc<Spill>, budget: Budget) -> prometheus::Result<Self> {
        Ok(Self {
            spare_requests: Spares::new(budget.spare.clone(), 256),
            spare_batch: Spares::new(budget.columns.clone(), 1),
            spill,
            budget,
            meters: Meters::new()?,
        })
    }
}
