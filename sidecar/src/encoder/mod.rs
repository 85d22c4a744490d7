//! Records to checked columns, and columns to the bytes of an INSERT.
//!
//! A [`Plan`] is compiled from the live table once. Under it, records are read straight into the
//! columns of a [`Block`]: there is no tree and no allocation per row, and a bad row is undone by
//! truncating the columns. Nothing here knows a socket or a runtime.

mod arrow;
mod block;
mod column;
mod fields;
mod fill;
mod named;
mod nested;
mod plan;
mod reading;
mod row;
#[cfg(test)]
mod tests;
mod values;
mod wire;

pub use block::Block;
pub use plan::Plan;
pub use reading::{Findings, Input, Limits, Rejected, Unacceptable, count};
pub use wire::{Insert, RowDefaults, put_text, put_varint};
