//! Errors that come after ClickHouse has stored some of an insert.

use crate::support::*;

#[test]
fn a_bad_sign_that_the_server_computes_in_a_later_partition_duplicates_nothing() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt64, sign Int8 DEFAULT if(id = 4, 2, 1)) \
         ENGINE = CollapsingMergeTree(sign) PARTITION BY id ORDER BY id \
         SETTINGS non_replicated_deduplication_window = 1000",
    );
    let server = serve(&rig);
    server.accept("t", rows(1..5));
    server.flush();
    assert_eq!(rig.database.query("SELECT count() - uniqExact(id) FROM t"), "0");
    assert_eq!(Vec::from_iter(letters(&rig).iter().map(|letter| &letter["maybeStored"])), [true]);
}

#[test]
fn an_expression_that_cannot_parse_an_empty_string_costs_only_its_row() {
    let rig = rig("id UInt64, s String, n UInt32 MATERIALIZED toUInt32(s)");
    let server = serve(&rig);
    server.accept("t", r#"{"id":1,"s":"7"}{"id":2,"s":""}"#);
    server.flush();
    assert_stored(&rig, "t", [1]);
    assert_eq!(dead_records(&rig), [r#"{"id":2,"s":""}"#]);
}

#[test]
fn a_failing_view_over_a_table_without_a_window_is_neither_retried_nor_replayed_unasked() {
    let rig = Rig::new(BINARY);
    rig.database.query("CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id");
    rig.database.create_table("target", "id UInt64");
    rig.database.query("CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t");
    rig.database.query("ALTER TABLE target MODIFY SETTING parts_to_throw_insert = 1");
    rig.database.query("INSERT INTO target VALUES (9)");
    let server = serve(&rig);
    server.accept("t", rows(0..2));
    server.flush();
    assert_eq!((rig.proxy.insert_count(), letters(&rig).len()), (1, 2));

    rig.database.query("ALTER TABLE target RESET SETTING parts_to_throw_insert");
    let replay = rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_mentions(&replay.text(), &["2 dead letters", "--allow-duplicates"]);
    assert_eq!(rig.proxy.insert_count(), 1);
    rig.run(&format!("dead-letters replay {SPILL} --allow-duplicates")).exits(0);
    assert_stored(&rig, "target", [0, 1, 9]);
}
