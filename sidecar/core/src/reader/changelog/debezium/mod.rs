//! Debezium's JSON events, with or without their schema.

mod decimal;
mod event;
mod logical;
mod origin;
mod routes;
mod row;
mod unavailable;

pub use event::Event;
pub use routes::{Routed, Routes};
pub use row::Row;
