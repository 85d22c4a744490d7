//! Versions from a source's log, and `order: Arrival`.

use super::*;

fn postgres(op: &str, commit: Option<u64>, lsn: u64, id: u32, val: u32) -> Value {
    let mut event = event("t", op, lsn, Value::Null, json!({"id": id, "val": val}));
    let sequence = json!([commit.map(|it| it.to_string()), lsn.to_string()]);
    event["source"]["sequence"] = sequence.to_string().into();
    event
}

fn mysql(file: u32, id: u32, val: u32) -> String {
    let source = json!({"table": "t", "file": format!("binlog.{file:06}"), "pos": 4, "row": 0});
    json!({"op": "u", "after": {"id": id, "val": val}, "source": source}).to_string()
}

#[test]
fn a_snapshots_position_outlasts_a_restart_and_stays_with_a_dead_letter() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    let snapshot = |lsn, val| lines(&[1, 2, 3].map(|id| postgres("r", None, lsn, id, val)));
    serve(&rig).accept("t?wait=stored", snapshot(1000, 1));
    // This transaction was open during the snapshot.
    let open = [(1, 2), (2, 300), (3, 300)].map(|(id, val)| postgres("u", None, 900, id, val));
    let later_snapshot = postgres("r", None, 2000, 3, 3);
    serve(&rig).accept("t?wait=stored", lines(&open) + &later_snapshot.to_string());
    rig.run(&format!("drain {SPILL}")).exits(0);
    rig.database.query("ALTER TABLE t MODIFY COLUMN val UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!(current(&rig, "id, val"), ["1 2", "2 300", "3 3"]);
}

#[test]
fn a_newer_event_beats_what_the_first_release_stored() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    // An insertion at the LSN 1000, a snapshot's row, and row 7 of an event at binlog.000006:4.
    let in_binlog = ((6_u64 << 42) + (4 << 10) + 7) << 2 | 2;
    let rows = format!("(1, 1, 4002, 0), (2, 1, 0, 0), (3, 1, {in_binlog}, 0)");
    rig.database.query(&format!("INSERT INTO t VALUES {rows}"));
    let events = [postgres("u", Some(1001), 900, 1, 2), postgres("r", None, 1100, 2, 2)];
    serve(&rig).accept("t?wait=stored", lines(&events) + &mysql(6, 3, 2));
    assert_eq!(current(&rig, "id, val"), ["1 2", "2 2", "3 2"]);
}

#[test]
fn arrival_starts_above_the_tables_highest_version_also_in_an_outage_and_in_the_next_spill() {
    for version in ["UInt64", "DateTime64(9)"] {
        let rig = changelog_rig("Debezium", &COLUMNS.replace("UInt64", version), REPLACING);
        rig.write("high.json", mysql(300_000, 1, 1) + &mysql(300_000, 2, 1));
        rig.run("send --config sink.json high.json").exits(0);

        set_changelog(&rig, json!({"order": "Arrival"}));
        rig.proxy.down();
        rig.serve().accept("t", mysql(2, 1, 2) + &mysql(1, 2, 2));
        rig.proxy.up();
        serve(&rig).flush();
        assert_eq!(current(&rig, "id, val"), ["1 2", "2 2"]);

        // The first spill's backlog is delivered after the next one's changes.
        leave_backlog(&rig, &[mysql(1, 1, 3) + &mysql(1, 2, 3)]);
        rig.write("next.json", mysql(1, 1, 4));
        wait_until("the next spill's change holds", || {
            rig.run("send --config sink.json next.json").exits(0);
            rig.run(&format!("drain {SPILL}")).exits(0);
            current(&rig, "id, val") == ["1 4", "2 3"]
        });
    }
}

#[test]
fn arrival_names_the_grant_that_it_needs() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    set_changelog(&rig, json!({"order": "Arrival"}));
    rig.proxy.set_rule(|request| request.sql.contains("AS highest").then_some(Fault::Code(497)));
    assert_mentions(&await_reason(&rig.serve(), "GrantMissing"), &["GRANT SELECT(ver) ON"]);
}
