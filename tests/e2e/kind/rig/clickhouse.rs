//! A test's own ClickHouse.

use super::{Site, manifests, until, until_eq};

impl Site {
    /// Runs a statement until ClickHouse answers it, so the statement must be safe to repeat.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        until(|| self.post("clickhouse-0", 8123, "/", sql), |(status, _)| *status == 200).1
    }

    pub fn create_table(&self, table: &str) {
        self.query(&format!(
            "CREATE TABLE IF NOT EXISTS {table} (id UInt64, message String, received DateTime64(3)) \
             ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000"
        ));
    }

    /// Kills ClickHouse. A crash during an insert is beyond any guarantee, so call this only when
    /// everything acknowledged is stored.
    pub fn stop_clickhouse(&self) {
        self.kubectl("scale statefulset clickhouse --replicas 0");
        until_eq(|| self.names("pods", "app=clickhouse").len(), 0);
    }

    pub fn start_clickhouse(&self) {
        self.kubectl("scale statefulset clickhouse --replicas 1");
    }

    /// This server reads its users only as it starts. Detaching `events` first lets inserts that
    /// are under way finish, and the restart attaches it again.
    pub fn change_password(&self, password: &str) {
        self.query("DETACH TABLE IF EXISTS events SYNC");
        self.apply(manifests::clickhouse(password));
    }
}
