//! `unknownFields: AddColumn`.

use chsink_harness::{Database, Outcome};

use crate::support::*;

fn adding_rig(columns: &str, mut options: Value) -> Rig {
    options["unknownFields"] = "AddColumn".into();
    rig_with(columns, options)
}

/// Each column of `t` as `name type`.
pub fn columns_of(database: &Database) -> Vec<String> {
    let select = "SELECT name || ' ' || type FROM system.columns \
                  WHERE database = currentDatabase() AND table = 't' ORDER BY position FORMAT TSVRaw";
    database.query(select).lines().map(String::from).collect()
}

#[test]
fn a_new_field_gets_a_column_that_holds_all_of_its_batchs_values() {
    let rig = adding_rig("id UInt8", json!({}));
    let requests = [
        r#"{"id":1,"n":1,"code":7,"ok":true,"tags":[],"user":{"a":1},"none":null,"a.b":[1]}"#,
        r#"{"id":2,"n":2.5,"code":"007","tags":[1,null],"big":18446744073709551615}"#,
        r#"{"only":"x"} {"id":300,"of_a_bad_row":1}"#,
    ];
    leave_backlog(&rig, &requests.map(String::from));
    let server = rig.serve();
    server.flush();
    assert_eq!(
        columns_of(&rig.database),
        [
            "id UInt8",
            "n Nullable(Float64)",
            "code Nullable(String)",
            "ok Nullable(Bool)",
            "tags Array(Nullable(Int64))",
            "user Map(String, Nullable(String))",
            "a.b Nullable(String)",
            "big Nullable(UInt64)",
            "only Nullable(String)",
        ]
    );
    assert_eq!(
        rig.database.query("SELECT * FROM t ORDER BY id").replace("\\N", "-").replace('\t', " "),
        "0 - - - [] {} - - x\n1 1 7 true [] {'a':'1'} [1] - -\n\
         2 2.5 007 - [1,NULL] {} - 18446744073709551615 -"
    );
    assert_eq!(server.table("t").added_columns["n"], "Nullable(Float64)");
    assert_accounts(&server, [3, 3, 0, 0, 0]);
}

