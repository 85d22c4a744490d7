//! Tables that cannot represent changes, and the ones that are offered in their place.

use super::*;

#[test]
fn each_unfit_table_is_named_with_a_definition_that_clickhouse_and_chsink_accept() {
    let data = "id UInt32, `a b` Nullable(String), at DateTime DEFAULT 0, day Date MATERIALIZED toDate(at)";
    let stamped = json!([{"name": "at", "from": "$received_at"}]);
    let typed = json!([{"name": "ver", "type": "UInt32"}]);
    let cases = [
        ("", "ReplacingMergeTree ORDER BY id", None, "no version or deletion column"),
        (", ver UInt64", "ReplacingMergeTree(ver) ORDER BY id", None, "no deletion column"),
        (", ver UInt32, gone UInt8", REPLACING, None, "version column ver is too narrow"),
        (", ver UInt32, gone UInt8", REPLACING, Some(typed), "version column ver is too narrow"),
        (", ver DateTime64(3), gone UInt8", REPLACING, None, "too narrow"),
        (", ver UInt64, gone UInt8 MATERIALIZED 0", REPLACING, None, "gone takes no values"),
        (
            ", ver UInt64, gone UInt8",
            "ReplacingMergeTree(ver, gone) PARTITION BY toYYYYMM(day) ORDER BY id",
            None,
            "an update of at would move a row to another partition",
        ),
        (
            ", ver UInt64, gone UInt8",
            "ReplacingMergeTree(ver, gone) ORDER BY (id, ver)",
            None,
            "sorting key depends on ver",
        ),
        (
            ", ver UInt64, gone UInt8",
            "ReplacingMergeTree(ver, gone) ORDER BY (day, id)",
            Some(stamped),
            "sorting key depends on at",
        ),
        (
            ", sign Int8",
            "CollapsingMergeTree(sign) PARTITION BY day ORDER BY id",
            None,
            "another partition",
        ),
        (", sign Int8", "CollapsingMergeTree(sign) ORDER BY (id, sign)", None, "depends on sign"),
        (
            ", w Int64",
            "SummingMergeTree(w) ORDER BY id",
            None,
            "an update of `a b`, which is no sorting column",
        ),
        (", w UInt64", "SummingMergeTree(w) ORDER BY id", None, "a signed integer"),
        ("", "SummingMergeTree ORDER BY id", None, "must sum one column"),
        ("", "MergeTree ORDER BY tuple()", None, "`from: $operation`"),
        (
            "",
            "AggregatingMergeTree ORDER BY (id, at)",
            None,
            "AggregatingMergeTree does not apply them",
        ),
    ];
    let rig = Rig::new(BINARY);
    let change =
        |operation, id: u8| zset(operation, 1, json!({"id": id, "a b": "x", "at": 1741064767}));
    rig.write("changes.jsonl", change("insert", 1) + &change("insert", 2) + &change("delete", 1));
    for (own, engine, columns, why) in cases {
        rig.database.query(&format!("CREATE OR REPLACE TABLE t ({data}{own}) ENGINE = {engine}"));
        let columns = columns.unwrap_or(json!([]));
        rig.configure(
            json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}, "columns": columns}]}),
        );
        let message = rig.run("check --config sink.json").exits(1).stderr;
        assert_mentions(&message, &["SchemaMismatch", "cannot represent changes", why]);

        let definition =
            message[message.find("CREATE TABLE").unwrap()..].split(';').next().unwrap();
        rig.database.query("DROP TABLE t SYNC");
        rig.database.query(definition);
        rig.run("send --config sink.json changes.jsonl").exits(0);
        assert_eq!(current(&rig, "id"), ["2"], "{definition}");
    }
}

#[test]
fn an_unfit_table_pauses_its_changes_until_it_is_replaced() {
    let rig = changelog_rig("ZSet", "id UInt32, ver UInt64", "ReplacingMergeTree(ver) ORDER BY id");
    let server = rig.serve();
    let message = await_reason(&server, "SchemaMismatch");
    let changes = [("insert", 1), ("insert", 2), ("delete", 1)];
    server
        .accept("t", changes.map(|(operation, id)| zset(operation, 1, json!({"id": id}))).concat());
    assert_eq!(rig.database.count("t"), 0);

    let definition = message[message.find("TABLE").unwrap()..].split(';').next().unwrap();
    rig.database.query(&format!("REPLACE {definition}"));
    server.flush();
    assert_eq!(current(&rig, "id"), ["2"]);
}
