//! Copies some of a block's rows into a block of their own.

use std::mem;

use crate::encoder::block::Block;
use crate::encoder::column::variant::{MemberRow, VariantColumn};
use crate::encoder::column::{Column, Ends};

impl Block {
    /// A block with the rows of the records that are `wanted`. If every row is wanted, the rows are
    /// moved and this block is left empty. Otherwise they are copied.
    pub fn take_where(&mut self, wanted: impl Fn(u32) -> bool) -> Self {
        let rows: Vec<_> = (0..self.rows()).filter(|row| wanted(self.records[*row])).collect();
        let mut taken = self.empty();
        if rows.len() == self.rows() {
            return mem::replace(self, taken);
        }
        self.finish();
        taken.records = rows.iter().map(|row| self.records[*row]).collect();
        for (slot, from) in taken.slots.iter_mut().zip(&self.slots) {
            if from.rows == 0 {
                continue;
            }
            slot.fill(from.column.select(&rows), rows.iter().map(|row| from.is_absent(*row)));
        }
        taken
    }
}

impl Column {
    /// A column of the same type with copies of `rows`.
    fn select(&self, rows: &[usize]) -> Self {
        let inner = |column: &Self, rows: &[usize]| Box::new(column.select(rows));
        match self {
            Self::Fixed { rule, bytes: all, value_type, null_values } => {
                let width = rule.width();
                let mut bytes = Vec::with_capacity(rows.len() * rule.width());
                for row in rows {
                    bytes.extend_from_slice(&all[row * width..][..width]);
                }
                Self::Fixed {
                    rule: rule.clone(),
                    bytes,
                    value_type: value_type.clone(),
                    null_values: null_values.clone(),
                }
            }
            Self::Text { bytes, ends, null_values } => {
                let (bytes, ends) = select_texts(bytes, ends, rows);
                Self::Text { bytes, ends, null_values: null_values.clone() }
            }
            Self::Json(json) => {
                let (bytes, ends) = select_texts(&json.bytes, &json.ends, rows);
                Self::Json(json.with_rows(bytes, ends).into())
            }
            Self::Nullable { nulls, values } => {
                let nulls = rows.iter().map(|row| nulls[*row]).collect();
                Self::Nullable { nulls, values: inner(values, rows) }
            }
            Self::Array { ends, items } => Self::Array {
                ends: select_ends(ends, rows),
                items: inner(items, &item_indexes(ends, rows)),
            },
            Self::Map { ends, keys, values } => {
                let entries = item_indexes(ends, rows);
                let keys = inner(keys, &entries);
                let values = inner(values, &entries);
                Self::Map { ends: select_ends(ends, rows), keys, values }
            }
            &Self::Vector { dimension, ref items } => {
                let all = rows.iter().flat_map(|row| row * dimension..(row + 1) * dimension);
                Self::Vector { dimension, items: inner(items, &all.collect::<Vec<_>>()) }
            }
            Self::Tuple(tuple) => {
                let elements = tuple.elements.iter().map(|element| element.select(rows));
                Self::Tuple(tuple.with_rows(rows.len(), elements.collect()).into())
            }
            Self::Variant(variant) => Self::Variant(select_variants(variant, rows).into()),
        }
    }
}

fn select_ends(all: &Ends, rows: &[usize]) -> Ends {
    let mut ends = Ends::default();
    for &row in rows {
        ends.push(ends.total() + all.span(row..row + 1).len());
    }
    ends
}

fn item_indexes(all: &Ends, rows: &[usize]) -> Vec<usize> {
    rows.iter().flat_map(|&row| all.span(row..row + 1)).collect()
}

fn select_texts(all: &[u8], all_ends: &Ends, rows: &[usize]) -> (Vec<u8>, Ends) {
    let ends = select_ends(all_ends, rows);
    let mut bytes = Vec::with_capacity(ends.total());
    for &row in rows {
        bytes.extend_from_slice(&all[all_ends.span(row..row + 1)]);
    }
    (bytes, ends)
}

fn select_variants(all: &VariantColumn, rows: &[usize]) -> VariantColumn {
    let mut rows_by_member = vec![Vec::new(); all.members.len()];
    let position = |row: &usize| {
        all.locate(*row).map_or(0, |MemberRow { member, position }| {
            rows_by_member[member].push(position);
            rows_by_member[member].len() - 1
        })
    };
    let positions = rows.iter().map(position).collect();
    let members = all.members.iter().zip(&rows_by_member).map(|(member, rows)| member.select(rows));
    all.with_rows(members.collect(), rows.iter().map(|row| all.tags[*row]).collect(), positions)
}
