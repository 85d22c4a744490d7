//! Choosing dead letters by id and time, and replaying them with corrections.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

/// A spill with the dead letters 300, 301 and 302 in one file.
fn with_letters() -> Rig {
    let rig = rig("id UInt8, s String");
    serve(&rig).accept("t?wait=stored", rows(0..1) + &rows(300..303));
    rig
}

fn ids(rig: &Rig) -> Vec<String> {
    letters(rig).iter().map(|letter| letter["id"].as_str().unwrap().into()).collect()
}

/// The lines of these letters, with these records.
fn edits(letters: &[Value], records: &[Value]) -> String {
    let edit = |(letter, record): (&Value, &Value)| {
        let mut letter = letter.clone();
        letter["record"] = record.clone();
        format!("{letter}\n")
    };
    letters.iter().zip(records).map(edit).collect()
}

fn replay_edits(rig: &Rig, text: impl AsRef<[u8]>) -> chsink_harness::Outcome {
    rig.write("edits.jsonl", text);
    rig.run(&format!("dead-letters replay {SPILL} --edits edits.jsonl"))
}

#[test]
fn an_id_lasts_from_the_batch_through_every_rewrite() {
    let rig = rig("id UInt8");
    leave_backlog(&rig, &[rows(0..1) + &rows(300..304)]);
    let first = ids(&rig);
    rig.run(&format!("drain {SPILL}"));
    assert_eq!(ids(&rig), first);
    let purge = format!("dead-letters purge --spill-dir spill --id {} --id {}", first[0], first[2]);
    assert_mentions(&rig.run(&purge).exits(0).stdout, &["2 dead letters purged"]);
    rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_eq!(ids(&rig), [&*first[1], &*first[3]]);

    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    rig.run(&format!("dead-letters replay {SPILL} --id {}", first[3])).exits(0);
    assert_stored(&rig, "t", [0, 303]);
    assert_eq!(ids(&rig), [&*first[1]]);
    rig.run("dead-letters purge --spill-dir spill --id 7").exits(2);
}

