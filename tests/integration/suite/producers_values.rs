//! The values that other systems write, in every place and format that can hold them.

use chsink_harness::is_release_before;

use crate::support::*;
use crate::values::{FORMATS, REJECTED, check, check_with};

/// The cases that need a server whose types hold the years up to 9999.
const WIDE: [(&str, [u32; 2]); 2] = [("Date32 holds", [26, 11]), ("Eight and nine", [26, 7])];

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(text).collect()
}

fn input_of(case: &Value) -> Vec<u8> {
    let Some(hex) = case["input_hex"].as_str() else {
        return (texts(&case["input"]).join("\n") + "\n").into();
    };
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn every_reported_case_gives_its_result_from_a_file_and_from_a_request() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../cases/more-values.json")).unwrap();
    for (case, insert_format) in cases.iter().zip(FORMATS.iter().cycle()) {
        let name = text(&case["name"]);
        if WIDE.iter().any(|(start, first)| name.starts_with(start) && is_release_before(*first)) {
            continue;
        }
        let rig = rig_with(&text(&case["columns"]), case["table"].clone());
        rig.configure(json!({"clickhouse": {"insertFormat": insert_format}}));
        let suffix = case["suffix"].as_str().unwrap_or("json");
        let take_stored = || {
            let stored = rig.database.sorted(&format!("SELECT {} FROM t", text(&case["select"])));
            assert_eq!(stored, texts(&case["stored"]), "{name}");
            rig.database.query("TRUNCATE t");
        };

        rig.write(&format!("input.{suffix}"), input_of(case));
        let sent = rig.run(&format!("send --config sink.json input.{suffix}"));
        let code = case["exit"].as_i64().unwrap_or(if case["rejected"] == 0 { 0 } else { 3 });
        assert_eq!(sent.code, Some(code as i32), "{name}: {}", sent.text());
        take_stored();
        if case["exit"].is_null() {
            let route = format!("t?wait=stored&format={}", suffix.replace("arrows", "arrow"));
            let reply = serve(&rig).accept(&route, input_of(case));
            assert_eq!(reply["rejected"], case["rejected"], "{name}: {reply}");
            take_stored();
        }
    }
}

