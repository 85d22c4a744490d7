//! What becomes of rejected rows.

use crate::support::*;

/// A running sink with three dead letters: ids 256 and 257, and a date.
fn with_letters() -> (Rig, Server) {
    let rig = rig("id UInt8, day Date");
    let server = serve(&rig);
    server.accept("t", rows(255..258) + r#"{"id":1,"day":"03/04/2025"}"#);
    server.flush();
    (rig, server)
}

fn on_bad_row(policy: &str) -> Rig {
    let rig = rig("id UInt8, CONSTRAINT unlucky CHECK id != 13");
    rig.configure(json!({"tables": [{"name": "t", "onBadRow": policy}]}));
    rig
}

/// The columns of `deadLetters.table`.
pub const COLUMNS: &str = "rejected_at DateTime64(3, 'UTC'), received_at DateTime64(3, 'UTC'), \
    database String, table String, column String, cause String, reason String, record String, \
    maybe_stored Bool";

#[test]
fn a_letter_keeps_the_original_record_its_column_and_its_reason() {
    let rig = rig("id UInt8");
    let record = r#"{ "note": "é",  "id": 3e2 }"#;
    // The sidecar is killed before delivery, so the dead letter has to come from the batch file.
    leave_backlog(&rig, &[format!("{{\"id\":1}}\n{record}\n")]);
    let server = rig.serve();
    server.flush();
    let [letter] = letters(&rig).try_into().unwrap();
    let fields = ["database", "table", "column", "record", "line", "maybeStored"];
    let expected = json!([rig.database.name(), "t", "id", record, 2, false]);
    assert_eq!(json!(fields.map(|field| &letter[field])), expected);
    assert_mentions(&letter["reason"].to_string(), &["UInt8"]);
    assert!(["cause", "receivedAt", "rejectedAt"].iter().all(|field| letter[field].is_string()));
    assert_eq!(server.table("t").dead_letters, 1);
    assert_eq!(server.metrics().sum("chsink_dead_letters"), 1.0);
}

#[test]
fn skip_counts_bad_rows_and_keeps_none() {
    let rig = on_bad_row("Skip");
    let server = serve(&rig);
    assert_eq!(server.accept("t", rows(12..14) + &rows(256..257))["rejected"], 1);
    server.flush();
    assert_stored(&rig, "t", [12]);
    assert_accounts(&server, [3, 1, 0, 0, 2]);
    assert_eq!(letters(&rig).len(), 0);
}

#[test]
fn fail_refuses_the_whole_request_and_keeps_what_only_the_server_refuses() {
    let rig = on_bad_row("Fail");
    let server = serve(&rig);
    assert_mentions(&server.post("t", rows(254..257)).is(422).error(), &["256", "UInt8"]);
    server.accept("t", rows(12..14));
    server.flush();
    assert_stored(&rig, "t", [12]);
    assert_accounts(&server, [2, 1, 0, 1, 0]);
}

#[test]
fn fail_accepts_nothing_that_it_cannot_check() {
    let rig = on_bad_row("Fail");
    rig.proxy.down();
    let reply = rig.serve().post("t", rows(0..1)).is(503);
    assert!(reply.headers.contains_key("retry-after"));
}

#[test]
fn list_groups_by_cause_and_filters() {
    let (rig, _server) = with_letters();
    let causes: Vec<_> =
        letters(&rig).iter().map(|l| l["cause"].as_str().unwrap().to_owned()).collect();
    assert!(causes[0] == causes[1] && causes[1] != causes[2], "{causes:?}");
    let list = |options| {
        rig.run(&format!("dead-letters list --spill-dir spill {options}")).exits(0).stdout
    };
    assert_mentions(&list(""), &[&causes[0], &causes[2]]);
    assert_eq!(list("--json --cause UInt8").lines().count(), 2);
    assert_eq!(list("--json --table t").lines().count(), 3);
    assert_eq!(list("--json --table other").lines().count(), 0);
}

#[test]
fn replay_stores_what_now_fits_once_and_keeps_the_rest() {
    let (rig, server) = with_letters();
    let replay = |options| rig.run(&format!("dead-letters replay {SPILL} {options}"));
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    replay("--dry-run").exits(3);
    assert_stored(&rig, "t", [255]);
    assert_eq!(letters(&rig).len(), 3);

    for _ in 0..2 {
        replay("").exits(3);
        assert_stored(&rig, "t", 255..258);
        assert_eq!(dead_records(&rig), [r#"{"id":1,"day":"03/04/2025"}"#]);
    }
    wait_until("serve notices", || server.table("t").dead_letters == 1);

    drop(server);
    rig.configure(
        json!({"tables": [{"name": "t", "columns": [{"name": "day", "timeFormat": "%d/%m/%Y"}]}]}),
    );
    replay("").exits(0);
    assert_stored(&rig, "t", [1, 255, 256, 257]);
    assert_eq!(letters(&rig).len(), 0);
}

#[test]
fn a_replay_that_lost_its_reply_can_be_run_again_even_with_more_rows() {
    let (rig, server) = with_letters();
    // A running sidecar would race the second replay to finish the first one's batch.
    drop(server);
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    rig.proxy.fail_inserts(Fault::LostReply);
    rig.run(&format!("dead-letters replay {SPILL}")).exits(1);
    assert_stored(&rig, "t", 255..258);

    rig.proxy.heal();
    rig.database.query("ALTER TABLE t MODIFY COLUMN day String");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&rig, "t", [1, 255, 256, 257]);
}

#[test]
fn replays_that_race_store_each_row_once() {
    let (rig, _server) = with_letters();
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    let replay = format!("dead-letters replay {SPILL} --cause UInt8");
    std::thread::scope(|scope| {
        for mut command in [(); 3].map(|()| rig.command(&replay)) {
            scope.spawn(move || chsink_harness::Outcome::of(&mut command));
        }
    });
    assert_stored(&rig, "t", 255..258);
    assert_eq!(letters(&rig).len(), 1);
}

#[test]
fn a_replay_finds_the_rows_that_the_server_still_refuses() {
    let rig = rig("id UInt8, CONSTRAINT unlucky CHECK id != 260");
    serve(&rig).accept("t?wait=stored", rows(256..264));
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_stored(&rig, "t", (256..264).filter(|&id| id != 260));
    assert_eq!(dead_records(&rig), [r#"{"id":260}"#]);
}

#[test]
fn purge_removes_only_what_is_asked_and_nothing_on_a_dry_run() {
    let (rig, server) = with_letters();
    for (options, left) in [("--dry-run", 3), ("--table other", 3), ("--cause UInt8", 1), ("", 0)] {
        rig.run(&format!("dead-letters purge --spill-dir spill {options}")).exits(0);
        assert_eq!(letters(&rig).len(), left, "{options}");
    }
    wait_until("serve notices", || server.table("t").dead_letters == 0);
    assert_stored(&rig, "t", [255]);
}

#[test]
fn letters_expire_and_are_counted() {
    let (rig, server) = with_letters();
    rig.configure(json!({"deadLetters": {"retention": "1s"}}));
    let expired =
        || server.metrics().sum_where("chsink_dead_letters_dropped_total", r#"reason="expired""#);
    wait_until("they expire", || expired() == 3.0);
    assert_eq!(letters(&rig).len(), 0);
}

#[test]
fn letters_fill_the_spill_and_then_only_those_that_the_producer_knows_of_give_way() {
    let rig = rig("id UInt8, s String, CONSTRAINT unlucky CHECK id != 13");
    rig.configure(json!({"spill": {"size": "1Mi"}}));
    let server = serve(&rig);
    let dropped =
        || server.metrics().sum_where("chsink_dead_letters_dropped_total", r#"reason="space""#);
    server.accept("t", rows(13..14));
    server.flush();
    for id in 1000..1040 {
        // The answer is 503 while the upkeep holds the letters that must give way.
        wait_until("there is room", || server.post("t", noisy_row(id)).status == 200);
        server.flush();
        assert!(id > 1018 || dropped() == 0.0, "letters were dropped at {id}");
    }
    assert!(server.status().spill.used_bytes > 800 << 10);
    assert_eq!(server.get("/readyz").status, 200);
    let kept = dead_records(&rig);
    assert!(kept.contains(&r#"{"id":13}"#.into()));
    assert!(kept.contains(&noisy_row(1039)) && !kept.contains(&noisy_row(1000)));
    assert_eq!(dropped() as usize, 41 - kept.len());

    // An outage has all the room that the letters took.
    rig.proxy.down();
    server.accept("t", (0..14).map(noisy_row).collect::<String>());
}

/// A row that takes some 40 kB, however it is stored.
fn noisy_row(id: u64) -> String {
    json!({"id": id, "s": noise(id, 54_000)}).to_string()
}

#[test]
fn under_push_back_no_letter_gives_way() {
    let rig = rig("id UInt8, s String");
    rig.configure(json!({"spill": {"size": "1Mi"}, "deadLetters": {"whenFull": "PushBack"}}));
    let server = serve(&rig);
    let is_accepted = |id: &u64| server.post("t?wait=stored", noisy_row(*id)).status == 200;
    let accepted = (1000..1040).take_while(is_accepted).count();
    assert!((19..25).contains(&accepted), "{accepted}");
    assert_mentions(&server.post("t", noisy_row(1)).is(503).error(), &["purge dead letters"]);
    assert_eq!(letters(&rig).len(), accepted);
    rig.run("dead-letters purge --spill-dir spill").exits(0);
    wait_until("there is room", || server.post("t", noisy_row(1)).status == 200);
}

#[test]
fn letters_move_to_their_table_once_it_exists_and_only_once() {
    let rig = rig("id UInt8");
    rig.configure(json!({"deadLetters": {"table": "rejects"}}));
    let server = serve(&rig);
    server.accept("t?wait=stored", rows(255..257));
    assert_eq!(letters(&rig).len(), 1);

    rig.proxy.fail_next_inserts([Fault::LostReply]);
    rig.database.create_table("rejects", COLUMNS);
    wait_until("the letter leaves the spill", || letters(&rig).is_empty());
    assert_eq!(
        rig.database.query(
            "SELECT database = currentDatabase(), table, column, reason, record, maybe_stored,
                received_at BETWEEN now() - 3600 AND rejected_at FROM rejects"
        ),
        "1\tt\tid\t256 does not fit UInt8\t{\"id\":256}\tfalse\t1"
    );
}
