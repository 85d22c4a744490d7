//! One column's values, held as ClickHouse's Native format lays them out.
//!
//! This file defines [`Column`] and its bookkeeping. The other files here add methods that fill a
//! column or write it out.

mod dictionary;
mod dynamic;
pub mod extra_fields;
pub mod fast_json;
pub mod fill;
mod geometry;
mod json;
mod native;
mod padding;
mod pairs;
mod postgres_list;
mod row_binary;
pub mod scalar_source;
mod to_json;
mod tuple;
mod tuple_rivals;
pub mod variant;
mod variant_match;
mod wrapped;

use std::ops::Range;
use std::sync::Arc;

use json::JsonColumn;
use tuple::TupleColumn;
use variant::{VariantColumn, VariantKind};

use crate::encoder::values::{NullValues, Rule, RuleError, ValueOptions};
use crate::schema::varint::{put_varint, take_varint};
use crate::schema::{Geo, Type};

/// The message for a row whose Nested lists are not all of one length.
pub const UNEVEN: &str = "the lists of a Nested column differ in length";
/// After this many keys in a row that differ from the previous object's order, the rest of an
/// object is read without predicting its keys.
pub const MAX_MISSES: u32 = 2;

/// A column of any type. A container holds the columns of its parts.
#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Column {
    /// Values of `rule.width()` bytes each, side by side.
    Fixed {
        rule: Rule,
        bytes: Vec<u8>,
        value_type: Arc<Type>,
        null_values: NullValues,
    },
    /// Strings. In `bytes`, each string follows its length as a varint.
    Text {
        bytes: Vec<u8>,
        ends: Ends,
        null_values: NullValues,
    },
    /// `nulls` has a byte for each row, 1 for NULL. `values` holds a default in those rows.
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
    Tuple(Box<TupleColumn>),
    Variant(Box<VariantColumn>),
    Json(Box<JsonColumn>),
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

    /// Where the last row ends.
    pub fn total(&self) -> usize {
        self.0.last().copied().unwrap_or(0)
    }

    /// The bytes or items that belong to `rows`.
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.start(rows.start)..self.start(rows.end)
    }

    /// The ends of `rows`, counted from the start of the first of those rows.
    pub fn rebased(&self, rows: Range<usize>) -> impl Iterator<Item = usize> {
        let base = self.start(rows.start);
        self.0[rows].iter().map(move |end| end - base)
    }

    #[inline(always)]
    pub fn push(&mut self, end: usize) {
        self.0.push(end);
    }

    /// Calls `write`, adds the end that it gives, and returns its other result. If adding an end
    /// would allocate, this returns `None` without calling `write`.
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
    pub fn new(value_type: &Type, options: ValueOptions) -> Result<Self, RuleError> {
        let of_part = ValueOptions { has_fallback: false, ..options };
        let with_null = ValueOptions { has_fallback: true, ..options };
        let inner = |value_type| Self::new(value_type, of_part).map(Box::new);
        let variant = |kind, types: &[Type]| {
            VariantColumn::new(kind, types, with_null).map(|variant| Self::Variant(variant.into()))
        };
        let ends = Ends::default();
        Ok(match value_type {
            Type::String => {
                Self::Text { bytes: Vec::new(), ends, null_values: NullValues::of_text(options) }
            }
            Type::Nullable(value_type) => Self::Nullable {
                nulls: Vec::new(),
                values: Self::new(value_type, with_null)?.into(),
            },
            Type::Array(value_type) => Self::Array { ends, items: inner(value_type)? },
            Type::Map(key, value) => {
                // A key cannot be null.
                let of_key =
                    ValueOptions { own_null_values: &[], table_null_values: &[], ..of_part };
                Self::Map { ends, keys: Self::new(key, of_key)?.into(), values: inner(value)? }
            }
            Type::Tuple(elements) => Self::Tuple(TupleColumn::new(elements, of_part)?.into()),
            Type::Variant(members) => variant(VariantKind::Listed, members)?,
            Type::Geo(Geo::Geometry) => {
                let mut shapes = Vec::from(Geo::SHAPES.map(Type::Geo));
                // A server may hang on a shape that it does not have.
                shapes.retain(|shape| !shape.holds_any(options.lacked_types));
                variant(VariantKind::Geometry, &shapes)?
            }
            &Type::Dynamic { max_types } => {
                let server_zone = options.server_zone.into();
                let lacked_types = options.lacked_types.into();
                let calendar = options.calendar;
                variant(
                    VariantKind::Dynamic { max_types, server_zone, lacked_types, calendar },
                    &[],
                )?
            }
            Type::Json(json) => Self::Json(JsonColumn::new(json, of_part)?.into()),
            &Type::QBit { of: ref item_type, dimension: dimension @ 1.. } => {
                Self::Vector { dimension, items: inner(item_type)? }
            }
            _ => {
                let rule = Rule::new(value_type, options)?;
                let null_values = NullValues::of_rule(&rule, options);
                Self::Fixed {
                    rule,
                    bytes: Vec::new(),
                    value_type: value_type.clone().into(),
                    null_values,
                }
            }
        })
    }

    /// Whether a value that fits the column may be one of its `nullValues`, so that no fast path may
    /// take it.
    #[inline(always)]
    pub fn hides_values(&self) -> bool {
        match self {
            Self::Fixed { null_values, .. } | Self::Text { null_values, .. } => {
                null_values.hides_values
            }
            _ => false,
        }
    }

    /// Those of the first scalar type within the column's type.
    fn null_values(&self) -> Option<&NullValues> {
        match self {
            Self::Fixed { null_values, .. } | Self::Text { null_values, .. } => Some(null_values),
            Self::Nullable { values: inner, .. }
            | Self::Map { values: inner, .. }
            | Self::Array { items: inner, .. }
            | Self::Vector { items: inner, .. } => inner.null_values(),
            Self::Tuple(tuple) => tuple.elements.first()?.null_values(),
            Self::Variant(variant) => Some(&variant.null_values),
            Self::Json(json) => Some(&json.null_values),
        }
    }

    /// The number of rows.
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

    /// Truncates the column to `rows` rows, or extends it to that many with defaults.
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
            Self::Text { bytes, ends, .. } => {
                for _ in 0..count {
                    push_text(bytes, ends, b"");
                }
            }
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
                for _ in 0..count {
                    push_text(&mut json.bytes, &mut json.ends, b"{}");
                }
            }
            Self::Vector { dimension, items } => items.push_defaults(count * *dimension),
        }
    }

    /// Keeps the first `rows` rows, and drops any part of a row after them.
    pub fn truncate(&mut self, rows: usize) {
        match self {
            Self::Fixed { rule, bytes, .. } => bytes.truncate(rows * rule.width()),
            Self::Text { bytes, ends, .. } => bytes.truncate(ends.truncate(rows)),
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
            (Self::Fixed { bytes, .. }, Self::Fixed { bytes: other_bytes, .. }) => {
                bytes.extend(other_bytes)
            }
            (
                Self::Text { bytes, ends, .. },
                Self::Text { bytes: other_bytes, ends: other_ends, .. },
            ) => {
                bytes.extend(other_bytes);
                ends.append(other_ends);
            }
            (
                Self::Nullable { nulls, values },
                Self::Nullable { nulls: other_nulls, values: other_values },
            ) => {
                nulls.extend(other_nulls);
                values.append(other_values);
            }
            (Self::Array { ends, items }, Self::Array { ends: other_ends, items: other_items }) => {
                ends.append(other_ends);
                items.append(other_items);
            }
            (
                Self::Map { ends, keys, values },
                Self::Map { ends: other_ends, keys: other_keys, values: other_values },
            ) => {
                ends.append(other_ends);
                keys.append(other_keys);
                values.append(other_values);
            }
            (Self::Tuple(tuple), Self::Tuple(other)) => {
                tuple.rows += other.rows;
                for (element, other_element) in tuple.elements.iter_mut().zip(&other.elements) {
                    element.append(other_element);
                }
            }
            (Self::Variant(variant), Self::Variant(other)) => variant.append(other),
            (Self::Json(json), Self::Json(other)) => {
                json.bytes.extend(&other.bytes);
                json.ends.append(&other.ends);
            }
            (Self::Vector { items, .. }, Self::Vector { items: other_items, .. }) => {
                items.append(other_items)
            }
            _ => unreachable!("blocks are joined only under one plan"),
        }
    }

    /// The bytes in use once `defaults` more rows of defaults are added.
    pub fn memory(&self, defaults: usize) -> usize {
        let default_ends = defaults * size_of::<usize>();
        match self {
            Self::Fixed { rule, bytes, .. } => bytes.len() + defaults * rule.width(),
            Self::Text { bytes, ends, .. } => bytes.len() + defaults + ends.memory() + default_ends,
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

/// Adds a row to a column that is laid out as text.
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
