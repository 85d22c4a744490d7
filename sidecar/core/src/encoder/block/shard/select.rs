//! Some of a block's rows, as a block of their own.

use std::mem;

use crate::encoder::block::Block;
use crate::encoder::column::variant::Variant;
use crate::encoder::column::{Column, Ends};

impl Block {
    /// The rows of the records that are `wanted`. If that is all of them, none is left here.
    pub fn take_where(&mut self, wanted: impl Fn(u32) -> bool) -> Self {
        let rows: Vec<_> = (0..self.rows()).filter(|row| wanted(self.records[*row])).collect();
        let mut taken = self.empty();
        if rows.len() == self.rows() {
            return mem::replace(self, taken);
        }
        self.finish();
        taken.records = rows.iter().map(|row| self.records[*row]).collect();
        for (slot, from) in taken.slots.iter_mut().zip(&self.slots).filter(|(_, it)| it.rows > 0) {
            slot.fill(from.column.select(&rows), rows.iter().map(|row| from.is_absent(*row)));
        }
        taken
    }
}

impl Column {
    fn select(&self, rows: &[usize]) -> Self {
        let inner = |column: &Self, rows: &[usize]| Box::new(column.select(rows));
        match self {
            Self::Fixed { rule, bytes: all, of } => {
                let (width, mut bytes) =
                    (rule.width(), Vec::with_capacity(rows.len() * rule.width()));
                rows.iter().for_each(|row| bytes.extend_from_slice(&all[row * width..][..width]));
                Self::Fixed { rule: rule.clone(), bytes, of: of.clone() }
            }
            Self::Text { bytes, ends } => {
                let (bytes, ends) = texts(bytes, ends, rows);
                Self::Text { bytes, ends }
            }
            Self::Json(json) => {
                Self::Json(json.with_rows(texts(&json.bytes, &json.ends, rows)).into())
            }
            Self::Nullable { nulls, values } => {
                let nulls = rows.iter().map(|row| nulls[*row]).collect();
                Self::Nullable { nulls, values: inner(values, rows) }
            }
            Self::Array { ends, items } => Self::Array {
                ends: ends_of(ends, rows),
                items: inner(items, &items_of(ends, rows)),
            },
            Self::Map { ends, keys, values } => {
                let entries = items_of(ends, rows);
                let (keys, values) = (inner(keys, &entries), inner(values, &entries));
                Self::Map { ends: ends_of(ends, rows), keys, values }
            }
            &Self::Vector { dimension, ref items } => {
                let all = rows.iter().flat_map(|row| row * dimension..(row + 1) * dimension);
                Self::Vector { dimension, items: inner(items, &all.collect::<Vec<_>>()) }
            }
            Self::Tuple(tuple) => {
                let elements = tuple.elements.iter().map(|element| element.select(rows));
                Self::Tuple(tuple.with_rows(rows.len(), elements.collect()).into())
            }
            Self::Variant(variant) => Self::Variant(variants(variant, rows).into()),
        }
    }
}

fn ends_of(all: &Ends, rows: &[usize]) -> Ends {
    let mut ends = Ends::default();
    rows.iter().for_each(|&row| ends.push(ends.total() + all.span(row..row + 1).len()));
    ends
}

fn items_of(all: &Ends, rows: &[usize]) -> Vec<usize> {
    rows.iter().flat_map(|&row| all.span(row..row + 1)).collect()
}

fn texts(all: &[u8], all_ends: &Ends, rows: &[usize]) -> (Vec<u8>, Ends) {
    let ends = ends_of(all_ends, rows);
    let mut bytes = Vec::with_capacity(ends.total());
    rows.iter().for_each(|&row| bytes.extend_from_slice(&all[all_ends.span(row..row + 1)]));
    (bytes, ends)
}

fn variants(all: &Variant, rows: &[usize]) -> Variant {
    let mut of_members = vec![Vec::new(); all.members.len()];
    let place = |row: &usize| {
        all.at(*row).map_or(0, |(member, place)| {
            of_members[member].push(place);
            of_members[member].len() - 1
        })
    };
    let places = rows.iter().map(place).collect();
    let members = all.members.iter().zip(&of_members).map(|(member, rows)| member.select(rows));
    all.with_rows(members.collect(), rows.iter().map(|row| all.tags[*row]).collect(), places)
}
