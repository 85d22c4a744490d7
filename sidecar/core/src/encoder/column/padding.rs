//! A limit on the bytes that a record adds to its columns without sending them. Each `null` in a
//! list of `FixedString(1000000)` takes a megabyte, and blocks are measured only between records.
//!
//! A record is read on one thread without a pause, so the count is thread-local. Values that need
//! no padding never touch it.

use std::cell::Cell;

use super::Column;
use crate::cause::Cause;

const MAX_BYTES: usize = 128 << 20;
/// The value of `BYTES_LEFT` while no record is being read.
const UNLIMITED: usize = usize::MAX;

thread_local! {
    static BYTES_LEFT: Cell<usize> = const { Cell::new(UNLIMITED) };
}

/// Enforces the limit on this thread, from the first [`Self::renew`] until it is dropped.
pub struct PaddingLimit;

impl PaddingLimit {
    /// Starts the count for a new record.
    #[inline(always)]
    pub fn renew(&self) {
        BYTES_LEFT.set(MAX_BYTES);
    }

    /// The bytes of padding since the last [`Self::renew`].
    #[inline(always)]
    pub fn used(&self) -> usize {
        MAX_BYTES - BYTES_LEFT.get()
    }
}

impl Drop for PaddingLimit {
    fn drop(&mut self) {
        BYTES_LEFT.set(UNLIMITED);
    }
}

/// Counts padding that is about to be written, and fails if the record has reached the limit.
#[inline]
pub fn take(bytes: usize) -> Result<(), Cause> {
    BYTES_LEFT.set(BYTES_LEFT.get().saturating_sub(bytes));
    check()
}

/// Fails if the record has reached the limit. The end of each row checks this again, because a
/// Variant hides the first failure by trying its next member.
#[inline(always)]
pub fn check() -> Result<(), Cause> {
    if BYTES_LEFT.get() == 0 { Err(limit_exceeded()) } else { Ok(()) }
}

#[cold]
fn limit_exceeded() -> Cause {
    Cause::new(format!(
        "the record's nulls, absent fields and short FixedStrings would be padded to {} MiB or \
         more; send fewer items in one record",
        MAX_BYTES >> 20
    ))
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

    /// About how many bytes one default takes.
    fn default_bytes(&self) -> usize {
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
