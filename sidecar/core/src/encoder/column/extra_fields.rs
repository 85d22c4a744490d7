//! The fields of an object that a Tuple has no element for.

use super::Column;
use super::tuple::Tuple;
use crate::cause::excerpt;

#[derive(Clone, Debug)]
pub struct ExtraField {
    pub row: usize,
    pub name: Vec<u8>,
    pub json: Vec<u8>,
}

/// Where a value lies in its record.
#[derive(Clone, Default)]
pub struct Trail {
    /// Without places in lists and keys of maps, as status names it.
    pub field: String,
    pub exact: Vec<u8>,
}

impl Trail {
    pub fn of(name: &str) -> Self {
        Self { field: name.into(), exact: name.into() }
    }

    pub fn step(&self, name: &[u8]) -> Self {
        let field = format!("{}.{}", self.field, excerpt(name));
        Self { field, exact: [&self.exact[..], b".", name].concat() }
    }

    pub fn item(&self, index: usize) -> Self {
        let exact = [&self.exact[..], format!("[{index}]").as_bytes()].concat();
        Self { field: self.field.clone(), exact }
    }
}

impl Column {
    /// Whether a Tuple within it has met a field that it has no element for.
    pub fn has_extra_fields(&self) -> bool {
        match self {
            Self::Tuple(tuple) => {
                !tuple.extra_fields.is_empty()
                    || tuple.containers.iter().any(|&at| tuple.elements[at].has_extra_fields())
            }
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                inner.has_extra_fields()
            }
            Self::Map { keys, values, .. } => keys.has_extra_fields() || values.has_extra_fields(),
            Self::Variant(variant) => variant.members.iter().any(Self::has_extra_fields),
            _ => false,
        }
    }

    /// Hands `each` those of `row`, with their values as JSON.
    pub fn take_extra_fields(
        &mut self,
        row: usize,
        trail: &Trail,
        each: &mut dyn FnMut(Trail, &[u8]),
    ) {
        if !self.has_extra_fields() {
            return;
        }
        match self {
            Self::Tuple(tuple) => {
                let Tuple { names, elements, extra_fields, .. } = &mut **tuple;
                while let Some(extra) = extra_fields.pop_front_if(|extra| extra.row <= row) {
                    each(trail.step(&extra.name), &extra.json);
                }
                for (at, element) in elements.iter_mut().enumerate() {
                    let name = names.get(at).cloned().unwrap_or_else(|| (at + 1).to_string());
                    element.take_extra_fields(row, &trail.step(name.as_bytes()), each);
                }
            }
            Self::Nullable { values, .. } => values.take_extra_fields(row, trail, each),
            Self::Array { ends, items } => {
                for (index, item) in ends.span(row..row + 1).enumerate() {
                    items.take_extra_fields(item, &trail.item(index), each);
                }
            }
            Self::Map { ends, keys, values } => {
                for (index, entry) in ends.span(row..row + 1).enumerate() {
                    keys.take_extra_fields(entry, &trail.item(index), each);
                    values.take_extra_fields(entry, &trail.item(index), each);
                }
            }
            Self::Variant(variant) => {
                if let Some((member, place)) = variant.at(row) {
                    variant.members[member].take_extra_fields(place, trail, each);
                }
            }
            _ => {}
        }
    }
}
