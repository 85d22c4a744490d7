//! What a sink in a fleet needs: a budget, a pause, its pod's names, and a state that a person can read.

use chsink_harness::{Database, Outcome};

use crate::support::*;

#[test]
fn a_budget_holds_batches_back_but_not_a_flush_a_wait_a_full_batch_or_a_stop() {
    let rig = rig("id UInt64");
    // The first tick of this budget is at a random time within a day.
    rig.configure(json!({"batch": {"maxWait": "1ms", "maxRows": 50, "maxInsertsPerSecond": 1e-9}}));
    let server = serve(&rig);
    for id in 0..20 {
        server.accept("t", rows(id..id + 1));
    }
    assert_eq!(rig.proxy.insert_count(), 0);
    server.flush();
    server.accept("t?wait=stored", rows(20..21));
    server.accept("t", rows(21..71));
    assert_accounts(&server, [71, 71, 0, 0, 0]);
    assert_eq!(server.table("t").inserts_per_second[""], 3.0 / 30.0);
    server.accept("t", rows(71..72));
    server.terminate();
    assert_eq!(server.wait(), Some(0));
    assert_stored(&rig, "t", 0..72);
    assert_eq!(rig.proxy.insert_count(), 4);
}

#[test]
fn a_batch_that_waits_for_a_small_share_goes_when_the_share_grows() {
    let rig = rig("id UInt64");
    rig.configure(json!({"batch": {"maxInsertsPerSecond": 1e-9}}));
    let server = serve(&rig);
    server.accept("t", rows(0..3));
    server.await_generation(rig.configure(json!({"batch": {"maxInsertsPerSecond": 50}})));
    assert_accounts(&server, [3, 3, 0, 0, 0]);
    assert_eq!(server.status().max_inserts_per_second, Some(50.0));
}

