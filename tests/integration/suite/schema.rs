//! The spec against the live table.

use crate::support::*;

/// Each way for a spec to miss the table `t (id UInt64, ts DateTime)`: the patch, the reason and
/// what the message must mention.
fn mismatches() -> [(Value, &'static str, &'static [&'static str]); 4] {
    let column = |column| json!({"tables": [{"name": "t", "columns": [column]}]});
    [
        (json!({"clickhouse": {"database": "nowhere"}}), "DatabaseMissing", &["nowhere"]),
        (json!({"tables": [{"name": "absent"}]}), "TableMissing", &["absent"]),
        (column(json!({"name": "country"})), "SchemaMismatch", &["country"]),
        (
            column(json!({"name": "id", "type": "Decimal(9, 2)"})),
            "SchemaMismatch",
            &["id", "expected", "Decimal(9, 2)", "found", "UInt64"],
        ),
    ]
}

#[test]
fn send_and_check_exit_1_on_a_mismatch_and_send_nothing() {
    for (patch, _, mentions) in mismatches() {
        let rig = rig("id UInt64, ts DateTime");
        rig.configure(patch);
        rig.write("rows.jsonl", rows(0..3));
        assert_mentions(&rig.run("send --config sink.json rows.jsonl").exits(1).stderr, mentions);
        assert_mentions(&rig.run("check --config sink.json").exits(1).text(), mentions);
        assert_eq!(rig.proxy.insert_count(), 0);
    }
}

#[test]
fn serve_reports_a_mismatch_at_startup_and_stays_ready() {
    for (patch, reason, mentions) in mismatches() {
        let rig = rig("id UInt64, ts DateTime");
        rig.configure(patch);
        let server = rig.serve();
        let judged = || server.status().tables.pop().filter(|table| table.schema_valid.is_some());
        let table = eventually("the table is judged", judged);
        let problem = table.problem.unwrap();
        assert_eq!(
            (table.schema_valid, problem.reason.to_string().as_str()),
            (Some(false), reason)
        );
        assert_mentions(&problem.message, mentions);
        server.get("/readyz").is(200);
    }
}

#[test]
fn rows_wait_through_a_mismatch_and_flow_once_the_column_is_added() {
    let rig = rig("id UInt64");
    rig.configure(json!({"tables": [{"name": "t", "columns": [{"name": "n", "type": "UInt8"}]}]}));
    let server = rig.serve();
    await_reason(&server, "SchemaMismatch");
    let reply = server.accept("t", r#"{"id":1,"n":2}"#);
    assert_eq!((&reply["accepted"], &reply["checked"]), (&json!(1), &json!(false)));
    assert_accounts(&server, [1, 0, 1, 0, 0]);
    assert_eq!((rig.proxy.insert_count(), server.metrics().sum("chsink_schema_valid")), (0, 0.0));

    rig.database.query("ALTER TABLE t ADD COLUMN n UInt8");
    server.flush();
    assert_eq!(rig.database.query("SELECT id, n FROM t"), "1\t2");
    assert_eq!(server.metrics().sum("chsink_schema_valid"), 1.0);
}

#[test]
fn a_table_created_later_is_noticed_without_any_rows() {
    let rig = Rig::new(BINARY);
    let server = rig.serve();
    await_reason(&server, "TableMissing");
    rig.database.create_table("t", "id UInt64");
    server.await_schema("t");
    assert_eq!(server.table("t").problem, None);
}

#[test]
fn a_type_matches_however_it_is_spaced() {
    let rig = rig("m Map(String, Array(UInt8)), d Decimal(9, 2)");
    rig.configure(json!({"tables": [{"name": "t", "columns": [
        {"name": "m", "type": "Map(String,Array( UInt8 ))"},
        {"name": "d", "type": "Decimal(9,2)"},
    ]}]}));
    rig.run("check --config sink.json").exits(0);
}

#[test]
fn an_unsupported_type_is_named_and_blocks_only_rows_that_supply_it() {
    let rig = rig("id UInt64, state AggregateFunction(uniq, UInt64)");
    let server = serve(&rig);
    wait_until("the type is named", || server.log().contains("AggregateFunction"));
    let reply = server.accept("t?wait=stored", "{\"id\":0}\n{\"id\":1,\"state\":1}");
    assert_mentions(&reply["errors"][0].to_string(), &["state", "AggregateFunction"]);
    assert_stored(&rig, "t", [0]);

    rig.configure(json!({"tables": [{"name": "t", "columns": [{"name": "state"}]}]}));
    assert_mentions(&await_reason(&server, "SchemaMismatch"), &["AggregateFunction"]);
}

#[test]
fn names_that_need_quoting_work() {
    let rig = Rig::new(BINARY);
    rig.database
        .create_table(r"`it's a \`t\``", r"`select` UInt8, `a b` UInt8, `q\`\\'` UInt8, `é` UInt8");
    rig.configure(json!({"tables": [{"name": "it's a `t`"}]}));
    let row = json!({"select": 1, "a b": 2, "q`\\'": 3, "é": 4});
    rig.serve().accept("it's%20a%20%60t%60?wait=stored", row.to_string());
    assert_eq!(rig.database.query(r"SELECT * FROM `it's a \`t\``"), "1\t2\t3\t4");
}

#[test]
fn one_broken_table_does_not_hold_up_a_healthy_one() {
    let rig = rig("id UInt64");
    rig.database.create_table("healthy", "id UInt64");
    rig.database.create_table("stuck", "id UInt64");
    rig.configure(json!({"tables": [{"name": "t"}, {"name": "stuck"}, {"name": "healthy"}]}));
    rig.proxy.set_rule(|r| (r.is_insert() && r.sql.contains("stuck")).then_some(Fault::Hang));
    let server = serve(&rig);
    rig.database.query("RENAME TABLE t TO away");
    for id in 0..5 {
        server.accept("t", rows(id..id + 1));
        server.accept("stuck", rows(id..id + 1));
        server.accept("healthy?wait=stored", rows(id..id + 1));
    }
    assert_stored(&rig, "healthy", 0..5);
    await_reason(&server, "TableMissing");
    assert_eq!(server.table("healthy").problem, None);

    rig.database.query("RENAME TABLE away TO t");
    assert_accounts(&server, [15, 10, 5, 0, 0]);
    assert_stored(&rig, "t", 0..5);
}
