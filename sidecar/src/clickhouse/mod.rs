//! Talking to ClickHouse over HTTP: what to ask, which settings to pin, and what its errors mean.

mod add_column;
mod body;
mod capabilities;
mod classify;
mod client;
mod error;
mod examination;
mod functions;
mod guarantee;
mod server;
mod settings;
mod statement;
mod steadiness;
mod table;
mod tls;
mod ttl;
mod window;

pub use body::InsertBody;
pub use capabilities::{Capabilities, JSON_AS_TEXT};
pub use classify::{Answer, TableFacts, classify};
pub use client::{Client, Credentials, client_for_callers};
pub use error::ClickHouseError;
pub use examination::{Examination, Partitions, RefusedRows};
pub use guarantee::Storage;
pub use server::ServerInfo;
pub use settings::{InsertSettings, JSON_READING};
pub use statement::{InsertStatement, SettingList};
pub use table::{ColumnInfo, Description};
pub use tls::ClientTls;
pub use ttl::TtlRule;
