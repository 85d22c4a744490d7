//! Starting, idling and stopping.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_url_and_a_table_are_enough_to_serve() {
    let rig = rig("id UInt64");
    let url = rig.proxy.url();
    let database = rig.database.name();
    let serve = format!("serve --url {url} --database {database} --table t --spill-dir new/spill");
    let server = Server::start(rig.command(&serve));
    server.get("/healthz").is(200);
    server.get("/readyz").is(200);
    server.accept("t", rows(0..3));
    server.flush();
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn sigterm_delivers_the_open_batch_and_reports_an_empty_spill() {
    let rig = rig("id UInt64");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let server = serve(&rig);
    server.accept("t", rows(0..3));
    server.terminate();
    assert_eq!(server.wait(), Some(0));
    assert_stored(&rig, "t", 0..3);
    assert_eq!((remains(&rig).waiting_batches, remains(&rig).dead_letters), (0, 0));
}

#[test]
fn sigterm_in_an_outage_ends_and_reports_what_it_leaves() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    server.accept("t?wait=stored", "{\"id\":\"x\"}");
    rig.proxy.down();
    server.accept("t", rows(0..3));
    server.terminate();
    assert_eq!(server.wait(), Some(0));
    let remains = remains(&rig);
    assert_eq!((remains.waiting_batches, remains.dead_letters), (1, 1));
    assert!(remains.dead_letters_expire.is_some());

    rig.proxy.up();
    rig.serve().flush();
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn sigterm_under_load_stores_exactly_what_was_acknowledged() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let acknowledged = std::thread::scope(|scope| {
        let post = |id| server.try_post("/v1/tables/t", &[], rows(id..id + 1).as_bytes());
        let producer = scope.spawn(move || {
            (0..100_000).take_while(|&id| post(id).is_ok_and(|reply| reply.status == 200)).count()
        });
        wait_until("rows flow", || rig.database.count("t") > 20);
        server.terminate();
        producer.join().unwrap()
    });
    assert_eq!(server.wait(), Some(0));
    assert_stored(&rig, "t", 0..acknowledged as u64);
}

#[test]
fn a_second_writer_is_kept_off_the_spill() {
    let rig = rig("id UInt64");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let server = serve(&rig);
    server.accept("t", rows(0..3));
    assert_mentions(&rig.run(&format!("drain {SPILL} --timeout 1s")).exits(1).stderr, &["spill"]);
    assert_stored(&rig, "t", []);
}

#[test]
fn logs_are_json_away_from_a_terminal_and_name_the_trouble() {
    let rig = Rig::new(BINARY);
    let server = rig.serve();
    wait_until("the table is named", || server.log().contains(rig.database.name()));
    for line in server.log().split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let entry: Value = line.parse().unwrap();
        assert!(
            ["timestamp", "level", "message"].iter().all(|key| entry[key].is_string()),
            "{line}"
        );
    }
}

#[test]
fn an_idle_sink_lets_clickhouse_sleep() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    server.accept("t?wait=stored", rows(0..1));
    let before = rig.proxy.requests().len();
    // This is long enough for several of the reloads, which run once a second.
    for _ in 0..3 {
        std::thread::sleep(Duration::from_secs(1));
        server.get("/readyz").is(200);
        assert_eq!(server.table("t").problem, None);
    }
    assert_eq!(rig.proxy.requests().len(), before);
}

#[test]
fn the_admin_port_takes_no_rows() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let url = format!("http://{}/v1/tables/t", server.admin);
    assert_eq!(chsink_harness::agent().post(url).send(rows(0..1)).unwrap().status(), 404);
}
