//! Failures that say nothing about the rows: the batch is held, and stored once in the end.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn every_passing_fault_is_retried_under_the_same_token() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let mut sent = 0;
    for fault in Fault::transient() {
        let before = rig.proxy.insert_count();
        rig.proxy.fail_next_inserts([fault.clone()]);
        server.accept("t", rows(sent..sent + 100));
        server.flush();
        sent += 100;
        assert_eq!(rig.database.count("t"), sent, "{fault:?}");
        let attempts = rig.proxy.inserts().split_off(before);
        assert!(attempts[0].token().is_some());
        assert!(attempts.iter().all(|attempt| attempt.token() == attempts[0].token()), "{fault:?}");
    }
    assert_stored(&rig, "t", 0..sent);
    assert_accounts(&server, [sent, sent, 0, 0, 0]);
}

#[test]
fn a_lasting_error_holds_the_rows_past_every_retry_and_names_its_kind() {
    let rig = rig("id UInt64");
    rig.configure(json!({"retry": {"maxRetries": 1, "maxDelay": "10ms"}}));
    let server = serve(&rig);
    let faults = [
        (Fault::Code(252), "ClickHouseBusy"),
        (Fault::Code(516), "AuthenticationFailed"),
        (Fault::Code(497), "GrantMissing"),
        (Fault::Code(115), "SettingRefused"),
        (Fault::Code(98765), "InsertFailed"),
        (Fault::Html(200), "Unreachable"),
        (Fault::Html(400), "Unreachable"),
        (Fault::Html(413), "Unreachable"),
        (Fault::Html(502), "Unreachable"),
    ];
    for (stored, (fault, reason)) in (0..).step_by(2).zip(faults) {
        let before = rig.proxy.insert_count();
        rig.proxy.fail_inserts(fault);
        server.accept("t", rows(stored..stored + 2));
        wait_until("five attempts fail", || rig.proxy.insert_count() >= before + 5);
        await_reason(&server, reason);
        assert_accounts(&server, [stored + 2, stored, 2, 0, 0]);
        assert_eq!(server.metrics().sum("chsink_delivering"), 0.0);
        rig.proxy.heal();
        server.flush();
        assert_stored(&rig, "t", 0..stored + 2);
    }
    wait_until("it delivers again", || server.metrics().sum("chsink_delivering") == 1.0);
}

#[test]
fn a_reply_that_never_comes_times_out() {
    let rig = rig("id UInt64");
    rig.configure(json!({"clickhouse": {"readTimeout": "2s"}}));
    let server = serve(&rig);
    rig.proxy.fail_next_inserts([Fault::Hang.after_running()]);
    server.accept("t", rows(0..3));
    assert_accounts(&server, [3, 3, 0, 0, 0]);
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn each_retry_waits_twice_as_long() {
    let rig = rig("id UInt64");
    rig.configure(json!({"retry": {"baseDelay": "100ms", "maxDelay": "10s"}}));
    let server = serve(&rig);
    rig.proxy.fail_next_inserts(vec![Fault::Code(241); 4]);
    let start = Instant::now();
    server.accept("t", rows(0..3));
    assert_accounts(&server, [3, 3, 0, 0, 0]);
    // This is only a lower bound, which no slow machine can break.
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800));
}

#[test]
fn a_real_shortage_on_the_server_is_waited_out() {
    let rig = rig("id UInt64");
    rig.database.query("ALTER TABLE t MODIFY SETTING parts_to_throw_insert = 1");
    rig.database.query("INSERT INTO t VALUES (0)");
    let server = serve(&rig);
    server.accept("t", rows(1..5));
    await_reason(&server, "ClickHouseBusy");
    rig.database.query("ALTER TABLE t RESET SETTING parts_to_throw_insert");
    server.flush();
    assert_stored(&rig, "t", 0..5);
    let inserts = rig.proxy.inserts();
    assert!(inserts.iter().all(|insert| insert.token() == inserts[0].token()), "it was split");
}

#[test]
fn an_insert_names_its_columns_and_pins_its_settings() {
    let rig = rig("id UInt64");
    rig.configure(json!({"clickhouse": {"settings": {"log_comment": "a&b c"}}}));
    serve(&rig).accept("t?wait=stored", rows(0..1));
    let insert = &rig.proxy.inserts()[0];
    assert_mentions(&insert.sql.replace(['`', '"'], ""), &["(id)", "FORMAT Native"]);
    assert_eq!(insert.header("content-encoding"), Some("lz4"));
    for (name, value) in [
        ("log_comment", "a&b c"),
        ("async_insert", "0"),
        ("input_format_skip_unknown_fields", "0"),
        ("input_format_native_allow_types_conversion", "0"),
        ("distributed_foreground_insert", "1"),
    ] {
        assert_eq!(insert.parameter(name), Some(value), "{name}");
    }
}

#[test]
fn a_setting_that_the_user_may_not_change_is_left_alone() {
    let rig = rig("id UInt64");
    log_in(&rig, "constrained", "secret");
    serve(&rig).accept("t?wait=stored", rows(0..3));
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn nothing_is_sent_under_a_fixed_setting_that_could_lose_rows() {
    let rig = rig("id UInt64");
    log_in(&rig, "lossy", "secret");
    let server = rig.serve();
    server.accept("t", rows(0..3));
    assert_mentions(&await_reason(&server, "SettingRefused"), &["timeout_overflow_mode"]);
    assert_eq!(rig.proxy.insert_count(), 0);
}

#[test]
fn a_setting_that_the_server_lacks_holds_the_rows_until_it_is_removed() {
    let rig = rig("id UInt64");
    rig.configure(json!({"clickhouse": {"settings": {"no_such_setting": 1}}}));
    let server = rig.serve();
    server.accept("t", rows(0..3));
    assert_mentions(&await_reason(&server, "SettingRefused"), &["no_such_setting"]);
    rig.configure(json!({"clickhouse": {"settings": null}}));
    server.flush();
    assert_stored(&rig, "t", 0..3);
}
