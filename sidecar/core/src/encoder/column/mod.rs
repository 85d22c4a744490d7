//! One column's values, held as ClickHouse's Native format lays them out.

mod dynamic;
pub mod extra_fields;
pub mod fast_json;
pub mod fill;
mod geometry;
mod json;
mod native;
pub mod padding;
mod row_binary;
pub mod scalar_source;
mod to_json;
mod tuple;
pub mod variant;
mod variant_match;

use std::ops::Range;
use std::sync::Arc;

use json::Json;
use tuple::Tuple;
use variant::{Kind, Variant};

use crate::encoder::values::{Rule, TimeOptions, Unusable};
use crate::schema::varint::{put_varint, take_varint};
use crate::schema::{Geo, Type};

pub const UNEVEN: &str = "the lists of a Nested column differ in length";
/// After these, a map is taken to have an order of its own.
pub const MOST_MISSES: u32 = 2;

#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Column {
    Fixed {
        rule: Rule,
        bytes: Vec<u8>,
        of: Arc<Type>,
    },
    /// Each string follows its length in `bytes`.
    Text {
        bytes: Vec<u8>,
        ends: Ends,
    },
    Nullable {
        nulls: Vec<u8>,
        values: Box<Column>,
    },
    Array {
        ends: Ends,
        items: Box<Column>,
    },
    Map {
        ends: Ends,
        keys: Box<Column>,
        values: Box<Column>,
    },
    Tuple(Box<Tuple>),
    Variant(Box<Variant>),
    Json(Box<Json>),
    /// A QBit, whose rows all have `dimension` items.
    Vector {
        dimension: usize,
        items: Box<Column>,
    },
}

/// Where each row ends among the bytes or items that a column's rows share.
#[derive(Clone, Debug, Default)]
pub struct Ends(pub(super) Vec<usize>);

