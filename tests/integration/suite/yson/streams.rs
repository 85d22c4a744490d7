//! Control records, groups and damage.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const SWITCH: &str = "<key_switch=%true>#;";

fn yson_rows(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| format!("{{id={id}}};\n")).collect()
}

/// Tables `t` and `u`, which keep each row's indexes.
fn indexed_rig(id: &str) -> Rig {
    let definition =
        format!("id {id}, table UInt8, range Nullable(UInt8), row UInt64, group UInt8");
    let rig = rig(&definition);
    rig.database.create_table("u", &definition);
    let columns = ["table", "range", "row", "group"]
        .map(|name| json!({"name": name, "from": format!("${name}_index")}));
    rig.configure(
        json!({"tables": (["t", "u"].map(|name| json!({"name": name, "columns": columns})))}),
    );
    rig
}

const REDUCE: &str = "<table_index=0>#;<row_index=10>#;{id=1};{id=2};\
    <table_index=1>#;<range_index=3>#;<row_index=70>#;{id=3};<key_switch=%true>#;\
    <table_index=0>#;<row_index=12>#;{id=4};<table_index=1>#;<row_index=71>#;{\x01\x04id=300};";
const OF_T: [&str; 3] = ["1\t0\t\\N\t10\t0", "2\t0\t\\N\t11\t0", "4\t0\t3\t12\t1"];
const OF_U: [&str; 2] = ["3\t1\t3\t70\t0", "300\t1\t3\t71\t1"];

#[test]
fn table_index_picks_the_table_unless_the_caller_names_one() {
    let rig = indexed_rig("UInt16");
    rig.write("in.yson", REDUCE);
    rig.run("send --config sink.json in.yson").exits(0);
    assert_eq!(rig.database.sorted("SELECT * FROM t"), OF_T);
    assert_eq!(rig.database.sorted("SELECT * FROM u"), OF_U);

    rig.database.query("TRUNCATE t");
    rig.run("send --config sink.json --table t in.yson").exits(0);
    serve(&rig).accept("t?format=yson&wait=stored", REDUCE);
    assert_stored(&rig, "t", [1, 1, 2, 2, 3, 3, 4, 4, 300, 300]);

    rig.write("in.yson", "<table_index=2>#;{id=9}");
    assert_mentions(
        &rig.run("send --config sink.json in.yson").exits(1).stderr,
        &["table_index 2"],
    );
}

