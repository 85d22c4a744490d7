//! Rows that were accepted under one definition of the table, and delivered under another.

use chsink_harness::Database;

use crate::support::*;

/// Whether the sidecar keeps running from the `ALTER` to the delivery.
#[derive(Clone, Copy, Debug)]
enum Moment {
    InMemory,
    AcrossARestart,
}

/// Accepts `lines`, alters the table before they are delivered, and compares the table and the dead
/// letters.
#[track_caller]
fn check(columns: &str, lines: &[&str], alter: &str, stored: &[&str], dead: &[&str]) {
    for moment in [Moment::InMemory, Moment::AcrossARestart] {
        let rig = rig(columns);
        rig.configure(json!({"batch": {"maxWait": "1h"}}));
        let mut server = serve(&rig);
        assert_eq!(server.accept("t", lines.join("\n"))["rejected"], 0);
        rig.database.query(&format!("ALTER TABLE t {alter}"));
        if let Moment::AcrossARestart = moment {
            drop(server);
            server = rig.serve();
        }
        server.flush();
        assert_eq!(rig.database.sorted("SELECT * FROM t"), stored, "{moment:?}");
        assert_eq!(dead_records(&rig), dead, "{moment:?}");
        assert_accounts(&server, [lines.len(), stored.len(), 0, dead.len(), 0].map(|n| n as u64));
    }
}

#[test]
fn an_added_column_takes_the_field_that_was_unknown() {
    let lines = [r#"{"id":1,"n":5}"#, r#"{"id":2}"#];
    check("id UInt8", &lines, "ADD COLUMN n UInt8 DEFAULT 9", &["1\t5", "2\t9"], &[]);
}

#[test]
fn a_dropped_column_is_left_out() {
    check("id UInt8, n UInt8", &[r#"{"id":1,"n":5}"#], "DROP COLUMN n", &["1"], &[]);
}

#[test]
fn a_retyped_column_takes_the_original_value() {
    let lines = [r#"{"n":0.1}"#, r#"{"n":16777217}"#];
    check("n Float32", &lines, "MODIFY COLUMN n Decimal(18, 9)", &["0.1", "16777217"], &[]);
}

#[test]
fn a_narrowed_column_rejects_what_no_longer_fits() {
    let lines = [r#"{"n":1}"#, r#"{"n":70000}"#, r#"{"n":3}"#];
    check("n UInt32", &lines, "MODIFY COLUMN n UInt16", &["1", "3"], &[lines[1]]);
}

#[test]
fn a_smaller_decimal_precision_rejects_what_no_longer_fits() {
    let lines = [r#"{"n":1.5}"#, r#"{"n":999999.99}"#];
    check("n Decimal(9, 2)", &lines, "MODIFY COLUMN n Decimal(4, 2)", &["1.5"], &[lines[1]]);
}

#[test]
fn a_removed_enum_value_is_never_stored() {
    let lines = [r#"{"e":"a"}"#, r#"{"e":"b"}"#];
    check(
        "e Enum8('a' = 1, 'b' = 2)",
        &lines,
        "MODIFY COLUMN e Enum8('a' = 1)",
        &["a"],
        &[lines[1]],
    );
}

#[test]
fn a_column_narrowed_while_the_insert_is_on_its_way_is_not_converted() {
    let rig = rig("n UInt32");
    let server = serve(&rig);
    let admin = Database::create();
    let mut alter = Some(format!("ALTER TABLE {}.t MODIFY COLUMN n UInt16", rig.database.name()));
    rig.proxy.set_rule(move |request| {
        if let Some(alter) = alter.take_if(|_| request.is_insert()) {
            admin.query(&alter);
        }
        None
    });
    server.accept("t", "{\"n\":1}\n{\"n\":70000}");
    server.flush();
    assert_eq!(rig.database.numbers("SELECT n FROM t"), [1]);
    assert_eq!(dead_records(&rig), [r#"{"n":70000}"#]);
}

#[test]
fn an_alter_after_a_lost_reply_duplicates_nothing() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::LostReply);
    server.accept("t", wide_rows(0..3) + &rows(3..5));
    wait_until("an attempt is stored", || rig.database.count("t") == 5);
    // Rows that lack the new column cannot go as Native, so the retry may differ in format too.
    rig.database.query("ALTER TABLE t ADD COLUMN s Nullable(String) DEFAULT 'd'");
    rig.proxy.heal();
    server.flush();
    assert_stored(&rig, "t", 0..5);
}

#[test]
fn a_row_reported_as_rejected_is_not_stored_after_the_column_widens() {
    let rig = rig("id UInt8");
    leave_backlog(&rig, &[rows(254..258)]);
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    rig.serve().flush();
    assert_stored(&rig, "t", 254..256);
    assert_eq!(dead_records(&rig), [r#"{"id":256}"#, r#"{"id":257}"#]);
}

#[test]
fn a_stale_schema_is_refreshed_before_it_rejects_a_row() {
    // The refresh gives up on a ClickHouse that is slow, so a busy machine may need another try.
    assert!((0..10).any(|_| {
        let rig = rig("id UInt8");
        let server = serve(&rig);
        rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
        std::thread::sleep(std::time::Duration::from_millis(1100));
        server.accept("t", rows(300..301))["accepted"] == 1
    }));
}

/// A rig where the first reading of `t` gets the columns of the table `old`, as if `t` had changed
/// while it was read.
fn rig_with_a_mixed_reading() -> Rig {
    let rig = rig("id UInt8, n UInt8");
    let mut mixed = Some(Fault::Reworded("table = 't'", "table = 'old'"));
    rig.proxy.set_rule(move |request| mixed.take_if(|_| request.sql.contains("table = 't'")));
    rig
}

#[track_caller]
fn assert_faulted_and_stored_whole(rig: &Rig) {
    assert!(rig.proxy.requests().iter().any(|request| request.fault.is_some()));
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\t5"]);
}

#[test]
fn a_column_that_is_added_while_the_table_is_read_gets_its_values() {
    let rig = rig_with_a_mixed_reading();
    rig.database.create_table("old", "id UInt8");
    serve(&rig).accept("t?wait=stored", r#"{"id":1,"n":5}"#);
    assert_faulted_and_stored_whole(&rig);
}

#[test]
fn a_table_that_is_created_while_it_is_read_takes_rows() {
    let rig = rig_with_a_mixed_reading();
    rig.write("rows.jsonl", r#"{"id":1,"n":5}"#);
    rig.run("send --config sink.json rows.jsonl").exits(0);
    assert_faulted_and_stored_whole(&rig);
}
