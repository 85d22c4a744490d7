//! Debezium's events: positions, key changes, and what cannot be applied.

use super::*;

const NULL: Value = Value::Null;

/// The events of a snapshot, and changes whose positions equal the snapshot's or one another's.
fn stream(source: impl Fn(u64, u64) -> Value) -> Vec<Value> {
    let events = [
        ("r", (0, 0), NULL, row(1, 1)),
        ("r", (0, 0), NULL, row(2, 1)),
        ("r", (0, 0), NULL, row(3, 1)),
        ("u", (0, 0), row(1, 1), row(1, 2)),
        ("u", (1, 0), row(2, 1), row(4, 1)),
        ("u", (2, 0), row(3, 1), row(2, 3)),
        ("d", (2, 0), row(4, 1), NULL),
        ("c", (2, 0), NULL, row(4, 9)),
        ("c", (3, 0), NULL, row(5, 1)),
        ("d", (4, 0), row(5, 1), NULL),
    ];
    let event = |(op, (place, row), before, after)| json!({"op": op, "before": before, "after": after, "source": source(place, row), "ts_ms": 1000 - place});
    events.map(event).into()
}

#[test]
fn sending_a_stream_again_from_any_earlier_position_changes_nothing() {
    let postgres =
        stream(|place, row| json!({"table": "t", "lsn": 24_901_344 + 100 * place + row}));
    let mysql = stream(|place, row| {
        let (file, pos) =
            [(9, 154), (9, 4_000_000_000_u32), (10, 4), (10, 90), (999_999, 4)][place as usize];
        json!({"table": "t", "file": format!("mysql-bin.{file:06}"), "pos": pos, "row": row})
    });
    for events in [postgres, mysql] {
        let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
        let server = serve(&rig);
        server.accept("t?wait=stored", lines(&events));
        assert_eq!(current(&rig, "id, val"), ["1 2", "2 3", "4 9"]);
        let with_versions = current(&rig, "*");
        // Events at one position of a binlog tie, so a resend must not stop among them.
        for (first, end) in (0..events.len()).flat_map(|it| [(it, it + 1), (it, events.len())]) {
            if events[end - 1]["op"] != "d" {
                server.accept("t?wait=stored", lines(&events[first..end]));
                assert_eq!(current(&rig, "*"), with_versions, "after {first}..{end}");
            }
        }
    }
}

#[test]
fn a_snapshot_without_a_position_gives_way_to_every_change() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    let mut snapshot = event("t", "r", 0, NULL, row(1, 1));
    snapshot["source"] = json!({"table": "t", "snapshot": "incremental", "lsn": null});
    serve(&rig).accept("t?wait=stored", lines(&[snapshot, event("t", "u", 5, NULL, row(1, 2))]));
    assert_eq!(current(&rig, "id, val"), ["1 2"]);
}

#[test]
fn a_transaction_that_was_open_during_the_first_snapshot_is_not_lost_to_it() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    let server = serve(&rig);
    let at = |op, lsn: u64, last_commit: &str, val| {
        let mut event = event("t", op, lsn, NULL, row(1, val));
        event["source"]["sequence"] = format!("[{last_commit},\"{lsn}\"]").into();
        event
    };
    server.accept(
        "t?wait=stored",
        lines(&[at("r", 22235360, "null", 1), at("u", 22235112, "null", 2)]),
    );
    assert_eq!(current(&rig, "id, val"), ["1 2"]);
    // The rows of a snapshot that is taken later keep their own position, and so win.
    server.accept("t?wait=stored", at("r", 22236008, "\"22235560\"", 3).to_string());
    assert_eq!(current(&rig, "id, val"), ["1 3"]);
}

#[test]
fn tombstones_and_other_notices_are_counted_and_skipped() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    let server = serve(&rig);
    let events = [
        NULL,
        event("t", "c", 1, NULL, row(1, 1)),
        json!({"schema": null, "payload": null}),
        json!({"ts_ms": 1741064767089_u64}),
        json!({"status": "END", "id": "571", "event_count": 1}),
        json!({"source": {"table": "t"}, "ddl": "ALTER TABLE t ADD x INT"}),
        json!({"schema": null, "payload": {"op": "m", "source": {"table": ""}}}),
        NULL,
    ];
    let pretty = serde_json::to_string_pretty(&events).unwrap();
    for body in [json!(events).to_string(), lines(&events), pretty.clone()] {
        let reply = server.accept("t?wait=stored", body);
        assert_eq!(
            reply,
            json!({"accepted": 1, "rejected": 0, "errors": [], "skipped": 7, "stored": true})
        );
    }
    assert_eq!(server.accept("t?wait=stored", "null")["skipped"], 1);
    assert_accounts(&server, [25, 3, 0, 0, 22]);

    rig.write("events.json", pretty);
    assert_mentions(
        &rig.run("check --config sink.json events.json").exits(0).text(),
        &["1 row would be stored, 0 rejected"],
    );
    let sent = rig.run("send --config sink.json events.json").exits(0);
    assert_mentions(
        &sent.stderr,
        &["7 records without a change skipped", "1 row stored", "0 rejected\n"],
    );
}

