//! The shard of each row, as a Distributed table would choose it, and each shard's rows.

mod hash;
mod select;

use chsink_crds::spec::{self, ShardHash, ShardKey};
use hash::{Form, Value};

use super::Block;
use crate::encoder::column::{Column, text_at};
use crate::encoder::plan::Plan;
use crate::schema::engine::names_in;
use crate::schema::{ColumnKind, Mismatch, TableSchema, Type, sql};

/// A table's `shardBy`, for the blocks of one plan.
#[derive(Clone)]
pub struct CompiledShardKey {
    hash: Option<ShardHash>,
    /// Each argument's place among the plan's columns.
    arguments: Vec<(usize, Form)>,
}

fn parsed(table: &spec::Table) -> Option<ShardKey> {
    // The spec has been validated.
    table.shard_by.as_ref()?.parse().ok()
}

impl CompiledShardKey {
    /// The spec, with `required` set where a row that lacks a column of the key would leave its
    /// value to an expression, which only ClickHouse can compute.
    pub fn required_in(table: &spec::Table, schema: &TableSchema) -> spec::Table {
        let (key, mut table) = (parsed(table).map(|key| key.columns), table.clone());
        let in_key = schema.columns.iter().filter(|it| key.iter().flatten().any(|n| *n == it.name));
        for live in in_key.filter(|live| live.kind == ColumnKind::Defaulted) {
            match table.columns.iter_mut().find(|column| column.name == live.name) {
                Some(column) => column.required = true,
                None => table.columns.push(spec::Column {
                    name: live.name.clone(),
                    required: true,
                    ..Default::default()
                }),
            }
        }
        table
    }

    pub fn compile(
        table: &spec::Table,
        schema: &TableSchema,
        plan: &Plan,
    ) -> Result<Option<Self>, Mismatch> {
        let Some(key) = parsed(table) else { return Ok(None) };
        let argument = |name: &String| {
            let live = schema.columns.iter().find(|live| live.name == *name);
            let live = live.ok_or("expected a column of that name, found none")?;
            if live.kind == ColumnKind::Computed {
                return Err("expected one that rows fill, found MATERIALIZED or ALIAS".into());
            }
            // An update must reach the shard that has the row, and a deletion has only its key.
            let merges = table.changelog.is_some() && schema.engine.family() != "MergeTree";
            if merges && !names_in(&schema.engine.sorting_key).contains(name) {
                return Err("expected a column of the sorting key, as a changelog needs".into());
            }
            let index = plan.columns.iter().position(|planned| planned.live.name == *name);
            let form = |index: usize| Form::of(&plan.columns[index].plain, key.needs_integer());
            index.and_then(|index| Some((index, form(index)?))).ok_or_else(|| {
                let wanted = match key.needs_integer() {
                    true => "an integer of at most 64 bits",
                    false => "an integer, String, FixedString, UUID, Enum, IP, Date or DateTime",
                };
                format!("expected {wanted} that is not Nullable, found {}", live.type_name)
            })
        };
        let explained = key.columns.iter().map(|name| {
            argument(name).map_err(|why: String| {
                Mismatch(vec![format!("column {} in shardBy: {why}", sql::shown(name))])
            })
        });
        Ok(Some(Self { hash: key.hash, arguments: explained.collect::<Result<_, _>>()? }))
    }

    /// Each record of `block`, and the index of its shard among `weights`, of which one is above
    /// zero. A change whose rows belong on different shards has none.
    pub fn place(&self, block: &Block, weights: &[u32]) -> Vec<(u32, Option<u8>)> {
        let mut total = 0;
        let add = |weight: &u32| {
            total += u64::from(*weight);
            total
        };
        let ends: Vec<_> = weights.iter().map(add).collect();
        let default = |(index, _): &(usize, Form)| {
            let mut column = block.plan.columns[*index].empty.clone();
            column.push_defaults(1);
            column
        };
        let defaults: Vec<_> = self.arguments.iter().map(default).collect();
        let shard = |row| {
            let values = self.arguments.iter().zip(&defaults).map(|(&(index, form), default)| {
                let slot = &block.slots[index];
                let bytes =
                    if row < slot.rows { bytes(&slot.column, row) } else { bytes(default, 0) };
                Value { form, bytes }
            });
            let slot = hash::key(self.hash, values) % total;
            ends.partition_point(|end| *end <= slot) as u8
        };
        let mut placed: Vec<_> =
            block.records.iter().copied().zip((0..).map(shard).map(Some)).collect();
        placed.dedup_by(|(record, shard), (earlier, its_shard)| {
            its_shard.take_if(|its_shard| record == earlier && *shard != Some(*its_shard));
            record == earlier
        });
        placed
    }
}

impl Form {
    fn of(plain: &Type, needs_integer: bool) -> Option<Self> {
        match plain {
            Type::Int { bits: ..=64, signed } => Some(Self::Number { signed: *signed }),
            Type::Bool => Some(Self::Number { signed: false }),
            _ if needs_integer => None,
            // Only a key that needs an integer minds the sign.
            Type::Enum { .. } | Type::Date | Type::Date32 | Type::DateTime { .. } | Type::Ipv4 => {
                Some(Self::Number { signed: false })
            }
            Type::Int { .. } | Type::String | Type::FixedString(_) | Type::Uuid | Type::Ipv6 => {
                Some(Self::Bytes)
            }
            _ => None,
        }
    }
}

/// A value as ClickHouse holds it in memory.
fn bytes(column: &Column, row: usize) -> &[u8] {
    match column {
        Column::Fixed { rule, bytes, .. } => &bytes[row * rule.width()..][..rule.width()],
        Column::Text { bytes, ends } => text_at(bytes, ends, row),
        _ => unreachable!("a key's types are checked as it is compiled"),
    }
}
