//! Which shard a row goes to.

use super::*;

const COLUMNS: &str = "id UInt64, i8 Int8, i16 Int16, i32 Int32, i64 Int64, u8 UInt8, flag Bool, \
                       s String, low LowCardinality(String), uuid UUID";

#[test]
fn each_row_is_where_a_distributed_table_puts_it() {
    let keys = [
        "id",
        "i8",
        "i16",
        "i32",
        "i64",
        "u8",
        "flag",
        "intHash32(i16)",
        "intHash64(i32)",
        "xxHash32(s)",
        "xxHash64(id)",
        "cityHash64(low, i8)",
        "sipHash64(uuid)",
        "murmurHash3_64(s)",
    ];
    let (rig, nodes) = two_servers(COLUMNS);
    let mut random = fastrand::Rng::with_seed(7);
    let row = |_| {
        let text: String = (0..random.u8(..90)).map(|_| random.alphanumeric()).collect();
        let mut row = json!({
            "i8": random.i8(..), "i16": random.i16(..), "i32": random.i32(..), "i64": random.i64(..),
            "u8": random.u8(..), "flag": random.bool(), "s": text, "low": random.u8(..9).to_string(),
            "uuid": format!("{:08x}-0000-4000-8000-{:012x}", random.u32(..), random.u32(..)),
        });
        row.as_object_mut().unwrap().retain(|_, _| random.u8(..10) > 0);
        row["id"] = random.u64(..).into();
        format!("{row}\n")
    };
    let body: String = (0..300).map(row).collect();

    let table = |(n, key): (usize, &&str)| {
        for node in &nodes {
            node.database.query(&format!("CREATE TABLE ours{n} AS t ENGINE = Memory"));
            node.database.query(&format!("CREATE TABLE theirs{n} AS t ENGINE = Memory"));
        }
        let engine = format!("Distributed(test, currentDatabase(), theirs{n}, {key})");
        nodes[0].database.query(&format!("CREATE TABLE d{n} AS t ENGINE = {engine}"));
        let insert = "SETTINGS distributed_foreground_insert = 1 FORMAT JSONEachRow";
        nodes[0].database.send(&format!("INSERT INTO d{n} {insert}"), body.as_bytes());
        json!({"name": format!("ours{n}"), "shardBy": key})
    };
    rig.configure(json!({"tables": Vec::from_iter(keys.iter().enumerate().map(table))}));
    let server = rig.serve();
    for n in 0..keys.len() {
        assert_eq!(server.accept(&format!("ours{n}"), &body)["accepted"], 300);
    }
    server.flush();
    for (n, key) in keys.iter().enumerate() {
        for node in &nodes {
            let all = |table| node.database.sorted(&format!("SELECT * FROM {table}{n}"));
            assert_eq!(all("ours"), all("theirs"), "{key}");
        }
    }
    assert!(nodes.iter().all(|node| node.database.count("ours0") > 50));
}

#[test]
fn values_of_every_shape_survive_being_parted() {
    let columns = "id UInt64, n Nullable(Int32), d String DEFAULT 'unsaid', a Array(Array(String)), \
                   m Map(String, Nullable(UInt8)), p Tuple(x Int8, y Array(Int8)), j JSON, \
                   v Variant(Int64, String, Array(Int8)), y Dynamic, ad Array(UInt8) DEFAULT [7]";
    let rig = rig(columns);
    rig.database.create_table("whole", columns);
    let mut random = fastrand::Rng::with_seed(3);
    let row = |id: u64| {
        let mixed = &[json!(id), json!(format!("x{id}")), json!([1, id % 9]), json!(null)]
            [random.usize(..4)];
        let mut row = json!({
            "n": id, "d": "said", "a": [vec!["a"; random.usize(..3)], [id.to_string()]], "ad": [1],
            "m": {id.to_string(): 1, "none": null}, "p": {"x": id % 5, "y": vec![2; random.usize(..3)]},
            "j": {"k": id}, "v": mixed, "y": mixed,
        });
        row.as_object_mut().unwrap().retain(|_, _| random.u8(..4) > 0);
        row["id"] = id.into();
        format!("{row}\n")
    };
    let body: String = (0..200).map(row).collect();
    rig.configure(json!({"tables": [{"name": "whole"}]}));
    rig.write("rows.json", &body);
    rig.run("send --config sink.json rows.json").exits(0);

    let b = two_proxies(&rig);
    rig.configure(json!({"tables": [{"name": "t", "shardBy": "xxHash64(id)"}]}));
    rig.run("send --config sink.json rows.json").exits(0);
    assert_eq!((rig.proxy.insert_count(), b.insert_count()), (2, 1));
    assert_eq!(rig.database.sorted("SELECT * FROM t"), rig.database.sorted("SELECT * FROM whole"));
}

#[test]
fn a_key_that_cannot_be_computed_pauses_its_table_and_says_why() {
    let rig = rig("id UInt64, s String, n Nullable(UInt8), f Float64, m UInt8 MATERIALIZED 1");
    let _b = two_proxies(&rig);
    for (key, says) in [
        ("s", "column s in shardBy: expected an integer"),
        ("intHash64(s)", "found String"),
        ("xxHash64(n)", "found Nullable(UInt8)"),
        ("cityHash64(id, f)", "found Float64"),
        ("m", "MATERIALIZED"),
        ("absent", "found none"),
        ("farmHash64(id)", "cannot compute \"farmHash64\""),
    ] {
        rig.configure(json!({"tables": [{"name": "t", "shardBy": key}]}));
        assert_mentions(&rig.run("check --config sink.json").exits(1).text(), &[says]);
    }
}

