//! Reads Debezium's JSON events, with or without their schema.

mod decimal;
mod decode;
mod document;
mod event;
mod geometry;
mod logical;
mod order;
mod origin;
mod routes;
mod row;
mod source_log;
mod source_name;
mod unavailable;

pub use event::DebeziumEvent;
pub use order::EventOrder;
pub use routes::{Routed, Routes};
pub use row::DebeziumRow;
pub use source_log::{SourceLog, SourceLogs};
pub use source_name::SourceName;
