//! Handles the fields of a record that fill no column by themselves: unknown fields, and the lists
//! of a Nested column that is not flattened.

use std::borrow::Cow;

use super::{RowFault, RowReader};
use crate::cause::Cause;
use crate::encoder::block::Slot;
use crate::encoder::block::collected::CollectedFields;
use crate::encoder::column::extra_fields::ValuePath;
use crate::encoder::column::fill::from_json;
use crate::encoder::plan::fields::{FieldCursor, FieldUse};
use crate::encoder::plan::{NestedList, Plan};
use crate::reader::{Malformed, Shape, Source, Want, json_text};

impl RowReader<'_> {
    /// Takes a value that fills no column directly. `item` is its object's index, if that object is
    /// an item of a Nested column's list.
    pub(super) fn pass_over(
        &mut self,
        purpose: FieldUse,
        cursor: FieldCursor,
        item: Option<usize>,
        source: &mut impl Source,
    ) -> Result<(), Malformed> {
        let Plan { paths, columns, unsupported, collector, rejects_unknown, .. } = self.plan;
        match (purpose, collector) {
            (FieldUse::Envelope, _) => {}
            (FieldUse::List(index), _) => return self.gather_list(index, source),
            (FieldUse::Unsupported(index), _) => {
                if self.has_no_lasting_fault() && source.shape() != Shape::Null {
                    let table_column = &unsupported[index];
                    let cause =
                        format!("chsink does not support the type {}", table_column.type_name);
                    let cause = Cause::new(cause).in_column(&table_column.name);
                    self.faults.push(RowFault { column: None, cause });
                }
            }
            (FieldUse::Collector, Some(column)) => {
                return self.collected.merge(&columns[*column].table_column.name, source);
            }
            (_, Some(_)) => {
                self.fields.count_unknown(cursor);
                let (prefix, name) = self.fields.whole_path(paths, cursor);
                let path = match item {
                    None if prefix.is_empty() => Cow::Borrowed(name),
                    None => [prefix.as_bytes(), name].concat().into(),
                    Some(item) => ValuePath::new(&prefix[..prefix.len() - 1])
                        .item(item)
                        .child(name)
                        .exact
                        .into(),
                };
                return self.collected.add(&path, |out| json_text::write(source, out));
            }
            (_, None) => {
                self.fields.count_unknown(cursor);
                if *rejects_unknown && self.has_no_lasting_fault() {
                    self.reject_unknown(&self.fields.path(paths, cursor));
                }
            }
        }
        source.skip()
    }

    /// Whether every fault so far could still be mended by a later duplicate of its field.
    fn has_no_lasting_fault(&self) -> bool {
        self.faults.iter().all(|noted| noted.column.is_some())
    }

    fn reject_unknown(&mut self, path: &str) {
        let cause = format!("the field {path:?} matches no column, and unknownFields is Reject");
        self.faults.push(RowFault { column: None, cause: Cause::new(cause) });
    }

    /// Treats the fields that a column's Tuples had no element for as unknown.
    fn treat_extra_fields_as_unknown(&mut self, slot: &mut Slot, column: usize) {
        if slot.rows <= self.row || !slot.column.has_extra_fields() {
            return;
        }
        let path = ValuePath::new(&self.plan.columns[column].table_column.name);
        slot.column.take_extra_fields(self.row, &path, &mut |path, json| {
            if self.plan.collector.is_some() {
                self.collected.add(&path.exact, |out| out.extend(json));
            } else if self.plan.rejects_unknown && self.has_no_lasting_fault() {
                self.reject_unknown(&path.field);
            }
            self.fields.count_extra_field(path.field);
        });
    }

    /// Keeps one list of a Nested column as JSON until the record ends.
    fn gather_list(&mut self, index: usize, source: &mut impl Source) -> Result<(), Malformed> {
        let NestedList { column, element } = &self.plan.lists[index];
        if source.shape_for(Want::Container) == Shape::Null {
            self.matched = true;
            return source.skip();
        }
        let position =
            self.lists.iter().position(|(owner, _)| owner == column).unwrap_or_else(|| {
                self.lists.push((*column, CollectedFields::default()));
                self.lists.len() - 1
            });
        self.lists[position].1.add(element.as_bytes(), |out| json_text::write(source, out))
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

    /// Fills a column with the object that `fields` make.
    fn store(&mut self, slot: &mut Slot, column: usize, fields: &mut CollectedFields) {
        if slot.rows > self.row {
            let cause = Cause::new("the record gives this column both whole and in parts");
            return self.reject_value(slot, column, cause);
        }
        slot.pad(self.row);
        match from_json(fields.object(), |reader| slot.column.read(reader)) {
            Ok(_) => {
                slot.rows += 1;
                self.filled += 1;
            }
            Err(error) => self.reject_value(slot, column, error.into_cause()),
        }
    }
}
