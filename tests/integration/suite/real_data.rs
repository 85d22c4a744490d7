//! Whole files, against what ClickHouse's own parser makes of them.

use chsink_harness::web_events::{self, Keys};

use crate::support::*;

fn events_rig() -> Rig {
    let rig = Rig::new(BINARY);
    web_events::create_table(&rig.database);
    rig.configure(json!({"tables": [{"name": "events"}], "batch": null}));
    rig
}

#[track_caller]
fn assert_equal_to_the_servers(rig: &Rig, file: &std::path::Path) {
    let stored = web_events::fingerprint(&rig.database, "events");
    assert!(stored.starts_with("1000000\t"), "{stored}");
    assert_eq!(stored, web_events::expected(&rig.database, file));
}

#[test]
fn a_million_events_through_serve_equal_what_the_server_parses() {
    let rig = events_rig();
    let file = web_events::file(1_000_000, Keys::Ordered);
    let server = rig.serve();
    server.await_schema("events");
    for request in web_events::chunks(&std::fs::read(&file).unwrap(), 10_000) {
        assert_eq!(server.accept("events", request)["rejected"], 0);
    }
    server.flush();
    assert_equal_to_the_servers(&rig, &file);
}

#[test]
fn a_million_events_with_shuffled_keys_through_send_equal_what_the_server_parses() {
    let rig = events_rig();
    let file = web_events::file(1_000_000, Keys::Shuffled);
    chsink_harness::Outcome::of(rig.command("send --config sink.json").arg(&file)).exits(0);
    assert_equal_to_the_servers(&rig, &file);
}

#[test]
#[cfg_attr(not(has_public_data), ignore = "../shared/data is absent")]
fn the_nginx_status_file_loads_with_nested_fields_mapped() {
    let text = std::fs::read(chsink_harness::public_data("nginx/nginxplus_status.jsonl")).unwrap();
    let mapped = [
        ("ts", "DateTime64(3, 'UTC')", "timestamp"),
        ("accepted", "UInt64", "connections.accepted"),
        ("handshakes_failed", "UInt32", "ssl.handshakes_failed"),
        ("request_counts", "Map(String, UInt64)", "requests"),
        ("keepalive", "UInt16", "upstreams.trac-backend.keepalive"),
    ];
    let definitions: String =
        mapped.iter().map(|(name, kind, _)| format!("{name} {kind}, ")).collect();
    let rig = rig(&format!("{definitions}address IPv4, nginx_version String, server_zones String"));
    let columns =
        mapped.map(|(name, kind, from)| json!({"name": name, "type": kind, "from": from}));
    rig.configure(json!({"tables": [{"name": "t", "columns": columns}]}));
    rig.write("status.jsonl", &text);
    rig.run("send --config sink.json status.jsonl").exits(0);

    rig.database.create_table("raw", "line String");
    rig.database.send("INSERT INTO raw FORMAT LineAsString", &text);
    let expected = rig.database.sorted(
        "SELECT fromUnixTimestamp64Milli(JSONExtractInt(line, 'timestamp'), 'UTC'),
            JSONExtractUInt(line, 'connections', 'accepted'),
            JSONExtractUInt(line, 'ssl', 'handshakes_failed'),
            JSONExtract(line, 'requests', 'Map(String, UInt64)'),
            JSONExtractUInt(line, 'upstreams', 'trac-backend', 'keepalive'),
            JSONExtractString(line, 'address'),
            JSONExtractString(line, 'nginx_version'),
            JSONExtractRaw(line, 'server_zones')
        FROM raw",
    );
    assert_eq!(expected.len(), 200);
    assert_eq!(rig.database.sorted("SELECT * FROM t"), expected);
}
