//! Several `urls`. The test server cannot replicate, so they are proxies to one server.

use super::*;

fn replicas(columns: &str) -> (Rig, Proxy) {
    let rig = rig(columns);
    let other = Proxy::start();
    rig.configure(json!({"clickhouse": {"urls": [rig.proxy.url(), other.url()]}}));
    (rig, other)
}

#[test]
fn inserts_take_turns_and_an_idle_sink_asks_nothing() {
    let (rig, other) = replicas("id UInt64");
    let server = serve(&rig);
    for id in 0..6 {
        server.accept("t?wait=stored", rows(id..id + 1));
    }
    assert_eq!((rig.proxy.insert_count(), other.insert_count()), (3, 3));
    assert_stored(&rig, "t", 0..6);

    let asked = || rig.proxy.requests().len() + other.requests().len();
    let before = asked();
    std::thread::sleep(std::time::Duration::from_millis(400));
    assert_eq!(asked(), before);
}

#[test]
fn a_retry_goes_to_another_replica_at_once_under_the_same_token() {
    let (rig, other) = replicas("id UInt64");
    rig.configure(json!({"retry": {"maxRetries": 0, "baseDelay": "1h", "maxDelay": "1h"}}));
    rig.proxy.fail_inserts(Fault::LostReply);
    let server = serve(&rig);
    server.accept("t?wait=stored", rows(0..3));
    assert_eq!(tokens(&rig.proxy), tokens(&other));

    // The first replica gets no more inserts, although it still answers queries.
    for id in 3..7 {
        server.accept("t?wait=stored", rows(id..id + 1));
    }
    assert_eq!((rig.proxy.insert_count(), other.insert_count()), (1, 5));
    assert_stored(&rig, "t", 0..7);
}

#[test]
fn doubt_follows_a_piece_to_the_next_replica() {
    let (rig, other) = replicas("id UInt64");
    let database = rig.database.name().to_owned();
    let mut altered = false;
    // The first replica stores the rows, and the second is then made to refuse one of them.
    rig.proxy.fail_inserts(Fault::LostReply);
    let server = serve(&rig);
    wait_until("both are validated", || server.log().matches("matches the spec").count() == 2);
    other.set_rule(move |_| {
        if !std::mem::replace(&mut altered, true) {
            let sql = format!("ALTER TABLE {database}.t ADD CONSTRAINT small CHECK id < 2");
            chsink_harness::agent().post(chsink_harness::server_url()).send(sql).unwrap();
        }
        None
    });
    server.accept("t", rows(0..3));
    server.flush();
    assert_eq!(tokens(&rig.proxy), tokens(&other));
    assert_eq!(Vec::from_iter(letters(&rig).iter().map(|letter| &letter["maybeStored"])), [true]);
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_dead_replica_is_named_and_passed_over_until_it_is_back() {
    let (rig, other) = replicas("id UInt64");
    log_in(&rig, "writer", "secret");
    rig.proxy.down();
    let server = serve(&rig);
    for id in 0..3 {
        server.accept("t?wait=stored", rows(id..id + 1));
    }

    let table = server.table("t");
    let [skipped] = table.replicas.try_into().unwrap();
    assert_eq!((table.problem, table.schema_valid), (None, Some(true)));
    assert_eq!((skipped.url, skipped.problem.reason), (rig.proxy.url(), "Unreachable".into()));
    assert!(!server.get("/status").body.contains("secret"));
    let up = |proxy: &Proxy| server.metrics().sum_where("chsink_replica_up", &proxy.url());
    assert_eq!((up(&rig.proxy), up(&other)), (0.0, 1.0));
    let check = rig.run("check --config sink.json --secrets-dir secrets").exits(1);
    assert_mentions(&check.text(), &[&rig.proxy.url(), "matches the spec"]);

    rig.proxy.up();
    wait_until("it is back", || server.table("t").replicas.is_empty());
    server.accept("t?wait=stored", rows(3..4));
    assert_eq!(rig.proxy.insert_count(), 1);

    rig.proxy.down();
    other.down();
    server.accept("t", rows(4..5));
    await_reason(&server, "Unreachable");
    other.up();
    await_stored(&rig, 0..5);
}

#[test]
fn a_replica_that_never_answers_holds_up_nothing() {
    let (rig, _other) = replicas("id UInt64");
    rig.configure(json!({"clickhouse": {"connectTimeout": "1s", "readTimeout": "1h"}}));
    rig.proxy.set_rule(|_| Some(Fault::Hang));
    let server = serve(&rig);
    for id in 0..3 {
        server.accept("t?wait=stored", rows(id..id + 1));
    }
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_shard_fails_over_only_among_its_own_replicas() {
    let rig = rig("id UInt64");
    let [b1, b2] = [Proxy::start(), Proxy::start()];
    let mut clickhouse = shards([rig.proxy.url(), b1.url()], [1, 1]);
    clickhouse["shards"][1]["urls"] = json!([b1.url(), b2.url()]);
    rig.configure(json!({"clickhouse": clickhouse, "tables": [{"name": "t", "shardBy": "id"}]}));
    b1.down();
    b2.down();
    let server = serve(&rig);
    server.accept("t", rows(0..4));
    await_stored(&rig, [0, 2]);
    assert_mentions(&await_reason(&server, "Unreachable"), &["shard b: "]);
    b2.up();
    await_stored(&rig, 0..4);
    assert_eq!((rig.proxy.insert_count(), b2.insert_count()), (1, 1));
}

#[test]
fn different_servers_are_validated_each_and_are_no_replicas_of_a_plain_table() {
    let rig = rig("id UInt64");
    let [node] = Node::cluster(rig.database.name(), [1]);
    rig.configure(json!({"clickhouse": {"urls": [rig.proxy.url(), node.url()]}}));
    let server = rig.serve();
    server.accept("t", rows(0..3));
    assert_mentions(&await_reason(&server, "TableMissing"), &[&node.url()]);
    assert_eq!(server.table("t").schema_valid, Some(false));

    node.database.create_table("t", "id UInt64");
    let message = await_reason(&server, "NotReplicated");
    assert_mentions(&message, &[&rig.proxy.url(), &node.url(), "is not replicated", "shards"]);
    assert_eq!(server.table("t").schema_valid, Some(false));
    assert_mentions(&rig.run("check --config sink.json").exits(1).text(), &["NotReplicated"]);
    assert_eq!((rig.database.count("t"), node.database.count("t")), (0, 0));

    // Any server will do for a table that only passes its rows on.
    for database in [&rig.database, &node.database] {
        database.query("CREATE TABLE d AS t ENGINE = Distributed(test, currentDatabase(), t, id)");
    }
    let url = format!("[{}, {}]", rig.proxy.url(), node.url());
    let manifest = format!(
        "{{apiVersion: chsink.dev/v1, kind: ClickHouseSink, spec: {{tables: [{{name: d}}], \
         clickhouse: {{urls: {url}, database: {}}}}}}}",
        rig.database.name()
    );
    rig.write("d.yaml", manifest);
    rig.run("check --config d.yaml").exits(0);

    rig.configure(json!({"clickhouse": {"urls": [node.url()]}}));
    server.flush();
    assert_eq!((rig.database.count("t"), node.database.count("t")), (0, 3));
}
