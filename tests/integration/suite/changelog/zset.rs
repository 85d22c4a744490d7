//! ZSet records, in each format and into each engine.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use chsink::{Builder, ChangelogFormat, ZSet};

use super::*;

#[test]
fn a_record_whose_envelope_is_wrong_is_rejected_with_the_fix() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    let server = serve(&rig);
    let records = [
        json!({"operation": "insert", "weight": -1, "event": row(1, 1)}),
        json!({"operation": "upsert", "event": row(2, 1)}),
        json!({"weight": 1.5, "event": row(3, 1)}),
        json!({"event": row(4, 1)}),
        row(5, 1),
        json!({"weight": 1, "emit_timestamp": -5, "event": row(6, 1)}),
        json!({"operation": "delete", "event": {"val": 1}}),
        json!({"weight": 0, "event": row(7, 1)}),
        json!({"event": row(8, 1), "weight": "2", "emit_timestamp": "2025-03-04T05:06:07Z"}),
    ];
    let reply = server.accept("t?wait=stored", lines(&records));
    let expected = [
        "-1 is a weight whose sign disagrees with the operation insert",
        "\"upsert\" is no operation; use insert,",
        "1.5 is no weight",
        "needs an `operation` or a `weight`",
        "put the row under `event`, or give it a `__weight`",
        "-5 is no emit_timestamp",
        "the deletion lacks this sorting column",
    ];
    assert_eq!(reasons(&reply).len(), expected.len(), "{reply}");
    for (reason, part) in reasons(&reply).iter().zip(expected) {
        assert_mentions(reason, &[part]);
    }
    assert_eq!((&reply["accepted"], &reply["skipped"]), (&json!(1), &json!(1)));
    assert_eq!(current(&rig, "id"), ["8"]);
    assert_accounts(&server, [9, 1, 0, 7, 1]);
}

#[test]
fn a_deletion_needs_only_its_sorting_columns() {
    let columns = "id UInt32, at DateTime('UTC'), day Date MATERIALIZED toDate(at), val UInt8, \
                   ver UInt64, gone Bool";
    let rig = changelog_rig(
        "ZSet",
        columns,
        "ReplacingMergeTree(ver, gone) PARTITION BY day ORDER BY (day, id)",
    );
    let required = json!([{"name": "val", "required": true}]);
    rig.configure(
        json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}, "columns": required}]}),
    );
    let at = "2025-03-04 05:06:07";
    let inserts = (1..=3).map(|id| zset("insert", 1, json!({"id": id, "at": at, "val": 1})));
    let deletes =
        [json!({"id": 1, "at": at}), json!({"id": 2, "at": at, "val": 300}), json!({"id": 3})];
    let body: String = inserts.chain(deletes.map(|row| zset("delete", 1, row))).collect();
    let reply = serve(&rig).accept("t?wait=stored", body);
    assert_eq!((&reply["rejected"], &reply["errors"][0]["column"]), (&json!(1), &json!("at")));
    assert_eq!(current(&rig, "id"), ["3"]);
}

#[test]
fn a_summing_table_keeps_weights_of_any_size_and_a_collapsing_one_their_signs() {
    let huge = "100000000000000000000000";
    let body = format!(
        "{{\"id\":1,\"__weight\":{huge}}} {{\"id\":1,\"__weight\":-1}} {{\"id\":2,\"__weight\":-5}}"
    );
    let rig = changelog_rig("ZSet", "id UInt32, w Int128", "SummingMergeTree(w) ORDER BY id");
    serve(&rig).accept("t?wait=stored", &body);
    assert_eq!(current(&rig, "id, w"), ["1 99999999999999999999999", "2 -5"]);

    let rig =
        changelog_rig("ZSet", "id UInt32, sign Int8", "CollapsingMergeTree(sign) ORDER BY id");
    serve(&rig).accept("t?wait=stored", &body);
    assert_eq!(rig.database.query("SELECT id, sign FROM t"), "2\t-1");
}

#[test]
fn a_history_takes_the_operation_weight_and_time() {
    let rig = rig("id UInt32, op String, w Int64, at DateTime64(3, 'UTC'), ms UInt64");
    let mapped = [
        ("op", "$operation"),
        ("w", "$weight"),
        ("at", "$emit_timestamp"),
        ("ms", "$emit_timestamp"),
    ];
    let columns = mapped.map(|(name, from)| json!({"name": name, "from": from}));
    rig.configure(
        json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}, "columns": columns}]}),
    );
    let body = zset("update_before", 1741064767089, json!({"id": 1}))
        + r#"{"weight": 3, "emit_timestamp": 5, "event": {"id": 2}}"#;
    serve(&rig).accept("t?wait=stored", body);
    assert_eq!(
        rig.database.sorted("SELECT * FROM t"),
        [
            "1\tupdate_before\t-1\t2025-03-04 05:06:07.089\t1741064767089",
            "2\tinsert\t3\t1970-01-01 00:00:00.005\t5"
        ]
    );
}

