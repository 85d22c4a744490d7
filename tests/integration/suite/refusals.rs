//! Batches that ClickHouse refuses for their rows: split, bisected or parked.

use crate::support::*;

const CHECKED: &str = "id UInt64, CONSTRAINT unlucky CHECK id != 13";

fn partitioned() -> Rig {
    partitioned_rig("id UInt64", "id % 250")
}

/// Makes every other insert lose its reply, starting with the first.
fn lose_every_other_reply(rig: &Rig, is_examined: bool) {
    let mut faults = [Some(Fault::LostReply), None].into_iter().cycle();
    rig.proxy.set_rule(move |request| match request {
        _ if request.is_insert() => faults.next().flatten(),
        _ => (request.is_examination() && !is_examined).then_some(Fault::Code(497)),
    });
}

#[test]
fn a_split_by_partition_survives_lost_replies() {
    for is_examined in [true, false] {
        let rig = partitioned();
        let server = serve(&rig);
        lose_every_other_reply(&rig, is_examined);
        server.accept("t", rows(0..300));
        server.flush();
        assert_stored(&rig, "t", 0..300);
        assert_accounts(&server, [300, 300, 0, 0, 0]);
    }
}

#[test]
fn a_check_that_one_row_fails_costs_only_that_row() {
    let rig = rig(CHECKED);
    let server = serve(&rig);
    server.accept("t", rows(0..1000));
    server.flush();
    assert_stored(&rig, "t", (0..1000).filter(|&id| id != 13));
    assert_accounts(&server, [1000, 999, 0, 1, 0]);
    let letter = &letters(&rig)[0];
    let found = json!([letter["record"], letter["line"], letter["maybeStored"]]);
    assert_eq!(found, json!([r#"{"id":13}"#, 14, false]));
    assert_mentions(&letter["reason"].to_string(), &["unlucky"]);
    assert!(rig.proxy.insert_count() <= 5);
}

#[test]
fn a_bisection_survives_lost_replies() {
    let rig = rig(CHECKED);
    let server = serve(&rig);
    lose_every_other_reply(&rig, false);
    server.accept("t", rows(0..64));
    server.flush();
    assert_stored(&rig, "t", (0..64).filter(|&id| id != 13));
    assert_eq!(dead_records(&rig), [r#"{"id":13}"#]);
}

#[test]
fn a_bisection_resumes_after_a_kill_at_any_step() {
    let rig = rig(CHECKED);
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    serve(&rig).accept("t", rows(0..32));
    // Each sidecar gets one answer, and is killed after its next insert has run but before any
    // reply.
    for _ in 0..40 {
        let before = rig.proxy.insert_count();
        let mut inserts = 0;
        rig.proxy.set_rule(move |request| {
            inserts += usize::from(request.is_insert());
            match request {
                _ if request.is_examination() => Some(Fault::Code(497)),
                _ => (request.is_insert() && inserts > 1).then(|| Fault::Hang.after_running()),
            }
        });
        let _server = rig.serve();
        let done = || rig.spilled("batch").is_empty();
        wait_until("an insert hangs", || done() || rig.proxy.insert_count() >= before + 2);
        if done() {
            break;
        }
    }
    assert_stored(&rig, "t", (0..32).filter(|&id| id != 13));
    assert_eq!(dead_records(&rig), [r#"{"id":13}"#]);
}

#[test]
fn without_an_examination_a_view_that_throws_duplicates_nothing_and_later_rows_flow() {
    let rig = rig("id UInt64");
    rig.database.create_table("target", "id UInt64");
    rig.database
        .query("CREATE MATERIALIZED VIEW v TO target AS SELECT id + throwIf(id = 3) AS id FROM t");
    deny_examinations(&rig);
    let server = serve(&rig);
    server.accept("t", rows(0..6));
    server.flush();
    server.accept("t?wait=stored", rows(6..9));
    assert_eq!(rig.database.query("SELECT count() - uniqExact(id) FROM t"), "0");
    assert_stored(&rig, "target", 6..9);
    let parked = letters(&rig);
    assert_eq!(Vec::from_iter(parked.iter().map(|letter| &letter["maybeStored"])), [true; 6]);
    assert_accounts(&server, [9, 3, 0, 6, 0]);

    rig.database.query("ALTER TABLE v MODIFY QUERY SELECT id FROM t");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&rig, "t", 0..9);
    assert_stored(&rig, "target", 0..9);
    assert_eq!(letters(&rig).len(), 0);
}

#[test]
fn a_check_on_a_views_target_is_not_taken_for_the_tables_own() {
    let rig = rig("id UInt64");
    rig.database.create_table("target", CHECKED);
    rig.database.query("CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t");
    deny_examinations(&rig);
    let server = serve(&rig);
    server.accept("t", rows(10..20));
    server.flush();
    rig.database.query("ALTER TABLE target DROP CONSTRAINT unlucky");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&rig, "t", 10..20);
    assert_stored(&rig, "target", 10..20);
}

#[test]
fn a_check_added_after_a_lost_reply_does_not_split_the_stored_batch() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::LostReply);
    server.accept("t", rows(10..20));
    wait_until("an attempt is stored", || rig.database.count("t") == 10);
    drop(server);
    rig.database.query("ALTER TABLE t ADD CONSTRAINT unlucky CHECK id != 13");
    deny_examinations(&rig);
    rig.serve().flush();
    assert_stored(&rig, "t", 10..20);
    let doubts = Vec::from_iter(letters(&rig).iter().map(|letter| letter["maybeStored"].clone()));
    assert_eq!(doubts, [true; 10]);

    rig.database.query("ALTER TABLE t DROP CONSTRAINT unlucky");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&rig, "t", 10..20);
}

#[test]
fn status_and_logs_do_not_repeat_a_value_that_the_server_quoted() {
    let rig = rig("s String, n UInt8 MATERIALIZED toUInt8(s)");
    rig.configure(json!({"retry": {"baseDelay": "500ms", "maxDelay": "500ms"}}));
    let server = serve(&rig);
    server.accept("t", r#"{"s":"confidential"}"#);
    wait_until("the row is given up", || {
        let status = server.get("/status").body;
        assert!(!status.contains("confidential"), "{status}");
        server.table("t").dead_letters == 1
    });
    assert!(!server.log().contains("confidential"), "{}", server.log());
}
