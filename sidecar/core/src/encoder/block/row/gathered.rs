//! The fields of a record that fill no column by themselves: unknown ones, and the lists of a Nested
//! column that is not flattened.

use std::borrow::Cow;

use super::RowReader;
use crate::cause::Cause;
use crate::encoder::block::Slot;
use crate::encoder::block::collected::Collected;
use crate::encoder::column::extra_fields::Trail;
use crate::encoder::column::fill::from_json;
use crate::encoder::plan::Plan;
use crate::encoder::plan::fields::{Cursor, Use};
use crate::reader::{Malformed, Shape, Source, Want, json_text};

impl RowReader<'_> {
    /// Takes a value that no column does. It may lie in an `item` of a Nested column's list.
    pub(super) fn pass_over(
        &mut self,
        purpose: Use,
        cursor: Cursor,
        item: Option<usize>,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let Plan { paths, columns, unsupported, collector, rejects_unknown, .. } = self.plan;
        match (purpose, collector) {
            (Use::Envelope, _) => {}
            (Use::List(index), _) => return self.gather_list(index, source),
            (Use::Unsupported(index), _) => {
                if self.is_first_fault() && source.shape() != Shape::Null {
                    let live = &unsupported[index];
                    let cause = format!("chsink does not support the type {}", live.type_name);
                    self.faults.push((None, Cause::new(cause).in_column(&live.name)));
                }
            }
            (Use::Collector, Some(column)) => {
                return self.collected.merge(&columns[*column].live.name, source);
            }
            (_, Some(_)) => {
                self.fields.count_unknown(cursor);
                let (prefix, name) = self.fields.whole_path(paths, cursor);
                let path = match item {
                    None if prefix.is_empty() => Cow::Borrowed(name),
                    None => [prefix.as_bytes(), name].concat().into(),
                    Some(item) => {
                        Trail::of(&prefix[..prefix.len() - 1]).item(item).step(name).exact.into()
                    }
                };
                return self.collected.add(&path, |out| json_text::write(source, out));
            }
            (_, None) => {
                self.fields.count_unknown(cursor);
                if *rejects_unknown && self.is_first_fault() {
                    self.reject_unknown(&self.fields.path(paths, cursor));
                }
            }
        }
        source.skip()
    }

    /// Whether nothing is wrong yet that a later duplicate could not mend.
    fn is_first_fault(&self) -> bool {
        self.faults.iter().all(|(column, _)| column.is_some())
    }

    fn reject_unknown(&mut self, path: &str) {
        let cause = format!("the field {path:?} matches no column, and unknownFields is Reject");
        self.faults.push((None, Cause::new(cause)));
    }

    /// Treats the fields that a column's Tuples had no element for as unknown.
    fn treat_extra_fields_as_unknown(&mut self, slot: &mut Slot, column: usize) {
        if slot.rows <= self.row || !slot.column.has_extra_fields() {
            return;
        }
        let trail = Trail::of(&self.plan.columns[column].live.name);
        slot.column.take_extra_fields(self.row, &trail, &mut |trail, json| {
            if self.plan.collector.is_some() {
                self.collected.add(&trail.exact, |out| out.extend(json));
            } else if self.plan.rejects_unknown && self.is_first_fault() {
                self.reject_unknown(&trail.field);
            }
            self.fields.count_extra_field(trail.field);
        });
    }

    fn gather_list(&mut self, index: usize, source: &mut impl Source) -> Result<(), Malformed> {
        let (column, name) = &self.plan.lists[index];
        if source.shape_for(Want::Container) == Shape::Null {
            self.matched = true;
            return source.skip();
        }
        let at = self.lists.iter().position(|(of, _)| of == column).unwrap_or_else(|| {
            self.lists.push((*column, Collected::default()));
            self.lists.len() - 1
        });
        self.lists[at].1.add(name.as_bytes(), |out| json_text::write(source, out))
    }

    /// Fills the columns whose values were spread over the record.
    pub(super) fn store_gathered(&mut self, slots: &mut [Slot]) {
        while let Some((column, mut lists)) = self.lists.pop() {
            self.store(&mut slots[column], column, &mut lists);
        }
        for &column in &self.plan.tuples {
            self.treat_extra_fields_as_unknown(&mut slots[column], column);
        }
        if let Some(column) = self.plan.collector.filter(|_| !self.collected.is_empty()) {
            let mut collected = std::mem::take(&mut self.collected);
            self.store(&mut slots[column], column, &mut collected);
            self.collected = collected;
        }
    }

    fn store(&mut self, slot: &mut Slot, column: usize, fields: &mut Collected) {
        if slot.rows > self.row {
            let cause = Cause::new("the record gives this column both whole and in parts");
            return self.refuse(slot, column, cause);
        }
        slot.pad(self.row);
        match from_json(fields.object(), |reader| slot.column.read(reader)) {
            Ok(_) => (slot.rows, self.filled) = (slot.rows + 1, self.filled + 1),
            Err(fault) => self.refuse(slot, column, fault.into_cause()),
        }
    }
}