#[test]
fn indexes_survive_the_spill_and_dead_letters() {
    let rig = indexed_rig("UInt8");
    rig.configure(json!({"batch": {"maxRows": 3}, "retry": {"maxRetries": 0}}));
    rig.write("in.yson", REDUCE);
    rig.proxy.fail_inserts(Fault::LostReply);
    rig.run(&format!("send {SPILL} in.yson")).exits(1);
    for table in ["t", "u"] {
        rig.database.query(&format!("CREATE OR REPLACE TABLE {table} AS {table}"));
    }
    rig.proxy.heal();
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!(rig.database.sorted("SELECT * FROM t"), OF_T);
    assert_eq!(dead_records(&rig), [r#"{"id":300}"#]);

    rig.database.query("ALTER TABLE u MODIFY COLUMN id UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!(rig.database.sorted("SELECT * FROM u"), OF_U);
}

#[test]
fn a_group_stays_in_one_batch_unless_it_alone_exceeds_the_limit() {
    let rig = indexed_rig("UInt16");
    rig.database.query("SYSTEM STOP MERGES t");
    rig.configure(json!({"batch": {"maxRows": 10, "maxWait": "1h"}}));
    let groups = [4, 4, 4, 10, 7, 25, 3, 6].map(|rows| yson_rows(0..rows));
    rig.write("in.yson", groups.join(SWITCH));
    rig.run("send --config sink.json in.yson").exits(0);
    assert_eq!(rig.database.count("t"), 63);
    let divided = "SELECT group FROM t GROUP BY group HAVING uniqExact(_part) > 1";
    assert_eq!(rig.database.numbers(divided), [5]);
    assert_eq!(rig.database.numbers("SELECT count() FROM t GROUP BY _part").last(), Some(&10));
}

#[test]
fn a_pipe_delivers_whole_groups_while_it_is_open() {
    let rig = rig("id UInt64");
    let mut command = rig.command("send --config sink.json --format yson");
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all([yson_rows(0..2), yson_rows(2..4)].join(SWITCH).as_bytes()).unwrap();
    wait_until("the first group is stored", || rig.database.count("t") > 0);
    assert_stored(&rig, "t", 0..2);
    pipe.write_all(yson_rows(4..5).as_bytes()).unwrap();
    drop(pipe);
    assert!(child.wait().unwrap().success());
    assert_eq!((rig.database.count("t"), rig.proxy.insert_count()), (5, 2));
}

#[test]
fn text_as_editors_save_it_reads_the_same() {
    let rig = rig("id UInt64, s String");
    let clean = "{id=1; s=\"é\"};\n{\n  id = 2;\n};\n";
    let variants: [Vec<u8>; 4] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("\n\n{}", clean.trim_end_matches([';', '\n'])).into(),
        clean.replace("};", "}").into(),
        utf16(clean),
    ];
    let server = serve(&rig);
    for variant in &variants {
        rig.write("in.yson", variant);
        rig.run("send --config sink.json in.yson").exits(0);
        let yson = [("content-type", "application/x-yt-yson-text")];
        server.post_with("t?wait=stored", &yson, variant).is(200);
    }
    assert_eq!(rig.database.sorted("SELECT *, count() FROM t GROUP BY ALL"), ["1\té\t8", "2\t\t8"]);
}

#[test]
fn a_misspelt_text_row_is_rejected_alone_with_its_line() {
    let rig = rig("id UInt64");
    let body = "{id=1};\n{id=0x2};\n[{id=9}];\n{id=\n-1};\n{id=2}";
    let reply = serve(&rig).accept("t?format=yson&wait=stored", body);
    let errors = reply["errors"].as_array().unwrap();
    assert_eq!(Vec::from_iter(errors.iter().map(|error| &error["line"])), [2, 3, 4]);
    assert_mentions(&reply.to_string(), &["number is misspelt", "not a YSON map", "does not fit"]);
    assert_stored(&rig, "t", [1, 2]);
}

#[test]
fn damage_refuses_a_request_and_ends_a_stream_after_its_whole_records() {
    let cases: [(&[u8], u16, &str); 4] = [
        (b"{\x01\x04id=\x01\xfe\xff\xff\xff\x0f};", 413, "record too large"),
        (b"{\x01\x04id=\x01\x01};", 413, "record too large"),
        (b"{\x01\x04id=\x01\x08a", 400, "cut short"),
        (b"{\x01\x04id=\x09\x07};{id=3}", 400, "record 2"),
    ];
    let rig = rig("id UInt64");
    let server = serve(&rig);
    for (damage, status, why) in cases {
        let body = [b"{\x01\x04id=\x02\x02;};", damage].concat();
        assert_mentions(&server.post("t?format=yson", &body).is(status).error(), &[why]);
        rig.write("in.yson", &body);
        assert_mentions(&rig.run("send --config sink.json in.yson").exits(1).stderr, &[why]);
    }
    server.flush();
    assert_stored(&rig, "t", [1; 4]);
}

#[test]
fn the_buffer_grows_for_a_record_up_to_the_limit() {
    let rig = rig("id UInt64, s String");
    let string = super::binary_string(&vec![b';'; 3 << 20]);
    rig.write("in.yson", [b"{id=1};{id=2;s=", &string[..], b"};{id=3}"].concat());
    rig.run("send --config sink.json in.yson").exits(0);
    assert_eq!(rig.database.numbers("SELECT length(s) FROM t"), [0, 0, 3 << 20]);
    rig.configure(json!({"ingest": {"maxRecordBytes": "2Mi"}}));
    assert_mentions(
        &rig.run("send --config sink.json in.yson").exits(1).stderr,
        &["maxRecordBytes"],
    );
}