#[test]
fn a_row_that_leaves_its_key_to_a_default_expression_is_rejected() {
    let rig = rig("id UInt64 DEFAULT rand(), s String");
    let _b = two_proxies(&rig);
    let reply = serve(&rig).accept("t?wait=stored", r#"{"id":1}{"s":"x"}{"id":null,"s":"y"}"#);
    assert_eq!((&reply["rejected"], &reply["errors"][0]["column"]), (&json!(2), &json!("id")));
    assert_stored(&rig, "t", [1]);
}

#[test]
fn without_a_key_whole_batches_go_to_the_shards_that_work() {
    let rig = rig("id UInt64");
    let b = two_proxies(&rig);
    rig.configure(json!({"tables": [{"name": "t"}], "batch": {"maxWait": "1ms"}}));
    let server = serve(&rig);
    let mut sent = 0;
    let mut send = || {
        server.accept("t?wait=stored", rows(sent..sent + 2));
        sent += 2;
        sent
    };
    let last = eventually("both have had a batch", || {
        Some(send()).filter(|_| rig.proxy.insert_count() > 0 && b.insert_count() > 0)
    });
    assert_eq!(rig.proxy.insert_count() + b.insert_count(), last as usize / 2);

    drop(server);
    b.down();
    let server = serve(&rig);
    for id in last..last + 8 {
        server.accept("t?wait=stored", rows(id..id + 1));
    }
    assert_stored(&rig, "t", 0..last + 8);
}

#[test]
fn a_refused_row_costs_only_itself_and_its_letter_goes_to_the_first_shard() {
    let rig = rig("id UInt64, CONSTRAINT lucky CHECK id != 13");
    let b = two_proxies(&rig);
    let server = serve(&rig);
    let reply = server.accept("t?wait=stored", rows(0..20));
    assert_eq!((&reply["rejected"], &reply["errors"][0]["line"]), (&json!(1), &json!(14)));
    assert_stored(&rig, "t", (0..13).chain(14..20));
    assert_eq!(rig.proxy.insert_count(), 1);
    assert_accounts(&server, [20, 19, 0, 1, 0]);

    let before = b.insert_count();
    rig.database.query("ALTER TABLE t DROP CONSTRAINT lucky");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!((rig.proxy.insert_count(), b.insert_count()), (1, before + 1));
    assert_stored(&rig, "t", 0..20);

    rig.database.create_table("rejects", crate::dead_letters::COLUMNS);
    rig.configure(json!({"deadLetters": {"table": "rejects"}}));
    server.accept("t", r#"{"id":-1}"#);
    wait_until("the letter is stored", || rig.database.count("rejects") == 1);
    assert!(b.requests().iter().all(|request| !request.sql.contains("rejects")));
}

#[test]
fn a_change_that_would_move_a_row_between_shards_is_a_dead_letter() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt64, n UInt8, sign Int8) ENGINE = CollapsingMergeTree(sign) \
         ORDER BY id SETTINGS non_replicated_deduplication_window = 100",
    );
    let _b = two_proxies(&rig);
    let by = |key| json!({"tables": [{"name": "t", "shardBy": key, "changelog": {"format": "Debezium"}}]});
    rig.configure(by("n"));
    assert_mentions(&rig.run("check --config sink.json").exits(1).text(), &["the sorting key"]);

    rig.configure(by("id"));
    let row = |id: u64, n: u8| json!({"id": id, "n": n});
    let events = [
        json!({"op": "c", "after": row(1, 0)}),
        json!({"op": "c", "after": row(2, 0)}),
        json!({"op": "u", "before": row(1, 0), "after": row(1, 5)}),
        json!({"op": "u", "before": row(2, 0), "after": row(3, 0)}),
    ];
    let reply = serve(&rig).accept("t?wait=stored", json!(events).to_string());
    assert_mentions(&reply["errors"][0]["reason"].to_string(), &["another shard"]);
    assert_eq!(rig.database.sorted("SELECT id, n FROM t FINAL"), ["1\t5", "2\t0"]);
}

#[test]
fn the_example_manifest_is_valid() {
    let rig = rig("id UInt64");
    let example = include_str!("../../../../examples/shards.yaml");
    let b = Proxy::start();
    rig.database.create_table("events_local", "user_id UInt64, message String");
    let local = example
        .replace("http://clickhouse-a-0:8123, http://clickhouse-a-1:8123", &rig.proxy.url())
        .replace("http://clickhouse-b-0:8123, http://clickhouse-b-1:8123", &b.url())
        .replace(
            "credentialsSecretRef: {name: sharded-events}",
            &format!("database: {}", rig.database.name()),
        );
    assert!(!local.contains("http://clickhouse"));
    rig.write("example.yaml", local);
    assert_mentions(&rig.run("check --config example.yaml").exits(0).stdout, &["Deduplicated"]);
}
