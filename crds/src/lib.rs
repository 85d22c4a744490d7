//! The `ClickHouseSink` resource, and the reports that a sidecar makes about it.

#[cfg(feature = "kubernetes")]
mod definition;
pub mod report;
pub mod spec;
#[cfg(feature = "kubernetes")]
pub mod status;

#[cfg(feature = "kubernetes")]
pub use definition::definition;
