//! The part of chsink that turns a producer's bytes into the body of an INSERT.
//!
//! Everything here is synchronous, and knows no socket or async runtime.
//!
//! This crate promises no API: any release may change it. Use the `chsink` crate instead.
#![expect(missing_docs, reason = "items are public only so that the `chsink` crate can use them")]
#![expect(clippy::len_without_is_empty, reason = "only what `chsink` needs is here")]

pub mod cause;
pub mod encoder;
mod growth;
pub mod reader;
pub mod schema;
mod simd;
pub mod suggestion;
pub mod sync;
