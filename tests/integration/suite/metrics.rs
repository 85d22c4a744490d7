//! `/metrics` and the figures in `/status`.

use crate::support::*;

#[test]
fn every_accepted_row_is_stored_waiting_dead_or_skipped() {
    let rig = rig("id UInt8, CONSTRAINT unlucky CHECK id != 13");
    rig.database.create_table("u", "id UInt8");
    rig.configure(json!({"tables": [{"name": "t"}, {"name": "u", "onBadRow": "Skip"}]}));
    let server = serve(&rig);
    server.await_schema("u");
    server.accept("t", rows(10..20) + &rows(256..258));
    server.accept("u", rows(254..259));
    server.flush();
    assert_accounts(&server, [17, 11, 0, 3, 3]);
    assert_eq!(server.metrics().sum_where("chsink_rows_stored_total", r#"table="u""#), 2.0);

    rig.proxy.down();
    server.accept("t", rows(20..24) + &rows(256..257));
    assert_accounts(&server, [22, 11, 4, 4, 3]);

    drop(server);
    let server = rig.serve();
    assert_accounts(&server, [4, 0, 4, 0, 0]);
    rig.proxy.up();
    assert_accounts(&server, [4, 4, 0, 0, 0]);
    server.flush();
    assert_eq!(server.table("t").dead_letters, 4);
}

#[test]
fn the_accounts_balance_in_every_reading_under_load() {
    let rig = rig("id UInt8");
    let server = serve(&rig);
    rig.proxy.fail_randomly(2, 0.1, Fault::transient());
    std::thread::scope(|scope| {
        let producer = scope.spawn(|| {
            for _ in 0..200 {
                server.accept("t", rows(250..258));
            }
        });
        while !producer.is_finished() {
            let [accepted, others @ ..] = accounts(&server);
            assert_eq!(accepted, others.iter().sum::<u64>(), "{others:?}");
        }
    });
    assert_accounts(&server, [1600, 1200, 0, 400, 0]);
}

#[test]
fn a_growing_backlog_has_a_size_an_age_and_a_time_until_full() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"spill": {"size": "512Mi"}}));
    let server = serve(&rig);
    rig.proxy.down();
    wait_until("the growth shows", || {
        server.accept("t", wide_rows(0..10));
        server.status().spill.seconds_until_full.is_some()
            && server.table("t").backlog.age_seconds > 0
    });
    let on_disk: u64 = rig.spilled("batch").iter().map(|path| path.metadata().unwrap().len()).sum();
    let metrics = server.metrics();
    assert_eq!(metrics.sum("chsink_backlog_bytes"), on_disk as f64);
    assert_eq!(metrics.sum("chsink_spill_used_bytes"), on_disk as f64);
    assert_eq!(metrics.sum("chsink_spill_capacity_bytes"), f64::from(512 << 20));
    assert!(metrics.sum("chsink_backlog_age_seconds") >= 1.0);
    assert!(metrics.sum("chsink_spill_time_to_full_seconds").is_normal());

    rig.proxy.up();
    server.flush();
    wait_until("the backlog is gone", || server.table("t").backlog == Default::default());
}

#[test]
fn requests_and_inserts_are_counted_by_outcome() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.fail_next_inserts([Fault::Html(502)]);
    server.accept("t?wait=stored", rows(0..1));
    server.post("strangers_choice", rows(0..1)).is(404);
    let metrics = server.metrics();
    let requests = |code| metrics.sum_where("chsink_requests_total", &format!("code=\"{code}\""));
    assert_eq!([200, 404].map(requests), [1.0, 1.0]);
    assert_eq!(metrics.sum("chsink_inserts_total"), 2.0);
    assert!(metrics.sum("chsink_insert_duration_seconds_count") >= 1.0);
    assert!(!metrics.0.contains("strangers_choice"), "a producer must not mint series");
    for (name, kind) in
        metrics.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '))
    {
        assert!(name.starts_with("chsink_"), "{name}");
        assert_eq!(name.ends_with("_total"), kind == "counter", "{name}");
    }
}
