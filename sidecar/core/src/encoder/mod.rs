//! Turns records into checked columns, and columns into the bytes of an INSERT.
//!
//! A [`Plan`] is compiled from the live table once. Under that plan, records are read straight into
//! the columns of a [`Block`]: there is no tree and no allocation per row, and a bad row is undone
//! by truncating the columns. Nothing here uses a socket or a runtime.
//!
//! Each folder imports only the folders above it:
//!
//! | Folder | Job |
//! |---|---|
//! | `values` | The rules for single values of fixed width |
//! | `column` | The recursive [`Column`] and its methods |
//! | `plan` | A table, compiled |
//! | `block` | Records to rows |
//! | `output` | Rows to the body of an INSERT |

mod block;
mod column;
mod output;
mod plan;
#[cfg(test)]
mod tests;
mod values;

pub use block::awaited::{Awaited, NewColumn};
pub use block::reading::{BlockInput, Findings, ReadLimits, Rejected, Unacceptable, count};
pub use block::{Block, shard};
pub use column::fill::FillError;
pub use column::{Column, Ends, UNEVEN, push_text};
pub use output::insert::{InsertWriter, RowDefaults, put_header};
pub use output::preview::Preview;
pub use plan::supplied::AcceptingPod;
pub use plan::{Plan, Planned};
pub(crate) use values::time_text;
pub use values::{Rule, stored_uuid};
