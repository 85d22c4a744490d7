//! Talking to ClickHouse over HTTP: what to ask, which settings to pin, and what its errors mean.

mod body;
mod client;
mod error;
mod guarantee;
mod server;
mod settings;
mod table;

pub use body::Body;
pub use client::{Client, Credentials, Tls};
pub use error::{Class, Error};
pub use guarantee::Storage;
pub use server::Server;
pub use settings::Settings;
pub use table::{ColumnInfo, Description};
