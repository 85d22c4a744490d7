//! The spec or the table changes under a backlog.

use super::*;
use crate::new_columns::columns_of;

#[test]
fn a_placed_batch_keeps_its_shards_and_tokens_whatever_changes() {
    let rig = rig("id UInt64, n UInt8");
    let b = two_proxies(&rig);
    b.fail_inserts(Fault::LostReply);
    let server = serve(&rig);
    server.accept("t", rows(0..20));
    await_stored(&rig, 0..20);
    assert_accounts(&server, [20, 10, 10, 0, 0]);
    drop(server);

    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt32");
    let c = Proxy::start();
    let shard = |name, proxy: &Proxy, weight| json!({"name": name, "urls": [proxy.url()], "weight": weight});
    rig.configure(json!({
        "clickhouse": {"shards": [shard("c", &c, 3), shard("b", &b, 1), shard("a", &rig.proxy, 5)]},
        "tables": [{"name": "t", "shardBy": "sipHash64(n)"}],
    }));
    b.heal();
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!((rig.proxy.insert_count(), tokens(&b).len(), c.insert_count()), (1, 1, 0));
    assert_stored(&rig, "t", 0..20);
}

#[test]
fn a_backlog_whose_shard_has_left_the_spec_is_held_until_it_is_listed_again() {
    let rig = rig("id UInt64");
    let b = two_proxies(&rig);
    b.down();
    let server = serve(&rig);
    server.accept("t", rows(0..4));
    await_stored(&rig, [0, 2]);

    let unsharded = json!({"urls": [rig.proxy.url()], "shards": null});
    rig.configure(json!({"clickhouse": unsharded, "tables": [{"name": "t"}]}));
    assert_mentions(&await_reason(&server, "ShardNotInSpec"), &["shard b", "weight 0"]);
    server.accept("t?wait=stored", rows(5..6));
    assert_accounts(&server, [5, 3, 2, 0, 0]);
    drop(server);
    assert_mentions(&rig.run(&format!("drain {SPILL}")).exits(1).text(), &["shard b"]);
    assert_stored(&rig, "t", [0, 2, 5]);

    // A shard that keeps its name may move to another server.
    rig.configure(json!({"clickhouse": shards([rig.proxy.url(), rig.proxy.url()], [1, 0])}));
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_stored(&rig, "t", [0, 1, 2, 3, 5]);
}