#[test]
fn the_rules_hold_within_lists_maps_and_tuples() {
    check(&[
        ("Array(Nullable(String))", &[(r#"[NaN,"NaN"]"#, "[NULL,'NaN']")]),
        ("Map(String, Nullable(Int8))", &[(r#"{"a":NaN}"#, "{'a':NULL}")]),
        ("Array(Array(Bool))", &[(r#""{{t,f},{f,t}}""#, "[[true,false],[false,true]]")]),
        (
            "Tuple(a Array(UInt8), at DateTime('UTC'), day Date)",
            &[
                (
                    r#"{"a":"{1,2}","at":{"$date":1714521600000},"day":20240501}"#,
                    "([1,2],'2024-05-01 00:00:00','2024-05-01')",
                ),
                (r#"{"A":"x","a":{}}"#, "([],'1970-01-01 00:00:00','1970-01-01')"),
                (r#"{"at":638501184000000000}"#, REJECTED),
                (r#"{"day":2024}"#, REJECTED),
            ],
        ),
        (
            "Map(String, Enum8('a' = 1))",
            &[(r#"{"k":""}"#, REJECTED), (r#"[{"key":"k","value":"a"}]"#, "{'k':'a'}")],
        ),
        ("Array(Point)", &[(r#"[{"coordinates":[1,2],"type":"Point"}]"#, "[(1,2)]")]),
        (
            "Polygon",
            &[
                (r#"{"type":"Polygon","coordinates":[[[0,0],[1,1]]]}"#, "[[(0,0),(1,1)]]"),
                (r#"{"type":"MultiLineString","coordinates":[[[0,0],[1,1]]]}"#, REJECTED),
            ],
        ),
    ]);
}

#[test]
fn null_values_hold_within_containers_and_where_the_text_would_fit() {
    let table = json!({"nullValues": ["-", "-999"], "columns": [
        {"name": "c0", "nullValues": ["none"]},
        {"name": "c1", "nullValues": ["none"]},
    ]});
    check_with(
        table,
        &[
            ("Nullable(String)", &[(r#""x""#, "x"), (r#""none""#, r"\N"), (r#""-""#, "-")]),
            ("Array(Nullable(String))", &[(r#"["x","none","-"]"#, "['x',NULL,'-']")]),
            ("Nullable(Int32)", &[("1", "1"), ("-999", r"\N"), (r#""-999""#, r"\N")]),
            ("Array(Nullable(Float32))", &[(r#"[1,"-",-999]"#, "[1,NULL,NULL]"), (r#""-""#, "[]")]),
            ("Map(String, Nullable(IPv4))", &[(r#"{"-":"-"}"#, "{'-':NULL}")]),
        ],
    );
}

#[test]
fn far_years_are_stored_exactly_where_the_server_holds_them() {
    let from = |first, stored| if is_release_before(first) { REJECTED } else { stored };
    check(&[
        (
            "Date32",
            &[
                (r#""9999-12-31""#, from([26, 11], "9999-12-31")),
                ("10101", "1997-08-28"),
                (r#""00010101""#, from([26, 11], "0001-01-01")),
            ],
        ),
        (
            "Array(DateTime64(3, 'UTC'))",
            &[
                (r#"["9999-12-31T23:59:59.999Z"]"#, from([26, 7], "['9999-12-31 23:59:59.999']")),
                (r#"["0001-01-01T00:00:00.5Z"]"#, from([26, 7], "['0001-01-01 00:00:00.500']")),
            ],
        ),
    ]);
}

#[test]
fn the_closest_name_wins_in_every_format() {
    let rig = rig_with("id UInt8, user_name String", json!({"matchFields": "Loose"}));
    let server = serve(&rig);
    let json = r#"{"id":1,"userName":"x","user_name":"a","User_Name":"y"}"#;
    server.accept("t", json);
    server.accept("t?format=csv", "id,user_name,USER_NAME,User Name\n2,a,x,y\n");
    server.accept("t?format=yson", "{id=3;User_Name=a;username=x};");
    let rows = "SELECT 4 AS id, 'a' AS user_name, 'x' AS USER_NAME FORMAT ArrowStream";
    server.accept("t?format=arrow", rig.database.bytes(rows));
    server.flush();
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\ta", "2\ta", "3\ta", "4\ta"]);
}

#[test]
fn the_closest_name_wins_in_a_changelog() {
    let rig = Rig::new(BINARY);
    rig.database.create_table("t", "id UInt8, host String, op String");
    let columns = json!([{"name": "op", "from": "$operation"}]);
    for (format, record) in [
        ("ZSet", r#"{"weight":1,"event":{"id":1,"host":"a","Host":"b"}}"#),
        ("Debezium", r#"{"op":"c","after":{"id":2,"host":"a","Host":"b"}}"#),
    ] {
        let table = json!({"name": "t", "changelog": {"format": format}, "columns": columns});
        rig.configure(json!({"tables": [table]}));
        serve(&rig).accept("t?wait=stored", record);
    }
    assert_eq!(rig.database.sorted("SELECT id, host FROM t"), ["1\ta", "2\ta"]);
}

#[test]
fn a_backlog_of_envelopes_is_stored_and_its_bad_record_is_a_letter_of_its_own() {
    let rig = rig_with("id UInt8", json!({"recordsAt": "Records"}));
    let envelopes = r#"{"Records":[{"id":0},{"id":300},{"id":1}]} {"other":[{"id":9}]}"#;
    leave_backlog(&rig, &[envelopes.into()]);
    rig.run(&format!("drain {SPILL}"));
    assert_stored(&rig, "t", 0..2);
    assert_eq!(dead_records(&rig), [r#"{"id":300}"#, r#"{"other":[{"id":9}]}"#]);

    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    let replay = rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_mentions(&replay.text(), &["recordsAt"]);
    assert_stored(&rig, "t", [0, 1, 300]);
}

#[test]
fn an_empty_cell_stays_text_where_the_writer_has_another_mark_for_null() {
    let rig = rig("id UInt8, s Nullable(String)");
    serve(&rig).accept("t?format=csv&wait=stored", "id,s\n1,\n2,\\N\n");
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\t", "2\t\\N"]);
}

#[test]
fn rows_of_empty_cells_are_counted() {
    let rig = rig("id UInt8, s String");
    let csv = "id,s\n1,a\n,\n\n\"\",\n";
    assert_eq!(serve(&rig).accept("t?format=csv", csv)["skipped"], 2);
    rig.write("rows.csv", csv);
    for command in ["send", "check"] {
        let outcome = rig.run(&format!("{command} --config sink.json rows.csv")).exits(0);
        assert_mentions(&outcome.text(), &["2 rows with only empty cells skipped"]);
    }
}

#[test]
fn an_ambiguous_value_names_the_option_that_settles_it() {
    let rig = rig("at DateTime, day Date, e Enum8('a' = 1), s String");
    let server = serve(&rig);
    for (record, option) in [
        (&br#"{"at":202405011030}"#[..], "timeFormat"),
        (br#"{"at":253402300799}"#, "unit"),
        (br#"{"at":"9999-12-31"}"#, "outOfRange"),
        (br#"{"day":2024}"#, "unit"),
        (br#"{"e":""}"#, "nullValues"),
        (b"{\"s\":\"\xe9\"}", "invalidUtf8"),
    ] {
        assert_mentions(&server.accept("t", record)["errors"].to_string(), &[option]);
    }
}
