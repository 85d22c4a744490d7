//! When a batch is sent, and how many go at once.

use std::collections::HashSet;

use crate::support::*;

#[test]
fn many_requests_become_one_insert_and_leave_no_file() {
    let rig = rig("id UInt64");
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let server = serve(&rig);
    for id in 0..20 {
        server.accept("t", rows(id..id + 1));
    }
    assert_eq!((rig.proxy.insert_count(), rig.spilled("batch").len()), (0, 1));
    server.flush();
    assert_stored(&rig, "t", 0..20);
    assert_eq!(rig.proxy.insert_count(), 1);
    wait_until("the file is deleted", || rig.spilled("batch").is_empty());
}

#[test]
fn either_size_limit_sends_a_batch_without_waiting() {
    for batch in
        [json!({"maxWait": "1h", "maxRows": 10}), json!({"maxWait": "1h", "maxBytes": "9Ki"})]
    {
        let rig = rig("id UInt64, s String");
        rig.configure(json!({"batch": batch}));
        let server = serve(&rig);
        for start in [0, 5, 10] {
            server.accept("t", wide_rows(start..start + 5));
        }
        assert_accounts(&server, [15, 10, 5, 0, 0]);
        assert_stored(&rig, "t", 0..10);
    }
}

#[test]
fn two_identical_batches_are_both_stored() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    server.accept("t?wait=stored", rows(0..2));
    server.accept("t?wait=stored", rows(0..2));
    assert_stored(&rig, "t", [0, 0, 1, 1]);
}

#[test]
fn concurrent_producers_each_have_their_rows_stored_once() {
    let rig = rig("id UInt64");
    rig.configure(json!({"workers": 4, "batch": {"maxRows": 100}}));
    let server = &serve(&rig);
    std::thread::scope(|scope| {
        for producer in 0..16 {
            scope.spawn(move || {
                for start in (producer * 200..).step_by(10).take(20) {
                    assert_eq!(server.accept("t", rows(start..start + 10))["accepted"], 10);
                }
            });
        }
    });
    server.flush();
    assert_stored(&rig, "t", 0..3200);
}

#[test]
fn as_many_inserts_are_in_flight_as_there_are_workers() {
    let rig = rig("id UInt64");
    rig.configure(json!({"workers": 3, "batch": {"maxRows": 1}}));
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::Hang);
    for id in 0..10 {
        server.accept("t", rows(id..id + 1));
    }
    wait_until("three inserts hang", || rig.proxy.insert_count() >= 3);
    let inserts = rig.proxy.inserts();
    assert_eq!(inserts.iter().map(|insert| insert.token()).collect::<HashSet<_>>().len(), 3);
    rig.proxy.down();
    rig.proxy.heal();
    rig.proxy.up();
    server.flush();
    assert_stored(&rig, "t", 0..10);
}

#[test]
fn an_outage_leaves_few_large_batches() {
    let rig = rig("id UInt64");
    rig.configure(json!({"batch": {"maxWait": "1ms"}}));
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::Html(503));
    for id in 0..15 {
        server.accept("t", rows(id..id + 1));
        wait_until("another attempt fails", || rig.proxy.insert_count() as u64 > id);
    }
    assert_eq!(rig.spilled("batch").len(), 2, "one batch in the worker's hands, and one open");
}
