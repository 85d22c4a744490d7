//! Talking to ClickHouse over HTTP: what to ask, which settings to pin, and what its errors mean.

mod body;
mod classify;
mod client;
mod error;
mod guarantee;
mod server;
mod settings;
mod table;

pub use body::InsertBody;
pub use classify::{Answer, TableFacts, classify};
pub use client::{Client, ClientTls, Credentials};
pub use error::ClickHouseError;
pub use guarantee::Storage;
pub use server::ServerInfo;
pub use settings::InsertSettings;
pub use table::{ColumnInfo, Description};
