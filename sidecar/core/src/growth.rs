//! A limit on how far one record may grow in its columns. Each `null` in a list of
//! `FixedString(1000000)` takes a megabyte, each `1,` in a list of Int256 takes 32 bytes, and blocks
//! are measured only between records.
//!
//! A record is read on one thread without a pause, so the count is thread-local. A scalar that needs
//! no padding never touches it.

use std::cell::Cell;

use crate::cause::Cause;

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

/// Runs a fast path. If that declines, what it has counted is given back, since the general path counts it again.
#[inline(always)]
pub fn attempt<T>(take: impl FnOnce() -> Option<T>) -> Option<T> {
    let left = BYTES_LEFT.get();
    let taken = take();
    if taken.is_none() {
        BYTES_LEFT.set(left);
    }
    taken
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
