//! The record type of a table whose changelog is `ZSet`.

use serde::{Deserialize, Serialize};

/// What a [`ZSet`] record does to its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Adds the row.
    Insert,
    /// Removes the row.
    Delete,
    /// Removes the row that an update replaces.
    UpdateBefore,
    /// Adds the row that an update leaves.
    UpdateAfter,
}

/// A change to one row. A [`Writer`](crate::Writer) sends it like any other value, and its JSON is
/// what the ingest port takes.
///
/// ```
/// use chsink::ZSet;
///
/// #[derive(serde::Serialize)]
/// struct User {
///     id: u64,
///     name: &'static str,
/// }
///
/// let old = User { id: 1, name: "a" };
/// let new = User { id: 1, name: "b" };
/// let [retraction, insertion] = ZSet::update(old, new, 1_741_064_767_089);
/// assert!(retraction.is_delete_like() && insertion.is_insert_like());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ZSet<T> {
    /// What happens to the row.
    pub operation: Operation,
    /// How many copies of the row are added, or removed if it is negative. A record is rejected
    /// unless its weight has the operation's sign.
    pub weight: i64,
    /// When the change was made, in milliseconds since 1970.
    pub emit_timestamp: i64,
    /// The row.
    pub event: T,
}

impl<T> ZSet<T> {
    /// Adds one copy of a row.
    pub fn insert(event: T, emit_timestamp: i64) -> Self {
        Self { operation: Operation::Insert, weight: 1, emit_timestamp, event }
    }

    /// Removes one copy of a row.
    pub fn delete(event: T, emit_timestamp: i64) -> Self {
        Self { operation: Operation::Delete, weight: -1, emit_timestamp, event }
    }

    /// Replaces a row by another. Send the two records in this order.
    pub fn update(before: T, after: T, emit_timestamp: i64) -> [Self; 2] {
        [
            Self { operation: Operation::UpdateBefore, ..Self::delete(before, emit_timestamp) },
            Self { operation: Operation::UpdateAfter, ..Self::insert(after, emit_timestamp) },
        ]
    }

    /// Whether the record is an insertion, or the second half of an update.
    pub fn is_insert_like(&self) -> bool {
        matches!(self.operation, Operation::Insert | Operation::UpdateAfter)
    }

    /// Whether the record is a deletion, or the first half of an update.
    pub fn is_delete_like(&self) -> bool {
        !self.is_insert_like()
    }
}
