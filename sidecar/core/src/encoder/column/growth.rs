//! A limit on how far one record may grow in its columns. Each `null` in a list of
//! `FixedString(1000000)` takes a megabyte, each `1,` in a list of Int256 takes 32 bytes, and blocks
//! are measured only between records.
//!
//! A record is read on one thread without a pause, so the count is thread-local. A scalar that needs
//! no padding never touches it.

use std::cell::Cell;

use super::Column;
use crate::cause::Cause;
use crate::encoder::values::Rule;

/// The value of `BYTES_LEFT` while no record is being read.
const UNLIMITED: usize = usize::MAX;

thread_local! {
    static BYTES_LEFT: Cell<usize> = const { Cell::new(UNLIMITED) };
}

/// Enforces the limit on this thread, from the first [`Self::renew`] until it is dropped.
pub struct GrowthLimit {
    pub bytes: usize,
}

impl GrowthLimit {
    /// Starts the count for a new record.
    #[inline(always)]
    pub fn renew(&self) {
        BYTES_LEFT.set(self.bytes);
    }

    /// The bytes that were counted since the last [`Self::renew`].
    #[inline(always)]
    pub fn used(&self) -> usize {
        self.bytes - BYTES_LEFT.get()
    }
}

impl Drop for GrowthLimit {
    fn drop(&mut self) {
        BYTES_LEFT.set(UNLIMITED);
    }
}

/// Counts bytes that the record adds, and fails if it has reached the limit.
#[inline]
pub fn take(bytes: usize) -> Result<(), Cause> {
    if try_take(bytes) { Ok(()) } else { Err(limit_exceeded()) }
}

/// [`take`], for a fast path, which leaves the error to the general one.
#[inline(always)]
pub fn try_take(bytes: usize) -> bool {
    let left = BYTES_LEFT.get().saturating_sub(bytes);
    BYTES_LEFT.set(left);
    left > 0
}

/// Fails if the record has reached the limit. The end of each row checks this again, because a
/// Variant hides the first failure by trying its next member.
#[inline(always)]
pub fn check() -> Result<(), Cause> {
    if BYTES_LEFT.get() == 0 { Err(limit_exceeded()) } else { Ok(()) }
}

#[cold]
fn limit_exceeded() -> Cause {
    Cause::new(
        "the record's items, nulls and padding would take too much memory as one row; send fewer \
         items in one record, or raise the memory limit",
    )
}

impl Column {
    /// Adds `count` defaults, and counts them against the record's limit.
    pub(in crate::encoder) fn pad(&mut self, count: usize) -> Result<(), Cause> {
        take(count.saturating_mul(self.default_bytes()))?;
        self.push_defaults(count);
        Ok(())
    }

    /// [`Self::resize`], which counts the added defaults against the record's limit.
    pub(in crate::encoder) fn pad_to(&mut self, rows: usize) -> Result<(), Cause> {
        take(rows.saturating_sub(self.len()).saturating_mul(self.default_bytes()))?;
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
            Self::Nullable { .. } | Self::Tuple(_) | Self::Variant(_) => self.nested_item_bytes(),
            _ => size_of::<usize>(),
        }
    }

    #[inline(never)]
    fn nested_item_bytes(&self) -> usize {
        match self {
            Self::Nullable { values, .. } => 1 + values.item_bytes(),
            Self::Tuple(tuple) => tuple.elements.iter().map(Self::item_bytes).sum(),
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
