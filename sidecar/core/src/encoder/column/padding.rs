//! A limit on the bytes that a record adds to its columns without sending them. Each `null` in a
//! list of `FixedString(1000000)` is a megabyte, and blocks are measured only between records.
//!
//! A record is read on one thread without a pause, so the count is the thread's. Values that need no
//! padding never touch it.

use std::cell::Cell;

use super::Column;
use crate::cause::Cause;

const MOST_BYTES: usize = 128 << 20;
/// What is left while no record is being read.
const UNLIMITED: usize = usize::MAX;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(UNLIMITED) };
}

/// The limit holds from the first [`Self::renew`] until this is dropped.
pub struct Allowance;

impl Allowance {
    #[inline(always)]
    pub fn renew(&self) {
        LEFT.set(MOST_BYTES);
    }

    #[inline(always)]
    pub fn used(&self) -> usize {
        MOST_BYTES - LEFT.get()
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        LEFT.set(UNLIMITED);
    }
}

/// Counts padding that is about to be written.
#[inline]
pub fn take(bytes: usize) -> Result<(), Cause> {
    LEFT.set(LEFT.get().saturating_sub(bytes));
    check()
}

/// Fails from the first refusal until the next record, since a Variant would hide that refusal.
#[inline(always)]
pub fn check() -> Result<(), Cause> {
    if LEFT.get() == 0 { Err(too_much()) } else { Ok(()) }
}

#[cold]
fn too_much() -> Cause {
    Cause::new(format!(
        "the record's nulls, absent fields and short FixedStrings would be padded to {} MiB or \
         more; send fewer items in one record",
        MOST_BYTES >> 20
    ))
}

impl Column {
    /// Adds `count` defaults, where the record decides how many there are.
    pub(in crate::encoder) fn pad(&mut self, count: usize) -> Result<(), Cause> {
        take(count.saturating_mul(self.default_bytes()))?;
        self.push_defaults(count);
        Ok(())
    }

    /// [`Self::resize`], where the record decides the size.
    pub(in crate::encoder) fn pad_to(&mut self, rows: usize) -> Result<(), Cause> {
        take(rows.saturating_sub(self.len()).saturating_mul(self.default_bytes()))?;
        self.resize(rows);
        Ok(())
    }

    /// About what one default takes.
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
