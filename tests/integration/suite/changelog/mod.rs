//! Changelogs: inserts, updates and deletes arrive as the right table.

mod debezium;
mod encodings;
mod example;
mod histories;
mod order;
mod recorded;
mod routing;
mod sources;
mod validation;
mod versions;
mod zset;

use chsink_harness::Reply;

use crate::support::*;

const REPLACING: &str = "ReplacingMergeTree(ver, gone) ORDER BY id";
/// The columns of a table whose engine is [`REPLACING`].
const COLUMNS: &str = "id UInt32, val UInt8, ver UInt64, gone UInt8";

fn row(id: u32, val: u32) -> Value {
    json!({"id": id, "val": val})
}

fn create(rig: &Rig, table: &str, columns: &str, engine: &str) {
    rig.database.query(&format!(
        "CREATE TABLE {table} ({columns}) ENGINE = {engine} \
         SETTINGS non_replicated_deduplication_window = 10000"
    ));
}

/// A rig whose table `t` takes changes in this format.
fn changelog_rig(format: &str, columns: &str, engine: &str) -> Rig {
    let rig = Rig::new(BINARY);
    create(&rig, "t", columns, engine);
    rig.configure(json!({"tables": [{"name": "t", "changelog": {"format": format}}]}));
    rig
}

/// Gives the Debezium table `t` these options in its `changelog`, and returns the new generation.
fn set_changelog(rig: &Rig, mut changelog: Value) -> i64 {
    changelog["format"] = "Debezium".into();
    rig.configure(json!({"tables": [{"name": "t", "changelog": changelog}]}))
}

/// The reasons of the warnings about `t`.
fn warnings(server: &Server) -> Vec<String> {
    server.table("t").warnings.iter().map(|warning| warning.reason.to_string()).collect()
}

/// A line of a ZSet changelog.
fn zset(operation: &str, time: i64, event: Value) -> String {
    format!("{}\n", json!({"operation": operation, "emit_timestamp": time, "event": event}))
}

/// A Postgres event without its schema.
fn event(table: &str, op: &str, lsn: u64, before: Value, after: Value) -> Value {
    let source = json!({"connector": "postgresql", "table": table, "lsn": lsn});
    json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": 1741064767089_u64})
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

#[track_caller]
fn post_changes(server: &Server, body: impl AsRef<[u8]>) -> Reply {
    server.try_post("/v1/changes", &[], body.as_ref()).unwrap()
}

/// These columns of the rows that a query with FINAL sees, sorted and with spaces between them.
#[track_caller]
fn current(rig: &Rig, columns: &str) -> Vec<String> {
    let rows = rig.database.sorted(&format!("SELECT {columns} FROM t FINAL"));
    rows.iter().map(|row| row.replace('\t', " ")).collect()
}

/// The reasons in a reply.
fn reasons(reply: &Value) -> Vec<&str> {
    let errors = reply["errors"].as_array().unwrap();
    errors.iter().map(|error| error["reason"].as_str().unwrap()).collect()
}