impl Ends {
    /// Where `row` starts.
    pub fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.0[before])
    }

    pub fn total(&self) -> usize {
        self.0.last().copied().unwrap_or(0)
    }

    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.start(rows.start)..self.start(rows.end)
    }

    /// The ends of `rows`, counted from the first of them.
    pub fn rebased(&self, rows: Range<usize>) -> impl Iterator<Item = usize> {
        let base = self.start(rows.start);
        self.0[rows].iter().map(move |end| end - base)
    }

    #[inline(always)]
    pub fn push(&mut self, end: usize) {
        self.0.push(end);
    }

    /// Adds the end that `write` gives. It is not called if that would take an allocation.
    #[inline(always)]
    pub fn push_within_capacity<T>(
        &mut self,
        write: impl FnOnce() -> Option<(usize, T)>,
    ) -> Option<T> {
        if self.0.len() == self.0.capacity() {
            return None;
        }
        let (end, written) = write()?;
        self.0.push(end);
        Some(written)
    }

    /// Keeps `rows` rows, and returns where they end.
    fn truncate(&mut self, rows: usize) -> usize {
        self.0.truncate(rows);
        self.total()
    }

    fn append(&mut self, other: &Self) {
        let base = self.total();
        self.0.extend(other.0.iter().map(|end| base + end));
    }

    fn memory(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

impl Column {
    /// An empty column for a [plain](Type::plain) type.
    pub fn new(of: &Type, options: TimeOptions) -> Result<Self, Unusable> {
        let inner = |of| Self::new(of, options).map(Box::new);
        let variant =
            |kind, of: &[Type]| Variant::new(kind, of, options).map(|v| Self::Variant(v.into()));
        let ends = Ends::default();
        Ok(match of {
            Type::String => Self::Text { bytes: Vec::new(), ends },
            Type::Nullable(of) => Self::Nullable { nulls: Vec::new(), values: inner(of)? },
            Type::Array(of) => Self::Array { ends, items: inner(of)? },
            Type::Map(key, value) => Self::Map { ends, keys: inner(key)?, values: inner(value)? },
            Type::Tuple(elements) => Self::Tuple(Tuple::new(elements, options)?.into()),
            Type::Variant(members) => variant(Kind::Listed, members)?,
            Type::Geo(Geo::Geometry) => variant(Kind::Geometry, &Geo::SHAPES.map(Type::Geo))?,
            &Type::Dynamic { max_types } => {
                variant(Kind::Dynamic { max_types, server_zone: options.server_zone.into() }, &[])?
            }
            Type::Json(of) => Self::Json(Json::new(of, options)?.into()),
            &Type::QBit { ref of, dimension: dimension @ 1.. } => {
                Self::Vector { dimension, items: inner(of)? }
            }
            _ => Self::Fixed {
                rule: Rule::new(of, options)?,
                bytes: Vec::new(),
                of: of.clone().into(),
            },
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Fixed { rule, bytes, .. } => bytes.len() / rule.width(),
            Self::Nullable { nulls, .. } => nulls.len(),
            Self::Text { ends, .. } | Self::Array { ends, .. } | Self::Map { ends, .. } => {
                ends.0.len()
            }
            Self::Tuple(tuple) => tuple.rows,
            Self::Variant(variant) => variant.tags.len(),
            Self::Json(json) => json.ends.0.len(),
            Self::Vector { dimension, items } => items.len() / dimension,
        }
    }

    /// Cuts it to `rows` rows, or fills it with defaults.
    pub fn resize(&mut self, rows: usize) {
        match rows.checked_sub(self.len()) {
            Some(0) => {}
            Some(missing) => self.push_defaults(missing),
            None => self.truncate(rows),
        }
    }

    /// Adds `count` rows of the type's default.
    pub fn push_defaults(&mut self, count: usize) {
        match self {
            Self::Fixed { rule, bytes, .. } => rule.write_defaults(count, bytes),
            Self::Text { bytes, ends } => (0..count).for_each(|_| push_text(bytes, ends, b"")),
            Self::Nullable { nulls, values } => {
                nulls.resize(nulls.len() + count, 1);
                values.push_defaults(count);
            }
            Self::Array { ends, .. } | Self::Map { ends, .. } => {
                ends.0.resize(ends.0.len() + count, ends.total());
            }
            Self::Tuple(tuple) => tuple.end_rows(count),
            Self::Variant(variant) => variant.push_nulls(count),
            Self::Json(json) => {
                (0..count).for_each(|_| push_text(&mut json.bytes, &mut json.ends, b"{}"))
            }
            Self::Vector { dimension, items } => items.push_defaults(count * *dimension),
        }
    }

    /// Keeps the first `rows` rows, and drops any part of a row after them.
    pub fn truncate(&mut self, rows: usize) {
        match self {
            Self::Fixed { rule, bytes, .. } => bytes.truncate(rows * rule.width()),
            Self::Text { bytes, ends } => bytes.truncate(ends.truncate(rows)),
            Self::Nullable { nulls, values } => {
                nulls.truncate(rows);
                values.truncate(rows);
            }
            Self::Array { ends, items } => items.truncate(ends.truncate(rows)),
            Self::Map { ends, keys, values } => {
                let entries = ends.truncate(rows);
                keys.truncate(entries);
                values.truncate(entries);
            }
            Self::Tuple(tuple) => tuple.truncate(rows),
            Self::Variant(variant) => variant.truncate(rows),
            Self::Json(json) => json.bytes.truncate(json.ends.truncate(rows)),
            Self::Vector { dimension, items } => items.truncate(rows * *dimension),
        }
    }

    /// Adds the rows of a column of the same type.
    pub fn append(&mut self, other: &Self) {
        match (self, other) {
            (Self::Fixed { bytes, .. }, Self::Fixed { bytes: more, .. }) => bytes.extend(more),
            (Self::Text { bytes, ends }, Self::Text { bytes: more, ends: more_ends }) => {
                bytes.extend(more);
                ends.append(more_ends);
            }
            (
                Self::Nullable { nulls, values },
                Self::Nullable { nulls: more, values: more_values },
            ) => {
                nulls.extend(more);
                values.append(more_values);
            }
            (Self::Array { ends, items }, Self::Array { ends: more_ends, items: more }) => {
                ends.append(more_ends);
                items.append(more);
            }
            (
                Self::Map { ends, keys, values },
                Self::Map { ends: more_ends, keys: more, values: more_values },
            ) => {
                ends.append(more_ends);
                keys.append(more);
                values.append(more_values);
            }
            (Self::Tuple(tuple), Self::Tuple(more)) => {
                tuple.rows += more.rows;
                tuple.elements.iter_mut().zip(&more.elements).for_each(|(a, b)| a.append(b));
            }
            (Self::Variant(variant), Self::Variant(more)) => variant.append(more),
            (Self::Json(json), Self::Json(more)) => {
                json.bytes.extend(&more.bytes);
                json.ends.append(&more.ends);
            }
            (Self::Vector { items, .. }, Self::Vector { items: more, .. }) => items.append(more),
            _ => unreachable!("blocks are joined only under one plan"),
        }
    }

    /// The bytes in use once `defaults` more rows of defaults are added.
    pub fn memory(&self, defaults: usize) -> usize {
        let default_ends = defaults * size_of::<usize>();
        match self {
            Self::Fixed { rule, bytes, .. } => bytes.len() + defaults * rule.width(),
            Self::Text { bytes, ends } => bytes.len() + defaults + ends.memory() + default_ends,
            Self::Nullable { nulls, values } => nulls.len() + defaults + values.memory(defaults),
            Self::Array { ends, items } => ends.memory() + default_ends + items.memory(0),
            Self::Map { ends, keys, values } => {
                ends.memory() + default_ends + keys.memory(0) + values.memory(0)
            }
            Self::Tuple(tuple) => {
                tuple.elements.iter().map(|element| element.memory(defaults)).sum()
            }
            Self::Variant(variant) => variant.memory(defaults),
            Self::Json(json) => json.bytes.len() + 3 * defaults + json.ends.memory() + default_ends,
            Self::Vector { dimension, items } => items.memory(defaults * dimension),
        }
    }
}

#[inline(always)]
pub fn push_text(bytes: &mut Vec<u8>, ends: &mut Ends, text: &[u8]) {
    put_varint(bytes, text.len());
    bytes.extend_from_slice(text);
    ends.push(bytes.len());
}

/// One row of a column that is laid out as text, without its length.
pub fn text_at<'a>(bytes: &'a [u8], ends: &Ends, row: usize) -> &'a [u8] {
    let mut text = &bytes[ends.span(row..row + 1)];
    take_varint(&mut text);
    text
}
