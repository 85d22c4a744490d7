//! The `ClickHouseSink` resource, and the reports that a sidecar makes about it.

pub mod report;
pub mod spec;