#[test]
fn a_paused_sink_accepts_and_inserts_nothing_whatever_asks_it_to() {
    let rig = rig("id UInt64");
    rig.database.create_table("dead", crate::dead_letters::COLUMNS);
    let server = serve(&rig);
    server.accept("t?wait=stored", r#"{"id": "bad"}"#);
    server
        .await_generation(rig.configure(json!({"paused": true, "deadLetters": {"table": "dead"}})));
    assert_mentions(&await_reason(&server, "Paused"), &["spec.paused"]);
    server.accept("t", rows(0..3));
    server.terminate();
    assert_eq!(server.wait(), Some(0));
    assert_eq!((remains(&rig).waiting_rows, remains(&rig).dead_letters), (Some(3), 1));

    for command in ["drain --timeout 1s", "dead-letters replay"] {
        await_refusal(&rig, &format!("{command} {SPILL}"), "paused");
    }
    rig.write("rows.jsonl", rows(9..10));
    assert_mentions(&rig.run("send --config sink.json rows.jsonl").exits(1).stderr, &["paused"]);
    assert_eq!(rig.proxy.insert_count(), 0);

    let server = rig.serve();
    rig.configure(json!({"paused": false}));
    server.flush();
    assert_stored(&rig, "t", 0..3);
    wait_until("the letter is shipped", || rig.database.count("dead") == 1);
}

/// Starts `serve` as if in the pod of this name.
fn serve_in_pod(rig: &Rig, name: &str) -> Server {
    let mut command = rig.command(&format!("serve {SPILL}"));
    command.envs([("POD_NAME", name), ("POD_NAMESPACE", "shop"), ("NODE_NAME", "n1")]);
    let server = Server::start(command);
    server.await_schema("t");
    server
}

#[test]
fn rows_get_the_names_of_the_pod_that_accepted_them_whoever_delivers_them() {
    let rig = rig("id UInt8, pod String, space LowCardinality(String), node Nullable(String)");
    let columns = [("pod", "$pod_name"), ("space", "$namespace"), ("node", "$node_name")];
    let columns = columns.map(|(name, from)| json!({"name": name, "from": from}));
    rig.configure(json!({"tables": [{"name": "t", "columns": columns}]}));
    let server = serve_in_pod(&rig, "web-1");
    server.accept("t?wait=stored", r#"{"id": 1} {"id": 2, "$pod_name": "own"} {"id": 300}"#);
    rig.proxy.down();
    server.accept("t?format=csv", "id\n3\n");
    drop(server);

    rig.proxy.up();
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    for command in ["drain", "dead-letters replay"] {
        Outcome::of(rig.command(&format!("{command} {SPILL}")).env("POD_NAME", "other")).exits(0);
    }
    assert_eq!(
        rig.database.query("SELECT id, pod, space, node FROM t ORDER BY id FORMAT Values"),
        "(1,'web-1','shop','n1'),(2,'own','shop','n1'),(3,'web-1','shop','n1'),(300,'web-1','shop','n1')"
    );
    assert_mentions(&rig.run("check --config sink.json").stdout, &["column pod", "POD_NAME"]);
}

#[test]
fn a_constant_fills_its_column_and_one_that_does_not_fit_is_a_mismatch() {
    let rig = rig("id UInt64, env String, n Decimal(5, 2), flag Bool, day Date");
    let configure = |n: Value| {
        let values =
            [("env", json!("it's")), ("n", n), ("flag", json!(true)), ("day", json!("2030-01-02"))];
        let columns = values.map(|(name, value)| json!({"name": name, "value": value}));
        rig.configure(json!({"tables": [{"name": "t", "columns": columns}]}));
    };
    configure(json!(1.25));
    let server = serve(&rig);
    assert_eq!(server.accept("t?wait=stored", r#"{"id": 1, "env": "mine"} {}"#)["rejected"], 1);
    assert_eq!(
        rig.database.query("SELECT * FROM t FORMAT CSV"),
        r#"1,"it's",1.25,true,"2030-01-02""#
    );
    assert_eq!(server.table("t").unknown_fields, ["env"]);

    configure(json!("many"));
    assert_mentions(&await_reason(&server, "SchemaMismatch"), &["column n", "`value`", "many"]);
}

#[test]
fn a_constant_can_be_part_of_a_changelogs_key() {
    for (format, events) in [
        (
            "Debezium",
            r#"{"op": "c", "after": {"id": 1}} {"op": "c", "after": {"id": 2}} {"op": "d", "before": {"id": 2}}
               {"op": "u", "before": {"id": 1}, "after": {"id": 3}}"#,
        ),
        (
            "ZSet",
            r#"{"weight": 1, "event": {"id": 2}} {"weight": -1, "event": {"id": 2}} {"weight": 1, "event": {"id": 3}}"#,
        ),
    ] {
        let rig = Rig::new(BINARY);
        rig.database.query(
            "CREATE TABLE t (region String, id UInt32, ver UInt64, gone UInt8) \
             ENGINE = ReplacingMergeTree(ver, gone) ORDER BY (region, id)",
        );
        let columns = json!([{"name": "region", "value": "eu"}]);
        rig.configure(
            json!({"tables": [{"name": "t", "columns": columns, "changelog": {"format": format}}]}),
        );
        assert_eq!(serve(&rig).accept("t?wait=stored", events)["errors"], json!([]), "{format}");
        assert_eq!(rig.database.query("SELECT region, id FROM t FINAL"), "eu\t3", "{format}");
    }
}

#[test]
fn a_table_in_another_database_takes_rows_on_every_route() {
    let rig = rig("id UInt64");
    let other = Database::create();
    other.create_table("u", "id UInt64");
    rig.configure(json!({"tables": [{"name": "t"}, {"name": "u", "database": other.name()}]}));
    let server = serve_all(&rig);
    server.accept("t", rows(0..1));
    server.accept("u", rows(1..2));
    let insert = |table: &str, id| {
        let statement = format!("INSERT INTO {table} VALUES ({id})");
        server.try_post("/", &[], statement.as_bytes()).unwrap().status
    };
    assert_eq!(insert("u", 2), 200);
    assert_eq!(insert(&format!("{}.u", other.name()), 3), 200);
    assert_eq!(insert(&format!("{}.u", rig.database.name()), 4), 404);
    server.flush();
    assert_stored(&rig, "t", 0..1);
    assert_eq!(other.query("SELECT arraySort(groupArray(id)) FROM u"), "[1,2,3]");
    assert_eq!(server.table("u").schema_valid, Some(true));
}

#[test]
fn a_backlog_stays_with_its_database_when_its_table_is_given_another() {
    let rig = rig("id UInt64");
    let other = Database::create();
    other.create_table("t", "id UInt64");
    leave_backlog(&rig, &[rows(0..2)]);
    rig.configure(json!({"tables": [{"name": "t", "database": other.name()}]}));
    let server = serve(&rig);
    server.accept("t?wait=stored", rows(2..3));
    assert_eq!(other.count("t"), 1);
    let earlier = format!("{}.t", rig.database.name());
    assert_eq!(server.await_problem(&earlier).reason.to_string(), "TableNotInSpec");
    assert_eq!(server.table(&earlier).backlog.rows, 2);
}
