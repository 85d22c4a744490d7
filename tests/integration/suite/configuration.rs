//! The manifest: its mistakes, and its changes while the sink runs.

use crate::support::*;

#[test]
fn a_table_added_to_the_manifest_takes_rows_without_a_restart() {
    let rig = rig("id UInt64");
    rig.database.create_table("u", "id UInt64");
    let server = serve(&rig);
    server.post("u", rows(0..2)).is(404);
    server.await_generation(rig.configure(json!({"tables": [{"name": "t"}, {"name": "u"}]})));
    server.accept("u?wait=stored", rows(0..2));
    assert_stored(&rig, "u", 0..2);
}

#[test]
fn a_backlog_follows_the_current_address_and_mapping() {
    let rig = rig("id UInt64, n UInt8");
    let server = serve(&rig);
    rig.proxy.down();
    server.accept("t", r#"{"id":1,"n":2,"other":3}"#);
    server.await_generation(rig.configure(json!({
        "clickhouse": {"urls": [chsink_harness::server_url()]},
        "tables": [{"name": "t", "columns": [{"name": "n", "from": "other"}]}],
    })));
    server.flush();
    assert_eq!(rig.database.query("SELECT id, n FROM t"), "1\t3");
}

#[test]
fn a_broken_manifest_is_reported_and_the_last_good_one_stays() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let good = server.status().generation;
    rig.configure(json!({"workers": 0}));
    let problem = eventually("it is refused", || server.status().config_problem);
    assert_mentions(&problem.message, &["workers"]);
    assert_eq!(
        (server.status().generation, server.metrics().sum("chsink_config_valid")),
        (good, 0.0)
    );
    server.accept("t?wait=stored", rows(0..2));
    assert_stored(&rig, "t", 0..2);

    server.await_generation(rig.configure(json!({"workers": 2})));
    assert_eq!(server.status().config_problem, None);
}

#[test]
fn a_manifest_that_names_an_unmounted_secret_is_not_applied() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.configure(json!({"clickhouse": {"credentialsSecretRef": {"name": "elsewhere"}}}));
    let problem = eventually("it is refused", || server.status().config_problem);
    assert_mentions(&problem.message, &["elsewhere"]);
    server.accept("t?wait=stored", rows(0..2));
}

#[test]
fn a_setting_that_would_break_the_guarantee_is_refused_by_name() {
    let rig = rig("id UInt64");
    rig.write("rows.jsonl", rows(0..1));
    for (name, value) in [
        ("insert_deduplication_token", "mine"),
        ("insert_deduplicate", "0"),
        ("async_insert", "1"),
        ("materialized_views_ignore_errors", "1"),
        ("timeout_overflow_mode", "break"),
        ("input_format_native_allow_types_conversion", "1"),
    ] {
        rig.configure(json!({"clickhouse": {"settings": {name: value}}}));
        assert_mentions(&rig.run("send --config sink.json rows.jsonl").exits(1).stderr, &[name]);
        rig.configure(json!({"clickhouse": {"settings": null}}));
    }
    assert_stored(&rig, "t", []);
}

#[test]
fn a_setting_that_chsink_overrules_does_not_reach_clickhouse() {
    let rig = rig("id UInt64, skips UInt8 DEFAULT getSetting('skip_unavailable_shards')");
    rig.write("rows.jsonl", rows(0..1));
    rig.configure(json!({"clickhouse": {"settings": {"skip_unavailable_shards": "1"}}}));
    rig.run("send --config sink.json rows.jsonl").exits(0);
    assert_eq!(rig.database.query("SELECT id, skips FROM t"), "0\t0");
}

#[test]
fn a_misspelt_field_is_named() {
    let rig = rig("id UInt64");
    rig.configure(json!({"batch": {"maxRowz": 5}}));
    assert_mentions(&rig.run("check --config sink.json").text(), &["maxRowz"]);
}

#[test]
fn wrong_usage_exits_2() {
    let rig = rig("id UInt64");
    let url = rig.proxy.url();
    for arguments in [
        "send".to_owned(),
        "serve --config sink.json".into(),
        format!("send --url {url}"),
        format!("send --url {url} --table t --config sink.json"),
        format!("send --url {url} --table t --password secret"),
    ] {
        assert_eq!(rig.run(&arguments).code, Some(2), "{arguments}");
    }
}
