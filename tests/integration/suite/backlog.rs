//! Rows that wait in the spill.

use chsink_harness::web_events;

use crate::support::*;

#[test]
fn a_start_without_clickhouse_accepts_rows_and_checks_them_later() {
    let rig = rig("id UInt8");
    rig.proxy.down();
    let server = rig.serve();
    server.get("/readyz").is(200);
    let reply = server.accept("t", rows(254..257));
    assert_eq!((&reply["accepted"], &reply["checked"]), (&json!(3), &json!(false)));
    await_reason(&server, "Unreachable");
    assert_eq!(server.table("t").schema_valid, None);

    rig.proxy.up();
    assert_accounts(&server, [3, 2, 0, 1, 0]);
    assert_stored(&rig, "t", 254..256);
    assert_eq!(dead_records(&rig), [r#"{"id":256}"#]);
}

#[test]
fn a_backlog_is_replayed_by_itself_oldest_first_across_restarts() {
    let rig = rig("id UInt64, at DateTime64(9) MATERIALIZED now64(9)");
    rig.configure(json!({"batch": {"maxRows": 1}}));
    for life in [0..12, 12..24] {
        rig.proxy.down();
        let server = rig.serve();
        for id in life {
            server.accept("t", rows(id..id + 1));
        }
    }
    rig.proxy.up();
    rig.proxy.fail_randomly(1, 0.1, Fault::transient());
    let server = rig.serve();
    server.accept("t", rows(24..25));
    assert_accounts(&server, [25, 25, 0, 0, 0]);
    let arrival = rig.database.query("SELECT id FROM t ORDER BY at");
    assert_eq!(Vec::from_iter(arrival.lines()), Vec::from_iter((0..25).map(|id| id.to_string())));
}

#[test]
fn a_compressed_request_survives_a_restart() {
    let rig = rig("id UInt64");
    rig.proxy.down();
    let server = rig.serve();
    for (id, encoding) in (0..).zip(ENCODINGS) {
        let body = compress(encoding, rows(id..id + 1).as_bytes());
        server.post_with("t", &[("content-encoding", encoding)], body).is(200);
    }
    drop(server);
    rig.proxy.up();
    rig.serve().flush();
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn new_rows_never_join_a_batch_that_may_have_been_stored() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::LostReply);
    server.accept("t", rows(0..3));
    wait_until("an attempt is stored", || rig.database.count("t") == 3);
    drop(server);
    rig.proxy.down();
    let server = rig.serve();
    server.accept("t", rows(3..6));
    rig.proxy.heal();
    rig.proxy.up();
    server.flush();
    assert_stored(&rig, "t", 0..6);
}

/// Posts 50 kB that packing cannot shrink, until the sink pushes back, and returns how many rows it took.
pub fn fill(server: &Server, table: &str) -> u64 {
    let refusal = (0..10_000).step_by(50).find_map(|sent| {
        let rows = (sent..sent + 50).map(|id| json!({"id": id, "s": noise(id, 1000)}).to_string());
        let reply = server.post(table, String::from_iter(rows));
        (reply.status != 200).then_some((sent, reply))
    });
    let (sent, reply) = refusal.unwrap();
    assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
    reply.is(503).error();
    sent
}

#[test]
fn a_full_spill_pushes_back_drops_nothing_and_recovers() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"spill": {"size": "1Mi"}}));
    let server = serve(&rig);
    rig.proxy.down();
    let sent = fill(&server, "t");
    let spill = server.status().spill;
    assert!((700 << 10..=(1 << 20) * 9 / 10).contains(&spill.used_bytes), "{spill:?}");
    assert_eq!(spill.problem.unwrap().reason.to_string(), "SpillFull");
    server.get("/healthz").is(200);

    rig.proxy.up();
    server.flush();
    wait_until("it is ready again", || server.get("/readyz").status == 200);
    server.accept("t?wait=stored", wide_rows(sent..sent + 50));
    assert_stored(&rig, "t", 0..sent + 50);
    assert_eq!(server.status().spill.problem, None);
}

#[test]
fn one_tables_backlog_leaves_room_for_another() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"spill": {"size": "2Mi"}, "tables": [{"name": "t"}, {"name": "absent"}]}));
    let server = serve(&rig);
    fill(&server, "absent");
    server.get("/readyz").is(200);
    server.accept("t?wait=stored", wide_rows(0..50));
    assert_stored(&rig, "t", 0..50);
}

#[test]
fn the_backlog_of_a_table_that_left_the_spec_is_held_and_reported() {
    let rig = rig("id UInt64");
    rig.database.create_table("u", "id UInt64");
    leave_backlog(&rig, &[rows(0..3)]);
    rig.configure(json!({"tables": [{"name": "u"}]}));
    let server = rig.serve();
    await_reason(&server, "TableNotInSpec");
    assert_eq!(server.table("t").backlog.rows, 3);
    server.post("t", rows(3..4)).is(404);
    assert_stored(&rig, "t", []);

    rig.configure(json!({"tables": [{"name": "t"}]}));
    assert_accounts(&server, [3, 3, 0, 0, 0]);
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_spill_holds_four_times_its_size_of_web_events_and_kills_while_it_packs_cost_none() {
    const SPILL_BYTES: usize = 8 << 20;
    let rig = Rig::new(BINARY);
    web_events::create_table(&rig.database);
    rig.configure(json!({"tables": [{"name": "events"}], "spill": {"size": "8Mi"}}));
    rig.proxy.down();
    let volume = Volume::from_environment(&rig);
    let file = web_events::file(85_000, web_events::Keys::Ordered);
    let text = std::fs::read(&file).unwrap();
    assert!(text.len() > 4 * SPILL_BYTES);
    let mut server = rig.serve();
    let mut rng = fastrand::Rng::with_seed(1);
    for request in web_events::chunks(&text, 250) {
        if rng.u8(..20) == 0 {
            drop(server);
            if let Some(volume) = &volume {
                volume.cut_power();
            }
            server = rig.serve();
        }
        // Packing may be behind the producer for a moment.
        wait_until("there is room", || server.post("events", &request).status == 200);
    }
    assert!(server.metrics().sum("chsink_spill_used_bytes") < SPILL_BYTES as f64);
    drop(server);
    rig.proxy.up();
    rig.serve().flush();
    assert_eq!(
        web_events::fingerprint(&rig.database, "events"),
        web_events::expected(&rig.database, &file)
    );
}
