//! One shard is down, and the others are not.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::*;

#[test]
fn stopping_a_shard_under_load_loses_and_duplicates_nothing() {
    let (rig, [a, mut b]) = two_servers("id UInt64");
    let server = serve(&rig);
    let sent = AtomicU64::new(0);
    let done = AtomicBool::new(false);
    let turn = Mutex::new(());
    let ids = |node: &Node| node.database.numbers("SELECT id FROM t");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let start = std::time::Instant::now();
            while !done.load(SeqCst) && start.elapsed() < 2 * PATIENCE {
                let first = sent.load(SeqCst);
                let sending = turn.lock().unwrap();
                server.accept("t", rows(first..first + 35));
                drop(sending);
                sent.store(first + 35, SeqCst);
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        wait_until("b has rows", || b.database.count("t") > 100);
        // A server that is killed during an insert may keep its token and lose its rows.
        let between_inserts = turn.lock().unwrap();
        server.flush();
        b.stop();
        drop(between_inserts);
        assert_mentions(&await_reason(&server, "Unreachable"), &["shard b: "]);
        let goal = sent.load(SeqCst) + 700;
        wait_until("a goes on", || ids(&a).last() > Some(&goal));
        b.start();
        let goal = sent.load(SeqCst);
        wait_until("b has caught up", || ids(&b).last() > Some(&goal));
        done.store(true, SeqCst);
    });
    server.flush();
    let sent = sent.into_inner();
    let (for_a, for_b) = (0..sent).partition(|id| id % 7 < 2);
    assert_eq!((ids(&a), ids(&b)), (for_a, for_b));
    assert_accounts(&server, [sent, sent, 0, 0, 0]);
    for node in [&a, &b] {
        let by_part =
            "SELECT id FROM t ORDER BY toUInt64(splitByChar('_', _part)[2]), _part_offset";
        let stored = node.database.query(&format!("SELECT groupArray(id) FROM ({by_part})"));
        assert_eq!(stored, json!(ids(node)).to_string(), "in order");
    }
}

#[test]
fn a_shard_that_hangs_holds_up_only_its_own_rows() {
    let rig = rig("id UInt64");
    let b = two_proxies(&rig);
    rig.configure(json!({"clickhouse": {"readTimeout": "1h"}}));
    b.fail_inserts(Fault::Hang);
    let server = serve(&rig);
    for id in (0..10).step_by(2) {
        server.accept("t", rows(id..id + 2));
        await_stored(&rig, (0..=id).step_by(2));
    }
    assert_eq!(server.accept("t?wait=stored", rows(10..11))["stored"], true);
    assert_accounts(&server, [11, 6, 5, 0, 0]);
    let waiting = |shard| server.metrics().sum_where("chsink_shard_rows_waiting", shard);
    assert_eq!((waiting("shard=\"a\""), waiting("shard=\"b\""), b.insert_count()), (0.0, 5.0, 1));

    // This ends the insert that hangs.
    b.heal();
    b.down();
    b.up();
    server.flush();
    assert_stored(&rig, "t", 0..11);
    assert_eq!(rig.spilled("batch").len(), 0);
}

#[test]
fn a_dead_shard_s_backlog_takes_only_the_room_of_its_own_rows() {
    let rig = rig("id UInt64, s String");
    let b = two_proxies(&rig);
    let clickhouse = shards([rig.proxy.url(), b.url()], [9, 1]);
    rig.configure(json!({"clickhouse": clickhouse, "spill": {"size": "1Mi"}}));
    b.down();
    let server = serve(&rig);
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines = Vec::new();
    // The rows are three times the size of the spill, and their text hardly compresses.
    for first in (0..3000).step_by(150) {
        let row = |id| (id, String::from_iter((0..1000).map(|_| random.alphanumeric())));
        let rows: Vec<(u64, _)> = (first..first + 150).map(row).collect();
        let body: String =
            rows.iter().map(|(id, s)| json!({"id": id, "s": s}).to_string()).collect();
        wait_until("there is room", || {
            server.post("t", body.clone() + r#"{"id":-1}"#).status == 200
        });
        lines.extend(rows.iter().map(|(id, s)| format!("{id}\t{s}")));
    }
    await_stored(&rig, (0..3000).filter(|id| id % 10 < 9));
    assert_accounts(&server, [3020, 2700, 300, 20, 0]);
    assert_eq!(dead_records(&rig), [r#"{"id":-1}"#; 20]);
    drop(server);

    assert_mentions(
        &rig.run("spill list --spill-dir spill").exits(0).stdout,
        &["300 rows waiting"],
    );
    let export = rig.run(&format!("spill export {SPILL} --out out")).exits(0);
    let rows = |path: &str| {
        let file = std::fs::File::open(rig.path(path)).unwrap();
        let batches = arrow_ipc::reader::StreamReader::try_new(file, None).unwrap();
        batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>()
    };
    assert_eq!(export.stdout.lines().map(rows).sum::<usize>(), 300);

    b.up();
    rig.run(&format!("drain {SPILL}")).exits(0);
    lines.sort();
    assert!(rig.database.sorted("SELECT id, s FROM t") == lines);
    assert_eq!(dead_records(&rig).len(), 20);
}

#[test]
fn send_and_a_stopping_sink_finish_the_shards_that_work() {
    let rig = rig("id UInt64");
    let b = two_proxies(&rig);
    rig.configure(json!({"retry": {"maxRetries": 0}, "batch": {"maxWait": "1h"}}));
    b.fail_inserts(Fault::Code(241));
    rig.write("rows.json", rows(0..10));
    let send = rig.run(&format!("send {SPILL} rows.json")).exits(1);
    assert_mentions(&send.stderr, &["5 rows stored", "5 waiting", "shard b: "]);

    let server = serve(&rig);
    server.accept("t", rows(10..20));
    server.terminate();
    assert_eq!(server.wait(), Some(0));
    assert_stored(&rig, "t", (0..20).step_by(2));
    assert_eq!(remains(&rig).waiting_batches, 2);

    b.heal();
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_stored(&rig, "t", 0..20);
}

#[test]
fn a_parked_piece_is_replayed_on_its_own_shard_under_its_token() {
    let rig = rig("id UInt64");
    rig.database.create_table("target", "id UInt64, CONSTRAINT lucky CHECK id != 3");
    rig.database.query("CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t");
    let b = two_proxies(&rig);
    b.set_rule(|request| request.is_examination().then_some(Fault::Code(497)));
    serve(&rig).accept("t?wait=stored", rows(0..6));
    assert_eq!(dead_records(&rig), [1, 3, 5].map(|id| format!("{{\"id\":{id}}}")));

    rig.database.query("ALTER TABLE target DROP CONSTRAINT lucky");
    let only_a = json!({"shards": [{"name": "a", "urls": [rig.proxy.url()]}]});
    rig.configure(json!({"clickhouse": only_a}));
    let replay = rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_mentions(&replay.text(), &["shard b, which the spec does not list"]);

    rig.configure(json!({"clickhouse": shards([rig.proxy.url(), b.url()], [1, 0])}));
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!((rig.proxy.insert_count(), tokens(&b).len()), (1, 1));
    for table in ["t", "target"] {
        assert_stored(&rig, table, 0..6);
    }
}
