//! Proxies between chsink and ClickHouse.

use chsink_harness::Nginx;

use crate::support::*;

fn behind_nginx(rig: &Rig, directives: &str) -> Nginx {
    let nginx = Nginx::start(&rig.proxy.url(), directives);
    rig.configure(json!({"clickhouse": {"urls": [nginx.url()]}}));
    nginx
}

/// A row of about a kilobyte for each id.
fn noisy_rows(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| format!("{}\n", json!({"id": id, "s": noise(id, 1000)}))).collect()
}

#[test]
#[cfg_attr(not(has_nginx), ignore = "nginx is not installed")]
fn the_token_and_the_pins_pass_a_proxy_that_drops_every_parameter() {
    let rig = rig("id UInt64");
    rig.database.create_table("target", "id UInt64");
    rig.database.query("CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t");
    let _nginx = behind_nginx(&rig, "set $args '';");
    let server = serve(&rig);
    for _ in 0..2 {
        rig.proxy.fail_next_inserts([Fault::LostReply]);
        server.accept("t", rows(7..8));
        server.flush();
    }
    assert_stored(&rig, "t", [7, 7]);
    assert_stored(&rig, "target", [7, 7]);
    assert!(rig.proxy.requests().iter().all(|request| request.parameters.is_empty()));
}

#[test]
fn no_query_is_one_that_chproxy_would_answer_from_its_cache() {
    let rig = rig("id UInt64, CONSTRAINT unlucky CHECK id != 1");
    rig.configure(json!({"clickhouse": {"settings": {"max_threads": 1}}}));
    serve(&rig).accept("t?wait=stored", rows(0..3));
    for request in rig.proxy.requests() {
        assert!(
            !["SELECT", "WITH"].iter().any(|word| request.sql.starts_with(word)),
            "{request:?}"
        );
    }
}

#[test]
#[cfg_attr(not(has_nginx), ignore = "nginx is not installed")]
fn a_table_of_3000_columns_works_behind_the_default_limits() {
    let names = Vec::from_iter((0..3000).map(|column| format!("c{column:040}")));
    let rig = Rig::new(BINARY);
    let columns = Vec::from_iter(names.iter().map(|name| format!("{name} UInt8")));
    rig.database.query("CREATE TABLE t (id UInt64) ENGINE = Memory");
    for some in columns.chunks(1500) {
        rig.database.query(&format!("ALTER TABLE t ADD COLUMN {}", some.join(", ADD COLUMN ")));
    }
    let _nginx = behind_nginx(&rig, "");
    let row = Value::from_iter(names.iter().map(|name| (name.clone(), 7)));
    let server = serve(&rig);
    server.accept("t", row.to_string());
    server.flush();
    assert_eq!(rig.database.query(&format!("SELECT {} FROM t", names[2999])), "7");
}

#[test]
fn data_that_starts_like_more_of_the_statement_is_still_data() {
    // A body starts with its number of columns. These are a tab, a newline, a return, a space and `;`.
    let names = Vec::from_iter((0..59).map(|column| format!("c{column}")));
    let rig = rig(&format!("{} UInt8", names.join(" UInt8, ")));
    let server = serve(&rig);
    for count in [9, 10, 13, 32, 59] {
        let row = Value::from_iter(names[..count].iter().map(|name| (name.clone(), count)));
        assert_eq!(server.accept("t?wait=stored", row.to_string())["rejected"], 0);
    }
    assert_eq!(rig.database.numbers("SELECT c0 FROM t"), [9, 10, 13, 32, 59]);
}

#[test]
#[cfg_attr(not(has_nginx), ignore = "nginx is not installed")]
fn a_batch_over_the_proxy_s_limit_goes_in_smaller_inserts_and_a_row_over_it_costs_only_itself() {
    let rig = rig("id UInt64, s String");
    let _nginx = behind_nginx(&rig, "");
    let server = serve(&rig);
    server.accept("t", noisy_rows(0..3000));
    server.flush();
    let failed = || server.metrics().sum_where("chsink_inserts_total", "failed");
    let failed_at_first = failed();
    server.accept("t", noisy_rows(3000..6000));
    server.flush();
    assert!(failed_at_first > 0.0 && failed() <= failed_at_first + 1.0, "the limit is remembered");

    let huge = json!({"id": 9999, "s": noise(0, 2 << 20)}).to_string();
    server.accept("t", [noisy_rows(6000..6002), huge, noisy_rows(6002..6004)].concat());
    assert_accounts(&server, [6005, 6004, 0, 1, 0]);
    assert_stored(&rig, "t", 0..6004);
    assert_mentions(&letters(&rig)[0]["reason"].to_string(), &["proxy", "too large"]);
}

#[test]
fn a_batch_that_may_be_stored_is_not_divided_for_a_proxy() {
    let rig = rig("id UInt64, s String");
    let server = serve(&rig);
    rig.proxy.fail_next_inserts([vec![Fault::LostReply], vec![Fault::Html(413); 3]].concat());
    server.accept("t", noisy_rows(0..100));
    server.flush();
    assert_eq!(server.table("t").dead_letters, 100);
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&rig, "t", 0..100);
}

#[test]
#[cfg_attr(not(has_nginx), ignore = "nginx is not installed")]
fn dead_letters_over_the_proxy_s_limit_reach_their_table_once() {
    let rig = rig("id UInt8, s String");
    rig.database.create_table("dead", crate::dead_letters::COLUMNS);
    rig.configure(json!({"deadLetters": {"table": "dead"}}));
    let _nginx = behind_nginx(&rig, "");
    let server = serve(&rig);
    rig.proxy.fail_next_inserts([Fault::StaleKeepAlive, Fault::LostReply]);
    server.accept("t", noisy_rows(256..3256));
    wait_until("the letters have left", || server.table("t").dead_letters == 0);
    assert_eq!(rig.database.query("SELECT count(), uniqExact(record) FROM dead"), "3000\t3000");
}
