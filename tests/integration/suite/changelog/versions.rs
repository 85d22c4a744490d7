//! Versions are fixed at acceptance, and only rise.

use super::*;

/// A time in 2096, in milliseconds.
const FUTURE: i64 = 4_000_000_000_000;
const FIRST: u64 = FUTURE as u64 * 1_000_000;

/// Makes the spill give out versions from [`FIRST`], so that the clock cannot be what orders them.
fn run_ahead(rig: &Rig) {
    rig.write("spill/version", FIRST.to_string());
}

fn insert(id: u32, val: u32, time: i64) -> String {
    zset("insert", time, json!({"id": id, "val": val}))
}

fn versions(rig: &Rig) -> Vec<u64> {
    let text = rig.database.query("SELECT ver FROM t FINAL ORDER BY id");
    text.lines().map(|version| version.parse().unwrap()).collect()
}

#[test]
fn a_version_is_the_same_however_its_row_reaches_the_table() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    run_ahead(&rig);
    rig.proxy.down();
    let server = rig.serve();
    let unchecked = insert(1, 1, FUTURE) + &insert(2, 300, FUTURE) + &insert(3, 1, FUTURE - 5);
    assert_eq!(server.accept("t", unchecked)["checked"], false);
    server.accept("t", insert(4, 1, 0));
    drop(server);

    rig.database.query("ALTER TABLE t ADD COLUMN later String");
    rig.proxy.up();
    rig.run(&format!("drain {SPILL}")).exits(0);
    rig.database.query("ALTER TABLE t MODIFY COLUMN val UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!(versions(&rig), [1, 3, 5, 7].map(|step| FIRST + step));
}

#[test]
fn a_replayed_dead_letter_does_not_overwrite_what_came_after_it() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    serve(&rig).accept("t?wait=stored", insert(1, 300, 5) + &insert(1, 2, 5));
    rig.database.query("ALTER TABLE t MODIFY COLUMN val UInt16");
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_mentions(
        &rig.run(&format!("dead-letters replay {SPILL}")).exits(0).stdout,
        &["1 row stored"],
    );
    assert_eq!(current(&rig, "id, val"), ["1 2"]);
}

#[test]
fn versions_rise_through_a_restart_that_finds_no_batch() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    run_ahead(&rig);
    for id in 1..=3 {
        let server = serve(&rig);
        server.accept("t?wait=stored", insert(id, 1, FUTURE - i64::from(id)));
        wait_until("the batch is gone", || rig.spilled("batch").is_empty());
    }
    let versions = versions(&rig);
    assert!(versions.len() == 3 && versions.is_sorted_by(|a, b| a < b), "{versions:?}");
}

#[test]
fn a_timestamp_in_the_future_does_not_outrank_the_changes_of_the_next_spill() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    rig.write("first.jsonl", insert(1, 1, FUTURE) + &insert(2, 1, 5));
    rig.write("second.jsonl", insert(1, 2, 5) + &zset("delete", 5, json!({"id": 2})));
    rig.run("send --config sink.json first.jsonl").exits(0);
    rig.run("send --config sink.json second.jsonl").exits(0);
    assert_eq!(current(&rig, "id, val"), ["1 2"]);
}

#[test]
fn an_update_may_be_split_between_two_sends_that_share_no_spill() {
    let rig =
        changelog_rig("ZSet", "id UInt32, val UInt8, ver DateTime64(9), gone UInt8", REPLACING);
    rig.write("first.jsonl", insert(1, 1, 5) + &zset("update_before", 5, json!({"id": 1})));
    rig.write("second.jsonl", zset("update_after", 5, json!({"id": 1, "val": 2})));
    rig.run("send --config sink.json first.jsonl").exits(0);
    rig.run("send --config sink.json second.jsonl").exits(0);
    assert_eq!(current(&rig, "id, val"), ["1 2"]);
}

#[test]
fn send_gives_versions_in_the_order_of_its_input() {
    let rig = changelog_rig("ZSet", COLUMNS, REPLACING);
    // A long file is still being checked when the short one after it could be done.
    let files = (0..8).map(|file| {
        let name = format!("{file}.jsonl");
        let records = if file % 2 == 0 { 3000 } else { 1 };
        rig.write(&name, insert(file, 1, 5).repeat(records));
        name
    });
    rig.run(&format!("send --config sink.json {}", Vec::from_iter(files).join(" "))).exits(0);
    let versions = versions(&rig);
    assert!(versions.len() == 8 && versions.is_sorted(), "{versions:?}");
}

#[test]
fn an_event_s_own_version_comes_first() {
    let rig = changelog_rig("ZSet", "id UInt32, val UInt8, ver UInt16, gone UInt8", REPLACING);
    let own = json!([{"name": "ver", "required": true}]);
    rig.configure(
        json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}, "columns": own}]}),
    );
    let change = |val: u8, ver: u8| zset("insert", 5, json!({"id": 1, "val": val, "ver": ver}));
    let body = change(1, 9) + &change(2, 8) + &zset("delete", 6, json!({"id": 1}));
    let reply = serve(&rig).accept("t?wait=stored", body);
    assert_mentions(reasons(&reply)[0], &["lacks its own version"]);
    assert_eq!(current(&rig, "id, val, ver"), ["1 1 9"]);
}
