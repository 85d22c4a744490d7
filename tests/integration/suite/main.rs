//! The `chsink` binary against a real ClickHouse, seen only as a user sees it.
#![expect(clippy::unwrap_used, reason = "it fails the test")]

mod alters;
mod backlog;
mod batching;
mod check;
mod configuration;
mod credentials;
mod damage;
mod dead_letters;
mod demo;
mod disk;
mod drain;
mod export;
mod extremes;
mod guarantee;
mod ingest;
mod kills;
mod lifecycle;
mod limits;
mod mapping;
mod metrics;
mod partial_writes;
mod real_data;
mod refusals;
mod retries;
mod schema;
mod send;
mod support;
mod transport;
mod values;
