//! What differs from server to server: its release, its profile and the state of its replicas.

use chsink_crds::report::GuaranteeLevel;
use chsink_harness::{Node, Proxy, ZooKeeper, is_release_before};

use crate::support::*;
use crate::values::{FORMATS, release_has};

#[test]
fn a_low_cardinality_anywhere_in_a_map_is_stored_in_every_format() {
    let cases = [
        ("Map(LowCardinality(String), String)", r#"{"a":"x","b":""}"#, "{'a':'x','b':''}"),
        (
            "Map(String, LowCardinality(Nullable(String)))",
            r#"{"a":null,"b":""}"#,
            "{'a':NULL,'b':''}",
        ),
        ("Map(LowCardinality(FixedString(2)), UInt8)", r#"{"ab":1}"#, "{'ab':1}"),
        ("Map(String, Array(LowCardinality(String)))", r#"{"a":[]}"#, "{'a':[]}"),
        (
            "Array(Map(LowCardinality(String), Tuple(LowCardinality(String))))",
            r#"[{"a":["x"]}]"#,
            "[{'a':('x')}]",
        ),
        (
            "Tuple(LowCardinality(String), Map(LowCardinality(String), UInt8))",
            r#"["x",{}]"#,
            "('x',{})",
        ),
    ];
    let columns = (0..).zip(cases).map(|(index, (of, ..))| format!("c{index} {of}"));
    let rig = rig(&Vec::from_iter(columns).join(", "));
    let fields = (0..).zip(cases).map(|(index, (_, json, _))| format!(r#""c{index}":{json}"#));
    let row = format!("{{{}}}", Vec::from_iter(fields).join(","));
    let stored = cases.map(|(.., stored)| stored).join("\t");
    for format in FORMATS {
        rig.configure(json!({"clickhouse": {"insertFormat": format}}));
        assert_eq!(serve(&rig).accept("t?wait=stored", row.repeat(2))["rejected"], 0);
        assert_eq!(rig.database.sorted("SELECT * FROM t"), [stored.as_str(); 2], "{format}");
        assert_mentions(&rig.proxy.inserts().pop().unwrap().sql, &[&format!("FORMAT {format}")]);
        rig.database.query("TRUNCATE t");
    }
}

#[test]
fn a_json_column_is_stored_or_else_fails_validation_with_the_fix() {
    let rig = rig("id UInt64, j Array(JSON)");
    let server = rig.serve();
    server.accept("t", r#"{"id":1,"j":[{"a":1}]}"#);
    if is_release_before([25, 5]) {
        assert_mentions(&await_reason(&server, "SchemaMismatch"), &["column j", "upgrade"]);
        assert_accounts(&server, [1, 0, 1, 0, 0]);
    } else {
        assert_accounts(&server, [1, 1, 0, 0, 0]);
    }
}

#[test]
fn an_empty_or_nullable_tuple_is_stored_as_arrow_or_else_fails_validation_with_the_fix() {
    for (of, value, stored, since) in [
        ("Array(Tuple())", "[[]]", "[()]", [25, 5]),
        ("Array(Nullable(Tuple(a UInt8)))", "[null,[1]]", "[NULL,(1)]", [26, 7]),
    ] {
        if !release_has(of) {
            continue;
        }
        let rig = rig(&format!("id UInt64, e {of}"));
        rig.configure(json!({"clickhouse": {"insertFormat": "ArrowStream"}}));
        let server = rig.serve();
        server.accept("t", format!(r#"{{"id":1,"e":{value}}}"#));
        if is_release_before(since) {
            let message = await_reason(&server, "SchemaMismatch");
            assert_mentions(&message, &["column e", "insertFormat"]);
        } else {
            assert_accounts(&server, [1, 1, 0, 0, 0]);
            assert_eq!(rig.database.query("SELECT e FROM t"), stored);
        }
    }
}

#[test]
fn a_server_that_takes_defaults_only_without_types_is_named_and_still_gets_them() {
    let rig = rig("id UInt64, n Nullable(UInt8) DEFAULT 7");
    let without_format = Fault::Reworded("AndTypesAndDefaults", "Missing");
    rig.proxy.set_rule(move |request| {
        request.sql.contains("system.formats").then(|| without_format.clone())
    });
    assert_mentions(&rig.run("check --config sink.json").exits(0).stdout, &["warning", "column n"]);
    serve(&rig).accept("t?wait=stored", r#"{"id":1} {"id":2,"n":null} {"id":3,"n":3}"#);
    assert_eq!(rig.database.sorted("SELECT id, n FROM t"), ["1\t7", "2\t\\N", "3\t3"]);
    assert!(rig.proxy.inserts()[0].sql.ends_with("FORMAT RowBinaryWithDefaults"));
}

#[test]
fn a_wrong_value_of_a_setting_is_found_by_check_and_rejects_no_row() {
    for (name, value) in [
        ("max_execution_time", "30s"),
        ("optimize_on_insert", "yes"),
        ("date_time_input_format", "guess"),
        ("totals_mode", "' --"),
    ] {
        let rig = rig("id UInt64");
        rig.configure(json!({"clickhouse": {"settings": {name: value, "log_comment": "fine"}}}));
        assert_mentions(
            &rig.run("check --config sink.json").exits(1).stderr,
            &["SettingRefused", name],
        );
        let server = rig.serve();
        server.accept("t", rows(0..3));
        assert_mentions(&await_reason(&server, "SettingRefused"), &[name]);
        assert_accounts(&server, [3, 0, 3, 0, 0]);
    }
}

/// The test servers have no queue. So this shows only that the pins which bypass it are accepted.
#[test]
fn a_table_that_forces_asynchronous_inserts_gets_the_pins_that_bypass_the_queue() {
    let rig = rig("id UInt64");
    rig.database.query("ALTER TABLE t MODIFY SETTING async_insert = 1");
    let server = serve(&rig);
    rig.proxy.fail_next_inserts([Fault::LostReply]);
    server.accept("t?wait=stored", rows(0..3));
    assert_stored(&rig, "t", 0..3);
    assert_eq!(server.table("t").guarantee.unwrap().level, GuaranteeLevel::Deduplicated);
    let pins = ["async_insert_max_data_size = '1'", "enabled_with_async_insert = '0'"];
    assert_mentions(&rig.proxy.inserts()[0].sql, &pins);
}

#[test]
fn a_profile_that_forces_inserts_into_the_queue_weakens_the_guarantee() {
    for (fixed, guarantee) in
        [("log_comment", "Deduplicated"), ("async_insert_max_data_size", "AtLeastOnce")]
    {
        let constraints =
            format!("constraints=<async_insert><const/></async_insert><{fixed}><const/></{fixed}>");
        let rig = Rig::new(BINARY);
        let node =
            Node::with_options(rig.database.name(), &["--profile", "async_insert=1", &constraints]);
        node.database.create_table("t", "id UInt64");
        rig.configure(json!({"clickhouse": {"urls": [node.url()]}}));
        assert_mentions(&rig.run("check --config sink.json").exits(0).stdout, &[guarantee]);
        serve(&rig).accept("t?wait=stored", rows(0..3));
        assert_eq!(node.database.count("t"), 3);
    }
}

#[test]
#[cfg_attr(not(has_zookeeper), ignore = "ZooKeeper is not installed")]
fn a_read_only_replica_gives_its_insert_back_instead_of_holding_it() {
    let keeper = ZooKeeper::start();
    let rig = Rig::new(BINARY);
    let node = Node::with_options(rig.database.name(), &["--zookeeper", &keeper.address()]);
    node.database
        .query("CREATE TABLE t (id UInt64) ENGINE = ReplicatedMergeTree('/t', 'a') ORDER BY id");
    // No test server can be a replica that works, so this table only says that it is one.
    rig.database.create_table("t", "id UInt64");
    let as_replica = Fault::Reworded("|engine|engine_full|", "|engine_full|");
    rig.proxy.set_rule(move |request| request.sql.contains("|engine|").then(|| as_replica.clone()));
    rig.configure(json!({"clickhouse": {"urls": [node.url(), rig.proxy.url()]}}));
    let server = serve(&rig);
    let mut keeper = Some(keeper);
    for id in 0..4 {
        server.accept("t", rows(id..id + 1));
        server.flush();
        if id == 0 {
            // By default the replica would have held the insert until `readTimeout`.
            assert_mentions(&server.log(), &["an insert failed", "readonly mode"]);
            keeper.take();
        }
    }
    assert_stored(&rig, "t", 0..4);
    assert!(!server.log().contains("readTimeout"));
    println!("the inserts took {} s", server.metrics().sum("chsink_insert_duration_seconds_sum"));
}

#[test]
fn a_table_of_another_uuid_and_the_same_definition_parks_nothing() {
    let columns = "id UInt64, CONSTRAINT unlucky CHECK id != 13";
    let rig = rig(columns);
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::LostReply);
    server.accept("t", rows(10..20));
    wait_until("a reply is lost", || rig.proxy.insert_count() > 0);
    drop(server);
    rig.database.query("DROP TABLE t");
    rig.database.create_table("t", columns);
    deny_examinations(&rig);
    rig.serve().flush();
    assert_stored(&rig, "t", (10..20).filter(|id| *id != 13));
    assert_eq!(letters(&rig)[0]["maybeStored"], false);
}

#[test]
fn replicas_whose_views_differ_in_uuid_double_no_target_or_the_guarantee_says_so() {
    let rig = rig("id UInt64");
    rig.database.create_table("target", "id UInt64");
    let view = "CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t";
    rig.database.query(view);
    // The second address leads to the same server, whose view gets another UUID before it is read there.
    let second = Proxy::start();
    second.down();
    rig.configure(json!({"clickhouse": {"urls": [rig.proxy.url(), second.url()]}}));
    let server = serve(&rig);
    rig.proxy.set_rule(|request| request.is_insert().then(|| Fault::Hang.after_running()));
    server.accept("t", rows(0..3));
    wait_until("the first replica has the rows", || rig.database.count("target") == 3);
    rig.database.query("DROP VIEW v");
    rig.database.query(view);
    second.up();
    wait_until("both are read", || server.table("t").replicas.is_empty());
    let guarantee = server.table("t").guarantee.unwrap();
    rig.proxy.down();
    server.flush();

    assert_stored(&rig, "t", 0..3);
    if is_release_before([25, 5]) {
        assert_eq!(
            (guarantee.level, rig.database.count("target")),
            (GuaranteeLevel::AtLeastOnce, 6)
        );
        assert_mentions(&guarantee.reason, &["different UUIDs"]);
    } else {
        assert_eq!(
            (guarantee.level, rig.database.count("target")),
            (GuaranteeLevel::Deduplicated, 3)
        );
    }
}

#[test]
fn a_key_with_both_a_value_and_an_object_is_stored_or_else_costs_only_its_row() {
    if !release_has("JSON") {
        return;
    }
    let rig = rig("j JSON");
    let twice = r#"{"a":1,"a":{"b":2}}"#;
    serve(&rig).accept("t?wait=stored", format!(r#"{{"j":{twice}}} {{"j":{{}}}}"#));
    let stored = rig.database.sorted("SELECT j FROM t");
    if is_release_before([26, 3]) {
        assert_eq!(stored, ["{}"]);
        assert_mentions(letters(&rig)[0]["reason"].as_str().unwrap(), &["Duplicate path"]);
    } else {
        assert_eq!(stored, [twice, "{}"]);
    }
}

#[test]
fn a_dynamic_takes_a_value_by_itself_where_the_server_lacks_its_declared_type() {
    let one_point = [&[1][..], &1.5_f64.to_le_bytes(), &2.5_f64.to_le_bytes()].concat();
    let cases: [(&str, &[u8], &str, &str); 4] = [
        ("BFloat16", &[0xc0, 0x3f], "1.5", "1.5"),
        ("Array(Time)", &[1, 61, 0, 0, 0], "['00:01:01']", "['00:01:01']"),
        ("Time64(1)", &15_u64.to_le_bytes(), "00:00:01.5", "00:00:01.5"),
        ("MultiPoint", &one_point, "[(1.5,2.5)]", "[[1.5,2.5]]"),
    ];
    for (declared, value, as_declared, by_itself) in cases {
        let rig = rig("d Dynamic");
        let header = [&[1, 1, b'd', declared.len() as u8][..], declared.as_bytes()].concat();
        let server = serve(&rig);
        let path = "/?query=INSERT+INTO+t+FORMAT+RowBinaryWithNamesAndTypes";
        server.try_post(path, &[], &[&header, value].concat()).unwrap().is(200);
        assert_accounts(&server, [1, 1, 0, 0, 0]);
        let stored = rig.database.query(&format!("SELECT dynamicType(d) = '{declared}', d FROM t"));
        let is_kept = release_has(declared);
        let shown = if is_kept { as_declared } else { by_itself };
        assert_eq!(stored, format!("{}\t{shown}", u8::from(is_kept)));
    }
}
