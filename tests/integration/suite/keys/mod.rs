//! A request that is sent again is stored once.

mod replicas;

use chsink_harness::Reply;

use crate::support::*;

#[track_caller]
fn post_keyed(server: &Server, table: &str, key: &str, body: impl AsRef<[u8]>) -> Reply {
    server.post_with(table, &[("idempotency-key", key)], body)
}

#[track_caller]
fn is_duplicate(reply: Reply) -> bool {
    reply.is(200).json()["duplicate"] == true
}

#[track_caller]
fn insert(server: &Server, parameters: &str, statement: &str) -> Reply {
    server.try_post(&format!("/?{parameters}"), &[], statement.as_bytes()).unwrap()
}

#[test]
fn a_resend_gets_the_first_counts_at_every_stage_of_its_batch() {
    let rig = rig("id UInt8");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let body = rows(254..257);
    let resend = |server: &Server| {
        let expected = json!({"accepted": 2, "rejected": 1, "errors": [], "duplicate": true});
        assert_eq!(post_keyed(server, "t", "k", &body).is(200).json(), expected);
        assert_mentions(
            &post_keyed(server, "t", "k", rows(0..1)).is(422).error(),
            &["other bytes"],
        );
    };
    let server = serve(&rig);
    assert!(!is_duplicate(post_keyed(&server, "t", "k", &body)));
    resend(&server);
    rig.proxy.down();
    drop(server);
    resend(&rig.serve());
    rig.proxy.up();
    rig.run(&format!("drain {SPILL} --termination-log remains.json"));
    rig.run("dead-letters purge --spill-dir spill").exits(0);
    rig.run(&format!("drain {SPILL} --termination-log remains.json")).exits(0);
    assert!(remains(&rig).is_nothing(), "keys alone keep no claim");

    let server = serve(&rig);
    resend(&server);
    let gzip = [("idempotency-key", "k"), ("content-encoding", "gzip")];
    assert!(is_duplicate(server.post_with("t", &gzip, compress("gzip", body.as_bytes()))));
    server.flush();
    assert_stored(&rig, "t", [254, 255]);
    assert_eq!(server.metrics().sum("chsink_duplicate_requests_total"), 2.0);
    assert_eq!(server.status().keys.map(|keys| (keys.count, keys.window_seconds)), Some((1, 3600)));
}

