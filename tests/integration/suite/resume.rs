//! `send --resume`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::support::*;

fn resume(paths: &str) -> String {
    format!("send {SPILL} --resume {paths}")
}

fn append(rig: &Rig, name: &str, bytes: impl AsRef<[u8]>) {
    fs::File::options()
        .append(true)
        .open(rig.path(name))
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

#[test]
fn killed_at_any_moment_and_run_again_it_stores_every_row_once() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"batch": {"maxRows": 2500}}));
    let padding = "x".repeat(1000);
    rig.write("in/a.jsonl", wide_rows(0..6000));
    let csv = String::from_iter((6000..12_000).map(|id| format!("{id},\"{padding}\n\"\n")));
    rig.write("in/b.csv.gz", compress("gzip", format!("id,s\n{csv}").as_bytes()));
    rig.write(
        "in/c.json",
        Value::from_iter((12_000..18_000).map(|id| json!({"id": id, "s": padding}))).to_string(),
    );
    pyarrow(&rig, r#"pq.write_table(pa.table({"id": range(18000, 30000)}), "in/d.parquet")"#);

    let mut rng = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    while rig.database.count("t") < 30_000 {
        let inserts = rig.proxy.inserts().len();
        let mut send = rig.command(&resume("in")).stderr(Stdio::null()).spawn().unwrap();
        wait_until("it inserts", || {
            rig.proxy.inserts().len() > inserts || send.try_wait().unwrap().is_some()
        });
        std::thread::sleep(std::time::Duration::from_millis(rng.u64(..20)));
        send.kill().unwrap();
        kills += usize::from(send.wait().unwrap().code().is_none());
        // Chunks are then cut elsewhere.
        rig.configure(json!({"batch": {"maxRows": rng.u64(1500..2500)}}));
        assert!(kills < 200);
    }
    assert!(kills > 0);
    rig.run(&resume("in")).exits(0);
    assert_mentions(&rig.run(&resume("in ./in/a.jsonl")).exits(0).stderr, &["4 files sent before"]);
    assert_stored(&rig, "t", 0..30_000);
}

#[test]
fn a_file_that_has_grown_goes_on_from_its_end() {
    let rig = rig("id UInt8");
    for (name, start, more, ids) in [
        ("a.jsonl", "{\"id\":1}\n{\"id\":2}", "\n{\"id\":3}\n{\"id\":300}\n", "a.jsonl:4:"),
        ("a.csv", "id\r\n1\r\n2\r\n", "3\r\n300\r\n", "a.csv:5:"),
        ("a.yson", "{id=1};{id=2};", "{id=3};\n{id=300};", "a.yson:2:"),
    ] {
        rig.write(name, start);
        // A run without --resume can be resumed too.
        rig.run(&format!("send {SPILL} {name}")).exits(0);
        append(&rig, name, more);
        let said = rig.run(&resume(name)).exits(3).stderr;
        assert_mentions(&said, &[ids, "1 row stored"]);
        assert!(!said.contains("skipped"), "{said}");
        assert_stored(&rig, "t", 1..4);
        rig.database.query("TRUNCATE t");
    }
}

#[test]
fn a_last_line_that_is_being_written_waits_or_is_found_out() {
    let rig = rig("id UInt64");
    rig.write("a.jsonl", "{\"id\":1}\n{\"id\":2");
    assert_mentions(&rig.run(&resume("a.jsonl")).exits(3).stderr, &["a.jsonl:2", "next run"]);
    append(&rig, "a.jsonl", "3}\n");
    rig.run(&resume("a.jsonl")).exits(0);
    assert_stored(&rig, "t", [1, 23]);

    rig.write("b.csv", "id\n4");
    rig.run(&resume("b.csv")).exits(0);
    append(&rig, "b.csv", "5\n6\n");
    assert_mentions(&rig.run(&resume("b.csv")).exits(1).stderr, &["b.csv", "unfinished"]);
    assert_stored(&rig, "t", [1, 4, 23]);
}

#[test]
fn a_change_in_the_sent_part_is_refused_by_name_and_one_after_it_is_not() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"tables": [{"name": "t", "onBadRow": "Fail"}]}));
    let with = |middle: &str| [wide_rows(0..3000), middle.into(), wide_rows(3001..4000)].concat();
    rig.write("a.jsonl", with("{\"id\":\"bad\"}\n"));
    rig.run(&resume("a.jsonl")).exits(1);
    let stored = rig.database.count("t");
    assert!((1..=3000).contains(&stored));

    let mended = with(&rows(3000..3001));
    for changed in [mended.replacen("\"id\":7,", "\"id\":8,", 1), wide_rows(0..10), String::new()] {
        rig.write("a.jsonl", changed);
        assert_mentions(&rig.run(&resume("a.jsonl")).exits(1).stderr, &["a.jsonl", "has changed"]);
        assert_eq!(rig.database.count("t"), stored);
    }
    rig.write("a.jsonl", mended);
    rig.run(&resume("a.jsonl")).exits(0);
    assert_stored(&rig, "t", 0..4000);

    for (id, code) in [(1, 0), (1, 0), (2, 1)] {
        pyarrow(&rig, &format!(r#"pq.write_table(pa.table({{"id": [{id}]}}), "p.parquet")"#));
        rig.run(&resume("p.parquet")).exits(code);
    }
    assert_eq!(rig.database.count("t"), 4001);
}

#[test]
fn progress_outlives_a_backlog_that_another_command_delivers() {
    let rig = rig("id UInt64");
    rig.write("a.jsonl", rows(0..3));
    rig.proxy.fail_inserts(Fault::Code(241));
    rig.run(&resume("a.jsonl")).exits(1);
    rig.proxy.heal();
    rig.run(&format!("drain {SPILL}")).exits(0);
    append(&rig, "a.jsonl", rows(3..5));
    rig.run(&resume("a.jsonl")).exits(0);
    assert_stored(&rig, "t", 0..5);
}

#[test]
fn standard_input_and_a_missing_spill_are_wrong_usage() {
    let rig = rig("id UInt64");
    for line in [resume(""), resume("-"), "send --config sink.json --resume sink.json".into()] {
        rig.run(&line).exits(2);
    }
}

#[test]
fn an_open_quote_waits_with_its_lines_and_a_closed_list_does_not() {
    let rig = rig("id String, s String");
    rig.write("a.csv", "id,s\n0,\"a\"x\n1,\"first\nsecond, \"\"part\"\"\n");
    assert_mentions(&rig.run(&resume("a.csv")).exits(3).stderr, &["a.csv:3", "next run"]);
    append(&rig, "a.csv", "\"\n");
    rig.run(&resume("a.csv")).exits(0);
    rig.write("b.json", r#"[{"id":2},null]"#);
    assert!(!rig.run(&resume("b.json")).exits(3).stderr.contains("next run"));
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\tfirst\\nsecond, \"part\"\\n", "2\t"]);
}

#[test]
fn resuming_a_second_load_of_the_same_files_finishes_that_load() {
    let rig = rig("id UInt64");
    rig.write("b.jsonl", rows(0..3));
    rig.run(&format!("send {SPILL} b.jsonl")).exits(0);
    rig.database.query("TRUNCATE t");
    rig.write("a.jsonl.gz", "this stops the load");
    rig.run(&format!("send {SPILL} a.jsonl.gz b.jsonl")).exits(1);
    rig.run(&resume("b.jsonl")).exits(0);
    assert_stored(&rig, "t", 0..3);
}
