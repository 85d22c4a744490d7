//! Finds where a Debezium table's `localTimes` would matter, if the spec leaves it open.

use std::collections::BTreeSet;
use std::sync::Arc;

use chsink_core::encoder::{Block, BlockInput, Plan, ReadLimits};
use chsink_core::schema::{Type, sql};
use chsink_crds::spec::LocalTimes;

use crate::catalog::TableSnapshot;

/// How many records of each chunk are compared.
const COMPARED: u32 = 1000;

pub struct LocalTimesTrial {
    /// The table's plan, and the same under `ColumnZone`.
    plans: [Arc<Plan>; 2],
    /// The columns whose zone is not UTC.
    zoned: BTreeSet<String>,
    /// Those of them that have got a time without a zone.
    shifted: BTreeSet<String>,
}

impl LocalTimesTrial {
    /// `None` if the option cannot matter, or is set.
    pub fn new(snapshot: &TableSnapshot) -> Option<Self> {
        let mut table =
            snapshot.config.table(&snapshot.table).filter(|it| it.is_debezium())?.clone();
        let changelog = table.changelog.as_mut().filter(|it| it.local_times.is_none())?;
        changelog.local_times = Some(LocalTimes::ColumnZone);
        let schema = snapshot.description.schema();
        let is_zoned = |value_type: &Type| {
            let zone = match value_type {
                Type::DateTime { zone } | Type::DateTime64 { zone, .. } => zone.as_deref(),
                _ => return false,
            };
            !zone.unwrap_or(&schema.time_zone).ends_with("UTC")
        };
        let zoned = snapshot.plan.columns().iter().filter(|column| column.plain.holds(&is_zoned));
        let zoned: BTreeSet<_> = zoned.map(|column| column.table_column.name.clone()).collect();
        let plans = [Arc::clone(&snapshot.plan), Arc::new(Plan::compile(&table, &schema).ok()?)];
        (!zoned.is_empty()).then_some(Self { plans, zoned, shifted: BTreeSet::new() })
    }

    /// Reads the first `wanted` records in both ways, and notes the columns that differ.
    pub fn compare(&mut self, input: BlockInput, wanted: impl Fn(u32) -> bool) {
        let [as_utc, as_local] = self.plans.clone().map(|plan| {
            let mut block = Block::new(plan);
            let _ = block.read(input, ReadLimits::NONE, |it| it < COMPARED && wanted(it));
            block.preview(usize::MAX)
        });
        for (row, other) in as_utc.rows.iter().zip(&as_local.rows) {
            let cells = as_utc.columns.iter().zip(row.iter().zip(other));
            let different = cells.filter(|(name, (a, b))| a != b && self.zoned.contains(*name));
            self.shifted.extend(different.map(|(name, _)| name.clone()));
        }
    }

    /// For the columns that the input has shown to be affected.
    pub fn findings(&self) -> Option<String> {
        warning(&self.shifted, "gets")
    }

    /// For a check without input.
    pub fn suspicion(&self) -> Option<String> {
        warning(&self.zoned, "may get")
    }
}

fn warning(columns: &BTreeSet<String>, verb: &str) -> Option<String> {
    let names = Vec::from_iter(columns.iter().map(|name| sql::shown(name).to_string()));
    (!names.is_empty()).then(|| {
        format!(
            "column {} {verb} times without a zone, which are taken as UTC and so show another clock \
             reading; set the changelog's `localTimes` to ColumnZone to keep it, or to Utc",
            names.join(", ")
        )
    })
}
