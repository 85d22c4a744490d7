//! chsink gets records into ClickHouse: it checks each row against the live table, makes it
//! durable, and delivers it in large batches, through outages, restarts and `ALTER TABLE`.
//!
//! This crate is the `chsink` command, and a library of the same parts:
//!
//! | To | Use |
//! |---|---|
//! | Get `Serialize` rows or Arrow batches into a table | [`Writer`] or [`BlockingWriter`], from a [`Builder`] |
//! | Make the body of an insert, and send it yourself | [`Encoder`] |
//! | Read a YTsaurus job's input | [`job::Reader`] |
//! | Write inserts, updates and deletions | [`ZSet`] |
//!
//! No value is changed to make it fit. A row that does not fit is rejected, alone, with its column
//! and the reason.
//!
//! The default feature `cli` builds the command and its HTTP server. A program that uses only the
//! library can leave them out, with their dependencies, by setting `default-features = false`.
//!
//! # Writing rows
//!
//! ```no_run
//! #[derive(serde::Serialize)]
//! struct Visit<'a> {
//!     id: u64,
//!     page: &'a str,
//! }
//!
//! let builder = chsink::Builder::new("http://localhost:8123", "visits");
//! let mut writer = builder.spill_dir("spill").open_blocking()?;
//! writer.write(&Visit { id: 1, page: "/" })?;
//! for rejection in writer.close()?.rejections {
//!     eprintln!("row {}: {}", rejection.row, rejection.reason);
//! }
//! # Ok::<(), chsink::Error>(())
//! ```
//!
//! # Encoding rows
//!
//! ```
//! use chsink::{Check, Encoder, Schema, WireFormat};
//!
//! #[derive(serde::Serialize)]
//! struct Order<'a> {
//!     item: &'a str,
//!     count: u32,
//! }
//!
//! let schema = Schema::new("orders", [("item", "String"), ("count", "UInt8")]);
//! let mut encoder = Encoder::new(&schema, WireFormat::RowBinary, Check::Full)?;
//! encoder.encode(&Order { item: "tea", count: 2 })?;
//! let bad = encoder.encode(&Order { item: "rice", count: 300 }).unwrap_err();
//! assert_eq!(bad.to_string(), "column count: 300 does not fit UInt8");
//!
//! // The body of a POST whose `query` is `encoder.statement()`.
//! let frame = encoder.finish().unwrap();
//! assert!(frame.ends_with(b"\x03tea\x02"));
//! # Ok::<(), chsink::Error>(())
//! ```

#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "the inner modules have items that only the server and the commands use"
    )
)]

// Imports point one way. `docs/architecture.md` has the order, and a test holds the code to it.

mod catalog;
#[cfg(feature = "cli")]
mod cli;
mod clickhouse;
mod config;
mod delivery;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
mod ingest;
pub mod job;
mod library;
#[cfg(feature = "cli")]
mod parquet;
mod runtime;
#[cfg(feature = "cli")]
mod server;
mod sink;
mod spill;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
pub use library::{
    BlockingWriter, Builder, ChangelogFormat, Check, Compression, Encoder, Error, InsertFormat,
    OnBadRow, Operation, Rejection, Report, Schema, TimeUnit, WireFormat, Writer, ZSet,
};
