//! Records to checked columns, and columns to the bytes of an INSERT.
//!
//! A [`Plan`] is compiled from the live table once. Under it, records are read straight into the
//! columns of a [`Block`]: there is no tree and no allocation per row, and a bad row is undone by
//! truncating the columns. Nothing here knows a socket or a runtime.

mod block;
mod column;
mod output;
mod plan;
#[cfg(test)]
mod tests;
mod values;

pub use block::reading::{BlockInput, Findings, ReadLimits, Rejected, Unacceptable, count};
pub use block::{Block, shard};
pub use column::fill::FillError;
pub use column::{Column, Ends, UNEVEN, push_text};
pub use output::insert::{InsertWriter, RowDefaults};
pub use output::preview::Preview;
pub use plan::{Plan, Planned};
pub use values::{Rule, stored_uuid};
