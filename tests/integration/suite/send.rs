//! `chsink send`.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::process::Stdio;

use chsink_harness::{Outcome, memory};

use crate::support::*;

#[test]
fn it_loads_files_and_standard_input() {
    let rig = rig("id UInt64");
    rig.write("a.jsonl", rows(0..2));
    rig.write("b.json", r#"[{"id":2}, {"id":3}]"#);
    rig.write("piped", rows(4..6));
    let url = rig.proxy.url();
    let database = rig.database.name();
    let send = format!("send --url {url} --database {database} --table t");
    rig.run(&format!("{send} a.jsonl b.json")).exits(0);
    Outcome::of(rig.command(&send).stdin(File::open(rig.path("piped")).unwrap())).exits(0);
    assert_stored(&rig, "t", 0..6);
}

#[test]
fn it_prints_each_rejected_row_with_its_line_in_the_file_and_exits_3() {
    let rig = rig("id UInt32, s String, CONSTRAINT not_this CHECK id != 9000");
    // The bad row is so far in that the file is read in several chunks.
    rig.write(
        "rows.jsonl",
        [wide_rows(0..8000), "{\"id\":-1}\n".into(), wide_rows(8000..9500)].concat(),
    );
    let outcome = rig.run("send --config sink.json rows.jsonl").exits(3);
    assert_mentions(
        &outcome.stderr,
        &["rows.jsonl:8001: column id: -1 does not fit UInt32", "not_this"],
    );
    assert_stored(&rig, "t", (0..9500).filter(|&id| id != 9000));
}

#[test]
fn a_large_pretty_printed_array_is_read_in_pieces() {
    let rig = rig("id UInt64, s String");
    let objects: Vec<_> =
        (0..20_000).map(|id| json!({"id": id, "s": "},\n{\"".repeat(40)})).collect();
    rig.write("rows.json", serde_json::to_vec_pretty(&objects).unwrap());
    rig.configure(json!({"ingest": {"maxRequestBytes": "2Mi"}}));
    rig.run("send --config sink.json rows.json").exits(0);
    assert_stored(&rig, "t", 0..20_000);
}

#[test]
fn a_missing_file_is_named() {
    let rig = rig("id UInt64");
    assert_mentions(
        &rig.run("send --config sink.json absent.jsonl").exits(1).stderr,
        &["absent.jsonl"],
    );
}

#[test]
fn it_must_be_told_which_of_several_tables() {
    let rig = rig("id UInt64");
    rig.database.create_table("u", "id UInt64");
    rig.configure(json!({"tables": [{"name": "t"}, {"name": "u"}]}));
    rig.write("rows.jsonl", rows(0..2));
    assert_mentions(&rig.run("send --config sink.json rows.jsonl").exits(2).stderr, &["--table"]);
    rig.run("send --config sink.json --table u rows.jsonl").exits(0);
    assert_stored(&rig, "t", []);
    assert_stored(&rig, "u", 0..2);
}

#[test]
fn it_retries_a_lost_reply_without_a_duplicate() {
    let rig = rig("id UInt64");
    rig.write("rows.jsonl", rows(0..5));
    rig.proxy.fail_next_inserts([Fault::LostReply, Fault::Html(502)]);
    rig.run("send --config sink.json rows.jsonl").exits(0);
    assert_stored(&rig, "t", 0..5);
}

#[test]
fn it_exits_1_when_clickhouse_is_down() {
    let rig = rig("id UInt64");
    rig.write("rows.jsonl", rows(0..5));
    rig.proxy.down();
    assert_mentions(&rig.run("send --config sink.json rows.jsonl").exits(1).stderr, &["127.0.0.1"]);
}

#[test]
fn it_exits_1_after_its_retries_and_a_spill_keeps_the_rows_for_drain() {
    let rig = rig("id UInt64");
    rig.configure(json!({"retry": {"maxRetries": 2}}));
    rig.write("rows.jsonl", rows(0..5));
    rig.proxy.fail_inserts(Fault::LostReply);
    rig.run(&format!("send {SPILL} rows.jsonl")).exits(1);
    assert!(rig.proxy.insert_count() >= 3);
    assert_eq!(rig.spilled("batch").len(), 1);
    rig.proxy.heal();
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_stored(&rig, "t", 0..5);
}

#[test]
fn rejected_rows_do_not_stay_in_memory() {
    let rig = rig("id UInt8");
    let mut command = rig.command(&format!("send {SPILL}"));
    command.stdin(Stdio::piped()).stderr(Stdio::null());
    let mut send = command.spawn().unwrap();
    let mut input = send.stdin.take().unwrap();
    // The spaces keep the rows that `send` reads ahead few.
    let mut peak_after = |ids: Range<u64>| {
        let rows = String::from_iter(ids.map(|id| format!("{{\"id\":{id:100}}}\n")));
        input.write_all(rows.as_bytes()).unwrap();
        memory::anonymous_peak(send.id())
    };
    let first = peak_after(1000..101_000);
    let growth = peak_after(101_000..301_000).saturating_sub(first);
    drop(input);
    assert_eq!(send.wait().unwrap().code(), Some(3));
    assert!(growth < 200_000 * 100, "{growth} bytes more than {first}");
}
