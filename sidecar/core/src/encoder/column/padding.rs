//! What a column's items and defaults count against a record's limit on [growth](crate::growth).

use super::Column;
use crate::cause::Cause;
use crate::encoder::values::Rule;
use crate::growth::take;

impl Column {
    /// Adds `count` defaults, and counts them against the record's limit.
    pub(in crate::encoder) fn pad(&mut self, count: usize) -> Result<(), Cause> {
        take(count.saturating_mul(self.default_bytes()))?;
        self.push_defaults(count);
        Ok(())
    }

    /// [`Self::resize`], which counts the added defaults against the record's limit.
    pub(in crate::encoder) fn pad_to(&mut self, rows: usize) -> Result<(), Cause> {
        let len = self.len();
        if len == rows {
            return Ok(());
        }
        take(rows.saturating_sub(len).saturating_mul(self.default_bytes()))?;
        self.resize(rows);
        Ok(())
    }

    /// What is counted for each item of a list or map of this type. A FixedString's padding and the
    /// items of an inner list are counted where they are read.
    #[inline(always)]
    pub(in crate::encoder) fn item_bytes(&self) -> usize {
        match self {
            Self::Fixed { rule: Rule::FixedString(_), .. } => 0,
            Self::Fixed { rule, .. } => rule.width(),
            Self::Tuple(tuple) => tuple.item_bytes,
            Self::Nullable { .. } | Self::Variant(_) => self.nested_item_bytes(),
            _ => size_of::<usize>(),
        }
    }

    #[inline(never)]
    fn nested_item_bytes(&self) -> usize {
        match self {
            Self::Nullable { values, .. } => 1 + values.item_bytes(),
            // A tag, a position and a typical scalar.
            _ => 24,
        }
    }

    /// About how many bytes one default takes.
    pub(in crate::encoder) fn default_bytes(&self) -> usize {
        match self {
            Self::Fixed { rule, .. } => rule.width(),
            Self::Nullable { values, .. } => values.default_bytes().saturating_add(1),
            Self::Tuple(tuple) => {
                tuple.elements.iter().map(Self::default_bytes).fold(0, usize::saturating_add)
            }
            Self::Vector { dimension, items } => items.default_bytes().saturating_mul(*dimension),
            _ => size_of::<usize>(),
        }
    }
}
