//! `POST /v1/changes`

use super::*;

fn two_tables(extra: Value) -> (Rig, Server) {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    create(&rig, "u", COLUMNS, REPLACING);
    let table = |name| json!({"name": name, "changelog": {"format": "Debezium"}, "onBadRow": extra.get("onBadRow").unwrap_or(&json!("DeadLetter"))});
    rig.configure(json!({"tables": [table("t"), table("u")], "spill": extra["spill"]}));
    let server = serve(&rig);
    server.await_schema("u");
    (rig, server)
}

fn insert(table: &str, id: u64, val: u32) -> Value {
    event(table, "c", id, Value::Null, json!({"id": id, "val": val}))
}

#[test]
fn each_event_goes_to_its_table_and_an_unlisted_one_is_counted_and_named() {
    let (rig, server) = two_tables(json!({}));
    let wrapped = json!({"schema": null, "payload": insert("u", 3, 1)});
    let events = [
        Value::Null,
        insert("u", 1, 1),
        insert("audit", 9, 1),
        insert("t", 2, 1),
        insert("u", 4, 300),
        wrapped,
    ];
    let reply = server.try_post("/v1/changes?wait=stored", &[], lines(&events).as_bytes()).unwrap();
    let error =
        json!({"line": 5, "table": "u", "column": "val", "reason": "300 does not fit UInt8"});
    assert_eq!(
        reply.is(200).json(),
        json!({"accepted": 3, "rejected": 1, "errors": [error], "skipped": 2, "stored": true})
    );
    assert_stored(&rig, "t", [2]);
    assert_stored(&rig, "u", [1, 3]);
    assert_eq!(server.status().unlisted_tables.unwrap().names, ["audit"]);

    let many: Vec<_> = (0..500).map(|n| insert(&format!("{n}{}", "x".repeat(n)), 1, 1)).collect();
    assert_eq!(post_changes(&server, json!(many).to_string()).is(200).json()["skipped"], 500);
    let unlisted = server.status().unlisted_tables.unwrap();
    assert_eq!((unlisted.events, unlisted.names.len()), (501, 20));
    let skipped = |reason| server.metrics().sum_where("chsink_changes_skipped_total", reason);
    assert_eq!((skipped("unlisted_table"), skipped("no_change")), (501.0, 1.0));

    let listed = json!({"tables": [{"name": "audit", "changelog": {"format": "Debezium"}}]});
    server.await_generation(rig.configure(listed));
    assert!(!server.status().unlisted_tables.unwrap().names.contains(&"audit".into()));
}

#[test]
fn an_error_means_that_no_table_accepted_anything() {
    let (_rig, server) = two_tables(json!({"onBadRow": "Fail"}));
    let good = lines(&[insert("t", 1, 1)]);
    for (rest, status, message) in [
        (lines(&[insert("u", 1, 300)]), 422, "table \"u\": onBadRow is Fail, and line 2"),
        ("{\"op\": \"c\", ".into(), 400, "line 2: invalid JSON"),
        ("{\"id\": 1}".into(), 400, "line 2: the event has no source.table"),
        ("[null,".into(), 400, "ends inside a JSON array"),
    ] {
        assert_mentions(
            &post_changes(&server, good.clone() + &rest).is(status).error(),
            &[message],
        );
    }
    assert_accounts(&server, [0; 5]);
}

#[test]
fn one_full_table_refuses_the_events_of_the_other_too() {
    let (rig, server) = two_tables(json!({"spill": {"size": "1Mi"}}));
    rig.proxy.down();
    let seed = std::cell::Cell::new(0);
    let wide = |table| {
        seed.update(|seed| seed + 1);
        event(table, "c", 1, Value::Null, json!({"id": 1, "pad": noise(seed.get(), 30_000)}))
    };
    wait_until("u is full", || post_changes(&server, wide("u").to_string()).status == 503);
    post_changes(&server, lines(&[insert("t", 1, 1), wide("u")])).is(503);
    assert_eq!(server.table("t").backlog.rows, 0);
    post_changes(&server, lines(&[insert("t", 1, 1)])).is(200);
}

#[test]
fn a_sink_without_a_debezium_table_has_no_such_route() {
    let rig = rig("id UInt32");
    let reply = post_changes(&serve(&rig), insert("t", 1, 1).to_string());
    assert_mentions(&reply.is(404).error(), &["format: Debezium"]);
}

#[test]
fn a_request_that_overdraws_memory_does_not_wait_for_itself_to_list_its_rejected_rows() {
    let (_rig, server) = two_tables(json!({}));
    let events: Vec<_> = (0..500).map(|id| insert("t", id, 300)).collect();
    // The body takes more than half of the memory that requests get when no limit is set.
    let reply = post_changes(&server, lines(&events) + &" ".repeat(11 << 20));
    assert_eq!(reply.is(200).json()["rejected"], 500);
}