#[test]
fn what_cannot_be_applied_is_a_dead_letter_that_names_the_fix() {
    let columns = "id UInt32, grp UInt8, doc String, ver UInt64, gone UInt8";
    let rig =
        changelog_rig("Debezium", columns, "ReplacingMergeTree(ver, gone) ORDER BY (grp, id)");
    let with_doc = |doc: Value| json!({"id": 1, "grp": 1, "doc": doc});
    let unavailable = || with_doc("__debezium_unavailable_value".into());
    let events = [
        event("t", "c", 1, NULL, with_doc("large".into())),
        event("t", "t", 2, NULL, NULL),
        event("t", "u", 3, NULL, unavailable()),
        event("t", "u", 4, with_doc("".into()), unavailable()),
        event("t", "d", 5, json!({"id": 1, "grp": null, "doc": null}), NULL),
        json!({"id": 1, "status": "new", "payload": null}),
    ];
    let reply = serve(&rig).accept("t?wait=stored", lines(&events));
    let expected = [
        ["truncated", "take a new snapshot"],
        ["unchanged large value", "REPLICA IDENTITY FULL"],
        ["unchanged large value", "REPLICA IDENTITY FULL"],
        ["lacks this sorting column", "REPLICA IDENTITY FULL"],
        ["no Debezium event", "without a transform"],
    ];
    assert_eq!(reasons(&reply).len(), expected.len(), "{reply}");
    for (reason, parts) in reasons(&reply).iter().zip(expected) {
        assert_mentions(reason, &parts);
    }
    assert_eq!(current(&rig, "id, doc"), ["1 large"]);
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!(letters(&rig).len(), expected.len());
}

#[test]
fn an_unavailable_value_is_taken_from_before_or_ignored_with_its_field() {
    let columns =
        "id UInt32, doc String, tags Array(String), ns Array(Int32), ver UInt64, gone UInt8";
    let rig = changelog_rig("Debezium", columns, REPLACING);
    let placeholder = "__debezium_unavailable_value";
    let before = json!({"id": 1, "doc": "large", "tags": ["a"], "ns": [1]});
    let after = json!({"id": 1, "doc": placeholder, "tags": [placeholder], "ns": placeholder.as_bytes(), "other": placeholder});
    let quoting = json!({"id": 2, "doc": format!("about {placeholder}")});
    let events = [event("t", "u", 1, before, after), event("t", "c", 2, NULL, quoting)];
    let pretty = serde_json::to_string_pretty(&events).unwrap();
    assert_eq!(serve(&rig).accept("t?wait=stored", pretty)["errors"], json!([]));
    assert_eq!(
        current(&rig, "id, doc, tags, ns"),
        ["1 large ['a'] [1]".into(), format!("2 about {placeholder} [] []")]
    );
}

#[test]
fn both_rows_of_an_update_are_stored_or_neither() {
    let columns = "id UInt32, val UInt8, note String DEFAULT 'none', sign Int8";
    let rig = changelog_rig("Debezium", columns, "CollapsingMergeTree(sign) ORDER BY id");
    let server = serve(&rig);
    let events = [
        event("t", "c", 1, NULL, row(1, 1)),
        event("t", "u", 2, row(1, 1), json!({"id": 1, "note": "lost", "val": 300})),
        event("t", "c", 3, NULL, json!({"id": 2, "val": 1, "note": "kept"})),
        event("t", "u", 4, NULL, row(1, 2)),
        event("t", "c", 5, NULL, row(3, 1)),
        event("t", "u", 6, row(3, 1), row(3, 2)),
    ];
    let reply = server.accept("t?wait=stored", lines(&events));
    assert_mentions(
        &reasons(&reply).join("\n"),
        &["300 does not fit", "the update lacks the old row"],
    );
    assert_eq!(current(&rig, "id, val, note"), ["1 1 none", "2 1 kept", "3 2 none"]);
    assert_accounts(&server, [6, 4, 0, 2, 0]);
}

#[test]
fn an_update_mends_a_row_that_did_not_fit() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    let events =
        [event("t", "u", 1, row(1, 300), row(1, 3)), event("t", "u", 2, row(2, 300), row(4, 3))];
    assert_eq!(serve(&rig).accept("t?wait=stored", lines(&events))["errors"], json!([]));
    assert_eq!(current(&rig, "id, val"), ["1 3", "4 3"]);
}
