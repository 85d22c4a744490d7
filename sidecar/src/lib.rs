//! chsink gets records into ClickHouse: it checks each row against the live table, makes it
//! durable, and delivers it in large batches, through outages, restarts and `ALTER TABLE`.
//!
//! This crate is the `chsink` command. Imports point one way, from `cli` through `server`,
//! `pipeline` and `workers` to `spill`, `encoder` and `clickhouse`, and from those to `reader` and
//! `schema`.

#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;
mod cause;
mod cli;
mod clickhouse;
mod config;
mod encoder;
pub mod job;
mod library;
mod memory;
mod meters;
mod pipeline;
mod problem;
mod reader;
mod schema;
mod server;
mod spill;
mod sync;
mod threads;
mod tls;
mod workers;

#[doc(hidden)]
pub use cli::main;
pub use library::*;
