//! A Distributed table as the target.

use chsink_crds::report::GuaranteeLevel;

use super::*;

#[test]
fn rows_wait_for_a_dead_shard_behind_it_and_are_stored_once() {
    let (rig, [a, mut b]) = two_servers("id UInt64");
    a.database.query("CREATE TABLE d AS t ENGINE = Distributed(test, currentDatabase(), t, id)");
    let clickhouse = json!({"urls": [a.url()], "shards": null});
    rig.configure(json!({"clickhouse": clickhouse, "tables": [{"name": "d"}]}));
    let server = rig.serve();
    server.await_schema("d");
    assert_eq!(server.table("d").guarantee.unwrap().level, GuaranteeLevel::Deduplicated);
    server.accept("d?wait=stored", rows(0..14));
    assert_eq!((a.database.count("t"), b.database.count("t")), (4, 10));

    b.stop();
    server.accept("d", rows(14..28));
    assert_eq!(server.await_problem("d").reason.to_string(), "ClickHouseBusy");
    assert_accounts(&server, [28, 14, 14, 0, 0]);
    b.start();
    server.flush();
    assert_eq!(a.database.numbers("SELECT id FROM d"), Vec::from_iter(0..28));

    // The table's own setting would have these rows dropped without an error.
    a.database.query(
        "CREATE OR REPLACE TABLE d AS t ENGINE = Distributed(test, currentDatabase(), t, id) \
         SETTINGS skip_unavailable_shards = 1",
    );
    b.database.query("RENAME TABLE t TO away");
    server.accept("d", rows(28..42));
    assert_eq!(server.await_problem("d").reason.to_string(), "TableMissing");
    b.database.query("RENAME TABLE away TO t");
    server.flush();
    assert_eq!(a.database.numbers("SELECT id FROM d"), Vec::from_iter(0..42));
}

#[test]
fn any_key_that_can_differ_on_a_retry_is_at_least_once() {
    let rig = Rig::new(BINARY);
    rig.database.create_table("local", "id UInt64, u UUID");
    for (default, key, random_shard, level) in [
        ("", ", sipHash64(u)", 0, "Deduplicated"),
        ("", ", rand64() + id", 0, "AtLeastOnce"),
        ("DEFAULT generateUUIDv4()", ", sipHash64(u)", 0, "AtLeastOnce"),
        ("DEFAULT generateUUIDv4()", ", id", 0, "Deduplicated"),
        ("", "", 1, "AtLeastOnce"),
    ] {
        rig.database.query(&format!(
            "CREATE OR REPLACE TABLE t (id UInt64, u UUID {default}) \
             ENGINE = Distributed(test, currentDatabase(), local{key})"
        ));
        let settings = json!({"insert_distributed_one_random_shard": random_shard});
        rig.configure(json!({"clickhouse": {"settings": settings}}));
        assert_mentions(&rig.run("check --config sink.json").exits(0).stdout, &[level]);
    }
}
