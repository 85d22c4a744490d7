//! Locking without a second way to fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A release build aborts on a panic, so there is no poisoned state to guard against.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
