//! One column's values, held as ClickHouse's Native format lays them out.

use std::ops::Range;
use std::sync::Arc;

use super::values::{Rule, TimeOptions, Unusable};
use super::wire::put_varint;
use crate::schema::Type;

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
}

/// Where each row ends among the bytes or items that a column's rows share.
#[derive(Clone, Debug, Default)]
pub struct Ends(Vec<usize>);

impl Ends {
    /// Where `row` starts.
    pub fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.0[before])
    }

    pub fn total(&self) -> usize {
        self.start(self.0.len())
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
        let ends = Ends::default();
        Ok(match of {
            Type::String => Self::Text { bytes: Vec::new(), ends },
            Type::Nullable(of) => Self::Nullable { nulls: Vec::new(), values: inner(of)? },
            Type::Array(of) => Self::Array { ends, items: inner(of)? },
            Type::Map(key, value) => Self::Map { ends, keys: inner(key)?, values: inner(value)? },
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
        }
    }
}

#[inline(always)]
pub fn push_text(bytes: &mut Vec<u8>, ends: &mut Ends, text: &[u8]) {
    put_varint(bytes, text.len());
    bytes.extend_from_slice(text);
    ends.push(bytes.len());
}
