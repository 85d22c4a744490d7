//! Records to checked columns, and columns to the bytes of an INSERT.
//!
//! A [`Plan`] is compiled from the live table once. Under it, records are read straight into the
//! columns of a [`Block`]: there is no tree and no allocation per row, and a bad row is undone by
//! truncating the columns. Nothing here knows a socket or a runtime.

mod arrow;
mod block;
mod changes;
mod collected;
mod column;
mod dictionary;
mod dynamic;
mod fields;
mod fill;
mod geometry;
mod json;
mod lone;
mod named;
mod native;
mod nearness;
mod nested;
mod padding;
mod plan;
mod preview;
mod reading;
mod recycle;
mod row;
mod row_binary;
pub mod shard;
mod show;
mod strays;
#[cfg(test)]
mod tests;
mod tuple;
mod usual_json;
mod values;
mod variant;
mod wire;

pub use block::Block;
pub use column::{Column, Ends, push_text};
pub use fill::FillError;
pub use nested::UNEVEN;
pub use plan::{Plan, Planned};
pub use preview::Preview;
pub use reading::{BlockInput, Findings, ReadLimits, Rejected, Unacceptable, count};
pub use values::{Rule, stored_uuid};
pub use wire::{InsertWriter, RowDefaults};