#[test]
fn a_resend_that_waits_is_answered_once_the_first_rows_are_stored() {
    let rig = rig("id UInt8");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let server = serve(&rig);
    post_keyed(&server, "t", "k", rows(0..2)).is(200);
    let reply = post_keyed(&server, "t?wait=stored", "k", rows(0..2)).is(200).json();
    assert_eq!((&reply["stored"], &reply["duplicate"]), (&json!(true), &json!(true)));
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn a_refused_request_leaves_no_key_and_a_key_belongs_to_one_table() {
    let rig = rig("id UInt8");
    rig.database.create_table("u", "id UInt8");
    rig.configure(json!({"tables": [{"name": "t", "onBadRow": "Fail"}, {"name": "u"}]}));
    let server = serve(&rig);
    post_keyed(&server, "t", "k", rows(255..257)).is(422);
    for table in ["t", "u"] {
        assert!(!is_duplicate(post_keyed(&server, table, "k", rows(0..1))));
    }
    assert!(!is_duplicate(post_keyed(&server, "t", &"x".repeat(255), rows(1..2))));
    for key in ["", &"x".repeat(256)] {
        assert_mentions(&post_keyed(&server, "t", key, rows(2..3)).is(400).error(), &["255 bytes"]);
    }
    server.flush();
    assert_stored(&rig, "t", 0..2);
    assert_stored(&rig, "u", 0..1);
}

#[test]
fn requests_that_come_at_once_under_one_key_are_stored_once() {
    let rig = rig("id UInt8");
    let server = serve(&rig);
    let firsts = std::thread::scope(|scope| {
        let send_all = || {
            let send = |id| post_keyed(&server, "t", &format!("{id}"), rows(id..id + 1));
            (0..50).filter(|id| !is_duplicate(send(*id))).count()
        };
        let producers = [(); 8].map(|()| scope.spawn(send_all));
        producers.map(|producer| producer.join().unwrap()).iter().sum::<usize>()
    });
    assert_eq!(firsts, 50);
    server.flush();
    assert_stored(&rig, "t", 0..50);
}

#[test]
fn a_key_is_forgotten_with_its_file_after_the_window() {
    let rig = rig("id UInt8");
    rig.configure(json!({"ingest": {"idempotencyWindow": "1s"}}));
    let server = serve(&rig);
    post_keyed(&server, "t?wait=stored", "k", rows(0..1)).is(200);
    wait_until("the key is gone", || server.status().spill.used_bytes == 0);
    assert_eq!((rig.spilled("keys").len(), server.status().keys), (0, None));
    assert!(!is_duplicate(post_keyed(&server, "t", "k", rows(0..1))));
}

#[test]
fn keys_keep_to_their_share_and_the_window_that_holds_is_shown() {
    let rig = rig("id UInt16");
    rig.configure(json!({"spill": {"size": "256Ki"}}));
    let send =
        |server: &Server, id: u64| post_keyed(server, "t", &id.to_string(), rows(id..id + 1));
    let server = serve(&rig);
    for id in 0..1000 {
        send(&server, id).is(200);
    }
    server.flush();
    drop(server);
    let on_disk: u64 = rig.spilled("keys").iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(on_disk <= (256 << 10) / 16, "{on_disk}");
    let server = serve(&rig);
    let keys = server.status().keys.unwrap();
    assert!(keys.count == 360 && keys.window_seconds < 600, "{keys:?}");
    assert!(server.metrics().sum("chsink_idempotency_window_seconds") < 600.0);
    assert!(is_duplicate(send(&server, 640)) && !is_duplicate(send(&server, 639)));
}

#[test]
fn a_request_whose_body_did_not_reach_the_disk_leaves_no_key() {
    let rig = rig("id UInt8");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    post_keyed(&serve(&rig), "t", "k", rows(0..2)).is(200);
    let [file] = rig.spilled("batch").try_into().unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() = 0;
    std::fs::write(file, bytes).unwrap();
    let server = serve(&rig);
    assert!(!is_duplicate(post_keyed(&server, "t", "k", rows(0..2))));
    server.flush();
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn identical_requests_are_dropped_only_where_the_spec_asks() {
    let rig = rig("id UInt8, n UInt8");
    rig.database.create_table("u", "id UInt8");
    rig.configure(json!({"tables": [{"name": "t", "identicalRequests": "Drop"}, {"name": "u"}]}));
    let server = serve(&rig);
    for attempt in 0..2 {
        assert_eq!(is_duplicate(server.post("t", rows(1..2))), attempt > 0);
        assert!(!is_duplicate(server.post("u", rows(1..2))));
        assert!(!is_duplicate(post_keyed(&server, "t", &attempt.to_string(), rows(2..3))));
        for column in ["id", "n"] {
            let query = format!("query_id={attempt}&query=INSERT+INTO+t+({column})+VALUES");
            insert(&server, &query, "(3)").is(200);
        }
    }
    server.flush();
    assert_stored(&rig, "t", [0, 1, 2, 2, 3]);
    assert_stored(&rig, "u", [1, 1]);
}

#[test]
fn a_token_does_what_it_does_in_clickhouse() {
    for window in [0, 100] {
        let rig = Rig::new(BINARY);
        for table in ["t", "direct"] {
            rig.database.query(&format!(
                "CREATE TABLE {table} (id UInt8) ENGINE = MergeTree ORDER BY id \
                 SETTINGS non_replicated_deduplication_window = {window}"
            ));
        }
        let server = serve(&rig);
        for (token, id) in [("a", 1), ("a", 1), ("a", 2), ("b", 1), ("", 3)] {
            let statement = |table| {
                format!(
                    "INSERT INTO {table} SETTINGS insert_deduplication_token = '{token}' VALUES ({id})"
                )
            };
            insert(&server, "", &statement("t")).is(200);
            rig.database.query(&statement("direct"));
        }
        server.flush();
        assert_stored(&rig, "t", rig.database.numbers("SELECT id FROM direct"));
        assert_eq!(rig.database.count("t"), if window == 0 { 5 } else { 3 });

        insert(&server, "insert_deduplication_token=a", "INSERT INTO t VALUES (4)").is(200);
        let off = "insert_deduplication_token=a&insert_deduplicate=0";
        insert(&server, off, "INSERT INTO t VALUES (5)").is(200);
        server.flush();
        let added = rig.database.numbers("SELECT id FROM t WHERE id > 3");
        assert_eq!(added, if window == 0 { vec![4, 5] } else { vec![5] });
    }
}

#[test]
fn the_resend_of_changes_for_several_tables_completes_what_was_written() {
    let rig = rig("id UInt8");
    rig.database.create_table("u", "id UInt8");
    let columns = json!([{"name": "op", "from": "$operation"}]);
    let table = |name| {
        rig.database.query(&format!("ALTER TABLE {name} ADD COLUMN op String"));
        json!({"name": name, "changelog": {"format": "Debezium"}, "columns": columns})
    };
    rig.configure(json!({"tables": [table("t"), table("u")], "batch": {"maxWait": "1h"}}));
    let event = |table, id| json!({"after": {"id": id}, "source": {"table": table}, "op": "c"});
    let body = format!("{}\n{}\nnull\n", event("t", 1), event("u", 2));
    let send = |server: &Server, body: &str| {
        server.try_post("/v1/changes", &[("idempotency-key", "k")], body.as_bytes()).unwrap()
    };
    let first = send(&serve_all(&rig), &body).is(200).json();
    // The process died when it had written for only one of the tables.
    std::fs::remove_file(&rig.spilled("batch")[0]).unwrap();

    let server = serve_all(&rig);
    assert_eq!(send(&server, &body).is(200).json(), first);
    let mut again = first;
    again["duplicate"] = true.into();
    assert_eq!(send(&server, &body).is(200).json(), again);
    send(&server, &event("u", 3).to_string()).is(422);
    server.flush();
    assert_stored(&rig, "t", [1]);
    assert_stored(&rig, "u", [2]);
}
