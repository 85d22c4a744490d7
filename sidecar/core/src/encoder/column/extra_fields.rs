//! Finds the extra fields in a column: those that an object had and its Tuple has no element for.

use super::Column;
use super::fill::FillError;
use super::tuple::TupleColumn;
use super::variant::MemberRow;
use crate::cause::excerpt;
use crate::growth;
use crate::reader::{Source, json_text};

/// The extra fields of one Tuple column, in the order of its rows.
#[derive(Clone, Debug, Default)]
pub struct ExtraFields {
    /// Each field's name, and then its value as JSON.
    text: Vec<u8>,
    fields: Vec<ExtraField>,
    /// How many fields have been taken from the front.
    taken: usize,
}

/// A record's growth is limited, so these numbers fit in 32 bits.
#[derive(Clone, Copy, Debug)]
struct ExtraField {
    /// The row of the Tuple that the field was found in.
    row: u32,
    /// Where its name and its value end in the text.
    name_end: u32,
    end: u32,
}

impl ExtraFields {
    /// Takes the next value of `source`, as the field `name` of `row`.
    pub fn push(
        &mut self,
        row: usize,
        name: &[u8],
        source: &mut impl Source,
    ) -> Result<(), FillError> {
        let start = self.start(self.fields.len());
        self.text.truncate(start);
        self.text.extend_from_slice(name);
        let name_end = self.text.len() as u32;
        json_text::write(source, &mut self.text)?;
        growth::take(size_of::<ExtraField>() + self.text.len() - start)?;
        self.fields.push(ExtraField { row: row as u32, name_end, end: self.text.len() as u32 });
        Ok(())
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.fields[before].end as usize)
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn name(&self, index: usize) -> Option<&[u8]> {
        let field = self.fields.get(index)?;
        Some(&self.text[self.start(index)..field.name_end as usize])
    }

    /// Drops the fields of all but the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        while self.fields.pop_if(|field| field.row as usize >= rows).is_some() {}
        self.reset_if_all_taken();
    }

    /// Removes the fields of the rows up to `row`, and gives `visit` the name and the value of each.
    fn take_through(&mut self, row: usize, mut visit: impl FnMut(&[u8], &[u8])) {
        while let Some(field) =
            self.fields.get(self.taken).filter(|field| field.row as usize <= row)
        {
            let name = &self.text[self.start(self.taken)..field.name_end as usize];
            visit(name, &self.text[field.name_end as usize..field.end as usize]);
            self.taken += 1;
        }
        self.reset_if_all_taken();
    }

    /// The buffers are freed too, since a block is not measured with them.
    fn reset_if_all_taken(&mut self) {
        if self.taken >= self.fields.len() {
            *self = Self::default();
        }
    }
}

/// Where a value lies in its record.
#[derive(Clone, Default)]
pub struct ValuePath {
    /// The dotted field names, without list indexes or map keys. The status reports this form.
    pub field: String,
    /// The full path, such as `items[2].name`.
    pub exact: Vec<u8>,
}

impl ValuePath {
    pub fn new(name: &str) -> Self {
        Self { field: name.into(), exact: name.into() }
    }

    /// The path of the field `name` within this object.
    pub fn child(&self, name: &[u8]) -> Self {
        let field = format!("{}.{}", self.field, excerpt(name));
        Self { field, exact: [&self.exact[..], b".", name].concat() }
    }

    /// The path of an item within this list or map.
    pub fn item(&self, index: usize) -> Self {
        let exact = [&self.exact[..], format!("[{index}]").as_bytes()].concat();
        Self { field: self.field.clone(), exact }
    }
}

impl Column {
    /// Whether any Tuple within the column holds an extra field.
    pub fn has_extra_fields(&self) -> bool {
        match self {
            Self::Tuple(tuple) => {
                tuple.extra_fields.len() > 0
                    || tuple
                        .containers
                        .iter()
                        .any(|&index| tuple.elements[index].has_extra_fields())
            }
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                inner.has_extra_fields()
            }
            Self::Map { keys, values, .. } => keys.has_extra_fields() || values.has_extra_fields(),
            Self::Variant(variant) => variant.members.iter().any(Self::has_extra_fields),
            _ => false,
        }
    }

    /// Removes the extra fields of `row`, and gives `visit` the path and the JSON value of every
    /// one. `path` is the path of the row's own value.
    pub fn take_extra_fields(
        &mut self,
        row: usize,
        path: &ValuePath,
        visit: &mut dyn FnMut(ValuePath, &[u8]),
    ) {
        if !self.has_extra_fields() {
            return;
        }
        match self {
            Self::Tuple(tuple) => {
                let TupleColumn { names, elements, extra_fields, .. } = &mut **tuple;
                extra_fields.take_through(row, |name, json| visit(path.child(name), json));
                for (index, element) in elements.iter_mut().enumerate() {
                    let name = names.get(index).cloned().unwrap_or_else(|| (index + 1).to_string());
                    element.take_extra_fields(row, &path.child(name.as_bytes()), visit);
                }
            }
            Self::Nullable { values, .. } => values.take_extra_fields(row, path, visit),
            Self::Array { ends, items } => {
                for (index, item) in ends.span(row..row + 1).enumerate() {
                    items.take_extra_fields(item, &path.item(index), visit);
                }
            }
            Self::Map { ends, keys, values } => {
                for (index, entry) in ends.span(row..row + 1).enumerate() {
                    keys.take_extra_fields(entry, &path.item(index), visit);
                    values.take_extra_fields(entry, &path.item(index), visit);
                }
            }
            Self::Variant(variant) => {
                if let Some(MemberRow { member, position }) = variant.locate(row) {
                    variant.members[member].take_extra_fields(position, path, visit);
                }
            }
            _ => {}
        }
    }
}
