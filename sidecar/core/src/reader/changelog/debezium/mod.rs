//! Reads Debezium's JSON events, with or without their schema.

mod decimal;
mod event;
mod logical;
mod origin;
mod routes;
mod row;
mod unavailable;

pub use event::DebeziumEvent;
pub use routes::{Routed, Routes};
pub use row::DebeziumRow;