#[test]
fn rows_accepted_before_the_shards_or_the_schema_were_known_are_placed() {
    let (rig, nodes) = two_servers("id UInt64");
    let sharded = json!({
        "clickhouse": shards(nodes.each_ref().map(Node::url), WEIGHTS),
        "tables": [{"name": "t", "shardBy": "id"}],
    });
    let unsharded = json!({"urls": [rig.proxy.url()], "shards": null});
    rig.configure(json!({"clickhouse": unsharded, "tables": [{"name": "t"}]}));
    rig.proxy.down();
    let server = rig.serve();
    assert_eq!(server.accept("t", rows(0..10) + r#"{"id":"x"}{"id":10,"y":1}"#)["checked"], false);
    await_reason(&server, "Unreachable");
    server.accept("t", rows(11..21));

    rig.configure(sharded);
    server.flush();
    let (for_a, for_b): (Vec<_>, Vec<_>) = (0..21).partition(|id| id % 7 < 2);
    assert_eq!(
        nodes.each_ref().map(|node| node.database.numbers("SELECT id FROM t")),
        [for_a, for_b]
    );
    assert_eq!(dead_records(&rig), [r#"{"id":"x"}"#]);
    assert_eq!(server.metrics().sum("chsink_unknown_fields_total"), 1.0);
}

/// Leaves a batch in the spill that ClickHouse has stored, but whose reply was lost.
fn leave_in_doubt() -> Rig {
    let rig = rig("id UInt64");
    rig.proxy.fail_inserts(Fault::LostReply);
    let server = serve(&rig);
    server.accept("t", rows(0..4));
    await_stored(&rig, 0..4);
    drop(server);
    rig.proxy.heal();
    rig
}

#[test]
fn a_batch_that_one_server_may_hold_goes_whole_to_the_shard_that_it_has_become() {
    let rig = leave_in_doubt();
    let b = two_proxies(&rig);
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!((tokens(&rig.proxy).len(), b.insert_count(), letters(&rig).len()), (1, 0, 0));
    assert_stored(&rig, "t", 0..4);
}

#[test]
fn a_batch_that_an_unknown_server_may_hold_is_parked() {
    let rig = leave_in_doubt();
    let proxies = [Proxy::start(), Proxy::start()];
    rig.configure(json!({"clickhouse": shards(proxies.each_ref().map(Proxy::url), [1, 1])}));
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!(
        Vec::from_iter(letters(&rig).iter().map(|letter| &letter["maybeStored"])),
        [true; 4]
    );
    assert_stored(&rig, "t", 0..4);
}

#[test]
fn a_version_1_backlog_is_delivered_to_a_sole_shard_under_its_token() {
    let rig = rig("id UInt64");
    let fixture = chsink_harness::repository().join("sidecar/fixtures/spill-v1");
    for file in std::fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), rig.path("spill").join(file.file_name())).unwrap();
    }
    let clickhouse = json!({"urls": null, "shards": [{"name": "a", "urls": [rig.proxy.url()]}]});
    rig.configure(json!({"clickhouse": clickhouse, "tables": [{"name": "t", "shardBy": "id"}]}));
    rig.run(&format!("drain {SPILL} --retarget events=t")).exits(0);
    assert_eq!(tokens(&rig.proxy), ["21b56454-4a1a-4043-8d5e-70e4c63c6af1-5-4294967295"]);
    assert_stored(&rig, "t", [5, 6]);
}

#[test]
fn a_batch_that_was_divided_by_partition_keeps_every_row_when_it_is_placed() {
    let rig = partitioned_rig("id UInt64", "intDiv(id, 2) % 250");
    let mut inserts = 0;
    rig.proxy.set_rule(move |request| {
        inserts += usize::from(request.is_insert());
        (request.is_insert() && inserts > 1).then_some(Fault::Code(202))
    });
    let server = serve(&rig);
    server.accept("t", rows(0..1000));
    await_reason(&server, "ClickHouseBusy");
    let b = two_proxies(&rig);
    wait_until("the batch is placed", || b.insert_count() > 0);
    rig.proxy.heal();
    server.flush();
    assert_stored(&rig, "t", 0..1000);
}

#[test]
fn a_new_column_reaches_every_shard_with_one_type_also_one_that_was_down() {
    let (rig, [a, mut b]) = two_servers("id UInt64");
    let table = json!({"name": "t", "shardBy": "id", "unknownFields": "AddColumn"});
    rig.configure(json!({"tables": [table]}));
    let server = serve(&rig);
    // Another pod has got this far.
    a.database.query("ALTER TABLE t ADD COLUMN x Nullable(String)");
    server.accept("t?wait=stored", r#"{"id":0,"x":1,"y":1} {"id":2,"x":1}"#);
    let mut expected = vec!["id UInt64", "x Nullable(String)", "y Nullable(Int64)"];
    assert_eq!(columns_of(&a.database), expected);
    let mut on_b = columns_of(&b.database);
    on_b.sort();
    assert_eq!(on_b, expected);

    b.stop();
    server.accept("t?wait=stored", r#"{"id":0,"z":true}"#);
    b.start();
    expected.push("z Nullable(Bool)");
    assert_eq!(columns_of(&a.database), expected);
    wait_until("the other shard has it", || columns_of(&b.database).len() == 4);
}

#[test]
fn shards_that_are_renamed_one_by_one_each_hold_only_their_own_rows() {
    let (rig, [a, b]) = two_servers("id UInt64, mail String");
    let server = serve(&rig);
    server.accept("t?wait=stored", r#"{"id":0} {"id":2}"#);
    a.database.query("ALTER TABLE t RENAME COLUMN mail TO email");
    server.accept("t", r#"{"id":0,"mail":"x"} {"id":2,"mail":"y"}"#);
    await_reason(&server, "ColumnRenamed");
    b.database.query("ALTER TABLE t RENAME COLUMN mail TO email");
    let columns = json!([{"name": "email", "aliases": ["mail"]}]);
    rig.configure(json!({"tables": [{"name": "t", "shardBy": "id", "columns": columns}]}));
    server.flush();
    let stored = [a, b].map(|node| node.database.query("SELECT max(email) FROM t"));
    assert_eq!(stored, ["x", "y"]);
}
