//! Chooses the shard of each row, as a Distributed table would.

mod hash;
mod select;

use chsink_crds::spec::{self, ShardHash, ShardKey};
use hash::{KeyArgument, KeyForm};

use super::Block;
use crate::encoder::column::{Column, text_at};
use crate::encoder::plan::{Plan, Planned};
use crate::schema::engine::names_in;
use crate::schema::{ColumnKind, Mismatch, TableSchema, Type, sql};

/// A table's `shardBy`, for the blocks of one plan.
#[derive(Clone)]
pub struct CompiledShardKey {
    hash: Option<ShardHash>,
    /// Each argument's index among the plan's columns, and how it is hashed.
    arguments: Vec<(usize, KeyForm)>,
}

fn parse_shard_key(table: &spec::Table) -> Option<ShardKey> {
    // The spec has been validated, so the key parses.
    table.shard_by.as_ref()?.parse().ok()
}

impl CompiledShardKey {
    /// The spec, with `required` set on each column of the key that has a DEFAULT. Only ClickHouse
    /// can compute a DEFAULT, so a row without that column could not be placed.
    pub fn required_in(table: &spec::Table, schema: &TableSchema) -> spec::Table {
        let key_columns = parse_shard_key(table).map(|key| key.columns).unwrap_or_default();
        let mut table = table.clone();
        let in_key =
            schema.columns.iter().filter(|table_column| key_columns.contains(&table_column.name));
        for table_column in in_key.filter(|table_column| table_column.kind == ColumnKind::Defaulted)
        {
            match table.columns.iter_mut().find(|column| column.name == table_column.name) {
                Some(column) => column.required = true,
                None => table.columns.push(spec::Column {
                    name: table_column.name.clone(),
                    required: true,
                    ..Default::default()
                }),
            }
        }
        table
    }

    /// `None` if the table has no `shardBy`.
    pub fn compile(
        table: &spec::Table,
        schema: &TableSchema,
        plan: &Plan,
    ) -> Result<Option<Self>, Mismatch> {
        let Some(key) = parse_shard_key(table) else { return Ok(None) };
        let argument = |name: &String| {
            let table_column =
                schema.column(name).ok_or("expected a column of that name, found none")?;
            if table_column.kind == ColumnKind::Computed {
                return Err("expected one that rows fill, found MATERIALIZED or ALIAS".into());
            }
            // An update must reach the shard that has its row, and a deletion carries only its key.
            let merges = table.changelog.is_some() && schema.engine.family() != "MergeTree";
            if merges && !names_in(&schema.engine.sorting_key).contains(name) {
                return Err("expected a column of the sorting key, as a changelog needs".into());
            }
            let index = Planned::index_of(&plan.columns, name);
            let form = |index: usize| KeyForm::of(&plan.columns[index].plain, key.needs_integer());
            index.and_then(|index| Some((index, form(index)?))).ok_or_else(|| {
                let wanted = if key.needs_integer() {
                    "an integer of at most 64 bits"
                } else {
                    "an integer, String, FixedString, UUID, Enum, IP, Date or DateTime"
                };
                format!("expected {wanted} that is not Nullable, found {}", table_column.type_name)
            })
        };
        let explained = key.columns.iter().map(|name| {
            argument(name).map_err(|why: String| {
                Mismatch(vec![format!("column {} in shardBy: {why}", sql::shown(name))])
            })
        });
        Ok(Some(Self { hash: key.hash, arguments: explained.collect::<Result<_, _>>()? }))
    }

    /// Pairs the number of each record in `block` with the index of its shard in `weights`. At
    /// least one weight must be above zero. The shard is `None` for a change whose rows belong on
    /// different shards.
    pub fn place(&self, block: &Block, weights: &[u32]) -> Vec<(u32, Option<u8>)> {
        // Each shard takes the remainders from the previous shard's end up to its own.
        let mut ends = Vec::with_capacity(weights.len());
        let mut total = 0;
        for weight in weights {
            total += u64::from(*weight);
            ends.push(total);
        }
        let default = |(index, _): &(usize, KeyForm)| {
            let mut column = block.plan.columns[*index].empty.clone();
            column.push_defaults(1);
            column
        };
        let defaults: Vec<_> = self.arguments.iter().map(default).collect();
        let shard = |row| {
            let values = self.arguments.iter().zip(&defaults).map(|(&(index, form), default)| {
                let slot = &block.slots[index];
                let bytes = if row < slot.rows {
                    value_bytes(&slot.column, row)
                } else {
                    value_bytes(default, 0)
                };
                KeyArgument { form, bytes }
            });
            let remainder = hash::key(self.hash, values) % total;
            ends.partition_point(|end| *end <= remainder) as u8
        };
        let mut placed: Vec<_> =
            block.records.iter().copied().zip((0..).map(shard).map(Some)).collect();
        // A change may have made two rows. They become one entry, with no shard if they disagree.
        placed.dedup_by(|(record, shard), (earlier_record, earlier_shard)| {
            let same_record = record == earlier_record;
            if same_record && shard != earlier_shard {
                *earlier_shard = None;
            }
            same_record
        });
        placed
    }
}

impl KeyForm {
    /// `None` if the type cannot be an argument of the key.
    fn of(plain: &Type, needs_integer: bool) -> Option<Self> {
        match plain {
            Type::Int { bits: ..=64, signed } => Some(Self::Number { signed: *signed }),
            Type::Bool => Some(Self::Number { signed: false }),
            _ if needs_integer => None,
            // The sign matters only to a key that needs an integer, which these types cannot be in.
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
fn value_bytes(column: &Column, row: usize) -> &[u8] {
    match column {
        Column::Fixed { rule, bytes, .. } => &bytes[row * rule.width()..][..rule.width()],
        Column::Text { bytes, ends, .. } => text_at(bytes, ends, row),
        _ => unreachable!("a key's types are checked as it is compiled"),
    }
}
