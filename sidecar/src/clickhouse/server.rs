//! What the server says of itself, for its capabilities and for the questions of producers' own clients.

use serde::Deserialize;

use super::{ClickHouseError, Client};

#[derive(Default, Deserialize)]
pub struct ServerInfo {
    pub version: String,
    pub revision: u32,
    pub display_name: String,
    /// Kept as JSON, which is far smaller than parsed values. Few sinks are ever asked for them.
    settings: String,
}

/// A setting as `system.settings` has it.
#[derive(Deserialize)]
pub struct ShownSetting {
    pub name: String,
    pub value: String,
    readonly: String,
}

impl ShownSetting {
    pub fn is_readonly(&self) -> bool {
        self.readonly != "0"
    }
}

impl ServerInfo {
    /// A profile may keep a secret in a setting that takes text, so those show their defaults.
    pub async fn read(client: &Client) -> Result<Self, ClickHouseError> {
        let select = "SELECT version() AS version, revision() AS revision, \
             displayName() AS display_name, toJSONString(groupArray(\
             [name, if(type IN ('String', 'URI', 'Map', 'Custom'), `default`, value), toString(readonly)]\
             )) AS settings FROM system.settings";
        Ok(client.rows(select).await?.pop().unwrap_or_default())
    }

    pub(super) fn has_setting(&self, name: &str) -> bool {
        self.settings.contains(&format!("[\"{name}\","))
    }

    pub fn is_on(&self, setting: &str) -> bool {
        self.settings.contains(&format!("[\"{setting}\",\"1\""))
    }

    pub fn settings(&self) -> Vec<ShownSetting> {
        serde_json::from_str(&self.settings).unwrap_or_default()
    }
}
