//! A renamed column, `aliases` and `ignoreFields`.

use crate::support::*;

const OLD_ROW: &str = r#"{"id":1,"mail":"a@b"}"#;
const RENAME: &str = "ALTER TABLE t RENAME COLUMN mail TO email";

fn mail_rig() -> Rig {
    rig("id UInt8, mail String, n UInt8")
}

fn with_alias() -> Value {
    json!({"columns": [{"name": "email", "aliases": ["mail"]}]})
}

#[test]
fn a_backlog_waits_through_a_restart_and_a_drain_until_an_alias_says_where_it_goes() {
    let rig = mail_rig();
    leave_backlog(&rig, &[OLD_ROW.into()]);
    rig.database.query(RENAME);
    for _ in 0..2 {
        let message = await_reason(&rig.serve(), "ColumnRenamed");
        assert_mentions(&message, &[r#"{name: "email", aliases: ["mail"]}"#, "ignoreFields"]);
    }
    await_refusal(&rig, &format!("drain {SPILL} --timeout 1s"), "aliases");
    assert_eq!(rig.database.count("t"), 0);

    configure_table(&rig, with_alias());
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!(rig.database.query("SELECT id, email FROM t"), "1\ta@b");
}

#[test]
fn a_producer_that_keeps_the_old_name_waits_until_the_field_is_ignored() {
    for policy in ["Ignore", "Reject", "AddColumn"] {
        let rig = mail_rig();
        configure_table(&rig, json!({"unknownFields": policy, "onBadRow": "Skip"}));
        let server = serve(&rig);
        rig.database.query(RENAME);
        // These lose nothing.
        let new_rows =
            r#"{"id":2,"email":"x"} {"id":3,"email":"y","mail":"y"} {"id":4,"mail":null}"#;
        server.accept("t?wait=stored", r#"{"id":5}"#);
        server.accept("t?wait=stored", new_rows);
        drop(server);

        let server = serve(&rig);
        assert_eq!(server.accept("t", OLD_ROW)["rejected"], 0);
        await_reason(&server, "ColumnRenamed");
        assert_stored(&rig, "t", 2..6);
        configure_table(&rig, json!({"unknownFields": policy, "ignoreFields": ["mail"]}));
        server.flush();
        assert_stored(&rig, "t", 1..6);
        assert_eq!(rig.database.query("SELECT * FROM t WHERE id = 1"), "1\t\t0", "{policy}");
    }
}

#[test]
fn a_row_whose_only_field_was_renamed_twice_waits_for_the_last_name() {
    let rig = mail_rig();
    let server = serve(&rig);
    for alter in [RENAME, "ALTER TABLE t RENAME COLUMN email TO address"] {
        rig.database.query(alter);
        server.accept("t?wait=stored", r#"{"id":0}"#);
    }
    assert_eq!(server.accept("t", r#"{"mail":"a@b"}"#)["rejected"], 0);
    assert_mentions(
        &await_reason(&server, "ColumnRenamed"),
        &["column mail seems to have been renamed to address"],
    );
}

#[test]
fn a_letter_is_not_replayed_without_its_renamed_field() {
    let rig = mail_rig();
    serve(&rig).accept("t?wait=stored", r#"{"id":300,"mail":"a@b"}"#);
    rig.database.query(RENAME);
    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    let replay = format!("dead-letters replay {SPILL}");
    assert_mentions(&rig.run(&replay).exits(1).stderr, &["aliases"]);
    assert_eq!(letters(&rig).len(), 1);
    configure_table(&rig, with_alias());
    rig.run(&replay).exits(0);
    assert_eq!(rig.database.query("SELECT id, email FROM t"), "300\ta@b");
}

#[test]
fn a_backlog_is_not_exported_without_its_renamed_field() {
    let rig = mail_rig();
    leave_backlog(&rig, &[OLD_ROW.into()]);
    rig.database.query(RENAME);
    let seen_columns = || std::fs::read(rig.path("spill/columns")).unwrap();
    let seen_before = seen_columns();
    let export = format!("spill export {SPILL} --out out");
    let refusal = rig.run(&export).exits(1).stderr;
    assert_mentions(&refusal, &["column mail seems to have been renamed to email", "aliases"]);
    assert_eq!(seen_columns(), seen_before);

    configure_table(&rig, with_alias());
    let exported = rig.run(&export).exits(0).stdout;
    rig.run(&format!("send --config sink.json {exported}")).exits(0);
    assert_eq!(rig.database.query("SELECT id, email FROM t"), "1\ta@b");
}

#[test]
fn a_damaged_memory_of_the_columns_stops_nothing() {
    let rig = mail_rig();
    leave_backlog(&rig, &[OLD_ROW.into()]);
    rig.write("spill/columns", "[{");
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_stored(&rig, "t", [1]);
}

#[test]
fn a_columns_own_field_wins_over_its_aliases_in_any_order_and_format() {
    let rig = rig("id UInt8, email Nullable(String), `items.sku` Array(String)");
    let columns = json!([
        {"name": "email", "aliases": ["mail", "contact.mail"]},
        {"name": "items.sku", "aliases": ["items.code"]},
    ]);
    configure_table(&rig, json!({"columns": columns, "unknownFields": "Reject"}));
    let server = serve(&rig);
    let records = r#"
        {"id":1,"email":"own","mail":"first"} {"id":2,"mail":"first","email":"own"}
        {"id":3,"mail":"first","email":null} {"id":4,"email":"","MAIL":"first"}
        {"id":5,"contact":{"mail":"second"},"mail":"first"} {"id":6,"contact":{"mail":"second"}}
        {"id":7,"items":[{"code":"a"},{"sku":"b","code":"x"},{"code":"x","sku":"c"}]}"#;
    server.accept("t", records);
    let csv = "id,email,mail\n8,,first\n9,own,first\n";
    server.post_with("t", &[("content-type", "text/csv")], csv).is(200);
    let insert = b"INSERT INTO t (id, mail) VALUES (10, 'first')";
    server.try_post(&format!("/?database={}", rig.database.name()), &[], insert).unwrap().is(200);
    server.flush();
    let stored = rig.database.query("SELECT email FROM t WHERE id != 7 ORDER BY id");
    assert_eq!(stored.replace('\n', " "), "own own first first first second first own first");
    assert_eq!(rig.database.query("SELECT `items.sku` FROM t WHERE id = 7"), "['a','b','c']");
}

#[test]
fn an_ignored_field_is_not_stored_counted_or_rejected_wherever_it_lies() {
    let rig = rig("id UInt8, secret String, at UInt8, place Tuple(city String)");
    let ignored = ["secret", "debug", "meta", "user.token", "place.zip"];
    let columns = json!([{"name": "at", "from": "meta.at"}]);
    let table = json!({"ignoreFields": ignored, "columns": columns, "unknownFields": "Reject"});
    configure_table(&rig, table);
    let server = serve(&rig);
    let record = r#"{"id":1,"secret":"s","Debug":[1],"debug.level":2,"meta":{"at":5,"x":{}},
        "user":{"token":"t"},"place":{"city":"c","zip":1}}"#;
    assert_eq!(server.accept("t?wait=stored", record)["rejected"], 0);
    assert_eq!(rig.database.query("SELECT * FROM t"), "1\t\t5\t('c')");
    assert_eq!(server.metrics().sum("chsink_unknown_fields_total"), 0.0);
    assert_eq!(server.accept("t", r#"{"id":2,"user":{"name":"n"}}"#)["rejected"], 1);
}

#[test]
fn every_way_in_which_the_old_column_got_a_value_waits() {
    let from = |name| json!({"columns": [{"name": name, "from": "contact.mail"}]});
    let nested = "n Nested(a String, b UInt8)";
    for (columns, rename, insert, specs) in [
        ("mail String", "mail TO email", r#"FORMAT JSONEachRow {"mail":"b","email":""}"#, None),
        (
            "mail String",
            "mail TO email",
            "(mail) VALUES ('b')",
            Some([from("mail"), from("email")]),
        ),
        (nested, "n.a TO n.c", r#"FORMAT JSONEachRow {"n":[{"a":"x","b":1}]}"#, None),
        ("u String, `u.a` UInt8", "u TO raw", r#"FORMAT JSONEachRow {"u":{"a":1,"b":2}}"#, None),
    ] {
        let rig = rig(&format!("id UInt8, {columns}"));
        let [before, after] = specs.unwrap_or([json!({}), json!({})]);
        configure_table(&rig, before);
        rig.configure(json!({"batch": {"maxWait": "1h"}}));
        let path = format!("/?database={}", rig.database.name());
        let insert = format!("INSERT INTO t {insert}");
        serve(&rig).try_post(&path, &[], insert.as_bytes()).unwrap().is(200);
        rig.database.query(&format!("ALTER TABLE t RENAME COLUMN {rename}"));
        configure_table(&rig, after);
        await_reason(&rig.serve(), "ColumnRenamed");
        assert_eq!(rig.database.count("t"), 0, "{insert}");
    }
}
