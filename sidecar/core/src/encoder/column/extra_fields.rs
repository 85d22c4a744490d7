//! Finds the extra fields in a column: those that an object had and its Tuple has no element for.

use super::Column;
use super::tuple::TupleColumn;
use super::variant::MemberRow;
use crate::cause::excerpt;

#[derive(Clone, Debug)]
pub struct ExtraField {
    /// The row of the Tuple that the field was found in.
    pub row: usize,
    pub name: Vec<u8>,
    /// The field's value.
    pub json: Vec<u8>,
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
                !tuple.extra_fields.is_empty()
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
                while let Some(extra) = extra_fields.pop_front_if(|extra| extra.row <= row) {
                    visit(path.child(&extra.name), &extra.json);
                }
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
