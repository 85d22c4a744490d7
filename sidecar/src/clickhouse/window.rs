//! How long a MergeTree remembers the tokens of its inserts.

use std::fmt;
use std::time::Duration;

use chsink_core::schema::{TableId, sql};
use serde::Deserialize;

use super::{ClickHouseError, Client, Description};

/// The shortest defaults of any release, for a Replicated table whose settings the user may not read.
const ASSUMED_PARTS: u64 = 1000;
const ASSUMED_SECONDS: u64 = 3600;

#[derive(Clone, PartialEq, Eq)]
pub struct Window {
    table: TableId,
    is_replicated: bool,
    /// How many parts the table remembers. `None` if the user may not read that.
    parts: Option<u64>,
    /// How long a Replicated table remembers them.
    seconds: Option<u64>,
}

impl Window {
    pub(super) async fn read(
        client: &Client,
        table: &Description,
    ) -> Result<Self, ClickHouseError> {
        let is_replicated = table.is_replicated();
        let mut window = Self { table: table.id(), is_replicated, parts: None, seconds: None };
        window.parts = setting(client, table, window.setting()).await?;
        if is_replicated {
            let seconds = setting(client, table, "replicated_deduplication_window_seconds").await?;
            window.seconds = Some(seconds.unwrap_or(ASSUMED_SECONDS));
        }
        Ok(window)
    }

    /// The name of the setting that gives the window's size.
    pub(super) fn setting(&self) -> &'static str {
        if self.is_replicated {
            "replicated_deduplication_window"
        } else {
            "non_replicated_deduplication_window"
        }
    }

    /// The window's size. If it is unknown, this is ClickHouse's default: only replicated tables have one.
    pub fn parts(&self) -> u64 {
        self.parts.unwrap_or(if self.is_replicated { ASSUMED_PARTS } else { 0 })
    }

    /// Whether the table may have forgotten an insert that was sent `age` ago.
    pub async fn may_have_passed(&self, client: &Client, age: Duration) -> bool {
        if self.seconds.is_some_and(|seconds| age.as_secs() >= seconds) {
            return true;
        }
        // Where the parts cannot be counted, one a second is assumed, as ClickHouse advises.
        let written = self.parts_written(client, age).await.unwrap_or(age.as_secs());
        written > self.parts()
    }

    /// At least as many parts as all writers have written in the last `age`. Each takes a block
    /// number, and a Replicated table counts those in each partition by itself.
    async fn parts_written(&self, client: &Client, age: Duration) -> Option<u64> {
        #[derive(Deserialize)]
        struct CountRow {
            written: String,
        }
        let select = format!(
            "SELECT toString(sum(blocks)) AS written FROM (SELECT max(max_block_number) - \
             maxIf(max_block_number, modification_time < now() - {}) AS blocks FROM system.parts \
             WHERE database = {} AND table = {} GROUP BY {})",
            age.as_secs() + 1,
            sql::literal(&self.table.database),
            sql::literal(&self.table.name),
            if self.is_replicated { "partition_id" } else { "table" },
        );
        client.rows::<CountRow>(&select).await.ok()?.pop()?.written.parse().ok()
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts {
            Some(parts) => write!(f, "{} remembers its last {parts} parts", self.table)?,
            None => write!(f, "{} remembers the server's default number of parts", self.table)?,
        }
        if self.is_replicated {
            f.write_str(", for replicated_deduplication_window_seconds")?;
        }
        Ok(())
    }
}

/// The value of a MergeTree's setting: its own, or else the server's. `None` if the user may not read
/// the server's.
async fn setting(
    client: &Client,
    table: &Description,
    name: &str,
) -> Result<Option<u64>, ClickHouseError> {
    #[derive(Deserialize)]
    struct SettingRow {
        value: String,
    }
    if let Some(own) = table.setting(name) {
        return Ok(Some(own));
    }
    let defaults = if table.is_replicated() {
        "replicated_merge_tree_settings"
    } else {
        "merge_tree_settings"
    };
    let select = format!("SELECT value FROM system.{defaults} WHERE name = '{name}'");
    match client.rows::<SettingRow>(&select).await {
        Err(error) if error.is_denied() => Ok(None),
        rows => Ok(rows?.pop().and_then(|row| row.value.parse().ok())),
    }
}