/// Inserts 1 and 2, deletes 1, and inserts a row that does not fit.
fn arrow_changes(flat: bool) -> Vec<u8> {
    let numbers = |numbers: [i64; 4]| Arc::new(Int64Array::from(numbers.to_vec())) as ArrayRef;
    let mut columns = vec![("id", numbers([1, 2, 1, 3])), ("val", numbers([7, 8, 7, 300]))];
    if flat {
        columns.push(("__weight", numbers([1, 1, -1, 1])));
    } else {
        let operations = StringArray::from(vec!["insert", "insert", "delete", "insert"]);
        columns = vec![
            ("event", Arc::new(StructArray::try_from(columns).unwrap())),
            ("operation", Arc::new(operations)),
            ("emit_timestamp", numbers([4, 3, 2, 1])),
        ];
    }
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn every_format_carries_the_same_changes_and_keeps_their_dead_letters() {
    let yson = "{operation=insert;emit_timestamp=4;event={id=1;val=7}};{event={id=2u;val=8};weight=1};\
                {weight=-1;event={id=1}};{operation=insert;event={id=3;val=300}};";
    let flat_yson =
        "{id=1;__weight=1};{__weight=1;id=2;val=8};{id=1;__weight=-1};{id=3;val=300;__weight=1}";
    let bodies: [(_, Vec<u8>); 5] = [
        ("yson", yson.into()),
        ("yson", flat_yson.into()),
        ("csv", "id,__weight,val\n1,1,7\n2,1,8\n1,-1,\n3,1,300\n".into()),
        ("arrow", arrow_changes(false)),
        ("arrow", arrow_changes(true)),
    ];
    for (format, body) in bodies {
        let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
        rig.configure(json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}, "unknownFields": "Reject"}]}));
        let reply = serve(&rig).accept(&format!("t?wait=stored&format={format}"), body);
        assert!(
            matches!(reasons(&reply)[..], [it] if it.ends_with("does not fit UInt8")),
            "{format}: {reply}"
        );
        assert_eq!(current(&rig, "id, val"), ["2 8"], "{format}");

        rig.database.query("ALTER TABLE t MODIFY COLUMN val UInt16");
        rig.run(&format!("drain {SPILL}")).exits(0);
        rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
        assert_eq!(current(&rig, "id, val"), ["2 8", "3 300"], "{format}");
    }
}

#[test]
fn the_library_s_records_are_sent_by_its_writer() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    let mut records = vec![ZSet::insert(row(1, 1), 9), ZSet::insert(row(2, 1), 9)];
    records.extend(ZSet::update(row(1, 1), row(1, 2), 9));
    records.push(ZSet::delete(row(2, 1), 8));
    let likes = records.iter().map(|record| (record.is_insert_like(), record.is_delete_like()));
    let adds = (true, false);
    let removes = (false, true);
    assert_eq!(Vec::from_iter(likes), [adds, adds, removes, adds, removes]);

    let builder = Builder::new(rig.proxy.url(), "t").database(rig.database.name());
    let mut writer = builder.changelog(ChangelogFormat::ZSet).open_blocking().unwrap();
    for record in records.iter() {
        writer.write(record).unwrap();
    }
    writer.close().unwrap();
    assert_eq!(current(&rig, "id, val"), ["1 2"]);
}

#[test]
fn a_bad_sign_or_deletion_flag_costs_one_row_of_a_table_that_is_no_changelog() {
    let cases = [
        (
            "Int8",
            "CollapsingMergeTree(flag)",
            &["2 is no sign", "lacks the sign"][..],
            [1].as_slice(),
        ),
        ("Int8 DEFAULT 1", "VersionedCollapsingMergeTree(flag, ver)", &["2 is no sign"], &[1, 3]),
        ("UInt8", "ReplacingMergeTree(ver, flag)", &["2 is no deletion flag"], &[1, 3]),
    ];
    for (flag, engine, expected, stored) in cases {
        let rig = Rig::new(BINARY);
        create(
            &rig,
            "t",
            &format!("id UInt32, ver UInt8, flag {flag}"),
            &format!("{engine} ORDER BY id"),
        );
        let reply =
            serve(&rig).accept("t?wait=stored", r#"{"id":1,"flag":1} {"id":2,"flag":2} {"id":3}"#);
        assert_eq!(reasons(&reply).len(), expected.len(), "{reply}");
        assert_mentions(&reasons(&reply).join("\n"), expected);
        assert_stored(&rig, "t", stored.iter().copied());
    }
}

#[test]
fn a_changelog_s_backlog_and_dead_letters_are_never_stored_as_plain_rows() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    let flat = |id: u32, val: u32, weight: i8| json!({"id": id, "val": val, "__weight": weight});
    let server = serve(&rig);
    server.accept("t?wait=stored", lines(&[flat(1, 1, 1), flat(2, 300, 1)]));
    wait_until("the letter is filed", || rig.spilled("dead").len() == 1);
    rig.proxy.down();
    server.accept("t", lines(&[flat(1, 1, -1)]));
    drop(server);
    rig.proxy.up();
    rig.database.query("ALTER TABLE t MODIFY COLUMN val UInt16");

    let url = rig.proxy.url();
    let database = rig.database.name();
    for command in [
        "drain --timeout 2s",
        "dead-letters replay",
        "dead-letters replay --dry-run",
        "spill export --out exported",
    ] {
        let target = format!("--url {url} --database {database} --table t --spill-dir spill");
        let refused =
            await_refusal(&rig, &format!("{command} {target}"), "accepted as a changelog");
        assert_mentions(&refused.stderr, &["accepted as a changelog", "--config"]);
    }
    assert_eq!((rig.database.count("t"), letters(&rig).len()), (1, 1));

    rig.run(&format!("drain {SPILL}")).exits(0);
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!(current(&rig, "id, val"), ["2 300"]);
}
