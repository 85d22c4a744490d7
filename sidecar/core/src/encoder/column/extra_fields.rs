//! The fields of an object that a Tuple has no element for.

use super::Column;
use super::tuple::Tuple;
use crate::cause::excerpt;

#[derive(Clone, Debug)]
pub struct Stray {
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
    pub fn has_strays(&self) -> bool {
        match self {
            Self::Tuple(tuple) => {
                !tuple.strays.is_empty()
                    || tuple.containers.iter().any(|&at| tuple.elements[at].has_strays())
            }
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                inner.has_strays()
            }
            Self::Map { keys, values, .. } => keys.has_strays() || values.has_strays(),
            Self::Variant(variant) => variant.members.iter().any(Self::has_strays),
            _ => false,
        }
    }

    /// Hands `each` those of `row`, with their values as JSON.
    pub fn take_strays(&mut self, row: usize, trail: &Trail, each: &mut dyn FnMut(Trail, &[u8])) {
        if !self.has_strays() {
            return;
        }
        match self {
            Self::Tuple(tuple) => {
                let Tuple { names, elements, strays, .. } = &mut **tuple;
                while let Some(stray) = strays.pop_front_if(|stray| stray.row <= row) {
                    each(trail.step(&stray.name), &stray.json);
                }
                for (at, element) in elements.iter_mut().enumerate() {
                    let name = names.get(at).cloned().unwrap_or_else(|| (at + 1).to_string());
                    element.take_strays(row, &trail.step(name.as_bytes()), each);
                }
            }
            Self::Nullable { values, .. } => values.take_strays(row, trail, each),
            Self::Array { ends, items } => {
                for (index, item) in ends.span(row..row + 1).enumerate() {
                    items.take_strays(item, &trail.item(index), each);
                }
            }
            Self::Map { ends, keys, values } => {
                for (index, entry) in ends.span(row..row + 1).enumerate() {
                    keys.take_strays(entry, &trail.item(index), each);
                    values.take_strays(entry, &trail.item(index), each);
                }
            }
            Self::Variant(variant) => {
                if let Some((member, place)) = variant.at(row) {
                    variant.members[member].take_strays(place, trail, each);
                }
            }
            _ => {}
        }
    }
}
