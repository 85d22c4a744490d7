//! From a sealed batch to rows in ClickHouse.
//!
//! [`Queues`] holds a table's sealed batches, and gives each [`ShardWork`] to a worker. A worker sends
//! one piece at a time. A piece is one INSERT: a range of a batch's records, for one shard, under one
//! token. Two rules make it safe to send a piece again:
//!
//! - A token's rows may shrink, but never grow.
//! - Rows move to a new token only when no attempt can have stored them. `verdict` decides that.

mod dead_letter_table;
mod destination;
mod insert_request;
mod queues;
mod reread;
mod resources;
mod sealed_batch;
mod verdict;
mod worker;

pub use dead_letter_table::ship_dead_letters;
pub use destination::{Destination, Setback};
pub use queues::Queues;
pub use reread::require_changelog;
pub use resources::Resources;
pub use sealed_batch::{BatchOutcome, LateRejections, ShardWork};
pub use worker::deliver;