#[test]
fn fields_that_arrive_in_an_outage_or_from_a_client_get_their_columns_too() {
    let rig = adding_rig("id UInt8", json!({}));
    rig.proxy.down();
    let server = rig.serve();
    server.accept("t", r#"{"id":1,"a":"x"}"#);
    rig.proxy.up();
    server.flush();
    server.post_with("t", &[("content-type", "text/csv")], "id,b\n2,007\n").is(200);
    let insert = b"INSERT INTO t (id, c) VALUES (3, 5)";
    server.try_post(&format!("/?database={}", rig.database.name()), &[], insert).unwrap().is(200);
    server.flush();
    let stored = rig.database.query("SELECT coalesce(a, b, toString(c)) FROM t ORDER BY id");
    assert_eq!(stored, "x\n007\n5");
    assert_eq!(server.metrics().sum("chsink_unknown_fields_total"), 0.0);
}

#[test]
fn a_fields_name_stays_text_and_one_that_no_column_can_have_makes_a_letter() {
    let rig = adding_rig("id UInt8, m UInt8 MATERIALIZED 1, place Tuple(city String)", json!({}));
    let server = serve(&rig);
    let names =
        ["a` Int8, DROP COLUMN id --", "it's", "back\\slash", "ünï çode", "{x:Int8}", "A", "a"];
    let record = names.iter().map(|name| (name.to_string(), json!(name)));
    server.accept("t", Value::from_iter(record).to_string());
    let long = "x".repeat(129);
    for name in ["", "line\nbreak", &long, "m", "_row_exists"] {
        server.accept("t", json!({"id": 1, name: 1}).to_string());
    }
    server.accept("t", r#"{"id":1,"place":{"city":"c","zip":1}}"#);
    server.flush();
    let stored = rig.database.query("SELECT * EXCEPT (id, place) FROM t FORMAT JSONEachRow");
    let stored: serde_json::Map<String, Value> = serde_json::from_str(&stored).unwrap();
    assert_eq!(stored.len(), names.len());
    assert!(stored.iter().all(|(name, value)| value == name), "{stored:?}");
    let letters = letters(&rig);
    assert_eq!(letters.len(), 6);
    for letter in letters {
        assert_mentions(&letter["reason"].to_string(), &["gets no column", "ignoreFields"]);
    }
}

#[test]
fn fields_past_max_columns_make_letters_that_a_higher_limit_replays() {
    let rig = adding_rig("id UInt8", json!({"maxColumns": 3}));
    let server = serve(&rig);
    let records = r#"{"id":1,"a":1} {"id":2,"b":2} {"id":3,"c":3} {"id":4,"a":4,"c":null}"#;
    server.accept("t?wait=stored", records);
    assert_stored(&rig, "t", [1, 2, 4]);
    let reply = server.accept("t?wait=stored", r#"{"id":5,"d":5}"#);
    assert_mentions(&reply["errors"].to_string(), &["maxColumns of 3"]);
    assert_eq!(columns_of(&rig.database).len(), 3);

    rig.configure(json!({"tables": [{"name": "t", "unknownFields": "AddColumn"}]}));
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!(rig.database.numbers("SELECT coalesce(a, b, c, d) FROM t"), [1, 2, 3, 4, 5]);
}

#[test]
fn a_user_who_may_only_insert_holds_the_rows_and_is_told_the_grant() {
    let rig = adding_rig("id UInt8", json!({}));
    log_in(&rig, "inserter", "secret");
    let server = serve(&rig);
    server.accept("t", r#"{"id":1,"a":1}"#);
    let grant = format!("GRANT ALTER ADD COLUMN ON {}.t TO inserter", rig.database.name());
    assert_mentions(&await_reason(&server, "GrantMissing"), &[&grant]);
    log_in(&rig, "writer", "secret");
    server.flush();
    assert_eq!(rig.database.query("SELECT * FROM t"), "1\t1");
}

#[test]
fn many_processes_add_one_column_at_once() {
    let rig = adding_rig("id UInt8", json!({}));
    std::thread::scope(|scope| {
        for id in 0..8 {
            let name = format!("{id}.jsonl");
            rig.write(&name, json!({"id": id, "shared": id, format!("own{id}"): 1}).to_string());
            let mut send = rig.command(&format!("send --config sink.json {name}"));
            scope.spawn(move || Outcome::of(&mut send).exits(0));
        }
    });
    assert_eq!(rig.database.numbers("SELECT shared FROM t"), Vec::from_iter(0..8));
    assert_eq!(columns_of(&rig.database).len(), 10);
}

#[test]
fn nothing_is_altered_by_default_while_paused_or_by_check() {
    let rig = rig("id UInt8");
    rig.write("rows.jsonl", r#"{"id":1,"a":1}"#);
    rig.run("send --config sink.json rows.jsonl").exits(0);
    rig.configure(json!({"paused": true, "tables": [{"name": "t", "unknownFields": "AddColumn"}]}));
    let checked = rig.run("check --config sink.json rows.jsonl").exits(0);
    assert_mentions(&checked.stdout, &["the column a Nullable(Int64) would be added"]);
    let server = serve(&rig);
    server.accept("t", r#"{"id":2,"a":2}"#);
    server.terminate();
    assert_eq!(server.wait(), Some(0));
    assert_eq!(columns_of(&rig.database), ["id UInt8"]);
}

#[test]
fn a_declared_decimal_gets_a_decimal_column() {
    let rig = adding_rig("id UInt8", json!({}));
    let server = serve(&rig);
    for (format, price) in [("ArrowStream", "10.50"), ("Native", "1234567890123456.78")] {
        let select = format!("SELECT toDecimal64('{price}', 2) AS {format} FORMAT {format}");
        let rows = rig.database.bytes(&select);
        let path = format!("/?query=INSERT+INTO+t+FORMAT+{format}");
        server.try_post(&path, &[], &rows).unwrap().is(200);
    }
    server.flush();
    let added = ["ArrowStream", "Native"].map(|name| format!("{name} Nullable(Decimal(38, 2))"));
    assert_eq!(columns_of(&rig.database)[1..], added);
    assert_eq!(rig.database.query("SELECT max(Native) FROM t"), "1234567890123456.78");
}

#[test]
fn a_new_field_does_not_excuse_a_bad_row() {
    let required = json!([{"name": "r", "required": true}]);
    let rig = adding_rig("id UInt8, r UInt8", json!({"columns": required, "onBadRow": "Fail"}));
    let server = serve(&rig);
    server.post("t", r#"{"id":1,"new":1}"#).is(422);
    server.post("t", r#"{"r":1,"r.null":1}"#).is(422);
}
