//! The format of batch and dead-letter files: their names, their bytes, and the tokens made from them.
//!
//! Every later release must read what these types write. That includes the types inside them:
//! `Format` with its options, `Cause` and `TableId`. So nothing may be renamed or removed, and
//! `tests.rs` pins the JSON of it all. An addition that an older release would misread needs a new
//! [`VERSION`], a rule in [`min_version`], a fixture, and a line in `docs/spill.md`.

mod entry;
pub(super) mod frame;
mod key;
mod name;
pub(super) mod pack;
mod piece;
pub(super) mod records;
mod rejection;
mod sent;
mod shard;
#[cfg(test)]
mod tests;
mod version;

pub use entry::{Entry, FileHeader, Placement, RequestEntry};
pub use frame::{Checksummed, UnreadableFile};
pub use key::{KeyId, KeyRecord, RequestKey};
pub use name::{FileKind, FileName};
pub use piece::{Definition, Doubt, Piece, Token};
pub use records::{ALL_RECORDS, RecordRange, RecordSet, WrittenSet};
pub use rejection::{Fate, RejectedRange, RejectedRows, fit_rejections};
pub use sent::SentPart;
pub use shard::{Scope, ShardName};
pub use version::{LETTERS_VERSION, NEW_FILE_VERSION, VERSION, min_version};
