//! What the server says of itself, kept to answer the questions of producers' own clients.

use serde::Deserialize;

use super::{ClickHouseError, Client};

#[derive(Default, Deserialize)]
pub struct ServerInfo {
    pub version: String,
    /// As JSON, which is a fraction of their size as values. Few sinks are ever asked for them.
    settings: String,
}

impl ServerInfo {
    /// A profile may keep a secret in a setting that takes text, so those show their defaults.
    pub async fn read(client: &Client) -> Result<Self, ClickHouseError> {
        let select = "SELECT version() AS version, toJSONString(groupArray(\
             [name, if(type IN ('String', 'URI', 'Map', 'Custom'), `default`, value), toString(readonly)]\
             )) AS settings FROM system.settings";
        Ok(client.rows(select).await?.pop().unwrap_or_default())
    }

    /// Each setting's name and value, and whether it is read-only.
    pub fn settings(&self) -> Vec<[String; 3]> {
        serde_json::from_str(&self.settings).unwrap_or_default()
    }
}