#[test]
fn before_spares_the_letters_that_came_after_the_user_looked() {
    let rig = with_letters();
    let looked = jiff::Timestamp::now();
    serve(&rig).accept("t?wait=stored", rows(400..401));
    rig.run(&format!("dead-letters purge --spill-dir spill --before {looked}")).exits(0);
    assert_eq!(dead_records(&rig), [r#"{"id":400}"#]);
}

#[test]
fn each_edit_is_stored_once_and_one_that_does_not_fit_leaves_its_letter() {
    let rig = with_letters();
    let records = [json!(r#"{"id":1}"#), json!({"id": 2}), json!(r#"{"id":999}"#)];
    let text = edits(&letters(&rig), &records);
    rig.write("edits.jsonl", &text);
    let dry = rig.run(&format!("dead-letters replay {SPILL} --edits edits.jsonl --dry-run"));
    assert_mentions(&dry.exits(3).stdout, &["line 3: 999", "2 rows would be stored, 1 rejected"]);

    // The first replay dies after ClickHouse has stored its rows.
    rig.proxy.fail_inserts(Fault::LostReply);
    replay_edits(&rig, &text).exits(1);
    rig.proxy.heal();
    replay_edits(&rig, &text).exits(3);
    let again = replay_edits(&rig, &text).exits(3);
    assert_mentions(&again.stdout, &["0 rows stored, 1 rejected again", "for 2 edits"]);
    assert_stored(&rig, "t", 0..3);
    assert_eq!(dead_records(&rig), [r#"{"id":302}"#]);
}

#[test]
fn a_malformed_file_of_edits_changes_nothing_and_names_its_line() {
    let rig = with_letters();
    let before = letters(&rig);
    let good = edits(&before, &[json!({"id": 1})]);
    let second = &before[1]["id"];
    for (bad, fault) in [
        ("{\"id\": \"cut".into(), "line 2"),
        ("hello".into(), "line 2: it is not JSON"),
        (json!({"record": "{}"}).to_string(), "line 2: it lacks"),
        (json!({"id": second}).to_string(), "line 2: it lacks"),
        (json!({"id": second, "record": 5}).to_string(), "line 2: `record` is no text"),
        (json!({"id": "5", "record": "{}"}).to_string(), "line 2: `id`"),
        (good.clone(), "line 2: its id is on line 1 too"),
    ] {
        let outcome = replay_edits(&rig, format!("{good}{bad}")).exits(1);
        assert_mentions(&outcome.stderr, &["nothing was changed", "edits.jsonl", fault]);
    }
    let two = edits(&before, &[json!(r#"{"id":1} {"id":2}"#)]);
    replay_edits(&rig, two).exits(3);
    assert_eq!(letters(&rig), before);
    assert_stored(&rig, "t", [0]);
}

#[test]
fn edits_may_be_saved_as_utf_16_pretty_printed_or_as_an_array() {
    let rig = with_letters();
    let edit = |index: usize| json!({"id": ids(&rig)[0], "record": {"id": index, "s": "é"}});
    replay_edits(&rig, utf16(&format!("{}\r\n\r\n", edit(1)))).exits(0);
    replay_edits(&rig, format!("{:#}", edit(2))).exits(0);
    replay_edits(&rig, format!("{:#}", json!([edit(3)]))).exits(0);
    assert_eq!(rig.database.numbers("SELECT id FROM t WHERE s = 'é'"), [1, 2, 3]);
}

#[test]
fn a_letter_in_any_format_is_edited_as_list_shows_it() {
    let rig = rig("id UInt8, s String");
    let server = serve(&rig);
    server.post_with("t", &[("content-type", "text/csv")], "s;id\ncsv;301\n").is(200);
    let path = format!("/?database={}", rig.database.name());
    let binary = b"INSERT INTO t FORMAT RowBinaryWithNamesAndTypes\n\
                   \x02\x02id\x01s\x06UInt16\x06String\x2e\x01\x03bin";
    for insert in [&binary[..], b"INSERT INTO t (s, id) VALUES ('values', 303)"] {
        server.try_post(&path, &[], insert).unwrap().is(200);
    }
    server.flush();
    let letters = letters(&rig);
    let mended = |letter: &Value| letter["record"].as_str().unwrap().replace("30", "").into();
    replay_edits(&rig, edits(&letters, &Vec::from_iter(letters.iter().map(mended)))).exits(0);
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\tcsv", "2\tbin", "3\tvalues"]);
}

#[test]
fn an_edit_does_not_replace_bytes_that_list_could_not_show() {
    let rig = rig("id UInt8, s String");
    let server = serve(&rig);
    let binary = b"INSERT INTO t FORMAT RowBinaryWithNamesAndTypes\n\
                   \x02\x02id\x01s\x06UInt16\x06String\x2e\x01\x01\xff";
    server.try_post("/", &[], binary).unwrap().is(200);
    server.flush();
    let before = letters(&rig);
    let edited = before[0]["record"].as_str().unwrap().replace("302", "2");
    assert_mentions(
        &replay_edits(&rig, edits(&before, &[edited.into()])).exits(3).stdout,
        &["U+FFFD"],
    );
    assert_eq!(letters(&rig), before);
}

#[test]
fn a_corrected_change_keeps_its_version_and_so_loses_to_a_later_one() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt8, n UInt8, ver UInt64, gone UInt8) \
         ENGINE = ReplacingMergeTree(ver, gone) ORDER BY id",
    );
    rig.configure(json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}}]}));
    let change = |id: u8, n: u16| json!({"operation": "insert", "event": {"id": id, "n": n}});
    let changes = [change(1, 300), change(1, 2), change(2, 2), change(2, 300)];
    serve(&rig).accept("t?wait=stored", changes.map(|change| format!("{change}\n")).concat());
    replay_edits(&rig, edits(&letters(&rig), &[change(1, 9), change(2, 9)])).exits(0);
    assert_eq!(rig.database.sorted("SELECT id, n FROM t FINAL"), ["1\t2", "2\t9"]);
}

#[test]
fn a_request_of_bad_rows_leaves_less_than_twice_its_size() {
    let rig = rig("id UInt8");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let server = serve(&rig);
    let request = rows(1000..2000);
    server.accept("t", &request);
    let bytes = |kind| rig.spilled(kind)[0].metadata().unwrap().len() as usize;
    assert!(bytes("batch") < 2 * request.len(), "{} for {}", bytes("batch"), request.len());
    server.flush();
    assert!(bytes("dead") < 2 * request.len(), "{} for {}", bytes("dead"), request.len());
    assert_eq!(letters(&rig)[999]["reason"], "1999 does not fit UInt8");
}

/// Runs a command, hands `each` its lines, and returns the most memory that it was seen to hold.
fn peak_of(rig: &Rig, arguments: &str, mut each: impl FnMut(&str) + Send) -> u64 {
    let mut child = rig.command(arguments).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let status = format!("/proc/{}/status", child.id());
    let held = || {
        let status = std::fs::read_to_string(&status).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        value.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    let mut peak = 0;
    std::thread::scope(|scope| {
        scope.spawn(move || lines.for_each(|line| each(&line.unwrap())));
        while let Some(kibibytes) = held() {
            peak = peak.max(kibibytes << 10);
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    });
    assert!(child.wait().unwrap().success());
    peak
}

/// `make test-memory` raises the count to a million.
#[test]
fn many_letters_are_listed_and_replayed_with_edits_in_flat_memory() {
    let count = setting("CHSINK_TEST_LETTERS", 40_000);
    let rig = rig("id UInt32");
    let server = serve(&rig);
    for start in (0..count).step_by(20_000) {
        server.accept("t", rows(start + 1..start + 20_001).replace(':', ":-"));
    }
    server.flush();
    drop(server);

    let mut file = std::io::BufWriter::new(std::fs::File::create(rig.path("edits")).unwrap());
    let listing = peak_of(&rig, "dead-letters list --spill-dir spill --json", |line| {
        writeln!(file, "{}", line.replace(":-", ":")).unwrap();
    });
    drop(file);
    let replaying = peak_of(&rig, &format!("dead-letters replay {SPILL} --edits edits"), |_| {});
    println!("{count} letters: list took {} MiB, replay {} MiB", listing >> 20, replaying >> 20);
    assert_eq!(
        rig.database.query("SELECT count(), uniqExact(id) FROM t"),
        format!("{count}\t{count}")
    );
    assert!(listing.max(replaying) < 32 << 20);
}
