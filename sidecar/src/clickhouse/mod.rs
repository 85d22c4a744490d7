//! Talking to ClickHouse over HTTP: what to ask, which settings to pin, and what its errors mean.

mod body;
mod client;
mod error;
mod guarantee;
mod server;
mod settings;
mod table;

pub use body::InsertBody;
pub use client::{Client, Credentials, Tls};
pub use error::{Class, ClickHouseError};
pub use guarantee::Storage;
pub use server::ServerInfo;
pub use settings::InsertSettings;
pub use table::{ColumnInfo, Description};
