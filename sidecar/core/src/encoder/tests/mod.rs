//! Helpers for the encoder's tests. The integration tests show that ClickHouse reads the same bytes
//! correctly.

mod limits;
mod rows;
mod runs;
mod shortcuts;
mod typed;
mod values;

use std::sync::Arc;

use chsink_crds::spec;

use super::*;
use crate::schema::TableSchema;

const NOW: i64 = 1_741_064_767_089_000_000;

/// A plan for columns of these names and types. `table` is the rest of the table's spec, in YAML.
fn plan(columns: &[(&str, &str)], table: &str) -> Arc<Plan> {
    let table: spec::Table = serde_saphyr::from_str(&format!("{{name: t, {table}}}")).unwrap();
    Arc::new(Plan::compile(&table, &TableSchema::of(columns)).unwrap())
}

fn input(body: &str) -> BlockInput<'_> {
    BlockInput { received_at: NOW, ..BlockInput::json(body) }
}

fn read(plan: &Arc<Plan>, body: &str) -> (Block, Findings) {
    let mut block = Block::new(Arc::clone(plan));
    let findings = block.read(input(body), ReadLimits::NONE, |_| true).unwrap();
    (block, findings)
}

/// The body of an INSERT of all the block's rows.
fn bytes(mut block: Block) -> Vec<u8> {
    let mut out = Vec::new();
    block.finish();
    InsertWriter::new(&block, 0..block.rows(), RowDefaults::Typed).write(&mut out).unwrap();
    out
}
